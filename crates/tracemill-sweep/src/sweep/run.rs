//! The loop that starts jobs until every point has a final state.

use std::io;
use std::sync::atomic::AtomicBool;

use serde_json::Map;

use super::book::Show;
use super::results::Results;
use super::state::{PAUSE, Sweep};
use crate::Error;
use crate::attempt::Attempt;
use crate::job::Job;
use crate::ledger::State;

impl Sweep {
    /// Returns once every point has a final state and no job is left. `show` sees each change of a point.
    pub fn run(mut self, interrupted: &AtomicBool, show: Show) -> Result<Results, Error> {
        if let Err(error) = self.drive(interrupted, show) {
            // Their results could not be recorded, so they must not go on unseen.
            self.active
                .iter_mut()
                .for_each(|active| _ = (active.attempt.request_stop(), active.executor.poll(&active.attempt)));
            return Err(error.into());
        }
        Ok(Results::write(&self.book.folder, self.book.ledger, self.given_labels, self.plan.change)?)
    }

    fn drive(&mut self, interrupted: &AtomicBool, show: Show) -> io::Result<()> {
        if self.options.resume {
            self.take_over(interrupted)?;
        }
        loop {
            self.follow()?;
            self.heed(interrupted)?;
            self.spread_failures()?;
            self.book.save(show)?;
            match self.next_job() {
                Some(index) => self.start(index, show)?,
                None if self.active.is_empty() => return Ok(()),
                None => std::thread::sleep(PAUSE),
            }
        }
    }

    fn start(&mut self, index: usize, show: Show) -> io::Result<()> {
        let planned = &self.plan.jobs[index];
        let points = planned.job.points.iter().filter(|point| self.book.is(&point.name, State::Pending));
        let job = Job { points: points.cloned().collect(), ..planned.job.clone() };
        let folder = Attempt::next_folder(&self.book.folder, &job);
        let facts = [
            ("id", Some(&self.book.ledger.id)),
            ("config_key", planned.config_key.as_ref()),
            ("commit", self.plan.manifest.commit.as_ref()),
        ];
        let provenance: Map<_, _> =
            facts.into_iter().map(|(name, fact)| (name.to_owned(), fact.cloned().into())).collect();
        let attempt = Attempt::create(self.book.folder.join(&folder), job, provenance)?;
        for point in &attempt.job.points {
            self.book.change(&point.name, |entry| {
                entry.set(State::Running, None);
                (entry.attempt, entry.tries) = (Some(folder.clone()), entry.tries + 1);
            });
        }
        // The ledger names the try before it exists as a process, so that no job can be unknown to it.
        self.book.save(show)?;
        let mut active = self.activate(attempt);
        match active.executor.submit(&active.attempt, self.options.api_key.as_deref()) {
            Ok(()) => self.active.push(active),
            Err(failure) => self.settle(&active, Some(&failure))?,
        }
        Ok(())
    }
}
