//! The fields that say what was measured, which every kind of row has in some form.

use crate::model::deployment::{Deployment, Parallelism, Pool, Topology, Workload};
use crate::model::names;
use crate::read::fields::{Checked, Fields, required};

pub(super) fn deployment(row: Fields) -> Checked<Deployment> {
    let either = |ours: &str, theirs: &str| Ok::<_, String>(row.text(ours)?.or(row.text(theirs)?));
    let is_from_api = !row.has("hw") && row.has("hardware");
    let hardware = names::hardware(&either("hw", "hardware")?.unwrap_or_default());
    if hardware.is_empty() {
        return Err(format!("it has no `{}`", if is_from_api { "hardware" } else { "hw" }));
    }
    let model = match either("infmax_model_prefix", "model_prefix")?.filter(|prefix| prefix != "unknown") {
        Some(prefix) => names::model(&prefix),
        None if is_from_api => required("model", row.text("model"))?,
        None => names::model_of_path(&required("model", row.text("model"))?),
    };
    let is_multinode =
        row.flag("is_multinode")?.unwrap_or(!row.has("tp") && row.positive("decode_num_workers")?.is_some());
    let (topology, gpus) = topology(row, is_multinode, &hardware)?;
    let has_decode_workers = matches!(topology, Topology::Pools { decode: Some(_), .. });
    // Upstream takes the one nominal worker of a single-node eval for a sign of disaggregation.
    let is_mislabelled = row.has("task") && matches!(topology, Topology::Server(_));
    Ok(Deployment {
        model,
        hardware,
        framework: names::framework(&row.name("framework")?),
        precision: names::precision(&row.name("precision")?),
        spec_method: names::spec_method(&either("spec_decoding", "spec_method")?.unwrap_or_default()),
        disagg: has_decode_workers || (row.flag("disagg")? == Some(true) && !is_mislabelled),
        is_multinode,
        kv_offload: kv_offload(row)?,
        topology,
        gpus,
    })
}

/// The API mirrors one server into both roles, and counts its GPUs wrongly, so those counts are used only for pools.
fn topology(row: Fields, is_multinode: bool, hardware: &str) -> Checked<(Topology, Option<u32>)> {
    let (prefill, decode) = (pool(row, "prefill", hardware)?, pool(row, "decode", hardware)?);
    let is_one_server = !is_multinode
        && prefill.iter().chain(&decode).all(|pool| pool.workers == 1)
        && prefill.as_ref().map(|pool| pool.parallelism) == decode.as_ref().map(|pool| pool.parallelism)
        && (row.has("task") || row.flag("disagg")? != Some(true));
    let (prefill, decode) = match (prefill, decode) {
        (Some(prefill), decode) if !is_one_server => (prefill, decode),
        (None, Some(only)) => (only, None),
        _ => {
            let server = parallelism(row, "")?.or(parallelism(row, "prefill_")?);
            return Ok((server.map_or(Topology::Unknown, Topology::Server), server.and_then(|server| server.gpus())));
        }
    };
    let gpus = [&prefill].into_iter().chain(&decode).try_fold(0, |sum: u32, pool| sum.checked_add(pool.gpus?));
    Ok((Topology::Pools { prefill, decode }, gpus))
}

fn pool(row: Fields, role: &str, hardware: &str) -> Checked<Option<Pool>> {
    let Some(workers) = row.positive(&format!("{role}_num_workers"))? else { return Ok(None) };
    let Some(parallelism) = parallelism(row, &format!("{role}_"))? else { return Ok(None) };
    let by_shape = parallelism.gpus().and_then(|gpus| gpus.checked_mul(workers));
    // For an eval the API multiplies by EP too.
    let stated = row.positive(&format!("num_{role}_gpu"))?.filter(|_| !row.has("task"));
    let hardware = row.text(&format!("{role}_hw"))?.map(|own| names::hardware(&own)).filter(|own| own != hardware);
    Ok(Some(Pool { workers, parallelism, gpus: stated.or(by_shape), hardware }))
}

fn parallelism(row: Fields, prefix: &str) -> Checked<Option<Parallelism>> {
    let size = |name: &str| row.positive(&format!("{prefix}{name}"));
    let Some(tp) = size("tp")? else { return Ok(None) };
    let or_one = |name: &str| size(name).map(|size| size.unwrap_or(1));
    let dp_attention = row.flag(&format!("{prefix}dp_attention"))?.unwrap_or(false);
    let (pp, dcp, pcp, ep) = (or_one("pp")?, or_one("dcp_size")?, or_one("pcp_size")?, or_one("ep")?);
    Ok(Some(Parallelism { tp, pp, dcp, pcp, ep, dp_attention }))
}

fn kv_offload(row: Fields) -> Checked<Option<String>> {
    let mode = row.text("kv_offloading")?.or(row.text("offload_mode")?).map(|mode| mode.to_lowercase());
    let backend = row.get("kv_offload_backend").and_then(|backend| backend["name"].as_str().or(backend.as_str()));
    Ok(mode.filter(|mode| mode != "none" && mode != "off").map(|_| backend.unwrap_or("on").to_owned()))
}

pub(super) fn workload(row: Fields) -> Checked<Workload> {
    let kind = row.text("scenario_type")?.or(row.text("benchmark_type")?).unwrap_or_default();
    if kind.to_lowercase().starts_with("agentic") {
        return Ok(Workload::Agentic);
    }
    let lengths = row.positive("isl")?.zip(row.positive("osl")?);
    let (isl, osl) = lengths.ok_or("it is not agentic, and has no `isl` and `osl` above 0")?;
    Ok(Workload::Fixed { isl, osl })
}

pub(super) fn concurrency(row: Fields) -> Checked<u32> {
    row.positive("conc")?.ok_or_else(|| "it has no `conc` above 0".to_owned())
}
