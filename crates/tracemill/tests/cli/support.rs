//! Starts the binary and finds what the tests need.

use std::path::{Path, PathBuf};
use std::process::Command;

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
