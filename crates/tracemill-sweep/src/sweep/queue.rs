//! Which job starts next, and which ones a failure or an interrupt cancels.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use super::state::Sweep;
use crate::job::Point;
use crate::ledger::State;
use crate::plan::Planned;

impl Sweep {
    pub fn has_canary(&self) -> bool {
        self.canary().is_some()
    }

    fn canary(&self) -> Option<usize> {
        let ranked =
            self.plan.jobs.iter().enumerate().filter_map(|(index, planned)| Some((planned.canary_rank?, index)));
        ranked.min().map(|(_, index)| index).filter(|_| self.options.canary)
    }

    /// A job's next try waits until the server of the last one has gone.
    fn is_active(&self, index: usize) -> bool {
        let mut points = self.active.iter().flat_map(|active| &active.attempt.job.points);
        points.any(|point| self.job_of.get(&point.name) == Some(&index))
    }

    pub(super) fn next_job(&self) -> Option<usize> {
        let has = |index: usize, state: State| {
            self.plan.jobs[index].job.points.iter().any(|point| self.book.is(&point.name, state))
        };
        let is_ready = |&index: &usize| has(index, State::Pending) && !self.is_active(index);
        match self.canary().filter(|&canary| has(canary, State::Pending) || has(canary, State::Running)) {
            _ if self.active.len() >= self.options.jobs as usize => None,
            Some(canary) => Some(canary).filter(is_ready),
            None => (0..self.plan.jobs.len()).find(is_ready),
        }
    }

    pub(super) fn heed(&mut self, interrupted: &AtomicBool) -> io::Result<()> {
        if !interrupted.load(Ordering::SeqCst) {
            return Ok(());
        }
        self.cancel(State::Cancelled, "the sweep was interrupted", |_| true)
    }

    /// Applies the canary and fail-fast.
    pub(super) fn spread_failures(&mut self) -> io::Result<()> {
        for name in std::mem::take(&mut self.newly_failed) {
            let Some(&index) = self.job_of.get(&name) else { continue };
            if self.canary() == Some(index) {
                self.cancel(State::Skipped, &format!("the canary {name} did not succeed"), |_| true)?;
            } else if self.options.fail_fast {
                let (bucket, reason) =
                    (self.plan.jobs[index].bucket.clone(), format!("{name} failed, under fail-fast"));
                self.cancel(State::Cancelled, &reason, |planned| planned.bucket == bucket)?;
            }
        }
        Ok(())
    }

    /// Ends the pending points of some jobs in this state, and tells those jobs to stop that are running.
    fn cancel(&mut self, state: State, reason: &str, applies: impl Fn(&Planned) -> bool) -> io::Result<()> {
        for point in self.plan.jobs.iter().filter(|planned| applies(planned)).flat_map(|planned| &planned.job.points) {
            if self.book.is(&point.name, State::Pending) {
                self.book.change(&point.name, |entry| entry.set(state, Some(reason.to_owned())));
            }
        }
        let is_meant =
            |point: &Point| self.job_of.get(&point.name).is_none_or(|&index| applies(&self.plan.jobs[index]));
        for active in &mut self.active {
            if active.stopped_for.is_none() && active.attempt.job.points.iter().any(is_meant) {
                active.attempt.request_stop()?;
                active.stopped_for = Some(reason.to_owned());
            }
        }
        Ok(())
    }
}
