//! Synthetic traces with the shape of the real corpus. `docs/traces.md` compares the two.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::ids::Run;
use crate::weka::{Entry, IdScope, Line, Recording, Request, Subagent, Writer};
use crate::{BlockIds, Error};

const BLOCK_SIZE: u32 = 64;
const MAIN_MODEL: &str = "synthetic-large";
const SUBAGENT_MODEL: &str = "synthetic-small";
const MAX_CONTEXT_BLOCKS: u32 = 900_000 / BLOCK_SIZE;
/// The chance, after each turn, that the agent starts subagents.
const SPAWN_CHANCE: f64 = 0.005;
/// The chance that a turn rewrites the end of its context instead of only adding to it.
const EDIT_CHANCE: f64 = 0.19;

/// A log-normal distribution whose two halves can have different widths.
struct Skewed {
    median: f64,
    sigma_below: f64,
    sigma_above: f64,
    max: f64,
}

const fn skewed(median: f64, sigma_below: f64, sigma_above: f64, max: f64) -> Skewed {
    Skewed { median, sigma_below, sigma_above, max }
}

// A log-normal's mean is its median times exp(sigma^2 / 2), and its p90 the median times exp(1.28 sigma). The first
// three follow from the real corpus's figures that way. The rest were fitted to its input lengths and block reuse.
const REQUESTS: Skewed = skewed(48.0, 1.0, 1.02, 1500.0);
const OUTPUT_TOKENS: Skewed = skewed(218.0, 0.585, 1.138, 16_000.0);
const THINK_SECONDS: Skewed = skewed(10.0, 0.9, 1.9, 7200.0);
const PREFIX_TOKENS: Skewed = skewed(17_000.0, 0.2, 0.2, 30_000.0);
const OPENING_TOKENS: Skewed = skewed(33_000.0, 0.4, 1.45, 500_000.0);
const ADDED_TOKENS: Skewed = skewed(350.0, 1.1, 1.25, 60_000.0);
const CONTEXT_LIMIT: Skewed = skewed(250_000.0, 0.5, 0.6, 850_000.0);
const SUBAGENT_REQUESTS: Skewed = skewed(7.0, 0.6, 0.6, 40.0);

/// Trace number `index` of the corpus for `seed`. It does not depend on the corpus's size.
pub fn recording(seed: u64, index: u64) -> Recording {
    let mut session = Session { rng: Pcg64::seed_from_u64(xxh3_64_with_seed(&index.to_le_bytes(), seed)), next_id: 1 };
    let prefix_blocks = session.blocks(&PREFIX_TOKENS);
    Recording {
        id: format!("synth_{seed}_{index:06}"),
        models: vec![MAIN_MODEL.to_owned(), SUBAGENT_MODEL.to_owned()],
        block_size: BLOCK_SIZE,
        hash_id_scope: IdScope::Local,
        tool_tokens: prefix_blocks * 3 / 4 * BLOCK_SIZE,
        system_tokens: (prefix_blocks - prefix_blocks * 3 / 4) * BLOCK_SIZE,
        entries: session.entries(prefix_blocks),
    }
}

/// Writes the first `count` traces of the corpus for `seed`.
pub fn write(seed: u64, count: u64, writer: &mut Writer) -> Result<(), Error> {
    (0..count).try_for_each(|index| writer.add(&Line::new(&recording(seed, index))))
}

struct Session {
    rng: Pcg64,
    next_id: u64,
}

fn to_millisecond(seconds: f64) -> f64 {
    (seconds * 1000.0).round() / 1000.0
}

impl Session {
    fn draw(&mut self, from: &Skewed) -> f64 {
        let z: f64 = self.rng.sample(StandardNormal);
        (from.median * (z * if z < 0.0 { from.sigma_below } else { from.sigma_above }).exp()).min(from.max)
    }

    fn blocks(&mut self, tokens: &Skewed) -> u32 {
        (self.draw(tokens) / f64::from(BLOCK_SIZE)).ceil() as u32
    }

    fn extend(&mut self, context: &mut BlockIds, len: u32) {
        context.push(Run { first: self.next_id, len });
        self.next_id += u64::from(len);
    }

    fn entries(&mut self, prefix_blocks: u32) -> Vec<Entry> {
        let mut left = (self.draw(&REQUESTS).round() as usize).max(2);
        let (mut context, mut subagent_prefix) = (BlockIds::default(), BlockIds::default());
        let opening = self.blocks(&OPENING_TOKENS);
        self.extend(&mut context, prefix_blocks + opening);
        self.extend(&mut subagent_prefix, prefix_blocks * 3 / 4);
        let limit = self.blocks(&CONTEXT_LIMIT).max(2 * context.len()).min(MAX_CONTEXT_BLOCKS);

        let mut entries = Vec::new();
        let (mut free_at, mut think_time) = (0.0, 0.0);
        while left > 0 {
            let request = self.request(MAIN_MODEL, &context, free_at, think_time);
            (free_at, left) = (request.end(), left - 1);
            self.grow(&mut context, request.output_tokens, prefix_blocks);
            entries.push(Entry::Request(request));
            if context.len() > limit {
                context = context.prefix(prefix_blocks);
                let summary = self.rng.random_range(limit / 16..=limit / 6);
                self.extend(&mut context, summary);
            }
            if self.rng.random_bool(SPAWN_CHANCE) {
                let spawn_at = to_millisecond(free_at + 0.5);
                for _ in 0..self.rng.random_range(1..=3) {
                    let count = (self.draw(&SUBAGENT_REQUESTS).ceil() as usize).min(left.saturating_sub(1));
                    if count > 0 {
                        let subagent = self.subagent(entries.len(), &subagent_prefix, spawn_at, count);
                        free_at = free_at.max(spawn_at + subagent.duration_ms.unwrap_or(0) as f64 / 1000.0);
                        left -= count;
                        entries.push(Entry::Subagent(subagent));
                    }
                }
            }
            think_time = to_millisecond(self.draw(&THINK_SECONDS));
        }
        entries
    }

    /// Adds the answer and the next input, sometimes after dropping the end of the context.
    fn grow(&mut self, context: &mut BlockIds, output_tokens: u32, prefix_blocks: u32) {
        let mut added = output_tokens.div_ceil(BLOCK_SIZE) + self.blocks(&ADDED_TOKENS);
        if self.rng.random_bool(EDIT_CHANCE) {
            let dropped = self.rng.random_range(0..=(context.len() - prefix_blocks) * 2 / 5);
            *context = context.prefix(context.len() - dropped);
            added += dropped;
        }
        self.extend(context, added);
    }

    fn subagent(&mut self, number: usize, prefix: &BlockIds, start: f64, count: usize) -> Subagent {
        let mut context = prefix.clone();
        let task = self.blocks(&ADDED_TOKENS);
        self.extend(&mut context, task);
        let mut requests: Vec<Request> = Vec::new();
        for _ in 0..count {
            let think_time = requests.last().map_or(0.0, |_| to_millisecond(self.draw(&THINK_SECONDS).min(60.0)));
            let request =
                self.request(SUBAGENT_MODEL, &context, requests.last().map_or(start, Request::end), think_time);
            self.grow(&mut context, request.output_tokens, prefix.len());
            requests.push(request);
        }
        Subagent {
            start,
            agent_id: format!("agent_{number:03}"),
            subagent_type: "Explore".to_owned(),
            status: "completed".to_owned(),
            duration_ms: requests.last().map(|last| ((last.end() - start) * 1000.0).round() as i64),
            models: vec![SUBAGENT_MODEL.to_owned()],
            tool_tokens: prefix.len() * BLOCK_SIZE,
            system_tokens: 0,
            requests,
        }
    }

    fn request(&mut self, model: &str, context: &BlockIds, free_at: f64, think_time: f64) -> Request {
        let output_tokens = self.draw(&OUTPUT_TOKENS).ceil() as u32;
        let api_time = self.rng.random_range(1.0..3.0) + f64::from(output_tokens) / self.rng.random_range(50.0..90.0);
        Request {
            start: to_millisecond(free_at + think_time),
            streamed: true,
            model: model.to_owned(),
            input_tokens: context.len() * BLOCK_SIZE,
            output_tokens,
            ids: context.clone(),
            api_time: Some(to_millisecond(api_time)),
            think_time: Some(think_time),
            input_types: Vec::new(),
            output_types: Vec::new(),
            stop: if self.rng.random_bool(0.85) { "tool_use" } else { "end_turn" }.to_owned(),
        }
    }
}
