//! Whether the client's own delays are large enough to distort the figures.

use serde::Serialize;

use crate::figures::{Figures, Stat};
use crate::run::Warning;

/// A delay matters once it is this share of the time to first token at the same percentile.
const SHARE_OF_FIRST_TOKEN: f64 = 0.05;
/// Each percentile with the milliseconds below which it never does. An idle event loop wakes every 5 ms, a busy
/// machine adds a few scheduler slices, and the slowest request in a hundred may meet a rare pause, so an able client
/// stays well under both.
const FLOORS_MS: [(u8, f64); 2] = [(90, 25.0), (99, 100.0)];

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
        let at =
            |figures: Option<&Figures>, percentile| figures?.get(if percentile == 90 { Stat::P90 } else { Stat::P99 });
        client_bound(|percentile| {
            [self.read_lag_ms.as_ref(), self.send_lateness_ms.as_ref(), first_token]
                .map(|figures| at(figures, percentile).unwrap_or(0.0))
        })
    }
}

/// A warning if a delay of the client distorts the figures. `at` gives the read lag, the send lateness and the time to
/// first token at the 90th or 99th percentile, in milliseconds.
pub fn client_bound(at: impl Fn(u8) -> [f64; 3]) -> Option<Warning> {
    FLOORS_MS.into_iter().find_map(|(percentile, floor_ms)| {
        let [read_lag_ms, lateness_ms, first_token_ms] = at(percentile);
        let limit_ms = floor_ms.max(first_token_ms * SHARE_OF_FIRST_TOKEN);
        let delays = [("read lag", read_lag_ms), ("send lateness", lateness_ms)];
        let (what, delay_ms) = delays.into_iter().find(|&(_, delay_ms)| delay_ms > limit_ms)?;
        let message = format!(
            "the client fell behind: its p{percentile} {what} was {delay_ms:.0} ms, and up to {limit_ms:.0} ms is \
            harmless; give it more CPU, or a machine of its own, and run again"
        );
        Some(Warning::new("client_bound", message))
    })
}
