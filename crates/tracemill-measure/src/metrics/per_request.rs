//! The metrics of one successful request. This table drives the records, the summaries and goodput.

use super::name::{Name, name};
use crate::sample::{Maybe, Sample, milliseconds};

pub(crate) struct RequestMetric {
    pub(crate) name: Name,
    pub(crate) value: fn(&Sample) -> Option<f64>,
    /// The name of its sum over a phase, where that is a metric too.
    pub(super) total: Option<Name>,
    /// The name of its error-adjusted form.
    pub(super) adjusted: Option<Name>,
    /// Whether a goodput limit on it is a floor and not a ceiling.
    more_is_better: bool,
}

const fn metric(name: Name, value: fn(&Sample) -> Option<f64>) -> RequestMetric {
    RequestMetric { name, value, total: None, adjusted: None, more_is_better: false }
}

const fn time(tag: &'static str, title: &'static str, value: fn(&Sample) -> Option<f64>) -> RequestMetric {
    metric(name(tag, title, "ms"), value)
}

const fn tokens(tag: &'static str, title: &'static str, value: fn(&Sample) -> Option<f64>) -> RequestMetric {
    RequestMetric { more_is_better: true, ..metric(name(tag, title, "tokens"), value) }
}

const fn rate(tag: &'static str, title: &'static str, value: fn(&Sample) -> Option<f64>) -> RequestMetric {
    RequestMetric { more_is_better: true, ..metric(name(tag, title, "tokens/sec/user"), value) }
}

macro_rules! adjusted_time {
    ($tag:literal, $title:literal, $value:expr) => {
        RequestMetric {
            adjusted: Some(name(concat!("adj_", $tag), concat!($title, " (error-adjusted)"), "ms")),
            ..time($tag, $title, $value)
        }
    };
}

macro_rules! usage {
    ($tag:literal, $title:literal, $field:ident) => {
        tokens($tag, $title, |s| s.usage.$field.float()).summed(concat!("total_", $tag), concat!("Total ", $title))
    };
}

impl RequestMetric {
    const fn summed(self, tag: &'static str, title: &'static str) -> Self {
        Self { total: Some(name(tag, title, self.name.unit)), ..self }
    }

    const fn less_is_better(self) -> Self {
        Self { more_is_better: false, ..self }
    }
}

pub(crate) const ERROR_ISL: Name = name("error_isl", "Error Input Sequence Length", "tokens");
pub(crate) const CHUNK_GAPS: Name = name("inter_chunk_latency", "Inter Chunk Latency", "ms");

pub(crate) static REQUEST_METRICS: [RequestMetric; 41] = [
    adjusted_time!("time_to_first_token", "Time to First Token", Sample::first_token_ms),
    time("time_to_first_output_token", "Time to First Output Token", |s| ms(s.first_output_ns)),
    time("time_to_second_token", "Time to Second Token", |s| ms(s.first_gap_ns)),
    adjusted_time!("request_latency", "Request Latency", Sample::latency_ms),
    adjusted_time!("decode_duration", "Decode Duration", Sample::decode_ms),
    adjusted_time!("full_decode_duration", "Full Decode Duration", Sample::full_decode_ms),
    adjusted_time!("inter_token_latency", "Inter Token Latency", Sample::inter_token_ms),
    adjusted_time!(
        "full_response_inter_token_latency",
        "Full-Response Inter Token Latency",
        Sample::full_inter_token_ms
    ),
    rate("output_token_throughput_per_user", "Output Token Throughput Per User", |s| {
        per_second(1.0, s.inter_token_ms()?)
    }),
    rate("full_response_output_token_throughput_per_user", "Full-Response Output Token Throughput Per User", |s| {
        per_second(1.0, s.full_inter_token_ms()?)
    }),
    rate("e2e_output_token_throughput", "E2E Output Token Throughput", |s| {
        per_second(s.output_tokens.float()?, s.latency_ms()?)
    }),
    rate("prefill_throughput_per_user", "Prefill Throughput Per User", |s| {
        per_second(s.input_tokens.float()?, s.first_token_ms()?)
    }),
    tokens("input_sequence_length", "Input Sequence Length", |s| s.input_tokens.float())
        .summed("total_isl", "Total Input Sequence Length"),
    tokens("output_sequence_length", "Output Sequence Length", |s| s.output_tokens.float())
        .summed("total_osl", "Total Output Sequence Length"),
    tokens("output_token_count", "Output Token Count", answer_tokens)
        .summed("total_output_tokens", "Total Output Tokens"),
    tokens("reasoning_token_count", "Reasoning Token Count", |s| s.reasoning_tokens.float())
        .summed("total_reasoning_tokens", "Total Reasoning Tokens"),
    usage!("usage_prompt_tokens", "Usage Prompt Tokens", prompt),
    usage!("usage_completion_tokens", "Usage Completion Tokens", completion),
    usage!("usage_total_tokens", "Usage Total Tokens", total),
    usage!("usage_reasoning_tokens", "Usage Reasoning Tokens", reasoning),
    usage!("usage_prompt_cache_read_tokens", "Usage Prompt Cache Read Tokens", cache_read),
    usage!("usage_prompt_cache_write_tokens", "Usage Prompt Cache Write Tokens", cache_write).less_is_better(),
    usage!("usage_prompt_cache_miss_tokens", "Usage Prompt Cache Miss Tokens", cache_miss).less_is_better(),
    metric(name("usage_prompt_tokens_diff_pct", "Usage Prompt Diff %", "%"), |s| usage_differences(s)[0]),
    metric(name("usage_completion_tokens_diff_pct", "Usage Completion Diff %", "%"), |s| usage_differences(s)[1]),
    metric(name("usage_reasoning_tokens_diff_pct", "Usage Reasoning Diff %", "%"), |s| usage_differences(s)[2]),
    metric(name("osl_mismatch_diff_pct", "OSL Mismatch Diff %", "%"), |s| {
        s.output_excess().map(|(excess, limit)| excess / limit * 100.0)
    }),
    // The client has no pool to wait for, and resolves the server's name once, before the run.
    time("http_req_blocked", "HTTP Blocked", |_| Some(0.0)),
    time("http_req_dns_lookup", "HTTP DNS Lookup", |_| Some(0.0)),
    time("http_req_connecting", "HTTP Connecting", |s| Some(milliseconds(s.connecting_ns))),
    time("http_req_connection_overhead", "HTTP Connection Overhead", |s| Some(milliseconds(s.connecting_ns))),
    time("http_req_sending", "HTTP Sending", |s| ms(s.sending_ns)),
    time("http_req_waiting", "HTTP Waiting (TTFB)", |s| ms(s.waiting_ns)),
    time("http_req_receiving", "HTTP Receiving", |s| ms(s.receiving_ns)),
    time("http_req_duration", "HTTP Duration (excl. conn)", transfer_ms),
    time("http_req_total", "HTTP Total Time", |s| Some(milliseconds(s.connecting_ns) + transfer_ms(s)?)),
    metric(name("http_req_data_sent", "HTTP Data Sent", "KB"), |s| Some(f64::from(s.sent_bytes) / 1024.0)),
    metric(name("http_req_data_received", "HTTP Data Received", "KB"), |s| Some(f64::from(s.received_bytes) / 1024.0)),
    metric(name("http_req_chunks_sent", "HTTP Chunks Sent", "count"), |s| Some(s.writes.into())),
    metric(name("http_req_chunks_received", "HTTP Chunks Received", "count"), |s| Some(s.reads.into())),
    metric(name("http_req_connection_reused", "HTTP Connection Reused", "ratio"), |s| Some(s.reused_connection.into())),
];

fn ms(nanoseconds: Maybe<u64>) -> Option<f64> {
    nanoseconds.get().map(milliseconds)
}

fn per_second(amount: f64, milliseconds: f64) -> Option<f64> {
    (milliseconds > 0.0).then(|| amount * 1e3 / milliseconds)
}

fn answer_tokens(sample: &Sample) -> Option<f64> {
    Some(sample.output_tokens.float()? - sample.reasoning_tokens.float().unwrap_or(0.0)).filter(|&tokens| tokens > 0.0)
}

fn transfer_ms(sample: &Sample) -> Option<f64> {
    let stages_ns = sample.sending_ns.get()?.checked_add(sample.waiting_ns.get()?)?;
    stages_ns.checked_add(sample.receiving_ns.get()?).map(milliseconds)
}

/// How far the server's prompt, completion and reasoning counts are from the client's, in percent.
pub(super) fn usage_differences(sample: &Sample) -> [Option<f64>; 3] {
    if !sample.counted_by_client {
        return [None; 3];
    }
    let difference = |server: Maybe<u32>, client: Maybe<u32>| {
        let client = client.float().filter(|&tokens| tokens > 0.0)?;
        Some((server.float()? - client).abs() / client * 100.0)
    };
    [
        difference(sample.usage.prompt, sample.input_tokens),
        difference(sample.usage.completion, sample.output_tokens),
        difference(sample.usage.reasoning, sample.reasoning_tokens),
    ]
}

fn find(tag: &str) -> Option<&'static RequestMetric> {
    REQUEST_METRICS.iter().find(|metric| metric.name.tag == tag)
}

/// Checks that a goodput limit can be set on this tag. The error is a sentence for the user.
pub fn check_goodput_tag(tag: &str) -> Result<(), String> {
    let advice = "use one such as time_to_first_token, inter_token_latency, request_latency or \
        output_token_throughput_per_user";
    find(tag).map(drop).ok_or_else(|| format!("`{tag}` is not a metric with one value for each request; {advice}"))
}

/// Returns a test of whether a successful request meets every limit.
pub(super) fn goodput_test(limits: &[(String, f64)]) -> impl Fn(&Sample) -> bool {
    let limits: Vec<_> = limits.iter().map(|(tag, limit)| (find(tag), *limit)).collect();
    move |sample| {
        limits.iter().all(|&(metric, limit)| {
            metric.is_some_and(|metric| {
                (metric.value)(sample)
                    .is_some_and(|value| if metric.more_is_better { value >= limit } else { value <= limit })
            })
        })
    }
}
