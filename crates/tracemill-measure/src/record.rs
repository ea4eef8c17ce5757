//! One request: what was sent, and what became of it. Times are Unix nanoseconds.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Warmup,
    Profiling,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceKind {
    WekaMain,
    WekaSubagent,
    WekaFlat,
}

/// What is known of a request when the scheduler releases it.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    pub phase: Phase,
    /// Counts the requests of the phase from 0.
    pub number: u64,
    pub lane: u32,
    /// Counts the plays of the run from 0.
    pub play: u64,
    /// The event loop that sends it.
    pub worker: u32,
    pub request_id: Uuid,
    pub correlation_id: Uuid,
    /// Equal to `correlation_id` for a root.
    pub root_correlation_id: Uuid,
    pub trace_id: Arc<str>,
    pub conversation_id: Arc<str>,
    pub turn: u32,
    pub source_kind: SourceKind,
    pub source_outer: u32,
    pub source_inner: Option<u32>,
    /// When it was due to leave.
    pub issued_ns: u64,
    /// The output limit in its body, if that has one.
    pub max_tokens: Option<u32>,
    /// The length that the prompt was built to have, without marker and chat template.
    pub built_tokens: u32,
    /// The leading part of `built_tokens` that a cache without limit would hold, given what this run had sent.
    pub cacheable_tokens: u32,
    /// The blocks that the trace marks as reusable, and all of the prompt's blocks.
    pub hit_blocks: u32,
    pub total_blocks: u32,
}

/// What was measured of a request that has ended.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Exchange {
    pub start_ns: u64,
    /// Time spent on a new connection.
    pub connecting_ns: u64,
    pub upload_start_ns: Option<u64>,
    pub upload_end_ns: Option<u64>,
    /// The head of a 2xx response arrived.
    pub ack_ns: Option<u64>,
    pub first_body_ns: Option<u64>,
    /// The arrival of each event that holds generated text. Never empty for a success.
    pub chunks_ns: Vec<u64>,
    /// The first chunk with answer or tool-call text, as opposed to reasoning.
    pub first_output_ns: Option<u64>,
    /// The last event of any kind.
    pub last_event_ns: Option<u64>,
    /// The body was exhausted, or the request failed.
    pub end_ns: u64,
    pub usage: Option<Usage>,
    /// Present when the lengths are to come from the client rather than from `usage`.
    pub client_counts: Option<ClientCounts>,
    pub sent_bytes: u64,
    pub received_bytes: u64,
    pub writes: u32,
    pub reads: u32,
    pub reused_connection: bool,
    /// Sent a second time, because the server had closed the reused connection.
    pub resent: bool,
    /// How much too late a chunk may have been timed, at most, because the client was busy.
    pub timing_error_ns: u64,
    pub ending: Ending,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Ending {
    #[default]
    Succeeded,
    Failed(ErrorDetails),
    /// The prompt does not fit the server's context.
    Overflowed(ErrorDetails),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ErrorDetails {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<u16>,
    #[serde(rename = "type")]
    pub kind: String,
    pub message: String,
}

/// The server's own token counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    pub prompt: Option<u32>,
    pub completion: Option<u32>,
    pub total: Option<u32>,
    pub reasoning: Option<u32>,
    pub cache_read: Option<u32>,
    pub cache_write: Option<u32>,
    pub cache_miss: Option<u32>,
}

/// The client's token counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ClientCounts {
    pub prompt: u32,
    pub output: u32,
    pub reasoning: u32,
}
