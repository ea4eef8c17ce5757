//! The harness's own models read our files.

use std::path::Path;
use std::process::Command;

use tracemill_measure::{RunInfo, Stop};

use crate::support::*;

const LOADER: &str = include_str!("../fixtures/load_with_harness.py");

#[test]
#[ignore = "needs the harness in TRACEMILL_TEST_HARNESS"]
fn the_harness_loads_records_summary_and_timeslices() {
    let python = Path::new(&std::env::var("TRACEMILL_TEST_HARNESS").unwrap()).join("bin/python");
    let input_config = serde_json::json!({
        "models": {"items": [{"name": "model"}]},
        "endpoint": {"urls": ["http://127.0.0.1:8000"], "type": "chat", "streaming": true},
        "datasets": [{"name": "main", "type": "file", "path": "traces", "format": "weka_trace"}],
        "phases": [{"name": "profiling", "type": "concurrency", "duration": 900.0, "concurrency": 1}],
    });
    let info = RunInfo { input_config, goodput: vec![("request_latency".into(), 100.0)], ..under_scenario(900.0) };
    let full = run_as(info.clone(), mixed_calls(), conclusion(2000.0, Stop::Completed));
    let empty = run_as(info, vec![], conclusion(0.0, Stop::Interrupted));
    let output = Command::new(python).args(["-c", LOADER]).args([full.dir.path(), empty.dir.path()]).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "4 1 2.0 [2]\n0 0 0.0 []\n", "{stderr}");
}
