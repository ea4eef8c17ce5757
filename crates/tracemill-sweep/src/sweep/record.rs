//! Follows the jobs, and writes down what became of their points.

use std::io;
use std::rc::Rc;

use super::publish;
use super::state::{Active, Sweep};
use crate::attempt::{Attempt, Outcome};
use crate::executor::Status;
use crate::failure::{Cause, Failure};
use crate::job::Point;
use crate::ledger::State;
use crate::source::Versions;

impl Sweep {
    pub(super) fn follow(&mut self) -> io::Result<()> {
        let mut index = 0;
        while let Some(active) = self.active.get_mut(index) {
            let status = active.executor.poll(&active.attempt)?;
            let attempt = Rc::clone(&active.attempt);
            match status {
                Status::Active(note) => {
                    self.harvest(&attempt, &note)?;
                    index += 1;
                }
                Status::Ended(failure) => {
                    let active = self.active.remove(index);
                    self.settle(&active, failure.as_ref())?;
                }
            }
        }
        Ok(())
    }

    /// Records the points that a job has finished so far. A failure that its end may explain waits for that.
    fn harvest(&mut self, attempt: &Attempt, note: &str) -> io::Result<()> {
        for (index, point) in attempt.job.points.iter().enumerate() {
            if !self.is_running_in(&point.name, attempt) {
                continue;
            }
            let has_moved_on = || attempt.job.points.get(index + 1).is_some_and(|next| attempt.is_under_way(next));
            match attempt.outcome(point) {
                Some(Outcome::Succeeded(versions)) => self.succeed(attempt, point, versions)?,
                Some(Outcome::Failed(failure)) if !failure.cause.is_symptom() || has_moved_on() => {
                    self.fail(attempt, point, failure)?
                }
                _ if self.book.get(&point.name).is_some_and(|entry| entry.reason.as_deref() == Some(note)) => {}
                _ => self.book.change(&point.name, |entry| entry.reason = Some(note.to_owned())),
            }
        }
        Ok(())
    }

    /// Gives a state to every point of a job that has ended.
    pub(super) fn settle(
        &mut self,
        Active { attempt, stopped_for, .. }: &Active,
        end: Option<&Failure>,
    ) -> io::Result<()> {
        attempt.refresh();
        for point in &attempt.job.points {
            if !self.is_running_in(&point.name, attempt) {
                continue;
            }
            let died = || {
                let failure =
                    end.cloned().unwrap_or_else(|| Failure::new(Cause::JobDied, "the job ended without a result"));
                failure.explained_by(&[attempt.job_log(), attempt.server_log()])
            };
            match attempt.outcome(point) {
                Some(Outcome::Succeeded(versions)) => self.succeed(attempt, point, versions)?,
                Some(Outcome::Failed(failure)) => {
                    let is_explained = failure.cause.is_symptom()
                        && stopped_for.is_none()
                        && end.is_some_and(|end| !end.cause.is_symptom());
                    self.fail(attempt, point, if is_explained { died() } else { failure })?;
                }
                _ if stopped_for.is_some() => self.finish(attempt, point, State::Cancelled, stopped_for.clone())?,
                Some(Outcome::NotReached) => self.book.change(&point.name, |entry| {
                    entry.set(State::Pending, Some("its server was lost before its turn".to_owned()));
                    entry.tries = entry.tries.saturating_sub(1);
                }),
                None => self.fail(attempt, point, died())?,
            }
        }
        if let Some((planned, _)) = attempt.job.points.first().and_then(|point| self.planned(&point.name)) {
            publish::logs(&self.book.folder, &planned.artifacts, attempt)?;
        }
        self.book.settle_after_saving(Rc::clone(attempt));
        Ok(())
    }

    fn finish(&mut self, attempt: &Attempt, point: &Point, state: State, reason: Option<String>) -> io::Result<()> {
        let has_succeeded = state == State::Succeeded;
        let paths = match self.planned(&point.name) {
            Some((planned, _)) => publish::point(&self.book.folder, &planned.artifacts, attempt, point, has_succeeded)?,
            None => Vec::new(),
        };
        self.book.change(&point.name, |entry| {
            entry.set(state, reason);
            entry.paths = paths;
        });
        Ok(())
    }

    fn succeed(&mut self, attempt: &Attempt, point: &Point, versions: Versions) -> io::Result<()> {
        self.book.change(&point.name, |entry| entry.versions = versions);
        self.finish(attempt, point, State::Succeeded, None)
    }

    fn fail(&mut self, attempt: &Attempt, point: &Point, failure: Failure) -> io::Result<()> {
        let failures = self.failures.entry(point.name.clone()).or_default();
        *failures += 1;
        let has_retry =
            *failures <= self.options.retries && failure.cause.is_worth_a_retry() && !attempt.is_told_to_stop();
        let (state, reason) = match failure.cause {
            _ if has_retry => (State::Pending, format!("will be tried again: {}", failure.reason)),
            Cause::Cancelled => (State::Cancelled, failure.reason.clone()),
            _ => (State::Failed, failure.reason.clone()),
        };
        self.finish(attempt, point, state, Some(reason))?;
        self.book.change(&point.name, |entry| entry.explain(&failure));
        self.newly_failed.extend((!has_retry).then(|| point.name.clone()));
        Ok(())
    }
}
