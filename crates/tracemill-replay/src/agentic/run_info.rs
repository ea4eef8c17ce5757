//! The settings of a run as its files state them: in upstream's layout, and in full.

use std::time::Duration;

use serde_json::{Value, json};
use tracemill_measure::RunInfo;
use tracemill_schedule::Pressure;
use tracemill_workload::Trace;
use tracemill_workload::corpus::{self, Location};
use tracemill_workload::text::Tokenizer;

use super::identity::Identity;
use super::settings::Settings;
use crate::preflight::Contact;
use crate::target::secrets::Secrets;
use crate::target::shown;
use crate::values::Choice;

/// What would have to be equal to repeat the run, besides upstream's settings.
pub(super) fn provenance(settings: &Settings, traces: &[Trace], tokenizer: &Tokenizer) -> Value {
    let (corpus_digest, tokenizer_digest) = rayon::join(|| corpus::digest(traces), || tokenizer.digest());
    json!({
        "corpus": {"digest": corpus_digest, "traces": traces.len()},
        "tokenizer": {"digest": tokenizer_digest, "name": tokenizer.name()},
        "settings": further_settings(settings),
    })
}

pub(super) fn describe(
    settings: &Settings,
    identity: &Identity,
    contact: &Contact,
    tokenizer: &Tokenizer,
    provenance: Value,
) -> RunInfo {
    let Settings { corpus, schedule, results, .. } = settings;
    let dataset = match &corpus.location {
        Location::Local(_) => None,
        Location::Hub { repo } => Some(without_nulls(json!({
            "source_type": "public_dataset",
            "loader": corpus.alias,
            "hf_dataset_name": repo,
            "hf_split": "train",
            "num_dataset_entries": corpus.filter.max_traces,
        }))),
    };
    RunInfo {
        benchmark_id: identity.benchmark_id.clone(),
        cli_command: settings.command_line.clone(),
        random_seed: schedule.seed,
        input_config: without_nulls(input_config(settings, &contact.models, tokenizer)),
        dataset,
        provenance,
        scenario: settings.scenario.clone(),
        duration_seconds: schedule.duration.as_secs_f64(),
        slice_seconds: seconds(results.slice),
        goodput: results.goodput.clone(),
        file_prefix: results.file_prefix.clone(),
        simulated: contact.is_simulated,
    }
}

fn seconds(time: Option<Duration>) -> Option<f64> {
    time.map(|time| time.as_secs_f64())
}

fn input_config(settings: &Settings, models: &[String], tokenizer: &Tokenizer) -> Value {
    let Settings { corpus, schedule, shape, results, .. } = settings;
    let (kind, path, format, repo) = match &corpus.location {
        Location::Local(path) => ("file", Some(path.to_string_lossy()), Some("weka_trace"), None),
        Location::Hub { repo } => ("public", None, None, Some(repo)),
    };
    let (per_lane, pressure_time) = match schedule.pressure {
        Some(Pressure::RequestsPerLane(requests)) => (Some(requests), None),
        Some(Pressure::Duration(time)) => (None, Some(time)),
        None => (None, None),
    };
    let named_pages = results.metrics_pages.iter().filter(|page| page.named_by_user);
    json!({
        "models": {"items": models.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()},
        "endpoint": {
            "urls": settings.target.servers.iter().map(|server| &server.name).collect::<Vec<_>>(),
            "type": "chat",
            "streaming": shape.is_streaming,
            "use_server_token_count": shape.server_token_counts,
        },
        "datasets": [{
            "name": "main",
            "type": kind,
            "path": path,
            "format": format,
            "dataset": corpus.alias,
            "hf_weka_dataset": repo,
            "entries": corpus.filter.max_traces,
            "max_context_length": corpus.filter.max_context,
            "sampling": schedule.sampling.name(),
            "random_seed": schedule.seed,
            "trace_idle_gap_cap_seconds": seconds(schedule.trace_idle_cap),
        }],
        "phases": [{
            "name": "profiling",
            "kind": "profiling",
            "type": "concurrency",
            "duration": schedule.duration.as_secs_f64(),
            "requests": schedule.max_requests,
            "concurrency": schedule.lanes,
            "grace_period": seconds(schedule.grace),
            "timing_mode": "agentic_replay",
            "failed_request_threshold": schedule.failure_threshold,
            "trajectory_start_min_ratio": schedule.start_ratios.0,
            "trajectory_start_max_ratio": schedule.start_ratios.1,
            "burst_phase_starts": schedule.burst_starts,
            "system_idle_gap_cap_seconds": seconds(schedule.system_idle_cap),
            "warmup_requests_per_lane": per_lane,
            "agentic_cache_warmup_duration": seconds(pressure_time),
            "agentic_warmup_grace_period": seconds(schedule.warmup_grace),
        }],
        "artifacts": {"dir": results.dir.to_string_lossy(), "slice_duration": seconds(results.slice)},
        "tokenizer": {"name": tokenizer.name(), "revision": settings.tokenizer_revision},
        "gpu_telemetry": {"enabled": false},
        "server_metrics": {
            "enabled": !results.metrics_pages.is_empty(),
            "urls": named_pages.map(|page| &page.shown).collect::<Vec<_>>(),
            "formats": ["json", "csv"],
        },
        "runtime": {"workers": settings.event_loops, "stats_interval": results.stats_interval.as_secs_f64()},
        "scenario": settings.scenario.as_ref().map(|scenario| &scenario.name),
        "unsafe_override": settings.scenario.as_ref().map(|scenario| scenario.overridden),
    })
}

/// What upstream's layout does not hold.
fn further_settings(settings: &Settings) -> Value {
    let Settings { target, shape, wire, results, .. } = settings;
    let (options, detection) = (&settings.corpus.options, &settings.corpus.options.detection);
    json!({
        "routes": target.servers.iter().map(|server| shown(&server.url)).collect::<Vec<_>>(),
        "header_names": target.servers[0].headers.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        "session_headers": shape.session_headers,
        "extra_inputs": Secrets::default().hide_fields(&shape.extra_inputs.clone().into()),
        "output_limit_field": shape.limit_field,
        "cache_bust": shape.cache_bust.name(),
        "connection_reuse_strategy": shape.connections.name(),
        "dynamo_session_timeout_seconds": shape.dynamo_timeout_seconds,
        "request_timeout_seconds": wire.request_timeout.as_secs_f64(),
        "keepalive_timeout_seconds": wire.idle_timeout.as_secs_f64(),
        "tcp_user_timeout_seconds": wire.tcp_user_timeout.as_secs_f64(),
        "overflow_texts": settings.overflow_texts,
        "tasks": settings.tasks.share.tasks,
        "preflight": settings.preflight,
        "apply_chat_template": results.apply_chat_template,
        "scrape_interval_seconds": results.scrape_interval.as_secs_f64(),
        "ignore_trace_delays": options.ignore_delays,
        "use_think_time_only": options.use_think_time,
        "inter_turn_delay_cap_seconds": options.delay_cap_seconds,
        "synthesis_max_isl": options.max_input_tokens,
        "synthesis_max_osl": options.max_output_tokens,
        "tool_shaped_messages": options.tool_shaped,
        "chain_detection": {
            "split_flattened_agents": detection.split_flattened_agents,
            "seam_max_gap_seconds": detection.seam_max_gap_seconds,
            "seam_min_overlap_ratio": detection.seam_min_overlap_ratio,
            "aux_max_requests": detection.aux_max_requests,
            "aux_isl_floor": detection.aux_isl_floor,
            "aux_isl_ratio": detection.aux_isl_ratio,
            "aux_cross_model": detection.aux_cross_model,
            "aux_reduction_osl_max": detection.aux_reduction_osl_max,
            "aux_reduction_ratio": detection.aux_reduction_ratio,
            "worker_group_min": detection.worker_group_min,
        },
    })
}

/// Upstream leaves out what is not set.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
