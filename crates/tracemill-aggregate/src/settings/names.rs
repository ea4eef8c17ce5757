//! The variables that each kind of row takes.

use Kind::{Count, Json, Path, Share, Switch, Text};

/// Many shells have this set to the size of the whole node, which would change every rate unseen.
const FLAG_ONLY: &str = "NUM_GPUS";

/// A heading of the help, and the variables under it.
pub type Group = (&'static str, &'static [Variable]);

pub struct Variable {
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Path,
    Count,
    /// From 0 to 1.
    Share,
    Json,
    Switch,
}

impl Variable {
    /// Without its dashes.
    pub fn flag(&self) -> String {
        flag(self.name)
    }

    pub fn is_flag_only(&self) -> bool {
        self.name == FLAG_ONLY
    }
}

fn flag(name: &str) -> String {
    name.trim_start_matches("AIPERF_").to_lowercase().replace('_', "-")
}

/// How a message names a variable.
pub(super) fn both_names(name: &str) -> String {
    format!("{name} (--{})", flag(name))
}

const fn variable(name: &'static str, kind: Kind, help: &'static str) -> Variable {
    Variable { name, kind, help }
}

const IDENTITY: Group = (
    "Deployment",
    &[
        variable("RUNNER_TYPE", Text, "Hardware, such as b200"),
        variable("MODEL_PREFIX", Text, "Short name of the model, such as dsv4"),
        variable("FRAMEWORK", Text, "Such as vllm, sglang or dynamo-trt"),
        variable("PRECISION", Text, "Such as fp8"),
        variable("SPEC_DECODING", Text, "Such as mtp [default: none]"),
        variable("IMAGE", Text, "Container image"),
        variable("RECIPE_FINGERPRINT", Text, "Digest of the recipe"),
        variable("ROUTER_METADATA", Json, "JSON with the router's name and version"),
        variable("KV_P2P_TRANSFER", Text, "Such as nixl"),
    ],
);

const SINGLE_NODE: Group = (
    "One node (sizes default to 1)",
    &[
        variable("TP", Count, "Tensor-parallel size"),
        variable("PP_SIZE", Count, "Pipeline-parallel size"),
        variable("PCP_SIZE", Count, "Prefill context-parallel size"),
        variable("DCP_SIZE", Count, "Decode context-parallel size"),
        variable("EP_SIZE", Count, "Expert-parallel size"),
        variable("DP_SIZE", Count, "Data-parallel size"),
        variable("DP_ATTENTION", Switch, "Data-parallel ranks share the tensor-parallel GPUs"),
        variable("NUM_GPUS", Count, "The number of GPUs, if the sizes do not tell it (not a variable)"),
    ],
);

/// The names that describe one role's workers, and their help.
macro_rules! role {
    ($heading:literal, $role:literal) => {
        (
            $heading,
            &[
                variable(concat!($role, "_NUM_WORKERS"), Count, "Number of workers"),
                variable(concat!($role, "_TP"), Count, "Like --tp, for each worker"),
                variable(concat!($role, "_PP_SIZE"), Count, "Like --pp-size"),
                variable(concat!($role, "_PCP_SIZE"), Count, "Like --pcp-size"),
                variable(concat!($role, "_DCP_SIZE"), Count, "Like --dcp-size"),
                variable(concat!($role, "_EP"), Count, "Like --ep-size"),
                variable(concat!($role, "_DP_SIZE"), Count, "Like --dp-size"),
                variable(concat!($role, "_DP_ATTN"), Switch, "Like --dp-attention"),
                variable(concat!($role, "_GPUS"), Count, "The role's GPUs, if the sizes do not tell them"),
                variable(concat!($role, "_HARDWARE"), Text, "Give it for both roles or for neither"),
            ],
        )
    };
}

const MULTI_NODE: Group = (
    "Several nodes",
    &[
        variable("IS_MULTINODE", Switch, "Use the prefill and decode workers below"),
        variable("DISAGG", Switch, "Prefill and decode run on different workers"),
    ],
);
const PREFILL: Group = role!("Prefill workers (all workers, without --disagg)", "PREFILL");
const DECODE: Group = role!("Decode workers", "DECODE");

pub const AGENTIC: &[Group] = &[
    (
        "Run",
        &[
            variable("RESULT_DIR", Path, "The run's folder [default: results]"),
            variable("RESULT_FILENAME", Text, "The row goes to this name plus .json (required)"),
            variable("AGENTIC_OUTPUT_DIR", Path, "Folder for the row [default: .]"),
            variable("MODEL", Text, "Full name of the model [default: the run's]"),
            variable("CONC", Count, "Concurrency [default: the run's]"),
            variable("KV_OFFLOADING", Text, "none, or a tier such as dram (required)"),
            variable("KV_OFFLOAD_BACKEND", Text, "Such as lmcache"),
            variable("KV_OFFLOAD_BACKEND_METADATA", Json, "JSON with the backend's name and version"),
            variable("TOTAL_CPU_DRAM_GB", Count, "Host memory given to the KV cache [default: 0]"),
        ],
    ),
    (
        "Checks",
        &[
            variable(
                "AIPERF_FAILED_REQUEST_THRESHOLD",
                Share,
                "Fail above this share of failed requests [default: 0.1]",
            ),
            variable("AIPERF_REQUIRED_SERVER_METRIC_PREFIX", Text, "Fail unless a server metric starts with this"),
            variable("ENABLE_AGENTX_POWER", Switch, "Read gpu_metrics.csv in the run's folder [default: true]"),
            variable("REQUIRE_POWER", Switch, "Fail without valid power figures"),
        ],
    ),
    IDENTITY,
    SINGLE_NODE,
    MULTI_NODE,
    PREFILL,
    DECODE,
];

pub const FIXED: &[Group] = &[
    (
        "Run",
        &[
            variable("RESULT_FILENAME", Text, "Read this name plus .json, in place of FILE"),
            variable("ISL", Count, "Nominal prompt length (required)"),
            variable("OSL", Count, "Nominal output length (required)"),
        ],
    ),
    (
        "Power",
        &[
            variable("GPU_METRICS_CSV", Path, "Log of nvidia-smi or amd-smi [default: gpu_metrics.csv]"),
            variable("POWER_ARTIFACT_DIR", Path, "srt-slurm's samples, for several nodes [default: LOGS/power]"),
            variable("POWER_PRODUCER_SHA", Text, "The commit of srt-slurm that must have made them"),
            variable("REQUIRE_POWER", Switch, "Fail without valid power figures"),
        ],
    ),
    IDENTITY,
    SINGLE_NODE,
    MULTI_NODE,
    PREFILL,
    DECODE,
];
