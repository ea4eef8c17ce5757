//! The names of points and of their artifacts.

use std::collections::HashSet;

use tracemill_catalog::{Parallelism, Point, Pool, SpecDecoding, Topology, Workload};
use xxhash_rust::xxh3::xxh3_64;

use super::model::Artifacts;

/// Leaves room for the prefixes and endings of artifacts in a file name of 255 bytes.
const NAME_BYTES_MAX: usize = 216;

/// Hands out each name once.
#[derive(Default)]
pub(super) struct Names(HashSet<(&'static str, String)>);

impl Names {
    fn unique(&mut self, kind: &'static str, wanted: &str) -> String {
        let wanted = file_name(wanted);
        let (mut name, mut number) = (wanted.clone(), 1);
        // Some file systems ignore case.
        while !self.0.insert((kind, name.to_lowercase())) {
            number += 1;
            name = format!("{wanted}-{number}");
        }
        name
    }

    /// Stays the same when the point's image or recipe changes.
    pub(super) fn point(&mut self, point: &Point, concurrency: u32, is_eval: bool) -> String {
        let setup = &point.setup;
        let mut parts = vec![point.key.to_string(), setup.workload.name(), setup.topology.to_string().to_lowercase()];
        parts.extend((setup.spec_decoding != SpecDecoding::None).then(|| setup.spec_decoding.name().to_owned()));
        if let Workload::Agentic { offload: Some(backend), .. } = &setup.workload {
            parts.push(backend.name.clone());
        }
        parts.push(format!("c{concurrency}"));
        parts.extend(is_eval.then(|| "eval".to_owned()));
        self.unique("point", &parts.join("_"))
    }

    /// InferenceX's `RESULT_FILENAME`, with the label in place of the node, and the artifacts named after it.
    pub(super) fn result(&mut self, point: &Point, levels: &[u32], is_eval: bool) -> (String, Artifacts) {
        let setup = &point.setup;
        let degrees = |d: &Parallelism| format!("tp{}-pp{}-dcp{}-pcp{}-ep{}", d.tp, d.pp, d.dcp, d.pcp, d.ep);
        let pool = |pool: &Pool| {
            format!("{}-dp{}-nw{}", degrees(&pool.parallelism), pool.parallelism.dp_attention, pool.workers)
        };
        let layout = match &setup.topology {
            Topology::SingleNode(server) => format!("{}-dpa{}", degrees(server), server.dp_attention),
            Topology::MultiNode { prefill, decode } => format!("prefill-{}_decode-{}", pool(prefill), pool(decode)),
        };
        let mut name = format!(
            "{}_{}_{}_{layout}_disagg-{}_spec-{}_conc{}_{}",
            point.name,
            setup.identity.precision,
            setup.identity.framework,
            setup.disagg,
            setup.spec_decoding.name(),
            levels.iter().map(u32::to_string).collect::<Vec<_>>().join("x"),
            setup.identity.runner.trim_start_matches("cluster:"),
        );
        name.extend(point.fingerprint.as_ref().map(|fingerprint| format!("_recipe-{fingerprint:.16}")));
        let name = self.unique(if is_eval { "eval" } else { "result" }, &name);
        let is_multinode = setup.topology.is_multinode();
        let (files, row) = match setup.workload {
            _ if is_eval && is_multinode => (format!("eval_{name}"), None),
            _ if is_eval => (format!("eval_{}", file_name(&format!("{}_{name}", point.name))), None),
            Workload::Agentic { .. } => (format!("agentic_{name}"), Some(format!("bmk_agentic_{name}/{name}"))),
            Workload::Fixed { .. } => (format!("fixed_{name}"), Some(format!("bmk_{name}/agg_{name}"))),
        };
        let logs = format!(
            "{}server_logs_{}{name}",
            if is_multinode { "multinode_" } else { "" },
            if is_eval { "eval_" } else { "" }
        );
        let power = (!is_multinode && !is_eval).then(|| format!("gpu_metrics_{name}"));
        (name, Artifacts { logs: Some(logs), files, is_shared: is_multinode, row, power, is_eval })
    }
}

/// Text from a config as one harmless part of a path.
fn file_name(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-+".contains(c);
    let name = text.replace(|c| !is_plain(c), "-");
    let name = name.trim_start_matches(['.', '-']);
    match name.len() > NAME_BYTES_MAX {
        true => format!("{}-{:016x}", &name[..NAME_BYTES_MAX - 17], xxh3_64(name.as_bytes())),
        false => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_harmless_short_and_distinct() {
        let mut names = Names::default();
        assert_eq!(["../a b/é", "A-b--"].map(|text| names.unique("", text)), ["a-b--", "A-b---2"]);
        let long = ["1", "2"].map(|end| names.unique("", &("x".repeat(300) + end)));
        assert!(long[0].len() == NAME_BYTES_MAX && long[1].len() == NAME_BYTES_MAX && long[0] != long[1]);
    }
}
