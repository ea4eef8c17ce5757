//! The statistics of one metric, at the percentiles that the flags ask for.

use tracemill_measure::{DurationCounts, stats};

/// With no values every figure is 0, as in upstream's result.
#[derive(Debug, Clone)]
pub struct Summary {
    pub count: u64,
    pub mean: f64,
    pub median: f64,
    pub std: f64,
    /// Each percentile, from 0 to 100, and its value.
    pub percentiles: Vec<(f64, f64)>,
}

impl Summary {
    pub(super) fn of_sorted(sorted: &[f64], percentiles: &[f64]) -> Self {
        if sorted.is_empty() {
            return Self::empty(percentiles);
        }
        let at = |p| stats::percentile(sorted, p);
        Self::new(sorted.len() as u64, stats::mean(sorted), stats::population_std(sorted), percentiles, at)
    }

    pub(super) fn of_durations(durations: &mut DurationCounts, percentiles: &[f64]) -> Self {
        let Some(ranked) = durations.ranked() else { return Self::empty(percentiles) };
        Self::new(ranked.count(), ranked.mean_ms(), ranked.std_ms(), percentiles, |p| ranked.percentile_ms(p))
    }

    fn empty(percentiles: &[f64]) -> Self {
        Self::new(0, 0.0, 0.0, percentiles, |_| 0.0)
    }

    fn new(count: u64, mean: f64, std: f64, percentiles: &[f64], at: impl Fn(f64) -> f64) -> Self {
        Self { count, mean, median: at(50.0), std, percentiles: percentiles.iter().map(|&p| (p, at(p))).collect() }
    }

    /// Each figure under upstream's name for it.
    pub fn named(&self) -> impl Iterator<Item = (String, f64)> {
        let fixed = [("mean", self.mean), ("median", self.median), ("std", self.std)];
        let percentiles = self.percentiles.iter().map(|&(percentile, value)| (format!("p{percentile}"), value));
        fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(percentiles)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn counted_durations_give_the_figures_of_the_plain_list() {
        let (mut rng, percentiles) = (rand_pcg::Pcg64::seed_from_u64(1), [99.9, 0.0, 90.0, 100.0]);
        for length in (1..60).chain([5000]) {
            let (mut counts, zeros) = (DurationCounts::default(), rng.random_range(0..3));
            let values_us: Vec<u64> = (0..length).map(|_| rng.random_range(0..20) * 125).collect();
            values_us.iter().for_each(|us| counts.add(us * 1000));
            counts.add_zeros(zeros);
            let values = stats::sorted(values_us.iter().map(|&us| us as f64 / 1e3).chain((0..zeros).map(|_| 0.0)));
            let [counted, plain] =
                [Summary::of_durations(&mut counts, &percentiles), Summary::of_sorted(&values, &percentiles)];
            for ((name, value), (_, expected)) in counted.named().zip(plain.named()) {
                assert!((value - expected).abs() < 1e-12, "{name} of {values:?}");
            }
        }
    }

    #[test]
    fn no_values_give_zeros_under_upstreams_names() {
        let named: Vec<_> = Summary::of_sorted(&[], &[90.0, 99.9]).named().collect();
        assert_eq!(
            format!("{named:?}"),
            r#"[("mean", 0.0), ("median", 0.0), ("std", 0.0), ("p90", 0.0), ("p99.9", 0.0)]"#
        );
    }
}
