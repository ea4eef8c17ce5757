//! What happened and what it means: records, the journal, statistics and a run's files.
//!
//! A [`Recorder`] turns each event of a run into a journal entry, and feeds that entry to a tally in memory. At the
//! end the tally becomes a [`Report`] and the summary files. [`recover`] feeds a tally from the journal instead.

mod append;
mod atomic;
mod audit;
mod conclude;
mod curves;
mod export;
mod figures;
mod folder;
mod input;
mod journal;
mod journaled;
pub mod lengths;
mod merge;
mod metrics;
mod progress;
mod record;
mod record_texts;
mod recorder;
mod recover;
mod report;
mod run;
mod run_paths;
mod sample;
pub mod stats;
mod tally;
mod text;
pub mod varint;

pub use atomic::{write_atomic, write_output};
pub use audit::{
    CacheAudit, ClientLag, Coverage, Interval, Intervals, InvalidReason, PlayLoss, TokenAudit, Validity, Window,
    client_bound,
};
pub use conclude::amend;
pub use figures::{Figures, Stat};
pub use folder::RunFile;
pub use input::open_text;
pub use journaled::{RequestFigures, visit_journal};
pub use merge::{MAX_TASKS, task_folder};
pub use metrics::{Metrics, check_goodput_tag};
pub use progress::Progress;
pub use record::{ClientCounts, Ending, ErrorDetails, Exchange, Phase, Request, SourceKind, Usage};
pub use record_texts::{RecordText, record_texts};
pub use recorder::Recorder;
pub use recover::{RecoverError, merge, recover};
pub use report::Report;
pub use run::{Conclusion, PRODUCER, RunInfo, Scenario, Stop, Warning};
pub use run_paths::{RunPaths, holds_records};
pub use tally::{DurationCounts, ErrorCount, RankedDurations, RequestCounts};
pub use text::{cell_text, local_time, one_line};
