//! The jobs for the points of a catalog.

use std::path::PathBuf;

use serde_json::Value;
use tracemill_catalog::{Catalog, EvalConcurrency, Golden, Point, Recipe, SpecDecoding, Topology, Workload};
use tracemill_store::Change;

use super::acceptance::Policy;
use super::client::{self, Contents, Load};
use super::model::{Plan, Planned};
use super::names::Names;
use super::{launcher, variables};
use crate::Error;
use crate::eval::{self, Exam};
use crate::job::{self, Allocation, Job, Launch, Measure};
use crate::ledger::{Entry, State};
use crate::settings::{ExecutorKind, Launcher, Preset, Settings};
use crate::word::{self, Slot, Variables, Word};

/// Variables that only name things, and say nothing of what is measured.
const NAMING_VARIABLES: [&str; 3] = ["RESULT_FILENAME", "EXP_NAME", "RECIPE_FINGERPRINT"];

struct Builder<'a> {
    catalog: &'a Catalog,
    settings: &'a Settings,
    golden: Golden,
    workspace: PathBuf,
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

/// How a draft is started.
struct Means {
    /// `None` for a launcher's own command.
    preset: Option<Preset>,
    script: Option<String>,
    /// For srtctl, at least one.
    recipes: Vec<Recipe>,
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
            workspace: catalog.workspace(),
            names: Names::default(),
            contents: Contents::default(),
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

impl Builder<'_> {
    fn add(&mut self, draft: Draft) {
        let means = match self.means(&draft) {
            Ok(means) => means,
            Err(reason) => return self.skip(&draft, &reason),
        };
        // A selector may name several variants, each with the concurrencies that it serves.
        let variant_of = |level: u32| match means.recipes.len() {
            0 | 1 => Some(0),
            _ => means.recipes.iter().position(|recipe| lists(recipe, level)),
        };
        for variant in (0..means.recipes.len().max(1)).map(Some).chain([None]) {
            let levels: Vec<_> =
                draft.levels.iter().filter(|(level, _)| variant_of(*level) == variant).cloned().collect();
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

    /// Where the launcher does not say: the point's recipe, else its script, else the preset of its framework.
    fn means(&self, Draft { point, launcher, is_eval, .. }: &Draft) -> Result<Means, String> {
        if let Some(suite) = point.eval.map(|eval| eval.suite).filter(|suite| *is_eval && suite.framework != "lm-eval")
        {
            return Err(format!("evals with `{}` are not supported", suite.framework));
        }
        let plain = |preset| Means { preset, script: None, recipes: Vec::new() };
        match launcher.preset {
            None if !launcher.command.is_empty() => return Ok(plain(None)),
            None | Some(Preset::Script | Preset::Srtctl) => {}
            preset => return Ok(plain(preset)),
        }
        if launcher.preset != Some(Preset::Script) {
            let mut asked = (*point).clone();
            asked.eval.iter_mut().for_each(|eval| eval.only = *is_eval);
            let recipes = self.catalog.recipes(&asked).map_err(|error| match error {
                tracemill_catalog::Error::Invalid(faults) => format!("{}; {}", faults[0].message, faults[0].fix),
                other => other.to_string(),
            })?;
            if !recipes.is_empty() {
                return Ok(Means { recipes, ..plain(Some(Preset::Srtctl)) });
            } else if launcher.preset.is_some() {
                return Err("its launcher is srtctl, but it names no recipe; add the setting `CONFIG_FILE`".to_owned());
            }
        }
        let tried = match self.catalog.script(point) {
            Ok(script) => return Ok(Means { script: Some(script), ..plain(Some(Preset::Script)) }),
            Err(tried) => tried.join(" or "),
        };
        // Among scripts, a missing one is a mistake, and a preset would measure something else under its name.
        let has_scripts = launcher.preset.is_some() || self.workspace.join("benchmarks/single_node").is_dir();
        let preset = Preset::of_framework(&point.setup.identity.framework).filter(|_| !has_scripts);
        preset
            .map(|preset| plain(Some(preset)))
            .ok_or_else(|| format!("there is no script {tried}; add it, or a launcher in tracemill.toml"))
    }

    fn job(&mut self, draft: &Draft, means: &Means, recipe: Option<&Recipe>) -> Result<Planned, String> {
        let Draft { point, is_eval, .. } = *draft;
        let setup = &*point.setup;
        let levels: Vec<u32> = draft.levels.iter().map(|(level, _)| *level).collect();
        let (result_name, artifacts) = self.names.result(point, &levels, is_eval);
        let mut variables = variables::of(point, &result_name, is_eval);
        let launch = self.launch(draft, means, recipe, &mut variables)?;
        let is_own_server = matches!(launch, Launch::Server { .. });

        let mut measured = variables.clone();
        measured.retain(|name, _| !NAMING_VARIABLES.contains(&&**name));
        let script =
            means.script.as_ref().map(|script| self.contents.of(&self.catalog.root().join(script))).transpose()?;
        let mut points = Vec::new();
        for (level, name) in &draft.levels {
            let (mut one, inputs) = self.point(draft, *level, is_own_server, means.preset == Some(Preset::Sim))?;
            one.name.clone_from(name);
            one.digest = client::digest(&(&one, &launch, &measured, &script, inputs));
            points.push(one);
        }
        let is_single_node = !setup.topology.is_multinode();
        let is_sampled = is_own_server && is_single_node && means.preset != Some(Preset::Sim);
        let job = Job {
            name: draft.levels[0].1.clone(),
            workspace: self.workspace.clone(),
            // srtctl and multi-node scripts submit jobs of their own.
            allocation: if is_own_server || (is_single_node && recipe.is_none()) {
                self.allocation(draft, &variables, is_own_server)?
            } else {
                None
            },
            variables,
            launch,
            points,
            limits: self.settings.limits(),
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

    fn launch(
        &mut self,
        draft: &Draft,
        means: &Means,
        recipe: Option<&Recipe>,
        variables: &mut Variables,
    ) -> Result<Launch, String> {
        let Draft { point, launcher, is_eval, .. } = *draft;
        let results = Word::own(format!("{}/results", Slot::Dir));
        let added = match means.preset {
            Some(Preset::Srtctl) => vec![("INFMAX_WORKSPACE", Word::of(self.workspace.display()))],
            Some(Preset::Script) => {
                ["RESULT_DIR", "AGENTIC_OUTPUT_DIR", "EVAL_RESULT_DIR"].map(|name| (name, results.clone())).into()
            }
            _ => vec![("PORT", Word::own(Slot::Port)), ("SERVER_HOST", Word::own(Slot::Host))],
        };
        variables.extend(added.into_iter().map(|(name, value)| (name.to_owned(), value)));
        variables.extend(is_eval.then(|| ("OPENAI_API_KEY".to_owned(), Word::own("EMPTY"))));
        let script = means.script.as_ref().map(|script| self.catalog.root().join(script));
        let script = script.as_ref().map(|path| path.strip_prefix(&self.workspace).unwrap_or(path).to_string_lossy());
        let mut command = launcher::command(launcher, means.preset, point, script.as_deref(), variables)?;
        let policy = Policy { golden: &self.golden, launcher, point, is_eval };
        if let Some(recipe) = recipe {
            return Ok(Launch::Srtctl {
                command,
                recipe: policy.recipe(recipe, variables, &mut self.plan.warnings)?.to_json(),
            });
        }
        match means.preset {
            Some(Preset::Script) => return Ok(Launch::Script { command }),
            Some(Preset::Sim) => {}
            _ => policy.command(&mut command, variables)?,
        }
        Ok(Launch::Server { command, health: launcher.health.clone().unwrap_or_else(|| "/health".to_owned()) })
    }

    /// A point without its name and digest, and the digest of the files that its client reads.
    fn point(
        &mut self,
        draft: &Draft,
        concurrency: u32,
        has_client: bool,
        is_simulated: bool,
    ) -> Result<(job::Point, Option<String>), String> {
        let (Draft { point, launcher, is_eval, .. }, settings) = (draft, self.settings);
        let (setup, url) = (&*point.setup, Word::own(format!("http://{}:{}", Slot::Host, Slot::Port)));
        let lengths = setup.workload.lengths();
        let args = match lengths {
            Some(_) => [&settings.fixed_args[..], &launcher.fixed_args].concat(),
            None => [&settings.agentic_args[..], &launcher.agentic_args].concat(),
        };
        let load = Load { url: &url, model: Some(&*setup.identity.model), concurrency, args: &args };
        let mut aggregate = client::aggregate(concurrency, lengths.is_none(), &args);
        if let Topology::SingleNode(server) = setup.topology {
            let is_stated = server.stated_gpus.is_some() || server.dwdp.is_some();
            aggregate.extend(is_stated.then(|| Word::of(format!("--num-gpus={}", server.gpus()))));
        }
        let mut inputs = None;
        let (measure, client) = match setup.workload {
            _ if *is_eval => {
                aggregate.clear();
                let exam = self.exam(point, concurrency);
                inputs = self.contents.of(&self.workspace.join(&exam.task)).ok();
                let route = Word::own(format!("{}/v1/chat/completions", url.as_str()));
                let mut meta = variables::eval_meta(point, concurrency);
                meta.extend(is_simulated.then(|| ("simulated".to_owned(), true.into())));
                let thresholds =
                    self.catalog.thresholds(&setup.identity.model_prefix).map_err(|error| error.to_string())?;
                (
                    Measure::Eval { meta, thresholds },
                    exam.command(&route, &Word::own(client::point_folder(concurrency)))?,
                )
            }
            Workload::Fixed { lengths, .. } => {
                (Measure::Fixed, load.fixed(lengths, setup.spec_decoding != SpecDecoding::None && !is_simulated)?)
            }
            Workload::Agentic { duration_s, .. } => {
                inputs = if has_client { self.contents.corpus(&self.workspace, &args)? } else { None };
                (Measure::Agentic, load.agentic(Some(duration_s), draft.levels.len() > 1)?)
            }
        };
        let client = if has_client { client } else { Vec::new() };
        Ok((job::Point { name: String::new(), concurrency, measure, client, aggregate, digest: String::new() }, inputs))
    }

    fn exam(&self, point: &Point, concurrency: u32) -> Exam {
        let settings = &self.settings.eval;
        let task = settings.task.as_deref().unwrap_or(eval::TASK);
        // InferenceX keeps its own versions of lm-eval's tasks.
        let own = format!("utils/evals/{task}.yaml");
        Exam {
            program: settings.program.as_deref().unwrap_or(eval::PROGRAM).to_owned(),
            model: point.setup.identity.model.to_string(),
            task: if self.workspace.join(&own).is_file() { own } else { task.to_owned() },
            concurrency,
            context_tokens: point
                .setup
                .workload
                .lengths()
                .map_or(eval::CONTEXT_TOKENS, |lengths| lengths.max_model_len()),
            args: settings.args.clone(),
        }
    }

    fn allocation(
        &self,
        draft: &Draft,
        variables: &Variables,
        is_own_server: bool,
    ) -> Result<Option<Allocation>, String> {
        if self.settings.executor != ExecutorKind::Slurm {
            return Ok(None);
        }
        let (setup, slurm) = (&draft.point.setup, &self.settings.slurm);
        let gpus = setup.topology.gpus();
        let nodes = match setup.node_count {
            _ if !setup.topology.is_multinode() => 1,
            Some(nodes) => nodes.max(1),
            None => {
                let unknown = || format!("runners.yaml does not give the GPUs per node of `{}`", setup.identity.runner);
                gpus.div_ceil(self.catalog.gpus_per_node(&setup.identity.runner).ok_or_else(unknown)?.into()).max(1)
            }
        };
        let args = word::render(&[&slurm.args[..], &draft.launcher.slurm_args].concat(), variables)?;
        if args.iter().any(Word::has_slot) {
            return Err("Slurm's arguments cannot use a placeholder that is known only once the job runs".to_owned());
        }
        Ok(Some(Allocation {
            nodes,
            gpus_per_node: gpus.div_ceil(nodes),
            has_client_node: slurm.client_node && is_own_server,
            args,
        }))
    }
}

fn lists(recipe: &Recipe, level: u32) -> bool {
    let listed = recipe.to_json()["benchmark"]["concurrencies"].to_string();
    listed.split(|c: char| !c.is_ascii_digit()).any(|number| number.parse() == Ok(level))
}
