//! The DRAM and the nodes that an item needs.

use crate::catalog::Catalog;
use crate::fault::Fault;
use crate::layout::Layout;
use crate::master::{Entry, Item};
use crate::recipe;
use crate::topology::{Pool, Topology};

/// 3 TB. Larger nodes get no larger budget, so that results compare.
const DRAM_MIB_MAX: u32 = 2_861_022;

/// The offload budget on one node: the node's DRAM, by the utilization, by the share of its GPUs in use.
pub(crate) fn dram_gb(
    catalog: &Catalog,
    entry: &Entry,
    item: &Item,
    utilization: Option<f64>,
) -> Result<Option<u64>, Fault> {
    let (Some(_), Some(utilization)) = (&item.offload, utilization) else {
        return Ok(item.offload.is_none().then_some(0));
    };
    let fault = |message: String, fix: &str| Fault::new(&item.place, format!("{}: {message}", entry.key), fix);
    let hardware = catalog.runners.hardware(&entry.identity.runner);
    let Some((node_gpus, dram_mib)) = hardware.and_then(|h| Some((u64::from(h.gpus_per_node), h.dram_mib?))) else {
        let message =
            format!("DRAM offloading needs the hardware of `{}`, which is not recorded", entry.identity.runner);
        return Err(fault(message, "give its `gpus-per-node` and `available-cpu-dram-mib` in runners.yaml"));
    };
    let gpus = match &item.topology {
        Topology::SingleNode(server) => server.gpus(),
        Topology::MultiNode { prefill, .. } => prefill.parallelism.gpus(),
    };
    let fits = match item.topology.is_multinode() {
        true => gpus.is_multiple_of(node_gpus) || node_gpus.is_multiple_of(gpus),
        false => gpus <= node_gpus,
    };
    if !fits {
        let message = format!("a server of {gpus} GPUs has no DRAM share on nodes of {node_gpus}");
        return Err(fault(message, "make it fit one node; a worker must divide a node evenly or fill whole nodes"));
    }
    Ok(Some(share_gb(dram_mib, utilization, gpus.min(node_gpus), node_gpus)))
}

/// Exact in decimal, since the result is rounded down and 0.7 is a little less as a float.
fn share_gb(dram_mib: u32, utilization: f64, gpus: u64, node_gpus: u64) -> u64 {
    let decimal = utilization.to_string();
    let digits = || decimal.bytes().filter(u8::is_ascii_digit).take(19);
    let numerator = digits().fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
    let denominator = 10u128.pow(digits().count() as u32 - 1);
    let bytes = u128::from(dram_mib.min(DRAM_MIB_MAX)) << 20;
    (bytes * numerator * u128::from(gpus) / (denominator * u128::from(node_gpus) * 1_000_000_000)) as u64
}

/// The nodes of a multi-node job in the later layout: as stated, or from its recipe, or from its GPUs.
pub(crate) fn node_count(catalog: &Catalog, entry: &Entry, item: &Item) -> Result<Option<u64>, Fault> {
    let (Layout::Later, Topology::MultiNode { prefill, decode }) = (catalog.layout, &item.topology) else {
        return Ok(None);
    };
    let from_recipe = || match &recipe::load(catalog, entry, &item.recipe()?).ok()?[..] {
        [recipe] => recipe.total_nodes(),
        _ => None,
    };
    if let Some(nodes) = item.nodes.map(u64::from).or_else(from_recipe) {
        return Ok(Some(nodes));
    }
    let of_pool = |pool: &Pool, variable: &str| {
        let fault = |place, message: String, fix: &str| Fault::new(place, format!("{}: {message}", entry.key), fix);
        if let Some(stated) = item.setting(variable) {
            let nodes = stated.text.parse::<u32>().map(u64::from);
            return nodes
                .map_err(|_| fault(&stated.place, format!("`{variable}` is not a number"), "give a node count"));
        }
        let label = pool.hardware.as_deref().unwrap_or(&entry.identity.runner);
        let message = || format!("the node count needs the GPUs per node of `{label}`, which are not recorded");
        let node_gpus = catalog.runners.gpus_per_node(label);
        let node_gpus = node_gpus.ok_or_else(|| fault(&item.place, message(), "add its cluster to runners.yaml"))?;
        Ok(pool.gpus().div_ceil(node_gpus.into()))
    };
    Ok(Some(of_pool(prefill, "PREFILL_NODES")?.saturating_add(of_pool(decode, "DECODE_NODES")?)))
}

#[cfg(test)]
mod tests {
    use super::share_gb;

    #[test]
    fn the_budget_is_capped_and_exact() {
        assert_eq!(share_gb(3_095_781, 0.8, 4, 8), 1199);
        // 1,953,125 MiB is exactly 2048 GB, so this share is exactly 693 GB; with floats it comes to just under.
        assert_eq!(share_gb(1_953_125, 0.7, 495, 1024), 693);
        assert_eq!(share_gb(1_953_125, 1.0, 8, 8), 2048);
        assert_eq!(share_gb(u32::MAX, 0.999_999_999_999_999_9, 100_000_000, 100_000_000), 2999);
        assert_eq!(share_gb(1, 1e-300, 1, 1), 0);
    }
}
