//! All that is kept of one phase while it runs.

use std::fmt;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::durations::{DurationCounts, gaps_ns};
use super::errors::ErrorCounts;
use super::prompts::PromptTally;
use super::slices::SliceGaps;
use crate::curves::ChunkCurves;
use crate::journal::Release;
use crate::record::{Ending, Exchange, Request};
use crate::sample::Sample;

/// How often, in the run's own time, finished time slices are closed.
const CLOSING_INTERVAL_NS: u64 = 1_000_000_000;

/// Every request of a phase, accounted for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct RequestCounts {
    /// The sum of the next four.
    pub sent: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub overflowed: u64,
    pub unfinished: u64,
    /// Sent a second time on a new connection, and counted once among the others.
    pub resent: u64,
}

impl fmt::Display for RequestCounts {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { sent, succeeded, failed, overflowed, unfinished, resent } = self;
        write!(out, "{sent} sent, {succeeded} succeeded, {failed} failed")?;
        let rarer = [(overflowed, "overflowed"), (unfinished, "unfinished"), (resent, "resent")];
        rarer.iter().filter(|(count, _)| **count > 0).try_for_each(|(count, what)| write!(out, ", {count} {what}"))
    }
}

#[derive(Default)]
pub(crate) struct PhaseTally {
    pub(crate) start_ns: Option<u64>,
    pub(crate) samples: Vec<Sample>,
    pub(crate) errors: ErrorCounts,
    pub(crate) gaps: DurationCounts,
    pub(crate) timing_errors: DurationCounts,
    pub(crate) chunk_curves: ChunkCurves,
    pub(crate) slice_gaps: Option<SliceGaps>,
    pub(crate) prompts: PromptTally,
    /// The lengths of the successes.
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    ended: RequestCounts,
    /// The requests in flight by number, each with a time before which it cannot have started.
    in_flight: FxHashMap<u64, u64>,
    latest_release_ns: u64,
    next_closing_ns: u64,
}

impl PhaseTally {
    pub(super) fn sliced(width_ns: Option<u64>) -> Self {
        Self { slice_gaps: width_ns.map(SliceGaps::new), ..Self::default() }
    }

    pub(crate) fn counts(&self) -> RequestCounts {
        let (RequestCounts { succeeded, failed, overflowed, .. }, unfinished) =
            (self.ended, self.in_flight.len() as u64);
        RequestCounts { sent: succeeded + failed + overflowed + unfinished, unfinished, ..self.ended }
    }

    pub(super) fn sent(&mut self, release: Release) {
        self.start_ns.get_or_insert(release.issued_ns);
        self.latest_release_ns = self.latest_release_ns.max(release.issued_ns);
        self.in_flight.insert(release.number, self.latest_release_ns);
        if let Some(slice_gaps) = &mut self.slice_gaps
            && self.latest_release_ns >= self.next_closing_ns
        {
            let mut released_ns: Vec<u64> = self.in_flight.values().copied().collect();
            released_ns.sort_unstable();
            slice_gaps.close_finished(&released_ns, self.latest_release_ns);
            self.next_closing_ns = self.latest_release_ns.saturating_add(CLOSING_INTERVAL_NS);
        }
    }

    /// Returns the request's sample. An overflow has none.
    pub(super) fn ended(&mut self, request: &Request, exchange: &Exchange, is_streamed: bool) -> Option<&Sample> {
        self.start_ns.get_or_insert(request.issued_ns);
        self.in_flight.remove(&request.number);
        self.ended.resent += u64::from(exchange.resent);
        let sample = Sample::new(request, exchange, is_streamed);
        let chunks_ns = if sample.first_token_ns.get().is_some() { exchange.chunks_ns.as_slice() } else { &[] };
        match &exchange.ending {
            Ending::Overflowed(_) => {
                self.ended.overflowed += 1;
                return None;
            }
            Ending::Failed(error) => {
                self.ended.failed += 1;
                self.errors.add(error);
            }
            Ending::Succeeded => {
                self.ended.succeeded += 1;
                self.input_tokens += u64::from(sample.input_tokens.get().unwrap_or(0));
                self.output_tokens += u64::from(sample.output_tokens.get().unwrap_or(0));
                self.timing_errors.add(exchange.timing_error_ns);
                self.prompts.add(request, &sample);
                self.chunk_curves.add(&sample, chunks_ns);
                gaps_ns(chunks_ns).for_each(|gap_ns| self.gaps.add(gap_ns));
            }
        }
        if let Some(slice_gaps) = &mut self.slice_gaps {
            slice_gaps.add(sample.start_ns, chunks_ns);
        }
        self.samples.push(sample);
        self.samples.last()
    }
}
