//! What is done on a job's server at one concurrency: a load, or an eval.

use std::path::Path;

use tracemill_catalog::{Catalog, Point, SpecDecoding, Topology, Workload};

use super::client::{self, Load};
use super::digest::Contents;
use super::means::Means;
use super::variables;
use crate::eval::{self, Exam};
use crate::job::{self, Measure};
use crate::settings::{Launcher, Preset, Settings};
use crate::word::{Variables, Word};

pub(super) struct Measurement<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) settings: &'a Settings,
    pub(super) launcher: &'a Launcher,
    pub(super) means: &'a Means,
    pub(super) point: &'a Point,
}

/// A point without its name and digest, and the digest of the file that its client reads.
type Unnamed = (job::Point, Option<String>);

impl Measurement<'_> {
    fn is_simulated(&self) -> bool {
        self.means.preset == Some(Preset::Sim)
    }

    /// `is_shared` says that other points use the same server.
    pub(super) fn load(&self, concurrency: u32, is_shared: bool, contents: &mut Contents) -> Result<Unnamed, String> {
        let Self { settings, launcher, point: Point { setup, .. }, .. } = self;
        let is_agentic = setup.workload.lengths().is_none();
        let fast = Vec::from_iter(settings.agentx_fast.then(|| client::FAST_WARMUP.to_owned()));
        let args = match is_agentic {
            true => [&fast[..], &settings.agentic_args, &launcher.agentic_args].concat(),
            false => [&settings.fixed_args[..], &launcher.fixed_args].concat(),
        };
        let load = Load { url: &job::open_url(), model: Some(&setup.identity.model), concurrency, args: &args };
        let (measure, client) = match setup.workload {
            Workload::Fixed { lengths, .. } => {
                let needs_template = setup.spec_decoding != SpecDecoding::None && !self.is_simulated();
                (Measure::Fixed, load.fixed(lengths, needs_template)?)
            }
            Workload::Agentic { duration_s, .. } => {
                let seconds = if settings.agentx_fast { client::FAST_SECONDS } else { duration_s };
                (Measure::Agentic, load.agentic(Some(seconds), is_shared)?)
            }
        };
        let mut point = unnamed(concurrency, measure);
        point.aggregate = client::aggregate(concurrency, is_agentic, &args);
        if let Topology::SingleNode(server) = setup.topology {
            let is_stated = server.stated_gpus.is_some() || server.dwdp.is_some();
            point.aggregate.extend(is_stated.then(|| Word::of(format!("--num-gpus={}", server.gpus()))));
        }
        if !self.means.is_own_server() {
            return Ok((point, None));
        }
        point.client = client;
        point.sources.extend(client::hub_corpus(&args).filter(|_| is_agentic));
        Ok((point, client::local_corpus(&args).filter(|_| is_agentic).map(|path| contents.of(path)).transpose()?))
    }

    pub(super) fn eval(&self, concurrency: u32, contents: &mut Contents) -> Result<Unnamed, String> {
        let exam = self.exam(concurrency);
        exam.commands(&job::open_url(), &job::open_folder_of(concurrency))?;
        let task_file = contents.named_by([&Word::of(&exam.task)]).pop();
        let mut meta = variables::eval_meta(self.point, concurrency);
        meta.extend(self.is_simulated().then(|| ("simulated".to_owned(), true.into())));
        let thresholds = self.catalog.thresholds(&self.point.setup.identity.model_prefix);
        let thresholds = thresholds.map_err(|error| error.to_string())?;
        Ok((unnamed(concurrency, Measure::Eval { exam: Box::new(exam), meta, thresholds }), task_file))
    }

    /// What tells an InferenceX script or recipe to run the same eval.
    pub(super) fn eval_variables(&self) -> Variables {
        let Exam { task, limit, .. } = self.exam(1);
        let is_swebench = Exam::is_swebench(&task);
        let variables = [
            ("EVAL_FRAMEWORK", Some(Word::own(if is_swebench { "swebench" } else { "lm-eval" }))),
            ("EVAL_TASKS_DIR", (!is_swebench && task != eval::TASK).then(|| Word::of(task))),
            ("EVAL_LIMIT", limit.map(Word::of)),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }

    fn exam(&self, concurrency: u32) -> Exam {
        let (settings, setup) = (&self.settings.eval, &self.point.setup);
        let (task, swebench) = (settings.task(self.point), &settings.swebench);
        let (task, program, args) = match Exam::is_swebench(task) {
            true => (task.to_owned(), &swebench.program, &swebench.args),
            false => (own_task(&self.catalog.workspace(), task), &settings.program, &settings.args),
        };
        Exam {
            model: setup.identity.model.to_string(),
            task,
            concurrency,
            context_tokens: setup.workload.lengths().map_or(eval::CONTEXT_TOKENS, |lengths| lengths.max_model_len()),
            limit: settings.limit(),
            program: program.clone(),
            args: args.clone(),
            python: swebench.python.clone(),
            scoring_args: swebench.scoring_args.clone(),
        }
    }
}

/// InferenceX keeps its own versions of lm-eval's tasks.
fn own_task(workspace: &Path, task: &str) -> String {
    let own = format!("utils/evals/{}.yaml", if task == "gpqa" { "gpqa_diamond" } else { task });
    if workspace.join(&own).is_file() { own } else { task.to_owned() }
}

fn unnamed(concurrency: u32, measure: Measure) -> job::Point {
    let (name, client, aggregate, digest, sources) = Default::default();
    job::Point { name, concurrency, measure, client, aggregate, digest, sources }
}
