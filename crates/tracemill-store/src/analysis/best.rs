//! Which deployment serves a latency target most cheaply.

use std::collections::BTreeMap;

use serde::Serialize;

use super::axes::{Axes, Stat, Tokens, X, Y};
use super::frontier::{Series, frontiers};
use super::prices::Pricing;
use crate::model::point::Point;

/// A floor for an interactivity, or a ceiling for a time in seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Target {
    pub x: X,
    pub stat: Stat,
    pub limit: f64,
}

impl Target {
    fn is_met_by(&self, point: &Point) -> bool {
        let value = point.metrics.get(&self.x.metric(self.stat)).filter(|&value| value > 0.0);
        value.is_some_and(|value| if self.x.higher_is_better() { value >= self.limit } else { value <= self.limit })
    }
}

/// The measured point of one series that meets the targets with the highest throughput.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Choice<'a> {
    pub series: Series,
    pub point: &'a Point,
    pub throughput_per_gpu: Option<f64>,
    pub dollars_per_million_tokens: Option<f64>,
    pub throughput_per_megawatt: Option<f64>,
    /// The cost on the frontier exactly at the target, if there is one target and the frontier spans it.
    pub interpolated_dollars_per_million_tokens: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Ranking<'a> {
    /// From the cheapest. Those without a price follow, by throughput.
    pub choices: Vec<Choice<'a>>,
    /// The series in which no point meets the targets.
    pub out_of_reach: Vec<Series>,
}

/// The points should be of one model and workload.
pub fn best<'a>(points: &'a [Point], targets: &[Target], tokens: Tokens, pricing: &Pricing) -> Ranking<'a> {
    let rate = |point: &Point| (Y::ThroughputPerGpu.source(tokens, point), Y::Throughput.source(tokens, point));
    let mut leaders: BTreeMap<Series, Option<&Point>> = BTreeMap::new();
    for point in points {
        let leader = leaders.entry(Series::of(point)).or_default();
        if targets.iter().all(|target| target.is_met_by(point)) && leader.is_none_or(|best| rate(point) > rate(best)) {
            *leader = Some(point);
        }
    }
    let mut interpolated = BTreeMap::new();
    if let [Target { x, stat, limit }] = *targets {
        for frontier in frontiers(points, Axes { x, stat, y: Y::Cost, tokens }, pricing) {
            let estimate = frontier.at(limit).filter(|estimate| !estimate.clamped);
            interpolated.extend(estimate.map(|estimate| (frontier.series, estimate.y)));
        }
    }
    let mut ranking = Ranking { choices: Vec::new(), out_of_reach: Vec::new() };
    for (series, leader) in leaders {
        let Some(point) = leader else {
            ranking.out_of_reach.push(series);
            continue;
        };
        let value = |y: Y| y.of(tokens, point, pricing.of(&point.deployment.hardware));
        ranking.choices.push(Choice {
            point,
            throughput_per_gpu: value(Y::ThroughputPerGpu),
            dollars_per_million_tokens: value(Y::Cost),
            throughput_per_megawatt: value(Y::ThroughputPerMegawatt),
            interpolated_dollars_per_million_tokens: interpolated.get(&series).copied(),
            series,
        });
    }
    let cost = |choice: &Choice| choice.dollars_per_million_tokens.unwrap_or(f64::INFINITY);
    let by_rate = |a: &Choice, b: &Choice| rate(b.point).partial_cmp(&rate(a.point)).expect("rates are finite");
    ranking.choices.sort_by(|a, b| cost(a).total_cmp(&cost(b)).then_with(|| by_rate(a, b)));
    ranking
}
