//! The statistics of one metric.

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::stats;

/// In the order of the JSON files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stat {
    Avg,
    P1,
    P5,
    P10,
    P25,
    P50,
    P75,
    P90,
    P95,
    P99,
    Min,
    Max,
    Std,
    Count,
    Sum,
}

use Stat::*;

const STATS: [Stat; 15] = [Avg, P1, P5, P10, P25, P50, P75, P90, P95, P99, Min, Max, Std, Count, Sum];
const PERCENTILES: [(Stat, f64); 9] =
    [(P1, 1.), (P5, 5.), (P10, 10.), (P25, 25.), (P50, 50.), (P75, 75.), (P90, 90.), (P95, 95.), (P99, 99.)];

impl Stat {
    pub fn name(self) -> &'static str {
        ["avg", "p1", "p5", "p10", "p25", "p50", "p75", "p90", "p95", "p99", "min", "max", "std", "count", "sum"]
            [self as usize]
    }
}

/// A value for some of the statistics. One that is not finite counts as absent.
#[derive(Debug, Clone, Copy)]
pub struct Figures([f64; STATS.len()]);

impl Figures {
    pub fn get(&self, stat: Stat) -> Option<f64> {
        Some(self.0[stat as usize]).filter(|value| value.is_finite())
    }

    pub(crate) fn of(values: impl IntoIterator<Item = (Stat, f64)>) -> Self {
        let mut figures = Self([f64::NAN; STATS.len()]);
        for (stat, value) in values {
            figures.0[stat as usize] = value;
        }
        figures
    }

    pub(crate) fn scalar(value: f64) -> Self {
        Self::of([(Avg, value)])
    }

    /// `at` gives the value of a rank and that of the next. It is asked for rising ranks only.
    pub(crate) fn of_ranks(count: u64, sum: f64, std: f64, mut at: impl FnMut(u64) -> (f64, f64)) -> Self {
        let min = at(0).0;
        let percentiles = PERCENTILES.map(|(stat, p)| (stat, stats::interpolate(count, p, &mut at)));
        let (max, count) = (at(count - 1).0, count as f64);
        let others = [(Avg, sum / count), (Min, min), (Max, max), (Std, std), (Count, count), (Sum, sum)];
        Self::of(percentiles.into_iter().chain(others))
    }

    pub(crate) fn of_sorted(sorted: &[f64]) -> Option<Self> {
        let (count, at) = (sorted.len() as u64, stats::neighbours(sorted));
        (count > 0).then(|| Self::of_ranks(count, sorted.iter().sum(), stats::population_std(sorted), at))
    }

    /// Counts each error as an infinite value, and takes the nearest rank.
    pub(crate) fn adjusted_for_errors(sorted: &[f64], errors: u64) -> Option<Self> {
        let count = (sorted.len() as u64 + errors) as f64;
        let nearest = |p: f64| sorted.get(((count - 1.0) * (p / 100.0)).round_ties_even() as usize).copied();
        let percentiles = PERCENTILES.into_iter().filter_map(|(stat, p)| Some((stat, nearest(p)?)));
        Some(Self::of(percentiles.chain([(Min, *sorted.first()?), (Count, count)])))
    }

    pub(crate) fn present(&self) -> impl Iterator<Item = (Stat, f64)> {
        STATS.into_iter().filter_map(|stat| Some((stat, self.get(stat)?)))
    }

    pub(crate) fn has_percentiles(&self) -> bool {
        PERCENTILES.iter().any(|&(stat, _)| self.get(stat).is_some()) || self.get(Min).is_some()
    }

    pub(crate) fn serialize_into<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        self.present().try_for_each(|(stat, value)| match stat {
            Count => map.serialize_entry(stat.name(), &(value as u64)),
            _ => map.serialize_entry(stat.name(), &value),
        })
    }
}

impl Serialize for Figures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.serialize_into(&mut map)?;
        map.end()
    }
}
