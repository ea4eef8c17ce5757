//! The points that no other point of their series beats on both axes.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};

use super::axes::{Axes, Tokens, X, Y};
use super::prices::{Price, Pricing};
use super::spline;
use crate::model::deployment::{Deployment, Workload};
use crate::model::point::Point;
use crate::model::quality::Interval;

/// The points that share one line of a chart.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Series {
    pub model: String,
    pub workload: Workload,
    pub hardware: String,
    pub framework: String,
    pub precision: String,
    pub spec_method: String,
    pub simulated: bool,
    /// The points of an unofficial run never share a line with others.
    pub unofficial_run: Option<String>,
}

impl Series {
    pub fn of(point: &Point) -> Self {
        let deployment = &point.deployment;
        Self {
            model: deployment.model.clone(),
            workload: point.workload,
            hardware: deployment.hardware.clone(),
            framework: deployment.framework.clone(),
            precision: deployment.precision.clone(),
            spec_method: deployment.spec_method.clone(),
            simulated: point.simulated,
            unofficial_run: (!point.run.official).then(|| point.run.id.clone()),
        }
    }

    fn holds(&self, point: &Point) -> bool {
        let d = &point.deployment;
        (&self.model, &self.hardware, &self.framework) == (&d.model, &d.hardware, &d.framework)
            && (&self.precision, &self.spec_method) == (&d.precision, &d.spec_method)
            && (self.workload, self.simulated) == (point.workload, point.simulated)
            && self.unofficial_run.as_ref() == (!point.run.official).then_some(&point.run.id)
    }
}

/// Whether two official runs have points on one curve, and so in one series.
pub fn mixes_runs(points: &[Point]) -> bool {
    let mut runs = BTreeMap::new();
    let mut official = points.iter().filter(|point| point.run.official);
    official.any(|point| *runs.entry(point.curve()).or_insert(&point.run.id) != &point.run.id)
}

/// Without the model and the workload, which a chart has only one of.
impl fmt::Display for Series {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {} {}", self.hardware, self.framework, self.precision)?;
        if self.spec_method != "none" {
            write!(out, " {}", self.spec_method)?;
        }
        out.write_str(if self.simulated { " (simulated)" } else { "" })?;
        self.unofficial_run.iter().try_for_each(|run| write!(out, " (unofficial {run})"))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Frontier<'a> {
    pub series: Series,
    pub axes: Axes,
    pub price: Price,
    /// Every point that has both values, by rising x.
    pub marks: Vec<Mark<'a>>,
    /// How many points lack a value or a price, and so have no mark.
    pub unplaced: usize,
}

/// A point on a chart. Its JSON names the point by id.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Mark<'a> {
    #[serde(serialize_with = "id_only")]
    pub point: &'a Point,
    pub x: f64,
    pub y: f64,
    pub x_interval: Option<Interval>,
    pub y_interval: Option<Interval>,
    pub optimal: bool,
    /// Present if this point has the highest throughput of its topology.
    pub peak: Option<Peak>,
}

fn id_only<S: Serializer>(point: &&Point, serializer: S) -> Result<S::Ok, S::Error> {
    point.id.serialize(serializer)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Peak {
    /// A higher concurrency was measured, and gave no more.
    Reached,
    /// It is the highest concurrency measured, so the true peak may lie beyond.
    AtLastPoint,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    pub y: f64,
    /// The x lies outside the frontier, and this is the y of its nearest end.
    pub clamped: bool,
}

impl<'a> Frontier<'a> {
    /// By rising x.
    pub fn optimal(&self) -> impl DoubleEndedIterator<Item = &Mark<'a>> {
        self.marks.iter().filter(|mark| mark.optimal)
    }

    pub fn x_range(&self) -> Option<(f64, f64)> {
        Some((self.optimal().next()?.x, self.optimal().next_back()?.x))
    }

    /// Interpolates the measured figure and converts that, so that a cost always agrees with its throughput.
    pub fn at(&self, x: f64) -> Option<Estimate> {
        let (Axes { y, tokens, .. }, (low, high)) = (self.axes, self.x_range().filter(|_| !x.is_nan())?);
        let knots: Vec<_> = self.optimal().filter_map(|mark| Some((mark.x, y.source(tokens, mark.point)?))).collect();
        let source = spline::interpolate(&knots, x.clamp(low, high));
        Some(Estimate { y: y.convert(source, self.price)?, clamped: x < low || x > high })
    }
}

/// One frontier for each series, in order. The points should be those of one date, as every scope but `All` gives.
pub fn frontiers<'a>(points: &'a [Point], axes: Axes, pricing: &Pricing) -> Vec<Frontier<'a>> {
    let mut by_series: BTreeMap<Series, Vec<&Point>> = BTreeMap::new();
    // The points of a series mostly come together, which spares making its key for each.
    let mut rest = points;
    while let Some(first) = rest.first() {
        let series = Series::of(first);
        let is_next = |pair: &&[Point]| are_siblings(&pair[0], &pair[1]) || series.holds(&pair[1]);
        let (together, others) = rest.split_at(1 + rest.windows(2).take_while(is_next).count());
        by_series.entry(series).or_default().extend(together);
        rest = others;
    }
    by_series.into_iter().map(|(series, points)| frontier(series, &points, axes, pricing)).collect()
}

/// A quick proof that two points have one series and one deployment, which holds for most neighbours from a store.
fn are_siblings(a: &Point, b: &Point) -> bool {
    Arc::ptr_eq(&a.deployment, &b.deployment)
        && Arc::ptr_eq(&a.run, &b.run)
        && (a.workload, a.simulated) == (b.workload, b.simulated)
}

fn frontier<'a>(series: Series, points: &[&'a Point], axes: Axes, pricing: &Pricing) -> Frontier<'a> {
    let (price, x_metric) = (pricing.of(&series.hardware), axes.x.metric(axes.stat));
    let positive = |point: &Point, metric: &str| point.metrics.get(metric).filter(|&x| x > 0.0);
    let peaks = peaks(points);
    let mark = |(&point, peak): (&&'a Point, Option<Peak>)| {
        Some(Mark {
            point,
            x: positive(point, &x_metric)?,
            y: axes.y.of(axes.tokens, point, price)?,
            x_interval: point.quality.intervals.get(&x_metric).copied(),
            y_interval: axes.y.interval(axes.tokens, point, price),
            optimal: false,
            peak,
        })
    };
    let mut marks: Vec<Mark> = points.iter().zip(peaks).filter_map(mark).collect();
    marks.sort_by(|a, b| a.x.total_cmp(&b.x));

    // Signs are turned so that more is better on both axes.
    let sign = |higher_is_better: bool| if higher_is_better { 1.0 } else { -1.0 };
    let (x_sign, y_sign) = (sign(axes.x.higher_is_better()), sign(axes.y.higher_is_better()));
    let normalised_metric = X::NormalisedInteractivity.metric(axes.stat);
    let normalised = |mark: &Mark| positive(mark.point, &normalised_metric);
    let is_agentic = series.workload == Workload::Agentic && marks.iter().any(|mark| normalised(mark).is_some());
    let candidates = marks.iter().enumerate().map(|(index, mark)| {
        let second_x = if is_agentic { normalised(mark).unwrap_or(f64::NEG_INFINITY) } else { 0.0 };
        Candidate { index, x: x_sign * mark.x, y: y_sign * mark.y, second_x }
    });
    let candidates: Vec<Candidate> = candidates.collect();
    let keeps_equal_y = axes.y.higher_is_better() && !axes.x.higher_is_better();
    let mut optimal = undominated(candidates.clone(), keeps_equal_y);
    if is_agentic {
        let swapped = candidates.iter().map(|c| Candidate { x: c.second_x, second_x: c.x, ..*c });
        let also = undominated(swapped.filter(|candidate| candidate.x > 0.0).collect(), false);
        optimal.retain(|index| also.binary_search(index).is_ok());
    }
    optimal.into_iter().for_each(|index| marks[index].optimal = true);
    Frontier { series, axes, price, unplaced: points.len() - marks.len(), marks }
}

#[derive(Clone, Copy)]
struct Candidate {
    index: usize,
    x: f64,
    y: f64,
    /// Decides which of two identical points is kept.
    second_x: f64,
}

/// Returns their indices, sorted.
fn undominated(mut candidates: Vec<Candidate>, keeps_equal_y: bool) -> Vec<usize> {
    candidates.sort_by(|a, b| b.x.total_cmp(&a.x).then(b.y.total_cmp(&a.y)).then(b.second_x.total_cmp(&a.second_x)));
    candidates.dedup_by(|worse, best| worse.x == best.x);
    let (mut kept, mut best_y) = (Vec::new(), f64::NEG_INFINITY);
    for Candidate { index, y, .. } in candidates {
        if y > best_y || (keeps_equal_y && y == best_y) {
            kept.push(index);
            best_y = y;
        }
    }
    kept.sort_unstable();
    kept
}

/// One entry for each point. A topology that was measured at only one concurrency has no peak.
fn peaks(points: &[&Point]) -> Vec<Option<Peak>> {
    let mut by_deployment: FxHashMap<&Deployment, Vec<(usize, u32, f64)>> = FxHashMap::default();
    let mut indices = 0..;
    for siblings in points.chunk_by(|a, b| are_siblings(a, b)) {
        let rated = siblings.iter().zip(&mut indices).filter_map(|(point, index)| {
            let rate = [Y::ThroughputPerGpu, Y::Throughput].iter().find_map(|y| y.source(Tokens::Total, point))?;
            Some((index, point.concurrency, rate))
        });
        by_deployment.entry(&siblings[0].deployment).or_default().extend(rated);
    }
    let mut peaks = vec![None; points.len()];
    for rated in by_deployment.into_values() {
        // Of equal rates, that of the lowest concurrency.
        let best = rated.iter().min_by(|a, b| b.2.total_cmp(&a.2).then(a.1.cmp(&b.1)));
        if let Some(&(index, level, _)) = best.filter(|best| rated.iter().any(|other| other.1 != best.1)) {
            let is_last = rated.iter().all(|&(_, other, _)| other <= level);
            peaks[index] = Some(if is_last { Peak::AtLastPoint } else { Peak::Reached });
        }
    }
    peaks
}
