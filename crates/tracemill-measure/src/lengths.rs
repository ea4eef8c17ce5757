//! The doubts about token counts that a replay and a fixed-length load have in common.

use serde::Serialize;

use crate::run::Warning;

/// How much the first chunk's tokens may lower the median time per token without a warning.
const FIRST_CHUNK_TOLERANCE: f64 = 0.05;

/// No engine decodes one request faster: 20,000 tokens a second.
const FASTEST_TOKEN_MS: f64 = 0.05;
/// A shorter output can be one step of a speculating engine.
const TOKENS_OF_A_STREAM: u32 = 16;

/// Ample for what a chat template, with its system prompt, and a cache-bust marker add to a prompt.
pub const TEMPLATE_TOKENS: u64 = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CountedBy {
    Server,
    Client,
}

/// The tokens of some prompts.
pub struct PromptTokens {
    pub built: u64,
    /// What a server may add to those of its own accord.
    pub may_be_added: u64,
    pub by_server: u64,
    pub rates_use: CountedBy,
}

impl PromptTokens {
    /// A warning if the two counts differ by more than the share `tolerance`.
    pub fn mismatch(&self, tolerance: f64, advice: &str) -> Option<Warning> {
        let (built, server) = (self.built as f64, self.by_server as f64);
        let expected = built * (1.0 - tolerance)..=built * (1.0 + tolerance) + self.may_be_added as f64;
        let whose = if self.rates_use == CountedBy::Server { "server's" } else { "client's" };
        let message = format!(
            "the server counts {:.2} prompt tokens for each that the client built, so the load is not the stated one, \
             and the rates use the {whose} count; {advice}",
            server / built
        );
        (built > 0.0 && !expected.contains(&server)).then(|| Warning::new("token_count_mismatch", message))
    }
}

pub fn short_outputs(count: u64, outputs: u64, advice: &str) -> Warning {
    let message =
        format!("{count} of {outputs} outputs stopped short of their limit, which lightens the load; {advice}");
    Warning::new("output_below_limit", message)
}

pub fn long_outputs(count: u64, outputs: u64, advice: &str) -> Warning {
    let message = format!("{count} of {outputs} outputs ran past their limit, which adds to the load; {advice}");
    Warning::new("output_above_limit", message)
}

/// The time per token if the first chunk holds as many tokens as the others, and not one. `decode_ms` is the time from
/// the first chunk to the last.
pub fn even_chunk_ms(decode_ms: f64, tokens: u32, chunks: u32) -> Option<f64> {
    let tokens = f64::from(tokens);
    let later_tokens = tokens - (tokens / f64::from(chunks)).max(1.0);
    (later_tokens > 0.0).then(|| decode_ms / later_tokens)
}

/// A warning if the median of [`even_chunk_ms`], which is in the result as `field`, is well above that of `metric`.
pub fn multi_token_chunks(metric: &str, usual_ms: f64, field: &str, even_ms: f64) -> Option<Warning> {
    let message = format!(
        "{metric} assumes one token in the first chunk, and this server's chunks hold more; with even chunks the median \
         is {even_ms:.2} ms, not {usual_ms:.2} ms, so compare {field}"
    );
    (even_ms > usual_ms * (1.0 + FIRST_CHUNK_TOLERANCE)).then(|| Warning::new("multi_token_chunks", message))
}

/// A warning if over a tenth of the outputs came all at once. Each is its time from the first chunk to the last, and
/// its tokens.
pub fn not_streamed(outputs: impl Iterator<Item = (f64, u32)>) -> Option<Warning> {
    let (mut long, mut at_once) = (0u64, 0u64);
    for (decode_ms, tokens) in outputs.filter(|&(_, tokens)| tokens >= TOKENS_OF_A_STREAM) {
        long += 1;
        at_once += u64::from(decode_ms < f64::from(tokens) * FASTEST_TOKEN_MS);
    }
    let message = format!(
        "{at_once} of {long} longer outputs arrived all at once, so their time to the first token is too high and their \
         time per token too low; turn off buffering in any proxy, or send the load to the server itself"
    );
    (at_once * 10 > long).then(|| Warning::new("not_streamed", message))
}
