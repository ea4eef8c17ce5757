//! The plain statistics that every report shares.

/// Percentile `p`, from 0 to 100, interpolated linearly as NumPy does. `sorted` must not be empty.
pub fn percentile(sorted: &[f64], p: f64) -> f64 {
    interpolate(sorted.len() as u64, p, neighbours(sorted))
}

/// Percentile `p` of so many values. `at` gives the value of a rank and that of the next.
pub(crate) fn interpolate(count: u64, p: f64, at: impl FnOnce(u64) -> (f64, f64)) -> f64 {
    let index = (count - 1) as f64 * p / 100.0;
    let (below, above) = at(index as u64);
    if index.fract() == 0.0 { below } else { below + (above - below) * index.fract() }
}

pub(crate) fn neighbours(sorted: &[f64]) -> impl Fn(u64) -> (f64, f64) {
    |rank| (sorted[rank as usize], sorted[(sorted.len() - 1).min(rank as usize + 1)])
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The standard deviation that divides by the number of values.
pub fn population_std(values: &[f64]) -> f64 {
    let mean = mean(values);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
}

pub fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    // The order of `f64::total_cmp`, worked out once for each value and not at each comparison. It is its own inverse.
    let key = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
    let mut keys = Vec::with_capacity(values.size_hint().1.unwrap_or(0));
    keys.extend(values.map(|value| key(value.to_bits() as i64)));
    keys.sort_unstable();
    keys.into_iter().map(|bits| f64::from_bits(key(bits) as u64)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn negative_values_sort_first() {
        assert_eq!(super::sorted([2.5, -1.0, 0.0, -80.0, 1e-9].into_iter()), [-80.0, -1.0, 0.0, 1e-9, 2.5]);
    }
}
