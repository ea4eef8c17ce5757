//! Results that have been read and checked, and are ready to be stored.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::detail::Detail;
use crate::model::deployment::Workload;
use crate::model::eval::{Sample, Scores};
use crate::model::point::Measurement;
use crate::model::run::{Change, Job, JobCount, JobState, Labels, RunKind};

/// What the files do not say, or say wrongly.
#[derive(Debug, Clone, Default)]
pub struct IngestOptions {
    /// An id or a GitHub Actions URL for the results that name no run of their own.
    pub run: Option<String>,
    pub name: Option<String>,
    pub date: Option<Date>,
    /// Counts only for a run that is new to the store.
    pub unofficial: bool,
    pub append_only: Option<bool>,
    pub labels: Labels,
}

/// A row or a file that could not be used.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Skipped {
    pub place: String,
    pub reason: String,
}

/// Made by [`read`](crate::read), and stored by [`Store::ingest`](crate::Store::ingest).
#[derive(Debug, Default)]
pub struct Batch {
    pub skipped: Vec<Skipped>,
    /// What the user should know, though nothing was lost.
    pub notes: Vec<String>,
    pub(crate) repeats: usize,
    pub(crate) options: IngestOptions,
    pub(crate) runs: Vec<NewRun>,
    /// Upstream's job counts, which name a date and no run. There is one for each date and chip.
    pub(crate) job_counts: Vec<(Date, JobCount)>,
    pub(crate) listings: Vec<Listing>,
}

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.job_counts.is_empty() && self.listings.is_empty()
    }
}

#[derive(Debug)]
pub(crate) struct NewRun {
    pub(crate) id: String,
    /// Its id is a digest of its rows.
    pub(crate) is_anonymous: bool,
    pub(crate) kind: RunKind,
    pub(crate) name: Option<String>,
    pub(crate) date: Option<Date>,
    pub(crate) attempt_dates: BTreeMap<u32, Date>,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) ingested_at: Option<Timestamp>,
    pub(crate) updated_at: Option<Timestamp>,
    pub(crate) unofficial: bool,
    pub(crate) append_only: bool,
    pub(crate) url: Option<String>,
    pub(crate) commit: Option<String>,
    pub(crate) branch: Option<String>,
    pub(crate) changelog: Vec<Change>,
    pub(crate) labels: Labels,
    pub(crate) points: Vec<NewPoint>,
    pub(crate) evals: Vec<NewEval>,
    pub(crate) jobs: Vec<Job>,
    pub(crate) job_counts: Vec<JobCount>,
}

impl NewRun {
    /// For the rows that have a date and name no run.
    pub(crate) fn id_of_day(date: Date) -> String {
        format!("published-{date}")
    }

    /// Whether it has the results of all its jobs that succeeded, as a partial copy of a sweep's folder has not.
    pub(crate) fn is_whole_sweep(&self) -> bool {
        !self.jobs.is_empty() && self.absent_results().is_empty()
    }

    /// What its jobs that succeeded have left, and it lacks.
    pub(crate) fn absent_results(&self) -> Vec<String> {
        let measured: FxHashSet<_> = self.points.iter().filter_map(|point| point.job.as_ref()).collect();
        let succeeded = self.jobs.iter().filter(|job| job.state == JobState::Succeeded);
        let (evals, loads): (Vec<_>, Vec<_>) = succeeded.partition(|job| job.is_eval);
        let points = loads.iter().filter(|job| !measured.contains(&job.name)).map(|job| format!("job {}", job.name));
        let lost_evals = evals.len().saturating_sub(self.evals.len());
        points.chain((lost_evals > 0).then(|| format!("{lost_evals} of its evals"))).collect()
    }

    pub(crate) fn new(id: &str, kind: RunKind) -> Self {
        Self {
            id: id.to_owned(),
            is_anonymous: id.is_empty(),
            kind,
            name: None,
            date: None,
            attempt_dates: BTreeMap::new(),
            started_at: None,
            ingested_at: None,
            updated_at: None,
            unofficial: false,
            append_only: kind == RunKind::Single,
            url: None,
            commit: None,
            branch: None,
            changelog: Vec::new(),
            labels: Labels::default(),
            points: Vec::new(),
            evals: Vec::new(),
            jobs: Vec::new(),
            job_counts: Vec::new(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct NewPoint {
    pub(crate) place: String,
    pub(crate) attempt: u32,
    pub(crate) measurement: Measurement,
    /// It was made from a run's files, and so takes the run's labels.
    pub(crate) takes_labels: bool,
    pub(crate) job: Option<String>,
    pub(crate) provenance: Map<String, Value>,
    pub(crate) detail: Option<Box<Detail>>,
}

impl NewPoint {
    pub(crate) fn new(measurement: Measurement, provenance: Map<String, Value>) -> Self {
        Self { place: String::new(), attempt: 1, measurement, takes_labels: false, job: None, provenance, detail: None }
    }
}

#[derive(Debug)]
pub(crate) struct NewEval {
    pub(crate) place: String,
    pub(crate) scores: Scores,
    pub(crate) date: Option<Date>,
    pub(crate) samples: Vec<Sample>,
}

/// Upstream's word that it published results for a combination on a date. It holds no figures.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub model: String,
    pub hardware: String,
    pub framework: String,
    pub precision: String,
    pub spec_method: String,
    pub disagg: bool,
    pub workload: Workload,
    pub date: Date,
}
