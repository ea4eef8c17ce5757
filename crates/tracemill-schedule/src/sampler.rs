use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::Sampling;

/// Supplies traces to all lanes, without end.
pub(crate) struct Sampler {
    sampling: Sampling,
    order: Vec<u32>,
    next: usize,
    rng: Pcg64,
}

impl Sampler {
    pub(crate) fn new(sampling: Sampling, traces: usize, seed: u64) -> Self {
        Self { sampling, order: (0..traces as u32).collect(), next: 0, rng: Pcg64::seed_from_u64(seed) }
    }

    pub(crate) fn skip(&mut self, draws: u32) {
        (0..draws).for_each(|_| _ = self.next_trace());
    }

    pub(crate) fn next_trace(&mut self) -> u32 {
        match self.sampling {
            Sampling::Random => self.next = self.rng.random_range(0..self.order.len()),
            Sampling::Shuffle if self.next == 0 => self.order.shuffle(&mut self.rng),
            Sampling::Shuffle | Sampling::Sequential => {}
        }
        let trace = self.order[self.next];
        self.next = (self.next + 1) % self.order.len();
        trace
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_passes(sampling: Sampling) -> [Vec<u32>; 2] {
        let mut sampler = Sampler::new(sampling, 20, 7);
        [(); 2].map(|()| (0..20).map(|_| sampler.next_trace()).collect())
    }

    #[test]
    fn strategies_differ_in_order_and_replacement() {
        let all: Vec<u32> = (0..20).collect();
        let sorted = |mut pass: Vec<u32>| {
            pass.sort();
            pass
        };
        assert_eq!(two_passes(Sampling::Sequential), [all.clone(), all.clone()]);
        let [first, second] = two_passes(Sampling::Shuffle);
        assert_ne!(first, second);
        assert_eq!([sorted(first), sorted(second)], [all.clone(), all.clone()]);
        assert_ne!(two_passes(Sampling::Random).map(sorted), [all.clone(), all]);
    }
}
