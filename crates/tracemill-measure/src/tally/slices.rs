//! The chunk gaps of each time slice, which are reduced to their statistics once its last request has ended.

use std::collections::BTreeMap;

use super::durations::{DurationCounts, gaps_ns};
use crate::figures::Figures;

/// A request holds open the slices from its release to this much later, since its start is known only at its end.
const MAX_LATENESS_NS: u64 = 5_000_000_000;
/// It also holds those up to this much earlier, since the clocks of the tasks in a merged journal differ.
const MAX_SKEW_NS: u64 = 1_000_000_000;
/// How many chunk times may wait for the grid's origin: 16 MB.
const MAX_WAITING_CHUNKS: usize = 1 << 21;

/// The edges of the time slices.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SliceGrid {
    origin_ns: u64,
    pub(crate) width_ns: u64,
}

impl SliceGrid {
    /// The start of the slice that holds this moment.
    pub(crate) fn start_of(&self, at_ns: u64) -> u64 {
        let offset = (i128::from(at_ns) - i128::from(self.origin_ns)).rem_euclid(i128::from(self.width_ns));
        at_ns.saturating_sub(offset as u64)
    }
}

pub(crate) struct SliceGaps {
    width_ns: u64,
    /// Its origin is the earliest start of a record, which is known only when the first requests have ended.
    grid: Option<SliceGrid>,
    earliest_start_ns: Option<u64>,
    /// Starts and chunk times that wait for the grid.
    waiting: Vec<(u64, Vec<u64>)>,
    waiting_chunks: usize,
    /// Both by the start of the slice.
    open: BTreeMap<u64, DurationCounts>,
    closed: BTreeMap<u64, Option<Figures>>,
}

impl SliceGaps {
    pub(super) fn new(width_ns: u64) -> Self {
        let (waiting, open, closed) = Default::default();
        Self { width_ns, grid: None, earliest_start_ns: None, waiting, waiting_chunks: 0, open, closed }
    }

    /// Adds a record. Only a success brings chunks.
    pub(super) fn add(&mut self, start_ns: u64, chunks_ns: &[u64]) {
        self.earliest_start_ns = Some(self.earliest_start_ns.unwrap_or(start_ns).min(start_ns));
        if chunks_ns.len() < 2 {
            return;
        }
        let Some(grid) = self.grid else {
            self.waiting_chunks += chunks_ns.len();
            return self.waiting.push((start_ns, chunks_ns.to_vec()));
        };
        let slice_ns = grid.start_of(start_ns);
        match self.closed.get_mut(&slice_ns) {
            // The request left too late for its slice. No figure is better than one that lacks it.
            Some(figures) => *figures = None,
            None => {
                let counts = self.open.entry(slice_ns).or_default();
                gaps_ns(chunks_ns).for_each(|gap_ns| counts.add(gap_ns));
            }
        }
    }

    /// Closes the slices in which nothing can start any more. `released_ns` holds the release times of the requests
    /// in flight, in rising order, and no later request starts before `now_ns`.
    pub(super) fn close_finished(&mut self, released_ns: &[u64], now_ns: u64) {
        let Some(earliest_ns) = self.earliest_start_ns else { return };
        let soonest_ns = released_ns.first().copied().unwrap_or(now_ns);
        // If one of the first requests hangs, its release stands in for its start.
        if earliest_ns <= soonest_ns || self.waiting_chunks > MAX_WAITING_CHUNKS {
            self.settle(earliest_ns.min(soonest_ns));
        }
        let width_ns = self.width_ns;
        let is_finished = |&start_ns: &u64, _: &mut DurationCounts| {
            let end_ns = start_ns.saturating_add(width_ns).saturating_add(MAX_SKEW_NS);
            let holder = released_ns.partition_point(|&at_ns| at_ns.saturating_add(MAX_LATENESS_NS) < start_ns);
            end_ns <= now_ns && released_ns.get(holder).is_none_or(|&at_ns| at_ns >= end_ns)
        };
        let finished = self.open.extract_if(.., is_finished);
        self.closed.extend(finished.map(|(start_ns, mut counts)| (start_ns, counts.figures())));
    }

    fn settle(&mut self, origin_ns: u64) -> SliceGrid {
        let grid = *self.grid.get_or_insert(SliceGrid { origin_ns, width_ns: self.width_ns });
        for (start_ns, chunks_ns) in std::mem::take(&mut self.waiting) {
            self.add(start_ns, &chunks_ns);
        }
        grid
    }

    /// The grid and the gap statistics by the start of their slice, unless there was no record.
    pub(crate) fn finish(mut self) -> Option<(SliceGrid, BTreeMap<u64, Option<Figures>>)> {
        let grid = self.settle(self.earliest_start_ns?);
        self.closed.extend(self.open.into_iter().map(|(start_ns, mut counts)| (start_ns, counts.figures())));
        Some((grid, self.closed))
    }
}
