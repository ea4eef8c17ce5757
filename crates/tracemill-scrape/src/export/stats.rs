//! The statistics of one series in one phase, by upstream's definitions.

use std::io;

use tracemill_measure::stats::{mean, percentile};

use super::columns::Columns;
use super::window::{Samples, Slice, Window};
use crate::entry::{Kind, Part};

/// A histogram with more keeps only its count and sum, since all its buckets would have to be in memory at once.
const MAX_BUCKETS: usize = 1024;
const PERCENTILES: [f64; 9] = [1.0, 5.0, 10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0];
const GAUGE: [&str; 13] = ["avg", "min", "max", "std", "p1", "p5", "p10", "p25", "p50", "p75", "p90", "p95", "p99"];
const COUNTER: [&str; 6] = ["total", "rate", "rate_avg", "rate_min", "rate_max", "rate_std"];
const HISTOGRAM: [&str; 14] = [
    "count",
    "count_rate",
    "sum",
    "sum_rate",
    "avg",
    "p1_estimate",
    "p5_estimate",
    "p10_estimate",
    "p25_estimate",
    "p50_estimate",
    "p75_estimate",
    "p90_estimate",
    "p95_estimate",
    "p99_estimate",
];

pub(super) fn names(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Counter => &COUNTER,
        Kind::Histogram => &HISTOGRAM,
        Kind::Gauge | Kind::Unknown => &GAUGE,
    }
}

pub(super) struct Stats {
    /// In the order of [`names`]. Those that are not finite, or past the end, do not exist.
    pub values: Vec<f64>,
    /// The increase of each cumulative count, by its upper bound. Empty after a reset.
    pub buckets: Vec<(String, u64)>,
}

pub(super) enum SliceStats<'a> {
    Gauge {
        avg: f64,
        min: f64,
        max: f64,
    },
    Counter {
        total: f64,
        rate: f64,
    },
    /// `buckets` is in the order of [`Series::bounds`], or empty after a reset.
    Histogram {
        count: f64,
        sum: f64,
        avg: f64,
        buckets: &'a [u64],
    },
}

/// What a series needs to know of its endpoint and phase.
pub(super) struct Frame<'a> {
    pub window: &'a Window,
    pub times_ns: &'a [u64],
    pub slice_ns: Option<u64>,
}

pub(super) struct Series<'a> {
    kind: Kind,
    times_ns: &'a [u64],
    samples: Samples,
    /// By scrape. For a histogram, its count.
    values: Vec<f64>,
    sums: Vec<f64>,
    buckets: Vec<Bucket<'a>>,
}

struct Bucket<'a> {
    bound: f64,
    bound_text: &'a str,
    increase: f64,
    /// The cumulative count at each edge of the slices.
    at_edges: Vec<f64>,
}

impl<'a> Series<'a> {
    /// `None` if the series has no sample in the window.
    pub(super) fn load(
        kind: Kind,
        parts: &'a [(Part, usize)],
        columns: &Columns,
        frame: &Frame<'a>,
    ) -> io::Result<Option<Self>> {
        let load = |column: usize| columns.values(column, frame.window.scrapes.end() + 1);
        let find = |wanted: Part| parts.iter().find(|(part, _)| *part == wanted).map(|(_, column)| *column);
        let mut bounded: Vec<(f64, &str, usize)> = (parts.iter())
            .filter_map(|(part, column)| match part {
                Part::Bucket(text) => Some((text.parse().ok()?, text.as_str(), *column)),
                _ => None,
            })
            .collect();
        bounded.sort_by(|a, b| a.0.total_cmp(&b.0));
        // OpenMetrics lets a histogram go without its count and sum.
        let widest = bounded.last().map(|&(_, _, column)| column);
        let Some(main) = find(Part::Value).or(find(Part::Count)).or(widest) else { return Ok(None) };
        let values = load(main)?;
        let sums = find(Part::Sum).map_or_else(|| Ok(vec![0.0; values.len()]), load)?;
        let is_present = |scrape: usize| !values[scrape].is_nan() && !sums[scrape].is_nan();
        let Some(samples) = Samples::select(frame.window, frame.times_ns, frame.slice_ns, is_present) else {
            return Ok(None);
        };
        if bounded.len() > MAX_BUCKETS {
            bounded.clear();
        }
        let mut buckets = Vec::new();
        for (bound, bound_text, column) in bounded {
            let counts = load(column)?;
            let at_edges = samples.edges.iter().map(|&scrape| counts[scrape]).collect();
            buckets.push(Bucket {
                bound,
                bound_text,
                increase: counts[samples.last()] - counts[samples.baseline],
                at_edges,
            });
        }
        Ok(Some(Self { kind, times_ns: frame.times_ns, samples, values, sums, buckets }))
    }

    pub(super) fn bounds(&self) -> impl Iterator<Item = &str> {
        self.buckets.iter().map(|bucket| bucket.bound_text)
    }

    pub(super) fn stats(&self) -> Stats {
        let values = match self.kind {
            Kind::Counter => self.counter_stats(),
            Kind::Histogram => self.histogram_stats(),
            Kind::Gauge | Kind::Unknown => self.gauge_stats(),
        };
        let buckets = if self.has_sound_buckets() { self.buckets.as_slice() } else { &[] };
        Stats {
            values,
            buckets: buckets.iter().map(|bucket| (bucket.bound_text.to_owned(), bucket.increase as u64)).collect(),
        }
    }

    fn has_sound_buckets(&self) -> bool {
        self.buckets.iter().all(|bucket| bucket.increase >= 0.0)
    }

    fn increase(&self, values: &[f64]) -> f64 {
        (values[self.samples.last()] - values[self.samples.baseline]).max(0.0)
    }

    fn seconds(&self) -> f64 {
        seconds(self.times_ns[self.samples.baseline], self.times_ns[self.samples.last()])
    }

    fn gauge_stats(&self) -> Vec<f64> {
        let mut values: Vec<f64> = self.samples.scrapes.iter().map(|&scrape| self.values[scrape]).collect();
        let moments = describe(&values);
        values.sort_unstable_by(f64::total_cmp);
        moments.into_iter().chain(PERCENTILES.map(|p| percentile(&values, p))).collect()
    }

    fn counter_stats(&self) -> Vec<f64> {
        let total = self.increase(&self.values);
        let mut stats = vec![total, if self.seconds() > 0.0 { total / self.seconds() } else { 0.0 }];
        let mut rates = Vec::new();
        self.for_each_slice(|slice, stats| match stats {
            SliceStats::Counter { rate, .. } if slice.is_complete => rates.push(rate),
            _ => {}
        });
        if !rates.is_empty() {
            stats.extend(describe(&rates));
        }
        stats
    }

    fn histogram_stats(&self) -> Vec<f64> {
        let (count, sum) = (self.increase(&self.values).trunc(), self.increase(&self.sums));
        if count == 0.0 {
            return vec![count];
        }
        let mut stats = vec![count, count / self.seconds(), sum, sum / self.seconds(), sum / count];
        if self.has_sound_buckets() {
            stats.extend(PERCENTILES.iter().map_while(|p| self.estimate(count * p / 100.0)));
        }
        stats
    }

    /// Linear within the bucket that holds the rank. The open bucket gives its lower bound, as in Prometheus.
    fn estimate(&self, rank: f64) -> Option<f64> {
        let index = self.buckets.iter().position(|bucket| bucket.increase >= rank)?;
        let Bucket { bound, increase, .. } = self.buckets[index];
        let below = index.checked_sub(1).map(|index| &self.buckets[index]);
        let (floor, counted) = below.map_or((bound.min(0.0), 0.0), |below| (below.bound, below.increase));
        Some(if bound.is_finite() { floor + (bound - floor) * (rank - counted) / (increase - counted) } else { floor })
    }

    pub(super) fn for_each_slice(&self, mut visit: impl FnMut(&Slice, SliceStats)) {
        let Samples { slices, edges, scrapes, .. } = &self.samples;
        let (mut unvisited, mut buckets) = (scrapes.as_slice(), Vec::new());
        for (index, slice) in slices.iter().enumerate() {
            let step = |values: &[f64]| values[edges[index + 1]] - values[edges[index]];
            match self.kind {
                Kind::Counter => {
                    let total = step(&self.values).max(0.0);
                    visit(slice, SliceStats::Counter { total, rate: total / seconds(slice.start_ns, slice.end_ns) });
                }
                Kind::Histogram => {
                    let (count, sum) = (step(&self.values), step(&self.sums));
                    let steps = self.buckets.iter().map(|bucket| bucket.at_edges[index + 1] - bucket.at_edges[index]);
                    buckets.clear();
                    buckets.extend(steps.map_while(|step| (step >= 0.0).then_some(step as u64)));
                    let buckets = if buckets.len() == self.buckets.len() { buckets.as_slice() } else { &[] };
                    if count >= 0.0 && sum >= 0.0 {
                        let avg = if count > 0.0 { sum / count } else { 0.0 };
                        visit(slice, SliceStats::Histogram { count, sum, avg, buckets });
                    }
                }
                Kind::Gauge | Kind::Unknown => {
                    let is_last = index + 1 == slices.len();
                    let count = unvisited.iter().take_while(|&&at| is_last || self.times_ns[at] < slice.end_ns).count();
                    let values = unvisited.split_off(..count).unwrap_or_default().iter().map(|&at| self.values[at]);
                    if count > 0 {
                        let (sum, min, max) = sum_and_range(values);
                        visit(slice, SliceStats::Gauge { avg: sum / count as f64, min, max });
                    }
                }
            }
        }
    }
}

fn seconds(start_ns: u64, end_ns: u64) -> f64 {
    (end_ns - start_ns) as f64 / 1e9
}

fn sum_and_range(values: impl Iterator<Item = f64>) -> (f64, f64, f64) {
    values.fold((0.0, f64::MAX, f64::MIN), |(sum, min, max), value| (sum + value, min.min(value), max.max(value)))
}

/// The mean, the least, the greatest, and the standard deviation that divides by one less than the count.
fn describe(values: &[f64]) -> [f64; 4] {
    let (mean, (_, min, max)) = (mean(values), sum_and_range(values.iter().copied()));
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    [mean, min, max, (squares / (values.len() - 1).max(1) as f64).sqrt()]
}
