//! Walks through a phase from one change to the next, without ever holding a curve in memory.

use super::chunks::{ChunkCurves, ChunkSteps};
use super::fixed::Fixed;
use crate::sample::Sample;

/// The sums over all requests at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Levels {
    pub(super) open: i32,
    pub(super) prefilling: i32,
    pub(super) decoding: i32,
    pub(super) prefill_rate: Fixed,
    /// The decode rate with each output spread evenly, and as its chunks came.
    pub(super) even_decode_rate: Fixed,
    pub(super) chunk_rate: Fixed,
    pub(super) tokens: Fixed,
}

/// All changes of a phase, as four lists that are each in order of time.
pub(crate) struct Timeline<'a> {
    samples: &'a [Sample],
    /// Times, each with the index of its sample.
    first_tokens: Vec<(u64, usize)>,
    ends: Vec<(u64, usize)>,
    chunks: ChunkSteps,
}

impl<'a> Timeline<'a> {
    /// The samples must be sorted by their start.
    pub(crate) fn new(samples: &'a [Sample], chunks: ChunkCurves) -> Self {
        let in_order = |time: fn(&Sample) -> Option<u64>| {
            let mut times = Vec::with_capacity(samples.len());
            times.extend(samples.iter().enumerate().filter_map(|(index, sample)| Some((time(sample)?, index))));
            times.sort_unstable_by_key(|&(at_ns, _)| at_ns);
            times
        };
        let (first_tokens, ends) =
            rayon::join(|| in_order(Sample::first_token_at_ns), || in_order(|sample| Some(sample.end_ns())));
        Self { samples, first_tokens, ends, chunks: chunks.into_steps() }
    }

    /// The width of the grid of the curves that are built from chunks, unless they are exact.
    pub(crate) fn grid_ns(&self) -> Option<u64> {
        self.chunks.cell_ns()
    }

    pub(crate) fn cursor(&self, at_ns: u64) -> Cursor<'_> {
        let levels = Levels::default();
        let mut cursor = Cursor { timeline: self, now_ns: 0, levels, start: 0, first_token: 0, end: 0, chunk: 0 };
        cursor.advance(at_ns);
        cursor
    }
}

/// A moment of the timeline, with the place of the next change in each list.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    timeline: &'a Timeline<'a>,
    now_ns: u64,
    levels: Levels,
    start: usize,
    first_token: usize,
    end: usize,
    chunk: usize,
}

impl Cursor<'_> {
    /// Applies every change up to and including `to_ns`, and returns the time of the next one.
    pub(crate) fn advance(&mut self, to_ns: u64) -> u64 {
        let Timeline { samples, first_tokens, ends, chunks } = self.timeline;
        let levels = &mut self.levels;
        let mut next_ns = u64::MAX;
        let mut is_due = |at_ns: u64| {
            if at_ns > to_ns {
                next_ns = next_ns.min(at_ns);
            }
            at_ns <= to_ns
        };
        while let Some(sample) = samples.get(self.start).filter(|sample| is_due(sample.start_ns)) {
            levels.open += 1;
            levels.prefilling += i32::from(sample.first_token_ns.get().is_some());
            levels.prefill_rate += prefill_rate(sample);
            levels.tokens += held_input(sample);
            self.start += 1;
        }
        while let Some(&(_, index)) = first_tokens.get(self.first_token).filter(|&&(at_ns, _)| is_due(at_ns)) {
            levels.prefilling -= 1;
            levels.decoding += 1;
            levels.prefill_rate += -prefill_rate(&samples[index]);
            levels.even_decode_rate += even_decode_rate(&samples[index]);
            self.first_token += 1;
        }
        while let Some(&(_, index)) = ends.get(self.end).filter(|&&(at_ns, _)| is_due(at_ns)) {
            levels.open -= 1;
            levels.decoding -= i32::from(samples[index].first_token_ns.get().is_some());
            levels.even_decode_rate += -even_decode_rate(&samples[index]);
            levels.tokens += -held_input(&samples[index]);
            self.end += 1;
        }
        while let Some((_, change)) = chunks.get(self.chunk).filter(|&(at_ns, _)| is_due(at_ns)) {
            levels.chunk_rate += change.rate;
            levels.tokens += change.tokens;
            self.chunk += 1;
        }
        self.now_ns = to_ns;
        next_ns
    }

    /// The levels from here to `end_ns`, each with the time for which it holds.
    pub(super) fn segments(&self, end_ns: u64) -> impl Iterator<Item = (u64, Levels)> {
        let mut cursor = self.clone();
        let mut from_ns = self.now_ns;
        std::iter::from_fn(move || {
            (from_ns < end_ns).then(|| {
                let to_ns = cursor.advance(from_ns).min(end_ns);
                (to_ns - std::mem::replace(&mut from_ns, to_ns), cursor.levels)
            })
        })
    }
}

fn prefill_rate(sample: &Sample) -> Fixed {
    Fixed::per_second(sample.input_tokens.float().unwrap_or(0.0), sample.first_token_ns.get().unwrap_or(0))
}

fn even_decode_rate(sample: &Sample) -> Fixed {
    let decode_ns = sample.first_token_ns.get().map_or(0, |first_token_ns| sample.span_ns - first_token_ns);
    Fixed::per_second(sample.tokens_after_first().unwrap_or(0.0), decode_ns)
}

fn held_input(sample: &Sample) -> Fixed {
    Fixed::new(sample.first_token_ns.get().and(sample.input_tokens.float()).unwrap_or(0.0))
}
