//! The shape of one figure over many requests.

use serde::{Deserialize, Serialize};
use tracemill_measure::stats::{mean, percentile};

const BINS: u32 = 48;
const PERCENTILES: [f64; 13] = [0.0, 1.0, 5.0, 10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.9, 99.99, 100.0];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    pub count: usize,
    pub mean: f32,
    /// Each percentile, from 0 to 100, with its value.
    pub percentiles: Vec<(f32, f32)>,
    /// Of equal width on a logarithmic axis.
    pub bins: Vec<Bin>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Bin {
    pub low: f32,
    pub high: f32,
    pub count: usize,
}

impl Distribution {
    /// Leaves out values that are not positive, as the aggregate does.
    pub(super) fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut sorted: Vec<f64> = values.filter(|&value| value > 0.0 && (value as f32).is_normal()).collect();
        sorted.sort_unstable_by(f64::total_cmp);
        let (&lowest, &highest) = sorted.first().zip(sorted.last())?;
        let bins = if lowest == highest { 1 } else { BINS };
        let edge = |index: u32| lowest * (highest / lowest).powf(f64::from(index) / f64::from(bins));
        let below =
            |index: u32| if index == bins { sorted.len() } else { sorted.partition_point(|&v| v < edge(index)) };
        let bin = |at| Bin { low: edge(at) as f32, high: edge(at + 1) as f32, count: below(at + 1) - below(at) };
        Some(Self {
            count: sorted.len(),
            mean: mean(&sorted) as f32,
            percentiles: PERCENTILES.iter().map(|&p| (p as f32, percentile(&sorted, p) as f32)).collect(),
            bins: (0..bins).map(bin).collect(),
        })
    }
}
