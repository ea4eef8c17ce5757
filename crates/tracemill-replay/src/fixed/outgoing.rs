//! A request on its way: a few bytes of its own around slices of the shared text.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use tracemill_wire::{Payload, Reuse};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::prompts::{PLACEHOLDER, Prompts};
use super::settings::Dialect;
use crate::loops::Order;

/// What the requests of one phase are made of.
pub(super) struct Batch {
    pub(super) prompts: Arc<Prompts>,
    pub(super) head: Vec<u8>,
    pub(super) dialect: Dialect,
    /// Each request names one of these, chosen by the seed.
    pub(super) models: Vec<String>,
    pub(super) seed: u32,
    pub(super) reuse: Reuse,
    /// How many requests have left. An interrupted phase may have more waiting for their loop.
    pub(super) sent: AtomicU32,
}

pub(super) struct Outgoing {
    batch: Arc<Batch>,
    /// The prompt's number in the plan.
    pub(super) index: usize,
    /// When it was due and had a slot. Any later start is the client's delay.
    pub(super) ready_ns: u64,
    front: Vec<u8>,
    slices: Vec<Range<usize>>,
    back: Vec<u8>,
}

impl Outgoing {
    pub(super) fn new(batch: &Arc<Batch>, index: usize, ready_ns: u64) -> Self {
        Self { batch: Arc::clone(batch), index, ready_ns, front: Vec::new(), slices: Vec::new(), back: Vec::new() }
    }
}

impl Order for Outgoing {
    fn prepare(&mut self) -> (usize, Reuse) {
        let Batch { prompts, head, dialect, models, seed, reuse, sent } = &*self.batch;
        let choice = xxh3_64_with_seed(&(self.index as u64).to_le_bytes(), u64::from(*seed)) % models.len() as u64;
        let output_tokens = prompts.plan.requests[self.index].output_tokens;
        let body = dialect.body(&models[choice as usize], PLACEHOLDER, output_tokens).to_string();
        // The model's name comes before the prompt, so the last placeholder is the right one whatever the name holds.
        let (before, after) = body.rsplit_once(PLACEHOLDER).unwrap_or_default();
        self.slices = prompts.slices(self.index);
        let length = before.len() + self.slices.iter().map(Range::len).sum::<usize>() + after.len();
        self.front = [head, format!("Content-Length: {length}\r\n\r\n{before}").as_bytes()].concat();
        self.back = after.into();
        sent.fetch_add(1, Ordering::Relaxed);
        (0, *reuse)
    }
}

impl Payload for Outgoing {
    fn part(&self, index: usize) -> Option<&[u8]> {
        let Some(slice) = index.checked_sub(1) else { return Some(&self.front) };
        let text = self.slices.get(slice).map(|range| &self.batch.prompts.escaped()[range.clone()]);
        text.or((slice == self.slices.len()).then_some(&self.back))
    }
}
