//! Whether a point is started by a preset, a command, its script or its recipe.

use tracemill_catalog::{Catalog, Point, Recipe};

use crate::settings::{Launcher, Preset};

pub(super) struct Means {
    /// `None` for a launcher's own command.
    pub(super) preset: Option<Preset>,
    /// From the workspace.
    pub(super) script: Option<String>,
    /// For srtctl, at least one.
    pub(super) recipes: Vec<Recipe>,
}

impl Means {
    /// Where the launcher does not say: the point's recipe, else its script, else the preset of its framework.
    pub(super) fn of(catalog: &Catalog, launcher: &Launcher, point: &Point, is_eval: bool) -> Result<Self, String> {
        if let Some(suite) = point.eval.map(|eval| eval.suite).filter(|suite| is_eval && suite.framework != "lm-eval") {
            return Err(format!("evals with `{}` are not supported", suite.framework));
        }
        let plain = |preset| Self { preset, script: None, recipes: Vec::new() };
        match launcher.preset {
            None if !launcher.command.is_empty() => return Ok(plain(None)),
            None | Some(Preset::Script | Preset::Srtctl) => {}
            preset => return Ok(plain(preset)),
        }
        if launcher.preset != Some(Preset::Script) {
            let mut asked = point.clone();
            asked.eval.iter_mut().for_each(|eval| eval.only = is_eval);
            let recipes = catalog.recipes(&asked).map_err(|error| match error {
                tracemill_catalog::Error::Invalid(faults) => format!("{}; {}", faults[0].message, faults[0].fix),
                other => other.to_string(),
            })?;
            if !recipes.is_empty() {
                return Ok(Self { recipes, ..plain(Some(Preset::Srtctl)) });
            } else if launcher.preset.is_some() {
                return Err("its launcher is srtctl, but it names no recipe; add the setting `CONFIG_FILE`".to_owned());
            }
        }
        let workspace = catalog.workspace();
        let tried = match catalog.script(point) {
            Ok(script) => {
                let path = catalog.root().join(script);
                let script = path.strip_prefix(&workspace).unwrap_or(&path).display().to_string();
                return Ok(Self { script: Some(script), ..plain(Some(Preset::Script)) });
            }
            Err(tried) => tried.join(" or "),
        };
        // Among scripts, a missing one is a mistake, and a preset would measure something else under its name.
        let has_scripts = launcher.preset.is_some() || workspace.join("benchmarks/single_node").is_dir();
        let preset = preset_of(&point.setup.identity.framework).filter(|_| !has_scripts);
        preset
            .map(|preset| plain(Some(preset)))
            .ok_or_else(|| format!("there is no script {tried}; add it, or a launcher in tracemill.toml"))
    }

    /// Whether tracemill starts the server and runs the load.
    pub(super) fn is_own_server(&self) -> bool {
        !matches!(self.preset, Some(Preset::Script | Preset::Srtctl))
    }

    /// The index of the recipe that serves a concurrency. A selector may name several variants, each with its own.
    pub(super) fn variant_of(&self, concurrency: u32) -> Option<usize> {
        let lists = |recipe: &Recipe| {
            let listed = recipe.to_json()["benchmark"]["concurrencies"].to_string();
            listed.split(|c: char| !c.is_ascii_digit()).any(|number| number.parse() == Ok(concurrency))
        };
        if self.recipes.len() > 1 { self.recipes.iter().position(lists) } else { Some(0) }
    }
}

fn preset_of(framework: &str) -> Option<Preset> {
    match framework {
        "vllm" => Some(Preset::Vllm),
        "sglang" => Some(Preset::Sglang),
        "llama.cpp" | "llamacpp" => Some(Preset::LlamaCpp),
        "sim" => Some(Preset::Sim),
        _ => None,
    }
}
