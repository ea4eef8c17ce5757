//! The file that makes a folder of artifacts a sweep.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::run::{Change, Job, Labels};

/// What a sweep knows of itself. Write it again whenever a job changes state, and ingest the folder.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// The id of the run in the store. It must stay the same when the sweep is resumed.
    pub id: String,
    pub name: Option<String>,
    pub started_at: Option<Timestamp>,
    /// When this was written, which tells an earlier copy of the folder from a later one.
    pub updated_at: Option<Timestamp>,
    pub unofficial: bool,
    pub append_only: bool,
    /// Every server of the sweep was `tracemill sim`.
    pub simulated: bool,
    pub url: Option<String>,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub changelog: Vec<Change>,
    /// For the succeeded jobs that have a run's files and no aggregate row.
    pub labels: Labels,
    pub jobs: Vec<Job>,
}

#[derive(Serialize)]
struct Versioned<'a> {
    version: u64,
    #[serde(flatten)]
    manifest: &'a Manifest,
}

impl Manifest {
    pub const FILE_NAME: &str = "tracemill-sweep.json";
    const VERSION: u64 = 1;

    /// Writes the file into the sweep's folder, atomically.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        tracemill_measure::write_atomic(&folder.join(Self::FILE_NAME), |out| {
            serde_json::to_writer_pretty(&mut *out, &Versioned { version: Self::VERSION, manifest: self })?;
            writeln!(out)
        })
    }

    pub(crate) fn of_json(json: &Value) -> Result<Self, String> {
        if let Some(version) = json["version"].as_u64().filter(|&version| version > Self::VERSION) {
            return Err(format!("has version {version}, and this tracemill reads {}; upgrade it", Self::VERSION));
        }
        match Self::deserialize(json) {
            Ok(manifest) if manifest.id.trim().is_empty() => Err("has no `id`; give the sweep one".to_owned()),
            Ok(manifest) => Ok(Self { id: manifest.id.trim().to_owned(), ..manifest }),
            Err(error) => Err(format!("is not a sweep's manifest: {error}")),
        }
    }
}
