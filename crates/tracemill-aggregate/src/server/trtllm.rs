use serde_json::Map;

use super::figures::{Cache, Engine, Figures, HitRates, KvCache, KvOffload, PromptSources, Tokens};
use super::metrics::Metrics;
use crate::numbers::ratio;

pub(super) const ENGINE: Engine = Engine { name: "trtllm", prefixes: &["trtllm_"], read, pool_in_log: None };

fn read(metrics: &Metrics) -> Figures {
    let total = |stem: &str| metrics.total(&[&format!("trtllm_{stem}"), &format!("trtllm_{stem}_total")]);
    let (prompt, cached) = (total("prompt_tokens"), total("prompt_cached_tokens"));
    let (reused, missed) = (total("kv_cache_reused_blocks"), total("kv_cache_missed_blocks"));
    // The gauge comes last because it counts from the server's start, warmup included.
    let gpu = ratio(cached, prompt)
        .or(ratio(reused, reused.zip(missed).map(|(reused, missed)| reused + missed)))
        .or(metrics.mean_fraction(&["trtllm_kv_cache_hit_rate"]));
    let by_source: Map<_, _> = cached.map(|tokens| ("device".to_owned(), tokens.into())).into_iter().collect();
    let pool = total("kv_cache_max_blocks").zip(metrics.peak(&["trtllm_kv_cache_tokens_per_block"]));
    Figures {
        cache: Cache {
            rates: HitRates { gpu, overall: gpu, ..HitRates::default() },
            cached_tokens_by_source: by_source.clone(),
            ..Cache::default()
        },
        kv_cache: KvCache {
            gpu_usage_pct: metrics.peak_fraction(&["trtllm_kv_cache_utilization"]),
            gpu_total_tokens: pool.map(|(blocks, tokens_per_block)| blocks * tokens_per_block),
            cpu_usage_pct: metrics.peak_fraction(&["trtllm_kv_cache_host_utilization"]),
            ..KvCache::default()
        },
        kv_offload: KvOffload {
            bytes_gpu_to_cpu: total("kv_cache_offload_bytes"),
            bytes_cpu_to_gpu: total("kv_cache_onboard_bytes"),
            ..KvOffload::default()
        },
        tokens: Tokens {
            prompt_by_source: PromptSources {
                gpu_cache_hit: cached,
                cpu_or_external_cache_hit: None,
                computed: prompt.zip(cached).map(|(prompt, cached)| (prompt - cached).max(0.0)),
                raw: by_source,
            },
            ..Tokens::totals(prompt, total("generation_tokens"))
        },
        ..Figures::default()
    }
}
