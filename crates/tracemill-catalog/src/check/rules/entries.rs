//! Entries against the runners, and values that pass the schema but cannot be meant.

use std::collections::{HashMap, HashSet};

use crate::check::scope::Scope;
use crate::fault::{Fault, Kind};
use crate::layout::MASTER_ENDING;
use crate::master::{Lengths, Load};
use crate::plan;
use crate::runners::CLUSTER_PREFIX;
use crate::topology::Topology;
use crate::words::{quoted, suggest};

pub(super) fn out_of_range(scope: &Scope) -> Vec<Fault> {
    let mut faults = scope.defects(&[Kind::Range]);
    for usage in &scope.usages {
        let Topology::SingleNode(server) = usage.item.topology else { continue };
        let (gpus, runner) = (server.gpus(), &usage.entry.identity.runner);
        if let Some(node_gpus) =
            scope.catalog.runners.gpus_per_node(runner).filter(|&node_gpus| gpus > node_gpus.into())
        {
            let message = format!("one server needs {gpus} GPUs, but a node of `{runner}` has {node_gpus}");
            faults.push(usage.fault(
                &usage.item.place,
                &message,
                "lower `tp`, `pp` or `pcp-size`, or use several nodes",
            ));
        }
        if gpus > 0 && u64::from(server.ep) > gpus {
            let message = format!("`ep` is {}, but the server is counted as {gpus} GPUs", server.ep);
            faults.push(usage.fault(
                &usage.item.place,
                &message,
                "make `tp` the number of GPUs in use, and `ep` at most that",
            ));
        }
    }
    faults
}

pub(super) fn misnamed_masters(scope: &Scope) -> Vec<Fault> {
    let catalog = scope.catalog;
    let paths = catalog.tree.files_in(&catalog.layout.configs(), "-master.yml");
    let unread =
        paths.iter().filter(|path| !catalog.masters.contains(path)).filter_map(|path| catalog.tree.source(path));
    let fix = format!("end its name in `{MASTER_ENDING}`");
    unread.map(|file| Fault::new(&file.at(1), "the entries of this file are never planned", &fix)).collect()
}

pub(super) fn unknown_runners(scope: &Scope) -> Vec<Fault> {
    let runners = &scope.catalog.runners;
    let has_file = scope.catalog.tree.exists(&scope.catalog.layout.runners());
    if let (Some(entry), false, true) = (scope.catalog.entries.first(), has_file, scope.catalog.settings.inferencex) {
        return vec![Fault::new(
            &entry.place_of("runner"),
            "runners.yaml is missing, so no runner is known",
            "restore it",
        )];
    }
    let entries =
        scope.catalog.entries.iter().filter(|entry| runners.labels.is_some() && !entry.identity.runner.is_empty());
    let faults = entries.filter(|entry| runners.label(&entry.identity.runner).is_none()).map(|entry| {
        let as_cluster = runners.label(&format!("{CLUSTER_PREFIX}{}", entry.identity.runner));
        let fix = suggest(
            as_cluster.map_or(&entry.identity.runner, |label| &label.name),
            runners.label_names(),
            "add the label and its nodes",
        );
        let message = format!("{}: the runner `{}` is not a label of runners.yaml", entry.key, entry.identity.runner);
        Fault::new(&entry.place_of("runner"), message, fix)
    });
    faults.collect()
}

pub(super) fn cluster_membership(scope: &Scope) -> Vec<Fault> {
    let runners = &scope.catalog.runners;
    let mut clusters_of: HashMap<&str, Vec<&str>> = HashMap::new();
    for label in runners.labels().iter().filter(|label| label.name.starts_with(CLUSTER_PREFIX)) {
        let nodes: HashSet<&str> = label.nodes.iter().map(|(node, _)| &**node).collect();
        nodes.into_iter().for_each(|node| clusters_of.entry(node).or_default().push(&label.name));
    }
    let mut seen = HashSet::new();
    let nodes = runners
        .labels()
        .iter()
        .flat_map(|label| &label.nodes)
        .filter(|(node, _)| runners.has_clusters && seen.insert(node));
    let faults = nodes.filter_map(|(node, place)| {
        let message = match clusters_of.get(&**node).map(Vec::as_slice) {
            Some([_]) => return None,
            Some(clusters) => format!("the node `{node}` is in {}", quoted(clusters)),
            None => format!("the node `{node}` is in no cluster"),
        };
        Some(Fault::new(place, message, format!("list it under exactly one `{CLUSTER_PREFIX}` label")))
    });
    faults.collect()
}

pub(super) fn unplannable(scope: &Scope) -> Vec<Fault> {
    let mut faults = Vec::new();
    for usage in
        scope.usages.iter().filter(|usage| !usage.entry.identity.runner.is_empty() && !scope.catalog.runners.is_damaged)
    {
        if let Load::Agentic { dram_utilization } = usage.scenario.load {
            faults.extend(plan::dram_gb(scope.catalog, usage.entry, usage.item, dram_utilization).err());
        }
        faults.extend(plan::node_count(scope.catalog, usage.entry, usage.item).err());
    }
    faults
}

pub(super) fn repeated_settings(scope: &Scope) -> Vec<Fault> {
    let mut faults = Vec::new();
    for usage in &scope.usages {
        let mut latest = HashMap::new();
        for setting in &usage.item.settings {
            let Some((name, _)) = setting.text.split_once('=') else { continue };
            if let Some(earlier) = latest.insert(name, setting).filter(|earlier| earlier.text != setting.text) {
                let message = format!("`{}` replaces `{}` for the whole job", setting.text, earlier.text);
                faults.push(
                    usage.fault(&setting.place, &message, "set the variable once").related(earlier.place.clone()),
                );
            }
        }
    }
    faults
}

pub(super) fn lengths_without_jobs(scope: &Scope) -> Vec<Fault> {
    let faults = scope.usages.iter().filter_map(|usage| {
        let Lengths { input, output } =
            usage.scenario.lengths().filter(|l| ![Lengths::SHORT, Lengths::LONG].contains(l))?;
        let message = format!("InferenceX's workflows plan the lengths {input} and {output}, but never run them");
        Some(usage.fault(&usage.scenario.place, &message, "use an `isl` of 1024 or 8192 and an `osl` of 1024"))
    });
    faults.collect()
}
