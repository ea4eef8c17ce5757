//! A run: the points and evals that were produced, and are published or withdrawn, together.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::deployment::Workload;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    pub name: Option<String>,
    pub kind: RunKind,
    pub date: Date,
    /// Of each attempt, if there are several. When the last is purged, the run goes back to the date of the one before.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attempt_dates: BTreeMap<u32, Date>,
    pub started_at: Option<Timestamp>,
    /// When it was first stored, if only that tells its place among the runs of its day.
    pub ingested_at: Option<Timestamp>,
    /// The time of the latest state of a sweep that is stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Timestamp>,
    /// Only official runs supply latest points.
    pub official: bool,
    /// Adds its points to each curve, rather than replacing the curve.
    pub append_only: bool,
    pub url: Option<String>,
    pub commit: Option<String>,
    pub branch: Option<String>,
    #[serde(default)]
    pub changelog: Vec<Change>,
    #[serde(default)]
    pub labels: Labels,
}

impl Run {
    /// Whether a user can mean this run by this id, URL or name.
    pub fn is(&self, reference: &str) -> bool {
        self.id == id_in(reference) || self.name.as_deref() == Some(reference)
    }

    /// Upstream's ids rise with time.
    pub(crate) fn number(&self) -> Option<i64> {
        self.id.parse().ok()
    }

    /// Orders the runs of a day. A numbered one goes by its number, since only some of its artifacts tell its start.
    pub(crate) fn time_us(&self) -> Option<i64> {
        self.started_at.or(self.ingested_at).filter(|_| self.number().is_none()).map(Timestamp::as_microsecond)
    }
}

/// What a point or an eval says of its run, so that an export can be ingested again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunFacts {
    pub(crate) run_kind: Option<RunKind>,
    pub(crate) run_url: Option<String>,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) ingested_at: Option<Timestamp>,
    pub(crate) append_only: bool,
}

impl From<&Run> for RunFacts {
    fn from(run: &Run) -> Self {
        let Run { kind, started_at, ingested_at, append_only, .. } = *run;
        Self { run_kind: Some(kind), run_url: run.url.clone(), started_at, ingested_at, append_only }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    /// One run of `profile` or `bench`.
    Single,
    /// A folder with a [`Manifest`](crate::Manifest).
    Sweep,
    /// Upstream's artifacts or aggregate rows.
    Artifacts,
    /// Rows of upstream's API.
    Published,
}

/// An entry of the changelog.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Change {
    pub config_keys: Vec<String>,
    pub description: Vec<String>,
    pub pr_link: Option<String>,
}

/// What a run of `profile` or `bench` cannot know of its server. It never overrides an aggregate row.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Labels {
    pub model: Option<String>,
    pub hardware: Option<String>,
    pub framework: Option<String>,
    pub precision: Option<String>,
    pub spec_method: Option<String>,
    pub image: Option<String>,
    pub gpus: Option<u32>,
    /// The nominal lengths of a fixed-length run.
    pub workload: Option<Workload>,
}

impl Labels {
    #[must_use]
    pub fn or(self, older: Self) -> Self {
        Self {
            model: self.model.or(older.model),
            hardware: self.hardware.or(older.hardware),
            framework: self.framework.or(older.framework),
            precision: self.precision.or(older.precision),
            spec_method: self.spec_method.or(older.spec_method),
            image: self.image.or(older.image),
            gpus: self.gpus.or(older.gpus),
            workload: self.workload.or(older.workload),
        }
    }
}

/// A planned point or eval of a sweep, and what became of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// Unique in its sweep.
    pub name: String,
    pub config_key: Option<String>,
    /// A chip or a runner label.
    pub hardware: String,
    pub concurrency: Option<u32>,
    pub is_eval: bool,
    pub state: JobState,
    pub reason: Option<String>,
    /// The lines of its log that show the reason.
    pub log_excerpt: Vec<String>,
    /// How often it failed before its present state.
    pub retries: u32,
    /// Its files and folders, relative to the sweep's folder. Points found there belong to this job.
    pub paths: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Cancelled,
    Skipped,
}

impl JobState {
    pub const ALL: [Self; 6] =
        [Self::Pending, Self::Running, Self::Succeeded, Self::Failed, Self::Cancelled, Self::Skipped];

    pub fn name(self) -> &'static str {
        ["pending", "running", "succeeded", "failed", "cancelled", "skipped"][self as usize]
    }
}

/// Jobs that ran on one chip. Every try counts, and skipped jobs do not.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct JobCount {
    pub hardware: String,
    pub succeeded: u64,
    pub total: u64,
}

impl JobCount {
    pub fn success_rate(&self) -> Option<f64> {
        (self.total > 0).then(|| self.succeeded as f64 / self.total as f64)
    }
}

/// The id in the URL of a run, or else the text itself.
pub(crate) fn id_in(reference: &str) -> &str {
    id_in_url(reference).map_or(reference, |(id, _)| id)
}

/// The id and the attempt in `…/actions/runs/ID/attempts/N`.
pub(crate) fn id_in_url(url: &str) -> Option<(&str, Option<u32>)> {
    let (_, rest) = url.split_once("/actions/runs/")?;
    let mut parts = rest.split(['/', '?', '#']);
    let id = parts.next().filter(|id| !id.is_empty())?;
    let attempt = parts.next().filter(|&part| part == "attempts").and_then(|_| parts.next()?.parse().ok());
    Some((id, attempt))
}
