use std::io;
use std::path::PathBuf;

use rusqlite::ErrorCode;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no store at {0}; make one with `tracemill results ingest`, or name another with --db")]
    NoStore(PathBuf),
    #[error("{0} is not a tracemill store, and was left as it is; name another file with --db")]
    NotAStore(PathBuf),
    #[error(
        "{path} has schema version {found}, which is newer than this tracemill's {known}, and was left as it is; \
        upgrade tracemill"
    )]
    Newer { path: PathBuf, found: i64, known: i64 },
    #[error("cannot open the store {path}: {cause}")]
    Unopenable { path: PathBuf, cause: String },
    /// A file that was given cannot be used at all.
    #[error("{place}: {reason}")]
    Input { place: String, reason: String },
    #[error("the store has no run {0:?}; `tracemill results runs` lists them")]
    NoRun(String),
    #[error("the store has no point {0:?}; `tracemill results list --all` shows their ids")]
    NoPoint(String),
    #[error("the store has no eval {0:?}; `tracemill results list --evals --all` shows their ids")]
    NoEval(String),
    /// The message says what to do instead.
    #[error("{0}")]
    Refused(String),
    #[error("another process has been writing to the store for too long; try again when it has ended")]
    Busy,
    #[error("the store cannot be read or written, and is unchanged: {0}")]
    Database(String),
}

impl Error {
    pub(crate) fn input(place: impl ToString, reason: impl ToString) -> Self {
        Self::Input { place: place.to_string(), reason: reason.to_string() }
    }

    /// True if the request was sound, and the store failed to carry it out.
    pub fn is_fault_of_store(&self) -> bool {
        matches!(self, Self::Busy | Self::Database(_))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy) => Self::Busy,
            _ => Self::Database(error.to_string()),
        }
    }
}

/// Input is parsed with errors of its own, so this is JSON inside the store.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Database(format!("a stored value is damaged ({error})"))
    }
}

pub(crate) fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}")
}
