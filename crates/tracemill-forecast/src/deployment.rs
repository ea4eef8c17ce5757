//! The workers, their speeds and the router in front of them.

use std::time::Duration;

use serde_json::{Map, Value, json};
use tracemill_replay::agentic::Traffic;
use tracemill_schedule::Phase;
use tracemill_sim::engine::EngineConfig;
use tracemill_workload::{Trace, Turn};

use crate::Error;

#[derive(Debug, Clone, PartialEq)]
pub struct Deployment {
    /// At least 1.
    pub workers: u32,
    pub routing: Routing,
    /// Each worker.
    pub engine: EngineConfig,
    pub max_model_len: u32,
    /// What passes before any request reaches its worker. It holds up no other request.
    pub delay_per_request: Duration,
    /// What each million prompt tokens add to that, cached or not.
    pub delay_per_million_tokens: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Routing {
    /// Streams take the workers in turn, and stay.
    Affinity,
    /// Requests take the workers in turn.
    RoundRobin,
}

impl Routing {
    pub const ALL: [Self; 2] = [Self::Affinity, Self::RoundRobin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Affinity => "affinity",
            Self::RoundRobin => "round-robin",
        }
    }
}

impl Deployment {
    pub(crate) fn delay_ns(&self, prompt_tokens: u32) -> u64 {
        let for_tokens = self.delay_per_million_tokens.as_nanos() * u128::from(prompt_tokens) / 1_000_000;
        (self.delay_per_request.as_nanos() + for_tokens) as u64
    }

    /// Every setting, under the name and in the unit of its flag.
    pub(crate) fn settings(&self) -> Map<String, Value> {
        let (engine, ms) = (&self.engine, |time: Duration| time.as_nanos() as f64 / 1e6);
        let Value::Object(settings) = json!({
            "workers": self.workers,
            "routing": self.routing.name(),
            "max-model-len": self.max_model_len,
            "cache-tokens": engine.cache_tokens,
            "host-cache-tokens": engine.host_cache_tokens,
            "block-tokens": engine.block_tokens,
            "max-running": engine.max_running,
            "prefill-chunk": engine.prefill_chunk_tokens,
            "prefill-rate": engine.prefill_tokens_per_second,
            "host-rate": engine.host_tokens_per_second,
            "step-ms": ms(engine.step),
            "decode-ms": ms(engine.decode_per_request),
            "context-ms": ms(engine.decode_per_million_tokens),
            "attention-ms": ms(engine.attention_per_billion_pairs),
            "request-ms": ms(self.delay_per_request),
            "tokenize-ms": ms(self.delay_per_million_tokens),
        }) else {
            unreachable!("the literal is an object")
        };
        settings
    }

    /// Refuses traces with a request that no worker could ever serve.
    pub(crate) fn check_room(&self, traffic: &Traffic) -> Result<(), Error> {
        let (cache, model) = (self.engine.usable_cache_tokens(), u64::from(self.max_model_len));
        let (limit, what, flag) = match cache < model {
            true => (cache, "a worker's cache", "--cache-tokens"),
            false => (model, "the model's context", "--max-model-len"),
        };
        let context = |turn: &Turn| {
            u64::from(turn.prompt_tokens.max(1)) + u64::from(traffic.output_tokens(turn, Phase::Profiling))
        };
        let peak = |trace: &Trace| trace.turns().map(context).max().unwrap_or(0);
        let traces = traffic.traces();
        let too_long: Vec<_> =
            traces.iter().map(|trace| (peak(trace), &trace.id)).filter(|own| own.0 > limit).collect();
        too_long.iter().max().map_or(Ok(()), |(tokens, id)| {
            Err(Error(format!(
                "{} of {} traces have a context larger than {what} of {limit} tokens, up to {tokens} in {id:?}; raise \
                 {flag}, pass --max-context-length {limit} or less, or use `tracemill traces shrink`",
                too_long.len(),
                traces.len(),
            )))
        })
    }
}
