//! `tracemill profile` against the simulated server, whose log says what really arrived.

mod bodies;
mod endings;
mod faults;
mod peers;
mod start;
mod tasks;
mod tls;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tracemill_sim::{Config, Counts, Log, Pace, Server, Timing};

use crate::support::{Ran, read_json, run, tracemill};

/// Skips every pause of the traces. A flag that is given again replaces the one here.
const NO_PAUSES: &str = "--system-idle-gap-cap-seconds 0 --trace-idle-gap-cap-seconds 0 --warmup-requests-per-lane 1";

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(path)
}

fn read_lines(path: impl AsRef<Path>) -> Vec<Value> {
    fs_err::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn fast_server() -> Config {
    Config { timing: Timing::Fixed(Pace { max_chunks: Some(4), ..Pace::default() }), ..Config::default() }
}

/// A server, and a folder for its log and the run's files.
struct Rig {
    folder: TempDir,
    server: Server,
}

impl Rig {
    fn new(config: Config) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log = Log { path: folder.path().join("server.jsonl"), headers: true, bodies: true };
        Self { server: Server::start(Config { log: config.log.clone().or(Some(log)), ..config }).unwrap(), folder }
    }

    /// A replay of the made traces, whose files go to `artifacts` in the folder.
    fn command(&self, flags: &str) -> Command {
        let mut command = tracemill();
        command.current_dir(self.folder.path()).arg("profile").arg("--input-file").arg(fixture("traces"));
        if !flags.contains("--url") {
            command.args(["--url", &self.server.url()]);
        }
        command.args(NO_PAUSES.split(' ')).args(flags.split_whitespace());
        command
    }

    fn run(self, flags: &str) -> Outcome {
        let ran = run(&mut self.command(flags));
        self.finish(ran)
    }

    fn finish(self, ran: Ran) -> Outcome {
        Outcome { ran, counts: self.server.stop(), folder: self.folder }
    }
}

struct Outcome {
    ran: Ran,
    counts: Counts,
    folder: TempDir,
}

impl Outcome {
    #[track_caller]
    fn expect_status(self, status: i32) -> Self {
        Self { ran: self.ran.expect_status(status), ..self }
    }

    fn artifact(&self, name: &str) -> PathBuf {
        self.folder.path().join("artifacts").join(name)
    }

    fn summary(&self) -> Value {
        read_json(self.artifact("profile_export_aiperf.json"))
    }

    fn records(&self) -> Vec<Value> {
        read_lines(self.artifact("profile_export.jsonl"))
    }

    fn server_log(&self) -> Vec<Value> {
        read_lines(self.folder.path().join("server.jsonl"))
    }

    /// Each record, with the server's line for the same request.
    fn exchanges(&self) -> Vec<(Value, Value)> {
        let log: HashMap<_, _> = self.server_log().into_iter().map(|line| (line["request_id"].clone(), line)).collect();
        let with_line = |record: Value| {
            let line = log[&record["metadata"]["x_request_id"]].clone();
            (record, line)
        };
        self.records().into_iter().map(with_line).collect()
    }

    fn warning_codes(&self) -> Vec<String> {
        let warnings = self.summary()["tracemill"]["warnings"].take();
        warnings.as_array().unwrap().iter().map(|warning| warning["code"].as_str().unwrap().to_owned()).collect()
    }
}

fn is_measured(record: &Value) -> bool {
    record["metadata"]["benchmark_phase"] == "profiling"
}
