//! Small traces written inline. Times are in seconds.

use std::path::Path;

use serde_json::{Value, json};
use tracemill_workload::build::{Options, build};
use tracemill_workload::{Trace, weka};

/// A request of the chain with this name. Requests of different chains never join into one stream.
pub(crate) fn request(chain: &str, start: f64, api_time: f64) -> Value {
    json!({"type": "n", "t": start, "api_time": api_time, "model": chain, "in": 64, "out": 100, "hash_ids": [1]})
}

/// A root turn that took 1 s.
pub(crate) fn root(start: f64) -> Value {
    request("root", start, 1.0)
}

/// A turn of a flat worker that took 1 s.
pub(crate) fn worker(start: f64) -> Value {
    request("worker", start, 1.0)
}

/// A subagent with turns of 1 s. The first later root turn that starts at or after `end` joins it.
pub(crate) fn agent(start: f64, end: f64, turns: &[f64]) -> Value {
    json!({"type": "subagent", "t": start, "duration_ms": ((end - start) * 1000.0).round(), "models": [],
        "subagent_type": "", "status": "", "requests": Value::from_iter(turns.iter().map(|&start| root(start)))})
}

pub(crate) fn try_trace(mut entries: Vec<Value>, ignore_delays: bool) -> Option<Trace> {
    for (number, entry) in entries.iter_mut().enumerate().filter(|(_, entry)| entry["type"] == "subagent") {
        entry["agent_id"] = number.to_string().into();
    }
    let json = json!({"id": "inline", "models": [], "block_size": 64, "hash_id_scope": "local", "requests": entries});
    let recording = weka::parse(json.to_string().as_bytes()).unwrap().recordings.remove(0);
    build(recording, &Options { ignore_delays, ..Options::default() }).ok()?
}

pub(crate) fn trace(entries: impl Into<Vec<Value>>) -> Trace {
    try_trace(entries.into(), false).unwrap()
}

/// A trace with only a root.
pub(crate) fn plain(starts: &[f64]) -> Trace {
    trace(Vec::from_iter(starts.iter().copied().map(root)))
}

/// Every trace in a folder given from the repository's top, in the order of their names.
pub(crate) fn folder(path: &str) -> Vec<Trace> {
    let entries = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    let recordings = files.iter().flat_map(|file| weka::parse(&std::fs::read(file).unwrap()).unwrap().recordings);
    recordings.map(|recording| build(recording, &Options::default()).unwrap().unwrap()).collect()
}
