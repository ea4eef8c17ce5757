//! What a run came to.

use std::path::PathBuf;

use crate::audit::{CacheAudit, ClientLag, Coverage, Intervals, InvalidReason, TokenAudit, Validity, Window};
use crate::metrics::Metrics;
use crate::run::{RunInfo, Stop, Warning};
use crate::tally::{ErrorCount, RequestCounts};

/// Unless its name says otherwise, a field describes the profiling phase.
#[derive(Debug, Clone)]
pub struct Report {
    pub info: RunInfo,
    pub dir: PathBuf,
    pub stop: Stop,
    /// The start and the end of each phase that began.
    pub warmup_ns: Option<(u64, u64)>,
    pub profiling_ns: Option<(u64, u64)>,
    pub requests: RequestCounts,
    pub warmup_requests: RequestCounts,
    /// The most frequent first. For a run that ended in warmup, those of the warmup.
    pub errors: Vec<ErrorCount>,
    pub metrics: Metrics,
    pub warmup_metrics: Metrics,
    pub intervals: Intervals,
    pub validity: Option<Validity>,
    pub coverage: Option<Coverage>,
    pub window: Window,
    pub client_bound: bool,
    pub client: ClientLag,
    pub cache: CacheAudit,
    pub tokens: TokenAudit,
    /// The width of the grid of the curves that are built from chunks, unless they are exact.
    pub chunk_grid_ms: Option<f64>,
    /// Those about the figures first.
    pub warnings: Vec<Warning>,
    /// Of the machine that made the run, when it began.
    pub utc_offset_seconds: i32,
    pub(crate) producer: String,
    pub(crate) branch_stats: serde_json::Value,
}

impl Report {
    /// False for a run that was cut short, had no success, or failed its scenario's coverage gate.
    pub fn succeeded(&self) -> bool {
        self.stop == Stop::Completed && self.requests.succeeded > 0 && !self.stalled()
    }

    fn stalled(&self) -> bool {
        let reason = InvalidReason::InsufficientProfileMetricCoverage;
        self.validity.as_ref().is_some_and(|validity| validity.reasons.contains(&reason))
    }

    /// How the run ended and whether its figures stand, in one sentence.
    pub fn verdict(&self) -> String {
        let phase = if self.profiling_ns.is_some() { "" } else { " in warmup" };
        let mut verdict = match &self.stop {
            Stop::Aborted { reason } => return format!("FAILED{phase}: {reason}"),
            Stop::Crashed => return format!("INCOMPLETE: the run died{phase}, and was rebuilt from its journal"),
            Stop::Interrupted => return format!("INTERRUPTED{phase}: the figures cover only the requests that ended"),
            Stop::Completed if self.requests.succeeded == 0 => return "FAILED: no request succeeded".to_owned(),
            Stop::Completed if self.stalled() => return "FAILED: the responses stopped before the end".to_owned(),
            Stop::Completed if self.client_bound => "CLIENT-BOUND: the client's delays distort the figures".to_owned(),
            Stop::Completed if self.requests.failed > 0 => "COMPLETED with failed requests".to_owned(),
            Stop::Completed => "COMPLETED".to_owned(),
        };
        if let Some(Validity { scenario, reasons, .. }) = &self.validity {
            let reasons: Vec<_> = reasons.iter().map(|reason| reason.explanation()).collect();
            verdict += &match reasons.is_empty() {
                true => format!("; meets the rules of {scenario}"),
                false => format!("; not valid for {scenario}: {}", reasons.join(", and ")),
            };
        }
        verdict
    }
}
