//! A server on which no request slows another. What the lanes send to it is the load that they offer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tracemill_replay::agentic::Traffic;
use tracemill_schedule::{Dispatch, Slot};
use tracemill_sim::engine::Work;

use crate::Deployment;
use crate::drive::Server;

/// Each request gets a worker to itself, which holds all that the trace has sent before.
pub(crate) struct Uncontended<'a> {
    traffic: &'a Traffic,
    deployment: &'a Deployment,
    ends: BinaryHeap<Reverse<(u64, Slot)>>,
    returned: Option<Slot>,
}

impl<'a> Uncontended<'a> {
    pub(crate) fn new(traffic: &'a Traffic, deployment: &'a Deployment) -> Self {
        Self { traffic, deployment, ends: BinaryHeap::new(), returned: None }
    }

    fn latency_ns(&self, dispatch: &Dispatch) -> u64 {
        let (engine, turn) = (&self.deployment.engine, self.traffic.turn(dispatch));
        let block_size = self.traffic.traces()[dispatch.trace as usize].block_size;
        let prompt_tokens = turn.prompt_tokens.max(1);
        let cached_tokens = turn.hit_blocks.saturating_mul(block_size).min(prompt_tokens - 1);
        let mut prefill = Work::default();
        prefill.prefill(cached_tokens, prompt_tokens - cached_tokens);
        let decode = Work { decoding_requests: 1, decoding_prompt_tokens: prompt_tokens.into(), ..Work::default() };
        let steps = [
            (prefill, 1),
            (Work::default(), (prefill.prefill_tokens - 1) / engine.prefill_chunk_tokens),
            (decode, self.traffic.output_tokens(turn, dispatch.phase) - 1),
        ];
        let times = steps.map(|(work, count)| engine.step_ns(work).saturating_mul(count.into()));
        times.into_iter().fold(self.deployment.delay_ns(prompt_tokens), u64::saturating_add)
    }
}

impl Server for Uncontended<'_> {
    fn send(&mut self, dispatch: Dispatch, now_ns: u64) {
        self.ends.push(Reverse((now_ns.saturating_add(self.latency_ns(&dispatch)), dispatch.slot)));
    }

    fn next_change(&self) -> Option<u64> {
        self.ends.peek().map(|&Reverse((at_ns, _))| at_ns)
    }

    fn advance(&mut self, _now_ns: u64) {
        self.returned = self.ends.pop().map(|Reverse((_, slot))| slot);
    }

    fn poll_return(&mut self) -> Option<Slot> {
        self.returned.take()
    }
}
