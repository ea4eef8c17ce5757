//! What may be wrong with a result, and what to do about it.

use serde::Serialize;
use tracemill_measure::Warning;
use tracemill_measure::lengths::{self, CountedBy, PromptTokens, TEMPLATE_TOKENS};

use super::summary::Summary;
use super::tally::{Success, Tally};
use crate::open_files;

/// A difference of this share of a figure is worth a warning.
const TOLERANCE: f64 = 0.05;
/// What a server may add to a prompt that has no chat template.
const START_TOKENS: u64 = 2;

/// Sums over the successful requests.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Tokens {
    pub(super) input_by_client: u64,
    /// `None` unless every response told it.
    input_by_server: Option<u64>,
    cached_by_server: Option<u64>,
    output_requested: u64,
    pub(super) output: u64,
    /// Outputs that came with no usage, and were counted with the tokenizer.
    outputs_counted_by_client: u64,
    outputs_below_limit: u64,
    outputs_above_limit: u64,
    outputs_without_text: u64,
    #[serde(skip)]
    requests: u64,
}

impl Tokens {
    pub(super) fn of(successes: &[Success]) -> Self {
        let told = |count: fn(&Success) -> Option<u32>| successes.iter().map(|each| count(each).map(u64::from)).sum();
        let sum = |count: fn(&Success) -> u32| successes.iter().map(|each| u64::from(count(each))).sum();
        let count = |is: fn(&Success) -> bool| successes.iter().filter(|each| is(each)).count() as u64;
        Self {
            input_by_client: sum(|each| each.planned.input_tokens),
            input_by_server: told(|each| each.server_input_tokens),
            cached_by_server: told(|each| each.cached_tokens),
            output_requested: sum(|each| each.planned.output_tokens),
            output: sum(|each| each.output_tokens),
            outputs_counted_by_client: count(|each| !each.has_usage),
            outputs_below_limit: count(|each| each.has_usage && each.output_tokens < each.planned.output_tokens),
            outputs_above_limit: count(|each| each.has_usage && each.output_tokens > each.planned.output_tokens),
            outputs_without_text: count(|each| each.text_chunks == 0),
            requests: successes.len() as u64,
        }
    }

    fn may_be_added(&self, is_chat: bool) -> u64 {
        self.requests * if is_chat { TEMPLATE_TOKENS } else { START_TOKENS }
    }

    pub(super) fn mismatch(&self, is_chat: bool, is_simulated: bool) -> Option<Warning> {
        let prompts = PromptTokens {
            built: self.input_by_client,
            may_be_added: self.may_be_added(is_chat),
            by_server: self.input_by_server?,
            rates_use: CountedBy::Client,
        };
        let advice = match is_simulated {
            true => "the simulator estimates from bytes unless it has --exact-tokens and the same --tokenizer",
            false => "pass the model's own --tokenizer",
        };
        prompts.mismatch(TOLERANCE, advice)
    }

    /// `shared` is how many of the prompts' tokens the load repeats on purpose.
    pub(super) fn unplanned_hits(&self, shared: u64, is_chat: bool) -> Option<Warning> {
        let (cached, server) = (self.cached_by_server? as f64, self.input_by_server? as f64);
        let planned =
            shared as f64 * (server / self.input_by_client as f64).max(1.0) + self.may_be_added(is_chat) as f64;
        let message = format!(
            "the server had {:.0}% of the prompt tokens in its prefix cache, which flatters the figures; an earlier run \
             probably sent the same prompts, so change --seed or empty the cache",
            100.0 * cached / server
        );
        (cached - planned > TOLERANCE * server).then(|| Warning::new("prefix_cache_hits", message))
    }

    pub(super) fn output_warnings(&self, ignores_eos: bool) -> impl Iterator<Item = Warning> {
        let all = self.requests;
        let of_outputs = |code, count, what| Warning::new(code, format!("{count} of {all} outputs {what}"));
        let uncounted =
            "came with no usage, and were counted with the tokenizer; turn on usage in the server's streams";
        let if_short = match ignores_eos {
            true => "check that the server honours ignore_eos and has room for prompt and output",
            false => "pass --ignore-eos",
        };
        let some = |count: u64| Some(count).filter(|&count| count > 0);
        let warnings = [
            some(self.outputs_counted_by_client).map(|count| of_outputs("no_usage", count, uncounted)),
            some(self.outputs_below_limit).map(|count| lengths::short_outputs(count, all, if_short)),
            some(self.outputs_above_limit)
                .map(|count| lengths::long_outputs(count, all, "check that the server honours the output limit")),
            some(self.outputs_without_text).map(|count| {
                of_outputs("output_without_text", count, "had tokens but no text; check that the model works")
            }),
        ];
        warnings.into_iter().flatten()
    }
}

pub(super) fn failures(tally: &Tally, is_warmup: bool) -> Option<Warning> {
    let (code, phase) = if is_warmup { ("warmup_failures", "warmup ") } else { ("requests_failed", "") };
    let (counts, error) = (tally.counts, tally.errors.first()?);
    let advice = match counts.overflowed > counts.failed {
        true => "raise the server's context limit or shorten the lengths",
        false if error.code.is_none() && open_files::is_exhaustion(&error.message) => open_files::ADVICE,
        false => "see the server's log",
    };
    let (failed, ended) = (counts.failed + counts.overflowed, tally.ended());
    let message = format!("{failed} of {ended} {phase}requests failed ({}: {}); {advice}", error.kind, error.message);
    Some(Warning::new(code, message))
}

/// A warning if upstream's TTFT flatters this server.
pub(super) fn blank_first_event(ttft: &Summary, first_text: &Summary) -> Option<Warning> {
    let message = format!(
        "TTFT ends at the first event, which this server sends before any text; the median time to text is {:.1} ms, \
         not {:.1} ms, so compare tracemill.time_to_first_text_ms",
        first_text.median, ttft.median
    );
    // Below a millisecond, the difference is that between two writes of the server.
    (first_text.median > ttft.median * (1.0 + TOLERANCE) + 1.0).then(|| Warning::new("blank_first_event", message))
}
