//! The rows that an aggregator writes for a run, agentic or of fixed lengths.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::deployment::{concurrency, deployment, workload};
use super::quality;
use crate::batch::NewPoint;
use crate::model::deployment::{Deployment, Topology, Workload};
use crate::model::metrics::{Metrics, RATES};
use crate::model::names;
use crate::model::point::Measurement;
use crate::read::fields::{Checked, Fields, count, number};
use crate::text::clipped;

/// Fields that are read by name, alone or after `prefill_` or `decode_`. Any other number is kept as a metric, and
/// anything else as provenance.
const IDENTITY: [&str; 31] = [
    "conc",
    "isl",
    "osl",
    "tp",
    "pp",
    "ep",
    "dcp_size",
    "pcp_size",
    "dp_attention",
    "num_workers",
    "num_prefill_gpu",
    "num_decode_gpu",
    "disagg",
    "is_multinode",
    "infmax_model_prefix",
    "framework",
    "precision",
    "spec_decoding",
    "spec_method",
    "image",
    "recipe_fingerprint",
    "scenario_type",
    "benchmark_type",
    "hardware",
    "request_metrics",
    "server_metrics",
    "metrics",
    "tracemill",
    "warnings",
    "run_url",
    "date",
];
const STATS: [&str; 8] = ["mean", "median", "p75", "p90", "p95", "p99", "p99.9", "std"];
/// Each metric with its place in an agentic row's `request_metrics` or `server_metrics`.
const REQUEST_FIGURES: [(&str, &str); 8] = [
    ("total_tput_tps", "/throughput/total/tokens_per_second"),
    ("input_tput_tps", "/throughput/input/tokens_per_second"),
    ("output_tput_tps", "/throughput/output/tokens_per_second"),
    ("tput_per_gpu", "/throughput/per_gpu/total_tput_tps"),
    ("input_tput_per_gpu", "/throughput/per_gpu/input_tput_tps"),
    ("output_tput_per_gpu", "/throughput/per_gpu/output_tput_tps"),
    ("duration_seconds", "/throughput/duration_seconds"),
    ("theoretical_cache_hit_rate", "/cache/theoretical_cache_hit_rate"),
];
const SERVER_FIGURES: [(&str, &str); 6] = [
    ("server_gpu_cache_hit_rate", "/cache/gpu_cache_hit_rate"),
    ("server_cpu_cache_hit_rate", "/cache/cpu_cache_hit_rate"),
    ("server_external_cache_hit_rate", "/cache/external_cache_hit_rate"),
    ("server_overall_cache_hit_rate", "/cache/overall_cache_hit_rate"),
    ("gpu_kv_cache_usage_pct", "/kv_cache/gpu_usage_pct"),
    ("cpu_kv_cache_usage_pct", "/kv_cache/cpu_usage_pct"),
];
const OTHER_BLOCKS: [(&str, &str); 4] = [
    ("qps", "/qps"),
    ("input_tokens", "/tokens/input"),
    ("output_tokens_actual", "/tokens/output_actual"),
    ("output_tokens_expected", "/tokens/output_expected"),
];

type Figures = BTreeMap<String, f64>;

pub(crate) fn point(row: Fields) -> Checked<NewPoint> {
    let (mut deployment, workload) = (deployment(row)?, workload(row)?);
    if row.count("num_requests_successful")? == Some(0) {
        return Err("no request of its run succeeded".to_owned());
    }
    let (mut figures, mut provenance) = (Figures::new(), provenance(row));
    for (key, value) in row.0.iter().filter(|(key, value)| !is_identity(key) && is_figure(key, value)) {
        figures.extend(figure(key, value)?.map(|number| (key.clone(), number)));
        provenance.shift_remove(key);
    }
    if workload == Workload::Agentic {
        agentic_figures(row, &deployment, &mut figures)?;
    }
    // tracemill's aggregator knows of GPUs that the row's sizes leave out.
    let block = row.get("tracemill").unwrap_or(&Value::Null);
    if let Some(gpus) = count(&block["num_gpus"]).filter(|&gpus| deployment.gpus != Some(gpus)) {
        deployment.gpus = Some(gpus);
        figures
            .extend(RATES.iter().filter_map(|(_, name)| Some(((*name).to_owned(), number(&block["per_gpu"][name])?))));
    }
    provenance.extend(block.get("producer").map(|producer| ("aggregated_by".to_owned(), producer.clone())));
    Ok(NewPoint::new(measurement(row, deployment, workload, figures.into_iter().collect())?, provenance))
}

/// The part that rows of the API share.
pub(super) fn measurement(
    row: Fields,
    deployment: Deployment,
    workload: Workload,
    metrics: Metrics,
) -> Checked<Measurement> {
    let concurrency = concurrency(row)?;
    if let Some(error) = row.get("error").filter(|error| **error != false) {
        return Err(format!("it records an error: {}", clipped(&error.to_string(), 200)));
    }
    if metrics.get("tput_per_gpu").is_none_or(|rate| rate <= 0.0) {
        return Err("it has no throughput above 0".to_owned());
    }
    Ok(Measurement {
        deployment: Arc::new(deployment),
        workload,
        concurrency,
        simulated: row.get("tracemill").is_some_and(|block| block["simulated"] == true),
        image: row.text("image")?.as_deref().map(names::image),
        recipe_fingerprint: row.text("recipe_fingerprint")?,
        quality: Arc::new(quality::of_row(row, &metrics)),
        metrics,
    })
}

pub(super) fn provenance(row: Fields) -> Map<String, Value> {
    let others = row.0.iter().filter(|(key, value)| !is_identity(key) && !value.is_null() && !value.is_number());
    others.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn is_identity(key: &str) -> bool {
    let of_role = key.strip_prefix("prefill_").or_else(|| key.strip_prefix("decode_"));
    IDENTITY.contains(&of_role.unwrap_or(key))
}

fn is_rate_or_statistic(key: &str) -> bool {
    RATES.iter().any(|&(whole, per_gpu)| key == whole || key == per_gpu)
        || key.split_once('_').is_some_and(|(stat, _)| stat == "em" || STATS.contains(&stat))
}

fn is_figure(key: &str, value: &Value) -> bool {
    let is_count_or_power = ["num_requests_", "allocated_", "kv_cache_", "joules_", "power_", "avg_", "total_"]
        .iter()
        .any(|start| key.starts_with(start));
    value.is_number()
        || is_rate_or_statistic(key)
        || (is_count_or_power && (value.is_boolean() || number(value).is_some()))
}

/// Absent for null, and for anything but a number under a name that is not known to hold one.
pub(super) fn figure(key: &str, value: &Value) -> Checked<Option<f64>> {
    match number(value).or_else(|| value.as_bool().map(f64::from)) {
        Some(number) if number >= 0.0 => Ok(Some(number)),
        number if value.is_null() || value == "" || !is_rate_or_statistic(key) => Ok(number),
        _ => Err(format!("`{key}` is {}, not a number from 0 up", clipped(&value.to_string(), 60))),
    }
}

fn agentic_figures(row: Fields, deployment: &Deployment, figures: &mut Figures) -> Checked<()> {
    let [requests, server] = ["request_metrics", "server_metrics"].map(|key| row.get(key).unwrap_or(&Value::Null));
    for (places, within) in [(&REQUEST_FIGURES[..], requests), (&SERVER_FIGURES[..], server)] {
        for (name, value) in places.iter().filter_map(|(name, place)| Some((name, within.pointer(place)?))) {
            figures.extend(figure(name, value)?.map(|number| ((*name).to_owned(), number)));
        }
    }
    let latencies = requests["latency"].as_object().into_iter().flatten().map(|(name, block)| (name.as_str(), block));
    for (name, block) in
        latencies.chain(OTHER_BLOCKS.iter().filter_map(|(name, at)| Some((*name, requests.pointer(at)?))))
    {
        for (stat, value) in block.as_object().into_iter().flatten() {
            let key = format!("{}_{name}", if stat == "p50" { "median" } else { stat });
            if is_rate_or_statistic(&key) {
                figures.extend(figure(&key, value)?.map(|number| (key, number)));
            }
        }
    }
    for stat in STATS {
        for name in ["itl", "intvty"] {
            let full = figures.remove(&format!("{stat}_full_response_{name}"));
            figures.extend(full.map(|value| (format!("{stat}_{name}"), value)));
        }
        let itl = figures.get(&format!("{stat}_itl")).copied().filter(|&itl| itl > 0.0 && stat != "std");
        figures.extend(itl.map(|itl| (format!("{stat}_intvty"), itl.recip())));
    }
    // An agentic row divides by all GPUs, and a fixed-length one by those of the role.
    if let Topology::Pools { prefill, decode: Some(decode) } = &deployment.topology {
        for ((whole, per_gpu), pool) in RATES[1..].iter().zip([prefill, decode]) {
            let rate = figures.get(*whole).zip(pool.gpus).map(|(rate, gpus)| rate / f64::from(gpus));
            figures.extend(rate.map(|rate| ((*per_gpu).to_owned(), rate)));
        }
    }
    Ok(())
}
