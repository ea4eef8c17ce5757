//! Reads the successes of a run from `profile_export.jsonl`, which tracemill and the harness both write.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;
use tracemill_measure::{RunFile, RunPaths, record_texts};

use crate::Error;

const RECORDS: &str = "profile_export.jsonl";
/// Where the records lie in a run's folder, a sweep's point and InferenceX's results.
const FOLDERS: [&str; 3] = ["", "aiperf_artifacts", "results/aiperf_artifacts"];
/// Far above any count of tokens, or time in milliseconds, of one request.
const MAX_VALUE: f64 = 1e10;

/// A streamed request that succeeded. Times are in seconds from any origin.
#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    pub(super) start: f64,
    pub(super) first_token: f64,
    pub(super) end: f64,
    pub(super) prompt_tokens: f64,
    pub(super) output_tokens: f64,
    pub(super) cached_tokens: Option<f64>,
    /// The stream of the play, the stream of the trace, and the turn in it.
    pub(super) session: String,
    pub(super) stream: String,
    pub(super) turn: usize,
    pub(super) is_warmup: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "a request's record")]
struct Line {
    metadata: Metadata,
    #[serde(default)]
    metrics: Metrics,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Metadata {
    request_start_ns: f64,
    x_correlation_id: Option<String>,
    conversation_id: Option<String>,
    turn_index: Option<f64>,
    benchmark_phase: Option<String>,
}

#[derive(Default, Deserialize)]
struct Metrics {
    time_to_first_token: Option<Metric>,
    request_latency: Option<Metric>,
    input_sequence_length: Option<Metric>,
    output_sequence_length: Option<Metric>,
    usage_prompt_cache_read_tokens: Option<Metric>,
}

#[derive(Deserialize)]
struct Metric {
    value: f64,
    unit: String,
}

/// The records of the run at `path`, which is its folder or the file itself.
pub(super) fn find(path: &Path) -> Result<PathBuf, Error> {
    if path.is_file() {
        return Ok(path.to_owned());
    }
    let mut found = FOLDERS.iter().map(|folder| RunPaths::all_in(&path.join(folder)));
    let runs = found.find(|runs| !runs.is_empty()).unwrap_or_default();
    let files: Vec<_> = runs.iter().map(|run| run.of(RunFile::Records)).collect();
    match &files[..] {
        [] => Err(format!("there is no {RECORDS} in {}; name the folder of a run, or that file", path.display())),
        [only] => Ok(only.clone()),
        [first, second, ..] => {
            Err(format!("{} and {} are of different runs; name one of them", first.display(), second.display()))
        }
    }
    .map_err(|cause| Error(format!("--fit: {cause}")))
}

/// In the order of their starts.
pub(super) fn read(path: &Path) -> Result<Vec<Record>, Error> {
    let unreadable = |error: std::io::Error| Error(format!("cannot read {}: {error}", path.display()));
    let mut records = Vec::new();
    for text in record_texts(path).map_err(unreadable)? {
        let text = text.map_err(unreadable)?;
        let parsed = match serde_json::from_slice::<Line>(text.json()) {
            Ok(line) => line.record(),
            // A run that was killed can end in part of a record.
            Err(error) if text.ends_file && text.is_cut(&error) && !records.is_empty() => Ok(None),
            Err(error) => Err(error.to_string().replace(" at line 1 column ", " at column ")),
        };
        let place = || format!("{}:{}", path.display(), text.line);
        records.extend(
            parsed.map_err(|cause| Error(format!("{}: {cause}; --fit needs the {RECORDS} of a run", place())))?,
        );
    }
    records.sort_by(|a, b| a.start.total_cmp(&b.start));
    Ok(records)
}

impl Line {
    /// `None` for a failure, or a response without times or counts.
    fn record(self) -> Result<Option<Record>, String> {
        let Self { metadata, metrics, error } = self;
        let value = |metric: Option<Metric>, wanted: &str| match metric {
            Some(Metric { unit, .. }) if !unit.trim().eq_ignore_ascii_case(wanted) => {
                Err(format!("a value is in {unit:.40?} instead of {wanted:?}"))
            }
            Some(Metric { value, .. }) if !(0.0..MAX_VALUE).contains(&value) => {
                Err(format!("{value:?} {wanted} is out of range"))
            }
            metric => Ok(metric.map(|metric| metric.value)),
        };
        let times = value(metrics.time_to_first_token, "ms")?.zip(value(metrics.request_latency, "ms")?);
        let counts =
            value(metrics.input_sequence_length, "tokens")?.zip(value(metrics.output_sequence_length, "tokens")?);
        let cached_tokens = value(metrics.usage_prompt_cache_read_tokens, "tokens")?;
        // As a float, a Unix time keeps a quarter of a microsecond.
        let start = metadata.request_start_ns / 1e9;
        Ok(times.zip(counts).filter(|_| error.is_none()).map(|((ttft, latency), (prompt_tokens, output_tokens))| {
            Record {
                start,
                first_token: start + ttft / 1e3,
                end: start + latency.max(ttft) / 1e3,
                prompt_tokens,
                output_tokens,
                cached_tokens,
                session: metadata.x_correlation_id.unwrap_or_default(),
                stream: metadata.conversation_id.unwrap_or_default(),
                turn: metadata.turn_index.unwrap_or(0.0) as usize,
                is_warmup: metadata.benchmark_phase.is_some_and(|phase| phase != "profiling"),
            }
        }))
    }
}
