//! Whether the token counts behind the rates can be believed.

use serde::Serialize;

use crate::figures::{Figures, Stat, sorted};
use crate::run::Warning;
use crate::sample::Sample;
use crate::tally::PromptTally;

/// A chat template and a cache-bust marker add to each prompt. This is ample for both.
const TEMPLATE_TOKENS: f64 = 128.0;
const PROMPT_TOLERANCE: f64 = 0.10;
/// The share of outputs that may miss their limit before the load counts as changed.
const MISMATCH_TOLERANCE: f64 = 0.01;
/// How much the first chunk's tokens may lower the median time per token without a warning.
const FIRST_CHUNK_TOLERANCE: f64 = 0.05;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CountedBy {
    Server,
    Client,
}

/// Over the successful requests.
#[derive(Debug, Clone, Serialize)]
pub struct TokenAudit {
    /// Whose counts every length and rate uses.
    pub counted_by: CountedBy,
    pub requests_without_usage: u64,
    /// The prompts that the server gave a length for: as they were built, and as it counted them.
    pub built_prompt_tokens: u64,
    pub server_prompt_tokens: u64,
    pub outputs_below_limit: u64,
    pub outputs_above_limit: u64,
    pub tokens_per_chunk: Option<f64>,
    /// The time per token if the first chunk holds as many tokens as the others, and not one.
    pub even_chunk_inter_token_latency_ms: Option<Figures>,
    #[serde(skip)]
    requests: u64,
}

impl TokenAudit {
    pub(crate) fn of(samples: &[Sample], prompts: &PromptTally) -> Self {
        let successes = || samples.iter().filter(|sample| sample.succeeded);
        let requests = successes().count() as u64;
        let mismatches = successes().filter(|sample| sample.misses_output_limit() == Some(true));
        let (below, above) =
            mismatches.filter_map(Sample::output_excess).fold((0, 0), |(below, above), (excess, _)| {
                if excess < 0.0 { (below + 1, above) } else { (below, above + 1) }
            });
        let counted = successes().filter_map(|sample| Some((sample.output_tokens.float()?, f64::from(sample.chunks))));
        let (tokens, chunks) = counted.fold((0.0, 0.0), |sums, (tokens, chunks)| (sums.0 + tokens, sums.1 + chunks));
        let is_client = successes().any(|sample| sample.counted_by_client);
        Self {
            counted_by: if is_client { CountedBy::Client } else { CountedBy::Server },
            requests_without_usage: requests - prompts.reported_requests,
            built_prompt_tokens: prompts.built_tokens,
            server_prompt_tokens: prompts.reported_tokens,
            outputs_below_limit: below,
            outputs_above_limit: above,
            tokens_per_chunk: (chunks > 0.0).then(|| tokens / chunks),
            even_chunk_inter_token_latency_ms: Figures::of_sorted(&sorted(successes().filter_map(even_chunk_ms))),
            requests,
        }
    }

    /// The doubts that the first few requests already show.
    pub(crate) fn count_warnings(&self) -> impl Iterator<Item = Warning> + use<> {
        [self.missing_usage(), self.prompt_mismatch(), self.short_outputs(), self.long_outputs()].into_iter().flatten()
    }

    fn missing_usage(&self) -> Option<Warning> {
        let message = format!(
            "{} of {} responses had no usage, so the token rates and times per token leave them out. Turn on usage \
            in the server's streams, or count tokens in the client.",
            self.requests_without_usage, self.requests
        );
        (self.requests_without_usage > 0 && self.counted_by == CountedBy::Server)
            .then(|| Warning::new("no_usage", message))
    }

    fn prompt_mismatch(&self) -> Option<Warning> {
        let (built, server) = (self.built_prompt_tokens as f64, self.server_prompt_tokens as f64);
        let templates = (self.requests - self.requests_without_usage) as f64 * TEMPLATE_TOKENS;
        let expected = built * (1.0 - PROMPT_TOLERANCE)..=built * (1.0 + PROMPT_TOLERANCE) + templates;
        let whose = if self.counted_by == CountedBy::Server { "server's" } else { "client's" };
        let message = format!(
            "The server counted {:.2} prompt tokens for each one that the client built, so the load differs from the \
            traces. The rates use the {whose} counts. Pass the model's own --tokenizer.",
            server / built
        );
        (built > 0.0 && !expected.contains(&server)).then(|| Warning::new("token_count_mismatch", message))
    }

    fn short_outputs(&self) -> Option<Warning> {
        let advice = "stopped short of their limit, which lightens the load. Check that the server honours ignore_eos.";
        self.output_warning("output_below_limit", self.outputs_below_limit, advice)
    }

    fn long_outputs(&self) -> Option<Warning> {
        let advice = "ran past their limit, which adds to the load. If the server ignores max_completion_tokens, pass \
            --use-legacy-max-tokens.";
        self.output_warning("output_above_limit", self.outputs_above_limit, advice)
    }

    fn output_warning(&self, code: &str, count: u64, what: &str) -> Option<Warning> {
        (count as f64 > self.requests as f64 * MISMATCH_TOLERANCE)
            .then(|| Warning::new(code, format!("{count} of {} outputs {what}", self.requests)))
    }

    pub(crate) fn first_chunk_warning(&self, inter_token_p50_ms: Option<f64>) -> Option<Warning> {
        let (usual, tokens_per_chunk) = (inter_token_p50_ms?, self.tokens_per_chunk?);
        let even = self.even_chunk_inter_token_latency_ms?.get(Stat::P50)?;
        let message = format!(
            "Chunks hold {tokens_per_chunk:.1} tokens, but inter-token latency assumes one in the first. If that is \
            full too, the median is {even:.2} ms and not {usual:.2} ms. Have the server stream smaller chunks."
        );
        (even > usual * (1.0 + FIRST_CHUNK_TOLERANCE)).then(|| Warning::new("multi_token_chunks", message))
    }
}

fn even_chunk_ms(sample: &Sample) -> Option<f64> {
    let (tokens, chunks) = (sample.tokens_after_first()? + 1.0, f64::from(sample.chunks));
    let first_chunk_tokens = (tokens / chunks).max(1.0);
    sample.decode_ms().filter(|_| chunks >= 2.0).map(|decode_ms| decode_ms / (tokens - first_chunk_tokens))
}
