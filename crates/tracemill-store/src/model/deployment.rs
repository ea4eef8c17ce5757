//! What was measured, and under which load.
//!
//! The JSON of these types is stored, and is hashed into the ids of points. A new field must be left out of it while
//! it has its default.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Stands for a name that a run's files do not give.
pub const UNKNOWN: &str = "unknown";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Deployment {
    pub model: String,
    pub hardware: String,
    pub framework: String,
    pub precision: String,
    pub spec_method: String,
    pub disagg: bool,
    pub is_multinode: bool,
    /// The backend that holds offloaded KV blocks, or `on` if it is not named.
    pub kv_offload: Option<String>,
    pub topology: Topology,
    pub gpus: Option<u32>,
}

impl Deployment {
    /// A deployment of which only the model is known.
    pub(crate) fn of_model(model: &str) -> Self {
        Self {
            model: model.to_owned(),
            hardware: UNKNOWN.to_owned(),
            framework: UNKNOWN.to_owned(),
            precision: UNKNOWN.to_owned(),
            spec_method: "none".to_owned(),
            disagg: false,
            is_multinode: false,
            kv_offload: None,
            topology: Topology::Unknown,
            gpus: None,
        }
    }

    /// The topology and the offloading, which tell the deployments of one series apart.
    pub fn layout(&self) -> String {
        let topology = match (&self.topology, self.gpus) {
            (Topology::Unknown, Some(gpus)) => format!("{gpus} GPU"),
            (topology, _) => topology.to_string(),
        };
        match &self.kv_offload {
            Some(backend) => format!("{topology} offload-{backend}"),
            None => topology,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Topology {
    Unknown,
    Server(Parallelism),
    /// Without a decode pool, the first pool does both stages.
    Pools {
        prefill: Pool,
        decode: Option<Pool>,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Parallelism {
    pub tp: u32,
    pub pp: u32,
    pub dcp: u32,
    pub pcp: u32,
    pub ep: u32,
    pub dp_attention: bool,
}

impl Parallelism {
    /// Expert and decode-context parallelism add no GPU.
    pub(crate) fn gpus(&self) -> Option<u32> {
        self.tp.checked_mul(self.pp)?.checked_mul(self.pcp)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pool {
    pub workers: u32,
    #[serde(flatten)]
    pub parallelism: Parallelism,
    /// Of all its workers.
    pub gpus: Option<u32>,
    /// Present if it is not the deployment's.
    pub hardware: Option<String>,
}

impl fmt::Display for Parallelism {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "tp{}", self.tp)?;
        for (name, size) in [("pp", self.pp), ("dcp", self.dcp), ("pcp", self.pcp), ("ep", self.ep)] {
            if size > 1 {
                write!(out, "-{name}{size}")?;
            }
        }
        out.write_str(if self.dp_attention { "-dpa" } else { "" })
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}x{}", self.workers, self.parallelism)?;
        self.hardware.iter().try_for_each(|hardware| write!(out, "@{hardware}"))
    }
}

impl fmt::Display for Topology {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => out.write_str(UNKNOWN),
            Self::Server(parallelism) => parallelism.fmt(out),
            Self::Pools { prefill, decode: None } => prefill.fmt(out),
            Self::Pools { prefill, decode: Some(decode) } => write!(out, "P{prefill}+D{decode}"),
        }
    }
}

/// Written as `agentic`, `8k1k` or `1000_128`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Workload {
    Agentic,
    Fixed { isl: u32, osl: u32 },
}

impl fmt::Display for Workload {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Agentic => out.write_str("agentic"),
            Self::Fixed { isl, osl } if isl % 1024 == 0 && osl % 1024 == 0 => {
                write!(out, "{}k{}k", isl / 1024, osl / 1024)
            }
            Self::Fixed { isl, osl } => write!(out, "{isl}_{osl}"),
        }
    }
}

impl std::str::FromStr for Workload {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lengths = |text: &str, separators: &[char], unit: u32| {
            let (isl, osl) = text.split_once(separators)?;
            let length = |text: &str| text.parse::<u32>().ok()?.checked_mul(unit);
            Some(Self::Fixed { isl: length(isl)?, osl: length(osl)? })
        };
        let lower = text.trim().to_lowercase();
        let workload = match lower.strip_suffix('k') {
            _ if lower.starts_with("agentic") => Some(Self::Agentic),
            Some(thousands) => lengths(thousands, &['k'], 1024),
            None => lengths(&lower, &['_', '/'], 1),
        };
        workload.ok_or_else(|| format!("{text:?} is not a workload; write agentic, 8k1k or 1000_128"))
    }
}

impl From<Workload> for String {
    fn from(workload: Workload) -> Self {
        workload.to_string()
    }
}

impl TryFrom<String> for Workload {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// The unit of replacement: its newest run supplies all of its latest points.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Curve {
    pub model: String,
    pub workload: Workload,
    pub hardware: String,
    pub framework: String,
    pub precision: String,
    /// These three are absent for an agentic curve, whose points may differ in them.
    pub spec_method: Option<String>,
    pub disagg: Option<bool>,
    pub kv_offload: Option<bool>,
    /// A simulated run never replaces a measured one.
    pub simulated: bool,
}

impl Curve {
    pub fn of(deployment: &Deployment, workload: Workload, simulated: bool) -> Self {
        let is_fixed = workload != Workload::Agentic;
        Self {
            model: deployment.model.clone(),
            workload,
            hardware: deployment.hardware.clone(),
            framework: deployment.framework.clone(),
            precision: deployment.precision.clone(),
            spec_method: is_fixed.then(|| deployment.spec_method.clone()),
            disagg: is_fixed.then_some(deployment.disagg),
            kv_offload: is_fixed.then_some(deployment.kv_offload.is_some()),
            simulated,
        }
    }
}

impl fmt::Display for Curve {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {} {} {} {}", self.model, self.workload, self.hardware, self.framework, self.precision)?;
        let traits = [
            self.spec_method.as_deref().filter(|&method| method != "none"),
            (self.disagg == Some(true)).then_some("disagg"),
            (self.kv_offload == Some(true)).then_some("offload"),
            self.simulated.then_some("(simulated)"),
        ];
        traits.into_iter().flatten().try_for_each(|word| write!(out, " {word}"))
    }
}
