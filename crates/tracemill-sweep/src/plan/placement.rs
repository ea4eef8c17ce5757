//! The nodes and GPUs that a job asks Slurm for.

use tracemill_catalog::{Catalog, Setup};

use crate::job::Allocation;
use crate::word::{self, Variables, Word};

pub(super) fn allocation(
    catalog: &Catalog,
    setup: &Setup,
    args: &[String],
    variables: &Variables,
    has_client_node: bool,
) -> Result<Allocation, String> {
    let (gpus, runner) = (setup.topology.gpus(), &setup.identity.runner);
    let nodes = match setup.node_count {
        _ if !setup.topology.is_multinode() => 1,
        Some(nodes) => nodes.max(1),
        None => {
            let unknown = || format!("runners.yaml does not give the GPUs per node of `{runner}`");
            gpus.div_ceil(catalog.gpus_per_node(runner).ok_or_else(unknown)?.into()).max(1)
        }
    };
    let args = word::render(args, variables)?;
    if args.iter().any(Word::has_slot) {
        return Err("Slurm's arguments cannot use a placeholder that is known only once the job runs".to_owned());
    }
    if args.iter().map(Word::as_str).any(|arg| arg.starts_with("-M") || arg.split('=').next() == Some("--clusters")) {
        return Err("a job on another cluster cannot be followed; run the sweep there, without --clusters".to_owned());
    }
    Ok(Allocation { nodes, gpus_per_node: gpus.div_ceil(nodes), has_client_node, args })
}
