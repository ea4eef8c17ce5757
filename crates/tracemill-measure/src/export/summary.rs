//! `profile_export_aiperf.json`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use crate::audit::{Coverage, Validity};
use crate::metrics::{Metrics, OVERFLOWS, SKIPPED_OVERFLOWS};
use crate::report::Report;
use crate::run::Stop;
use crate::tally::ErrorCount;
use crate::text::local_time;

/// The version of upstream's format, and that of the `tracemill` block in it.
const SCHEMA_VERSION: &str = "1.4";
const BLOCK_VERSION: u32 = 1;

#[derive(Serialize)]
struct Summary<'a> {
    schema_version: &'a str,
    aiperf_version: &'a str,
    benchmark_id: &'a str,
    #[serde(flatten)]
    metrics: Metrics,
    #[serde(skip_serializing_if = "Value::is_null")]
    input_config: &'a Value,
    run_info: Value,
    was_cancelled: bool,
    error_summary: &'a [ErrorCount],
    #[serde(skip_serializing_if = "Option::is_none")]
    start_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_time: Option<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    branch_stats: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    warmup_metrics: Option<&'a Metrics>,
    metadata: Metadata<'a>,
    tracemill: Value,
}

#[derive(Serialize)]
struct Metadata<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    dataset: Option<&'a Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metric_duration_coverage: Option<[&'a Coverage; 1]>,
    #[serde(flatten)]
    validity: Option<&'a Validity>,
}

pub(super) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let info = &report.info;
    let mut metrics = report.metrics.clone();
    if report.requests.overflowed > 0 {
        metrics.add([OVERFLOWS, SKIPPED_OVERFLOWS].map(|name| name.scalar(report.requests.overflowed as f64)));
    }
    let time = |at_ns: u64| local_time(at_ns, report.utc_offset_seconds);
    let summary = Summary {
        schema_version: SCHEMA_VERSION,
        aiperf_version: &report.producer,
        benchmark_id: &info.benchmark_id,
        metrics,
        input_config: &info.input_config,
        run_info: json!({
            "benchmark_id": info.benchmark_id,
            "random_seed": info.random_seed,
            "trial": 0,
            "cli_command": info.cli_command,
        }),
        was_cancelled: report.stop != Stop::Completed,
        error_summary: &report.errors,
        start_time: report.profiling_ns.and_then(|(start_ns, _)| time(start_ns)),
        end_time: report.profiling_ns.and_then(|(_, end_ns)| time(end_ns)),
        branch_stats: &report.branch_stats,
        warmup_metrics: (report.warmup_requests.sent > 0).then_some(&report.warmup_metrics),
        metadata: Metadata {
            dataset: info.dataset.as_ref(),
            metric_duration_coverage: report.coverage.as_ref().filter(|_| info.scenario.is_some()).map(|only| [only]),
            validity: report.validity.as_ref(),
        },
        tracemill: block(report),
    };
    serde_json::to_writer_pretty(&mut *out, &summary)?;
    writeln!(out)
}

fn block(report: &Report) -> Value {
    let bounds = |phase: Option<(u64, u64)>| phase.map(|(start, end)| json!({"start_ns": start, "end_ns": end}));
    json!({
        "schema_version": BLOCK_VERSION,
        "producer": report.producer,
        "simulated": report.info.simulated,
        "verdict": report.verdict(),
        "succeeded": report.succeeded(),
        "incomplete": report.stop != Stop::Completed,
        "stop": report.stop.name(),
        "stop_reason": report.stop.reason(),
        "requests": report.requests,
        "warmup_requests": report.warmup_requests,
        "phases": {"warmup": bounds(report.warmup_ns), "profiling": bounds(report.profiling_ns)},
        "utc_offset_seconds": report.utc_offset_seconds,
        "window": report.window,
        "client_bound": report.client_bound,
        "client": report.client,
        "cache": report.cache,
        "tokens": report.tokens,
        "intervals": report.intervals,
        "chunk_grid_ms": report.chunk_grid_ms,
        "warnings": report.warnings,
        "provenance": report.info.provenance,
    })
}
