//! An eval of a server that is up.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Map, Value};

use super::exam::Exam;
use super::scores::{EVERY_TASK, Score, judge};
use super::sitting::Sitting;
use crate::failure::{Cause, Failure};
use crate::probe::{self, Probe};
use crate::process::Process;
use crate::{Error, files};

pub struct Run {
    pub exam: Exam,
    pub url: String,
    pub api_key: Option<String>,
    pub folder: PathBuf,
    /// What the rows say of the server.
    pub meta: Map<String, Value>,
    /// In place of each task's own.
    pub threshold: Option<f64>,
}

impl Run {
    /// The outer error is one of usage. The inner one says why there is no score.
    pub fn scores(self, interrupted: &AtomicBool) -> Result<Result<Vec<Score>, Failure>, Error> {
        if files::files_under(&self.folder, 3).next().is_some() {
            return Err(Error::Refused(format!("{} is not empty; give another --output", self.folder.display())));
        }
        let url = probe::root(&self.url).map_err(Error::Refused)?;
        let probe = Probe::new(&self.url, self.api_key.clone(), probe::TIMEOUT).map_err(Error::Refused)?;
        let (workspace, folder) = (std::env::current_dir()?, std::path::absolute(&self.folder)?);
        // The tools copy their arguments into their results, so the key is not one of them.
        let key = ("OPENAI_API_KEY".to_owned(), self.api_key.unwrap_or_else(|| "EMPTY".to_owned()));
        let sitting = Sitting { exam: &self.exam, workspace: &workspace, folder: &folder, variables: vec![key] };
        let mut run = |mut command: Command| {
            command.stdout(std::io::stderr());
            let program = command.get_program().display().to_string();
            let mut process = Process::spawn(command)
                .map_err(|error| Failure::new(Cause::CannotStart, format!("cannot run {program}: {error}")))?;
            let status = process.wait_unless(|| interrupted.load(Ordering::SeqCst));
            status.ok_or_else(|| Failure::new(Cause::Cancelled, "interrupted"))
        };
        let thresholds = BTreeMap::from_iter(self.threshold.map(|threshold| (EVERY_TASK.to_owned(), threshold)));
        // The tools would try for many minutes.
        let reach =
            |()| probe.reach().map_err(|reason| Failure::new(Cause::NotReady, format!("{reason}; check --url")));
        match sitting
            .check()
            .and_then(reach)
            .and_then(|()| sitting.sit(url.as_str().trim_end_matches('/'), &mut run)?)
        {
            Err(Failure { cause: Cause::CannotStart, reason, .. }) => Err(Error::Refused(reason)),
            sat => Ok(sat.and_then(|()| judge(&folder, self.meta, &thresholds))),
        }
    }
}
