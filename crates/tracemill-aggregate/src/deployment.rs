//! What was measured: the names that identify a row, and the GPUs behind it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracemill_measure::Warning;

use crate::Error;
use crate::numbers::extend;

#[derive(Debug, Clone)]
pub struct Deployment {
    pub hardware: String,
    pub image: String,
    pub recipe_fingerprint: String,
    pub model_prefix: String,
    pub framework: String,
    pub precision: String,
    pub spec_decoding: String,
    pub disaggregated: bool,
    pub topology: Topology,
    /// Nobody stated the topology, which is a default.
    pub is_topology_assumed: bool,
    pub router: Option<Component>,
    pub kv_p2p_transfer: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Component {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Topology {
    SingleNode(Pool),
    /// Without disaggregation every worker is in `prefill`, and `decode` has none.
    MultiNode {
        prefill: Pool,
        decode: Pool,
    },
}

/// Workers of one shape. The default is one worker on one GPU.
#[derive(Debug, Clone)]
pub struct Pool {
    pub workers: u32,
    pub tp: u32,
    pub pp: u32,
    pub dcp: u32,
    pub pcp: u32,
    pub ep: u32,
    /// Data-parallel ranks of a worker.
    pub dp: u32,
    /// The data-parallel ranks share the tensor-parallel GPUs.
    pub dp_attention: bool,
    /// The pool's GPUs, where that is known better than its shape tells.
    pub gpus: Option<u32>,
    pub hardware: Option<String>,
}

impl Default for Pool {
    fn default() -> Self {
        Self { workers: 1, tp: 1, pp: 1, dcp: 1, pcp: 1, ep: 1, dp: 1, dp_attention: false, gpus: None, hardware: None }
    }
}

/// Which GPUs a rate is divided by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Counting {
    /// Expert parallelism never adds a GPU.
    Upstream,
    /// A worker has at least as many GPUs as it has expert ranks.
    Actual,
}

impl Pool {
    pub(crate) fn count(&self, counting: Counting) -> u64 {
        let product = |factors: &[u32]| factors.iter().fold(1u32, |product, &factor| product.saturating_mul(factor));
        let ranks = if self.dp_attention { self.tp.max(self.dp) } else { product(&[self.tp, self.dp]) };
        let stage = product(&[ranks, self.pcp]).max(if counting == Counting::Actual { self.ep } else { 1 });
        self.gpus.unwrap_or(product(&[self.workers, stage, self.pp])).into()
    }

    fn check(&self, role: &str) -> Result<(), Error> {
        let sizes = [("TP", self.tp), ("PP", self.pp), ("DCP", self.dcp), ("PCP", self.pcp), ("DP", self.dp)];
        match sizes.into_iter().find(|(_, size)| *size == 0) {
            Some((name, _)) => Err(Error(format!("the {role}'s {name} size is 0; give a size of at least 1"))),
            None if self.count(Counting::Upstream) == 0 => {
                Err(Error(format!("the {role} has no GPU; give its number of workers and their TP size")))
            }
            None => Ok(()),
        }
    }

    fn role_fields(&self, role: &str) -> Value {
        let gpus = self.count(Counting::Upstream);
        let shape = if gpus > 0 { self } else { &Self { tp: 0, ep: 0, ..Self::default() } };
        let mut fields = json!({
            format!("{role}_num_workers"): self.workers,
            format!("{role}_tp"): shape.tp,
            format!("{role}_pp"): shape.pp,
            format!("{role}_dcp_size"): shape.dcp,
            format!("{role}_pcp_size"): shape.pcp,
            format!("{role}_ep"): shape.ep,
            format!("{role}_dp_attention"): self.dp_attention.to_string(),
            format!("num_{role}_gpu"): gpus,
        });
        if let Some(hardware) = &self.hardware {
            fields[format!("{role}_hw")] = hardware.as_str().into();
        }
        fields
    }
}

/// Tokens per second and GPU.
#[derive(Serialize)]
pub(crate) struct PerGpu {
    tput_per_gpu: f64,
    output_tput_per_gpu: f64,
    input_tput_per_gpu: f64,
}

impl Topology {
    pub(crate) fn is_multinode(&self) -> bool {
        matches!(self, Self::MultiNode { .. })
    }

    /// The GPUs that prefill, and those that only decode.
    pub(crate) fn role_gpus(&self, counting: Counting) -> (u64, u64) {
        match self {
            Self::SingleNode(pool) => (pool.count(counting), 0),
            Self::MultiNode { prefill, decode } => (prefill.count(counting), decode.count(counting)),
        }
    }

    pub(crate) fn gpus(&self, counting: Counting) -> u64 {
        let (prefill, decode) = self.role_gpus(counting);
        prefill + decode
    }

    /// Input is divided by the GPUs that prefill, and output by those that decode.
    pub(crate) fn per_gpu(&self, total_rate: f64, output_rate: f64, counting: Counting) -> PerGpu {
        let (prefill, decode) = self.role_gpus(counting);
        PerGpu {
            tput_per_gpu: total_rate / (prefill + decode) as f64,
            output_tput_per_gpu: output_rate / if decode > 0 { decode } else { prefill } as f64,
            input_tput_per_gpu: (total_rate - output_rate) / prefill as f64,
        }
    }

    /// One `tp`, `ep` and `dp_attention` for the whole deployment.
    pub(crate) fn overall_fields(&self) -> Value {
        let (tp, ep, dp_attention) = match self {
            Self::SingleNode(pool) => (pool.tp, pool.ep, pool.dp_attention),
            Self::MultiNode { prefill, decode } => {
                let (tp, ep) = if decode.count(Counting::Upstream) > 0 { (decode.tp, decode.ep) } else { (0, 0) };
                (prefill.tp.saturating_add(tp), prefill.ep.max(ep), prefill.dp_attention || decode.dp_attention)
            }
        };
        json!({"tp": tp, "ep": ep, "dp_attention": dp_attention.to_string()})
    }

    pub(crate) fn detailed_fields(&self) -> Value {
        match self {
            Self::SingleNode(pool) => json!({"pp": pool.pp, "dcp_size": pool.dcp, "pcp_size": pool.pcp}),
            Self::MultiNode { prefill, decode } => {
                let mut fields = prefill.role_fields("prefill");
                extend(&mut fields, decode.role_fields("decode"));
                fields
            }
        }
    }

    fn check(&self) -> Result<(), Error> {
        let (prefill, decode) = match self {
            Self::SingleNode(pool) => return pool.check("server"),
            Self::MultiNode { prefill, decode } => (prefill, decode),
        };
        prefill.check("prefill role")?;
        if decode.gpus.unwrap_or(decode.workers) > 0 {
            decode.check("decode role")?;
        }
        if prefill.hardware.is_some() != decode.hardware.is_some() {
            return Err(Error("only one role names its hardware; name it for both or for neither".to_owned()));
        }
        Ok(())
    }
}

impl Deployment {
    /// Refuses a topology that cannot be, and returns the doubts about one that can.
    pub(crate) fn check(&self) -> Result<Vec<Warning>, Error> {
        self.topology.check()?;
        let mut warnings = Vec::new();
        let (counted, actual) = (self.topology.gpus(Counting::Upstream), self.topology.gpus(Counting::Actual));
        if counted != actual {
            let message = format!(
                "the per-GPU rates divide by {counted} GPU(s) as InferenceX does, but the expert-parallel size needs \
                 {actual}; use tracemill.per_gpu, or give the data-parallel size"
            );
            warnings.push(Warning::new("gpu_count", message));
        }
        if self.is_topology_assumed {
            let message =
                "no TP size was given, so the per-GPU rates assume one GPU; give the server's with TP or --tp";
            warnings.push(Warning::new("gpu_count_assumed", message));
        }
        let names = [
            ("hw", &self.hardware),
            ("infmax_model_prefix", &self.model_prefix),
            ("framework", &self.framework),
            ("precision", &self.precision),
        ];
        let empty: Vec<_> = names.into_iter().filter(|(_, value)| value.is_empty()).map(|(name, _)| name).collect();
        if !empty.is_empty() {
            let message =
                format!("the row has no {}; name the deployment before you compare or ingest it", empty.join(", "));
            warnings.push(Warning::new("unnamed_deployment", message));
        }
        Ok(warnings)
    }

    pub(crate) fn identity_fields(&self, concurrency: u64, model: &str) -> Value {
        json!({
            "hw": self.hardware,
            "conc": concurrency,
            "image": self.image,
            "recipe_fingerprint": self.recipe_fingerprint,
            "model": model,
            "infmax_model_prefix": self.model_prefix,
            "framework": self.framework,
            "precision": self.precision,
            "spec_decoding": self.spec_decoding,
            "disagg": self.disaggregated,
            "is_multinode": self.topology.is_multinode(),
        })
    }

    pub(crate) fn routing_fields(&self) -> Value {
        let fields = [("router", json!(self.router)), ("kv_p2p_transfer", json!(self.kv_p2p_transfer))];
        fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
    }
}
