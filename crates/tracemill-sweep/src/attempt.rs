//! The folder of one try of a job, which is all that a sweep and a worker share.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::failure::Failure;
use crate::files;
use crate::job::{Job, Point};

const VERSION: u32 = 1;
const ORDER: &str = "job.json";

#[derive(Serialize, Deserialize)]
struct Order {
    version: u32,
    provenance: Map<String, Value>,
    job: Job,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Succeeded,
    Failed(Failure),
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
        files::write_private_json(&folder.join(ORDER), &order)?;
        Ok(Self { folder, job: order.job, provenance: order.provenance })
    }

    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        let Order { job, provenance, .. } = files::read_versioned(&folder.join(ORDER), VERSION)?;
        Ok(Self { folder: std::path::absolute(folder)?, job, provenance })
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

    pub(crate) fn outcome(&self, point: &Point) -> Option<Outcome> {
        files::read_json(&self.files_of(point).with_extension("outcome.json")).ok()
    }

    pub(crate) fn record(&self, point: &Point, outcome: &Outcome) -> io::Result<()> {
        files::write_json(&self.files_of(point).with_extension("outcome.json"), outcome)
    }

    pub(crate) fn request_stop(&self) -> io::Result<()> {
        fs_err::write(self.folder.join("stop"), "")
    }

    pub(crate) fn is_told_to_stop(&self) -> bool {
        self.folder.join("stop").exists()
    }
}
