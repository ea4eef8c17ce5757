//! What is known of a run as a whole, at its start and at its end.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How a run's files name their producer, in the place of upstream's version.
pub const PRODUCER: &str = concat!("tracemill ", env!("CARGO_PKG_VERSION"));

/// Everything that the run's files need besides its requests. It holds no credential.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunInfo {
    pub benchmark_id: String,
    pub cli_command: String,
    pub random_seed: u64,
    /// The resolved settings, in upstream's layout.
    pub input_config: Value,
    /// Upstream's `metadata.dataset`, for a corpus from the hub.
    pub dataset: Option<Value>,
    /// What would have to be equal to repeat the run: all settings, and digests of the corpus and the tokenizer.
    pub provenance: Value,
    /// Without one the run gets no validity stamp.
    pub scenario: Option<Scenario>,
    pub duration_seconds: f64,
    pub slice_seconds: Option<f64>,
    /// Limits by metric tag, in the metric's exported unit.
    pub goodput: Vec<(String, f64)>,
    /// Names the files: see [`RunFile`](crate::RunFile).
    pub file_prefix: Option<String>,
    /// The server is `tracemill sim`.
    pub simulated: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    pub name: String,
    /// A lock was broken under `--unsafe-override`.
    pub overridden: bool,
    /// The share of overflows above which the run is invalid.
    pub overflow_rate_limit: f64,
}

/// A doubt about the result. The message is one lower-case clause on what happened and what it does to the figures,
/// then a semicolon and the next step, with no full stop.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub code: String,
    pub message: String,
}

impl Warning {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub end_ns: u64,
    pub stop: Stop,
    /// Upstream's subagent counters.
    pub branch_stats: Value,
}

/// Why a run ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Completed,
    Interrupted,
    /// The reason is a sentence for the user.
    Aborted {
        reason: String,
    },
    /// The process died, and the files were rebuilt from the journal.
    Crashed,
}

impl Stop {
    /// Its name in a result.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Interrupted => "interrupted",
            Self::Aborted { .. } => "aborted",
            Self::Crashed => "crashed",
        }
    }

    pub fn reason(&self) -> Option<&str> {
        if let Self::Aborted { reason } = self { Some(reason) } else { None }
    }
}
