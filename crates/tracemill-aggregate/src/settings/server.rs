//! The variables that describe the server: its names, its GPUs and its KV offloading.

use super::names::both_names;
use super::variables::Variables;
use crate::{Component, Deployment, Error, KvOffload, Pool, Topology};

pub(super) fn deployment(given: &Variables) -> Result<Deployment, Error> {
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

fn topology(given: &Variables, disaggregated: bool) -> Result<Topology, Error> {
    if given.switch("IS_MULTINODE")? != Some(true) {
        let has_roles = is_positive(given, "PREFILL_NUM_WORKERS")? || is_positive(given, "DECODE_NUM_WORKERS")?;
        if has_roles || (disaggregated && !has_gpu_count(given)) {
            return Err(Error(format!("prefill and decode workers count only with {}", both_names("IS_MULTINODE"))));
        }
        return Ok(Topology::SingleNode(pool(given, "", ["EP_SIZE", "DP_ATTENTION", "NUM_GPUS"])?));
    }
    if given.text("NUM_GPUS").is_some() {
        return Err(Error("--num-gpus counts a single node; give --prefill-gpus and --decode-gpus".to_owned()));
    }
    let mut required = vec!["PREFILL_NUM_WORKERS", "PREFILL_TP"];
    let decode_workers = given.count("DECODE_NUM_WORKERS")?;
    let implies_decode_workers = disaggregated || is_positive(given, "DECODE_GPUS")?;
    if decode_workers.map_or(implies_decode_workers, |count| count > 0) {
        required.extend(["DECODE_NUM_WORKERS", "DECODE_TP"]);
    }
    given.require(&required, "a multi-node row")?;
    let [prefill, decode] = ["PREFILL_", "DECODE_"].map(|role| pool(given, role, ["EP", "DP_ATTN", "GPUS"]));
    Ok(Topology::MultiNode { prefill: prefill?, decode: Pool { workers: decode_workers.unwrap_or(0), ..decode? } })
}

fn is_positive(given: &Variables, name: &str) -> Result<bool, Error> {
    Ok(given.count(name)?.is_some_and(|count| count > 0))
}

/// Whether anything says how many GPUs a single node used.
pub(super) fn has_gpu_count(given: &Variables) -> bool {
    ["TP", "DP_SIZE", "NUM_GPUS"].iter().any(|name| given.text(name).is_some())
}

/// Three names differ between one node and a role.
fn pool(given: &Variables, prefix: &str, [ep, dp_attention, gpus]: [&str; 3]) -> Result<Pool, Error> {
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
fn component(given: &Variables, name: &str, needs_version: bool) -> Result<Option<Component>, Error> {
    let is_whole = |component: &Component| {
        !component.name.is_empty() && component.version.as_ref().map_or(!needs_version, |version| !version.is_empty())
    };
    let parse =
        |text: &str| serde_json::from_str::<Option<Component>>(text).ok().filter(|found| found.iter().all(is_whole));
    Ok(given.parsed(name, r#"JSON such as {"name": "x", "version": "1.0"}"#, parse)?.flatten())
}

pub(super) fn kv_offload(given: &Variables) -> Result<Option<KvOffload>, Error> {
    let (tier, name) = (given.text_or("KV_OFFLOADING", ""), given.text("KV_OFFLOAD_BACKEND"));
    let described = component(given, "KV_OFFLOAD_BACKEND_METADATA", false)?;
    let conflict = match (name, described) {
        (None, None) if tier == "none" => return Ok(None),
        _ if tier == "none" => {
            "KV_OFFLOADING is none; unset KV_OFFLOAD_BACKEND and KV_OFFLOAD_BACKEND_METADATA".to_owned()
        }
        (Some(name), Some(backend)) if name != backend.name => {
            format!("KV_OFFLOAD_BACKEND is {name:?} but its metadata names {:?}; make them agree", backend.name)
        }
        (_, Some(backend)) => return Ok(Some(KvOffload { tier, backend })),
        (Some(name), None) if name != "none" => {
            return Ok(Some(KvOffload { tier, backend: Component { name, version: None } }));
        }
        _ => format!("KV_OFFLOADING is {tier:?}; name its backend with {}", both_names("KV_OFFLOAD_BACKEND")),
    };
    Err(Error(conflict))
}
