//! How requests ended, and the totals of a server's life.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::fault::Fault;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Completed,
    Fault,
    Overflowed,
    Refused,
    Disconnected,
    Unfinished,
}

/// Totals over the completion routes. `requests` is the sum of the six ways to end that follow it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// Those whose body arrived in full.
    pub requests: u64,
    pub completed: u64,
    pub faults: BTreeMap<Fault, u64>,
    /// Longer than the context limit. An injected overflow is among the faults.
    pub overflowed: u64,
    /// A wrong key, an unknown model or a bad body.
    pub refused: u64,
    /// The client left before the response ended.
    pub disconnected: u64,
    /// Still open when the server stopped.
    pub unfinished: u64,
    /// The three token totals cover completed requests.
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    pub connections: u64,
    /// Why the server stopped by itself, such as a log that could not be written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}
