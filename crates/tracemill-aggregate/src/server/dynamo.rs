//! Dynamo's frontend and router, in front of any engine.

use super::figures::Figures;
use super::metrics::Metrics;
use crate::numbers::ratio;

pub(super) fn add_frontend(metrics: &Metrics, figures: &mut Figures) {
    let Figures { adapter, cache, kv_cache, tokens, .. } = figures;
    adapter.insert_str(0, "dynamo-");
    cache.frontend_cached_tokens = metrics.total(&["dynamo_frontend_cached_tokens"]);
    cache.frontend_input_tokens = metrics.total(&["dynamo_frontend_input_sequence_tokens"]);
    cache.frontend_cache_hit_rate = ratio(cache.frontend_cached_tokens, cache.frontend_input_tokens);
    cache.router_kv_hit_rate = metrics.mean_fraction(&["dynamo_component_router_kv_hit_rate"]);
    cache.router_shared_cache_hit_rate = metrics.mean_fraction(&["dynamo_component_router_shared_cache_hit_rate"]);
    // A frontend whose workers do not report cached tokens counts none.
    let reported = cache.frontend_cache_hit_rate.filter(|&rate| rate > 0.0);
    cache.rates.overall = cache.rates.overall.or(reported).or(cache.router_shared_cache_hit_rate);
    let usage = metrics.peak_fraction(&["dynamo_component_gpu_cache_usage_percent"]);
    kv_cache.gpu_usage_pct = kv_cache.gpu_usage_pct.or(usage);
    // The workers of a disaggregated deployment count each prompt twice.
    tokens.prompt_total = cache.frontend_input_tokens.or(tokens.prompt_total);
    tokens.generation_total = metrics.total(&["dynamo_frontend_output_tokens"]).or(tokens.generation_total);
}
