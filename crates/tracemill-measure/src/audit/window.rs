//! The measured window, and how much the drain at its end dilutes the rates.

use serde::Serialize;

use crate::run::Warning;
use crate::sample::{Sample, seconds};

/// How much higher the rate before the drain may be without a warning.
const DILUTION_TOLERANCE: f64 = 0.10;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Window {
    /// The length of the profiling phase, by which every rate divides.
    pub seconds: f64,
    /// The part of it after the configured duration, in which nothing new was sent.
    pub drain_seconds: f64,
    /// Tokens a second up to the drain. A prompt counts at its first token, and an output evenly over its chunks.
    pub input_token_throughput_before_drain: Option<f64>,
    pub output_token_throughput_before_drain: Option<f64>,
}

impl Window {
    pub(crate) fn of(samples: &[Sample], (start_ns, end_ns): (u64, u64), duration_seconds: f64) -> Self {
        let sending_ns = (end_ns - start_ns).min((duration_seconds * 1e9) as u64);
        let drain_ns = start_ns + sending_ns;
        let rate = |tokens_before_drain: &dyn Fn(&Sample) -> Option<f64>| {
            let successes = samples.iter().filter(|sample| sample.succeeded);
            let tokens = successes.filter_map(tokens_before_drain).reduce(|sum, tokens| sum + tokens)?;
            (sending_ns > 0).then(|| tokens / seconds(sending_ns))
        };
        let chunks_ns = |sample: &Sample| {
            let last_ns = sample.start_ns + sample.latency_ns;
            (sample.first_token_at_ns().unwrap_or(last_ns), last_ns)
        };
        let output_share = |(first_ns, last_ns): (u64, u64)| match last_ns <= drain_ns {
            true => 1.0,
            false => drain_ns.saturating_sub(first_ns) as f64 / (last_ns - first_ns).max(1) as f64,
        };
        Self {
            seconds: seconds(end_ns - start_ns),
            drain_seconds: seconds(end_ns - drain_ns),
            input_token_throughput_before_drain: rate(&|sample| {
                Some(sample.input_tokens.float()? * f64::from(chunks_ns(sample).0 <= drain_ns))
            }),
            output_token_throughput_before_drain: rate(&|sample| {
                Some(sample.output_tokens.float()? * output_share(chunks_ns(sample)))
            }),
        }
    }

    pub(crate) fn warning(&self, output_token_throughput: Option<f64>) -> Option<Warning> {
        let (overall, before) = (output_token_throughput?, self.output_token_throughput_before_drain?);
        let message = format!(
            "the rates include {:.1} s of waiting for the last requests, before which output ran at {before:.0} \
             tokens/s and not {overall:.0}; raise --benchmark-duration to make the wait matter less",
            self.drain_seconds
        );
        (before > overall * (1.0 + DILUTION_TOLERANCE)).then(|| Warning::new("drain_dilutes_rates", message))
    }
}
