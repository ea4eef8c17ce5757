//! The row's `server_metrics`. Each engine's rules are in a file of its own.

mod atom;
mod dynamo;
mod figures;
mod llamacpp;
mod logs;
mod metrics;
mod sglang;
mod trtllm;
mod vllm;

use std::path::Path;

use serde_json::{Value, json};

pub(crate) use self::figures::ClientTotals;
use self::figures::{Engine, Figures};
use self::logs::Logs;
pub(crate) use self::metrics::Metrics;
use crate::outcome::Findings;

/// In the order in which they claim a run's metrics. Upstream knows the first three.
const ENGINES: [&Engine; 5] = [&atom::ENGINE, &sglang::ENGINE, &vllm::ENGINE, &trtllm::ENGINE, &llamacpp::ENGINE];

pub(crate) struct Report {
    pub fields: Value,
    pub corrections: Value,
}

pub(crate) fn report(
    metrics: &Metrics,
    framework: &str,
    dir: &Path,
    client: &ClientTotals,
    findings: &mut Findings,
) -> Report {
    let (framework, logs) = (framework.to_lowercase(), Logs::find(dir));
    let is_dynamo = framework.starts_with("dynamo") || metrics.has_prefix("dynamo_");
    let found = ENGINES.into_iter().find(|engine| engine.prefixes.iter().any(|prefix| metrics.has_prefix(prefix)));
    let named = ENGINES.into_iter().find(|engine| engine.name == framework.trim_start_matches("dynamo-"));
    let describe = |engine: Option<&Engine>| {
        let mut figures = engine.map_or_else(Figures::default, |engine| read(engine, metrics, &logs, is_dynamo));
        figures.complete(metrics.len(), client);
        figures
    };
    // Upstream reads every Dynamo deployment by vLLM's names.
    let own = found.or(named.filter(|_| is_dynamo || metrics.len() == 0));
    let upstreams = if is_dynamo { Some(&vllm::ENGINE) } else { own };
    let figures = describe(upstreams);

    let mut fields = json!({"server_metrics": figures, "kv_cache_pool_tokens": figures.kv_cache.gpu_total_tokens});
    let mut corrections = json!({});
    if metrics.len() == 0 {
        fields["warnings"] = json!(["server_metrics_export.json missing or empty"]);
        let message = "the run has no server metrics, so the row has no cache hit rate or KV use; \
                       turn the server's metrics on and run again to get them";
        findings.warn("server_metrics_unavailable", message);
    } else if upstreams.is_none() {
        let message = "the server's metrics are of no known engine, so the row has no cache hit rate or KV use; \
                       give the workers' pages with --server-metrics";
        findings.warn("unknown_engine", message);
    }
    if is_dynamo && own.is_some_and(|engine| engine.name != vllm::ENGINE.name) {
        corrections["server_metrics"] = json!(describe(own));
    }
    if let Some((engine, prefill)) = found.zip(metrics.of_prefill_workers()) {
        corrections["prefill_cache"] = json!((engine.read)(&prefill).cache.rates);
    }
    Report { fields, corrections }
}

fn read(engine: &Engine, metrics: &Metrics, logs: &Logs, is_dynamo: bool) -> Figures {
    let mut figures = (engine.read)(metrics);
    figures.adapter = engine.name.to_owned();
    if let Some(tokens) = engine.pool_in_log.and_then(|parse| logs.sum(parse)) {
        figures.kv_cache.gpu_total_tokens = Some(tokens);
    }
    if is_dynamo {
        dynamo::add_frontend(metrics, &mut figures);
    }
    figures
}
