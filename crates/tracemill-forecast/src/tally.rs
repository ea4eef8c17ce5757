//! What happens to the requests of a phase.

use crate::drive::Totals;
use crate::reuse::Depths;

/// What is known of one request so far.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Flight {
    pub(crate) prompt_tokens: u32,
    pub(crate) output_tokens: u32,
    pub(crate) cached_tokens: u32,
    pub(crate) host_tokens: u32,
    pub(crate) sent_ns: u64,
    pub(crate) first_token_ns: u64,
}

/// A count that changes over time.
#[derive(Default)]
pub(crate) struct Gauge {
    count: u64,
    since_ns: u64,
    count_seconds: f64,
    pub(crate) peak: u64,
}

impl Gauge {
    fn change(&mut self, by: i64, now_ns: u64) {
        (self.count_seconds, self.since_ns) = (self.count_seconds_until(now_ns), now_ns);
        self.count = self.count.saturating_add_signed(by);
        self.peak = self.peak.max(self.count);
    }

    pub(crate) fn count_seconds_until(&self, now_ns: u64) -> f64 {
        self.count_seconds + self.count as f64 * (now_ns - self.since_ns) as f64 / 1e9
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) in_flight: Gauge,
    /// Sent, and not yet in a batch.
    pub(crate) waiting: Gauge,
    /// Of the admitted requests, whose prompts add up to `admitted_tokens`.
    pub(crate) depths: Depths,
    pub(crate) admitted_tokens: u64,
    /// The rest is about the requests that ended.
    pub(crate) succeeded: Totals,
    pub(crate) cached_tokens: u64,
    pub(crate) host_tokens: u64,
    pub(crate) ttft_ms: Vec<f64>,
    pub(crate) itl_ms: Vec<f64>,
}

impl Tally {
    pub(crate) fn send(&mut self, now_ns: u64) {
        self.in_flight.change(1, now_ns);
        self.waiting.change(1, now_ns);
    }

    pub(crate) fn admit(&mut self, flight: &Flight, now_ns: u64) {
        self.waiting.change(-1, now_ns);
        self.admitted_tokens += u64::from(flight.prompt_tokens);
    }

    pub(crate) fn finish(&mut self, flight: &Flight, now_ns: u64) {
        self.in_flight.change(-1, now_ns);
        self.succeeded.add(flight.prompt_tokens, flight.output_tokens);
        self.cached_tokens += u64::from(flight.cached_tokens);
        self.host_tokens += u64::from(flight.host_tokens);
        self.ttft_ms.push((flight.first_token_ns - flight.sent_ns) as f64 / 1e6);
        if let gaps @ 1.. = flight.output_tokens - 1 {
            self.itl_ms.push((now_ns - flight.first_token_ns) as f64 / 1e6 / f64::from(gaps));
        }
    }
}
