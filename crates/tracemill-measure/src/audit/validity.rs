//! A scenario's verdict on a run.

use serde::Serialize;

use crate::run::{RunInfo, Stop, Warning};
use crate::sample::{Sample, seconds};
use crate::tally::RequestCounts;

const REQUIRED_COVERAGE: f64 = 0.95;
/// In a shorter run, a last twentieth without a token can be chance.
const MIN_COVERED_SECONDS: f64 = 900.0;

/// How far into the configured duration the server still produced tokens, from 0 to 1.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Coverage {
    phase_name: &'static str,
    pub expected_duration_seconds: f64,
    pub required_ratio: f64,
    pub ttft_ratio: f64,
    pub inter_token_latency_ratio: f64,
    /// The limit on requests ended the run, and not the server.
    #[serde(skip)]
    ended_by_count: bool,
}

impl Coverage {
    /// Only a long run that was not cut short is checked. Outside a scenario, it may end early at its request limit.
    pub(crate) fn of(samples: &[Sample], start_ns: u64, info: &RunInfo, stop: &Stop, sent: u64) -> Option<Self> {
        let ended_by_count = info.input_config["phases"][0]["requests"] == sent;
        let is_checked = *stop == Stop::Completed && (info.scenario.is_some() || !ended_by_count);
        let ratio = |at_ns: fn(&Sample) -> Option<u64>| {
            let latest_ns = samples.iter().filter_map(at_ns).max().unwrap_or(0);
            (seconds(latest_ns.saturating_sub(start_ns)) / info.duration_seconds).min(1.0)
        };
        (is_checked && info.duration_seconds >= MIN_COVERED_SECONDS).then(|| Self {
            phase_name: "profiling",
            expected_duration_seconds: info.duration_seconds,
            required_ratio: REQUIRED_COVERAGE,
            ended_by_count,
            ttft_ratio: ratio(Sample::first_token_at_ns),
            inter_token_latency_ratio: ratio(|sample| sample.inter_token_ms().map(|_| sample.end_ns())),
        })
    }

    fn best_ratio(&self) -> f64 {
        self.ttft_ratio.max(self.inter_token_latency_ratio)
    }

    fn falls_short(&self) -> bool {
        self.best_ratio() < self.required_ratio
    }

    pub(crate) fn warning(&self) -> Option<Warning> {
        let (code, advice) = match self.ended_by_count {
            true => ("ended_by_count", "a scenario needs all of it, so leave out --request-count"),
            false => ("server_stalled", "look in the server's log for a stall at that time"),
        };
        let percent = (self.best_ratio() * 100.0).floor();
        let message = format!("no request succeeded after {percent:.0}% of the duration; {advice}");
        self.falls_short().then(|| Warning::new(code, message))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InvalidReason {
    UnsafeOverride,
    ContextOverflowRateExceeded,
    RunCancelled,
    InsufficientProfileMetricCoverage,
}

impl InvalidReason {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::UnsafeOverride => "a locked setting was overridden",
            Self::ContextOverflowRateExceeded => "too many prompts did not fit",
            Self::RunCancelled => "the run was cut short",
            Self::InsufficientProfileMetricCoverage => "the responses stopped before the end",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Validity {
    pub scenario: String,
    #[serde(rename = "submission_valid")]
    pub is_valid: bool,
    #[serde(rename = "submission_invalid_reasons", skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<InvalidReason>,
}

impl Validity {
    /// A run without a scenario has none.
    pub(crate) fn of(info: &RunInfo, stop: &Stop, counts: RequestCounts, coverage: Option<&Coverage>) -> Option<Self> {
        let scenario = info.scenario.as_ref()?;
        let overflow_rate = counts.overflowed as f64 / (counts.sent - counts.unfinished).max(1) as f64;
        let checks = [
            (InvalidReason::UnsafeOverride, scenario.overridden),
            (InvalidReason::ContextOverflowRateExceeded, overflow_rate > scenario.overflow_rate_limit),
            (InvalidReason::RunCancelled, *stop != Stop::Completed),
            (InvalidReason::InsufficientProfileMetricCoverage, coverage.is_some_and(Coverage::falls_short)),
        ];
        let reasons: Vec<_> = checks.into_iter().filter_map(|(reason, applies)| applies.then_some(reason)).collect();
        Some(Self { scenario: scenario.name.clone(), is_valid: reasons.is_empty(), reasons })
    }
}
