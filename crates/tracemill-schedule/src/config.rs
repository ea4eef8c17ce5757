use std::time::Duration;

/// How long warmup waits without any response when no grace period is set.
const DEFAULT_WARMUP_SILENCE: Duration = Duration::from_secs(1800);
const MAX_DERIVED_WARMUP_GRACE: Duration = Duration::from_secs(300);

/// The failure threshold applies once profiling has this many results, and one per lane.
const MIN_RESULTS_TO_JUDGE: u64 = 10;

/// The shape of a replay. A limit of `None` means no limit.
#[derive(Debug, Clone)]
pub struct Config {
    pub lanes: u32,
    pub seed: u64,
    pub sampling: Sampling,
    /// The range, as fractions of a trace's span, in which a lane's first play starts.
    pub start_ratios: (f64, f64),
    /// Starts every lane at once, instead of keeping the recorded spacing between them.
    pub burst_starts: bool,
    pub pressure: Option<Pressure>,
    pub warmup_grace: Option<Duration>,
    pub system_idle_cap: Option<Duration>,
    pub trace_idle_cap: Option<Duration>,
    pub duration: Duration,
    pub grace: Option<Duration>,
    pub max_requests: Option<u64>,
    /// The share of failed results above which profiling is aborted.
    pub failure_threshold: Option<f64>,
}

/// The order in which lanes take traces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sampling {
    Sequential,
    /// A new permutation on each pass.
    Shuffle,
    /// With replacement.
    Random,
}

/// The part of warmup that fills the server's cache, by replaying without pauses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pressure {
    RequestsPerLane(u32),
    Duration(Duration),
}

impl Config {
    pub fn has_too_many_errors(&self, errors: u64, results: u64) -> bool {
        results >= MIN_RESULTS_TO_JUDGE.max(u64::from(self.lanes))
            && self.failure_threshold.is_some_and(|threshold| errors as f64 / results as f64 > threshold)
    }

    /// How long the requests in flight may take once cache pressure stops sending.
    pub(crate) fn warmup_drain_limit(&self) -> Option<Duration> {
        self.warmup_grace.or(match self.pressure {
            Some(Pressure::Duration(length)) => self.grace.map(|grace| grace.max(length.min(MAX_DERIVED_WARMUP_GRACE))),
            _ => None,
        })
    }

    pub(crate) fn warmup_silence_limit(&self) -> Duration {
        self.warmup_grace.filter(|grace| !grace.is_zero()).unwrap_or(DEFAULT_WARMUP_SILENCE)
    }
}
