//! Exact statistics of step functions, in three passes that store almost none of their values.
//!
//! A long run has millions of steps, which would cost more to sort than its requests cost to hold. The first pass
//! finds each curve's range, the second counts time in buckets over that range, and the third looks only into the
//! buckets that hold a percentile.

use rustc_hash::FxHashMap;

use crate::figures::{Figures, Stat};

const PERCENTILES: [(Stat, u64); 4] = [(Stat::P50, 50), (Stat::P90, 90), (Stat::P95, 95), (Stat::P99, 99)];
const MAX_BUCKETS: u64 = 1 << 15;

/// `segments` gives the same series each time: how long the values hold, and a value of 0 or more for each curve
/// for which that time counts. A curve with no time has 0 for every statistic.
pub(super) fn statistics<const N: usize, I>(segments: impl Fn() -> I) -> [Figures; N]
where
    I: Iterator<Item = (u64, [Option<f64>; N])>,
{
    let mut ranges = [Range::EMPTY; N];
    pass(segments(), &mut ranges, Range::add);
    let mut histograms = ranges.map(Histogram::new);
    pass(segments(), &mut histograms, Histogram::add);
    let mut searches = histograms.map(Search::new);
    pass(segments(), &mut searches, Search::add);
    searches.map(Search::figures)
}

/// Hands each curve its values, with equal neighbours joined: most curves stay put at most steps.
fn pass<const N: usize, T>(
    segments: impl Iterator<Item = (u64, [Option<f64>; N])>,
    curves: &mut [T; N],
    add: impl Fn(&mut T, f64, u64),
) {
    let mut held = [(0.0, 0); N];
    for (held_ns, values) in segments {
        for index in 0..N {
            let (Some(value), (last, last_ns)) = (values[index], &mut held[index]) else { continue };
            if value != *last && *last_ns > 0 {
                add(&mut curves[index], *last, std::mem::take(last_ns));
            }
            (*last, *last_ns) = (value, *last_ns + held_ns);
        }
    }
    for (curve, (last, last_ns)) in curves.iter_mut().zip(held).filter(|(_, (_, last_ns))| *last_ns > 0) {
        add(curve, last, last_ns);
    }
}

/// The bits of a float that is not negative sort as the float does.
#[derive(Clone, Copy)]
struct Range {
    least_positive_bits: u64,
    greatest_bits: u64,
    zero_ns: u64,
    total_ns: u64,
    integral: f64,
    steps: u64,
}

impl Range {
    const EMPTY: Self =
        Self { least_positive_bits: u64::MAX, greatest_bits: 0, zero_ns: 0, total_ns: 0, integral: 0.0, steps: 0 };

    fn add(&mut self, value: f64, held_ns: u64) {
        if value > 0.0 {
            self.least_positive_bits = self.least_positive_bits.min(value.to_bits());
            self.greatest_bits = self.greatest_bits.max(value.to_bits());
        } else {
            self.zero_ns += held_ns;
        }
        self.total_ns += held_ns;
        self.integral += value * held_ns as f64;
        self.steps += 1;
    }
}

struct Histogram {
    range: Range,
    mean: f64,
    squares: f64,
    shift: u32,
    buckets_ns: Vec<u64>,
}

impl Histogram {
    fn new(range: Range) -> Self {
        let spread = range.greatest_bits.saturating_sub(range.least_positive_bits);
        let shift = u64::BITS - (spread / range.steps.clamp(2, MAX_BUCKETS)).leading_zeros();
        let mean = range.integral / range.total_ns.max(1) as f64;
        Self { range, mean, squares: 0.0, shift, buckets_ns: vec![0; (spread >> shift) as usize + 1] }
    }

    fn bucket(&self, value: f64) -> Option<usize> {
        value.to_bits().checked_sub(self.range.least_positive_bits).map(|offset| (offset >> self.shift) as usize)
    }

    fn add(&mut self, value: f64, held_ns: u64) {
        self.squares += (value - self.mean) * (value - self.mean) * held_ns as f64;
        if let Some(bucket) = self.bucket(value) {
            self.buckets_ns[bucket] += held_ns;
        }
    }
}

struct Search {
    histogram: Histogram,
    /// For each percentile that is not 0: its bucket, and how much of that bucket's time it must reach.
    targets: [Option<(usize, u64)>; PERCENTILES.len()],
    /// The time of each value in those buckets, by its bits.
    candidates_ns: FxHashMap<u64, u64>,
}

impl Search {
    fn new(histogram: Histogram) -> Self {
        let targets = PERCENTILES.map(|(_, p)| {
            let needed_ns = (u128::from(histogram.range.total_ns) * u128::from(p)).div_ceil(100) as u64;
            let needed_ns = needed_ns.checked_sub(histogram.range.zero_ns).filter(|&needed_ns| needed_ns > 0)?;
            reach(histogram.buckets_ns.iter().copied().enumerate(), needed_ns)
        });
        Self { histogram, targets, candidates_ns: FxHashMap::default() }
    }

    fn add(&mut self, value: f64, held_ns: u64) {
        let Some(bucket) = self.histogram.bucket(value) else { return };
        if self.targets.iter().flatten().any(|&(target, _)| target == bucket) {
            *self.candidates_ns.entry(value.to_bits()).or_default() += held_ns;
        }
    }

    fn figures(self) -> Figures {
        let Histogram { range, mean, squares, .. } = self.histogram;
        let mut candidates: Vec<_> = self.candidates_ns.iter().map(|(&bits, &ns)| (f64::from_bits(bits), ns)).collect();
        candidates.sort_unstable_by_key(|(value, _)| value.to_bits());
        let percentile = |target: Option<(usize, u64)>| {
            let (bucket, needed_ns) = target?;
            let inside = candidates.iter().copied().filter(|&(value, _)| self.histogram.bucket(value) == Some(bucket));
            reach(inside, needed_ns).map(|(value, _)| value)
        };
        let percentiles = PERCENTILES.iter().zip(self.targets);
        let percentiles = percentiles.map(|(&(stat, _), target)| (stat, percentile(target).unwrap_or(0.0)));
        let min = if range.zero_ns > 0 { 0 } else { range.least_positive_bits.min(range.greatest_bits) };
        Figures::of(percentiles.chain([
            (Stat::Avg, mean),
            (Stat::Min, f64::from_bits(min)),
            (Stat::Max, f64::from_bits(range.greatest_bits)),
            (Stat::Std, (squares / range.total_ns.max(1) as f64).sqrt()),
        ]))
    }
}

/// The item at which the times add up to `needed_ns`, and how much of its own time that takes.
fn reach<T>(items: impl Iterator<Item = (T, u64)>, mut needed_ns: u64) -> Option<(T, u64)> {
    for (item, held_ns) in items {
        if held_ns >= needed_ns {
            return Some((item, needed_ns));
        }
        needed_ns -= held_ns;
    }
    None
}
