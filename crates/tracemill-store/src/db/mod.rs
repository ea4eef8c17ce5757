//! The SQLite file. Each module adds the methods of one topic to [`Store`].

mod dates;
mod evals;
pub(crate) mod history;
pub(crate) mod ingest;
pub(crate) mod latest;
mod load;
mod outdated;
mod points;
pub(crate) mod purges;
pub(crate) mod runs;
mod settings;
pub(crate) mod store;
mod withdrawn;
mod write;

pub use evals::SampleQuery;
