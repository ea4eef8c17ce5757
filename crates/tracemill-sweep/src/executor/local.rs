//! Runs a worker as a process on this machine.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use super::{Executor, Status};
use crate::attempt::Attempt;
use crate::failure::{Cause, Failure};
use crate::files;

/// How often a worker is replaced that died while its Slurm job went on.
const SUCCESSORS_MAX: u32 = 3;

pub(super) struct Local {
    program: PathBuf,
    child: Option<Child>,
    successors: u32,
}

impl Local {
    pub(super) fn new(program: &Path) -> Self {
        Self { program: program.to_owned(), child: None, successors: 0 }
    }
}

impl Executor for Local {
    fn submit(&mut self, attempt: &Attempt, api_key: Option<&str>) -> Result<(), Failure> {
        let program = &self.program;
        // The worker inherits the lock, so there is no moment at which it lives and the lock is free.
        let lock =
            files::try_lock(&attempt.lock())?.ok_or_else(|| io::Error::other("the try has been started already"))?;
        let log = fs_err::OpenOptions::new().create(true).append(true).open(attempt.job_log())?.into_file();
        let mut command = Command::new(program);
        command.args(["sweep", "worker"]).arg(&attempt.folder).envs(api_key.map(|key| ("TRACEMILL_API_KEY", key)));
        command.stdin(lock).stdout(log.try_clone()?).stderr(log).process_group(0);
        let cannot_start =
            |error| Failure::new(Cause::CannotStart, format!("cannot run {}: {error}", program.display()));
        self.child = Some(command.spawn().map_err(cannot_start)?);
        Ok(())
    }

    fn poll(&mut self, attempt: &Attempt) -> io::Result<Status> {
        if files::try_lock(&attempt.lock())?.is_none() {
            return Ok(Status::Active("on this machine".to_owned()));
        }
        let status = self.child.take().map(|mut child| child.wait()).transpose()?.filter(|status| !status.success());
        if attempt.open_submission().exists() && self.successors < SUCCESSORS_MAX {
            self.successors += 1;
            return Ok(match self.submit(attempt, None) {
                Ok(()) => Status::Active("following its Slurm job again".to_owned()),
                Err(failure) => Status::Ended(Some(failure)),
            });
        }
        Ok(Status::Ended(status.map(|status| Failure::new(Cause::JobDied, format!("the job ended with {status}")))))
    }
}
