//! Finds the costs, none below 0, that explain the measured intervals with the least relative error.
//!
//! Intervals also hold waits that the equations do not know of, so the squares are reweighted until such outliers count
//! for little. With seven unknowns, the bound at 0 is met by trying every subset of them.

use tracemill_measure::stats::percentile;

use super::speed::{PerSpeed, Speed};

const SPEEDS: usize = Speed::ALL.len();
const REWEIGHTINGS: usize = 12;
/// Turns a median absolute error into a standard deviation.
const NORMAL_SCALE: f64 = 1.4826;
/// Cauchy's weight halves at this many standard deviations, which loses 5% of the efficiency on normal errors.
const OUTLIER_DEVIATIONS: f64 = 2.385;
/// No equation is more exact than this, since each takes means over its interval.
const LEAST_DEVIATION: f64 = 0.01;
/// The share of a speed's squared work that the speeds before it must leave unexplained: a variation of about 4%.
const LEAST_INDEPENDENCE: f64 = 0.002;
const LEAST_EQUATIONS: usize = 10;
/// Stalls only add time. Far too much of it comes from a given speed, for which the measured ones must not pay.
const LEAST_BALANCE: f64 = 0.95;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Interval {
    FirstToken,
    Decode,
}

pub(super) struct Equation {
    pub(super) interval: Interval,
    pub(super) work: PerSpeed,
    pub(super) seconds: f64,
}

impl Equation {
    fn predicted(&self, costs: &PerSpeed) -> f64 {
        self.work.iter().zip(costs).map(|(work, cost)| work * cost).sum()
    }
}

/// The errors of one kind of interval as shares of the measured time, without sign, in rising order.
pub(super) fn errors(equations: &[Equation], interval: Interval, costs: &PerSpeed) -> Vec<f64> {
    let of_kind = equations.iter().filter(|equation| equation.interval == interval);
    let mut errors: Vec<_> = of_kind.map(|own| (own.predicted(costs) / own.seconds - 1.0).abs()).collect();
    errors.sort_unstable_by(f64::total_cmp);
    errors
}

/// The normal equations of weighted least squares.
#[derive(Default)]
struct Normal {
    products: [PerSpeed; SPEEDS],
    targets: PerSpeed,
}

impl Normal {
    fn add(&mut self, work: &PerSpeed, seconds: f64, weight: f64) {
        for ((products, target), own) in self.products.iter_mut().zip(&mut self.targets).zip(work) {
            products.iter_mut().zip(work).for_each(|(product, other)| *product += weight * own * other);
            *target += weight * own * seconds;
        }
    }

    /// Gauss-Jordan elimination over some of the unknowns. The rest are 0. `None` if they are not independent.
    fn solve(&self, unknowns: &[usize], mut targets: PerSpeed) -> Option<PerSpeed> {
        let mut rows = self.products;
        for &pivot in unknowns {
            let (pivot_row, pivot_target) = (rows[pivot], targets[pivot]);
            if pivot_row[pivot] <= self.products[pivot][pivot] * 1e-12 {
                return None;
            }
            for &row in unknowns.iter().filter(|&&row| row != pivot) {
                let factor = rows[row][pivot] / pivot_row[pivot];
                rows[row].iter_mut().zip(pivot_row).for_each(|(own, other)| *own -= factor * other);
                targets[row] -= factor * pivot_target;
            }
        }
        Some(std::array::from_fn(|at| if unknowns.contains(&at) { targets[at] / rows[at][at] } else { 0.0 }))
    }

    /// The variance of one of the unknowns, if the weights are those of the errors.
    fn variance(&self, unknowns: &[usize], unknown: usize) -> Option<f64> {
        Some(self.solve(unknowns, std::array::from_fn(|at| f64::from(at == unknown)))?[unknown])
    }

    fn best_without_negatives(&self, unknowns: &[usize]) -> PerSpeed {
        let subsets = (0..1usize << unknowns.len()).map(|mask| {
            let chosen = unknowns.iter().enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
            chosen.map(|(_, &unknown)| unknown).collect::<Vec<_>>()
        });
        let explained = |costs: &PerSpeed| costs.iter().zip(self.targets).map(|(cost, own)| cost * own).sum::<f64>();
        let solutions = subsets.filter_map(|subset| self.solve(&subset, self.targets));
        let allowed = solutions.filter(|costs| costs.iter().all(|&cost| cost >= 0.0));
        allowed.max_by(|a, b| explained(a).total_cmp(&explained(b))).unwrap_or_default()
    }
}

/// Those of the wanted speeds that the equations can tell from each other.
pub(super) fn identifiable(equations: &[Equation], wanted: impl Iterator<Item = Speed>) -> Vec<Speed> {
    let mut found: Vec<Speed> = Vec::new();
    for speed in wanted {
        // The steps of a prefill are only guessed, so they must not be what tells the costs of decoding apart.
        let is_of_decoding = matches!(speed, Speed::Step | Speed::Decode | Speed::Context);
        let (mut normal, mut informative, at) = (Normal::default(), 0, speed as usize);
        for equation in equations.iter().filter(|own| !is_of_decoding || own.interval == Interval::Decode) {
            normal.add(&equation.work, 0.0, equation.seconds.powi(-2));
            informative += usize::from(equation.work[at] > 0.0);
        }
        let earlier = found.iter().map(|&own| own as usize).filter(|&own| normal.products[own][own] > 0.0);
        let variance = normal.variance(&earlier.chain([at]).collect::<Vec<_>>(), at);
        let is_independent = variance.is_some_and(|own| own * normal.products[at][at] * LEAST_INDEPENDENCE <= 1.0);
        found.extend((is_independent && informative >= LEAST_EQUATIONS).then_some(speed));
    }
    found
}

/// The costs, of which all but the unknown ones are as in `known`, and the standard errors of the unknown ones.
pub(super) fn solve(equations: &[Equation], unknown: &[Speed], mut known: PerSpeed) -> (PerSpeed, PerSpeed) {
    let unknowns: Vec<usize> = unknown.iter().map(|&speed| speed as usize).collect();
    unknowns.iter().for_each(|&at| known[at] = 0.0);
    let (mut costs, mut normal) = (known, Normal::default());
    for round in 0..=REWEIGHTINGS {
        let deviations = [Interval::FirstToken, Interval::Decode].map(|interval| {
            let errors = errors(equations, interval, &costs);
            if errors.is_empty() { 1.0 } else { (percentile(&errors, 50.0) * NORMAL_SCALE).max(LEAST_DEVIATION) }
        });
        normal = Normal::default();
        for equation in equations {
            let (measured, predicted) = (equation.seconds, equation.predicted(&costs));
            // Errors that are relative to the measured time alone would favour the intervals that came out short.
            let scale = (measured + predicted) / 2.0 * deviations[equation.interval as usize];
            let weight = match round {
                0 => measured.powi(-2),
                _ => 1.0 / (scale.powi(2) + ((measured - predicted) / OUTLIER_DEVIATIONS).powi(2)),
            };
            normal.add(&equation.work, measured - equation.predicted(&known), weight);
        }
        let found = normal.best_without_negatives(&unknowns);
        costs = std::array::from_fn(|at| known[at] + found[at]);
    }
    (costs, std::array::from_fn(|at| normal.variance(&unknowns, at).unwrap_or_default().sqrt()))
}

/// The factor on the costs of some speeds with which the decode times add up to those measured. An outlier among them
/// is time that the engine really took, and throughput depends on the sum.
pub(super) fn balance(equations: &[Equation], speeds: &[Speed], costs: &PerSpeed) -> f64 {
    let (mut missed, mut adjustable) = (0.0, 0.0);
    for equation in equations.iter().filter(|equation| equation.interval == Interval::Decode) {
        missed += equation.seconds - equation.predicted(costs);
        adjustable += speeds.iter().map(|&speed| equation.work[speed as usize] * costs[speed as usize]).sum::<f64>();
    }
    if adjustable > 0.0 { (1.0 + missed / adjustable).max(LEAST_BALANCE) } else { 1.0 }
}
