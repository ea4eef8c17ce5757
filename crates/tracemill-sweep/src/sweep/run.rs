//! Starts jobs, follows them, and writes down what became of their points.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Map;

use super::book::Book;
use super::publish;
use super::results::Results;
use crate::Error;
use crate::attempt::{Attempt, Outcome};
use crate::executor::{self, Executor, Status};
use crate::failure::{Cause, Failure};
use crate::job::{Job, Point};
use crate::ledger::{Entry, Ledger, State};
use crate::plan::{Plan, Planned};

/// Hidden, so that an ingest of the sweep's folder does not find each result twice.
const JOBS_FOLDER: &str = ".jobs";
const PAUSE: Duration = Duration::from_millis(50);

type Show<'a> = &'a mut dyn FnMut(&Ledger, &Entry);

pub struct Options {
    pub folder: PathBuf,
    pub resume: bool,
    /// How many jobs run at a time.
    pub jobs: u32,
    /// How often a point is tried again before it has failed.
    pub retries: u32,
    pub canary: bool,
    pub fail_fast: bool,
    pub unofficial: bool,
    /// Reaches the clients as a variable, and no file.
    pub api_key: Option<String>,
}

pub struct Sweep {
    plan: Plan,
    options: Options,
    book: Book,
    /// The index of each point's job.
    job_of: HashMap<String, usize>,
    active: Vec<Active>,
    /// Since this process started.
    failures: HashMap<String, u32>,
}

struct Active {
    attempt: Rc<Attempt>,
    executor: Box<dyn Executor>,
    /// Why it was told to stop.
    stopped_for: Option<String>,
}

impl Sweep {
    /// Takes the folder, and writes the ledger. Nothing is started yet.
    pub fn open(plan: Plan, options: Options) -> Result<Self, Error> {
        let book = Book::open(&options.folder, plan.entries(), options.resume, options.unofficial)?;
        let jobs = plan.jobs.iter().enumerate();
        let job_of = jobs
            .flat_map(|(index, planned)| planned.job.points.iter().map(move |point| (point.name.clone(), index)))
            .collect();
        Ok(Self { plan, options, book, job_of, active: Vec::new(), failures: HashMap::new() })
    }

    pub fn has_canary(&self) -> bool {
        self.canary().is_some()
    }

    /// Returns once every point has a final state and no job is left. `show` sees each change of a point.
    pub fn run(mut self, interrupted: &AtomicBool, show: Show) -> Result<Results, Error> {
        if let Err(error) = self.drive(interrupted, show) {
            // Their results could not be recorded, so they must not go on unseen.
            self.active
                .iter_mut()
                .for_each(|active| _ = (active.attempt.request_stop(), active.executor.poll(&active.attempt)));
            return Err(error.into());
        }
        Ok(Results::write(&self.book.folder, self.book.ledger, self.plan)?)
    }

    fn drive(&mut self, interrupted: &AtomicBool, show: Show) -> io::Result<()> {
        if self.options.resume {
            self.take_over()?;
        }
        loop {
            if interrupted.load(Ordering::SeqCst) {
                self.cancel(State::Cancelled, "the sweep was interrupted", |_| true)?;
            }
            self.follow()?;
            self.book.save(show)?;
            match self.next_job() {
                Some(index) => self.start(index, show)?,
                None if self.active.is_empty() => return Ok(()),
                None => std::thread::sleep(PAUSE),
            }
        }
    }

    /// Reattaches to the jobs of an earlier process, and makes every point pending that cannot be reused.
    fn take_over(&mut self) -> io::Result<()> {
        let planned = self.plan.entries();
        let running = self.book.ledger.points.iter().filter(|entry| entry.state == State::Running);
        let folders: BTreeSet<String> = running.filter_map(|entry| entry.attempt.clone()).collect();
        let mut stale = Vec::new();
        for folder in folders.iter().map(|folder| self.book.folder.join(folder)).filter(|folder| folder.exists()) {
            let attempt = Attempt::open(&folder)?;
            let is_current =
                |point: &Point| planned.iter().any(|entry| entry.name == point.name && entry.digest == point.digest);
            if attempt.is_told_to_stop() || !attempt.job.points.iter().all(is_current) {
                attempt.request_stop()?;
                stale.push(attempt.folder.clone());
            }
            self.active.push(Active { executor: executor::of(&attempt), attempt: Rc::new(attempt), stopped_for: None });
        }
        // What failed while nobody watched is tried again like any failed point, and sets off no fail-fast.
        let policies = (std::mem::take(&mut self.options.canary), std::mem::take(&mut self.options.fail_fast));
        self.follow()?;
        while self.active.iter().any(|active| stale.contains(&active.attempt.folder)) {
            std::thread::sleep(PAUSE);
            self.follow()?;
        }
        (self.options.canary, self.options.fail_fast) = policies;
        self.failures.clear();
        for fresh in planned {
            let Some(entry) = self.book.get(&fresh.name) else { continue };
            let has_files =
                || !entry.paths.is_empty() && entry.paths.iter().all(|path| self.book.folder.join(path).exists());
            let is_attached = || self.active.iter().any(|active| self.is_running_in(&entry.name, &active.attempt));
            let reason = match entry.state {
                State::Running if is_attached() => continue,
                State::Succeeded if entry.digest != fresh.digest => {
                    Some("its recipe, image, corpus or command has changed")
                }
                State::Succeeded if has_files() => continue,
                State::Succeeded => Some("its artifacts are gone"),
                _ => None,
            };
            publish::withdraw(&self.book.folder, &entry.paths)?;
            let (name, reason) = (fresh.name.clone(), fresh.reason.clone().or(reason.map(str::to_owned)));
            self.book.change(&name, |entry| *entry = Entry { tries: entry.tries, reason, ..fresh });
        }
        Ok(())
    }

    fn is_running_in(&self, name: &str, attempt: &Attempt) -> bool {
        let is_its_try = |entry: &Entry| {
            entry.attempt.as_ref().is_some_and(|folder| self.book.folder.join(folder) == attempt.folder)
        };
        self.book.get(name).is_some_and(|entry| entry.state == State::Running && is_its_try(entry))
    }

    fn planned(&self, point: &Point) -> Option<&Planned> {
        self.job_of.get(&point.name).map(|&index| &self.plan.jobs[index])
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

    fn next_job(&self) -> Option<usize> {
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

    fn start(&mut self, index: usize, show: Show) -> io::Result<()> {
        let planned = &self.plan.jobs[index];
        let points = planned.job.points.iter().filter(|point| self.book.is(&point.name, State::Pending));
        let job = Job { points: points.cloned().collect(), ..planned.job.clone() };
        let mut folders = (1..).map(|number: u64| format!("{JOBS_FOLDER}/{}/try-{number}", job.name));
        let folder = folders.find(|folder| !self.book.folder.join(folder).exists()).unwrap_or_default();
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
        let mut active = Active { executor: executor::of(&attempt), attempt: Rc::new(attempt), stopped_for: None };
        match active.executor.submit(&active.attempt, &std::env::current_exe()?, self.options.api_key.as_deref()) {
            Ok(()) => self.active.push(active),
            Err(failure) => self.settle(&active, Some(&failure))?,
        }
        Ok(())
    }

    fn follow(&mut self) -> io::Result<()> {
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
        for point in &attempt.job.points {
            if !self.is_running_in(&point.name, attempt) {
                continue;
            }
            match attempt.outcome(point) {
                Some(Outcome::Succeeded) => self.finish(attempt, point, State::Succeeded, None)?,
                Some(Outcome::Failed(failure)) if !failure.cause.is_symptom() => self.fail(attempt, point, failure)?,
                _ if self.book.get(&point.name).is_some_and(|entry| entry.reason.as_deref() == Some(note)) => {}
                _ => self.book.change(&point.name, |entry| entry.reason = Some(note.to_owned())),
            }
        }
        Ok(())
    }

    /// Gives a state to every point of a job that has ended.
    fn settle(&mut self, Active { attempt, stopped_for, .. }: &Active, end: Option<&Failure>) -> io::Result<()> {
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
                Some(Outcome::Succeeded) => self.finish(attempt, point, State::Succeeded, None)?,
                Some(Outcome::Failed(failure)) => {
                    let is_explained = failure.cause.is_symptom()
                        && stopped_for.is_none()
                        && end.is_some_and(|end| !end.cause.is_symptom());
                    self.fail(attempt, point, if is_explained { died() } else { failure })?;
                }
                None if stopped_for.is_some() => self.finish(attempt, point, State::Cancelled, stopped_for.clone())?,
                None => self.fail(attempt, point, died())?,
            }
        }
        match attempt.job.points.first().and_then(|point| self.planned(point)) {
            Some(planned) => publish::logs(&self.book.folder, &planned.artifacts, attempt),
            None => Ok(()),
        }
    }

    fn finish(&mut self, attempt: &Attempt, point: &Point, state: State, reason: Option<String>) -> io::Result<()> {
        let has_succeeded = state == State::Succeeded;
        let paths = match self.planned(point) {
            Some(planned) => publish::point(&self.book.folder, &planned.artifacts, attempt, point, has_succeeded)?,
            None => Vec::new(),
        };
        self.book.change(&point.name, |entry| {
            entry.set(state, reason);
            entry.paths = paths;
        });
        Ok(())
    }

    fn fail(&mut self, attempt: &Attempt, point: &Point, failure: Failure) -> io::Result<()> {
        let failures = self.failures.entry(point.name.clone()).or_default();
        *failures += 1;
        let has_retry =
            *failures <= self.options.retries && failure.cause.is_worth_a_retry() && !attempt.is_told_to_stop();
        let (state, reason) = match failure.cause {
            _ if has_retry => (State::Pending, format!("will be tried again: {}", failure.reason)),
            Cause::Cancelled => (State::Cancelled, failure.reason),
            _ => (State::Failed, failure.reason),
        };
        self.finish(attempt, point, state, Some(reason))?;
        self.book.change(&point.name, |entry| {
            (entry.cause, entry.excerpt) = (Some(failure.cause), failure.excerpt);
            entry.log = failure.log.map(|log| log.display().to_string());
        });
        let Some(&index) = self.job_of.get(&point.name).filter(|_| !has_retry) else { return Ok(()) };
        if self.canary() == Some(index) {
            self.cancel(State::Skipped, &format!("the canary {} did not succeed", point.name), |_| true)?;
        } else if self.options.fail_fast {
            let bucket = self.plan.jobs[index].bucket.clone();
            self.cancel(State::Cancelled, &format!("{} failed, under fail-fast", point.name), |planned| {
                planned.bucket == bucket
            })?;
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
