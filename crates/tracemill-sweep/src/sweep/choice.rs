//! Which of a folder's sweeps a command means when it names none.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::book::manifest_in;
use crate::job::Launch;
use crate::ledger::{Entry, Ledger};
use crate::plan::Plan;
use crate::{Error, files};

/// Where sweeps go unless they are given a folder.
pub const SWEEPS_FOLDER: &str = "sweeps";

pub fn newest(base: &Path) -> Result<PathBuf, Error> {
    Ok(newest_first(base)?.swap_remove(0).0)
}

/// The newest sweep that has one of the plan's points. Those of a server that is up have the same names on every
/// server, so there the URL, the flags and the labels must agree too.
pub fn to_resume(base: &Path, plan: &Plan) -> Result<PathBuf, Error> {
    let has_own_servers = !plan.jobs.iter().any(|planned| matches!(planned.job.launch, Launch::Running { .. }));
    let digests: HashMap<_, _> = plan.entries().into_iter().map(|entry| (entry.name, entry.digest)).collect();
    let is_planned =
        |entry: &Entry| digests.get(&entry.name).is_some_and(|now| has_own_servers || *now == entry.digest);
    let labels_agree = |folder: &Path| {
        let (given, earlier) = (&plan.manifest.labels, manifest_in(folder).labels);
        given.clone().or(earlier.clone()) == earlier.or(given.clone())
    };
    let mut sweeps = newest_first(base)?.into_iter();
    let found = sweeps.find(|(folder, ledger)| ledger.points.iter().any(is_planned) && labels_agree(folder));
    found.map(|(folder, _)| folder).ok_or_else(|| {
        let alike = if has_own_servers { "" } else { " with the same URL, flags and labels" };
        let sweeps = base.join(SWEEPS_FOLDER);
        let next = "name the one to continue with --output, or leave out --resume";
        Error::Refused(format!("no sweep in {} has any of these points{alike}; {next}", sweeps.display()))
    })
}

/// At least one.
fn newest_first(base: &Path) -> Result<Vec<(PathBuf, Ledger)>, Error> {
    let sweeps = base.join(SWEEPS_FOLDER);
    let folders = files::entries(&sweeps).filter(|folder| folder.join(Ledger::FILE_NAME).exists());
    let mut all =
        folders.map(|folder| Ok((folder.clone(), Ledger::read(&folder)?))).collect::<Result<Vec<_>, Error>>()?;
    if all.is_empty() {
        return Err(Error::Refused(format!(
            "there is no sweep in {}; name its folder with --output",
            sweeps.display()
        )));
    }
    all.sort_by_key(|(_, ledger)| Reverse(ledger.started_at));
    Ok(all)
}
