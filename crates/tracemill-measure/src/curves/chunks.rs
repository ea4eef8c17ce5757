//! The two curves that step at every chunk, in memory that does not grow with the number of chunks.
//!
//! The steps of a small run are kept as they are. Past a limit they go onto a grid, each cell of which holds the
//! curve's average over that cell. This keeps every integral and lowers the peaks.

use rustc_hash::FxHashMap;

use super::fixed::Fixed;
use crate::sample::Sample;

/// 3 MB of steps.
const MAX_EXACT_STEPS: usize = 1 << 17;
const FINEST_CELL_NS: u64 = 1_000_000;
const PAGE_CELLS: usize = 1024;
/// 128 MB, which holds 2.3 hours at 1 ms. A longer phase doubles its cells as often as it must.
const MAX_PAGES: usize = 8192;

/// A change of the decode rate and of the generated tokens in flight.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Change {
    pub(super) rate: Fixed,
    pub(super) tokens: Fixed,
}

type Page = Box<[Change; PAGE_CELLS]>;

struct Grid {
    cell_ns: u64,
    pages: FxHashMap<u64, Page>,
}

impl Grid {
    /// Shares the change between its cell and the next, by how much of its cell is still to come.
    fn add(&mut self, at_ns: u64, change: Change) {
        let cell = at_ns / self.cell_ns;
        let passed = (at_ns % self.cell_ns) as f64 / self.cell_ns as f64;
        let later = Change { rate: change.rate.times(passed), tokens: change.tokens.times(passed) };
        self.add_to_cell(cell, Change { rate: change.rate - later.rate, tokens: change.tokens - later.tokens });
        self.add_to_cell(cell + 1, later);
    }

    fn add_to_cell(&mut self, cell: u64, change: Change) {
        let page = self.pages.entry(cell / PAGE_CELLS as u64).or_insert_with(|| Box::new([Change::default(); _]));
        let slot = &mut page[cell as usize % PAGE_CELLS];
        slot.rate += change.rate;
        slot.tokens += change.tokens;
    }

    fn coarsen(&mut self) {
        let fine = std::mem::replace(self, Self { cell_ns: self.cell_ns * 2, pages: FxHashMap::default() });
        for (number, page) in fine.pages {
            for (cell, &change) in (number * PAGE_CELLS as u64..).zip(page.iter()) {
                if change != Change::default() {
                    self.add(cell.saturating_mul(fine.cell_ns), change);
                }
            }
        }
    }
}

pub(crate) struct ChunkCurves {
    exact: Vec<(u64, Change)>,
    grid: Grid,
}

impl Default for ChunkCurves {
    fn default() -> Self {
        Self { exact: Vec::new(), grid: Grid { cell_ns: FINEST_CELL_NS, pages: FxHashMap::default() } }
    }
}

impl ChunkCurves {
    /// Adds a successful request.
    pub(crate) fn add(&mut self, sample: &Sample, chunks_ns: &[u64]) {
        let Some(output) = sample.output_tokens.float().filter(|&tokens| tokens >= 1.0 && chunks_ns.len() >= 2) else {
            return;
        };
        let nonzero_gaps = chunks_ns.windows(2).filter(|pair| pair[1] > pair[0]).count();
        let tokens_per_gap = (output - 1.0) / nonzero_gaps as f64;
        let tokens_per_chunk = (output - 1.0) / (chunks_ns.len() - 1) as f64;
        let mut level = Change::default();
        for (index, &at_ns) in chunks_ns.iter().enumerate() {
            let gap_ns = chunks_ns.get(index + 1).map_or(0, |next_ns| next_ns.saturating_sub(at_ns));
            let rate = Fixed::per_second(tokens_per_gap, gap_ns);
            let tokens = Fixed::new(1.0 + tokens_per_chunk * index as f64);
            self.push(at_ns, Change { rate: rate - level.rate, tokens: tokens - level.tokens });
            level = Change { rate, tokens };
        }
        self.push(sample.end_ns(), Change { rate: -level.rate, tokens: -level.tokens });
    }

    fn push(&mut self, at_ns: u64, change: Change) {
        if self.grid.pages.is_empty() && self.exact.len() < MAX_EXACT_STEPS {
            return self.exact.push((at_ns, change));
        }
        for (at_ns, change) in std::mem::take(&mut self.exact).into_iter().chain([(at_ns, change)]) {
            self.grid.add(at_ns, change);
            if self.grid.pages.len() > MAX_PAGES {
                self.grid.coarsen();
            }
        }
    }

    pub(super) fn into_steps(mut self) -> ChunkSteps {
        if self.grid.pages.is_empty() {
            self.exact.sort_unstable_by_key(|&(at_ns, _)| at_ns);
            return ChunkSteps::Exact(self.exact);
        }
        let mut pages: Vec<_> = self.grid.pages.into_iter().collect();
        pages.sort_unstable_by_key(|&(number, _)| number);
        ChunkSteps::Gridded { cell_ns: self.grid.cell_ns, pages }
    }
}

/// The changes in order of time.
pub(super) enum ChunkSteps {
    Exact(Vec<(u64, Change)>),
    Gridded { cell_ns: u64, pages: Vec<(u64, Page)> },
}

impl ChunkSteps {
    pub(super) fn get(&self, index: usize) -> Option<(u64, Change)> {
        match self {
            Self::Exact(steps) => steps.get(index).copied(),
            Self::Gridded { cell_ns, pages } => {
                let ((number, page), offset) = (pages.get(index / PAGE_CELLS)?, index % PAGE_CELLS);
                Some(((number * PAGE_CELLS as u64 + offset as u64).saturating_mul(*cell_ns), page[offset]))
            }
        }
    }

    pub(super) fn cell_ns(&self) -> Option<u64> {
        match self {
            Self::Exact(_) => None,
            Self::Gridded { cell_ns, .. } => Some(*cell_ns),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_coarser_grid_keeps_the_integral_and_returns_to_zero() {
        let mut curves = ChunkCurves::default();
        let rate = Fixed::new(100.0);
        // A rate of 100 from 1.25 ms to 3 s, which crosses two pages.
        curves.grid.add(1_250_000, Change { rate, ..Change::default() });
        curves.grid.add(3_000_000_000, Change { rate: -rate, ..Change::default() });
        (0..3).for_each(|_| curves.grid.coarsen());
        let steps = curves.into_steps();
        assert_eq!(steps.cell_ns(), Some(8_000_000));
        let (mut level, mut integral) = (Fixed::default(), 0.0);
        for (_, change) in (0..).map_while(|index| steps.get(index)) {
            level += change.rate;
            integral += level.float() * 0.008;
        }
        assert_eq!(level, Fixed::default());
        assert!((integral - 299.875).abs() < 1e-6, "{integral}");
    }
}
