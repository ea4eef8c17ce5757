//! Which agentic run to read, and what only its launcher knows.

use std::path::PathBuf;

use tracemill_workload::hub::Hub;

use crate::deployment::{Component, Deployment};
use crate::power::Demand;

#[derive(Clone)]
pub struct AgenticRun {
    /// Holds `aiperf_artifacts` and the launcher's files, or is the folder of the artifacts, or the
    /// run's summary or records.
    pub dir: PathBuf,
    pub deployment: Deployment,
    /// By default the run's own.
    pub model: Option<String>,
    /// By default the run's own.
    pub concurrency: Option<u32>,
    pub kv_offload: Option<KvOffload>,
    pub cpu_dram_gb: u32,
    /// The share of failed requests above which the run fails.
    pub failed_request_threshold: f64,
    /// The run fails unless a server metric's name starts with this.
    pub required_metric_prefix: Option<String>,
    pub power: Demand,
    /// Where to look for the run's corpus, if that came from the hub. Pass an offline one to download nothing.
    pub hub: Option<Hub>,
}

#[derive(Debug, Clone)]
pub struct KvOffload {
    /// Such as `dram`.
    pub tier: String,
    pub backend: Component,
}
