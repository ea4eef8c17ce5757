//! A finished row, with the verdict on its run.

use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use tracemill_measure::{PRODUCER, Warning, write_output};

use crate::Error;
use crate::numbers::extend;

const BLOCK_VERSION: u32 = 1;
const INCOMPLETE: &str = "incomplete_run";

#[derive(Debug)]
pub struct Aggregate {
    pub row: Value,
    /// Why the run must not count as a result. The row is complete all the same.
    pub failures: Vec<Warning>,
    /// Doubts that leave the run usable.
    pub warnings: Vec<Warning>,
    audit_files: Vec<(PathBuf, Value)>,
    files_of_run: Vec<PathBuf>,
}

impl Aggregate {
    /// Refuses a path at which the row would replace a file of its run.
    pub fn check_destination(&self, path: &Path) -> Result<(), Error> {
        let Ok(real) = path.canonicalize() else { return Ok(()) };
        if self.files_of_run.iter().any(|file| file.canonicalize().is_ok_and(|file| file == real)) {
            return Err(Error(format!(
                "{} is a file of the run; give the row another --result-filename",
                path.display()
            )));
        }
        Ok(())
    }

    /// Writes the row to `path`, and then the power audit beside the run. That folder may be read-only, which gives a
    /// warning and loses nothing of the row.
    pub fn write(&self, path: &Path) -> io::Result<Vec<Warning>> {
        fs_err::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
        write_json(path, &self.row)?;
        let errors = self.audit_files.iter().filter_map(|(path, audit)| write_json(path, audit).err());
        let warning =
            |error| Warning::new("audit_not_saved", format!("{error}; make the folder writable to keep the audit"));
        Ok(errors.map(warning).collect())
    }
}

fn write_json(path: &Path, value: &Value) -> io::Result<()> {
    write_output(path, |out| writeln!(out, "{value:#}"))
}

/// What is learnt about a run while its row is built.
#[derive(Default)]
pub(crate) struct Findings {
    pub failures: Vec<Warning>,
    pub warnings: Vec<Warning>,
    pub audit_files: Vec<(PathBuf, Value)>,
    pub files_of_run: Vec<PathBuf>,
    pub is_simulated: bool,
    /// Why the run is not complete.
    pub cut_short: Option<String>,
    /// Unknown unless the client measured itself.
    client_bound: Option<bool>,
    /// The verdict of a complete run that judged itself failed.
    own_failure: Option<String>,
    /// The run's own 95% intervals, which travel with the row. Null without any.
    intervals: Value,
}

impl Findings {
    pub(crate) fn starting_with(warnings: Vec<Warning>) -> Self {
        Self { warnings, ..Self::default() }
    }

    /// Says nothing that the run has already said.
    pub(crate) fn warn(&mut self, code: &str, message: impl Into<String>) {
        if !self.has_warned(code) {
            self.warnings.push(Warning::new(code, message));
        }
    }

    pub(crate) fn has_warned(&self, code: &str) -> bool {
        self.warnings.iter().any(|warning| warning.code == code)
    }

    pub(crate) fn fail(&mut self, code: &str, message: impl Into<String>) {
        self.failures.push(Warning::new(code, message));
    }

    /// Takes in the `tracemill` block of a summary or a fixed-length result, which is null if upstream made the run.
    pub(crate) fn adopt(&mut self, block: &Value) {
        self.is_simulated |= block["simulated"] == true;
        self.client_bound = block["client_bound"].as_bool();
        if block["incomplete"] == true {
            self.cut_short = Some(block["stop_reason"].as_str().unwrap_or("it did not reach its end").to_owned());
        } else if block["succeeded"] == false {
            self.own_failure = Some(block["verdict"].as_str().unwrap_or("no reason given").to_owned());
        }
        self.warnings.extend(block["warnings"].as_array().into_iter().flatten().flat_map(Warning::deserialize));
        self.intervals = block["intervals"].clone();
    }

    /// Adds the `tracemill` block, which ends with `corrections`.
    pub(crate) fn conclude(mut self, mut row: Value, corrections: Value) -> Aggregate {
        // InferenceX knows nothing of the block, so what makes a row no measurement is also said in its own list.
        for caveat in self.caveats() {
            match row["warnings"].as_array_mut() {
                Some(warnings) => warnings.push(caveat.into()),
                None => row["warnings"] = json!([caveat]),
            }
        }
        if let Some(verdict) = self.own_failure.take().filter(|_| self.failures.is_empty()) {
            self.fail("run_failed", format!("the run judged itself failed ({verdict}); see its warnings"));
        }
        row["tracemill"] = json!({
            "schema_version": BLOCK_VERSION,
            "producer": PRODUCER,
            "valid": self.failures.is_empty(),
            "simulated": self.is_simulated,
            "incomplete": self.cut_short.is_some(),
            "client_bound": self.client_bound,
            "failures": self.failures,
            "warnings": self.warnings,
        });
        extend(&mut row["tracemill"], corrections);
        if !self.intervals.is_null() {
            row["tracemill"]["intervals"] = self.intervals;
        }
        let Self { failures, warnings, audit_files, files_of_run, .. } = self;
        Aggregate { row, failures, warnings, audit_files, files_of_run }
    }

    /// Records each, in the run's own words where it has some, and returns the messages.
    fn caveats(&mut self) -> Vec<String> {
        let simulated =
            "the server was simulated, so these figures say nothing of any model or GPU; do not publish them";
        let client_bound = "the client was too busy to time the server correctly; give it more CPU and run again";
        let incomplete = |why| format!("the run is incomplete: {why}; run it again before you use its figures");
        let caveats = [
            ("simulated", self.is_simulated.then(|| simulated.to_owned())),
            ("client_bound", (self.client_bound == Some(true)).then(|| client_bound.to_owned())),
            (INCOMPLETE, self.cut_short.as_ref().map(incomplete)),
        ];
        let mut messages = Vec::new();
        for (code, message) in caveats.into_iter().filter_map(|(code, message)| Some((code, message?))) {
            let own = self.warnings.iter().position(|warning| warning.code == code).map(|at| self.warnings.remove(at));
            let caveat = own.unwrap_or_else(|| Warning::new(code, message));
            messages.push(caveat.message.clone());
            if code == INCOMPLETE { &mut self.failures } else { &mut self.warnings }.push(caveat);
        }
        messages
    }
}
