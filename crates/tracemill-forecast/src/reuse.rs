//! The hits of least-recently-used caches of every size, from one pass.
//!
//! Such a cache holds the top of a stack, so a block hits in every cache that is larger than its depth. The blocks of
//! running requests are uppermost, since they cannot be evicted. Those that a request releases go below them together,
//! and stay neighbours until a later prompt takes the first of them away. So a run of blocks has a run of depths, and is
//! handled as one.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tracemill_sim::engine::BlockRun;

/// Sizes lie 9% apart.
const SIZES_PER_DOUBLING: f64 = 8.0;
const SMALLEST_SIZE: f64 = 16.0;

/// Blocks of a run that were released together.
struct Piece {
    /// Counted from the run's first block.
    end: u32,
    release: usize,
}

/// The blocks whose keys count up from one key. The leading ones may be pinned.
#[derive(Default)]
struct Run {
    /// How many blocks each running request holds, in rising order.
    pins: Vec<u32>,
    /// The rest, from the end of the run backwards.
    pieces: Vec<Piece>,
}

impl Run {
    fn pinned(&self) -> u32 {
        self.pins.last().copied().unwrap_or(0)
    }
}

/// Two prompts that share a block must have it in runs with the same first key.
pub(crate) struct Stack {
    runs: FxHashMap<u64, Run>,
    /// For each release, counted from 1, the blocks of all releases up to it.
    placed: Vec<u64>,
    /// A Fenwick tree, which counts the blocks of each release that have been pinned again.
    moved: Vec<u64>,
    distinct: u64,
}

impl Stack {
    pub(crate) fn new() -> Self {
        Self { runs: FxHashMap::default(), placed: vec![0], moved: vec![0], distinct: 0 }
    }

    /// Pins a prompt, and notes where its blocks were found.
    pub(crate) fn acquire(&mut self, prompt: &[BlockRun], depths: &mut Depths) {
        for &BlockRun { first, len } in prompt {
            let run = self.runs.entry(first).or_default();
            let mut start = run.pinned().min(len);
            depths.pinned += u64::from(start);
            while start < len
                && let Some(&Piece { end, release }) = run.pieces.last()
            {
                let blocks = u64::from(end.min(len) - start);
                let depth = self.distinct - (self.placed[release] - moved_until(&self.moved, release));
                depths.add(depth..depth + blocks);
                let mut node = release;
                while let Some(moved) = self.moved.get_mut(node) {
                    *moved += blocks;
                    node += 1 << node.trailing_zeros();
                }
                run.pieces.pop_if(|_| end <= len);
                start = end.min(len);
            }
            self.distinct += u64::from(len - start);
            run.pins.insert(run.pins.partition_point(|&pin| pin <= len), len);
        }
    }

    /// Unpins a prompt that was acquired.
    pub(crate) fn release(&mut self, prompt: &[BlockRun]) {
        let release = self.placed.len();
        let mut placed = self.placed[release - 1];
        for &BlockRun { first, len } in prompt {
            let run = self.runs.entry(first).or_default();
            run.pins.remove(run.pins.partition_point(|&pin| pin <= len) - 1);
            if let freed @ 1.. = len.saturating_sub(run.pinned()) {
                placed += u64::from(freed);
                run.pieces.push(Piece { end: len, release });
            }
        }
        self.placed.push(placed);
        self.moved.push(moved_until(&self.moved, release - 1) - moved_until(&self.moved, release & (release - 1)));
    }
}

fn moved_until(moved: &[u64], mut release: usize) -> u64 {
    let mut blocks = 0;
    while release > 0 {
        blocks += moved[release];
        release &= release - 1;
    }
    blocks
}

/// The blocks that were found, by their depth.
#[derive(Default)]
pub(crate) struct Depths {
    /// These hit whatever the size.
    pinned: u64,
    /// Each size of cache in blocks, with the hits that it has beyond those of the size before.
    sizes: Vec<(u64, u64)>,
}

impl Depths {
    fn add(&mut self, mut depths: Range<u64>) {
        while self.sizes.last().is_none_or(|&(size, _)| size < depths.end) {
            let size = SMALLEST_SIZE * (self.sizes.len() as f64 / SIZES_PER_DOUBLING).exp2();
            self.sizes.push((size.round() as u64, 0));
        }
        let first = self.sizes.partition_point(|&(size, _)| size <= depths.start);
        for (size, hits) in &mut self.sizes[first..] {
            let end = depths.end.min(*size);
            *hits += end - std::mem::replace(&mut depths.start, end);
            if depths.is_empty() {
                break;
            }
        }
    }

    /// Sizes in blocks with their hits, up to the first that misses nothing.
    pub(crate) fn curve(&self) -> impl Iterator<Item = (u64, u64)> {
        let sizes = if self.sizes.is_empty() { &[(SMALLEST_SIZE as u64, 0)][..] } else { &self.sizes };
        sizes.iter().scan(self.pinned, |total, &(size, hits)| {
            *total += hits;
            Some((size, *total))
        })
    }

    /// The size in blocks that has this share of all possible hits, interpolated between the curve's.
    pub(crate) fn size_for(&self, share: f64) -> f64 {
        let wanted = share * self.curve().last().map_or(0.0, |(_, hits)| hits as f64);
        let mut below = (0.0, 0.0);
        for (size, hits) in self.curve().map(|(size, hits)| (size as f64, hits as f64)) {
            if hits >= wanted && hits > 0.0 {
                return below.0 + (size - below.0) * (wanted - below.1) / (hits - below.1);
            }
            below = (size, hits);
        }
        0.0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, VecDeque};

    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Each prompt is cut from an earlier one or lengthens its last run, and may go on with a run of its own.
    fn random_prompts(seed: u64) -> Vec<Vec<BlockRun>> {
        let (rng, mut prompts) = (&mut rand_pcg::Pcg64::seed_from_u64(seed), Vec::<Vec<BlockRun>>::new());
        for number in 0..60 {
            let mut prompt = prompts.choose(rng).cloned().unwrap_or_default();
            prompt.truncate(rng.random_range(0..5));
            prompt.last_mut().into_iter().for_each(|run| run.len = rng.random_range(1..run.len + 5));
            prompt.extend(rng.random_bool(0.5).then(|| BlockRun { first: number << 16, len: rng.random_range(1..12) }));
            prompts.push(prompt);
        }
        prompts
    }

    /// Whether each step acquires or releases, and which prompt.
    fn random_steps(seed: u64, prompts: usize) -> Vec<(bool, usize)> {
        let (rng, mut running, mut steps) = (&mut rand_pcg::Pcg64::seed_from_u64(seed), Vec::new(), Vec::new());
        for prompt in 0..prompts {
            running.push(prompt);
            steps.push((true, prompt));
            while running.len() > rng.random_range(0..=seed as usize % 5) {
                steps.push((false, running.swap_remove(rng.random_range(0..running.len()))));
            }
        }
        steps
    }

    fn plain_hits(prompts: &[Vec<BlockRun>], steps: &[(bool, usize)], size: u64) -> u64 {
        let (mut pins, mut released, mut hits) = (HashMap::new(), VecDeque::new(), 0);
        for &(acquires, prompt) in steps {
            let keys: Vec<_> =
                prompts[prompt].iter().flat_map(|run| run.first..run.first + u64::from(run.len)).collect();
            if acquires {
                hits += keys.iter().take_while(|key| pins.contains_key(*key) || released.contains(*key)).count() as u64;
                released.retain(|key| !keys.contains(key));
            }
            for &key in keys.iter().rev() {
                *pins.entry(key).or_insert(0) += if acquires { 1 } else { -1 };
                if pins[&key] == 0 {
                    pins.remove(&key);
                    released.push_front(key);
                }
            }
            released.truncate((size as usize).saturating_sub(pins.len()));
        }
        hits
    }

    #[test]
    fn one_pass_gives_the_hits_of_a_plain_cache_of_each_size() {
        for seed in 0..10 {
            let (prompts, mut stack, mut depths) = (random_prompts(seed), Stack::new(), Depths::default());
            let steps = random_steps(seed, prompts.len());
            for &(acquires, prompt) in &steps {
                match acquires {
                    true => stack.acquire(&prompts[prompt], &mut depths),
                    false => stack.release(&prompts[prompt]),
                }
            }
            let curve: Vec<_> = depths.curve().collect();
            assert!(curve.len() > 16, "seed {seed}: the sizes span too little");
            for &(size, hits) in &curve {
                assert_eq!(hits, plain_hits(&prompts, &steps, size), "seed {seed}, {size} blocks");
            }
            assert_eq!(curve[curve.len() - 1].1, plain_hits(&prompts, &steps, u64::MAX));
        }
    }

    #[test]
    fn the_size_for_a_share_is_interpolated() {
        let mut depths = Depths::default();
        assert_eq!(depths.size_for(0.5), 0.0);
        depths.add(0..1000);
        assert_eq!(depths.size_for(0.5), 500.0);
    }
}
