//! Takes over from an earlier process: its jobs that still run, and its points that can be reused.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::AtomicBool;

use serde_json::Value;

use super::publish;
use super::state::{PAUSE, Sweep};
use crate::attempt::{Attempt, Outcome};
use crate::files;
use crate::job::{Measure, Point};
use crate::ledger::{Entry, State};
use crate::source::{Source, Use, Versions};

/// What each source is now, asked once.
type Current = HashMap<Source, Option<String>>;

impl Sweep {
    /// Afterwards every point is reused, running in an earlier job, or as it was planned.
    pub(super) fn take_over(&mut self, interrupted: &AtomicBool) -> io::Result<()> {
        self.release_names()?;
        self.reattach(interrupted)?;
        let (tries, mut current) = (Attempt::all(&self.book.folder), Current::new());
        for fresh in self.plan.entries() {
            let Some(entry) = self.book.get(&fresh.name) else { continue };
            let is_attached = || self.active.iter().any(|active| self.is_running_in(&entry.name, &active.attempt));
            let reason = match entry.state {
                State::Running if is_attached() => continue,
                State::Succeeded => match self.staleness(entry, &tries, &mut current)? {
                    None => continue,
                    reason => reason,
                },
                _ => None,
            };
            publish::withdraw(&self.book.folder, &entry.paths)?;
            let (name, reason) = (fresh.name.clone(), fresh.reason.clone().or(reason));
            self.book.change(&name, |entry| *entry = Entry { tries: entry.tries, reason, ..fresh });
            self.recover(&name, &tries, &mut current)?;
        }
        Ok(())
    }

    /// Points that would share a name are numbered, so a point that joins the selection can take another's. That one
    /// is then recovered under its new name.
    fn release_names(&mut self) -> io::Result<()> {
        let has_other_names = |entry: &&Entry| {
            let names =
                self.planned(&entry.name).map(|(planned, _)| publish::names(&planned.artifacts, entry.concurrency));
            entry.paths.iter().any(|path| !names.iter().flatten().flatten().any(|name| name == path))
        };
        let moved: Vec<Entry> = self.book.ledger.points.iter().filter(has_other_names).cloned().collect();
        for entry in &moved {
            self.book.change(&entry.name, |entry| (entry.state, entry.paths) = (State::Pending, Vec::new()));
        }
        // After a crash, no name may belong to two points.
        self.book.save(&mut |_, _| {})?;
        moved.iter().try_for_each(|entry| publish::withdraw(&self.book.folder, &entry.paths))
    }

    /// Takes a point from an earlier try that measured the same, as before a change that has been undone.
    fn recover(&mut self, name: &str, tries: &[Attempt], current: &mut Current) -> io::Result<()> {
        let Some((planned, point)) = self.planned(name) else { return Ok(()) };
        let fitting = successes(tries, point).find(|(_, versions)| changed_source(point, versions, current).is_none());
        let Some((attempt, versions)) = fitting else { return Ok(()) };
        let paths = publish::point(&self.book.folder, &planned.artifacts, attempt, point, true)?;
        publish::logs(&self.book.folder, &planned.artifacts, attempt)?;
        let folder = attempt.folder.strip_prefix(&self.book.folder).ok().map(|folder| folder.display().to_string());
        self.book.change(name, |entry| {
            entry.set(State::Succeeded, None);
            (entry.paths, entry.versions, entry.attempt, entry.tries) = (paths, versions, folder, entry.tries.max(1));
        });
        Ok(())
    }

    /// Records the jobs that have ended, and stops those that measure what is no longer planned.
    fn reattach(&mut self, interrupted: &AtomicBool) -> io::Result<()> {
        let mut stale = Vec::new();
        for attempt in Attempt::unsettled(&self.book.folder)? {
            let is_current =
                |point: &Point| self.planned(&point.name).is_some_and(|(_, now)| now.digest == point.digest);
            let points = &attempt.job.points;
            let is_needed = points.iter().any(|point| self.is_running_in(&point.name, &attempt));
            if attempt.is_told_to_stop() || !is_needed || !points.iter().all(is_current) {
                attempt.request_stop()?;
                stale.push(attempt.folder.clone());
            }
            self.active.push(self.activate(attempt));
        }
        self.follow()?;
        while self.active.iter().any(|active| stale.contains(&active.attempt.folder) || active.executor.is_in_doubt()) {
            std::thread::sleep(PAUSE);
            self.heed(interrupted)?;
            self.follow()?;
        }
        // What failed while nobody watched is tried again like any failed point, and sets off no fail-fast.
        self.failures.clear();
        self.newly_failed.clear();
        Ok(())
    }

    /// Why a point that has succeeded must run again.
    fn staleness(&self, entry: &Entry, tries: &[Attempt], current: &mut Current) -> io::Result<Option<String>> {
        let Some((planned, point)) = self.planned(&entry.name).filter(|(_, point)| point.digest == entry.digest) else {
            return Ok(Some("its recipe, image, corpus or command has changed".to_owned()));
        };
        let is_whole = |path: String| match self.book.folder.join(&path) {
            row if path.ends_with(".json") => files::read_json::<Value>(&row).is_ok(),
            other => other.exists(),
        };
        // Without a row, its figures are only in the client's own files.
        let own: &[&str] = match point.measure {
            Measure::Fixed if planned.artifacts.row.is_none() => &["result.json"],
            Measure::Agentic if planned.artifacts.row.is_none() => {
                &["aiperf_artifacts/profile_export_aiperf.json", "aiperf_artifacts/profile_export.jsonl"]
            }
            _ => &[],
        };
        let own = own.iter().map(|name| format!("{}/{name}", planned.artifacts.files_of(point.concurrency)));
        if entry.paths.is_empty() || !entry.paths.iter().cloned().chain(own).all(is_whole) {
            // Removing them is the way to have a point measured again.
            successes(tries, point).try_for_each(|(attempt, _)| attempt.forget_outcome(point))?;
            return Ok(Some("its artifacts are gone".to_owned()));
        }
        Ok(changed_source(point, &entry.versions, current).map(|name| format!("{name} has other content now")))
    }
}

/// The tries that have measured a point as it is planned now.
fn successes<'a>(tries: &'a [Attempt], point: &Point) -> impl Iterator<Item = (&'a Attempt, Versions)> {
    let is_same = |other: &Point| other.name == point.name && other.digest == point.digest;
    let own = tries.iter().filter(move |attempt| attempt.job.points.iter().any(is_same));
    own.filter_map(|attempt| match attempt.outcome(point)? {
        Outcome::Succeeded(versions) if attempt.files_of(point).exists() => Some((attempt, versions)),
        _ => None,
    })
}

fn changed_source<'a>(point: &'a Point, then: &Versions, current: &mut Current) -> Option<&'a str> {
    let has_changed = |source: &&Source| {
        then.get(source.name()).is_some_and(|then| {
            let now = current.entry((*source).clone()).or_insert_with(|| source.version(Use::Next));
            now.as_ref().is_some_and(|now| now != then)
        })
    };
    point.sources.iter().find(has_changed).map(Source::name)
}
