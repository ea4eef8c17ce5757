//! How the current phase is going.

use crate::sample::Sample;
use crate::stats::{percentile, sorted};
use crate::tally::PhaseTally;

const RECENT_REQUESTS: usize = 256;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Progress {
    pub succeeded: u64,
    pub failed: u64,
    pub overflowed: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// This and the rest are taken over the latest requests only.
    pub ttft_p50_ms: Option<f64>,
    pub itl_p50_ms: Option<f64>,
    /// From 0 to 1.
    pub cache_read_share: Option<f64>,
}

impl Progress {
    pub(crate) fn of(phase: &PhaseTally) -> Self {
        let recent = || phase.samples.iter().rev().take(RECENT_REQUESTS).filter(|sample| sample.succeeded);
        let median = |value: fn(&Sample) -> Option<f64>| {
            let values = sorted(recent().filter_map(value));
            (!values.is_empty()).then(|| percentile(&values, 50.0))
        };
        let sum = |value: fn(&Sample) -> Option<f64>| recent().filter_map(value).reduce(|sum, value| sum + value);
        let prompt = sum(|sample| sample.usage.prompt.float()).filter(|&tokens| tokens > 0.0);
        let counts = phase.counts();
        Self {
            succeeded: counts.succeeded,
            failed: counts.failed,
            overflowed: counts.overflowed,
            input_tokens: phase.input_tokens,
            output_tokens: phase.output_tokens,
            ttft_p50_ms: median(Sample::first_token_ms),
            itl_p50_ms: median(Sample::inter_token_ms),
            cache_read_share: sum(|sample| sample.usage.cache_read.float()).zip(prompt).map(|(read, all)| read / all),
        }
    }
}
