//! Whether the token counts behind the rates can be believed.

use serde::Serialize;

use crate::figures::{Figures, Stat};
use crate::lengths::{self, CountedBy, PromptTokens, TEMPLATE_TOKENS};
use crate::run::Warning;
use crate::sample::Sample;
use crate::stats::sorted;
use crate::tally::PromptTally;

const PROMPT_TOLERANCE: f64 = 0.10;
/// The share of outputs that may miss their limit before the load counts as changed.
const MISMATCH_TOLERANCE: f64 = 0.01;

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
    #[serde(skip)]
    pub(crate) not_streamed: Option<Warning>,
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
            not_streamed: lengths::not_streamed(
                successes().filter_map(|sample| sample.decode_ms().zip(sample.output_tokens.get())),
            ),
        }
    }

    /// The doubts that the first few requests already show.
    pub(crate) fn count_warnings(&self) -> impl Iterator<Item = Warning> + use<> {
        [self.missing_usage(), self.prompt_mismatch(), self.short_outputs(), self.long_outputs()].into_iter().flatten()
    }

    fn missing_usage(&self) -> Option<Warning> {
        let message = format!(
            "{} of {} responses had no usage, so the token rates and times per token leave them out; turn on usage in \
             the server's streams, or pass --use-server-token-count false",
            self.requests_without_usage, self.requests
        );
        (self.requests_without_usage > 0 && self.counted_by == CountedBy::Server)
            .then(|| Warning::new("no_usage", message))
    }

    fn prompt_mismatch(&self) -> Option<Warning> {
        let prompts = PromptTokens {
            built: self.built_prompt_tokens,
            may_be_added: (self.requests - self.requests_without_usage) * TEMPLATE_TOKENS,
            by_server: self.server_prompt_tokens,
            rates_use: self.counted_by,
        };
        prompts.mismatch(PROMPT_TOLERANCE, "pass the model's own --tokenizer")
    }

    fn short_outputs(&self) -> Option<Warning> {
        let (count, advice) = (self.outputs_below_limit, "check that the server honours ignore_eos");
        self.changes_the_load(count).then(|| lengths::short_outputs(count, self.requests, advice))
    }

    fn long_outputs(&self) -> Option<Warning> {
        let (count, advice) =
            (self.outputs_above_limit, "if the server ignores max_completion_tokens, pass --use-legacy-max-tokens");
        self.changes_the_load(count).then(|| lengths::long_outputs(count, self.requests, advice))
    }

    fn changes_the_load(&self, outputs: u64) -> bool {
        outputs as f64 > self.requests as f64 * MISMATCH_TOLERANCE
    }

    pub(crate) fn first_chunk_warning(&self, inter_token_p50_ms: Option<f64>) -> Option<Warning> {
        let even_ms = self.even_chunk_inter_token_latency_ms?.get(Stat::P50)?;
        let field = "tracemill.tokens.even_chunk_inter_token_latency_ms";
        lengths::multi_token_chunks("inter-token latency", inter_token_p50_ms?, field, even_ms)
    }
}

fn even_chunk_ms(sample: &Sample) -> Option<f64> {
    lengths::even_chunk_ms(sample.decode_ms()?, sample.output_tokens.get()?, sample.chunks)
}
