//! The few figures of a row that a person looks at first.

use serde_json::Value;

use crate::terminal;

/// A label, the places where a row may have the figure, and the factor to show it by.
const FIGURES: [(&str, &[&str], f64); 10] = [
    ("GPUs", &["/tracemill/num_gpus"], 1.0),
    ("requests that succeeded (%)", &["/tracemill/success_rate"], 100.0),
    ("tokens/s per GPU", &["/tracemill/per_gpu/tput_per_gpu"], 1.0),
    ("output tokens/s per GPU", &["/tracemill/per_gpu/output_tput_per_gpu"], 1.0),
    ("median time to first token (ms)", &["/request_metrics/latency/ttft/p50", "/median_ttft"], 1000.0),
    ("median tokens/s per user", &["/request_metrics/latency/intvty/p50", "/median_intvty"], 1.0),
    (
        "cache hits (%)",
        &["/tracemill/server_metrics/cache/overall_cache_hit_rate", "/server_metrics/cache/overall_cache_hit_rate"],
        100.0,
    ),
    (
        "peak KV use (%)",
        &["/tracemill/server_metrics/kv_cache/gpu_usage_pct", "/server_metrics/kv_cache/gpu_usage_pct"],
        100.0,
    ),
    ("watts per GPU", &["/avg_power_w"], 1.0),
    ("joules per output token", &["/joules_per_output_token"], 1.0),
];

/// A member of the `tracemill` block, its value that calls for a mark in the title, and the mark.
const MARKS: [(&str, bool, &str); 3] =
    [("simulated", true, " (simulated)"), ("client_bound", true, " (client-bound)"), ("valid", false, " (failed)")];

pub(super) fn headlines(row: &Value) -> String {
    let applicable = MARKS.iter().filter(|(key, value, _)| row["tracemill"][key] == *value);
    let marks: String = applicable.map(|&(.., mark)| mark).collect();
    let figures = FIGURES.iter().filter_map(|(label, places, factor)| {
        let value = places.iter().find_map(|place| row.pointer(place)?.as_f64())?;
        Some(vec![label.to_string(), shown(value * factor)])
    });
    let table = terminal::table(&figures.collect::<Vec<_>>(), 1);
    format!("{} at concurrency {}{marks}\n{table}", row["model"].as_str().unwrap_or_default(), row["conc"])
}

fn shown(value: f64) -> String {
    match value {
        _ if value.fract() == 0.0 => format!("{value:.0}"),
        ..10.0 => format!("{value:.3}"),
        _ => format!("{value:.1}"),
    }
}
