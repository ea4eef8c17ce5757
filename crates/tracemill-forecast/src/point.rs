//! The forecast for one concurrency. A figure that `profile` also has is defined as it is there.

use serde::Serialize;
use tracemill_measure::stats::{mean, percentile};
use tracemill_replay::agentic::Traffic;

use crate::client::ClientNeed;
use crate::cluster::Cluster;
use crate::drive::{Run, Totals, drive, drive_patiently, nanoseconds};
use crate::offered::Uncontended;
use crate::tally::{Gauge, Tally};
use crate::{Deployment, Error};

/// The working set is the cache that has this share of the hits of one without limit. The last hits come from sessions
/// that return after a long time, and need a cache many times as large.
const WORKING_SET_SHARE: f64 = 0.99;

#[derive(Debug, Clone, Serialize)]
pub struct Point {
    pub concurrency: u32,
    pub warmup: Warmup,
    /// The measured phase, with its drain.
    pub seconds: f64,
    pub requests: Requests,
    /// What the lanes would send if no request slowed another.
    pub offered: Rates,
    pub throughput: Rates,
    pub in_flight: Level,
    /// The requests in flight that are in no batch.
    pub waiting: Level,
    pub ttft_ms: Option<Spread>,
    /// Tokens per second for one user: the inverse of each statistic of ITL, so that p90 is the slow tail.
    pub interactivity: Option<Spread>,
    pub cache: Cache,
    pub client: ClientNeed,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Warmup {
    pub seconds: f64,
    pub requests: u64,
    pub prompt_tokens: u64,
    /// A live run would end in warmup. The point's figures are those with a longer grace period.
    pub exceeds_grace_period: bool,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Requests {
    pub offered: u64,
    pub sent: u64,
    pub succeeded: u64,
    pub unfinished: u64,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Rates {
    pub requests_per_second: f64,
    pub input_tokens_per_second: f64,
    pub output_tokens_per_second: f64,
    pub total_tokens_per_second: f64,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Level {
    pub mean: f64,
    pub peak: u64,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
}

/// Rates are shares of the prompt tokens, and sizes are those of one worker.
#[derive(Debug, Clone, Serialize)]
pub struct Cache {
    pub hit_rate: Option<f64>,
    /// The part of the hit rate that came from the host's cache.
    pub host_hit_rate: Option<f64>,
    /// With caches without limit, and this routing.
    pub possible_hit_rate: Option<f64>,
    pub working_set_tokens: u64,
    /// Sizes in tokens, each with the hit rate that it would give these requests in this order.
    pub curve: Vec<(u64, f64)>,
}

impl Point {
    pub(crate) fn forecast(traffic: &Traffic, deployment: &Deployment, lanes: u32) -> Result<Self, Error> {
        let (served, offered) = rayon::join(
            || serve(traffic, deployment, lanes),
            || drive_patiently(traffic, lanes, &mut Uncontended::new(traffic, deployment)),
        );
        let ((run, tally, exceeds_grace_period), offered) = (served?, offered?);
        let seconds = (run.end - run.start).as_secs_f64();
        let sending = (offered.end - offered.start).min(traffic.schedule(lanes).duration);
        let level = |gauge: &Gauge| Level {
            mean: per_second(gauge.count_seconds_until(nanoseconds(run.end)), seconds),
            peak: gauge.peak,
        };
        let (sent, succeeded) = (run.profiling.requests, tally.succeeded.requests);
        let (uploads, throughput) = (Rates::new(run.profiling, seconds), Rates::new(tally.succeeded, seconds));
        let Totals { requests, prompt_tokens, .. } = run.warmup;
        Ok(Self {
            concurrency: lanes,
            warmup: Warmup { seconds: run.start.as_secs_f64(), requests, prompt_tokens, exceeds_grace_period },
            seconds,
            requests: Requests { offered: offered.profiling.requests, sent, succeeded, unfinished: sent - succeeded },
            offered: Rates::new(offered.profiling, sending.as_secs_f64()),
            throughput,
            in_flight: level(&tally.in_flight),
            waiting: level(&tally.waiting),
            cache: Cache::new(&tally, deployment.engine.block_tokens.into()),
            client: ClientNeed::new(
                uploads.requests_per_second,
                uploads.input_tokens_per_second,
                throughput.output_tokens_per_second,
            ),
            ttft_ms: Spread::new(tally.ttft_ms, |ms| ms),
            interactivity: Spread::new(tally.itl_ms, |ms| 1000.0 / ms),
        })
    }
}

/// Also says whether warmup needed more than its grace period.
fn serve(traffic: &Traffic, deployment: &Deployment, lanes: u32) -> Result<(Run, Tally, bool), Error> {
    let mut cluster = Cluster::new(traffic, deployment);
    if let Some(run) = drive(traffic, traffic.schedule(lanes), &mut cluster)? {
        return Ok((run, cluster.into_measured(), false));
    }
    cluster = Cluster::new(traffic, deployment);
    Ok((drive_patiently(traffic, lanes, &mut cluster)?, cluster.into_measured(), true))
}

fn per_second(amount: f64, seconds: f64) -> f64 {
    if seconds > 0.0 { amount / seconds } else { 0.0 }
}

impl Rates {
    fn new(totals: Totals, seconds: f64) -> Self {
        let rate = |count: u64| per_second(count as f64, seconds);
        Self {
            requests_per_second: rate(totals.requests),
            input_tokens_per_second: rate(totals.prompt_tokens),
            output_tokens_per_second: rate(totals.output_tokens),
            total_tokens_per_second: rate(totals.prompt_tokens + totals.output_tokens),
        }
    }
}

impl Spread {
    fn new(mut values: Vec<f64>, shown: fn(f64) -> f64) -> Option<Self> {
        values.sort_unstable_by(f64::total_cmp);
        let at = |p| shown(percentile(&values, p));
        (!values.is_empty()).then(|| Self { mean: shown(mean(&values)), p50: at(50.0), p90: at(90.0), p99: at(99.0) })
    }
}

impl Cache {
    /// The curve's hit rate at any size, interpolated.
    pub fn hit_rate_at(&self, tokens: f64) -> Option<f64> {
        let above = self.curve.partition_point(|&(size, _)| (size as f64) < tokens);
        let Some(&(size, rate)) = self.curve.get(above) else { return self.possible_hit_rate };
        let (size_below, rate_below) = self.curve[..above].last().copied().unwrap_or_default();
        Some(rate - (rate - rate_below) * (size as f64 - tokens) / (size - size_below) as f64)
    }

    fn new(tally: &Tally, block_tokens: u64) -> Self {
        let share = |tokens: u64, all: u64| (all > 0).then(|| tokens as f64 / all as f64);
        let of_admitted = |blocks: u64| share(blocks * block_tokens, tally.admitted_tokens);
        let curve = || tally.depths.curve();
        Self {
            hit_rate: share(tally.cached_tokens, tally.succeeded.prompt_tokens),
            host_hit_rate: share(tally.host_tokens, tally.succeeded.prompt_tokens),
            possible_hit_rate: of_admitted(curve().last().map_or(0, |(_, hits)| hits)),
            working_set_tokens: tally.depths.size_for(WORKING_SET_SHARE).ceil() as u64 * block_tokens,
            curve: curve().filter_map(|(size, hits)| Some((size * block_tokens, of_admitted(hits)?))).collect(),
        }
    }
}
