//! Which variables `aggregate` takes, and the typed values that they resolve to.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tracemill_aggregate::{
    AgenticRun, Component, Demand, Deployment, FixedRun, KvOffload, Pool, PowerPackage, Topology,
};
use tracemill_workload::hub::Hub;

use super::variables::{Group, Table, Variables, both_names};

const DEFAULT_FAILED_SHARE: f64 = 0.1;
/// Where InferenceX's GPU monitor writes, in the order in which its script looks.
const POWER_LOGS: [&str; 2] = ["gpu_metrics.csv", "/workspace/gpu_metrics.csv"];

const IDENTITY: Group = (
    "Deployment",
    &[
        ("RUNNER_TYPE", "Hardware, such as b200"),
        ("MODEL_PREFIX", "Short name of the model, such as dsv4"),
        ("FRAMEWORK", "Such as vllm, sglang or dynamo-trt"),
        ("PRECISION", "Such as fp8"),
        ("SPEC_DECODING", "Such as mtp [default: none]"),
        ("IMAGE", "Container image"),
        ("RECIPE_FINGERPRINT", "Digest of the recipe"),
        ("ROUTER_METADATA", "JSON with the router's name and version"),
        ("KV_P2P_TRANSFER", "Such as nixl"),
    ],
);

const SINGLE_NODE: Group = (
    "One node (sizes default to 1)",
    &[
        ("TP", "Tensor-parallel size"),
        ("PP_SIZE", "Pipeline-parallel size"),
        ("PCP_SIZE", "Prefill context-parallel size"),
        ("DCP_SIZE", "Decode context-parallel size"),
        ("EP_SIZE", "Expert-parallel size"),
        ("DP_SIZE", "Data-parallel size"),
        ("DP_ATTENTION", "Data-parallel ranks share the tensor-parallel GPUs?"),
        ("NUM_GPUS", "The number of GPUs, if the sizes do not tell it (not a variable)"),
    ],
);

/// The names that describe one role's workers, and their help.
macro_rules! role {
    ($heading:literal, $role:literal) => {
        (
            $heading,
            &[
                (concat!($role, "_NUM_WORKERS"), "Number of workers"),
                (concat!($role, "_TP"), "Like --tp, for each worker"),
                (concat!($role, "_PP_SIZE"), "Like --pp-size"),
                (concat!($role, "_PCP_SIZE"), "Like --pcp-size"),
                (concat!($role, "_DCP_SIZE"), "Like --dcp-size"),
                (concat!($role, "_EP"), "Like --ep-size"),
                (concat!($role, "_DP_SIZE"), "Like --dp-size"),
                (concat!($role, "_DP_ATTN"), "Like --dp-attention?"),
                (concat!($role, "_GPUS"), "The role's GPUs, if the sizes do not tell them"),
                (concat!($role, "_HARDWARE"), "Give it for both roles or for neither"),
            ],
        )
    };
}

const MULTI_NODE: Group = (
    "Several nodes",
    &[
        ("IS_MULTINODE", "Use the prefill and decode workers below?"),
        ("DISAGG", "Prefill and decode run on different workers?"),
    ],
);
const PREFILL: Group = role!("Prefill workers (all workers, without --disagg)", "PREFILL");
const DECODE: Group = role!("Decode workers", "DECODE");

pub(super) struct Agentic;

impl Table for Agentic {
    const GROUPS: &'static [Group] = &[
        (
            "Run",
            &[
                ("RESULT_DIR", "The run's folder [default: results]"),
                ("RESULT_FILENAME", "The row goes to this name plus .json (required)"),
                ("AGENTIC_OUTPUT_DIR", "Folder for the row [default: .]"),
                ("MODEL", "Full name of the model [default: the run's]"),
                ("CONC", "Concurrency [default: the run's]"),
                ("KV_OFFLOADING", "none, or a tier such as dram (required)"),
                ("KV_OFFLOAD_BACKEND", "Such as lmcache"),
                ("KV_OFFLOAD_BACKEND_METADATA", "JSON with the backend's name and version"),
                ("TOTAL_CPU_DRAM_GB", "Host memory given to the KV cache [default: 0]"),
            ],
        ),
        (
            "Checks",
            &[
                ("AIPERF_FAILED_REQUEST_THRESHOLD", "Fail above this share of failed requests [default: 0.1]"),
                ("AIPERF_REQUIRED_SERVER_METRIC_PREFIX", "Fail unless a server metric starts with this"),
                ("ENABLE_AGENTX_POWER", "Read gpu_metrics.csv in the run's folder [default: true]?"),
                ("REQUIRE_POWER", "Fail without valid power figures?"),
            ],
        ),
        IDENTITY,
        SINGLE_NODE,
        MULTI_NODE,
        PREFILL,
        DECODE,
    ];
}

pub(super) struct Fixed;

impl Table for Fixed {
    const GROUPS: &'static [Group] = &[
        (
            "Run",
            &[
                ("RESULT_FILENAME", "Read this name plus .json, in place of FILE"),
                ("ISL", "Nominal prompt length (required)"),
                ("OSL", "Nominal output length (required)"),
            ],
        ),
        (
            "Power",
            &[
                ("GPU_METRICS_CSV", "Log of nvidia-smi or amd-smi [default: gpu_metrics.csv]"),
                ("POWER_ARTIFACT_DIR", "srt-slurm's samples, for several nodes [default: LOGS/power]"),
                ("POWER_PRODUCER_SHA", "The commit of srt-slurm that must have made them"),
                ("REQUIRE_POWER", "Fail without valid power figures?"),
            ],
        ),
        IDENTITY,
        SINGLE_NODE,
        MULTI_NODE,
        PREFILL,
        DECODE,
    ];
}

/// The run, and where its row goes.
pub(super) fn agentic(given: &Variables, dir: Option<PathBuf>) -> Result<(AgenticRun, PathBuf)> {
    given.require(&["RESULT_FILENAME", "KV_OFFLOADING"], "an agentic row")?;
    let share = |text: &str| text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    let threshold = given.parsed("AIPERF_FAILED_REQUEST_THRESHOLD", "a share from 0 to 1", share)?;
    // Only a corpus that is already cached is worth reading for one field.
    let offline = |name: &str| if name == "HF_HUB_OFFLINE" { Some("1".to_owned()) } else { std::env::var(name).ok() };
    let run = AgenticRun {
        dir: dir.unwrap_or_else(|| given.text_or("RESULT_DIR", "results").into()),
        deployment: deployment(given)?,
        model: given.text("MODEL"),
        concurrency: given.count("CONC")?,
        kv_offload: kv_offload(given)?,
        cpu_dram_gb: given.count("TOTAL_CPU_DRAM_GB")?.unwrap_or(0),
        failed_request_threshold: threshold.unwrap_or(DEFAULT_FAILED_SHARE),
        required_metric_prefix: given.text("AIPERF_REQUIRED_SERVER_METRIC_PREFIX"),
        power: demand(given)?,
        hub: Some(Hub::from_variables(&offline)),
    };
    Ok((run, Path::new(&given.text_or("AGENTIC_OUTPUT_DIR", "")).join(result_file(given))))
}

/// The run, and where its row goes.
pub(super) fn fixed(given: &Variables, file: Option<PathBuf>) -> Result<(FixedRun, PathBuf)> {
    let mut required = vec!["RUNNER_TYPE", "MODEL_PREFIX", "FRAMEWORK", "PRECISION", "ISL", "OSL"];
    required.extend(file.is_none().then_some("RESULT_FILENAME"));
    required.extend((given.switch("IS_MULTINODE")? != Some(true) && !has_gpu_count(given)).then_some("TP"));
    given.require(&required, "a fixed-length row")?;
    let result = file.unwrap_or_else(|| result_file(given).into());
    let row = result.with_file_name(format!("agg_{}", result.file_name().unwrap_or_default().to_string_lossy()));
    let usual_logs = [result.with_file_name(POWER_LOGS[0])].into_iter().chain(POWER_LOGS.map(PathBuf::from));
    let logs: Vec<_> = given.text("GPU_METRICS_CSV").map(PathBuf::from).into_iter().chain(usual_logs).collect();
    let run = FixedRun {
        result,
        deployment: deployment(given)?,
        input_length: given.count("ISL")?.unwrap_or(0),
        output_length: given.count("OSL")?.unwrap_or(0),
        gpu_metrics: logs.iter().find(|log| log.is_file()).unwrap_or(&logs[0]).clone(),
        power_package: PowerPackage {
            dir: given.text_or("POWER_ARTIFACT_DIR", "LOGS/power").into(),
            producer_commit: given.text("POWER_PRODUCER_SHA"),
        },
        power: demand(given)?,
    };
    Ok((run, row))
}

fn result_file(given: &Variables) -> String {
    format!("{}.json", given.text_or("RESULT_FILENAME", "").trim_end_matches(".json"))
}

fn demand(given: &Variables) -> Result<Demand> {
    Ok(match (given.switch("REQUIRE_POWER")?, given.switch("ENABLE_AGENTX_POWER")?) {
        (Some(true), _) => Demand::Required,
        (_, Some(false)) => Demand::Off,
        _ => Demand::IfLogged,
    })
}

fn deployment(given: &Variables) -> Result<Deployment> {
    let disaggregated = given.switch("DISAGG")?.unwrap_or(false);
    let topology = topology(given, disaggregated)?;
    Ok(Deployment {
        hardware: given.text_or("RUNNER_TYPE", ""),
        image: given.text_or("IMAGE", ""),
        recipe_fingerprint: given.text_or("RECIPE_FINGERPRINT", ""),
        model_prefix: given.text_or("MODEL_PREFIX", ""),
        framework: given.text_or("FRAMEWORK", ""),
        precision: given.text_or("PRECISION", ""),
        spec_decoding: given.text_or("SPEC_DECODING", "none"),
        disaggregated,
        is_topology_assumed: matches!(topology, Topology::SingleNode(_)) && !has_gpu_count(given),
        topology,
        router: component(given, "ROUTER_METADATA", true)?,
        kv_p2p_transfer: given.text("KV_P2P_TRANSFER"),
    })
}

fn topology(given: &Variables, disaggregated: bool) -> Result<Topology> {
    if given.switch("IS_MULTINODE")? != Some(true) {
        if !has_gpu_count(given)
            && (disaggregated || given.count("PREFILL_NUM_WORKERS")?.is_some_and(|count| count > 0))
        {
            bail!("prefill and decode workers count only with {}", both_names("IS_MULTINODE"));
        }
        return Ok(Topology::SingleNode(pool(given, "", ["EP_SIZE", "DP_ATTENTION", "NUM_GPUS"])?));
    }
    let mut required = vec!["PREFILL_NUM_WORKERS", "PREFILL_TP"];
    let decode_workers = given.count("DECODE_NUM_WORKERS")?;
    if decode_workers
        .map_or(disaggregated || given.count("DECODE_GPUS")?.is_some_and(|count| count > 0), |count| count > 0)
    {
        required.extend(["DECODE_NUM_WORKERS", "DECODE_TP"]);
    }
    given.require(&required, "a multi-node row")?;
    let [prefill, decode] = ["PREFILL_", "DECODE_"].map(|role| pool(given, role, ["EP", "DP_ATTN", "GPUS"]));
    Ok(Topology::MultiNode { prefill: prefill?, decode: Pool { workers: decode_workers.unwrap_or(0), ..decode? } })
}

/// Whether anything says how many GPUs a single node used.
fn has_gpu_count(given: &Variables) -> bool {
    ["TP", "DP_SIZE", "NUM_GPUS"].iter().any(|name| given.text(name).is_some())
}

/// Three names differ between one node and a role.
fn pool(given: &Variables, prefix: &str, [ep, dp_attention, gpus]: [&str; 3]) -> Result<Pool> {
    let size = |name: &str| given.count(&format!("{prefix}{name}")).map(|size| size.unwrap_or(1));
    Ok(Pool {
        workers: size("NUM_WORKERS")?,
        tp: size("TP")?,
        pp: size("PP_SIZE")?,
        dcp: size("DCP_SIZE")?,
        pcp: size("PCP_SIZE")?,
        ep: size(ep)?,
        dp: size("DP_SIZE")?,
        dp_attention: given.switch(&format!("{prefix}{dp_attention}"))?.unwrap_or(false),
        gpus: given.count(&format!("{prefix}{gpus}"))?,
        hardware: given.text(&format!("{prefix}HARDWARE")),
    })
}

/// A workflow writes `null` for none.
fn component(given: &Variables, name: &str, needs_version: bool) -> Result<Option<Component>> {
    let is_whole = |component: &Component| {
        !component.name.is_empty() && component.version.as_ref().map_or(!needs_version, |version| !version.is_empty())
    };
    let parse =
        |text: &str| serde_json::from_str::<Option<Component>>(text).ok().filter(|found| found.iter().all(is_whole));
    Ok(given.parsed(name, r#"JSON such as {"name": "x", "version": "1.0"}"#, parse)?.flatten())
}

fn kv_offload(given: &Variables) -> Result<Option<KvOffload>> {
    let (tier, name) = (given.text_or("KV_OFFLOADING", ""), given.text("KV_OFFLOAD_BACKEND"));
    let described = component(given, "KV_OFFLOAD_BACKEND_METADATA", false)?;
    let backend = match (name, described) {
        (None, None) if tier == "none" => return Ok(None),
        _ if tier == "none" => bail!("KV_OFFLOADING is none; unset KV_OFFLOAD_BACKEND and KV_OFFLOAD_BACKEND_METADATA"),
        (Some(name), Some(backend)) if name != backend.name => {
            bail!("KV_OFFLOAD_BACKEND is {name:?} but its metadata names {:?}; make them agree", backend.name)
        }
        (_, Some(backend)) => backend,
        (Some(name), None) if name != "none" => Component { name, version: None },
        _ => bail!("KV_OFFLOADING is {tier:?}; name its backend with {}", both_names("KV_OFFLOAD_BACKEND")),
    };
    Ok(Some(KvOffload { tier, backend }))
}
