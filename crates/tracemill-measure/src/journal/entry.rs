//! What the journal holds. The two entries of every request are binary, and the rare ones are JSON.

use serde::{Deserialize, Serialize};

use super::field::{Field, stored_fields};
use crate::record::{ClientCounts, Ending, ErrorDetails, Exchange, Phase, Request, SourceKind, Usage};
use crate::run::{Conclusion, RunInfo, Warning};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Entry {
    Opened(Header),
    PhaseStarted(Phase, u64),
    Sent(Release),
    Ended(Request, Exchange),
    Warned(Warning),
    Concluded(Conclusion),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) producer: String,
    /// The summary gives local times. A recovery in another time zone must not move them.
    pub(crate) utc_offset_seconds: i32,
    pub(crate) info: RunInfo,
    /// Set while the requests are still in the journals of so many tasks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unmerged_tasks: Option<u32>,
}

/// Enough to account for a request that never ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Release {
    pub(crate) phase: Phase,
    pub(crate) number: u64,
    pub(crate) issued_ns: u64,
}

impl Entry {
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Opened(header) => put_json(b'O', header, out),
            Self::PhaseStarted(phase, at_ns) => put_json(b'P', &(phase, at_ns), out),
            Self::Warned(warning) => put_json(b'W', warning, out),
            Self::Concluded(conclusion) => put_json(b'C', conclusion, out),
            Self::Sent(release) => {
                out.push(b'S');
                release.put(out);
            }
            Self::Ended(request, exchange) => {
                out.push(b'E');
                request.put(out);
                exchange.put(out);
            }
        }
    }

    pub(super) fn decode(payload: &[u8]) -> Option<Self> {
        let (kind, mut body) = payload.split_first()?;
        match kind {
            b'O' => serde_json::from_slice(body).ok().map(Self::Opened),
            b'P' => serde_json::from_slice(body).ok().map(|(phase, at_ns)| Self::PhaseStarted(phase, at_ns)),
            b'W' => serde_json::from_slice(body).ok().map(Self::Warned),
            b'C' => serde_json::from_slice(body).ok().map(Self::Concluded),
            b'S' => Field::take(&mut body).map(Self::Sent),
            b'E' => Some(Self::Ended(Field::take(&mut body)?, Field::take(&mut body)?)),
            _ => None,
        }
    }
}

fn put_json(kind: u8, value: &impl Serialize, out: &mut Vec<u8>) {
    out.push(kind);
    serde_json::to_writer(out, value).expect("plain data goes into memory");
}

// These lists are the stored format. A change to one needs a new version, and a reader for the old one.
stored_fields!(Release: phase number issued_ns);
stored_fields!(Request:
    phase number lane play worker request_id correlation_id root_correlation_id trace_id conversation_id turn
    source_kind source_outer source_inner issued_ns max_tokens built_tokens cacheable_tokens hit_blocks total_blocks
);
stored_fields!(Exchange:
    start_ns connecting_ns upload_start_ns upload_end_ns ack_ns first_body_ns chunks_ns first_output_ns last_event_ns
    end_ns usage client_counts sent_bytes received_bytes writes reads reused_connection resent timing_error_ns ending
);
stored_fields!(Usage: prompt completion total reasoning cache_read cache_write cache_miss);
stored_fields!(ClientCounts: prompt output reasoning);
stored_fields!(ErrorDetails: code kind message);

impl Field for Phase {
    fn put(&self, out: &mut Vec<u8>) {
        (*self == Self::Profiling).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(if bool::take(input)? { Self::Profiling } else { Self::Warmup })
    }
}

impl Field for SourceKind {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(match self {
            Self::WekaMain => 0,
            Self::WekaSubagent => 1,
            Self::WekaFlat => 2,
        });
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        [Self::WekaMain, Self::WekaSubagent, Self::WekaFlat].get(usize::from(*input.split_off_first()?)).copied()
    }
}

impl Field for Ending {
    fn put(&self, out: &mut Vec<u8>) {
        let (tag, error) = match self {
            Self::Succeeded => return out.push(0),
            Self::Failed(error) => (1, error),
            Self::Overflowed(error) => (2, error),
        };
        out.push(tag);
        error.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match input.split_off_first()? {
            0 => Some(Self::Succeeded),
            1 => Field::take(input).map(Self::Failed),
            2 => Field::take(input).map(Self::Overflowed),
            _ => None,
        }
    }
}
