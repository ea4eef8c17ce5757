//! The draws of NumPy's legacy generator, which NumPy has frozen, so that a seed gives upstream's load.

use rand_mt::Mt;

pub(super) struct RandomState {
    bits: Mt,
    /// The polar method makes two normal values at a time.
    spare_normal: Option<f64>,
}

impl RandomState {
    pub(super) fn new(seed: u32) -> Self {
        Self { bits: Mt::new(seed), spare_normal: None }
    }

    /// `randint(low, high + 1, count)`: masked rejection, which draws nothing when there is no choice.
    pub(super) fn integers(&mut self, low: u32, high: u32, count: u32) -> Vec<u32> {
        let Some(mask) = u32::MAX.checked_shr((high - low).leading_zeros()) else { return vec![low; count as usize] };
        let draws = std::iter::repeat_with(|| self.bits.next_u32() & mask);
        draws.filter(|&draw| draw <= high - low).map(|draw| low + draw).take(count as usize).collect()
    }

    /// `gamma(shape)`, with a scale of 1.
    pub(super) fn gamma(&mut self, shape: f64) -> f64 {
        if shape == 1.0 {
            return self.exponential();
        }
        loop {
            if let Some(value) = if shape < 1.0 { self.try_small_gamma(shape) } else { self.try_large_gamma(shape) } {
                return value;
            }
        }
    }

    /// Rejection from a Weibull-like envelope: Devroye, Non-Uniform Random Variate Generation, chapter 9.
    fn try_small_gamma(&mut self, shape: f64) -> Option<f64> {
        let (uniform, limit) = (self.uniform(), self.exponential());
        let tail = if uniform <= 1.0 - shape { None } else { Some(-((1.0 - uniform) / shape).ln()) };
        let value = tail.map_or(uniform, |tail| 1.0 - shape + shape * tail).powf(1.0 / shape);
        (value <= limit + tail.unwrap_or(0.0)).then_some(value)
    }

    /// Marsaglia and Tsang, "A simple method for generating gamma variables".
    fn try_large_gamma(&mut self, shape: f64) -> Option<f64> {
        let (d, x) = (shape - 1.0 / 3.0, self.normal());
        let v = Some(1.0 + x / (9.0 * d).sqrt()).filter(|&root| root > 0.0)?.powi(3);
        let u = self.uniform();
        (u < 1.0 - 0.0331 * x.powi(4) || u.ln() < 0.5 * x * x + d * (1.0 - v + v.ln())).then_some(d * v)
    }

    fn uniform(&mut self) -> f64 {
        let (high, low) = (u64::from(self.bits.next_u32() >> 5), u64::from(self.bits.next_u32() >> 6));
        (high << 26 | low) as f64 / (1u64 << 53) as f64
    }

    fn exponential(&mut self) -> f64 {
        -(1.0 - self.uniform()).ln()
    }

    fn normal(&mut self) -> f64 {
        if let Some(spare) = self.spare_normal.take() {
            return spare;
        }
        loop {
            let [x, y] = [(); 2].map(|()| 2.0 * self.uniform() - 1.0);
            let square = x * x + y * y;
            if 0.0 < square && square < 1.0 {
                let factor = (-2.0 * square.ln() / square).sqrt();
                self.spare_normal = Some(factor * x);
                return factor * y;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are those of NumPy 2.4 after `seed(7)`: draws 0, 1 and 999 of `gamma(shape, 0.5)`.
    #[test]
    fn draws_equal_those_of_numpy() {
        for (shape, expected) in [
            (0.3, [0.03200631232762767, 0.006239099877549275, 0.00034491353354548066]),
            (1.0, [0.2884909320782579, 0.6427092634104054, 0.3734353008218775]),
            (4.0, [3.974924880694802, 1.4224369457012755, 0.7900214366086792]),
        ] {
            let mut state = RandomState::new(7);
            assert_eq!(state.integers(0, 50_256, 2), [49_689, 10_742]);
            assert_eq!(state.integers(5, 5, 2), [5, 5]);
            let draws: Vec<f64> = (0..1000).map(|_| 0.5 * state.gamma(shape)).collect();
            for (draw, expected) in [draws[0], draws[1], draws[999]].into_iter().zip(expected) {
                assert!((draw / expected - 1.0).abs() < 1e-12, "shape {shape}: {draw} is not {expected}");
            }
        }
    }
}
