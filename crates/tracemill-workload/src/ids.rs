//! Hash ids kept as runs of consecutive values. A prompt of thousands of blocks is typically three or four runs.

use std::collections::BTreeMap;
use std::ops::Range;

/// `len` consecutive ids. The last one never passes `u64::MAX`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Run {
    pub first: u64,
    pub len: u32,
}

impl Run {
    fn last(self) -> u64 {
        self.first + u64::from(self.len - 1)
    }

    /// The run as indices. Only for renumbered ids, which are small.
    pub(crate) fn indices(self) -> Range<usize> {
        self.first as usize..self.first as usize + self.len as usize
    }
}

/// The ids of a prompt's blocks, in order. Runs are maximal, so equal lists have equal runs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct BlockIds {
    runs: Vec<Run>,
    len: u32,
}

impl BlockIds {
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.runs.iter().flat_map(|run| run.first..=run.last())
    }

    /// How many leading ids the two lists have in common.
    pub fn common_prefix(&self, other: &Self) -> u32 {
        let mut common = 0;
        for (ours, theirs) in self.runs.iter().zip(&other.runs) {
            if ours.first != theirs.first {
                break;
            }
            common += ours.len.min(theirs.len);
            if ours.len != theirs.len {
                break;
            }
        }
        common
    }

    pub(crate) fn first(&self) -> Option<u64> {
        self.runs.first().map(|run| run.first)
    }

    pub(crate) fn runs(&self) -> &[Run] {
        &self.runs
    }

    pub(crate) fn push(&mut self, run: Run) {
        if run.len == 0 {
            return;
        }
        self.len += run.len;
        match self.runs.last_mut() {
            Some(open) if open.last().checked_add(1) == Some(run.first) => open.len += run.len,
            _ => self.runs.push(run),
        }
    }

    /// The runs that make up the given positions of the list.
    pub(crate) fn slice(&self, positions: Range<u32>) -> impl Iterator<Item = Run> {
        let mut at = 0;
        self.runs.iter().filter_map(move |run| {
            let (from, to) = (positions.start.max(at), positions.end.min(at + run.len));
            let part = (from < to).then(|| Run { first: run.first + u64::from(from - at), len: to - from });
            at += run.len;
            part
        })
    }

    pub(crate) fn prefix(&self, len: u32) -> Self {
        let mut prefix = Self::default();
        self.slice(0..len).for_each(|run| prefix.push(run));
        prefix
    }
}

impl FromIterator<u64> for BlockIds {
    fn from_iter<I: IntoIterator<Item = u64>>(ids: I) -> Self {
        let mut list = Self::default();
        ids.into_iter().for_each(|first| list.push(Run { first, len: 1 }));
        list
    }
}

/// Numbers a trace's ids from 0 by first appearance, which turns real hashes into long runs too.
#[derive(Default)]
pub(crate) struct Renumbering {
    /// Disjoint runs of recorded ids, by their first id.
    known: BTreeMap<u64, Run>,
    distinct: u64,
    /// The last list, as recorded and renumbered. Most of the next one repeats it and needs no look-up.
    previous: (BlockIds, BlockIds),
}

impl Renumbering {
    pub(crate) fn distinct(&self) -> u64 {
        self.distinct
    }

    pub(crate) fn apply(&mut self, ids: &mut BlockIds) {
        let repeated = ids.common_prefix(&self.previous.0);
        let mut renumbered = self.previous.1.prefix(repeated);
        for mut rest in ids.slice(repeated..ids.len) {
            while rest.len > 0 {
                let part = self.renumber_start(rest);
                renumbered.push(part);
                rest = Run { first: rest.first.wrapping_add(u64::from(part.len)), len: rest.len - part.len };
            }
        }
        self.previous = (std::mem::replace(ids, renumbered.clone()), renumbered);
    }

    /// The new numbers for as much of the run's start as stays consecutive.
    fn renumber_start(&mut self, run: Run) -> Run {
        if let Some((&first, known)) = self.known.range(..=run.first).next_back()
            && run.first - first < u64::from(known.len)
        {
            let skipped = (run.first - first) as u32;
            return Run { first: known.first + u64::from(skipped), len: run.len.min(known.len - skipped) };
        }
        let next_known = self.known.range(run.first..=run.last()).next();
        let len = next_known.map_or(run.len, |(&first, _)| (first - run.first) as u32);
        let fresh = Run { first: self.distinct, len };
        self.distinct += u64::from(len);
        self.known.insert(run.first, fresh);
        fresh
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn random_list(rng: &mut impl RngExt, base: u64) -> Vec<u64> {
        (0..rng.random_range(0..4))
            .flat_map(|_| {
                let first = base + rng.random_range(0..4) * 3;
                first..=first + rng.random_range(0..6)
            })
            .collect()
    }

    #[test]
    fn runs_behave_like_plain_lists() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        for round in 0..500 {
            let base = if round % 2 == 0 { 0 } else { u64::MAX - 14 };
            let mut renumbering = Renumbering::default();
            let mut order = Vec::new();
            let mut previous = Vec::new();
            for _ in 0..6 {
                let plain = random_list(&mut rng, base);
                let mut ids: BlockIds = plain.iter().copied().collect();
                assert_eq!(ids.iter().collect::<Vec<_>>(), plain);
                let common = plain.iter().zip(&previous).take_while(|(a, b)| a == b).count();
                assert_eq!(ids.common_prefix(&previous.iter().copied().collect()) as usize, common);

                renumbering.apply(&mut ids);
                let expected = plain.iter().map(|id| {
                    if !order.contains(id) {
                        order.push(*id);
                    }
                    order.iter().position(|seen| seen == id).unwrap() as u64
                });
                assert_eq!(ids, expected.collect());
                previous = plain;
            }
        }
    }
}
