use serde_json::Value;

use super::figures::{Cache, Engine, Figures, HitRates, KvCache, PromptSources, Tokens};
use super::logs::{Sizes, pattern};
use super::metrics::Metrics;
use crate::numbers::{ratio, sum};

pub(super) const ENGINE: Engine =
    Engine { name: "sglang", prefixes: &["sglang:"], read, pool_in_log: Some(pool_in_log) };

fn read(metrics: &Metrics) -> Figures {
    let prompt = metrics.total(&["sglang:prompt_tokens"]);
    let cached = metrics.totals_by("sglang:cached_tokens", "cache_source");
    let [device, host] = ["device", "host"].map(|source| cached.get(source).and_then(Value::as_f64));
    let overall = ratio(sum(cached.values().filter_map(Value::as_f64)), prompt);
    let overall = overall.or_else(|| metrics.mean_fraction(&["sglang:cache_hit_rate"]));
    let cpu_used_tokens = metrics.peak(&["sglang:hicache_host_used_tokens"]);
    let cpu_total_tokens = metrics.peak(&["sglang:hicache_host_total_tokens"]);
    let computed = metrics.totals_by("sglang:realtime_tokens", "mode").get("prefill_compute").and_then(Value::as_f64);
    Figures {
        cache: Cache {
            rates: HitRates { gpu: ratio(device, prompt), cpu: ratio(host, prompt), external: None, overall },
            cached_tokens_by_source: cached.clone(),
            ..Cache::default()
        },
        kv_cache: KvCache {
            gpu_usage_pct: metrics.peak_fraction(&["sglang:token_usage"]),
            gpu_total_tokens: metrics.total(&["sglang:max_total_num_tokens"]).map(f64::round_ties_even),
            cpu_usage_pct: ratio(cpu_used_tokens, cpu_total_tokens),
            cpu_used_tokens,
            cpu_total_tokens,
        },
        tokens: Tokens {
            prompt_by_source: PromptSources {
                gpu_cache_hit: device,
                cpu_or_external_cache_hit: host,
                computed,
                raw: cached,
            },
            ..Tokens::totals(prompt, metrics.total(&["sglang:generation_tokens"]))
        },
        ..Figures::default()
    }
}

/// Often only the first data-parallel rank logs its size.
fn pool_in_log(log: &str) -> Option<f64> {
    let sizes = Sizes::find(log, r"(?-u:\b)max_total_num_tokens=(\d+)", r"\b(DP\d+\s+TP\d+\s+EP\d+)\b").values();
    let ranks = pattern(r"(?-u:\b)dp_size=(\d+)").captures(log).and_then(|found| found[1].parse::<f64>().ok());
    match sizes[..] {
        [only] => Some(only * ranks.unwrap_or(1.0).max(1.0)),
        _ => sum(sizes),
    }
}
