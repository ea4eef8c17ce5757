//! Starts the binary and finds what the tests need.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tracemill_sim::engine::EngineConfig;
use tracemill_sim::{Config, Server, Timing};

/// The binary, cut off from the user's variables and from the hub.
pub(crate) fn tracemill() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tracemill"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("HOME", env!("CARGO_TARGET_TMPDIR")).env("HF_HUB_OFFLINE", "1").env("TZ", "UTC");
    command
}

#[derive(Debug)]
pub(crate) struct Ran {
    /// `None` if a signal ended the process.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }
}

pub(crate) fn run(command: &mut Command) -> Ran {
    command.output().expect("the binary starts").into()
}

/// Replays the made traces for two seconds against a fast simulated engine, and leaves the run's files in `folder`.
#[track_caller]
pub(crate) fn simulated_run(mut command: Command, folder: &Path) {
    let (step, decode_per_request) = (Duration::from_millis(1), Duration::from_micros(20));
    let engine = EngineConfig { step, decode_per_request, prefill_tokens_per_second: 1e6, ..EngineConfig::default() };
    let server = Server::start(Config { timing: Timing::Engine(engine), ..Config::default() }).expect("a port");
    let flags = "profile --tokenizer builtin --concurrency 4 --benchmark-duration 2 --warmup-requests-per-lane 1 \
        --burst-phase-starts --trace-idle-gap-cap-seconds 0.1 --input-file";
    command.args(flags.split(' ')).arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/traces"));
    run(command.args(["--url", &server.url(), "--output-artifact-dir"]).arg(folder)).expect_status(0);
    server.stop();
}

#[track_caller]
pub(crate) fn read_json(path: impl AsRef<Path>) -> serde_json::Value {
    serde_json::from_slice(&fs_err::read(path.as_ref()).expect("the file exists")).expect("the file is JSON")
}

/// A path in the reference material beside the repository.
#[track_caller]
pub(crate) fn shared(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// Where `.ci/run` has put a real component.
#[track_caller]
pub(crate) fn component(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; see .ci/run"))
}
