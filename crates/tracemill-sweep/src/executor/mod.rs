//! Where a try runs. An executor keeps nothing in memory that a resumed sweep would need.

mod local;
pub(crate) mod slurm;

use std::io;
use std::path::Path;

use crate::attempt::Attempt;
use crate::failure::Failure;

pub(crate) enum Status {
    /// With what there is to say of it.
    Active(String),
    /// With the cause, if the executor knows that the job did not end by itself.
    Ended(Option<Failure>),
}

pub(crate) trait Executor {
    /// Starts a worker, which outlives this process.
    fn submit(&mut self, attempt: &Attempt, api_key: Option<&str>) -> Result<(), Failure>;

    /// Cheap enough to call many times a second.
    fn poll(&mut self, attempt: &Attempt) -> io::Result<Status>;

    /// Whether the job counts as active only until a few more polls have confirmed that it is gone.
    fn is_in_doubt(&self) -> bool {
        false
    }
}

/// For one try, which may have been submitted by another process. `program` is tracemill.
pub(crate) fn of(attempt: &Attempt, program: &Path) -> Box<dyn Executor> {
    match attempt.job.allocation {
        Some(_) => Box::new(slurm::Slurm::new(program)),
        None => Box::new(local::Local::new(program)),
    }
}
