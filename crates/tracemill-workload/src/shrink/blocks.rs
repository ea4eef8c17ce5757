//! Replaces stretches of old blocks by new, coarser ones.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::ids::Run;
use crate::{BlockIds, Source, Trace};

/// Absorbs rounding where a product or quotient is meant to be whole.
const ROUNDING: f64 = 1e-9;

/// Gives two prompts the same new id exactly when they agree up to the end of its stretch.
pub(super) struct Merger<'a> {
    old_per_new: f64,
    /// The old blocks of the first stretch. All turns that shared anything with the turn before still share this one.
    first_stretch: u32,
    futures: BTreeMap<Source, &'a BlockIds>,
    /// The new id for a predecessor and the old blocks that follow it.
    ids: FxHashMap<(u64, Vec<Run>), u64>,
}

impl<'a> Merger<'a> {
    pub(super) fn new(trace: &'a Trace, old_per_new: f64) -> Self {
        let pairs = trace.streams.iter().flat_map(|stream| stream.turns.windows(2));
        let shared = pairs.map(|pair| pair[0].ids.common_prefix(&pair[1].ids)).filter(|&blocks| blocks > 0);
        let first_stretch = shared.min().unwrap_or(u32::MAX);
        Self { old_per_new, first_stretch, futures: futures(trace), ids: FxHashMap::default() }
    }

    /// How many new blocks lie wholly within so many old ones.
    pub(super) fn blocks_within(&self, old_blocks: u32) -> u32 {
        (f64::from(old_blocks) / self.old_per_new + ROUNDING) as u32
    }

    /// The new ids for the first `old_blocks` of a request, rounded up. `old` is numbered as in the trace.
    pub(super) fn merge(&mut self, source: Source, old: &BlockIds, old_blocks: u32) -> BlockIds {
        let old = self.futures.get(&source).copied().unwrap_or(old);
        let (mut previous, mut from) = (0, 0);
        (1..=(f64::from(old_blocks) / self.old_per_new - ROUNDING).ceil() as u32)
            .map(|block| {
                let to = ((f64::from(block) * self.old_per_new - ROUNDING).ceil() as u32).min(old.len());
                let to = if block == 1 { to.min(self.first_stretch) } else { to };
                let fresh = self.ids.len() as u64 + 1;
                previous = *self.ids.entry((previous, old.slice(from..to).collect())).or_insert(fresh);
                from = to;
                previous
            })
            .collect()
    }
}

/// For each request, the longest prompt that its stream grows it into.
///
/// A prompt usually ends inside one of the new blocks. Completing that block from the stream's own future keeps the
/// prompt a prefix of its next turn without making it one of any other stream.
fn futures(trace: &Trace) -> BTreeMap<Source, &BlockIds> {
    let mut futures = BTreeMap::new();
    for stream in &trace.streams {
        let mut longest: Option<&BlockIds> = None;
        for turn in stream.turns.iter().rev().filter(|turn| !turn.ids.is_empty()) {
            longest = longest.filter(|later| turn.ids.common_prefix(later) == turn.ids.len());
            futures.insert(turn.source, *longest.get_or_insert(&turn.ids));
        }
    }
    futures
}
