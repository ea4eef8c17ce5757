//! Whether the client's own delays are large enough to distort the figures.

use serde::Serialize;

use crate::figures::{Figures, Stat};
use crate::run::Warning;

/// A delay matters once it is this share of the time to first token at the same percentile.
const SHARE_OF_FIRST_TOKEN: f64 = 0.05;
/// Below these it never does. An idle event loop wakes every 5 ms, a busy machine adds a few scheduler slices, and
/// the slowest request in a hundred may meet a rare pause, so an able client stays well under both.
const FLOORS_MS: [(Stat, f64); 2] = [(Stat::P90, 25.0), (Stat::P99, 100.0)];

#[derive(Debug, Clone, Default, Serialize)]
pub struct ClientLag {
    /// From when a request was due to when it started.
    pub send_lateness_ms: Option<Figures>,
    /// For each success, how much too late one of its chunks may have been timed, at most.
    pub read_lag_ms: Option<Figures>,
}

impl ClientLag {
    /// A warning if the run was limited by the client. `first_token` is the distribution that the delays distort.
    pub(crate) fn warning(&self, first_token: Option<&Figures>) -> Option<Warning> {
        let delays = [("read lag", self.read_lag_ms), ("send lateness", self.send_lateness_ms)];
        delays.into_iter().find_map(|(what, delay)| {
            FLOORS_MS.into_iter().find_map(|(stat, floor_ms)| {
                let scale_ms = first_token.and_then(|figures| figures.get(stat)).unwrap_or(0.0);
                let limit_ms = floor_ms.max(scale_ms * SHARE_OF_FIRST_TOKEN);
                let delay_ms = delay?.get(stat).filter(|&delay_ms| delay_ms > limit_ms)?;
                let message = format!(
                    "The client fell behind: its {} {what} was {delay_ms:.0} ms, and up to {limit_ms:.0} ms is \
                    harmless. Give it more CPU, or a machine of its own, and run again.",
                    stat.name()
                );
                Some(Warning::new("client_bound", message))
            })
        })
    }
}
