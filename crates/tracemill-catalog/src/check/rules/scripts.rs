//! Every node of a label needs a launcher, and every item a script that the launcher finds.

use std::collections::HashSet;

use crate::check::scope::Scope;
use crate::fault::Fault;
use crate::runners::launcher_name;
use crate::scripts::{self, code, launcher_path};

pub(super) fn missing_launchers(scope: &Scope) -> Vec<Fault> {
    let catalog = scope.catalog;
    let entries = catalog
        .entries
        .iter()
        .filter(|entry| scope.keeps.launchers && entry.items().any(|(_, item)| item.srt_recipe.is_none()));
    let used: HashSet<&str> = entries.map(|entry| &*entry.identity.runner).collect();
    let mut faults = Vec::new();
    for label in catalog.runners.labels().iter().filter(|label| used.contains(&*label.name)) {
        let mut seen = HashSet::new();
        for (node, place) in label.nodes.iter().filter(|(node, _)| seen.insert(launcher_name(node))) {
            let path = launcher_path(catalog, launcher_name(node));
            if !catalog.tree.exists(&path) {
                let message = format!("a job for `{}` fails on this node, since {path} does not exist", label.name);
                faults.push(Fault::new(place, message, "add the launcher, or take its nodes out of the label"));
            }
        }
    }
    faults
}

pub(super) fn missing_scripts(scope: &Scope) -> Vec<Fault> {
    let catalog = scope.catalog;
    let (mut faults, mut reported) = (Vec::new(), HashSet::new());
    for usage in scope.usages.iter().filter(|usage| scope.keeps.scripts && usage.reference.is_none()) {
        let entry = usage.entry;
        if [&entry.identity.model_prefix, &entry.identity.precision, &entry.identity.framework, &entry.identity.runner]
            .iter()
            .any(|text| text.is_empty())
        {
            continue;
        }
        // Without the label or the launcher, the script's name is a guess.
        let is_guess = entry.multinode || catalog.runners.label(&entry.identity.runner).is_none();
        let lookups = scripts::lookups(catalog, entry, usage.scenario.kind(), usage.item).into_iter();
        let lookups = lookups.filter(|lookup| {
            is_guess || !scope.keeps.launchers || catalog.tree.exists(&launcher_path(catalog, lookup.launcher))
        });
        for lookup in lookups.filter(|lookup| lookup.found(catalog).is_none()) {
            let candidates = lookup.candidates.join(" or ");
            let (message, fix) = match entry.multinode {
                true => (
                    format!("the item names no recipe, and there is no {candidates}"),
                    "add the setting `CONFIG_FILE`, or the script",
                ),
                false => (
                    format!("the launcher `{}` finds no {candidates}", lookup.launcher),
                    "add the script, or correct the fields that make up its name",
                ),
            };
            faults.extend(
                reported
                    .insert((&entry.key, candidates))
                    .then(|| usage.fault(&usage.item.place, &message, fix).doubtful(is_guess)),
            );
        }
    }
    faults
}

pub(super) fn without_chat_template(scope: &Scope) -> Vec<Fault> {
    let paths = scripts::all(scope.catalog).into_iter().filter(|path| path.ends_with("_mtp.sh"));
    let faults = paths.filter_map(|path| scope.catalog.tree.source(&path)).filter_map(|script| {
        let line_with = |words: &[&str]| {
            script.text.lines().map(code).position(|line| words.iter().any(|word| line.contains(word)))
        };
        let client = line_with(&["benchmark_serving", "tracemill bench"])?;
        let message = "this MTP script runs the fixed-length client without a chat template, which skews acceptance";
        // The client's `--dsv4` applies that model's own template.
        let lacks_template = line_with(&["--use-chat-template", "--dsv4"]).is_none();
        lacks_template.then(|| Fault::new(&script.at(client as u32 + 1), message, "pass `--use-chat-template`"))
    });
    faults.collect()
}

pub(super) fn sweep_settings(scope: &Scope) -> Vec<Fault> {
    scope.proposal.sweep_faults.map(|find| find(scope.catalog)).unwrap_or_default()
}
