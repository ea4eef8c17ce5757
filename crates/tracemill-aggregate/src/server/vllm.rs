use serde_json::Value;

use super::figures::{Cache, Engine, Figures, HitRates, KvCache, KvOffload, PromptSources, Source, Tokens};
use super::logs::Sizes;
use super::metrics::{Metrics, Series};
use crate::numbers::{ratio, sum};

pub(super) const ENGINE: Engine = Engine { name: "vllm", prefixes: &["vllm:"], read, pool_in_log: Some(pool_in_log) };

const PROMPT: &str = "vllm:prompt_tokens";
const GENERATION: &str = "vllm:generation_tokens";
const HITS: &str = "vllm:prefix_cache_hits";
const QUERIES: &str = "vllm:prefix_cache_queries";
const BY_SOURCE: &str = "vllm:prompt_tokens_by_source";
/// The current name, and the older one.
const USAGE: [&str; 2] = ["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"];

fn read(metrics: &Metrics) -> Figures {
    let total = |name: &str| metrics.total(&[name]);
    let raw = metrics.totals_by(BY_SOURCE, "source");
    let from = |source: &str| raw.get(source).and_then(Value::as_f64);
    let (local, transferred, computed) = (from("local_cache_hit"), from("external_kv_transfer"), from("local_compute"));
    let all = sum(raw.values().filter_map(Value::as_f64));
    let (hits, queries) = (total(HITS), total(QUERIES));
    let external_hits = total("vllm:external_prefix_cache_hits");
    let external_queries = total("vllm:external_prefix_cache_queries");
    let gpu = ratio(local, all).or(ratio(hits, queries));
    let external = ratio(transferred, all).or(ratio(external_hits, external_queries));
    let cached = local.unwrap_or(0.0) + transferred.unwrap_or(0.0);
    Figures {
        cache: Cache {
            rates: HitRates {
                gpu,
                cpu: external,
                external,
                overall: if raw.is_empty() { gpu } else { ratio(Some(cached), all) },
            },
            prefix_cache_hits: hits,
            prefix_cache_queries: queries,
            external_prefix_cache_hits: external_hits,
            external_prefix_cache_queries: external_queries,
            ..Cache::default()
        },
        kv_cache: KvCache {
            gpu_usage_pct: metrics.peak_fraction(&USAGE),
            cpu_usage_pct: metrics.peak_fraction(&["vllm:cpu_kv_cache_usage_perc"]),
            ..KvCache::default()
        },
        kv_offload: offload(metrics),
        tokens: Tokens {
            prompt_by_source: PromptSources {
                gpu_cache_hit: local,
                cpu_or_external_cache_hit: transferred,
                computed,
                raw,
            },
            ..Tokens::totals(total(PROMPT), total(GENERATION))
        },
        sources: sources(metrics),
        ..Figures::default()
    }
}

fn offload(metrics: &Metrics) -> KvOffload {
    let [bytes_gpu_to_cpu, bytes_cpu_to_gpu, time_gpu_to_cpu, time_cpu_to_gpu] =
        ["bytes_gpu_to_cpu", "bytes_cpu_to_gpu", "time_gpu_to_cpu", "time_cpu_to_gpu"]
            .map(|name| metrics.total(&[&format!("vllm:kv_offload_{name}")]));
    KvOffload {
        bytes_gpu_to_cpu,
        bytes_cpu_to_gpu,
        time_gpu_to_cpu,
        time_cpu_to_gpu,
        bandwidth_gpu_to_cpu_bytes_per_second: ratio(bytes_gpu_to_cpu, time_gpu_to_cpu),
        bandwidth_cpu_to_gpu_bytes_per_second: ratio(bytes_cpu_to_gpu, time_cpu_to_gpu),
    }
}

fn sources(metrics: &Metrics) -> Vec<Source> {
    let engines = metrics.split("vllm:", |series| Some(identify(series))).into_iter();
    let telling = [PROMPT, GENERATION, HITS, QUERIES, USAGE[0], BY_SOURCE];
    let source = |((id, role), own): (_, Metrics)| Source {
        id,
        role,
        prompt_tokens: own.total(&[PROMPT]),
        generation_tokens: own.total(&[GENERATION]),
        prefix_cache_hit_rate: ratio(own.total(&[HITS]), own.total(&[QUERIES])),
        gpu_kv_cache_usage_pct: own.peak_fraction(&USAGE),
    };
    engines.filter(|(_, own)| own.series(&telling).next().is_some()).map(source).collect()
}

/// The id and the role of the engine that a series comes from.
fn identify(series: &Series) -> (String, &'static str) {
    let component = series.label("dynamo_component").filter(|name| !name.is_empty()).or(series.label("component"));
    let role = match component.as_deref() {
        Some("prefill") => "prefill",
        Some("backend" | "decode") => "decode",
        Some("frontend" | "router") => "router",
        _ => "combined",
    };
    let ranks =
        ["worker_id", "dp_rank", "engine"].map(|name| series.label(name).map(|value| format!("{name}={value}")));
    let parts = [Some(role.to_owned()), series.endpoint_url.clone()].into_iter().chain(ranks).flatten();
    (parts.collect::<Vec<_>>().join("|"), role)
}

fn pool_in_log(log: &str) -> Option<f64> {
    sum(Sizes::find(log, r"GPU KV cache size:\s*([\d,]+)\s*tokens", r"\((EngineCore(?:_DP\d+)?)\s+pid=\d+\)").values())
}
