//! What a sweep holds while it runs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use tracemill_store::Labels;

use super::book::{Book, manifest_in};
use crate::Error;
use crate::attempt::Attempt;
use crate::executor::{self, Executor};
use crate::job::Point;
use crate::ledger::{Entry, State};
use crate::plan::{Plan, Planned};

/// Between two looks at the jobs.
pub(super) const PAUSE: Duration = Duration::from_millis(50);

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
    pub(super) plan: Plan,
    pub(super) options: Options,
    pub(super) book: Book,
    /// Those of this command line, which replace the store's.
    pub(super) given_labels: Labels,
    /// Asked for once, since the answer is no path any more after an upgrade has replaced the file.
    program: PathBuf,
    /// The index of each point's job.
    pub(super) job_of: HashMap<String, usize>,
    pub(super) active: Vec<Active>,
    /// Since this process started.
    pub(super) failures: HashMap<String, u32>,
    /// Points that have failed for good, and whose effect on the others is still to come.
    pub(super) newly_failed: Vec<String>,
}

pub(super) struct Active {
    pub(super) attempt: Rc<Attempt>,
    pub(super) executor: Box<dyn Executor>,
    /// Why it was told to stop.
    pub(super) stopped_for: Option<String>,
}

impl Sweep {
    /// Takes the folder, and writes the ledger. Nothing is started yet.
    pub fn open(mut plan: Plan, options: Options) -> Result<Self, Error> {
        let given_labels = plan.manifest.labels.clone();
        plan.keep_labels(manifest_in(&options.folder).labels);
        let (book, program) =
            (Book::open(&options.folder, &plan, options.resume, options.unofficial)?, std::env::current_exe()?);
        let jobs = plan.jobs.iter().enumerate();
        let job_of = jobs
            .flat_map(|(index, planned)| planned.job.points.iter().map(move |point| (point.name.clone(), index)))
            .collect();
        let (active, failures, newly_failed) = Default::default();
        Ok(Self { plan, options, book, given_labels, program, job_of, active, failures, newly_failed })
    }

    pub(super) fn activate(&self, attempt: Attempt) -> Active {
        Active { executor: executor::of(&attempt, &self.program), attempt: Rc::new(attempt), stopped_for: None }
    }

    pub(super) fn is_running_in(&self, name: &str, attempt: &Attempt) -> bool {
        let is_its_try = |entry: &Entry| {
            entry.attempt.as_ref().is_some_and(|folder| self.book.folder.join(folder) == attempt.folder)
        };
        self.book.get(name).is_some_and(|entry| entry.state == State::Running && is_its_try(entry))
    }

    /// The job and the point of that name, as they are planned now.
    pub(super) fn planned(&self, name: &str) -> Option<(&Planned, &Point)> {
        let planned = &self.plan.jobs[*self.job_of.get(name)?];
        Some((planned, planned.job.points.iter().find(|point| point.name == name)?))
    }
}
