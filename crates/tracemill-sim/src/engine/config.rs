//! An engine's sizes and speeds, and what a step costs.

use std::time::Duration;

/// One worker. The defaults are round figures of the order of a large model on one node.
#[derive(Debug, Clone, PartialEq)]
pub struct EngineConfig {
    pub cache_tokens: u64,
    /// A second cache, which gets a copy of every prompt that leaves the batch.
    pub host_cache_tokens: u64,
    pub block_tokens: u32,
    pub max_running: u32,
    /// The most prompt tokens that one step computes.
    pub prefill_chunk_tokens: u32,
    pub prefill_tokens_per_second: f64,
    /// How fast tokens come back from the host's cache.
    pub host_tokens_per_second: f64,
    /// What every step costs.
    pub step: Duration,
    /// What a step costs for each request that it decodes.
    pub decode_per_request: Duration,
    /// What a step costs for each million prompt tokens of the requests that it decodes.
    pub decode_per_million_tokens: Duration,
    /// What a step costs for each billion of its [`attended_pairs`].
    pub attention_per_billion_pairs: Duration,
}

impl Default for EngineConfig {
    fn default() -> Self {
        Self {
            cache_tokens: 8_000_000,
            host_cache_tokens: 0,
            block_tokens: 64,
            max_running: 256,
            prefill_chunk_tokens: 8192,
            prefill_tokens_per_second: 100_000.0,
            host_tokens_per_second: 1_000_000.0,
            step: Duration::from_millis(8),
            decode_per_request: Duration::from_micros(100),
            decode_per_million_tokens: Duration::from_millis(1),
            attention_per_billion_pairs: Duration::ZERO,
        }
    }
}

/// What one step does.
#[derive(Debug, Clone, Copy, Default)]
pub struct Work {
    pub prefill_tokens: u32,
    pub attended_pairs: f64,
    /// Copied from the host's cache.
    pub loaded_tokens: u64,
    pub decoding_requests: usize,
    pub decoding_prompt_tokens: u64,
}

impl Work {
    /// Adds a prompt's `tokens` that follow `known_tokens`.
    pub fn prefill(&mut self, known_tokens: u32, tokens: u32) {
        self.prefill_tokens += tokens;
        self.attended_pairs += attended_pairs(known_tokens.into(), tokens.into());
    }
}

/// The pairs of a computed token and a token before it, when `tokens` follow `known_tokens`.
pub fn attended_pairs(known_tokens: f64, tokens: f64) -> f64 {
    tokens * (known_tokens + tokens / 2.0)
}

impl EngineConfig {
    /// The cache's size in whole blocks, as tokens.
    pub fn usable_cache_tokens(&self) -> u64 {
        self.cache_tokens - self.cache_tokens % u64::from(self.block_tokens.max(1))
    }

    /// The length of a step, which is never 0.
    pub fn step_ns(&self, work: Work) -> u64 {
        let seconds = self.step.as_secs_f64()
            + self.decode_per_request.as_secs_f64() * work.decoding_requests as f64
            + self.decode_per_million_tokens.as_secs_f64() * work.decoding_prompt_tokens as f64 / 1e6
            + f64::from(work.prefill_tokens) / self.prefill_tokens_per_second
            + self.attention_per_billion_pairs.as_secs_f64() * work.attended_pairs / 1e9
            + work.loaded_tokens as f64 / self.host_tokens_per_second;
        ((seconds * 1e9).round() as u64).max(1)
    }
}
