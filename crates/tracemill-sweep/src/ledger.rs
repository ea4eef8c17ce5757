//! The state of every planned point. The file is replaced whole, and synced, at each change.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use tracemill_store::JobState as State;

use crate::failure::{Cause, Failure};
use crate::{Error, files};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger {
    version: u32,
    /// The id of the run in the store.
    pub id: String,
    pub started_at: Timestamp,
    pub unofficial: bool,
    pub points: Vec<Entry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    /// Unique in its sweep.
    pub name: String,
    pub config_key: Option<String>,
    pub hardware: String,
    pub concurrency: u32,
    pub is_eval: bool,
    pub digest: String,
    /// The digests of the image and the corpus that it ran with, by their names, where they are known.
    pub versions: BTreeMap<String, String>,
    pub state: State,
    pub cause: Option<Cause>,
    pub reason: Option<String>,
    pub log: Option<String>,
    pub excerpt: Vec<String>,
    /// How often it was started, over all resumes.
    pub tries: u32,
    /// The folder of its latest try, from the sweep's.
    pub attempt: Option<String>,
    /// Its artifacts, from the sweep's folder.
    pub paths: Vec<String>,
}

impl Entry {
    pub(crate) fn set(&mut self, state: State, reason: Option<String>) {
        (self.state, self.reason) = (state, reason);
        (self.cause, self.log, self.excerpt) = (None, None, Vec::new());
    }

    pub(crate) fn explain(&mut self, failure: &Failure) {
        (self.cause, self.excerpt) = (Some(failure.cause), failure.excerpt.clone());
        self.log = failure.log.as_ref().map(|log| log.display().to_string());
    }
}

impl Ledger {
    pub const FILE_NAME: &str = "ledger.json";

    pub(crate) fn new(unofficial: bool) -> Self {
        let now = Timestamp::now();
        // The nanoseconds tell apart sweeps that start in the same second.
        let id = format!("sweep-{}-{:08x}", now.strftime("%Y%m%d-%H%M%S"), now.subsec_nanosecond());
        Self { version: VERSION, id, started_at: now, unofficial, points: Vec::new() }
    }

    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(Self::FILE_NAME);
        if !path.exists() {
            return Err(Error::Refused(format!("{} holds no sweep: it has no {}", folder.display(), Self::FILE_NAME)));
        }
        files::read_versioned(&path, VERSION).map_err(|error| Error::Refused(error.to_string()))
    }

    pub(crate) fn write(&self, folder: &Path) -> io::Result<()> {
        files::write_json(&folder.join(Self::FILE_NAME), self)
    }

    /// The points that have not succeeded.
    pub fn missing(&self) -> impl Iterator<Item = &Entry> {
        self.points.iter().filter(|entry| entry.state != State::Succeeded)
    }

    /// As in `3 succeeded, 1 failed`.
    pub fn tally(&self) -> String {
        let counts = State::ALL.map(|state| (self.points.iter().filter(|entry| entry.state == state).count(), state));
        let parts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {}", state.name()));
        parts.collect::<Vec<_>>().join(", ")
    }
}
