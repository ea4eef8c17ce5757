//! One response in progress: which of its tokens are ready, and which have been turned into bytes.

use std::collections::VecDeque;

use crate::config::Pace;
use crate::counts::Outcome;
use crate::engine::Ticket;
use crate::log::Record;
use crate::reply::{Reply, Usage};

/// An unpaced stream is written in pieces of about this size, so that a slow reader costs no more memory.
const BATCH_BYTES: usize = 64 << 10;

/// What happens to the connection once the response is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Then {
    KeepAlive,
    Close,
    Reset,
    /// Nothing, until the client leaves.
    Stall,
    /// Stops writing but reads on, since closing with unread input could destroy the response.
    Linger,
}

/// Bytes for the socket.
#[derive(Default)]
pub(super) struct Outbox {
    pub bytes: Vec<u8>,
    /// Where each chunk of output ends in `bytes`, and its tokens.
    pub chunks: VecDeque<(usize, u32)>,
}

pub(super) struct Exchange {
    /// Absent on the routes that are neither counted nor logged.
    pub record: Option<Record>,
    /// The outcome if the whole response is written.
    pub outcome: Outcome,
    pub then: Then,
    /// Absent if the whole response is in the outbox from the start.
    pub generation: Option<Generation>,
}

pub(super) enum Source {
    Engine(Ticket),
    Pace(Pace),
}

pub(super) struct Generation {
    pub reply: Reply,
    pub source: Source,
    pub arrival_ns: u64,
    pub usage: Usage,
    pub reports_usage: bool,
    pub ready_tokens: u32,
    pub rendered_tokens: u32,
}

impl Generation {
    pub(super) fn is_rendered(&self) -> bool {
        self.rendered_tokens == self.usage.output_tokens
    }

    /// Under a fixed pace, makes the chunks that are due ready, and returns when the next one is. Each is timed from
    /// the arrival, so that one late chunk does not delay the rest.
    pub(super) fn keep_pace(&mut self, now_ns: u64) -> Option<u64> {
        let Source::Pace(pace) = self.source else { return None };
        let tokens = self.usage.output_tokens;
        let chunk_tokens = u64::from(pace.chunk_tokens(tokens));
        let (first_ns, gap_ns) =
            (self.arrival_ns.saturating_add(pace.ttft.as_nanos() as u64), pace.gap.as_nanos() as u64);
        let chunks =
            now_ns.checked_sub(first_ns).map_or(0, |since| since.checked_div(gap_ns).map_or(u64::MAX, |gaps| gaps + 1));
        self.ready_tokens = chunks.saturating_mul(chunk_tokens).min(u64::from(tokens)) as u32;
        (self.ready_tokens < tokens).then(|| first_ns.saturating_add(chunks.saturating_mul(gap_ns)))
    }

    /// Adds what is ready to the outbox, and returns whether there was anything.
    pub(super) fn render(&mut self, outbox: &mut Outbox) -> bool {
        let (before, total) = (self.rendered_tokens, self.usage.output_tokens);
        let usage = self.reports_usage.then_some(self.usage);
        let chunk_tokens = match self.source {
            _ if !self.reply.streams() && self.ready_tokens < total => return false,
            Source::Pace(pace) if self.reply.streams() => pace.chunk_tokens(total),
            _ => total,
        };
        while self.rendered_tokens < self.ready_tokens && outbox.bytes.len() < BATCH_BYTES {
            let tokens = chunk_tokens.min(self.ready_tokens - self.rendered_tokens);
            if self.rendered_tokens == 0 && self.reply.streams() {
                self.reply.begin(&mut outbox.bytes);
            }
            self.rendered_tokens += tokens;
            match (self.reply.streams(), self.is_rendered()) {
                (true, false) => self.reply.chunk(&mut outbox.bytes, tokens),
                (true, true) => self.reply.end_stream(&mut outbox.bytes, tokens, usage),
                (false, _) => self.reply.whole(&mut outbox.bytes, tokens, usage),
            }
            outbox.chunks.push_back((outbox.bytes.len(), tokens));
        }
        self.rendered_tokens > before
    }
}
