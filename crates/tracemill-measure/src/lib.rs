//! What happened and what it means: records, the journal, statistics and a run's files.

mod atomic;
mod record;
mod run;
pub mod stats;

pub use atomic::write_atomic;
pub use record::{ClientCounts, Ending, ErrorDetails, Exchange, Phase, Request, SourceKind, Usage};
pub use run::{Conclusion, RunInfo, Scenario, Stop, Warning};

/// How a run's files name their producer, in the place of upstream's version.
pub const PRODUCER: &str = concat!("tracemill ", env!("CARGO_PKG_VERSION"));
