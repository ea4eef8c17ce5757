//! Maps hash ids to the pool. Consecutive ids get consecutive text, so a message is a few slices of the pool and no
//! prompt is ever stored, decoded or serialised.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::pool::Pool;
use crate::{Message, Trace};

/// A crowded pool may have no start at which all of a trace's openings are free.
const MAX_PLACEMENTS: u64 = 64;

/// A corpus with its text.
pub struct Prompts {
    traces: Arc<[Trace]>,
    pool: Pool,
    /// Where each trace's first id starts in the pool.
    starts: Vec<u64>,
}

impl Prompts {
    pub fn new(traces: Arc<[Trace]>, pool: Pool, seed: u64) -> Self {
        // System prompts carry no marker, so two traces whose prompts opened at the same place would share a prefix.
        let mut taken = HashSet::new();
        let starts = (traces.iter())
            .map(|trace| {
                let openings: HashSet<u64> = trace.turns().filter_map(|turn| turn.ids.first()).collect();
                let tokens = pool.tokens();
                let places = |start| openings.iter().map(move |id| (start + id * u64::from(trace.block_size)) % tokens);
                let first_choice = xxh3_64_with_seed(trace.id.as_bytes(), seed) % tokens;
                let start = (first_choice..first_choice + MAX_PLACEMENTS)
                    .find(|&start| places(start).all(|place| !taken.contains(&place)))
                    .unwrap_or(first_choice);
                taken.extend(places(start));
                start
            })
            .collect();
        Self { traces, pool, starts }
    }

    pub fn traces(&self) -> &Arc<[Trace]> {
        &self.traces
    }

    /// The text that [`Self::slices`] points into, escaped as the inside of a JSON string.
    pub fn escaped(&self) -> &[u8] {
        self.pool.escaped()
    }

    /// Calls `emit` with each slice of a message's content, in order.
    pub fn slices(&self, trace: usize, stream: usize, message: &Message, mut emit: impl FnMut(Range<u32>)) {
        let block_size = u64::from(self.traces[trace].block_size);
        let stream = &self.traces[trace].streams[stream];
        for run in stream.turns[message.turn as usize].ids.slice(message.blocks.clone()) {
            self.pool.slices(self.starts[trace] + run.first * block_size, u64::from(run.len) * block_size, &mut emit);
        }
        if message.filler_tokens > 0 {
            let key = (u64::from(message.turn) << 32 | u64::from(message.filler_tokens))
                ^ self.starts[trace].rotate_right(24);
            self.pool.slices(xxh3_64_with_seed(stream.id.as_bytes(), key), u64::from(message.filler_tokens), &mut emit);
        }
    }
}
