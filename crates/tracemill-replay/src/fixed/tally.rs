//! What became of the requests of a phase.

use rayon::prelude::*;
use serde::Serialize;
use tracemill_measure::{DurationCounts, RequestCounts, lengths};
use tracemill_wire::{Failure, FailureKind, OVERFLOW_TEXTS, Response};
use tracemill_workload::text::Tokenizer;

use super::plan::Planned;

use crate::target::secrets::Secrets;

/// A server can make up a reason phrase for each response. Types past this many are counted but not listed.
const MAX_ERROR_TYPES: usize = 100;

/// Holds a fixed number of bytes for each request and none for a chunk, unless details are asked for.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) counts: RequestCounts,
    /// In the order of their ends.
    pub(super) successes: Vec<Success>,
    /// Between token events, to the microsecond.
    pub(super) gaps: DurationCounts,
    pub(super) lateness_ms: Vec<f64>,
    pub(super) errors: Vec<ErrorGroup>,
    /// By request.
    pub(super) details: Option<Vec<Detail>>,
    secrets: Secrets,
    /// The successes that came without a count of their output, and their text.
    uncounted: Vec<(usize, String)>,
}

/// Every event with a choice is a token event, as in upstream, even if it holds no text.
#[derive(Debug, Clone)]
pub(super) struct Success {
    pub(super) index: usize,
    pub(super) planned: Planned,
    pub(super) ttft_ms: f64,
    pub(super) e2el_ms: f64,
    pub(super) first_text_ms: Option<f64>,
    pub(super) text_chunks: u32,
    blank_chunks: u32,
    pub(super) read_lag_ms: f64,
    pub(super) output_tokens: u32,
    pub(super) has_usage: bool,
    pub(super) server_input_tokens: Option<u32>,
    pub(super) cached_tokens: Option<u32>,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct ErrorGroup {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) code: Option<u16>,
    pub(super) count: u64,
    /// That of the first.
    pub(super) message: String,
}

#[derive(Clone, Default)]
pub(super) struct Detail {
    pub(super) ttft_seconds: f64,
    pub(super) gaps_seconds: Vec<f64>,
    pub(super) text: String,
    /// Empty for a success, and `None` while the request has not ended.
    pub(super) error: Option<String>,
}

impl Success {
    pub(super) fn decode_ms(&self) -> f64 {
        self.e2el_ms - self.ttft_ms
    }

    pub(super) fn tpot_ms(&self) -> Option<f64> {
        (self.output_tokens > 1).then(|| self.decode_ms() / f64::from(self.output_tokens - 1))
    }

    pub(super) fn even_chunk_tpot_ms(&self) -> Option<f64> {
        // One event may hold only the role, and one only the end. The other blank ones are tokens without text.
        let chunks = self.text_chunks + self.blank_chunks.saturating_sub(2);
        lengths::even_chunk_ms(self.decode_ms(), self.output_tokens, chunks)
    }
}

impl Tally {
    /// `detailed` is the number of requests, if the times and the text of each are to be kept.
    pub(super) fn new(secrets: &Secrets, detailed: Option<usize>) -> Self {
        let details = detailed.map(|requests| vec![Detail::default(); requests]);
        Self { details, secrets: secrets.clone(), ..Self::default() }
    }

    pub(super) fn add(&mut self, index: usize, planned: Planned, ready_ns: u64, response: Response) {
        self.lateness_ms.push(response.start_ns.saturating_sub(ready_ns) as f64 / 1e6);
        self.counts.resent += u64::from(response.resent);
        // Random prompts can make a model write nothing but special tokens, which have no text.
        let has_hidden_tokens = !response.blank_chunks_ns.is_empty()
            && response.usage.and_then(|usage| usage.completion).is_some_and(|tokens| tokens > 0);
        let detail = match &response.failure {
            Some(failure) if failure.kind != FailureKind::Empty || !has_hidden_tokens => self.add_failure(failure),
            _ => self.add_success(index, planned, response),
        };
        if let Some(details) = &mut self.details {
            details[index] = detail;
        }
    }

    fn add_failure(&mut self, failure: &Failure) -> Detail {
        *if failure.says_any(&OVERFLOW_TEXTS) { &mut self.counts.overflowed } else { &mut self.counts.failed } += 1;
        let [kind, message] = [failure.type_name(), &failure.plain_message()].map(|text| self.secrets.quote(text));
        let (error, code, has_room) =
            (format!("{kind}: {message}"), failure.code(), self.errors.len() < MAX_ERROR_TYPES);
        match self.errors.iter_mut().find(|group| group.kind == kind && group.code == code) {
            Some(group) => group.count += 1,
            None if has_room => self.errors.push(ErrorGroup { kind, code, count: 1, message }),
            None => {}
        }
        Detail { error: Some(error), ..Detail::default() }
    }

    fn add_success(&mut self, index: usize, planned: Planned, response: Response) -> Detail {
        let since_start_ms = |at_ns: &u64| at_ns.saturating_sub(response.start_ns) as f64 / 1e6;
        let mut events_ns = response.chunks_ns;
        let (first_text_ms, text_chunks) = (events_ns.first().map(since_start_ms), events_ns.len() as u32);
        let blank_chunks = response.blank_chunks_ns.len() as u32;
        events_ns.extend(response.blank_chunks_ns);
        // Two sorted runs, which the stable sort merges in one pass.
        events_ns.sort();
        // Events of one read share a time, so a run of them is counted at once.
        let mut previous_ns = None;
        for together in events_ns.chunk_by(|a, b| a == b) {
            if let Some(previous_ns) = previous_ns.replace(together[0]) {
                self.gaps.add(together[0] - previous_ns);
            }
            self.gaps.add_zeros(together.len() as u64 - 1);
        }

        let usage = response.usage.unwrap_or_default();
        let text = response.text.unwrap_or_default();
        if usage.completion.is_none() {
            self.uncounted.push((self.successes.len(), text.reasoning + &text.output));
        }
        let [ttft_ms, e2el_ms] = [events_ns.first(), events_ns.last()].map(|at_ns| at_ns.map_or(0.0, since_start_ms));
        self.counts.succeeded += 1;
        self.successes.push(Success {
            index,
            planned,
            ttft_ms,
            e2el_ms,
            first_text_ms,
            text_chunks,
            blank_chunks,
            read_lag_ms: response.timing_error_ns as f64 / 1e6,
            output_tokens: usage.completion.unwrap_or(text_chunks),
            has_usage: usage.completion.is_some(),
            server_input_tokens: usage.prompt,
            cached_tokens: usage.cache_read,
        });
        if self.details.is_none() {
            return Detail::default();
        }
        Detail {
            ttft_seconds: ttft_ms / 1e3,
            gaps_seconds: events_ns.windows(2).map(|pair| (pair[1] - pair[0]) as f64 / 1e9).collect(),
            text: self.secrets.scrub(&text.output),
            error: Some(String::new()),
        }
    }

    pub(super) fn ended(&self) -> u64 {
        self.counts.succeeded + self.counts.failed + self.counts.overflowed
    }

    /// Ends the phase, of whose requests `sent` left. Texts are counted only now, so that it delays no request.
    pub(super) fn close(&mut self, sent: u64, tokenizer: &Tokenizer) {
        (self.counts.sent, self.counts.unfinished) = (sent, sent - self.ended());
        let count = |(place, text): (usize, String)| Some((place, tokenizer.encode(&text).ok()?.len() as u32));
        // A text that the tokenizer refuses keeps its number of chunks.
        for (place, tokens) in std::mem::take(&mut self.uncounted).into_par_iter().filter_map(count).collect::<Vec<_>>()
        {
            self.successes[place].output_tokens = tokens;
        }
        self.errors.sort_by_key(|group| std::cmp::Reverse(group.count));
    }
}
