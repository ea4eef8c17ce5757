//! 95% intervals from a single run.
//!
//! Requests are not independent: those of one play share its prompt sizes and its cache, and those of one stretch of
//! time share the server's state. So the variance is clustered both ways (Cameron, Gelbach and Miller, 2011): that
//! of leaving out one play at a time, plus that of leaving out one tenth of the run at a time, less that of their
//! intersections, which both have counted. A percentile gets its interval from that of the share of requests at or
//! below it (Woodruff, 1952).

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::figures::Stat;
use crate::sample::{Sample, seconds};
use crate::stats::{percentile, sorted};

const STRETCHES: usize = 10;
const MIN_REQUESTS: usize = 50;
/// With fewer groups than this, by their effective number, the variance is itself too uncertain.
const MIN_GROUPS: f64 = 4.0;
/// A percentile needs this many requests above it.
const MIN_TAIL_REQUESTS: f64 = 20.0;
const Z: f64 = 1.959_964;

type Value = fn(&Sample) -> Option<f64>;

const RATES: [(&str, Value); 4] = [
    ("request_throughput", |_| Some(1.0)),
    ("input_token_throughput", |s| s.input_tokens.float()),
    ("output_token_throughput", |s| s.output_tokens.float()),
    ("total_token_throughput", |s| Some(s.input_tokens.float()? + s.output_tokens.float()?)),
];
const LATENCIES: [(&str, Value); 4] = [
    ("time_to_first_token", Sample::first_token_ms),
    ("inter_token_latency", Sample::inter_token_ms),
    ("request_latency", Sample::latency_ms),
    // The inverse of normalised interactivity, which is the usual axis of a frontier.
    ("latency_per_output_token", |s| Some(s.latency_ms()? / s.output_tokens.float().filter(|&tokens| tokens > 0.0)?)),
];
const PERCENTILES: [(Stat, f64); 3] = [(Stat::P50, 0.5), (Stat::P90, 0.9), (Stat::P99, 0.99)];

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

/// By metric tag and statistic. A figure for which the run has too little data has none.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Intervals(BTreeMap<&'static str, BTreeMap<&'static str, Interval>>);

impl Intervals {
    pub fn get(&self, tag: &str, stat: Stat) -> Option<Interval> {
        self.0.get(tag)?.get(stat.name()).copied()
    }

    /// The samples must be sorted by their start.
    pub(crate) fn of(samples: &[Sample], bounds_ns: (u64, u64)) -> Self {
        let mut intervals = Self::default();
        if samples.len() < MIN_REQUESTS {
            return intervals;
        }
        let groups = Groups::of(samples);
        let lane_seconds = lane_seconds(samples, bounds_ns);
        let mut add = |tag, stat: Stat, interval: Option<Interval>| {
            if let Some(interval) = interval {
                intervals.0.entry(tag).or_default().insert(stat.name(), interval);
            }
        };
        for (tag, amount) in RATES {
            let amounts = samples.iter().map(|sample| amount(sample).filter(|_| sample.succeeded).unwrap_or(0.0));
            let pairs = amounts.zip(lane_seconds.iter().map(|&seconds| f64::from(seconds)));
            add(tag, Stat::Avg, rate_interval(&groups, pairs, seconds(bounds_ns.1 - bounds_ns.0)));
        }
        for (tag, value) in LATENCIES {
            let in_order: Vec<f64> = samples.iter().map(|sample| value(sample).unwrap_or(f64::NAN)).collect();
            let sorted = sorted(in_order.iter().copied().filter(|value| !value.is_nan()));
            for (stat, share) in PERCENTILES {
                add(tag, stat, percentile_interval(&groups, &in_order, &sorted, share));
            }
        }
        intervals
    }
}

/// A rate is an amount over the lanes' time. Each request stands for its lane's time until the lane's next request.
fn lane_seconds(samples: &[Sample], (start_ns, end_ns): (u64, u64)) -> Vec<f32> {
    let mut lane_seconds = vec![0.0; samples.len()];
    let mut following: FxHashMap<u32, (u64, usize)> = FxHashMap::default();
    for (index, sample) in samples.iter().enumerate().rev() {
        let until_ns = following.insert(sample.lane, (sample.start_ns, index)).map_or(end_ns, |(at_ns, _)| at_ns);
        lane_seconds[index] = seconds(until_ns.saturating_sub(sample.start_ns)) as f32;
    }
    for (first_ns, index) in following.into_values() {
        lane_seconds[index] += seconds(first_ns.saturating_sub(start_ns)) as f32;
    }
    lane_seconds
}

fn rate_interval(groups: &Groups, pairs: impl Iterator<Item = (f64, f64)>, window_seconds: f64) -> Option<Interval> {
    let ratio = groups.ratio(pairs).filter(|ratio| ratio.amount > 0.0 && window_seconds > 0.0)?;
    // On a logarithmic scale, so that the interval stays above 0.
    let (rate, factor) = (ratio.amount / window_seconds, (ratio.margin * ratio.base / ratio.amount).exp());
    Some(Interval { low: rate / factor, high: rate * factor }).filter(|interval| interval.high.is_finite())
}

/// `in_order` has one value for each sample, which is NaN where it has none.
fn percentile_interval(groups: &Groups, in_order: &[f64], sorted: &[f64], share: f64) -> Option<Interval> {
    if (sorted.len() as f64 * (1.0 - share)).round() < MIN_TAIL_REQUESTS {
        return None;
    }
    let estimate = percentile(sorted, share * 100.0);
    let pairs = in_order.iter().map(|&value| (f64::from(value <= estimate), f64::from(!value.is_nan())));
    // On the scale of log odds, so that the interval stays inside the data and reaches further where it is thin.
    let margin = groups.ratio(pairs)?.margin / (share * (1.0 - share));
    let bound = |shift: f64| percentile(sorted, 100.0 / (1.0 + (1.0 - share) / share * (-shift).exp()));
    Some(Interval { low: bound(-margin), high: bound(margin) })
}

/// The two groupings. A cell is the part of one play in one stretch of time.
struct Groups {
    cell_of_sample: Vec<u32>,
    /// The play and the stretch of each cell.
    cells: Vec<(u32, u32)>,
    plays: usize,
}

/// The sums of a ratio's two sides, and the half-width of its interval.
struct Ratio {
    amount: f64,
    base: f64,
    margin: f64,
}

impl Groups {
    fn of(samples: &[Sample]) -> Self {
        let first_ns = samples.first().map_or(0, |sample| sample.start_ns);
        let stretch_ns = samples.last().map_or(0, |sample| sample.start_ns - first_ns) / STRETCHES as u64 + 1;
        let mut cells: Vec<(u32, u32)> = Vec::new();
        let mut latest_cells: FxHashMap<u32, u32> = FxHashMap::default();
        let cell_of = |sample: &Sample| {
            let stretch = ((sample.start_ns - first_ns) / stretch_ns) as u32;
            let (new_play, new_cell) = (latest_cells.len() as u32, cells.len() as u32);
            let cell = latest_cells.entry(sample.play).or_insert(new_cell);
            let known = cells.get(*cell as usize).copied();
            if known.is_none_or(|(_, known_stretch)| known_stretch != stretch) {
                cells.push((known.map_or(new_play, |(play, _)| play), stretch));
                *cell = new_cell;
            }
            *cell
        };
        let cell_of_sample = samples.iter().map(cell_of).collect();
        Self { cell_of_sample, cells, plays: latest_cells.len() }
    }

    /// Takes each sample's amount and base.
    fn ratio(&self, pairs: impl Iterator<Item = (f64, f64)>) -> Option<Ratio> {
        let add = |sums: &mut (f64, f64), (amount, base): (f64, f64)| *sums = (sums.0 + amount, sums.1 + base);
        let (mut by_cell, mut by_play) = (vec![(0.0, 0.0); self.cells.len()], vec![(0.0, 0.0); self.plays]);
        let (mut by_stretch, mut total) = ([(0.0, 0.0); STRETCHES], (0.0, 0.0));
        for (&cell, pair) in self.cell_of_sample.iter().zip(pairs) {
            add(&mut by_cell[cell as usize], pair);
        }
        for (&(play, stretch), &sums) in self.cells.iter().zip(&by_cell) {
            add(&mut by_play[play as usize], sums);
            add(&mut by_stretch[stretch as usize], sums);
            add(&mut total, sums);
        }
        let [plays, stretches, both] = [&by_play, &by_stretch[..], &by_cell].map(|sums| squared_margin(sums, total));
        let (plays, stretches) = (plays?, stretches?);
        // Noise can make the sum smaller than one of its parts, which the truth never is.
        let margin = (plays + stretches - both?).max(plays).max(stretches).sqrt();
        Some(Ratio { amount: total.0, base: total.1, margin })
    }
}

/// The jackknife variance of the ratio over these groups, times the square of Student's factor.
fn squared_margin(groups: &[(f64, f64)], (amount, base): (f64, f64)) -> Option<f64> {
    // Groups of unequal size are worth fewer than their number.
    let effective = base * base / groups.iter().map(|(_, base)| base * base).sum::<f64>();
    let shift = |&(own_amount, own_base): &(f64, f64)| (amount - own_amount) / (base - own_base) - amount / base;
    let moment = |power: i32| groups.iter().map(|group| shift(group).powi(power)).sum::<f64>();
    // Where a few groups make most of the variance, as in a tail, it is as uncertain as if there were only those.
    let freedom = (effective - 1.0).min(moment(2).powi(2) / moment(4)).max(MIN_GROUPS - 1.0);
    (effective >= MIN_GROUPS).then(|| moment(2) * student_factor(freedom).powi(2))
}

/// The 97.5th percentile of Student's distribution, by its expansion around the normal one. It is within 0.2% from
/// three degrees of freedom on.
fn student_factor(freedom: f64) -> f64 {
    let z = |power: i32| Z.powi(power);
    let terms = [
        Z,
        (z(3) + Z) / 4.0,
        (5.0 * z(5) + 16.0 * z(3) + 3.0 * Z) / 96.0,
        (3.0 * z(7) + 19.0 * z(5) + 17.0 * z(3) - 15.0 * Z) / 384.0,
        (79.0 * z(9) + 776.0 * z(7) + 1482.0 * z(5) - 1920.0 * z(3) - 945.0 * Z) / 92_160.0,
    ];
    terms.iter().rev().fold(0.0, |sum, term| term + sum / freedom)
}

#[cfg(test)]
mod tests;
