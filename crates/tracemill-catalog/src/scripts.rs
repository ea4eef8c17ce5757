//! Which launch script an item runs. The launcher of each node decides, by naming rules of its own.

use std::collections::BTreeSet;

use crate::catalog::Catalog;
use crate::layout::{ARCHIVE, is_archived};
use crate::master::{Entry, Item, ScenarioType, SpecDecoding};
use crate::runners::{gpu_name, launcher_name};
use crate::tree::split;

/// The scripts that one launcher tries, in order.
pub(crate) struct Lookup<'a> {
    pub launcher: &'a str,
    pub candidates: Vec<String>,
}

impl Lookup<'_> {
    pub(crate) fn found(&self, catalog: &Catalog) -> Option<&String> {
        self.candidates.iter().find(|path| catalog.tree.exists(path))
    }
}

pub(crate) fn launcher_path(catalog: &Catalog, launcher: &str) -> String {
    catalog.layout.path(&format!("runners/launch_{launcher}.sh"))
}

pub(crate) fn has_launchers(catalog: &Catalog) -> bool {
    let start = catalog.layout.path("runners/launch_");
    catalog.tree.files_in(&catalog.layout.path("runners"), ".sh").iter().any(|path| path.starts_with(&start))
}

/// The benchmark scripts that are not archived.
pub(crate) fn all(catalog: &Catalog) -> Vec<String> {
    let mut paths = catalog.tree.files_under(&catalog.layout.path("benchmarks"), ".sh");
    paths.retain(|path| !is_archived(path));
    paths
}

/// One for each launcher of the entry's label. A label that runners.yaml lacks is taken for a launcher's name.
pub(crate) fn lookups<'a>(catalog: &'a Catalog, entry: &'a Entry, kind: ScenarioType, item: &Item) -> Vec<Lookup<'a>> {
    let launchers: BTreeSet<&str> = match catalog.runners.label(&entry.identity.runner) {
        _ if item.srt_recipe.is_some() => return Vec::new(),
        Some(label) => label.nodes.iter().map(|(node, _)| launcher_name(node)).collect(),
        None => [launcher_name(&entry.identity.runner)].into(),
    };
    let (folder, ending) = match (entry.multinode, kind) {
        (true, ScenarioType::Fixed) => ("multi_node", ""),
        (true, ScenarioType::Agentic) => ("multi_node/agentic", ""),
        (false, kind) => {
            let folder = if kind == ScenarioType::Fixed { "single_node/fixed_seq_len" } else { "single_node/agentic" };
            (folder, if item.spec_decoding == SpecDecoding::Mtp { "_mtp" } else { "" })
        }
    };
    let lookup = |launcher| {
        let stem = format!(
            "benchmarks/{folder}/{}_{}_{}",
            entry.identity.model_prefix,
            entry.identity.precision,
            gpu_name(launcher)
        );
        let parts = framework_parts(launcher, &entry.identity.framework, entry.multinode);
        let mut candidates: Vec<String> =
            parts.iter().map(|part| catalog.layout.path(&format!("{stem}{part}{ending}.sh"))).collect();
        candidates.dedup();
        Lookup { launcher, candidates }
    };
    launchers.into_iter().map(lookup).collect()
}

fn framework_parts(launcher: &str, framework: &str, multinode: bool) -> Vec<String> {
    let own = format!("_{framework}");
    let own_if = |special: &str| if framework == special { own.clone() } else { String::new() };
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| launcher.starts_with(prefix));
    match launcher {
        _ if multinode => vec![own.clone(), format!("{own}-disagg")],
        "h200-cw" | "h200-nb" => vec![own_if("trt")],
        "mi355x-amds" => vec![own.clone(), own_if("atom")],
        _ if starts(&["b200-", "b300-nv", "h200-dgxc-slurm"]) => vec![own.clone(), own_if("trt")],
        _ if starts(&["h100-", "mi300x-amds", "mi325x-"]) => vec![String::new()],
        _ => vec![own.clone(), String::new()],
    }
}

/// The existing scripts that an entry runs for one scenario type.
pub(crate) fn used(catalog: &Catalog, entry: &Entry, kind: ScenarioType) -> BTreeSet<String> {
    let lookups = entry.items_of(kind).flat_map(|item| lookups(catalog, entry, kind, item));
    lookups.filter_map(|lookup| lookup.found(catalog).cloned()).collect()
}

/// Where a script goes when it is archived.
pub(crate) fn archived_path(path: &str) -> String {
    let (folder, name) = split(path);
    format!("{folder}{ARCHIVE}/{name}")
}

/// A line of shell or YAML without its comment.
pub(crate) fn code(line: &str) -> &str {
    let bytes = line.as_bytes();
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        let before = at.checked_sub(1).map(|before| bytes[before]);
        match byte {
            b'#' if before.is_none_or(|before| before.is_ascii_whitespace()) => return &line[..at],
            // After a letter it is an apostrophe, and without a partner it may close a string of an earlier line.
            b'"' | b'\'' if !before.is_some_and(|before| before.is_ascii_alphanumeric()) => {
                at += quoted_length(&bytes[at + 1..], byte).unwrap_or(0);
            }
            _ => {}
        }
        at += 1;
    }
    line
}

/// Up to and with the closing quote.
fn quoted_length(rest: &[u8], quote: u8) -> Option<usize> {
    let mut is_escaped = false;
    let closes = |&byte: &u8| {
        let closes = byte == quote && !is_escaped;
        is_escaped = quote == b'"' && byte == b'\\' && !is_escaped;
        closes
    };
    Some(rest.iter().position(closes)? + 1)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_comment_starts_outside_quotes() {
        for (line, code) in [
            ("# all", ""),
            ("a#b $# c # d", "a#b $# c "),
            (r#"echo "try #1 \" #2"; run # it"#, r#"echo "try #1 \" #2"; run "#),
            (r"X='\' é # it's 'late'", r"X='\' é "),
            ("- don't # it's late", "- don't "),
            (r#"" # the end of a string"#, r#"" "#),
        ] {
            assert_eq!(super::code(line), code);
        }
    }
}
