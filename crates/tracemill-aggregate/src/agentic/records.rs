//! `profile_export.jsonl`, reduced to the few figures of each request that a row needs.

use std::io::{BufRead, Read};
use std::path::Path;

use rayon::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::expected::Corpus;
use crate::Error;
use crate::input::{explain, open_text};
use crate::numbers::{number, optional_count, sum};

/// A line holds a number for each chunk: a million output tokens need about 10 MiB.
const MAX_LINE_BYTES: usize = 256 << 20;
/// Lines are parsed on all cores, in batches of about this size.
const BATCH_BYTES: usize = 8 << 20;
/// A longer span comes from a wrong timestamp, and would need a count for each of its seconds.
const MAX_SPAN_DAYS: u64 = 31;
const MAX_CATEGORY_CHARS: usize = 120;

/// A request of the profiling phase that succeeded. Times are in seconds, and only positive ones are kept.
pub(super) struct Record {
    pub start_ns: Option<u64>,
    pub end_ns: Option<u64>,
    pub ttft: Option<f64>,
    pub latency: Option<f64>,
    pub itl: Option<f64>,
    pub full_response_itl: Option<f64>,
    pub input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    /// What upstream finds in the corpus.
    pub expected_tokens: Option<f64>,
    /// The output limit that was sent.
    pub requested_tokens: Option<f64>,
}

#[derive(Default)]
pub(super) struct Records {
    pub kept: Vec<Record>,
    /// Failed requests of the profiling phase.
    pub failed: u64,
    /// The file ends in part of a line.
    pub is_torn: bool,
    /// The first phase that is neither warmup nor profiling. Upstream takes it for warmup.
    pub unknown_phase: Option<String>,
    lines: u64,
    warmup_lines: u64,
    error_lines: u64,
    error_categories: Map<String, Value>,
}

impl Records {
    pub(super) fn read(path: &Path, corpus: &Corpus) -> Result<Self, Error> {
        let (mut reader, mut records, mut lines_before) = (open_text(path)?, Self::default(), 0);
        loop {
            let batch = next_batch(&mut reader).map_err(|error| Error::reading(path, error))?;
            if batch.is_empty() {
                return records.check_span(path);
            }
            let parsed: Vec<_> = batch.par_iter().map(|line| parse(line, corpus)).collect();
            for (index, outcome) in parsed.into_iter().enumerate() {
                match outcome {
                    Ok(Some(line)) => records.add(line),
                    Ok(None) => {}
                    Err(Fault::Cut) if !batch[index].ends_with(b"\n") && records.lines > 0 => records.is_torn = true,
                    Err(fault) => {
                        return Err(Error(format!("{}:{}: {fault}", path.display(), lines_before + index + 1)));
                    }
                }
            }
            lines_before += batch.len();
        }
    }

    fn add(&mut self, line: Parsed) {
        self.lines += 1;
        let is_warmup = line.other_phase.is_some();
        self.warmup_lines += u64::from(is_warmup);
        self.unknown_phase = self.unknown_phase.take().or(line.other_phase.filter(|phase| phase != "warmup"));
        if let Some(category) = line.error_category {
            self.error_lines += 1;
            self.failed += u64::from(!is_warmup);
            let seen = self.error_categories.entry(category).or_insert(0.into());
            *seen = (seen.as_u64().unwrap_or(0) + 1).into();
        }
        self.kept.extend(line.record);
    }

    fn check_span(self, path: &Path) -> Result<Self, Error> {
        let times = || self.kept.iter().flat_map(|record| [record.start_ns, record.end_ns]).flatten();
        match times().min().zip(times().max()) {
            Some((first, last)) if last - first > MAX_SPAN_DAYS * 86_400 * 1_000_000_000 => Err(Error(format!(
                "{}: the times {first} and {last} are more than {MAX_SPAN_DAYS} days apart; \
                 keep the records of one run, in Unix nanoseconds",
                path.display()
            ))),
            _ => Ok(self),
        }
    }

    pub(super) fn values(&self, of: impl Fn(&Record) -> Option<f64>) -> Vec<f64> {
        self.kept.iter().filter_map(of).collect()
    }

    /// Input and output. `None` if no record has the count.
    pub(super) fn token_totals(&self) -> (Option<f64>, Option<f64>) {
        (sum(self.values(|record| record.input_tokens)), sum(self.values(|record| record.output_tokens)))
    }

    pub(super) fn without_token_counts(&self) -> usize {
        self.kept.iter().filter(|record| record.input_tokens.is_none() || record.output_tokens.is_none()).count()
    }

    /// From the first start to the last end.
    pub(super) fn span_ns(&self) -> Option<(u64, u64)> {
        let first = self.kept.iter().filter_map(|record| record.start_ns).min()?;
        Some((first, self.kept.iter().filter_map(|record| record.end_ns).max().filter(|&last| last > first)?))
    }

    pub(super) fn accounting_fields(&self) -> Value {
        json!({
            "num_requests_total": self.lines,
            "num_requests_successful": self.kept.len(),
            "request_accounting": {
                "records_total": self.lines,
                "records_profiled": self.kept.len(),
                "records_dropped_total": self.lines - self.kept.len() as u64,
                "records_warmup_dropped": self.warmup_lines,
                "records_error_dropped": self.error_lines,
                "error_categories": self.error_categories,
            },
        })
    }
}

fn next_batch(reader: &mut impl BufRead) -> std::io::Result<Vec<Vec<u8>>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES {
        let mut line = Vec::new();
        match reader.take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? {
            0 => break,
            MAX_LINE_BYTES => {
                let limit = MAX_LINE_BYTES >> 20;
                return Err(std::io::Error::other(format!(
                    "a line is past the limit of {limit} MiB; keep one record a line"
                )));
            }
            length => bytes += length + size_of::<Parsed>(),
        }
        batch.push(line);
    }
    Ok(batch)
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("the record stops halfway; keep each record on one line, or run `tracemill recover` on the folder")]
    Cut,
    #[error("{0}; correct or remove the line")]
    Wrong(String),
}

#[derive(Deserialize)]
struct Line {
    metadata: Option<Metadata>,
    metrics: Option<LineMetrics>,
    #[serde(default)]
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    benchmark_phase: Option<String>,
    #[serde(deserialize_with = "optional_count")]
    request_start_ns: Option<u64>,
    #[serde(deserialize_with = "optional_count")]
    request_end_ns: Option<u64>,
    conversation_id: Option<String>,
    #[serde(deserialize_with = "optional_count")]
    turn_index: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LineMetrics {
    time_to_first_token: Value,
    request_latency: Value,
    inter_token_latency: Value,
    full_response_inter_token_latency: Value,
    input_sequence_length: Value,
    output_sequence_length: Value,
    osl_mismatch_diff_pct: Value,
}

struct Parsed {
    /// The phase, unless that is profiling.
    other_phase: Option<String>,
    error_category: Option<String>,
    record: Option<Record>,
}

/// `None` for a blank line.
fn parse(text: &[u8], corpus: &Corpus) -> Result<Option<Parsed>, Fault> {
    if text.trim_ascii().is_empty() {
        return Ok(None);
    }
    let text = text.trim_ascii_end();
    // A cut after a decimal point is reported as a bad number.
    let is_cut = |error: &serde_json::Error| {
        error.is_eof() || (error.is_syntax() && error.column() >= text.len() && !text.ends_with(b"}"))
    };
    let line: Line = serde_json::from_slice(text).map_err(|error| match is_cut(&error) {
        true => Fault::Cut,
        false => Fault::Wrong(explain(&error).replace(" at line 1 column ", " at column ")),
    })?;
    let error_category = error_category(&line.error);
    if line.metadata.is_none() && line.metrics.is_none() && error_category.is_none() {
        return Err(Fault::Wrong("this is no request record: it has no metadata, metrics or error".to_owned()));
    }
    let metadata = line.metadata.unwrap_or_default();
    let other_phase = metadata.benchmark_phase.clone().filter(|phase| phase != "profiling");
    let is_kept = other_phase.is_none() && error_category.is_none();
    let record = is_kept.then(|| record(&metadata, &line.metrics.unwrap_or_default(), corpus)).transpose()?;
    Ok(Some(Parsed { other_phase, error_category, record }))
}

fn record(metadata: &Metadata, metrics: &LineMetrics, corpus: &Corpus) -> Result<Record, Fault> {
    let output_tokens = tokens(&metrics.output_sequence_length)?;
    let excess = value(&metrics.osl_mismatch_diff_pct)?.filter(|&percent| percent > -100.0);
    let turn = metadata.conversation_id.as_ref().zip(metadata.turn_index);
    Ok(Record {
        start_ns: metadata.request_start_ns.filter(|&time| time > 0),
        end_ns: metadata.request_end_ns.filter(|&time| time > 0),
        ttft: seconds(&metrics.time_to_first_token)?,
        latency: seconds(&metrics.request_latency)?,
        itl: seconds(&metrics.inter_token_latency)?,
        full_response_itl: seconds(&metrics.full_response_inter_token_latency)?,
        input_tokens: tokens(&metrics.input_sequence_length)?,
        output_tokens,
        expected_tokens: turn.and_then(|(conversation, turn)| corpus.output_length(conversation, turn)),
        requested_tokens: output_tokens.zip(excess).map(|(tokens, excess)| (tokens / (1.0 + excess / 100.0)).round()),
    })
}

fn value(metric: &Value) -> Result<Option<f64>, Fault> {
    match if metric.is_object() { &metric["value"] } else { metric } {
        Value::Null => Ok(None),
        value => {
            number(value).map(Some).ok_or_else(|| Fault::Wrong(format!("{:.60} is not a number", value.to_string())))
        }
    }
}

fn tokens(metric: &Value) -> Result<Option<f64>, Fault> {
    match value(metric)? {
        Some(count) if count < 0.0 => Err(Fault::Wrong(format!("{count} is not a number of tokens"))),
        count => Ok(count.map(f64::trunc)),
    }
}

fn seconds(metric: &Value) -> Result<Option<f64>, Fault> {
    if let Some(unit) = metric["unit"].as_str().filter(|unit| !unit.trim().eq_ignore_ascii_case("ms")) {
        return Err(Fault::Wrong(format!("a time is in {unit:?}, but InferenceX reads every time as \"ms\"")));
    }
    Ok(value(metric)?.filter(|&milliseconds| milliseconds > 0.0).map(|milliseconds| milliseconds / 1000.0))
}

/// `None` if the value is empty, which means no error.
fn error_category(error: &Value) -> Option<String> {
    let text = |value: &Value| match value {
        Value::Null | Value::Bool(false) => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Array(items) if items.is_empty() => None,
        Value::Object(members) if members.is_empty() => None,
        other => Some(other.to_string()),
    };
    let whole = text(error)?;
    if let Some(named) = ["type", "error_type", "code", "class", "status"].iter().find_map(|key| text(&error[key])) {
        return Some(named);
    }
    let message = if error.is_object() { text(&error["message"]).or(text(&error["error"])) } else { Some(whole) };
    let opening = message.as_deref().and_then(|message| message.trim().split([':', '\n', '\r']).next());
    Some(opening.filter(|text| !text.is_empty()).unwrap_or("unknown").chars().take(MAX_CATEGORY_CHARS).collect())
}
