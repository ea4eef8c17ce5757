//! Statistics at any percentile, in memory that follows the distinct values.

use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Distribution {
    /// By the bits of each value.
    counts: FxHashMap<u64, u64>,
}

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

impl FromIterator<f64> for Distribution {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut distribution = Self::default();
        values.into_iter().for_each(|value| distribution.add(value, 1));
        distribution
    }
}

impl Distribution {
    pub(super) fn add(&mut self, value: f64, count: u64) {
        *self.counts.entry(value.to_bits()).or_default() += count;
    }

    /// Percentiles are interpolated and the deviation is the population's, as with NumPy's defaults.
    pub(super) fn summary(&self, percentiles: &[f64]) -> Summary {
        let mut values: Vec<_> = self.counts.iter().map(|(&bits, &count)| (f64::from_bits(bits), count)).collect();
        values.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut count = 0;
        let ends: Vec<u64> = (values.iter())
            .map(|&(_, times)| {
                count += times;
                count
            })
            .collect();
        let ranked = |rank: f64| values.get(ends.partition_point(|&end| end <= rank as u64)).map_or(0.0, |each| each.0);
        let at = |percentile: f64| {
            let rank = count.saturating_sub(1) as f64 * percentile / 100.0;
            ranked(rank.floor()) + (ranked(rank.ceil()) - ranked(rank.floor())) * rank.fract()
        };
        let mean_of = |term: &dyn Fn(f64) -> f64| {
            values.iter().fold(0.0, |sum, &(value, times)| sum + term(value) * times as f64) / count.max(1) as f64
        };
        let mean = mean_of(&|value| value);
        let std = mean_of(&|value| (value - mean).powi(2)).sqrt();
        Summary { count, mean, median: at(50.0), std, percentiles: percentiles.iter().map(|&p| (p, at(p))).collect() }
    }
}

impl Summary {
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
    use tracemill_measure::stats;

    use super::*;

    #[test]
    fn counted_values_give_the_figures_of_the_plain_list() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for length in 1..60 {
            let mut values: Vec<f64> = (0..length).map(|_| f64::from(rng.random_range(0..20)) / 8.0).collect();
            let summary = values.iter().copied().collect::<Distribution>().summary(&[0.0, 90.0, 99.9, 100.0]);
            values.sort_by(f64::total_cmp);
            let ranked = [0.0, 90.0, 99.9, 100.0].map(|percentile| stats::percentile(&values, percentile));
            let plain = [stats::mean(&values), stats::percentile(&values, 50.0), stats::population_std(&values)];
            for ((name, value), expected) in summary.named().zip(plain.into_iter().chain(ranked)) {
                assert!((value - expected).abs() < 1e-12, "{name} of {values:?}");
            }
        }
    }

    #[test]
    fn no_values_give_zeros_under_upstreams_names() {
        let named: Vec<_> = Distribution::default().summary(&[90.0, 99.9]).named().collect();
        assert_eq!(
            format!("{named:?}"),
            r#"[("mean", 0.0), ("median", 0.0), ("std", 0.0), ("p90", 0.0), ("p99.9", 0.0)]"#
        );
    }
}
