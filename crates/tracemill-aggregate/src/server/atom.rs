use super::figures::{Cache, Engine, Figures, HitRates, KvCache, Tokens};
use super::metrics::Metrics;
use crate::numbers::ratio;

/// Its router rewrites the colon of the workers' names.
const PREFIXES: [&str; 2] = ["atom:", "atom_"];

pub(super) const ENGINE: Engine = Engine { name: "atom", prefixes: &PREFIXES, read, pool_in_log: None };

fn read(metrics: &Metrics) -> Figures {
    let total = |stem: &str| {
        let names = ["", "_total"].map(|ending| PREFIXES.map(|prefix| format!("{prefix}{stem}{ending}")));
        metrics.total(&names.iter().flatten().map(String::as_str).collect::<Vec<_>>())
    };
    let [cached, loaded, all] =
        ["prefix_cache_cached_tokens", "lmcache_loaded_tokens", "prefix_cache_full_tokens"].map(total);
    let (gpu, external) = (ratio(cached, all), ratio(loaded, all));
    Figures {
        cache: Cache {
            // The cached tokens may already include those loaded from outside.
            rates: HitRates { gpu, cpu: external, external, overall: gpu },
            prefix_cache_hits: cached,
            prefix_cache_queries: all,
            external_prefix_cache_hits: loaded,
            external_prefix_cache_queries: all,
            ..Cache::default()
        },
        kv_cache: KvCache {
            gpu_usage_pct: metrics.peak_fraction(&["atom:kv_cache_usage_ratio", "atom_kv_cache_usage_ratio"]),
            ..KvCache::default()
        },
        tokens: Tokens::totals(total("prompt_tokens"), total("generation_tokens")),
        ..Figures::default()
    }
}
