//! What may be wrong with a result, and what to do about it.

use serde::Serialize;
use tracemill_measure::Warning;

use super::distribution::Summary;
use super::tally::{Success, Tally};

/// A difference of this share of a figure is worth a warning.
const TOLERANCE: f64 = 0.05;
/// The tokens that a server may add to a prompt: a start token, or a chat template with its system prompt.
const ADDED_TOKENS: [u64; 2] = [2, 128];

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
    outputs_counted_by_client: usize,
    outputs_below_limit: usize,
    outputs_above_limit: usize,
    outputs_without_text: usize,
    #[serde(skip)]
    requests: usize,
}

impl Tokens {
    pub(super) fn of(successes: &[Success]) -> Self {
        let told = |count: fn(&Success) -> Option<u32>| successes.iter().map(|each| count(each).map(u64::from)).sum();
        let sum = |count: fn(&Success) -> u32| successes.iter().map(|each| u64::from(count(each))).sum();
        let count = |is: fn(&Success) -> bool| successes.iter().filter(|each| is(each)).count();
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
            requests: successes.len(),
        }
    }

    pub(super) fn mismatch(&self, is_chat: bool, is_simulated: bool) -> Option<Warning> {
        let (client, server) = (self.input_by_client as f64, self.input_by_server? as f64);
        let added = (ADDED_TOKENS[usize::from(is_chat)] * self.requests as u64) as f64;
        let advice = match is_simulated {
            true => "the simulator estimates from bytes unless it has --exact-tokens and the same --tokenizer",
            false => "pass the model's own --tokenizer",
        };
        let message = format!(
            "the server counts {:.2} prompt tokens for each that the client built, so the load is not the stated one, \
             and the rates use the client's count; {advice}",
            server / client
        );
        let expected = client * (1.0 - TOLERANCE)..=client * (1.0 + TOLERANCE) + added;
        (!expected.contains(&server)).then(|| Warning::new("token_count_mismatch", message))
    }

    /// `shared` is how many of the prompts' tokens the load repeats on purpose.
    pub(super) fn unplanned_hits(&self, shared: u64, is_chat: bool) -> Option<Warning> {
        let (cached, server) = (self.cached_by_server? as f64, self.input_by_server? as f64);
        let planned = shared as f64 * (server / self.input_by_client as f64).max(1.0)
            + (ADDED_TOKENS[usize::from(is_chat)] * self.requests as u64) as f64;
        let message = format!(
            "the server had {:.0}% of the prompt tokens in its prefix cache, which flatters the figures; an earlier run \
             probably sent the same prompts, so change --seed or empty the cache",
            100.0 * cached / server
        );
        (cached - planned > TOLERANCE * server).then(|| Warning::new("prefix_cache_hits", message))
    }

    pub(super) fn output_warnings(&self, ignores_eos: bool) -> impl Iterator<Item = Warning> {
        let short = match ignores_eos {
            true => {
                "stopped short of their length, which lightens the load; check that the server honours ignore_eos \
                     and has room for prompt and output"
            }
            false => "stopped short of their length, which lightens the load; pass --ignore-eos",
        };
        let uncounted =
            "came with no usage, and were counted with the tokenizer; turn on usage in the server's streams";
        let long = "ran past their length, which adds to the load; check that the server honours the output limit";
        let doubts = [
            ("no_usage", self.outputs_counted_by_client, uncounted),
            ("output_below_limit", self.outputs_below_limit, short),
            ("output_above_limit", self.outputs_above_limit, long),
            ("output_without_text", self.outputs_without_text, "had tokens but no text; check that the model works"),
        ];
        (doubts.into_iter().filter(|&(_, count, _)| count > 0))
            .map(|(code, count, what)| Warning::new(code, format!("{count} of {} outputs {what}", self.requests)))
    }
}

pub(super) fn failures(tally: &Tally, is_warmup: bool) -> Option<Warning> {
    let (code, phase) = if is_warmup { ("warmup_failures", "warmup ") } else { ("requests_failed", "") };
    let (counts, error) = (tally.counts, tally.errors.first()?);
    let advice = match counts.overflowed > counts.failed {
        true => "raise the server's context limit or shorten the lengths",
        false => "see the server's log",
    };
    let (failed, ended) = (counts.failed + counts.overflowed, tally.ended());
    let message = format!("{failed} of {ended} {phase}requests failed ({}: {}); {advice}", error.kind, error.message);
    Some(Warning::new(code, message))
}

/// Where upstream's definitions flatter this server.
pub(super) fn definitions(ttft: &Summary, first_text: &Summary, tpot: &Summary, even_tpot: &Summary) -> Vec<Warning> {
    let blank = format!(
        "TTFT ends at the first event, which this server sends before any text; the median time to text is {:.1} ms, \
         not {:.1} ms, so compare tracemill.time_to_first_text_ms",
        first_text.median, ttft.median
    );
    let chunks = format!(
        "TPOT assumes one token in the first chunk, and this server's chunks hold more; with even chunks the median is \
         {:.2} ms, not {:.2} ms, so compare tracemill.even_chunk_tpot_ms",
        even_tpot.median, tpot.median
    );
    // Below a millisecond, the difference is that between two writes of the server.
    let doubts = [
        (first_text.median > ttft.median * (1.0 + TOLERANCE) + 1.0, Warning::new("blank_first_event", blank)),
        (even_tpot.median > tpot.median * (1.0 + TOLERANCE), Warning::new("multi_token_chunks", chunks)),
    ];
    doubts.into_iter().filter_map(|(holds, warning)| holds.then_some(warning)).collect()
}
