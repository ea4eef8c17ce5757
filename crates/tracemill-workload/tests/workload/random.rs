//! Small, tangled traces that reach the corners of the rules: ties, forks, cuts, missing ids and odd times.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use crate::support::trace_json;

struct Maker {
    rng: Pcg64,
    /// Every prompt so far, for later ones to extend, repeat or fork from.
    prompts: Vec<Vec<u64>>,
    next_id: u64,
    /// Multiplies the number of blocks.
    scale: usize,
}

pub(crate) fn trace(seed: u64) -> Value {
    let mut rng = Pcg64::seed_from_u64(seed);
    let scale = if rng.random_bool(0.15) { 60 } else { 1 };
    let mut maker = Maker { rng, prompts: Vec::new(), next_id: 1, scale };
    let mut trace = trace_json(&format!("random_{seed}"), maker.list(0.0, true));
    trace["tool_tokens"] = maker.pick(&[0, 0, 40, 64]).into();
    trace["system_tokens"] = maker.pick(&[0, 0, 0, 60]).into();
    trace
}

impl Maker {
    fn pick<T: Copy>(&mut self, values: &[T]) -> T {
        *values.choose(&mut self.rng).expect("there are values")
    }

    fn list(&mut self, mut now: f64, is_top_level: bool) -> Vec<Value> {
        let mut list = Vec::new();
        for number in 0..self.rng.random_range(if is_top_level { 1..24 } else { 0..8 }) {
            now += self.pick(&[0.0, 0.0, 0.1, 0.5, 1.0, 1.0, 1.0, 2.0, 2.3, 5.0, 5.0, 9.0, 4000.0]);
            let is_subagent = is_top_level && self.rng.random_bool(0.12);
            list.push(if is_subagent { self.subagent(now, number) } else { self.request(now) });
        }
        if self.rng.random_bool(0.15) {
            let from = self.rng.random_range(0..=list.len());
            let to = list.len().min(from + 4);
            list[from..to].shuffle(&mut self.rng);
        }
        list
    }

    fn subagent(&mut self, start: f64, number: u32) -> Value {
        let origin = self.pick(&[0.0, start]);
        json!({
            "t": start, "type": "subagent", "subagent_type": "Explore", "status": "completed", "models": [],
            "agent_id": format!("agent_{}", if self.rng.random_bool(0.03) { 99 } else { number }),
            "duration_ms": self.pick(&[None, None, Some(-5), Some(0), Some(1000), Some(2500), Some(20_000)]),
            "tool_tokens": self.pick(&[0, 0, 64, 100]),
            "requests": self.list(origin, false),
        })
    }

    fn ids(&mut self) -> Vec<u64> {
        let age = self.pick(&[1, 1, 1, 1, 2, 2, 3, 5, 100]);
        let mut ids = self.prompts.iter().rev().nth(age - 1).cloned().unwrap_or_default();
        if self.rng.random_bool(0.4) {
            ids.truncate(self.rng.random_range(0..=ids.len()).max(self.pick(&[0, 2, 2, 2])));
        }
        let added = if ids.is_empty() { self.pick(&[0, 2, 2, 3, 5, 6]) } else { self.pick(&[0, 1, 1, 2, 3, 6]) };
        for _ in 0..added * self.scale {
            self.next_id += 1;
            ids.push(if self.rng.random_bool(0.02) { self.rng.random_range(0..self.next_id) } else { self.next_id });
        }
        self.prompts.push(ids.clone());
        ids
    }

    fn request(&mut self, start: f64) -> Value {
        let ids = self.ids();
        let surplus = self.pick(&[0, 0, 0, 0, 0, 0, 1, 30, 63, 200, -20, -130]);
        let input_types: [&[&str]; 4] = [&[], &[], &["text"], &["text", "tool_result"]];
        json!({
            "t": start, "type": self.pick(&["n", "s"]),
            "model": self.pick(&["big", "big", "big", "big", "big", "big", "big", "big", "small", "other"]),
            "in": (ids.len() as i64 * 64 + surplus).max(0),
            "out": self.pick(&[0, 1, 64, 65, 130, 500, 5000]),
            "hash_ids": ids,
            "api_time": self.pick(&[None, Some(-1.0), Some(0.0), Some(0.4), Some(1.0), Some(1.0), Some(2.3), Some(8.0)]),
            "think_time": self.pick(&[None, Some(0.0), Some(0.7), Some(30.0)]),
            "input_types": self.pick(&input_types),
            "stop": self.pick(&["", "tool_use", "tool_use", "end_turn"]),
        })
    }
}
