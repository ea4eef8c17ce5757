//! The points of several concurrencies, their peak, and the doubts about them.

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Map, Value};
use tracemill_measure::{PRODUCER, Warning};
use tracemill_replay::agentic::Traffic;

use crate::peak::{self, Peak};
use crate::{Deployment, Error, Fit, Point};

const MAX_POINTS: usize = 256;
/// Over ten times InferenceX's largest point.
const MAX_LANES: u32 = 131_072;

/// Its fields are those of `--json`.
#[derive(Debug, Clone, Serialize)]
pub struct Forecast {
    /// Always `forecast`, so that no reader takes this for a measurement.
    kind: &'static str,
    schema_version: u32,
    producer: &'static str,
    pub traces: usize,
    pub duration_seconds: f64,
    pub random_seed: u64,
    /// By the names of the flags.
    pub deployment: Map<String, Value>,
    pub fit: Option<Fit>,
    pub points: Vec<Point>,
    pub peak: Peak,
    pub warnings: Vec<Warning>,
}

/// Holds a list in rising order to a forecast's limits.
pub fn check_concurrencies(list: &[u32]) -> Result<(), Error> {
    if list.len() > MAX_POINTS || list.last().is_none_or(|&lanes| lanes > MAX_LANES) {
        return Err(Error(format!("--concurrency takes up to {MAX_POINTS} numbers, none above {MAX_LANES}")));
    }
    Ok(())
}

impl Forecast {
    /// Forecasts each concurrency of a checked list, or else searches for the peak. `begin` hears of each as it starts.
    pub fn new(
        traffic: &Traffic,
        deployment: &Deployment,
        fit: Option<Fit>,
        concurrencies: Option<&[u32]>,
        begin: &(dyn Fn(u32) + Sync),
    ) -> Result<Self, Error> {
        deployment.check_room(traffic)?;
        let (max_lanes, schedule) = (traffic.max_lanes().min(MAX_LANES), traffic.schedule(1));
        // Lanes beyond the number of requests would send none.
        let useful_lanes = schedule.max_requests.map_or(max_lanes, |requests| requests.min(max_lanes.into()) as u32);
        let point = |lanes| {
            begin(lanes);
            Point::forecast(traffic, deployment, lanes)
        };
        let points = match concurrencies {
            // Collected in two steps, so that the error is always that of the first point to have one.
            Some(list) => list.par_iter().copied().map(point).collect::<Vec<_>>().into_iter().collect(),
            None => peak::search(useful_lanes, point),
        }?;
        let peak = Peak::of(&points, max_lanes);
        let mut warnings = traffic.warnings().to_vec();
        warnings.extend(fit.iter().flat_map(Fit::warnings));
        warnings.extend(doubts(deployment, schedule.max_requests, &points, &peak));
        Ok(Self {
            kind: "forecast",
            schema_version: 1,
            producer: PRODUCER,
            traces: traffic.traces().len(),
            duration_seconds: schedule.duration.as_secs_f64(),
            random_seed: schedule.seed,
            deployment: deployment.settings(),
            fit,
            peak,
            points,
            warnings,
        })
    }
}

fn doubts(
    deployment: &Deployment,
    max_requests: Option<u64>,
    points: &[Point],
    peak: &Peak,
) -> impl Iterator<Item = Warning> + use<> {
    let at = |applies: &dyn Fn(&Point) -> bool| {
        let list: Vec<_> = points.iter().filter(|own| applies(own)).map(|own| own.concurrency.to_string()).collect();
        (!list.is_empty()).then(|| format!("at concurrency {}", list.join(", ")))
    };
    let (gpu, host) = (deployment.engine.cache_tokens, deployment.engine.host_cache_tokens);
    let is_thin_peak = |point: &Point| {
        points.len() > 1
            && max_requests.is_none()
            && point.concurrency == peak.concurrency
            && peak::has_few_requests(point)
    };
    let doubts = [
        at(&is_thin_peak).map(|at| {
            let advice = "so it says little about the peak; raise --benchmark-duration";
            Warning::new("too_short_for_a_peak", format!("{at} the highest throughput rests on few requests, {advice}"))
        }),
        at(&|point| point.cache.working_set_tokens > gpu.max(host)).map(|at| {
            let advice = "run fewer lanes, or add cache or workers";
            Warning::new("cache_too_small", format!("{at} the KV working set does not fit a worker's cache; {advice}"))
        }),
        at(&|point| point.warmup.exceeds_grace_period).map(|at| {
            let advice = "raise --warmup-grace-period, as these figures assume";
            Warning::new("warmup_would_abort", format!("{at} a live run would be aborted in warmup; {advice}"))
        }),
        at(&|point| point.requests.succeeded == 0).map(|at| {
            Warning::new("no_request_ends", format!("{at} no measured request ends; raise --benchmark-duration"))
        }),
        at(&|point| points.len() > 1 && max_requests.is_some_and(|most| point.requests.sent >= most)).map(|at| {
            let advice = "so throughput depends on which requests came first; leave the flag out to find the peak";
            Warning::new("request_count_reached", format!("{at} --request-count ends the run early, {advice}"))
        }),
        (1..=gpu).contains(&host).then(|| {
            let message = "the host's cache holds copies, so it adds little unless it is the larger one; raise \
                           --host-cache-tokens above --cache-tokens";
            Warning::new("host_cache_too_small", message)
        }),
    ];
    doubts.into_iter().flatten()
}
