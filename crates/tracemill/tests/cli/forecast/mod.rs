//! `tracemill forecast`: its figures, its fit, and both beside live replays.

mod figures;
mod fit;
mod live;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Ran, run, tracemill};

/// A load of some 60 requests a second, for the traces of [`Folder::with_traces`].
const LOAD: &str = "--input-file traces.jsonl --benchmark-duration 25 --benchmark-grace-period 1 \
    --warmup-requests-per-lane 1 --trace-idle-gap-cap-seconds 2 --system-idle-gap-cap-seconds 0.5";
const ENGINE: &str = "--block-tokens 16 --prefill-rate 300000";

/// Where the commands of a test run.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With synthetic traces of up to 8,192 tokens and short pauses in `traces.jsonl`.
    fn with_traces() -> Self {
        Self::with_traces_at(0.02)
    }

    fn with_traces_at(time_scale: f64) -> Self {
        let folder = Self::new();
        folder.run("traces synth --count 48 --output full.jsonl").expect_status(0);
        let shrink = "traces shrink full.jsonl --max-context 8192 --block-size 16";
        folder.run(&format!("{shrink} --time-scale {time_scale} --output traces.jsonl")).expect_status(0);
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs_err::write(self.0.path().join(name), content).unwrap();
    }

    fn run(&self, line: &str) -> Ran {
        run(tracemill().current_dir(self.0.path()).args(line.split_whitespace()))
    }

    #[track_caller]
    fn forecast(&self, flags: &str) -> Value {
        serde_json::from_str(&self.run(&format!("forecast --json {flags}")).expect_status(0).stdout).unwrap()
    }

    #[track_caller]
    fn refusal(&self, flags: &str) -> String {
        self.run(&format!("forecast {flags}")).expect_status(2).stderr
    }
}

#[track_caller]
fn number(value: &Value, pointer: &str) -> f64 {
    value.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("{pointer} is no number in {value}"))
}

#[track_caller]
fn assert_near(found: f64, wanted: f64, share: f64) {
    assert!((found - wanted).abs() <= wanted * share, "{found} is not within {share} of {wanted}");
}

fn warning_codes(forecast: &Value) -> Vec<&str> {
    forecast["warnings"].as_array().unwrap().iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}
