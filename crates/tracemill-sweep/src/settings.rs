//! The `[sweep]` table of `tracemill.toml`.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use tracemill_catalog::{Catalog, Point};

use crate::Error;
use crate::job::Limits;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub executor: ExecutorKind,
    jobs: Option<Count<1>>,
    retries: Option<Count<0>>,
    ready_seconds: Option<Count<1>>,
    idle_seconds: Option<Count<0>>,
    time_limit_seconds: Option<Count<1>>,
    pub(crate) agentic_args: Vec<String>,
    pub(crate) fixed_args: Vec<String>,
    pub(crate) eval: EvalSettings,
    pub(crate) slurm: SlurmSettings,
    #[serde(rename = "launcher")]
    launchers: Vec<Launcher>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExecutorKind {
    #[default]
    Local,
    Slurm,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct EvalSettings {
    pub(crate) program: Option<String>,
    pub(crate) task: Option<String>,
    pub(crate) args: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct SlurmSettings {
    pub(crate) args: Vec<String>,
    pub(crate) client_node: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Launcher {
    keys: Vec<Pattern>,
    frameworks: Vec<Pattern>,
    runners: Vec<Pattern>,
    pub(crate) preset: Option<Preset>,
    pub(crate) prefix: Vec<String>,
    pub(crate) command: Vec<String>,
    pub(crate) args: Vec<String>,
    pub(crate) speculative_args: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) weights: Option<String>,
    pub(crate) health: Option<String>,
    pub(crate) agentic_args: Vec<String>,
    pub(crate) fixed_args: Vec<String>,
    pub(crate) slurm_args: Vec<String>,
    pub(crate) acceptance: Acceptance,
    pub(crate) golden_file: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Preset {
    Vllm,
    Sglang,
    #[serde(rename = "llama.cpp", alias = "llamacpp")]
    LlamaCpp,
    Sim,
    Script,
    Srtctl,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Acceptance {
    #[default]
    ThinkingOn,
    ThinkingOff,
    Real,
}

/// A whole number from `LEAST` up. `64.0` counts as 64.
#[derive(Clone, Copy)]
struct Count<const LEAST: u32>(u32);

impl<'de, const LEAST: u32> Deserialize<'de> for Count<LEAST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let is_count = |number: &f64| number.fract() == 0.0 && (f64::from(LEAST)..=1e8).contains(number);
        let count = f64::deserialize(deserializer).ok().filter(is_count).map(|number| Self(number as u32));
        count.ok_or_else(|| D::Error::custom(format!("expected a whole number from {LEAST} to 100000000")))
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(glob::Pattern);

impl TryFrom<String> for Pattern {
    type Error = glob::PatternError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        glob::Pattern::new(&text).map(Self)
    }
}

impl Settings {
    pub const IDLE_SECONDS: u32 = 600;

    pub fn of(catalog: &Catalog) -> Result<Self, Error> {
        catalog.settings_text().map_or_else(|| Ok(Self::default()), |(name, text)| Self::parse(&name, &text))
    }

    fn parse(name: &str, text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct File {
            #[serde(default)]
            sweep: Settings,
        }
        toml::from_str(text).map(|file: File| file.sweep).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let is_list = error.message().contains("expected a sequence");
            let hint =
                if is_list { "; write a list, as in [\"a\", \"b\"], or [[sweep.launcher]] for a launcher" } else { "" };
            Error::Refused(format!("{name}:{}: {}{hint}", before.matches('\n').count() + 1, error.message()))
        })
    }

    /// How many jobs run at a time.
    pub fn jobs(&self) -> u32 {
        self.jobs.map_or(if self.executor == ExecutorKind::Slurm { 8 } else { 1 }, |jobs| jobs.0)
    }

    pub fn retries(&self) -> u32 {
        self.retries.map_or(0, |retries| retries.0)
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits {
            ready_seconds: self.ready_seconds.map_or(3600, |seconds| seconds.0),
            idle_seconds: self.idle_seconds.map_or(Self::IDLE_SECONDS, |seconds| seconds.0),
            total_seconds: self.time_limit_seconds.map(|seconds| seconds.0),
        }
    }

    /// The first launcher that takes the point.
    pub(crate) fn launcher(&self, point: &Point) -> Option<&Launcher> {
        let allows =
            |patterns: &[Pattern], name: &str| patterns.is_empty() || patterns.iter().any(|p| p.0.matches(name));
        self.launchers.iter().find(|launcher| {
            allows(&launcher.keys, &point.key)
                && allows(&launcher.frameworks, &point.setup.identity.framework)
                && allows(&launcher.runners, &point.setup.identity.runner)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Settings;

    #[test]
    fn a_mistake_gets_its_line() {
        assert_eq!(Settings::parse("t", "[catalog]\n[sweep]\r\njobs = 4.0").unwrap().jobs(), 4);
        let cases = [
            ("[sweep]\njobs = 0", "t:2: expected a whole number from 1"),
            ("[sweep]\n\nretrys = 1", "t:3: unknown field `retrys`"),
            ("[[sweep.launcher]]\ncommand = 'vllm serve'", "write a list"),
            ("[[sweep.launcher]]\npreset = 'trt'", "t:2: unknown variant `trt`"),
        ];
        for (text, message) in cases {
            let error = Settings::parse("t", text).err().unwrap().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
