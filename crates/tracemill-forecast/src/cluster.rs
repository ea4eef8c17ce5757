//! A deployment at work: a router, and an engine for each worker.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use slab::Slab;
use tracemill_replay::agentic::Traffic;
use tracemill_schedule::{Dispatch, Phase, Slot};
use tracemill_sim::engine::{BlockRun, Engine, Event, EventKind, Request};

use crate::drive::Server;
use crate::reuse::Stack;
use crate::tally::{Flight, Tally};
use crate::{Deployment, Routing};

struct Worker {
    engine: Engine,
    stack: Stack,
    /// Its entry among the cluster's changes.
    change_ns: Option<u64>,
}

struct Open {
    dispatch: Dispatch,
    worker: usize,
    blocks: Vec<BlockRun>,
    flight: Flight,
}

pub(crate) struct Cluster<'a> {
    traffic: &'a Traffic,
    deployment: &'a Deployment,
    workers: Vec<Worker>,
    /// When each busy worker's batch changes.
    changes: BTreeSet<(u64, usize)>,
    /// By the tags that the engines know them under.
    open: Slab<Open>,
    /// When each request that is on its way reaches its worker, its place in the order of sending, and its tag.
    arrivals: BinaryHeap<Reverse<(u64, u64, usize)>>,
    sent: u64,
    returned: VecDeque<Slot>,
    /// By phase.
    tallies: [Tally; 2],
}

impl<'a> Cluster<'a> {
    /// Every request of the traffic must fit a worker's cache.
    pub(crate) fn new(traffic: &'a Traffic, deployment: &'a Deployment) -> Self {
        let worker = || Worker { engine: Engine::new(deployment.engine.clone()), stack: Stack::new(), change_ns: None };
        Self {
            traffic,
            deployment,
            workers: std::iter::repeat_with(worker).take(deployment.workers as usize).collect(),
            changes: BTreeSet::new(),
            open: Slab::new(),
            arrivals: BinaryHeap::new(),
            sent: 0,
            returned: VecDeque::new(),
            tallies: Default::default(),
        }
    }

    /// A block belongs to the stretch that holds its last token.
    fn blocks(&self, dispatch: &Dispatch) -> Vec<BlockRun> {
        let mut start = 0;
        let runs = self.traffic.stretches(dispatch).map(|stretch| {
            let end = stretch.end / self.deployment.engine.block_tokens;
            BlockRun { first: stretch.key, len: end - std::mem::replace(&mut start, end) }
        });
        runs.filter(|run| run.len > 0).collect()
    }

    fn arrive(&mut self, tag: usize, now_ns: u64) {
        let Open { worker, ref blocks, flight: Flight { prompt_tokens, output_tokens, .. }, .. } = self.open[tag];
        let request = Request { tag: tag as u64, blocks: blocks.clone(), prompt_tokens, output_tokens };
        self.workers[worker].engine.submit(request, now_ns).expect("the traces were checked against the cache");
        self.follow(worker);
    }

    /// Takes a worker's events, and notes when its next one comes.
    fn follow(&mut self, index: usize) {
        while let Some(event) = self.workers[index].engine.poll_event() {
            self.handle(event);
        }
        let worker = &mut self.workers[index];
        let change_ns = worker.engine.next_change();
        if change_ns != worker.change_ns {
            if let Some(old_ns) = std::mem::replace(&mut worker.change_ns, change_ns) {
                self.changes.remove(&(old_ns, index));
            }
            self.changes.extend(change_ns.map(|at_ns| (at_ns, index)));
        }
    }

    fn handle(&mut self, Event { tag, at_ns, kind }: Event) {
        let Open { dispatch, worker, blocks, flight } = &mut self.open[tag as usize];
        let stack = &mut self.workers[*worker].stack;
        let tally = &mut self.tallies[dispatch.phase as usize];
        match kind {
            EventKind::Admitted { cached_tokens, host_tokens } => {
                (flight.cached_tokens, flight.host_tokens) = (cached_tokens, host_tokens);
                stack.acquire(blocks, &mut tally.depths);
                tally.admit(flight, at_ns);
            }
            EventKind::FirstToken => flight.first_token_ns = at_ns,
            EventKind::Finished => {
                stack.release(blocks);
                tally.finish(flight, at_ns);
                self.returned.push_back(self.open.remove(tag as usize).dispatch.slot);
            }
        }
    }

    pub(crate) fn into_measured(mut self) -> Tally {
        std::mem::take(&mut self.tallies[Phase::Profiling as usize])
    }
}

impl Server for Cluster<'_> {
    fn send(&mut self, dispatch: Dispatch, now_ns: u64) {
        let turn = self.traffic.turn(&dispatch);
        let (prompt_tokens, output_tokens) = (turn.prompt_tokens, self.traffic.output_tokens(turn, dispatch.phase));
        let place = match self.deployment.routing {
            Routing::Affinity => dispatch.session,
            Routing::RoundRobin => self.sent,
        };
        let worker = (place % self.workers.len() as u64) as usize;
        let flight = Flight { prompt_tokens, output_tokens, sent_ns: now_ns, ..Flight::default() };
        let tag = self.open.insert(Open { dispatch, worker, blocks: self.blocks(&dispatch), flight });
        self.arrivals.push(Reverse((now_ns.saturating_add(self.deployment.delay_ns(prompt_tokens)), self.sent, tag)));
        self.sent += 1;
        self.tallies[dispatch.phase as usize].send(now_ns);
    }

    fn next_change(&self) -> Option<u64> {
        let arrival = self.arrivals.peek().map(|&Reverse((at_ns, ..))| at_ns);
        self.changes.first().map(|&(at_ns, _)| at_ns).into_iter().chain(arrival).min()
    }

    fn advance(&mut self, now_ns: u64) {
        if let Some(&(_, worker)) = self.changes.first().filter(|&&(at_ns, _)| at_ns <= now_ns) {
            self.workers[worker].engine.advance(now_ns);
            self.follow(worker);
        } else if let Some(Reverse((.., tag))) = self.arrivals.pop() {
            self.arrive(tag, now_ns);
        }
    }

    fn poll_return(&mut self) -> Option<Slot> {
        self.returned.pop_front()
    }
}
