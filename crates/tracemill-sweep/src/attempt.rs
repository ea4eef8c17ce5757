//! The folder of one try of a job, which is all that a sweep and a worker share.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::failure::Failure;
use crate::files;
use crate::job::{Job, Point};
use crate::source::Versions;

const VERSION: u32 = 1;
const ORDER: &str = "job.json";
const STOP: &str = "stop";
const SETTLED: &str = "settled";
/// Hidden, so that an ingest of the sweep's folder does not find each result twice.
const JOBS_FOLDER: &str = ".jobs";

#[derive(Serialize, Deserialize)]
struct Order {
    version: u32,
    provenance: Map<String, Value>,
    job: Job,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Succeeded(Versions),
    Failed(Failure),
    /// The server was lost to an earlier point, so this one needs another.
    NotReached,
}

pub(crate) struct Attempt {
    /// Absolute.
    pub(crate) folder: PathBuf,
    /// With only the points that this try runs.
    pub(crate) job: Job,
    /// What the rows say of their sweep.
    pub(crate) provenance: Map<String, Value>,
}

impl Attempt {
    pub(crate) fn create(folder: PathBuf, job: Job, provenance: Map<String, Value>) -> io::Result<Self> {
        let order = Order { version: VERSION, provenance, job };
        files::write_private(&folder.join(ORDER), &serde_json::to_vec_pretty(&order)?)?;
        Ok(Self { folder, job: order.job, provenance: order.provenance })
    }

    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        let Order { job, provenance, .. } = files::read_versioned(&folder.join(ORDER), VERSION)?;
        Ok(Self { folder: std::path::absolute(folder)?, job, provenance })
    }

    /// The folder for a job's next try, from the sweep's.
    pub(crate) fn next_folder(sweep: &Path, job: &Job) -> String {
        let mut folders = (1..).map(|number: u64| format!("{JOBS_FOLDER}/{}/try-{number}", job.name));
        folders.find(|folder| !sweep.join(folder).exists()).unwrap_or_default()
    }

    fn folders(sweep: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let all = files::entries(&sweep.join(JOBS_FOLDER)).flat_map(|job| files::entries(&job));
        all.filter(|folder| folder.join(ORDER).exists())
    }

    /// Every try of a sweep that can still be read.
    pub(crate) fn all(sweep: &Path) -> Vec<Self> {
        Self::folders(sweep).flat_map(|folder| Self::open(&folder)).collect()
    }

    /// The tries whose end no sweep has seen.
    pub(crate) fn unsettled(sweep: &Path) -> io::Result<Vec<Self>> {
        Self::folders(sweep).filter(|folder| !folder.join(SETTLED).exists()).map(|folder| Self::open(&folder)).collect()
    }

    /// This also stops a worker that starts after all, as when `sbatch` timed out on a job that was accepted.
    pub(crate) fn settle(&self) -> io::Result<()> {
        fs_err::write(self.folder.join(SETTLED), "")
    }

    /// The worker's own output, and Slurm's.
    pub(crate) fn job_log(&self) -> PathBuf {
        self.folder.join("job.log")
    }

    /// The output of the server, the script or srtctl.
    pub(crate) fn server_log(&self) -> PathBuf {
        self.folder.join("server.log")
    }

    /// Locked for as long as a process that the sweep started for this try, or a process of that one, lives.
    pub(crate) fn lock(&self) -> PathBuf {
        self.folder.join("lock")
    }

    pub(crate) fn files_of(&self, point: &Point) -> PathBuf {
        self.folder.join(point.folder())
    }

    pub(crate) fn row_of(&self, point: &Point) -> PathBuf {
        self.files_of(point).with_extension("row.json")
    }

    fn outcome_file(&self, point: &Point) -> PathBuf {
        self.files_of(point).with_extension("outcome.json")
    }

    pub(crate) fn forget_outcome(&self, point: &Point) -> io::Result<()> {
        files::remove(&self.outcome_file(point))
    }

    pub(crate) fn outcome(&self, point: &Point) -> Option<Outcome> {
        files::read_json(&self.outcome_file(point)).ok()
    }

    /// A network file system remembers that a file was absent, until its folder is opened again.
    pub(crate) fn refresh(&self) {
        drop(files::entries(&self.folder));
    }

    /// Whether the worker has begun to measure a point, and has not failed at it.
    pub(crate) fn is_under_way(&self, point: &Point) -> bool {
        self.files_of(point).exists() && matches!(self.outcome(point), None | Some(Outcome::Succeeded(_)))
    }

    pub(crate) fn has_every_outcome(&self) -> bool {
        self.refresh();
        self.job.points.iter().all(|point| self.outcome(point).is_some())
    }

    /// What srtctl has printed.
    pub(crate) fn srtctl_answers(&self) -> PathBuf {
        self.folder.join("srtctl.jsonl")
    }

    /// Exists from srtctl's submission until a worker has collected the job.
    pub(crate) fn open_submission(&self) -> PathBuf {
        self.folder.join("uncollected")
    }

    pub(crate) fn record(&self, point: &Point, outcome: &Outcome) -> io::Result<()> {
        files::write_json(&self.outcome_file(point), outcome)
    }

    pub(crate) fn request_stop(&self) -> io::Result<()> {
        fs_err::write(self.folder.join(STOP), "")
    }

    pub(crate) fn is_told_to_stop(&self) -> bool {
        [STOP, SETTLED].iter().any(|name| self.folder.join(name).exists())
    }
}
