//! The jobs for the points of a catalog.

use serde_json::Value;
use tracemill_catalog::{Catalog, Engine, EvalConcurrency, Golden, Identity, Lengths, Point, Recipe, Topology};
use tracemill_store::{CatalogKey, Change, Combination, Intent, Workload};

use super::acceptance::Policy;
use super::digest::{self, Contents};
use super::means::Means;
use super::measurement::Measurement;
use super::model::{Plan, Planned};
use super::names::Names;
use super::{client, launcher, placement, variables};
use crate::Error;
use crate::job::{Job, Launch};
use crate::ledger::{Entry, State};
use crate::settings::{ExecutorKind, Launcher, Preset, Settings};
use crate::word::{Variables, Word};

/// What InferenceX's scripts, and the benchmarks of its recipes, include.
const SCRIPT_LIBRARY: &str = "benchmarks/benchmark_lib.sh";
/// Variables that only name things, and say nothing of what is measured.
const NAMING_VARIABLES: [&str; 4] = ["RESULT_FILENAME", "EXP_NAME", "RECIPE_FINGERPRINT", "INFMAX_WORKSPACE"];

struct Builder<'a> {
    catalog: &'a Catalog,
    settings: &'a Settings,
    golden: Golden,
    names: Names,
    contents: Contents,
    plan: Plan,
}

/// A job to be.
struct Draft<'a> {
    point: &'a Point,
    launcher: &'a Launcher,
    is_eval: bool,
    /// Each concurrency, with the name of its point.
    levels: Vec<(u32, String)>,
}

impl Plan {
    /// `change` is the metadata of the change that asked for the points.
    pub fn of_catalog(
        catalog: &Catalog,
        points: &[Point],
        change: Option<&Value>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let mut builder = Builder {
            catalog,
            settings,
            golden: catalog.golden()?,
            names: Names::default(),
            contents: Contents::new(&catalog.workspace()),
            plan: Self { change: change.cloned(), ..Self::default() },
        };
        let default = Launcher::default();
        for point in points {
            // Forced acceptance makes wrong text, so an eval never shares the server of a throughput run.
            let evals = point.eval.map(|eval| match eval.concurrency {
                EvalConcurrency::One(level) => (true, vec![level]),
                EvalConcurrency::All => (true, point.concurrencies.clone()),
            });
            for (is_eval, mut levels) in
                point.is_throughput().then(|| (false, point.concurrencies.clone())).into_iter().chain(evals)
            {
                let mut seen = std::collections::HashSet::new();
                levels.retain(|&level| seen.insert(level));
                let levels =
                    levels.into_iter().map(|level| (level, builder.names.point(point, level, is_eval))).collect();
                builder.add(Draft { point, launcher: settings.launcher(point).unwrap_or(&default), is_eval, levels });
            }
        }
        let mut plan = builder.plan;
        plan.warnings.sort();
        plan.warnings.dedup();
        (plan.manifest.commit, plan.manifest.branch) = catalog.revision();
        for entry in change.iter().filter_map(|change| change["entries"].as_array()).flatten() {
            let texts = |name: &str| serde_json::from_value(entry[name].clone()).unwrap_or_default();
            let pr_link = entry["pr-link"].as_str().map(str::to_owned);
            plan.manifest.changelog.push(Change {
                config_keys: texts("config-keys"),
                description: texts("description"),
                pr_link,
            });
            plan.manifest.append_only |= entry["append-only"] == true;
        }
        Ok(plan)
    }
}

/// What a point of a catalog runs, in the store's names.
pub fn catalog_key(Point { key, setup, .. }: &Point) -> CatalogKey {
    let Identity { model_prefix, runner, framework, precision, .. } = &setup.identity;
    let fixed = |lengths: Lengths| Workload::Fixed { isl: lengths.input, osl: lengths.output };
    CatalogKey {
        key: key.to_string(),
        combination: Combination::new(model_prefix, runner, framework, precision, setup.spec_decoding.name()),
        workload: setup.workload.lengths().map_or(Workload::Agentic, fixed),
    }
}

impl Draft<'_> {
    fn intents(&self, means: &Means) -> impl Iterator<Item = Intent> {
        let (CatalogKey { combination, workload, .. }, setup) = (catalog_key(self.point), &self.point.setup);
        let disagg =
            setup.disagg || matches!(&setup.topology, Topology::MultiNode { decode, .. } if decode.workers > 0);
        let simulated = Some(means.preset == Some(Preset::Sim));
        let intent = Intent { combination, workload, disagg, simulated, concurrency: 0 };
        self.levels
            .iter()
            .filter(|_| !self.is_eval)
            .map(move |&(concurrency, _)| Intent { concurrency, ..intent.clone() })
    }
}

fn is_run_by_bash(variable: &str) -> bool {
    ["BASH_ENV", "PS4"].contains(&variable) || variable.starts_with("BASH_FUNC_")
}

impl Builder<'_> {
    fn add(&mut self, draft: Draft) {
        let means = match Means::of(self.catalog, draft.launcher, draft.point, draft.is_eval) {
            Ok(means) => means,
            Err(reason) => return self.skip(&draft, &reason),
        };
        self.plan.intents.extend(draft.intents(&means));
        for variant in (0..means.recipes.len().max(1)).map(Some).chain([None]) {
            let levels: Vec<_> =
                draft.levels.iter().filter(|(level, _)| means.variant_of(*level) == variant).cloned().collect();
            let part = Draft { levels, ..draft };
            let planned = match variant {
                _ if part.levels.is_empty() => continue,
                Some(variant) => self.job(&part, &means, means.recipes.get(variant)),
                None => Err("its recipe has several variants, and none lists this concurrency; select one".to_owned()),
            };
            match planned {
                Ok(planned) => self.plan.jobs.push(planned),
                Err(reason) => self.skip(&part, &reason),
            }
        }
    }

    fn skip(&mut self, draft: &Draft, reason: &str) {
        self.plan.unlaunchable.extend(draft.levels.iter().map(|(concurrency, name)| Entry {
            name: name.clone(),
            config_key: Some(draft.point.key.to_string()),
            hardware: draft.point.setup.identity.runner.to_string(),
            concurrency: *concurrency,
            is_eval: draft.is_eval,
            state: State::Skipped,
            reason: Some(reason.to_owned()),
            ..Entry::default()
        }));
    }

    fn job(&mut self, draft: &Draft, means: &Means, recipe: Option<&Recipe>) -> Result<Planned, String> {
        let Draft { point, launcher, is_eval, .. } = *draft;
        let Self { catalog, settings, .. } = *self;
        let (setup, measurement) = (&*point.setup, Measurement { catalog, settings, launcher, means, point });
        let levels: Vec<u32> = draft.levels.iter().map(|(level, _)| *level).collect();
        let (result_name, artifacts) = self.names.result(point, &levels, is_eval);
        let mut variables = variables::of(point, &result_name, is_eval);
        variables.insert("RECIPE_FINGERPRINT".to_owned(), Word::of(self.fingerprint(draft)?));
        if is_eval {
            variables.extend(measurement.eval_variables());
        } else if settings.agentx_fast {
            variables::hasten(&mut variables);
        }
        let launch = self.launch(draft, means, recipe, &mut variables)?;

        let mut measured = variables.clone();
        measured.retain(|name, _| !NAMING_VARIABLES.contains(&&**name));
        let library = (!means.is_own_server()).then(|| Word::own(SCRIPT_LIBRARY));
        let files = self.contents.named_by(launch.command().iter().chain(variables.get("IMAGE")).chain(&library));
        let mut points = Vec::new();
        for (level, name) in &draft.levels {
            let (mut one, input) = match is_eval {
                true => measurement.eval(*level, &mut self.contents)?,
                false => measurement.load(*level, levels.len() > 1, &mut self.contents)?,
            };
            let own = (level, &one.measure, &one.client, &one.aggregate, input);
            (one.digest, one.name) = (digest::of(&(own, &launch, &measured, &files)), name.clone());
            one.sources.extend(launcher::image(launch.command(), point));
            points.push(one);
        }

        let is_single_node = !setup.topology.is_multinode();
        // srtctl and multi-node scripts submit jobs of their own.
        let is_submitted = means.is_own_server() || (is_single_node && recipe.is_none());
        let allocation = (settings.executor == ExecutorKind::Slurm && is_submitted).then(|| {
            let args = [&settings.slurm.args[..], &launcher.slurm_args].concat();
            // Nothing of an eval is timed.
            let has_client_node = settings.slurm.client_node && means.is_own_server() && !is_eval;
            placement::allocation(catalog, setup, &args, &variables, has_client_node)
        });
        let is_sampled = means.is_own_server() && is_single_node && means.preset != Some(Preset::Sim);
        let job = Job {
            name: draft.levels[0].1.clone(),
            workspace: catalog.workspace(),
            allocation: allocation.transpose()?,
            variables,
            launch,
            points,
            limits: settings.limits(),
            sampled_gpus: if is_sampled { setup.topology.gpus() } else { 0 },
        };
        let lengths = setup.workload.lengths();
        Ok(Planned {
            job,
            config_key: Some(point.key.to_string()),
            hardware: setup.identity.runner.to_string(),
            bucket: match is_eval {
                true => format!("{is_single_node} eval {}", setup.workload.scenario_type()),
                false => format!("{is_single_node} {}", setup.workload.name()),
            },
            canary_rank: lengths.filter(|_| is_single_node && !is_eval).map(|lengths| (levels[0], lengths.input)),
            artifacts,
        })
    }

    /// In the store, only this tells apart two points that differ in their image, their recipe or their launcher.
    fn fingerprint(&self, Draft { point, launcher, is_eval, .. }: &Draft) -> Result<String, String> {
        if *is_eval {
            return Ok(point.fingerprint.clone().unwrap_or_default());
        }
        let own = self.catalog.fingerprint(point).map_err(|error| error.to_string())?;
        Ok(if launcher.goes_by_key() { format!("{own:.32}{}", digest::of(&point.key)) } else { own })
    }

    fn launch(
        &mut self,
        draft: &Draft,
        means: &Means,
        recipe: Option<&Recipe>,
        variables: &mut Variables,
    ) -> Result<Launch, String> {
        let Draft { point, launcher, is_eval, .. } = *draft;
        if let Some(name) = variables.keys().find(|name| is_run_by_bash(name)) {
            return Err(format!("bash would run the value of {name}; take it out of `additional-settings`"));
        }
        let mut command = launcher::command(launcher, means, point, &self.catalog.workspace(), variables)?;
        let policy = Policy { golden: &self.golden, launcher, point, is_eval };
        if let Some(recipe) = recipe {
            variables.retain(|name, _| !(is_eval && Engine::forcing_variables().any(|forcing| forcing == name)));
            let mut recipe = policy.recipe(recipe, variables, &mut self.plan.warnings)?.to_json();
            if let Some(duration) = recipe.pointer_mut("/benchmark/env/DURATION").filter(|_| self.settings.agentx_fast)
            {
                *duration = client::FAST_SECONDS.to_string().into();
            }
            return Ok(Launch::Srtctl { command, recipe });
        }
        match means.preset {
            Some(Preset::Script) => return Ok(Launch::Script { command }),
            Some(Preset::Sim) => {}
            _ => policy.command(&mut command, variables)?,
        }
        Ok(Launch::Server { command, health: launcher.health.clone().unwrap_or_else(|| "/health".to_owned()) })
    }
}
