use serde_json::{Value, json};

use crate::support::{Made, SERVER, assert_fields, codes};

/// Each line is an endpoint, a name, a statistic, its value and any labels.
fn serving(framework: &str, lines: &str) -> Made {
    let mut metrics = json!({});
    for line in lines.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
        let [endpoint, name, stat, value, labels @ ..] = &line[..] else { continue };
        let labels: Value = labels.iter().filter_map(|label| label.split_once('=')).collect();
        let stats = json!({*stat: value.parse::<f64>().unwrap()});
        let mut all = metrics[name]["series"].as_array().cloned().unwrap_or_default();
        all.push(json!({"endpoint_url": endpoint, "labels": labels, "stats": stats, "timeslices": [{"total": 1}]}));
        metrics[name] = json!({"series": all});
    }
    let mut made = Made::new();
    made.agentic.deployment.framework = framework.to_owned();
    made.write(SERVER, json!({"metrics": metrics, "warmup_metrics": {"atom:x": {}}}).to_string());
    made
}

#[test]
fn vllm_adds_up_its_engines() {
    let made = serving(
        "vllm",
        "
        a vllm:prompt_tokens total 600 engine=0
        a vllm:prompt_tokens total 400 engine=1
        a vllm:prefix_cache_hits total 300 engine=0
        a vllm:prefix_cache_queries total 600 engine=0
        a vllm:prefix_cache_queries total 400 engine=1
        a vllm:external_prefix_cache_hits total 5
        a vllm:external_prefix_cache_queries total 0
        a vllm:kv_cache_usage_perc max 0.5 engine=0
        a vllm:gpu_cache_usage_perc max 80 engine=1
        a vllm:kv_offload_bytes_gpu_to_cpu total 90
        a vllm:kv_offload_time_gpu_to_cpu sum 3",
    );
    made.write("server.log", "GPU KV cache size: 9 tokens\n(EngineCore_DP0 pid=1) GPU KV cache size: 1 tokens\n\
        (EngineCore_DP0 pid=2) GPU KV cache size: 1,000 tokens\n\0\0\x1b[0m(EngineCore_DP1 pid=3) GPU KV cache size: 200 tokens");
    made.write("../../watchtower-1.out", "GPU KV cache size: 30 tokens\r\nGPU KV cache size: 4 tokens");
    let row = made.agentic().row;
    assert_eq!(row["kv_cache_pool_tokens"], 1234);
    assert_fields(
        &row["server_metrics"],
        json!({
            "adapter": "vllm", "metric_count": 9,
            "cache.gpu_cache_hit_rate": 0.3, "cache.overall_cache_hit_rate": 0.3, "cache.cpu_cache_hit_rate": null,
            "kv_cache.gpu_usage_pct": 0.8, "kv_offload.bandwidth_gpu_to_cpu_bytes_per_second": 30,
            "tokens.prompt_total": 1000, "tokens.generation_total": 200,
            "sources.0.prefix_cache_hit_rate": 0.5, "sources.1.id": "combined|a|engine=1",
        }),
    );
    assert_eq!(row["server_metrics"]["sources"].as_array().unwrap().len(), 2);
}

#[test]
fn a_transfer_to_decode_is_no_cache_hit_in_the_prefill_rates() {
    let made = serving(
        "dynamo-vllm",
        "
        p vllm:prompt_tokens_by_source total 600 source=local_cache_hit dynamo_component=prefill
        p vllm:prompt_tokens_by_source total 400 source=local_compute dynamo_component=prefill
        d vllm:prompt_tokens_by_source total 1000 source=external_kv_transfer component=backend worker_id=7
        d vllm:prompt_tokens total 2000 component=backend worker_id=7
        f dynamo_frontend_input_sequence_tokens sum 1000
        f dynamo_frontend_cached_tokens sum 250
        f dynamo_frontend_output_tokens total 70
        f dynamo_component_router_kv_hit_rate avg 40
        f dynamo_component_gpu_cache_usage_percent max 0.6",
    );
    let row = made.agentic().row;
    assert_fields(
        &row["server_metrics"],
        json!({
            "adapter": "dynamo-vllm", "tokens.prompt_total": 1000, "tokens.generation_total": 70,
            "cache.gpu_cache_hit_rate": 0.3, "cache.cpu_cache_hit_rate": 0.5, "cache.overall_cache_hit_rate": 0.8,
            "cache.frontend_cache_hit_rate": 0.25, "cache.router_kv_hit_rate": 0.4, "kv_cache.gpu_usage_pct": 0.6,
            "sources.0.id": "decode|d|worker_id=7", "sources.1.role": "prefill",
        }),
    );
    assert_fields(
        &row["tracemill"]["prefill_cache"],
        json!({"overall_cache_hit_rate": 0.6, "cpu_cache_hit_rate": null}),
    );
}

const SGLANG: &str = "
    a sglang:prompt_tokens total 1000
    a sglang:cached_tokens total 500 cache_source=device
    a sglang:cached_tokens total 200 cache_source=host
    a sglang:cached_tokens total 100 cache_source=storage
    a sglang:token_usage max 0.9
    a sglang:hicache_host_used_tokens max 30
    a sglang:hicache_host_total_tokens max 120
    a sglang:realtime_tokens total 200 mode=prefill_compute
    a sglang:realtime_tokens total 999 mode=decode
    a sglang:max_total_num_tokens max 50 dp_rank=0
    a sglang:max_total_num_tokens max 50 dp_rank=1";

#[test]
fn sglang_tells_its_cache_tiers_and_its_pool() {
    let made = serving("sglang", SGLANG);
    assert_fields(
        &made.agentic().row["server_metrics"],
        json!({
            "adapter": "sglang", "cache.gpu_cache_hit_rate": 0.5, "cache.cpu_cache_hit_rate": 0.2,
            "cache.external_cache_hit_rate": null, "cache.overall_cache_hit_rate": 0.8, "cache.cached_tokens_by_source.storage": 100,
            "kv_cache": {"gpu_usage_pct": 0.9, "gpu_total_tokens": 100, "cpu_usage_pct": 0.25, "cpu_used_tokens": 30, "cpu_total_tokens": 120},
            "tokens.prompt_by_source.computed": 200,
        }),
    );
    for (log, tokens) in [
        ("moe_dp_size=1, dp_size=4\n[DP0 TP0 EP0] max_total_num_tokens=10, x", 40),
        ("dp_size=4\n[DP0 TP0 EP0] max_total_num_tokens=10\n[DP1 TP1 EP1] max_total_num_tokens=11", 21),
        ("[TP0] max_total_num_tokens=7", 7),
    ] {
        made.write("server.log", log);
        assert_eq!(made.agentic().row["kv_cache_pool_tokens"], tokens, "{log}");
    }
    let older = serving("sglang", "a sglang:cache_hit_rate avg 0.2\nb sglang:cache_hit_rate avg 0.4");
    assert_eq!(older.agentic().row["server_metrics"]["cache"]["overall_cache_hit_rate"], 0.3);
}

#[test]
fn behind_dynamo_an_engines_own_counters_stand_beside_upstreams_blanks() {
    assert_fields(
        &serving("dynamo-sglang", SGLANG).agentic().row,
        json!({
            "server_metrics.adapter": "dynamo-vllm", "server_metrics.cache.gpu_cache_hit_rate": null, "kv_cache_pool_tokens": null,
            "tracemill.server_metrics.adapter": "dynamo-sglang", "tracemill.server_metrics.cache.gpu_cache_hit_rate": 0.5,
            "tracemill.server_metrics.kv_cache.gpu_total_tokens": 100,
        }),
    );
}

#[test]
fn atom_is_read_under_either_prefix() {
    let made = serving(
        "atom",
        "
        a atom:prefix_cache_full_tokens total 400
        b atom_prefix_cache_full_tokens_total total 600
        a atom:prefix_cache_cached_tokens total 700
        a atom_lmcache_loaded_tokens total 100
        a atom_kv_cache_usage_ratio max 0.4
        a vllm:prompt_tokens total 1",
    );
    assert_fields(
        &made.agentic().row["server_metrics"],
        json!({
            "adapter": "atom", "cache.gpu_cache_hit_rate": 0.7, "cache.external_cache_hit_rate": 0.1,
            "cache.overall_cache_hit_rate": 0.7, "kv_cache.gpu_usage_pct": 0.4, "tokens.prompt_total": 2000,
        }),
    );
}

#[test]
fn engines_that_upstream_refuses_give_a_row() {
    let tensorrt = serving(
        "trt",
        "
        a trtllm_prompt_tokens total 1000
        a trtllm_prompt_cached_tokens total 900
        a trtllm_kv_cache_hit_rate avg 0.1
        a trtllm_kv_cache_utilization max 0.7
        a trtllm_kv_cache_max_blocks max 10
        a trtllm_kv_cache_tokens_per_block max 32",
    );
    assert_fields(
        &tensorrt.agentic().row,
        json!({
            "server_metrics.adapter": "trtllm", "server_metrics.cache.gpu_cache_hit_rate": 0.9, "kv_cache_pool_tokens": 320,
            "server_metrics.kv_cache.gpu_usage_pct": 0.7, "server_metrics.tokens.prompt_by_source.computed": 100,
        }),
    );
    let llama = serving("llamacpp", "a llamacpp:prompt_tokens total 300\na llamacpp:tokens_predicted total 201");
    assert_fields(
        &llama.agentic().row["server_metrics"]["tokens"],
        json!({
            "prompt_total": 2000, "generation_total": 201, "prompt_by_source.computed": 300,
        }),
    );
    let unknown = serving("vllm", "a process_cpu_seconds total 1").agentic();
    assert_fields(&unknown.row["server_metrics"], json!({"present": true, "adapter": "none"}));
    assert_eq!(codes(&unknown.warnings), ["unknown_engine"]);
}

#[test]
fn without_metrics_the_client_and_the_log_fill_in() {
    let made = Made::new();
    made.write("server.log", "GPU KV cache size: 5 tokens");
    made.write(SERVER, "{\"metrics\": {\"vllm:");
    assert_eq!(codes(&made.agentic().warnings), ["server_metrics_unreadable", "server_metrics_unavailable"]);
    fs_err::remove_file(made.path(SERVER)).unwrap();
    assert_fields(
        &made.agentic().row,
        json!({
            "server_metrics.present": false, "server_metrics.adapter": "none", "server_metrics.tokens.prompt_total": 2000,
            "kv_cache_pool_tokens": 5, "warnings": ["server_metrics_export.json missing or empty"], "tracemill.valid": true,
        }),
    );
}
