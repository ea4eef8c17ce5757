//! Results in SQLite: ingest, latest curves, purges, frontiers and comparison.
//!
//! [`read`] turns files into a [`Batch`] without touching a store, and [`Store::ingest`] adds it in one transaction.
//! [`Store::points`] answers a [`Query`] with plain [`Point`]s, on which [`frontiers`], [`best`], [`compare`] and
//! [`inventory`] work. A report on files needs no file of its own: see [`Store::of_files`].
//!
//! A sweep writes a [`Manifest`] beside its artifacts and is then read like any other folder.

mod analysis;
mod batch;
mod db;
mod detail;
mod error;
mod export;
mod model;
mod query;
mod read;
mod text;

pub use analysis::axes::{Axes, Stat, Tokens, X, Y};
pub use analysis::best::{Choice, Ranking, Target, best};
pub use analysis::compare::{CompareOptions, Comparison, Delta, Difference, Pair, Verdict, compare};
pub use analysis::frontier::{Estimate, Frontier, Mark, Peak, Series, frontiers, mixes_runs};
pub use analysis::inventory::{BareKey, CatalogKey, Combination, Holding, Inventory, SupportedModel, inventory};
pub use analysis::omissions::{Intent, Omission, omissions};
pub use analysis::prices::{Price, PriceRow, Prices, Pricing};
pub use batch::{Batch, IngestOptions, Listing, Skipped};
pub use db::SampleQuery;
pub use db::history::{History, Step};
pub use db::ingest::{Ingested, Tally};
pub use db::latest::Hidden;
pub use db::purges::Purge;
pub use db::runs::{PlannedJob, Promotion, RunSummary, Sweep};
pub use db::store::{Store, is_database};
pub use detail::{
    Bin, CacheHits, Detail, Distribution, Distributions, Lane, OverTime, ServerOverTime, Span, Timeline, Track,
    WorkerSeries,
};
pub use error::{Error, Result};
pub use export::{write_csv, write_csv_cells};
pub use model::deployment::{Curve, Deployment, Parallelism, Pool, Topology, UNKNOWN, Workload};
pub use model::eval::{Eval, Sample, Scores, eval_threshold};
pub use model::manifest::Manifest;
pub use model::metrics::Metrics;
pub use model::point::{Id, Measurement, Point};
pub use model::quality::{Interval, Quality, Requests};
pub use model::run::{Change, Job, JobCount, JobState, Labels, Run, RunKind};
pub use query::{Filter, Query, Scope};
pub use read::{collect_evals, read};

/// The store's spelling of names that a catalog or a row gives.
pub mod names {
    pub use crate::model::names::{framework, hardware, model, precision, spec_method};
}

impl Store {
    /// A store in memory that holds these files and nothing else.
    pub fn of_files(paths: &[std::path::PathBuf], options: &IngestOptions) -> Result<(Self, Ingested)> {
        let mut store = Self::in_memory()?;
        let ingested = store.ingest(read(paths, options)?)?;
        Ok((store, ingested))
    }
}
