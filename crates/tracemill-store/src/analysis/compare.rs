//! Which changes between two sets of points are more than noise.

use std::collections::BTreeMap;

use serde::Serialize;

use super::axes::{Axes, Tokens, X, Y};
use crate::model::deployment::{Deployment, Topology, Workload};
use crate::model::point::Point;
use crate::model::quality::Quality;

/// The factor of a 95% interval.
const Z: f64 = 1.959_964;

#[derive(Debug, Clone, PartialEq)]
pub struct CompareOptions {
    /// A change below this share never counts, however certain it is.
    pub tolerance: f64,
    /// The share that stands in for the noise where a point has no interval.
    pub assumed_noise: f64,
    /// By default the throughput, and the interactivity, TTFT and latency at the workload's usual statistic.
    pub metrics: Vec<String>,
    /// What two points may differ in and still match.
    pub across: Vec<Difference>,
}

impl Default for CompareOptions {
    fn default() -> Self {
        Self { tolerance: 0.01, assumed_noise: 0.05, metrics: Vec::new(), across: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Difference {
    Model,
    Hardware,
    Framework,
    Precision,
    SpecMethod,
    Topology,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Comparison<'a> {
    pub pairs: Vec<Pair<'a>>,
    pub only_in_a: Vec<&'a Point>,
    pub only_in_b: Vec<&'a Point>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Pair<'a> {
    pub a: &'a Point,
    pub b: &'a Point,
    pub changes: Vec<Delta>,
    /// B is invalid, and A is not known to be.
    pub became_invalid: bool,
    /// The metrics that were to be compared, and that only A has above 0.
    pub lacking: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Delta {
    pub metric: String,
    pub a: f64,
    pub b: f64,
    /// `b / a - 1`, or `b - a` for the error rate.
    pub change: f64,
    /// The size up to which a change in this direction counts as noise.
    pub noise: f64,
    /// False if the noise was assumed.
    pub noise_measured: bool,
    pub verdict: Verdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Better,
    WithinNoise,
    Worse,
}

impl Pair<'_> {
    pub fn has_regressed(&self) -> bool {
        self.became_invalid || self.changes.iter().any(|delta| delta.verdict == Verdict::Worse)
    }
}

/// Matches points by deployment, workload and concurrency. Where several share those, their recipes decide.
pub fn compare<'a>(a: &'a [Point], b: &'a [Point], options: &CompareOptions) -> Comparison<'a> {
    let mut groups: BTreeMap<_, [Vec<&Point>; 2]> = BTreeMap::new();
    for (side, points) in [a, b].into_iter().enumerate() {
        points.iter().for_each(|point| groups.entry(key(point, &options.across)).or_default()[side].push(point));
    }
    let (mut matches, mut only_in_a, mut only_in_b) = (Vec::new(), Vec::new(), Vec::new());
    for [mut in_a, mut in_b] in groups.into_values() {
        in_a.retain(|&a| {
            let is_twin = |b: &&Point| (&a.deployment, &a.recipe_fingerprint) == (&b.deployment, &b.recipe_fingerprint);
            in_b.iter().position(is_twin).map(|at| matches.push((a, in_b.remove(at)))).is_none()
        });
        if let ([a], [b]) = (in_a.as_slice(), in_b.as_slice()) {
            matches.push((*a, *b));
        } else {
            only_in_a.append(&mut in_a);
            only_in_b.append(&mut in_b);
        }
    }
    let metrics: Vec<Vec<String>> = matches.iter().map(|(a, b)| metrics(a, b, options)).collect();
    let z = z_for(metrics.iter().map(|metrics| metrics.len() + 1).sum());
    let pair = |((a, b), metrics): ((&'a Point, &'a Point), Vec<String>)| {
        let is_lacking = |metric: &String| !has(b, metric) && !can_be_zero(b, metric);
        let (lacking, shared): (Vec<_>, Vec<_>) = metrics.into_iter().partition(is_lacking);
        let figures = shared.into_iter().filter_map(|metric| delta(a, b, metric, z, options));
        let changes = figures.chain(error_delta(&a.quality, &b.quality, z, options)).collect();
        let became_invalid = b.quality.valid == Some(false) && a.quality.valid != Some(false);
        Pair { a, b, changes, became_invalid, lacking }
    };
    Comparison { pairs: matches.into_iter().zip(metrics).map(pair).collect(), only_in_a, only_in_b }
}

fn key(point: &Point, across: &[Difference]) -> (Deployment, Workload, u32, bool) {
    let mut d = Deployment::clone(&point.deployment);
    // Upstream's API does not name the backend.
    d.kv_offload.iter_mut().for_each(String::clear);
    for difference in across {
        match difference {
            Difference::Model => d.model.clear(),
            Difference::Hardware => d.hardware.clear(),
            Difference::Framework => d.framework.clear(),
            Difference::Precision => d.precision.clear(),
            Difference::SpecMethod => d.spec_method.clear(),
            Difference::Topology => {
                (d.topology, d.gpus, d.kv_offload) = (Topology::Unknown, None, None);
                (d.disagg, d.is_multinode) = (false, false);
            }
        }
    }
    (d, point.workload, point.concurrency, point.simulated)
}

fn has(point: &Point, metric: &str) -> bool {
    point.metrics.get(metric).is_some_and(|value| value > 0.0)
}

/// A time of 0 is one that was not measured. A rate or a count of 0 is a result.
fn can_be_zero(point: &Point, metric: &str) -> bool {
    let is_time = metric.split('_').any(|part| ["ttft", "tpot", "itl", "e2el"].contains(&part));
    point.metrics.get(metric).is_some() && (!is_time || metric.starts_with("std_"))
}

/// Those that A has.
fn metrics(a: &Point, b: &Point, options: &CompareOptions) -> Vec<String> {
    if !options.metrics.is_empty() {
        return options.metrics.iter().filter(|metric| has(a, metric)).cloned().collect();
    }
    let rates = [Y::ThroughputPerGpu, Y::Throughput].map(|y| y.metric(Tokens::Total));
    let mut rates = rates.into_iter().filter(|rate| has(a, rate));
    let throughput = rates.clone().find(|rate| b.metrics.get(rate).is_some()).or_else(|| rates.next());
    let latencies = [X::Interactivity, X::Ttft, X::Latency].map(|x| x.metric(Axes::usual(a.workload).stat));
    throughput.map(str::to_owned).into_iter().chain(latencies.into_iter().filter(|metric| has(a, metric))).collect()
}

/// Times, spreads, energy and errors are better when lower.
fn higher_is_better(metric: &str) -> bool {
    const GOODS: [&str; 8] = ["tput", "throughput", "goodput", "intvty", "qps", "hit", "successful", "completed"];
    !metric.starts_with("std_") && metric.split('_').any(|part| GOODS.contains(&part))
}

/// Bonferroni's factor, with which all of these comparisons together raise a false alarm at most one time in twenty.
/// The normal quantile is formula 26.2.23 of Abramowitz and Stegun, which is within 0.0005.
fn z_for(comparisons: usize) -> f64 {
    let t = (-2.0 * (0.025 / comparisons.max(1) as f64).ln()).sqrt();
    t - (2.515_517 + t * (0.802_853 + t * 0.010_328)) / (1.0 + t * (1.432_788 + t * (0.189_269 + t * 0.001_308)))
}

fn delta(a: &Point, b: &Point, metric: String, z: f64, options: &CompareOptions) -> Option<Delta> {
    let (before, after) = (a.metrics.get(&metric).filter(|&value| value > 0.0)?, b.metrics.get(&metric)?);
    let has_risen = after > before;
    // On a logarithmic scale, from each value to the end of its interval that faces the other.
    let margin = |point: &Point, value: f64, upwards: bool| {
        let interval = point.quality.intervals.get(&metric)?;
        Some((if upwards { interval.high } else { interval.low } / value).ln().abs()).filter(|m| m.is_finite())
    };
    let margins = [margin(a, before, has_risen), margin(b, after, !has_risen)];
    let as_share = |margin: f64| (if has_risen { margin * z / Z } else { -margin * z / Z }).exp_m1().abs();
    let noise = match margins {
        [Some(a), Some(b)] => as_share(a.hypot(b)),
        // The other run is taken to be as noisy as this one.
        [Some(one), None] | [None, Some(one)] => as_share(one.hypot(one)).max(options.assumed_noise),
        [None, None] => options.assumed_noise,
    };
    let (change, noise) = (after / before - 1.0, noise.max(options.tolerance));
    let (verdict, noise_measured) =
        (verdict(change, noise, higher_is_better(&metric)), margins.iter().all(Option::is_some));
    Some(Delta { metric, a: before, b: after, change, noise, noise_measured, verdict })
}

/// The test of two proportions. Failed requests are missing from every other figure, and can flatter them.
fn error_delta(a: &Quality, b: &Quality, z: f64, options: &CompareOptions) -> Option<Delta> {
    let (before, after) = a.error_rate.zip(b.error_rate).filter(|rates| *rates != (0.0, 0.0))?;
    let measured = a.requests.zip(b.requests).map(|(a, b)| {
        let pooled = (a.failed as f64 + b.failed as f64) / (a.completed() + b.completed());
        z * (pooled * (1.0 - pooled) * (a.completed().recip() + b.completed().recip())).sqrt()
    });
    let (change, noise) = (after - before, measured.unwrap_or(0.0).max(options.tolerance));
    let (metric, verdict) = ("error_rate".to_owned(), verdict(change, noise, false));
    Some(Delta { metric, a: before, b: after, change, noise, noise_measured: measured.is_some(), verdict })
}

fn verdict(change: f64, noise: f64, higher_is_better: bool) -> Verdict {
    match (change.abs() > noise, (change > 0.0) == higher_is_better) {
        (false, _) => Verdict::WithinNoise,
        (true, true) => Verdict::Better,
        (true, false) => Verdict::Worse,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_factor_matches_the_normal_table() {
        for (comparisons, tabled) in [(1, 1.960), (5, 2.576), (50, 3.291)] {
            assert!((super::z_for(comparisons) - tabled).abs() < 0.001, "{comparisons}");
        }
    }
}
