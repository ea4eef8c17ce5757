//! What every part of a worker needs: its try, its commands, and the reasons to stop.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tracemill_catalog::Engine;

use crate::attempt::{Attempt, Outcome};
use crate::failure::{Cause, Failure};
use crate::files;
use crate::job::{Job, Point};
use crate::process::Process;
use crate::source::Versions;
use crate::word::{self, Slot, Word};

const TICK: Duration = Duration::from_millis(50);
/// Slurm signals all processes of a job at once, and the worker may hear of it last.
const SIGNAL_SPREAD: Duration = Duration::from_millis(300);

pub(super) enum Halt {
    /// Told to stop. The sweep knows why.
    Stopped,
    Failed(Failure),
}

impl<E: Into<Failure>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) struct Context<'a> {
    pub(super) attempt: &'a Attempt,
    slots: Vec<(Slot, String)>,
    signalled: &'a AtomicBool,
    started: Instant,
}

impl<'a> Context<'a> {
    pub(super) fn new(attempt: &'a Attempt, signalled: &'a AtomicBool) -> Self {
        Self { attempt, slots: attempt.job.slots(), signalled, started: Instant::now() }
    }

    /// Finds a free port for the server. With that, the job's variables are known, and are written to their file.
    pub(super) fn choose_address(&mut self, host: &str) -> Result<SocketAddr, Failure> {
        let address = (host, 0).to_socket_addrs()?.find(SocketAddr::is_ipv4);
        let address =
            address.ok_or_else(|| Failure::new(Cause::CannotStart, format!("the node {host} has no IPv4 address")))?;
        let address = TcpListener::bind(address)?.local_addr()?;
        self.set(Slot::Host, address.ip());
        self.set(Slot::Port, address.port());
        // The file's format cannot hold a line break.
        let variables = self.variables().into_iter().filter(|(_, value)| !value.contains(['\n', '\r']));
        let lines: String = variables.map(|(name, value)| format!("{name}={value}\n")).collect();
        files::write_private(&self.attempt.folder.join(Job::VARIABLES_FILE), lines.as_bytes())?;
        Ok(address)
    }

    pub(super) fn variables(&self) -> Vec<(String, String)> {
        self.attempt.job.variables.iter().map(|(name, value)| (name.clone(), self.text(value))).collect()
    }

    pub(super) fn set(&mut self, slot: Slot, value: impl ToString) {
        self.slots.retain(|(other, _)| *other != slot);
        self.slots.push((slot, value.to_string()));
    }

    pub(super) fn text(&self, word: &Word) -> String {
        word.fill(&self.slots).as_str().to_owned()
    }

    /// With the job's variables, in its workspace.
    pub(super) fn command(&self, words: &[Word]) -> Command {
        let mut command = Command::new(words.first().map(|word| self.text(word)).unwrap_or_default());
        command.args(words.iter().skip(1).map(|word| self.text(word))).current_dir(&self.attempt.job.workspace);
        // An acceptance length that is left over in the user's shell must not reach an eval.
        Engine::forcing_variables().for_each(|name| _ = command.env_remove(name));
        command.envs(self.variables());
        command
    }

    pub(super) fn start(&self, command: Command, stdout: &Path, stderr: &Path) -> Result<Process, Failure> {
        let program = command.get_program().to_string_lossy().into_owned();
        Process::start(command, stdout, stderr).map_err(|error| {
            let hint = "install it, or correct its name in tracemill.toml";
            Failure::new(Cause::CannotStart, format!("cannot run {}: {error}; {hint}", word::quote(&program)))
        })
    }

    fn is_stopped(&self) -> bool {
        self.signalled.load(Ordering::SeqCst) || self.attempt.is_told_to_stop()
    }

    /// Sleeps a little, unless the job must end.
    pub(super) fn tick(&self) -> Result<(), Halt> {
        if self.is_stopped() {
            return Err(Halt::Stopped);
        }
        let limit = self.attempt.job.limits.total_seconds;
        if let Some(seconds) = limit.filter(|&seconds| self.started.elapsed().as_secs() >= seconds.into()) {
            return Err(Failure::new(Cause::TimeLimit, format!("the job reached its time limit of {seconds} s")).into());
        }
        std::thread::sleep(TICK);
        Ok(())
    }

    pub(super) fn wait(
        &self,
        mut process: Process,
        mut check: impl FnMut() -> Result<(), Halt>,
    ) -> Result<ExitStatus, Halt> {
        loop {
            check()?;
            match process.status() {
                Some(status) => return Ok(status),
                None => self.tick()?,
            }
        }
    }

    /// A failure counts only if it did not come from a signal to the whole job.
    pub(super) fn confirm(&self, failure: Failure) -> Result<Failure, Halt> {
        std::thread::sleep(SIGNAL_SPREAD);
        if self.is_stopped() { Err(Halt::Stopped) } else { Ok(failure) }
    }

    pub(super) fn fail_the_rest(&self, failure: &Failure) -> std::io::Result<()> {
        let mut rest = self.attempt.job.points.iter().filter(|point| self.attempt.outcome(point).is_none());
        rest.try_for_each(|point| self.record(point, Err(failure.clone())))
    }

    pub(super) fn record(&self, point: &Point, result: Result<Versions, Failure>) -> std::io::Result<()> {
        self.attempt.record(point, &result.map_or_else(Outcome::Failed, Outcome::Succeeded))
    }
}
