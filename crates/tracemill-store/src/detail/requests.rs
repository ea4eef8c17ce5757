//! A run's requests in a few dozen bytes each, from its journal or else from its records.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tracemill_measure::{Phase, RequestFigures, RunFile, RunPaths, record_texts, visit_journal};

use crate::error::unreadable;

/// Where the files of an agentic run are.
pub(crate) struct RunFiles<'a> {
    pub(crate) paths: RunPaths,
    pub(crate) summary: &'a serde_json::Value,
}

/// Times are in seconds, and a figure that is not known is NaN.
#[derive(Debug, Clone, Copy)]
pub(super) struct Request {
    pub(super) start: f64,
    pub(super) end: f64,
    pub(super) ttft: f32,
    pub(super) latency: f32,
    pub(super) itl: f32,
    pub(super) input_tokens: f32,
    pub(super) output_tokens: f32,
    pub(super) cached_tokens: f32,
    pub(super) cacheable_tokens: f32,
    pub(super) lane: Option<u32>,
    /// These two are indices of names.
    pub(super) play: u32,
    pub(super) conversation: u32,
    pub(super) is_subagent: bool,
    pub(super) is_warmup: bool,
    pub(super) succeeded: bool,
}

#[derive(Default)]
pub(super) struct Requests {
    /// By start, which counts from the first.
    pub(super) all: Vec<Request>,
    pub(super) origin_ns: u64,
    pub(super) names: FxHashMap<String, u32>,
}

impl Requests {
    pub(super) fn read(files: &RunFiles) -> Result<Self, String> {
        let mut requests = Self::default();
        let id = files.summary["benchmark_id"].as_str().unwrap_or_default();
        let from_journal = visit_journal(files.paths.folder(), id, |request, figures| {
            let (play, conversation) = (request.play as u32, requests.index_of(&request.conversation_id));
            let is_subagent = request.correlation_id != request.root_correlation_id;
            let added = requests.add(figures, (play, conversation), is_subagent, request.phase == Phase::Warmup);
            added.lane = Some(request.lane);
        });
        if !from_journal.map_err(unreadable)? {
            requests.read_records(files).map_err(|fault| format!("its records {fault}"))?;
        }
        requests.all.sort_by(|a, b| a.start.total_cmp(&b.start));
        let first = requests.all.first().map_or(0.0, |request| request.start);
        requests.all.iter_mut().for_each(|r| (r.start, r.end) = (r.start - first, r.end - first));
        requests.origin_ns = requests.origin_ns.saturating_add_signed((first * 1e9) as i64);
        Ok(requests)
    }

    fn read_records(&mut self, files: &RunFiles) -> Result<(), String> {
        for text in record_texts(&files.paths.of(RunFile::Records)).map_err(unreadable)? {
            let text = text.map_err(unreadable)?;
            match serde_json::from_slice(text.json()) {
                Ok(record) => self.add_record(record),
                Err(error) if text.ends_file && text.is_cut(&error) => {}
                Err(error) => return Err(format!("are broken in the one that starts in line {} ({error})", text.line)),
            }
        }
        Ok(())
    }

    fn add_record(&mut self, Record { metadata, metrics, error }: Record) {
        let (Some(start_ns), Some(end_ns)) = (metadata.request_start_ns, metadata.request_end_ns) else { return };
        let value = |metric: Option<Metric>| metric?.value;
        let tokens = |metric| value(metric).map(|tokens| tokens as u32);
        let figures = RequestFigures {
            succeeded: error.is_none(),
            start_ns: start_ns as u64,
            end_ns: end_ns as u64,
            first_token_ms: value(metrics.time_to_first_token),
            latency_ms: value(metrics.request_latency),
            full_inter_token_ms: value(metrics.full_response_inter_token_latency)
                .or(value(metrics.inter_token_latency)),
            input_tokens: tokens(metrics.input_sequence_length),
            output_tokens: tokens(metrics.output_sequence_length),
            cached_tokens: tokens(metrics.usage_prompt_cache_read_tokens),
            cacheable_tokens: None,
        };
        let conversation = metadata.conversation_id.unwrap_or_default();
        let play = metadata.root_correlation_id.or(metadata.x_correlation_id).unwrap_or_default();
        let names = (self.index_of(&play), self.index_of(&conversation));
        let is_warmup = metadata.benchmark_phase.is_some_and(|phase| phase != "profiling");
        self.add(figures, names, metadata.agent_depth.is_some_and(|depth| depth > 0.0), is_warmup);
    }

    fn add(&mut self, figures: RequestFigures, names: (u32, u32), is_subagent: bool, is_warmup: bool) -> &mut Request {
        if self.all.is_empty() {
            self.origin_ns = figures.start_ns;
        }
        let since_origin = |at_ns: u64| (i128::from(at_ns) - i128::from(self.origin_ns)) as f64 / 1e9;
        let seconds = |milliseconds: Option<f64>| milliseconds.map_or(f32::NAN, |ms| (ms / 1000.0) as f32);
        let tokens = |count: Option<u32>| count.map_or(f32::NAN, |count| count as f32);
        let request = Request {
            start: since_origin(figures.start_ns),
            end: since_origin(figures.end_ns.max(figures.start_ns)),
            ttft: seconds(figures.first_token_ms),
            latency: seconds(figures.latency_ms),
            itl: seconds(figures.full_inter_token_ms),
            input_tokens: tokens(figures.input_tokens),
            output_tokens: tokens(figures.output_tokens),
            cached_tokens: tokens(figures.cached_tokens),
            cacheable_tokens: tokens(figures.cacheable_tokens),
            lane: None,
            play: names.0,
            conversation: names.1,
            is_subagent,
            is_warmup,
            succeeded: figures.succeeded,
        };
        self.all.push_mut(request)
    }

    fn index_of(&mut self, name: &str) -> u32 {
        let next = self.names.len() as u32;
        self.names.get(name).copied().unwrap_or_else(|| *self.names.entry(name.to_owned()).or_insert(next))
    }
}

/// The share of all prompt tokens. It is absent if no request has the part.
pub(super) fn share_of_prompts<'a>(
    requests: impl Iterator<Item = &'a Request>,
    part: impl Fn(&Request) -> f32,
) -> Option<f64> {
    let (mut parts, mut prompts) = (None, 0.0);
    for request in requests.filter(|request| request.input_tokens > 0.0) {
        prompts += f64::from(request.input_tokens);
        if !part(request).is_nan() {
            *parts.get_or_insert(0.0) += f64::from(part(request).min(request.input_tokens));
        }
    }
    Some(parts? / prompts)
}

#[derive(Deserialize)]
struct Record<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(default)]
    metrics: RecordMetrics,
    error: Option<IgnoredAny>,
}

/// A double holds a Unix time to a quarter of a microsecond, which is enough for a chart.
#[derive(Deserialize)]
struct Metadata<'a> {
    request_start_ns: Option<f64>,
    request_end_ns: Option<f64>,
    agent_depth: Option<f64>,
    benchmark_phase: Option<Cow<'a, str>>,
    conversation_id: Option<Cow<'a, str>>,
    x_correlation_id: Option<Cow<'a, str>>,
    root_correlation_id: Option<Cow<'a, str>>,
}

#[derive(Default, Deserialize)]
struct RecordMetrics {
    time_to_first_token: Option<Metric>,
    request_latency: Option<Metric>,
    inter_token_latency: Option<Metric>,
    full_response_inter_token_latency: Option<Metric>,
    input_sequence_length: Option<Metric>,
    output_sequence_length: Option<Metric>,
    usage_prompt_cache_read_tokens: Option<Metric>,
}

#[derive(Deserialize)]
struct Metric {
    value: Option<f64>,
}
