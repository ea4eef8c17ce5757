//! A catalog whose server is the simulated engine behind a script, which files in the catalog steer.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Ran, read_json, run, tracemill};

/// At concurrency N: `die-N` is printed by a server that exits, once; with `stall-N` it never answers; with `bad-N` it
/// refuses most requests; with `stray-N` it starts a process outside its group.
const SERVER: &str = r#"
echo "$CONC $$ $PPID $PORT ${SLURM_JOB_ID:-0}" >>starts
if [ -e "die-$CONC" ]; then cat "die-$CONC"; rm "die-$CONC"; exit 3; fi
if [ -e "stall-$CONC" ]; then set -- "$@" --ttft-ms 600000; fi
if [ -e "stray-$CONC" ]; then setsid sleep 600 & echo $! >stray; fi
if [ -e "bad-$CONC" ]; then set -- "$@" --fault 500:every=2; fi
exec "$@" --host "$SERVER_HOST" --port "$PORT" --model "$MODEL" --fixed-pace --bytes-per-token 4
"#;
pub(super) const LAUNCHER: &str = r#"
[[sweep.launcher]]
command = ["sh", "server.sh", "{tracemill}", "sim"]
fixed-args = ["--tokenizer=builtin", "--no-preflight", "--num-warmups=0"]
"#;
pub(super) const MASTER: &str = "configs/a-master.yaml";

pub(super) struct Rig {
    folder: tempfile::TempDir,
    pub(super) variables: Vec<(&'static str, String)>,
}

/// One start of a server.
pub(super) struct Start {
    pub(super) concurrency: u32,
    pub(super) server: i32,
    pub(super) worker: i32,
    port: u16,
    pub(super) slurm_job: String,
}

impl Start {
    pub(super) fn is_listening(&self) -> bool {
        TcpStream::connect(("127.0.0.1", self.port)).is_ok()
    }
}

pub(super) fn entry(key: &str, framework: &str, scenarios: &str) -> String {
    format!(
        "{key}:\n  image: acme/engine:v1\n  model: owl\n  model-prefix: owl\n  runner: cluster:h200-lab\n  \
         precision: fp8\n  framework: {framework}\n  multinode: false\n  scenarios:\n    {scenarios}\n"
    )
}

pub(super) fn fixed(levels: &str) -> String {
    format!("fixed-seq-len: [{{isl: 64, osl: 8, search-space: [{{tp: 2, conc-list: [{levels}]}}]}}]")
}

pub(super) fn multi_node(scenario: &str) -> String {
    entry("owl", "dynamo-vllm", scenario).replace("multinode: false", "multinode: true")
}

pub(super) fn item(levels: &str, settings: &str) -> String {
    let pools = format!(
        "prefill: {{num-worker: 1, tp: 8, ep: 1, dp-attn: false, additional-settings: [{settings}]}}, decode: {{num-worker: 0, tp: 8, ep: 1, dp-attn: false}}"
    );
    format!("search-space: [{{conc-list: [{levels}], spec-decoding: mtp, {pools}}}]")
}

pub(super) const GOLDEN: (&str, &str) = ("golden_al_distribution/owl_mtp.yaml", "owl: {thinking_on: {3: 2.49}}");

#[track_caller]
pub(super) fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120), "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub(super) fn signal(process: i32, signal: Signal) {
    kill(Pid::from_raw(process), signal).expect("the process lives");
}

impl Rig {
    pub(super) fn empty() -> Self {
        Self { folder: tempfile::Builder::new().prefix("it's é ").tempdir().expect("a folder"), variables: Vec::new() }
    }

    pub(super) fn with(master: &str, settings: &str) -> Self {
        let rig = Self::empty();
        rig.write(MASTER, master);
        rig.write("configs/runners.yaml", "labels: {\"cluster:h200-lab\": [h200-lab_0]}\nhardware:\n  cluster:h200-lab: {gpus-per-node: 4, available-cpu-dram-mib: 1000000}\n");
        rig.write("tracemill.toml", settings);
        rig.write("server.sh", SERVER);
        rig
    }

    pub(super) fn new(levels: &str) -> Self {
        Self::with(&entry("owl", "vllm", &fixed(levels)), LAUNCHER)
    }

    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub(super) fn write(&self, path: &str, text: &str) {
        fs_err::create_dir_all(self.path(path).parent().expect("a parent")).expect("a folder");
        fs_err::write(self.path(path), text).expect("a file");
    }

    pub(super) fn read(&self, path: &str) -> String {
        fs_err::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub(super) fn remove(&self, path: &str) {
        fs_err::remove_file(self.path(path)).expect("the file exists");
    }

    #[track_caller]
    pub(super) fn edit(&self, path: &str, old: &str, new: &str) {
        assert!(self.read(path).contains(old));
        self.write(path, &self.read(path).replace(old, new));
    }

    /// Puts a stand-in for a program on the path. A child writes it, so that no fork holds it open for writing.
    pub(super) fn program(&self, name: &str, script: &str) {
        self.write("bin/source", &format!("#!/bin/sh\n{script}\n"));
        let path = self.path(&format!("bin/{name}"));
        run(Command::new("cp").arg(self.path("bin/source")).arg(&path)).expect_status(0);
        fs_err::set_permissions(path, PermissionsExt::from_mode(0o755)).expect("a file");
    }

    /// A script of bash, as a workflow runs it, with tracemill on its path.
    #[track_caller]
    pub(super) fn shell(&self, script: &str, status: i32) -> Ran {
        self.program("tracemill", "exec \"$TRACEMILL\" \"$@\"");
        let (like, mut bash) = (self.command(""), Command::new("bash"));
        bash.env_clear().envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
        run(bash.current_dir(self.folder.path()).args(["-e", "-c", script])).expect_status(status)
    }

    /// Commits the catalog, and then a changelog entry for the key `owl`.
    pub(super) fn commit_a_change(&self) {
        let logged = |pr: u32| {
            format!("- config-keys: [owl]\n  description: [A change]\n  pr-link: https://example.com/a/b/pull/{pr}\n")
        };
        let commit = "git add perf-changelog.yaml configs tracemill.toml
            git -c user.name=test -c user.email=test@example.com commit -qm change";
        self.write("perf-changelog.yaml", &logged(1));
        self.shell(&format!("git init -q; {commit}"), 0);
        self.write("perf-changelog.yaml", &format!("{}\n{}", logged(1), logged(2)));
        self.shell(commit, 0);
    }

    pub(super) fn command(&self, line: &str) -> Command {
        let mut command = tracemill();
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap_or_default());
        command.current_dir(self.folder.path()).env("PATH", path).env("TRACEMILL", env!("CARGO_BIN_EXE_tracemill"));
        command.envs(self.variables.clone()).args(line.split_whitespace());
        command
    }

    #[track_caller]
    pub(super) fn run(&self, line: &str, status: i32) -> Ran {
        run(&mut self.command(line)).expect_status(status)
    }

    #[track_caller]
    pub(super) fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json"), status).stdout).expect("JSON")
    }

    #[track_caller]
    pub(super) fn sweep(&self, flags: &str, status: i32) -> Ran {
        self.run(&format!("sweep full-sweep -o out {flags}"), status)
    }

    pub(super) fn spawn(&self, flags: &str) -> Child {
        let mut command = self.command(&format!("sweep full-sweep -o out {flags}"));
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("the binary starts")
    }

    pub(super) fn points(&self) -> Vec<Value> {
        read_json(self.path("out/ledger.json"))["points"].as_array().cloned().unwrap_or_default()
    }

    /// Each point's state, with the cause if it has one.
    pub(super) fn states(&self) -> Vec<String> {
        let state = |point: &Value| {
            ["state", "cause"].iter().filter_map(|name| point[name].as_str()).collect::<Vec<_>>().join(" ")
        };
        self.points().iter().map(state).collect()
    }

    pub(super) fn tries(&self) -> Vec<u64> {
        self.points().iter().filter_map(|point| point["tries"].as_u64()).collect()
    }

    /// A field of each result that `results list` shows with these flags.
    #[track_caller]
    pub(super) fn stored(&self, flags: &str, field: &str) -> Vec<Value> {
        let listed = self.json(&format!("results list {flags}"), 0);
        listed.as_array().expect("a list").iter().map(|result| result[field].clone()).collect()
    }

    pub(super) fn starts(&self) -> Vec<Start> {
        let start = |line: &str| {
            let words: Vec<&str> = line.split(' ').collect();
            let [concurrency, server, worker, port, job] = words[..] else { return None };
            let (server, worker) = (server.parse().ok()?, worker.parse().ok()?);
            Some(Start {
                concurrency: concurrency.parse().ok()?,
                server,
                worker,
                port: port.parse().ok()?,
                slurm_job: job.to_owned(),
            })
        };
        self.read("starts").lines().filter_map(start).collect()
    }

    pub(super) fn started(&self) -> Vec<u32> {
        self.starts().iter().map(|start| start.concurrency).collect()
    }

    /// The server of this concurrency, once its first client has started.
    pub(super) fn under_load(&self, concurrency: u32) -> Start {
        let log = format!("out/.jobs/owl_64_8_tp2_c{concurrency}/try-1/conc_{concurrency}/client.log");
        wait_for(&log, || self.path(&log).exists());
        self.starts().into_iter().rfind(|start| start.concurrency == concurrency).expect("a start")
    }
}

#[track_caller]
pub(super) fn finish(sweep: Child, status: i32) -> Ran {
    Ran::from(sweep.wait_with_output().expect("the sweep ends")).expect_status(status)
}

/// A test that fails must leave no job behind.
impl Drop for Rig {
    fn drop(&mut self) {
        let jobs = std::fs::read_dir(self.path("out/.jobs")).into_iter().flatten().flatten();
        for attempt in jobs.flat_map(|job| std::fs::read_dir(job.path()).into_iter().flatten().flatten()) {
            let _ = std::fs::write(attempt.path().join("stop"), "");
        }
        if std::thread::panicking() {
            std::thread::sleep(Duration::from_secs(1));
        }
    }
}
