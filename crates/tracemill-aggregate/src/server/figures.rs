//! What every engine's metrics are reduced to. Rates and `_pct` fields are fractions of 1.

use serde::Serialize;
use serde_json::{Map, Value};

use super::metrics::Metrics;

/// What the client counted, which stands in for totals that the server does not give.
pub(crate) struct ClientTotals {
    pub requests: u64,
    pub input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
}

pub(super) struct Engine {
    pub name: &'static str,
    /// Of its metrics' names.
    pub prefixes: &'static [&'static str],
    pub read: fn(&Metrics) -> Figures,
    /// Finds the tokens that the GPUs' KV cache holds in one log. This outranks the metrics.
    pub pool_in_log: Option<fn(&str) -> Option<f64>>,
}

#[derive(Default, Serialize)]
pub(super) struct Figures {
    pub present: bool,
    pub adapter: String,
    pub metric_count: usize,
    pub cache: Cache,
    pub kv_cache: KvCache,
    pub kv_offload: KvOffload,
    pub tokens: Tokens,
    pub sources: Vec<Source>,
}

#[derive(Default, Serialize)]
pub(super) struct Cache {
    #[serde(flatten)]
    pub rates: HitRates,
    pub prefix_cache_hits: Option<f64>,
    pub prefix_cache_queries: Option<f64>,
    pub external_prefix_cache_hits: Option<f64>,
    pub external_prefix_cache_queries: Option<f64>,
    pub cached_tokens_by_source: Map<String, Value>,
    pub frontend_cache_hit_rate: Option<f64>,
    pub router_kv_hit_rate: Option<f64>,
    pub router_shared_cache_hit_rate: Option<f64>,
    pub frontend_cached_tokens: Option<f64>,
    pub frontend_input_tokens: Option<f64>,
}

#[derive(Default, Serialize)]
pub(super) struct HitRates {
    #[serde(rename = "gpu_cache_hit_rate")]
    pub gpu: Option<f64>,
    #[serde(rename = "cpu_cache_hit_rate")]
    pub cpu: Option<f64>,
    #[serde(rename = "external_cache_hit_rate")]
    pub external: Option<f64>,
    #[serde(rename = "overall_cache_hit_rate")]
    pub overall: Option<f64>,
}

#[derive(Default, Serialize)]
pub(super) struct KvCache {
    pub gpu_usage_pct: Option<f64>,
    pub gpu_total_tokens: Option<f64>,
    pub cpu_usage_pct: Option<f64>,
    pub cpu_used_tokens: Option<f64>,
    pub cpu_total_tokens: Option<f64>,
}

#[derive(Default, Serialize)]
pub(super) struct KvOffload {
    pub bytes_gpu_to_cpu: Option<f64>,
    pub bytes_cpu_to_gpu: Option<f64>,
    pub time_gpu_to_cpu: Option<f64>,
    pub time_cpu_to_gpu: Option<f64>,
    pub bandwidth_gpu_to_cpu_bytes_per_second: Option<f64>,
    pub bandwidth_cpu_to_gpu_bytes_per_second: Option<f64>,
}

#[derive(Default, Serialize)]
pub(super) struct Tokens {
    pub prompt_total: Option<f64>,
    pub generation_total: Option<f64>,
    pub requests_completed: u64,
    pub prompt_by_source: PromptSources,
}

impl Tokens {
    pub(super) fn totals(prompt_total: Option<f64>, generation_total: Option<f64>) -> Self {
        Self { prompt_total, generation_total, ..Self::default() }
    }
}

#[derive(Default, Serialize)]
pub(super) struct PromptSources {
    pub gpu_cache_hit: Option<f64>,
    pub cpu_or_external_cache_hit: Option<f64>,
    pub computed: Option<f64>,
    pub raw: Map<String, Value>,
}

/// One engine of a deployment.
#[derive(Serialize)]
pub(super) struct Source {
    pub id: String,
    pub role: &'static str,
    pub prompt_tokens: Option<f64>,
    pub generation_tokens: Option<f64>,
    pub prefix_cache_hit_rate: Option<f64>,
    pub gpu_kv_cache_usage_pct: Option<f64>,
}

impl Figures {
    pub(super) fn complete(&mut self, metric_count: usize, client: &ClientTotals) {
        (self.present, self.metric_count) = (metric_count > 0, metric_count);
        if !self.present || self.adapter.is_empty() {
            self.adapter = "none".to_owned();
        }
        let tokens = &mut self.tokens;
        tokens.prompt_total = tokens.prompt_total.or(client.input_tokens).map(f64::round_ties_even);
        tokens.generation_total = tokens.generation_total.or(client.output_tokens).map(f64::round_ties_even);
        tokens.requests_completed = client.requests;
    }
}
