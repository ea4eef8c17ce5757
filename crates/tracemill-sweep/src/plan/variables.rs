//! A point as InferenceX's job environment, and as the description of an eval.

use serde_json::{Map, Value, json};
use tracemill_catalog::{Component, Parallelism, Point, Topology, Workload};

use super::client;
use crate::word::{Slot, Variables, Word};

pub(super) fn of(point: &Point, result_name: &str, is_eval: bool) -> Variables {
    let (setup, mut variables) = (&*point.setup, Variables::new());
    let mut set = |name: &str, value: &dyn ToString| _ = variables.insert(name.to_owned(), Word::of(value.to_string()));
    let lengths = setup.workload.lengths();
    let [input, output, context] =
        lengths.map_or([0; 3], |lengths| [lengths.input, lengths.output, lengths.max_model_len()]);
    let common: [(&str, &dyn ToString); 22] = [
        ("IMAGE", &setup.identity.image),
        ("MODEL", &setup.identity.model),
        ("MODEL_PREFIX", &setup.identity.model_prefix),
        ("PRECISION", &setup.identity.precision),
        ("FRAMEWORK", &setup.identity.framework),
        ("RUNNER_TYPE", &setup.identity.runner),
        ("EXP_NAME", &point.name),
        ("RECIPE_FINGERPRINT", &point.fingerprint.as_deref().unwrap_or_default()),
        ("ISL", &input),
        ("OSL", &output),
        ("MAX_MODEL_LEN", &context),
        ("SPEC_DECODING", &setup.spec_decoding.name()),
        ("DISAGG", &setup.disagg),
        ("IS_MULTINODE", &setup.topology.is_multinode()),
        ("RUN_EVAL", &is_eval),
        ("EVAL_ONLY", &is_eval),
        ("KV_P2P_TRANSFER", &setup.kv_transfer.as_deref().unwrap_or_default()),
        ("ROUTER_METADATA", &metadata(setup.router.as_ref())),
        ("RANDOM_RANGE_RATIO", &0.8),
        ("IS_AGENTIC", &u8::from(lengths.is_none())),
        ("SCENARIO_SUBDIR", &if lengths.is_none() { "agentic/" } else { "fixed_seq_len/" }),
        ("RESULT_FILENAME", &result_name),
    ];
    common.into_iter().for_each(|(name, value)| set(name, value));
    match &setup.workload {
        Workload::Fixed { require_power: true, .. } if !is_eval => set("REQUIRE_POWER", &1),
        Workload::Fixed { .. } => {}
        Workload::Agentic { duration_s, offload, dram_gb } => {
            set("SCENARIO_TYPE", &setup.workload.scenario_type());
            set("DURATION", duration_s);
            set("KV_OFFLOADING", &if offload.is_some() { "dram" } else { "none" });
            set("KV_OFFLOAD_BACKEND", &offload.as_ref().map_or("", |backend| &*backend.name));
            set("KV_OFFLOAD_BACKEND_METADATA", &metadata(offload.as_ref()));
            set("TOTAL_CPU_DRAM_GB", &dram_gb.unwrap_or(0));
        }
    }
    let sizes = |d: &Parallelism| [("TP", d.tp), ("PP_SIZE", d.pp), ("DCP_SIZE", d.dcp), ("PCP_SIZE", d.pcp)];
    match &setup.topology {
        Topology::SingleNode(server) => {
            sizes(server).iter().for_each(|(name, size)| set(name, size));
            set("EP_SIZE", &server.ep);
            set("DP_ATTENTION", &server.dp_attention);
            set("GPU_COUNT", &server.gpus());
        }
        Topology::MultiNode { prefill, decode } => {
            for (role, pool) in [("PREFILL", prefill), ("DECODE", decode)] {
                let mut set = |name: &str, value: &dyn ToString| set(&format!("{role}_{name}"), value);
                sizes(&pool.parallelism).iter().for_each(|(name, size)| set(name, size));
                set("NUM_WORKERS", &pool.workers);
                set("EP", &pool.parallelism.ep);
                set("DP_ATTN", &pool.parallelism.dp_attention);
                set("GPUS", &pool.gpus());
                set("HARDWARE", &pool.hardware.as_deref().unwrap_or_default());
            }
            let settings = prefill.settings.iter().chain(&decode.settings).flatten();
            settings.filter_map(|setting| setting.split_once('=')).for_each(|(name, value)| set(name, &value));
        }
    }
    if is_eval {
        set("OPENAI_API_KEY", &"EMPTY");
    }
    let mut late = vec![("CONC", Slot::FirstConcurrency)];
    late.extend(setup.topology.is_multinode().then_some(("CONC_LIST", Slot::Concurrencies)));
    late.extend((setup.topology.is_multinode() && is_eval).then_some(("EVAL_CONC", Slot::Concurrencies)));
    variables.extend(late.into_iter().map(|(name, slot)| (name.to_owned(), Word::own(slot))));
    variables
}

/// Asks for InferenceX's quick look, if the point is agentic.
pub(super) fn hasten(variables: &mut Variables) {
    if let Some(duration) = variables.get_mut("DURATION") {
        *duration = Word::of(client::FAST_SECONDS);
        variables.insert("AIPERF_EXPERIMENTAL_FAST".to_owned(), Word::own(1));
    }
}

fn metadata(component: Option<&Component>) -> String {
    match component {
        None => String::new(),
        Some(Component { name, version: None }) => json!({"name": name}).to_string(),
        Some(Component { name, version }) => json!({"name": name, "version": version}).to_string(),
    }
}

/// InferenceX's `meta_env.json`.
pub(super) fn eval_meta(point: &Point, concurrency: u32) -> Map<String, Value> {
    let setup = &*point.setup;
    let lengths = setup.workload.lengths();
    let fields = [
        ("is_multinode", json!(setup.topology.is_multinode())),
        ("infmax_model_prefix", json!(&*setup.identity.model_prefix)),
        ("model", json!(&*setup.identity.model)),
        ("hw", json!(&*setup.identity.runner)),
        ("framework", json!(&*setup.identity.framework)),
        ("precision", json!(&*setup.identity.precision)),
        ("spec_decoding", json!(setup.spec_decoding.name())),
        ("isl", json!(lengths.map_or(0, |lengths| lengths.input))),
        ("osl", json!(lengths.map_or(0, |lengths| lengths.output))),
        ("conc", json!(concurrency)),
    ];
    let mut meta: Map<String, Value> = fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let roles = match &setup.topology {
        Topology::SingleNode(server) => {
            vec![("", server, None), ("prefill_", server, Some(1)), ("decode_", server, Some(1))]
        }
        Topology::MultiNode { prefill, decode } => vec![
            ("", &prefill.parallelism, None),
            ("prefill_", &prefill.parallelism, Some(prefill.workers)),
            ("decode_", &decode.parallelism, Some(decode.workers)),
        ],
    };
    for (role, d, workers) in roles {
        let sizes = [("tp", d.tp), ("pp", d.pp), ("dcp_size", d.dcp), ("pcp_size", d.pcp), ("ep", d.ep)];
        let counts = sizes.into_iter().chain(workers.map(|workers| ("num_workers", workers)));
        meta.extend(counts.map(|(name, count)| (format!("{role}{name}"), count.into())));
        meta.insert(format!("{role}dp_attention"), d.dp_attention.into());
    }
    meta
}
