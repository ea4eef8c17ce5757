//! What every part of a worker needs: its try, its commands, and the reasons to stop.

use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tracemill_catalog::Engine;

use super::process::Process;
use crate::attempt::{Attempt, Outcome};
use crate::failure::{Cause, Failure};
use crate::job::Point;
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
    pub(super) slots: Vec<(Slot, String)>,
    pub(super) signalled: &'a AtomicBool,
    pub(super) started: Instant,
}

impl Context<'_> {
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
        for (name, _) in [Engine::Sglang, Engine::TensorRt].into_iter().flat_map(|engine| engine.variables(None)) {
            command.env_remove(name);
        }
        command.envs(self.attempt.job.variables.iter().map(|(name, value)| (name, self.text(value))));
        command
    }

    pub(super) fn start(&self, command: Command, stdout: &Path, stderr: &Path) -> Result<Process, Failure> {
        let program = command.get_program().to_string_lossy().into_owned();
        Process::start(command, stdout, stderr).map_err(|error| {
            let hint =
                crate::eval::install_hint(&program).unwrap_or("install it, or correct its name in tracemill.toml");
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

    pub(super) fn record(&self, point: &Point, result: Result<(), Failure>) -> std::io::Result<()> {
        self.attempt.record(point, &result.map_or_else(Outcome::Failed, |()| Outcome::Succeeded))
    }
}
