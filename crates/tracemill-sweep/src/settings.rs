//! The `[sweep]` table of `tracemill.toml`.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use tracemill_catalog::{Catalog, Fault, Point, SettingsFile};

use crate::Error;
use crate::job::Limits;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    pub executor: ExecutorKind,
    /// InferenceX's quick look at agentic points, which is not for publishing.
    #[serde(skip)]
    pub agentx_fast: bool,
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
    pub(crate) launchers: Vec<Spanned<Launcher>>,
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
    task: Option<String>,
    agentic_task: Option<String>,
    limit: Option<Count<1>>,
    pub(crate) args: Vec<String>,
    pub(crate) swebench: SwebenchSettings,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct SwebenchSettings {
    pub(crate) program: Option<String>,
    pub(crate) args: Vec<String>,
    pub(crate) python: Option<String>,
    pub(crate) scoring_args: Vec<String>,
}

impl EvalSettings {
    pub(crate) fn task(&self, point: &Point) -> &str {
        let agentic = self.agentic_task.as_ref().filter(|_| point.setup.workload.lengths().is_none());
        agentic.or(self.task.as_ref()).map_or(crate::eval::TASK, String::as_str)
    }

    pub(crate) fn limit(&self) -> Option<u32> {
        self.limit.map(|limit| limit.0)
    }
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

impl Launcher {
    pub(crate) fn goes_by_key(&self) -> bool {
        !self.keys.is_empty()
    }

    pub(crate) fn takes(&self, point: &Point) -> bool {
        let allows =
            |patterns: &[Pattern], name: &str| patterns.is_empty() || patterns.iter().any(|p| p.0.matches(name));
        let identity = &point.setup.identity;
        allows(&self.keys, &point.key)
            && allows(&self.frameworks, &identity.framework)
            && allows(&self.runners, &identity.runner)
    }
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
    pub(crate) const READY_SECONDS: u32 = 3600;

    pub fn of(catalog: &Catalog) -> Result<Self, Error> {
        let settings = catalog.settings_file().as_ref().map(Self::parse).transpose();
        Ok(settings.map_err(tracemill_catalog::Error::from)?.unwrap_or_default())
    }

    pub(crate) fn parse(file: &SettingsFile) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct File {
            #[serde(default)]
            sweep: Settings,
        }
        toml::from_str(file.text()).map(|file: File| file.sweep).map_err(|error| {
            let fix = match error.message().contains("expected a sequence") {
                true => "write a list, as in [\"a\", \"b\"], or [[sweep.launcher]] for a launcher",
                false => "correct it, or leave it out for the default",
            };
            file.fault(error.span().map_or(0, |span| span.start), error.message(), fix)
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
            ready_seconds: self.ready_seconds.map_or(Self::READY_SECONDS, |seconds| seconds.0),
            idle_seconds: self.idle_seconds.map_or(Self::IDLE_SECONDS, |seconds| seconds.0),
            total_seconds: self.time_limit_seconds.map(|seconds| seconds.0),
        }
    }

    /// The first launcher that takes the point.
    pub(crate) fn launcher(&self, point: &Point) -> Option<&Launcher> {
        self.launchers.iter().map(Spanned::get_ref).find(|launcher| launcher.takes(point))
    }
}
