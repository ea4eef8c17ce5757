//! The engine model written the plain way, one step and one block at a time, and seeded runs that compare the two.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tracemill_sim::engine::{BlockRun, Engine, EngineConfig, Event, EventKind, Load, Request, Work};

struct Sequence {
    request: Request,
    keys: Vec<u64>,
    private_blocks: usize,
    hit_blocks: usize,
    computed: u32,
    generated: u32,
    prefill_in_step: u32,
    cancelled: bool,
}

#[derive(Default)]
struct Block {
    pins: u32,
    released: u64,
}

#[derive(Default)]
struct Plain {
    config: EngineConfig,
    /// Each block, by all the keys up to its own.
    blocks: BTreeMap<Vec<u64>, Block>,
    /// The blocks on the host, most recent first.
    host: Vec<Vec<u64>>,
    releases: u64,
    waiting: VecDeque<Request>,
    running: Vec<Sequence>,
    step_end: Option<u64>,
    events: Vec<Event>,
    evictions: usize,
    waits_for_room: usize,
    dropped_uncomputed: usize,
    host_hits: usize,
}

impl Plain {
    fn submit(&mut self, request: Request, now: u64) {
        self.waiting.push_back(request);
        if self.step_end.is_none() {
            self.start_step(now);
        }
    }

    fn cancel(&mut self, tag: u64) {
        self.waiting.retain(|request| request.tag != tag);
        self.running.iter_mut().for_each(|sequence| sequence.cancelled |= sequence.request.tag == tag);
    }

    fn advance(&mut self, now: u64) {
        while let Some(end) = self.step_end.filter(|&end| end <= now) {
            self.end_step(end);
            self.start_step(end);
        }
    }

    fn private_blocks(&self) -> usize {
        self.running.iter().map(|sequence| sequence.private_blocks).sum()
    }

    fn pinned_blocks(&self) -> usize {
        self.private_blocks() + self.blocks.values().filter(|block| block.pins > 0).count()
    }

    fn load(&self) -> Load {
        let pinned_tokens = self.pinned_blocks() as u64 * u64::from(self.config.block_tokens);
        Load { running: self.running.len(), waiting: self.waiting.len(), pinned_tokens }
    }

    fn start_step(&mut self, now: u64) {
        let mut budget = self.config.prefill_chunk_tokens;
        let (mut at, mut work) = (0, Work::default());
        while at < self.running.len() || (budget > 0 && self.admit(now, &mut work)) {
            let sequence = &mut self.running[at];
            sequence.prefill_in_step = budget.min(sequence.request.prompt_tokens - sequence.computed);
            budget -= sequence.prefill_in_step;
            work.prefill(sequence.computed, sequence.prefill_in_step);
            at += 1;
        }
        let decoding = || self.running.iter().filter(|sequence| sequence.generated > 0);
        work.decoding_requests = decoding().count();
        work.decoding_prompt_tokens = decoding().map(|sequence| u64::from(sequence.request.prompt_tokens)).sum();
        let step_ns = self.config.step_ns(work);
        self.step_end = (!self.running.is_empty()).then_some(now + step_ns);
    }

    fn admit(&mut self, at_ns: u64, work: &mut Work) -> bool {
        let has_place = self.running.len() < self.config.max_running as usize;
        let Some(request) = self.waiting.front().filter(|_| has_place).cloned() else { return false };
        let size = self.config.block_tokens;
        let capacity = (self.config.cache_tokens / u64::from(size)) as usize;
        let keys = request.blocks.iter().flat_map(|run| (0..run.len).map(|at| run.first.wrapping_add(at.into())));
        let keys: Vec<u64> = keys.take((request.prompt_tokens / size) as usize).collect();
        let found = || (1..=keys.len()).map_while(|len| self.blocks.get(&keys[..len]));
        let (hit_blocks, shared) = (found().count(), found().filter(|block| block.pins > 0).count());
        let all_blocks = (request.prompt_tokens + request.output_tokens).div_ceil(size) as usize;
        if self.pinned_blocks() + all_blocks - shared > capacity {
            self.waits_for_room += 1;
            return false;
        }
        self.waiting.pop_front();
        (1..=keys.len()).for_each(|len| self.blocks.entry(keys[..len].to_vec()).or_default().pins += 1);
        let host_blocks = (1..=keys.len()).take_while(|&len| self.host.iter().any(|held| *held == keys[..len])).count();
        let [on_gpu, cached_tokens] = [hit_blocks, hit_blocks.max(host_blocks)].map(|blocks| {
            let tokens = blocks as u32 * size;
            if tokens == request.prompt_tokens { tokens - size } else { tokens }
        });
        let host_tokens = cached_tokens - on_gpu;
        work.loaded_tokens += u64::from(host_tokens);
        self.host_hits += usize::from(host_tokens > 0);
        self.events.push(Event { tag: request.tag, at_ns, kind: EventKind::Admitted { cached_tokens, host_tokens } });
        self.running.push(Sequence {
            request,
            private_blocks: all_blocks - keys.len(),
            keys,
            hit_blocks,
            computed: cached_tokens,
            generated: 0,
            prefill_in_step: 0,
            cancelled: false,
        });
        while self.blocks.len() + self.private_blocks() > capacity {
            let unpinned = self.blocks.iter().filter(|(_, block)| block.pins == 0);
            let oldest = unpinned.min_by_key(|(keys, block)| (block.released, Reverse(keys.len()))).unwrap().0.clone();
            self.blocks.remove(&oldest);
            self.evictions += 1;
        }
        true
    }

    fn end_step(&mut self, at_ns: u64) {
        for sequence in &mut self.running {
            sequence.computed += sequence.prefill_in_step;
            sequence.generated += u32::from(sequence.computed == sequence.request.prompt_tokens);
            if sequence.generated == 1 && !sequence.cancelled {
                self.events.push(Event { tag: sequence.request.tag, at_ns, kind: EventKind::FirstToken });
            }
        }
        let mut leaving: Vec<_> = self.running.extract_if(.., |sequence| sequence.cancelled).collect();
        leaving.extend(self.running.extract_if(.., |sequence| sequence.generated == sequence.request.output_tokens));
        for sequence in leaving {
            self.releases += 1;
            let valid = sequence.hit_blocks.max((sequence.computed / self.config.block_tokens) as usize);
            for len in 1..=sequence.keys.len() {
                let block = self.blocks.get_mut(&sequence.keys[..len]).unwrap();
                *block = Block { pins: block.pins - 1, released: self.releases };
                if len > valid {
                    self.blocks.remove(&sequence.keys[..len]);
                    self.dropped_uncomputed += 1;
                }
            }
            for len in (1..=valid.min(sequence.keys.len())).rev() {
                self.host.retain(|held| *held != sequence.keys[..len]);
                self.host.insert(0, sequence.keys[..len].to_vec());
            }
            self.host.truncate((self.config.host_cache_tokens / u64::from(self.config.block_tokens)) as usize);
            if !sequence.cancelled {
                self.events.push(Event { tag: sequence.request.tag, at_ns, kind: EventKind::Finished });
            }
        }
    }
}

/// A prefix of an earlier prompt, cut into runs anywhere, and then some new blocks.
fn random_request(rng: &mut Pcg64, tag: u64, block_tokens: u32, earlier: &mut Vec<Vec<u64>>) -> Request {
    let mut keys = earlier.choose(rng).cloned().unwrap_or_default();
    keys.truncate(rng.random_range(0..16));
    for _ in 0..rng.random_range(0..3) {
        let next = keys.last().filter(|_| rng.random()).map(|key: &u64| key.wrapping_add(1));
        let first = next.unwrap_or_else(|| rng.random_range(0..12u64).wrapping_sub(4));
        keys.extend((0..rng.random_range(1..4)).map(|at| first.wrapping_add(at)));
    }
    let mut blocks: Vec<BlockRun> = Vec::new();
    for &key in &keys {
        match blocks.last_mut() {
            Some(run) if run.first.wrapping_add(run.len.into()) == key && rng.random_bool(0.8) => run.len += 1,
            _ => blocks.push(BlockRun { first: key, len: 1 }),
        }
    }
    let prompt_tokens = (keys.len() as u32 * block_tokens + rng.random_range(0..6)).saturating_sub(2).max(1);
    earlier.push(keys);
    Request { tag, blocks, prompt_tokens, output_tokens: *[1, 2, 5, 17].choose(rng).unwrap() }
}

#[test]
fn spans_and_runs_give_what_steps_and_blocks_give() {
    let mut reached = [0; 4];
    for seed in 0..500 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let block_tokens = rng.random_range(1..5);
        let config = EngineConfig {
            cache_tokens: u64::from(block_tokens) * rng.random_range(42..90) + 1,
            host_cache_tokens: u64::from(block_tokens) * *[0, 10, 100, 200].choose(rng).unwrap(),
            block_tokens,
            max_running: rng.random_range(1..8),
            prefill_chunk_tokens: *[1, 5, 16, 1000].choose(rng).unwrap(),
            prefill_tokens_per_second: 1e9,
            host_tokens_per_second: 2e9,
            step: Duration::from_nanos(rng.random_range(0..10)),
            decode_per_request: Duration::from_nanos(rng.random_range(0..3)),
            decode_per_million_tokens: Duration::from_micros(50),
            attention_per_billion_pairs: Duration::from_millis(*[0, 20].choose(rng).unwrap()),
        };
        let (mut engine, mut plain) = (Engine::new(config.clone()), Plain { config, ..Plain::default() });
        let (mut now, mut earlier, mut tickets) = (0, Vec::new(), Vec::new());
        let longest_pause = *[10, 100, 400].choose(rng).unwrap();
        for round in 0..=80 {
            now += if round == 80 { 1_000_000 } else { rng.random_range(0..longest_pause) };
            let next_change = engine.next_change();
            plain.advance(now);
            assert!(plain.events.iter().all(|event| Some(event.at_ns) >= next_change), "seed {seed}");
            if round == 80 || rng.random_bool(0.2) {
                engine.advance(now);
            } else if rng.random_bool(0.2) && !tickets.is_empty() {
                let newest_running = plain.running.last().filter(|_| rng.random_bool(0.7));
                let recent = tickets.len().saturating_sub(rng.random_range(1..6));
                let tag = newest_running.map_or(recent, |sequence| sequence.request.tag as usize);
                engine.cancel(tickets[tag], now);
                plain.cancel(tag as u64);
            } else {
                let request = random_request(rng, tickets.len() as u64, block_tokens, &mut earlier);
                tickets.push(engine.submit(request.clone(), now).unwrap());
                plain.submit(request, now);
            }
            let events: Vec<_> = std::iter::from_fn(|| engine.poll_event()).collect();
            assert_eq!(events, std::mem::take(&mut plain.events), "seed {seed}, round {round}");
            assert_eq!((engine.load(), engine.next_step()), (plain.load(), plain.step_end), "seed {seed}");
            let decoding = plain.running.iter().filter(|sequence| sequence.generated > 0 && !sequence.cancelled);
            let progress: BTreeMap<_, _> =
                decoding.map(|sequence| (sequence.request.tag, sequence.generated)).collect();
            assert_eq!(engine.progress().collect::<BTreeMap<_, _>>(), progress, "seed {seed}");
        }
        assert_eq!(engine.load(), Load::default(), "seed {seed}");
        let counts = [plain.evictions, plain.waits_for_room, plain.dropped_uncomputed, plain.host_hits];
        reached = std::array::from_fn(|at| reached[at] + counts[at]);
    }
    assert!(
        reached.iter().all(|&count| count > 500),
        "too few evictions, waits, cancelled prefills or loads: {reached:?}"
    );
}
