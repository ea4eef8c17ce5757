//! The span that is integrated, and the work done in it.

use serde_json::{Value, json};

use crate::numbers::{count, number};

/// The client's stopwatch and its wall clock may differ by this much, or by this share of the window if that is more.
const CLOCK_TOLERANCE_SECONDS: f64 = 0.5;
const CLOCK_TOLERANCE_SHARE: f64 = 0.01;

/// Why a power measurement is not valid.
#[derive(Debug, Clone)]
pub(crate) struct Flaw {
    /// Upstream's name for it.
    pub code: &'static str,
    pub detail: String,
}

impl Flaw {
    pub(crate) fn new(code: &'static str, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into() }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Window {
    /// Unix seconds.
    pub start: f64,
    pub end: f64,
    pub reported_seconds: f64,
    pub requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Window {
    /// From a fixed-length result.
    pub(crate) fn of_result(fields: &Value) -> Result<Self, Flaw> {
        let times =
            ["benchmark_start_time_unix", "benchmark_end_time_unix", "duration"].map(|key| number(&fields[key]));
        let [requests, input_tokens, output_tokens] =
            ["completed", "total_input_tokens", "total_output_tokens"].map(|key| count(&fields[key]).unwrap_or(0));
        match times {
            [Some(start), Some(end), Some(reported_seconds)] if start < end && reported_seconds > 0.0 => {
                Ok(Self { start, end, reported_seconds, requests, input_tokens, output_tokens })
            }
            _ => Err(Flaw::new("invalid_benchmark_window", "the result has no usable start, end and duration")),
        }
    }

    /// The inverse of [`Self::of_result`].
    pub(crate) fn result_fields(&self) -> Value {
        json!({
            "benchmark_start_time_unix": self.start,
            "benchmark_end_time_unix": self.end,
            "duration": self.reported_seconds,
            "completed": self.requests,
            "total_input_tokens": self.input_tokens,
            "total_output_tokens": self.output_tokens,
        })
    }

    pub(super) fn audit_fields(&self) -> Value {
        json!({
            "start_time_unix": self.start,
            "end_time_unix": self.end,
            "reported_duration_s": self.reported_seconds,
            "integration_duration_s": self.seconds(),
            "completed": self.requests,
            "total_input_tokens": self.input_tokens,
            "total_output_tokens": self.output_tokens,
        })
    }

    pub(super) fn seconds(&self) -> f64 {
        self.end - self.start
    }

    pub(super) fn flaws(&self) -> Vec<Flaw> {
        let tolerance = CLOCK_TOLERANCE_SECONDS.max(CLOCK_TOLERANCE_SHARE * self.seconds());
        let has_jumped = (self.reported_seconds - self.seconds()).abs() > tolerance;
        let checks = [
            (has_jumped, "benchmark_duration_mismatch", "the wall clock jumped during the run"),
            (self.requests == 0, "invalid_successful_query_count", "no request succeeded"),
            (self.input_tokens == 0, "invalid_input_token_count", "the run counted no input token"),
            (self.output_tokens == 0, "invalid_output_token_count", "the run counted no output token"),
        ];
        checks.into_iter().filter(|(fails, ..)| *fails).map(|(_, code, detail)| Flaw::new(code, detail)).collect()
    }
}
