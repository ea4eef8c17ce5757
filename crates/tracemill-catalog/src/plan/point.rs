use std::sync::Arc;

use crate::master::{Component, Identity, Item, Lengths, ScenarioType, SpecDecoding};
use crate::topology::Topology;

/// One job: a server, and the concurrencies to measure on it.
#[derive(Clone, Debug)]
pub struct Point {
    pub key: Arc<str>,
    /// InferenceX's `exp-name`, which is not unique.
    pub name: String,
    pub setup: Arc<Setup>,
    /// Never empty. A single-node point has one.
    pub concurrencies: Vec<u32>,
    pub eval: Option<Eval>,
    /// Set on the throughput points of a change.
    pub fingerprint: Option<String>,
    pub(crate) item: Arc<Item>,
}

impl Point {
    /// Whether the job measures throughput, and not only accuracy.
    pub fn is_throughput(&self) -> bool {
        self.eval.is_none_or(|eval| !eval.only)
    }

    pub(super) fn lowest(&self) -> u32 {
        self.concurrencies.iter().copied().min().unwrap_or_default()
    }

    pub(super) fn highest(&self) -> u32 {
        self.concurrencies.iter().copied().max().unwrap_or_default()
    }
}

/// All that describes a point but its concurrency. Points with equal setups lie on one curve.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Setup {
    pub identity: Identity,
    pub spec_decoding: SpecDecoding,
    pub disagg: bool,
    pub router: Option<Component>,
    pub kv_transfer: Option<String>,
    pub topology: Topology,
    pub workload: Workload,
    // The rest belongs to the later layout.
    pub srt_recipe: Option<String>,
    pub eval_srt_recipe: Option<String>,
    pub node_count: Option<u64>,
    pub power: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Workload {
    Fixed {
        lengths: Lengths,
        require_power: bool,
    },
    Agentic {
        /// Of each concurrency.
        duration_s: u32,
        /// The backend that offloads the KV cache to DRAM.
        offload: Option<Component>,
        /// For one server or prefill worker on one node. `None` if the config leaves it open.
        dram_gb: Option<u64>,
    },
}

impl Workload {
    pub fn scenario_type(&self) -> ScenarioType {
        if self.lengths().is_some() { ScenarioType::Fixed } else { ScenarioType::Agentic }
    }

    pub fn lengths(&self) -> Option<Lengths> {
        if let Self::Fixed { lengths, .. } = self { Some(*lengths) } else { None }
    }

    /// `agentic`, or the lengths as in `8k1k`.
    pub fn name(&self) -> String {
        self.lengths().map_or_else(|| "agentic".to_owned(), |lengths| lengths.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Eval {
    pub suite: Suite,
    pub concurrency: EvalConcurrency,
    /// The job measures no throughput.
    pub only: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvalConcurrency {
    One(u32),
    /// Each of the point's in turn.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Suite {
    pub framework: &'static str,
    /// Empty for the framework's default.
    pub name: &'static str,
}
