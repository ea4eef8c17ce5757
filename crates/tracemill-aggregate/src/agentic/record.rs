//! One record of `profile_export.jsonl`.

use serde::Deserialize;
use serde_json::Value;
use tracemill_measure::RecordText;

use super::expected::Corpus;
use crate::input::{explain, parse_json};
use crate::numbers::{is_non_finite, number, optional_count};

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

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the record stops halfway; remove it, or run `tracemill recover` on the folder")]
    Cut,
    #[error("{0}; correct or remove the line")]
    Wrong(String),
    #[error("{0}")]
    NotJson(String),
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

pub(super) struct Parsed {
    /// The phase, unless that is profiling.
    pub other_phase: Option<String>,
    pub error_category: Option<String>,
    pub record: Option<Record>,
}

pub(super) fn parse(text: &RecordText, corpus: &Corpus) -> Result<Parsed, Fault> {
    let line: Line = parse_json(text.json())
        .map_err(|error| if text.is_cut(&error) { Fault::Cut } else { Fault::NotJson(explain(&error, text.line)) })?;
    let error_category = error_category(&line.error);
    if line.metadata.is_none() && line.metrics.is_none() && error_category.is_none() {
        return Err(Fault::Wrong("this is no request record: it has no metadata, metrics or error".to_owned()));
    }
    let metadata = line.metadata.unwrap_or_default();
    let other_phase = metadata.benchmark_phase.clone().filter(|phase| phase != "profiling");
    let is_kept = other_phase.is_none() && error_category.is_none();
    let record = is_kept.then(|| record(&metadata, &line.metrics.unwrap_or_default(), corpus)).transpose()?;
    Ok(Parsed { other_phase, error_category, record })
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
        value if is_non_finite(value) => Ok(None),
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
