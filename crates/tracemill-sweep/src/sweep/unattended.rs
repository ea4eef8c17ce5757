//! What can be done to a sweep that no process is running.

use std::collections::HashSet;
use std::path::Path;

use super::book::{self, LOCK_FILE};
use super::publish;
use super::state::PAUSE;
use crate::attempt::{Attempt, Outcome};
use crate::executor::{self, Status};
use crate::ledger::{Entry, Ledger, State};
use crate::plan::Plan;
use crate::{Error, files};

/// Whether a process is running the sweep. That is assumed if it cannot be told.
pub fn is_followed(folder: &Path) -> bool {
    !matches!(files::try_lock(&folder.join(LOCK_FILE)), Ok(Some(_)))
}

/// Stops the jobs that have outlived their sweep, and waits for them. What they have finished is left for a resume.
pub fn stop(folder: &Path) -> Result<Ledger, Error> {
    Ledger::read(folder)?;
    let (_lock, program) = (book::lock(folder)?, std::env::current_exe()?);
    let attempts = Attempt::unsettled(folder)?;
    attempts.iter().try_for_each(Attempt::request_stop)?;
    let mut active: Vec<_> = attempts.iter().map(|attempt| (attempt, executor::of(attempt, &program))).collect();
    while !active.is_empty() {
        active.retain_mut(|(attempt, executor)| matches!(executor.poll(attempt), Ok(Status::Active(_))));
        std::thread::sleep(PAUSE);
    }
    let outcome = |entry: &Entry| {
        let folder = entry.attempt.as_ref().filter(|_| entry.state == State::Running);
        let attempt = attempts.iter().find(|attempt| folder.is_some_and(|folder| attempt.folder.ends_with(folder)))?;
        let point = attempt.job.points.iter().find(|point| point.name == entry.name)?;
        attempt.outcome(point)
    };
    let mut ledger = Ledger::read(folder)?;
    for entry in ledger.points.iter_mut().filter(|entry| matches!(entry.state, State::Pending | State::Running)) {
        match outcome(entry) {
            Some(Outcome::Succeeded(_)) => entry.reason = Some("it has finished, and --resume collects it".to_owned()),
            Some(Outcome::Failed(failure)) => {
                entry.set(State::Failed, Some(failure.reason.clone()));
                entry.explain(&failure);
            }
            _ => entry.set(State::Cancelled, Some("the sweep was stopped".to_owned())),
        }
    }
    book::write(folder, &ledger, book::manifest_in(folder))?;
    Ok(ledger)
}

/// Takes the points that a plan lacks out of a sweep, so that it can be resumed with that plan. Returns their names.
pub fn prune(folder: &Path, plan: &Plan) -> Result<Vec<String>, Error> {
    Ledger::read(folder)?;
    let _lock = book::lock(folder)?;
    let planned: HashSet<String> = plan.entries().into_iter().map(|entry| entry.name).collect();
    let mut ledger = Ledger::read(folder)?;
    let dropped: Vec<Entry> = ledger.points.extract_if(.., |entry| !planned.contains(&entry.name)).collect();
    dropped.iter().try_for_each(|entry| publish::withdraw(folder, &entry.paths))?;
    ledger.write(folder)?;
    Ok(dropped.into_iter().map(|entry| entry.name).collect())
}
