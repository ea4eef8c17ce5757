use serde_json::Value;
use tracemill_store::{Intent, Labels, Manifest, Omission, Query, Store};

use crate::Error;
use crate::job::{Job, folder_of};
use crate::ledger::{Entry, State};

/// Every point of a sweep, in jobs.
#[derive(Default)]
pub struct Plan {
    pub warnings: Vec<String>,
    pub(crate) jobs: Vec<Planned>,
    /// Points for which there is no job, each skipped with its reason.
    pub(crate) unlaunchable: Vec<Entry>,
    /// The points that are no evals, as the store will know them.
    pub(crate) intents: Vec<Intent>,
    /// What is known of the sweep before it starts.
    pub(crate) manifest: Manifest,
    /// InferenceX's `changelog_metadata`.
    pub(crate) change: Option<Value>,
}

pub(crate) struct Planned {
    pub(crate) job: Job,
    pub(crate) config_key: Option<String>,
    pub(crate) hardware: String,
    /// The jobs that one failure cancels, under fail-fast.
    pub(crate) bucket: String,
    /// The job with the lowest is the canary.
    pub(crate) canary_rank: Option<(u32, u32)>,
    pub(crate) artifacts: Artifacts,
}

/// Where a job's files go, from the sweep's folder.
pub(crate) struct Artifacts {
    /// `None` for a server that is not the job's.
    pub(crate) logs: Option<String>,
    pub(crate) files: String,
    /// Each point has a folder of its own in `files`.
    pub(crate) is_shared: bool,
    /// Without the ending.
    pub(crate) row: Option<String>,
    pub(crate) power: Option<String>,
    pub(crate) is_eval: bool,
}

impl Artifacts {
    pub(crate) fn files_of(&self, concurrency: u32) -> String {
        if self.is_shared { format!("{}/{}", self.files, folder_of(concurrency)) } else { self.files.clone() }
    }

    pub(crate) fn row_of(&self, concurrency: u32) -> Option<String> {
        let ending = if self.is_shared { format!("_conc{concurrency}.json") } else { ".json".to_owned() };
        self.row.as_ref().map(|stem| format!("{stem}{ending}"))
    }
}

impl Plan {
    /// A fresh entry for every point.
    pub(crate) fn entries(&self) -> Vec<Entry> {
        let launchable = self.jobs.iter().flat_map(|planned| {
            planned.job.points.iter().map(|point| Entry {
                name: point.name.clone(),
                config_key: planned.config_key.clone(),
                hardware: planned.hardware.clone(),
                concurrency: point.concurrency,
                is_eval: planned.artifacts.is_eval,
                digest: point.digest.clone(),
                state: State::Pending,
                ..Entry::default()
            })
        });
        launchable.chain(self.unlaunchable.iter().cloned()).collect()
    }

    /// Takes over those of an earlier start that are not given now.
    pub(crate) fn keep_labels(&mut self, earlier: Labels) {
        self.manifest.labels = std::mem::take(&mut self.manifest.labels).or(earlier);
        if let Some(hardware) = &self.manifest.labels.hardware {
            self.jobs.iter_mut().for_each(|planned| planned.hardware.clone_from(hardware));
        }
    }

    pub fn unlaunchable(&self) -> &[Entry] {
        &self.unlaunchable
    }

    /// The latest points of a store that the sweep does not measure again, and would hide as an official run.
    pub fn omissions(&self, store: &Store) -> Result<Vec<Omission>, Error> {
        if self.manifest.append_only {
            return Ok(Vec::new());
        }
        Ok(tracemill_store::omissions(&store.points(&Query::default())?, &self.intents))
    }

    /// Whether several of its jobs would use this machine's GPUs.
    pub fn shares_local_gpus(&self) -> bool {
        let is_local = |planned: &&Planned| planned.job.allocation.is_none() && planned.job.sampled_gpus > 0;
        self.jobs.iter().filter(is_local).count() > 1
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.unlaunchable.is_empty()
    }
}
