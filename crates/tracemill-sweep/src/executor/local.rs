//! Runs a worker as a process on this machine.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use super::{Executor, Status};
use crate::attempt::Attempt;
use crate::failure::{Cause, Failure};
use crate::files;

#[derive(Default)]
pub(super) struct Local {
    child: Option<Child>,
}

impl Executor for Local {
    fn submit(&mut self, attempt: &Attempt, program: &Path, api_key: Option<&str>) -> Result<(), Failure> {
        // The worker inherits the lock, so there is no moment at which it lives and the lock is free.
        let lock =
            files::try_lock(&attempt.lock())?.ok_or_else(|| io::Error::other("the try has been started already"))?;
        let log = fs_err::File::create(attempt.job_log())?.into_file();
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
        Ok(Status::Ended(status.map(|status| Failure::new(Cause::JobDied, format!("the job ended with {status}")))))
    }
}
