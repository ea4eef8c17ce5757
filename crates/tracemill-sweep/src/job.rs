//! One server and the points that share it, with all that is needed to run them away from the catalog.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::eval::Exam;
use crate::source::Source;
use crate::word::{Slot, Variables, Word};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) name: String,
    /// Where its commands run.
    pub(crate) workspace: PathBuf,
    pub(crate) variables: Variables,
    pub(crate) launch: Launch,
    pub(crate) points: Vec<Point>,
    pub(crate) limits: Limits,
    /// Without one, the job runs on the sweep's own machine.
    pub(crate) allocation: Option<Allocation>,
    /// How many GPUs of the job's own node to sample the power of.
    pub(crate) sampled_gpus: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub(crate) enum Launch {
    /// The server is already up.
    Running {
        url: String,
    },
    Server {
        command: Vec<Word>,
        health: String,
    },
    /// The command starts the server and runs the load too.
    Script {
        command: Vec<Word>,
    },
    /// The command submits a Slurm job that does both.
    Srtctl {
        command: Vec<Word>,
        recipe: Value,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) ready_seconds: u32,
    /// 0 does not wait for a shared server to go idle.
    pub(crate) idle_seconds: u32,
    pub(crate) total_seconds: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Allocation {
    /// Without the client's.
    pub(crate) nodes: u64,
    pub(crate) gpus_per_node: u64,
    pub(crate) has_client_node: bool,
    pub(crate) args: Vec<Word>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Point {
    pub(crate) name: String,
    pub(crate) concurrency: u32,
    pub(crate) measure: Measure,
    /// Empty for an eval, and if the launch runs the load itself.
    pub(crate) client: Vec<Word>,
    /// Makes the point's row. Empty if it has none.
    pub(crate) aggregate: Vec<Word>,
    /// Of all that decides its figures. A finished point is reused only if this is unchanged.
    pub(crate) digest: String,
    /// These must be unchanged too, as far as can be told.
    pub(crate) sources: Vec<Source>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub(crate) enum Measure {
    Agentic,
    Fixed,
    Eval { exam: Box<Exam>, meta: Map<String, Value>, thresholds: BTreeMap<String, f64> },
}

impl Launch {
    pub(crate) fn command(&self) -> &[Word] {
        match self {
            Self::Running { .. } => &[],
            Self::Server { command, .. } | Self::Script { command } | Self::Srtctl { command, .. } => command,
        }
    }
}

impl Job {
    pub(crate) const RECIPE_FILE: &str = "recipe.yaml";
    /// The job's variables, as `docker run --env-file` reads them.
    pub(crate) const VARIABLES_FILE: &str = "job.env";
    /// Where a script runs.
    pub(crate) const WORKSPACE_FOLDER: &str = "workspace";
    /// What a script or a recipe has left.
    pub(crate) const RESULTS_FOLDER: &str = "results";

    /// The slots that follow from the points.
    pub(crate) fn slots(&self) -> Vec<(Slot, String)> {
        let levels: Vec<String> = self.points.iter().map(|point| point.concurrency.to_string()).collect();
        vec![
            (Slot::FirstConcurrency, levels.first().cloned().unwrap_or_default()),
            (Slot::Concurrencies, levels.join(" ")),
        ]
    }

    /// The recipe as a plain file that measures this job's points and no others.
    pub(crate) fn recipe_file(&self) -> Option<String> {
        let Launch::Srtctl { recipe, .. } = &self.launch else { return None };
        let mut recipe = recipe.clone();
        let levels = || self.points.iter().map(|point| point.concurrency);
        if let Some(listed) = recipe.pointer_mut("/benchmark/concurrencies") {
            *listed = match listed.is_array() {
                true => levels().collect(),
                false => levels().map(|level| level.to_string()).collect::<Vec<_>>().join("x").into(),
            };
        }
        for ((_, value), name) in self.slots().into_iter().zip(["CONC", "CONC_LIST"]) {
            if let Some(written) = recipe.pointer_mut(&format!("/benchmark/env/{name}")) {
                *written = value.into();
            }
        }
        Some(tracemill_catalog::to_yaml(&recipe))
    }
}

impl Point {
    /// The name of the folder, in a try, that holds the point's files.
    pub(crate) fn folder(&self) -> String {
        folder_of(self.concurrency)
    }
}

pub(crate) fn folder_of(concurrency: u32) -> String {
    format!("conc_{concurrency}")
}

/// That folder, before the try is known.
pub(crate) fn open_folder_of(concurrency: u32) -> Word {
    Word::own(format!("{}/{}", Slot::Dir, folder_of(concurrency)))
}

/// The address of a job's own server, before that is known.
pub(crate) fn open_url() -> Word {
    Word::own(format!("http://{}:{}", Slot::Host, Slot::Port))
}
