//! An exam on one server, whichever tools it takes.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use super::exam::Exam;
use super::{lm_eval, swebench};
use crate::failure::{Cause, Failure};
use crate::process;
use crate::word::{self, Word};

const IMPORT_TIME_MAX: Duration = Duration::from_secs(300);

pub(crate) struct Sitting<'a> {
    pub(crate) exam: &'a Exam,
    /// Where the tools run, and relative paths start.
    pub(crate) workspace: &'a Path,
    /// For the results. Absolute.
    pub(crate) folder: &'a Path,
    /// The tools' environment has these too.
    pub(crate) variables: Vec<(String, String)>,
}

impl Exam {
    /// In their order. `url` has no route.
    pub(crate) fn commands(&self, url: &Word, folder: &Word) -> Result<Vec<Vec<Word>>, String> {
        if Self::is_swebench(&self.task) {
            Ok(vec![swebench::agent(self, url, folder), swebench::harness(self, url, folder)])
        } else {
            Ok(vec![lm_eval::command(self, url, folder)?])
        }
    }
}

impl Sitting<'_> {
    /// Finds what would stop the tools, so that no server is started in vain.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let refuse = |reason: String| Err(Failure::new(Cause::CannotStart, reason));
        let is_swebench = Exam::is_swebench(&self.exam.task);
        let (program, install) =
            if is_swebench { (swebench::PROGRAM, swebench::INSTALL) } else { (lm_eval::PROGRAM, lm_eval::INSTALL) };
        let program = self.exam.program.as_deref().unwrap_or(program);
        if self.find(program).is_none() {
            return refuse(format!("there is no program {}; install it with `{install}`", word::quote(program)));
        }
        if !is_swebench {
            return lm_eval::check(self.exam, self.workspace, self.folder).or_else(refuse);
        }
        let import = swebench::import(self.exam);
        match process::answer(self.command(&import), IMPORT_TIME_MAX) {
            Some(_) => Ok(()),
            None => refuse(format!("`{}` fails; install it with `{install}`", word::line(&import))),
        }
    }

    /// Leaves results in lm-eval's layout. `run` runs a tool to its end, and its error is the outer one.
    pub(crate) fn sit<Halt: From<Failure>>(
        &self,
        url: &str,
        run: &mut dyn FnMut(Command) -> Result<ExitStatus, Halt>,
    ) -> Result<Result<(), Failure>, Halt> {
        let commands = self.exam.commands(&Word::of(url), &Word::of(self.folder.display()));
        let commands = commands.map_err(|reason| Failure::new(Cause::CannotStart, reason))?;
        let mut run = |name: &str, command: Command| {
            let status = run(command)?;
            let failure = Failure::new(Cause::LoadFailed, format!("{name} ended with {status}"));
            Ok::<_, Halt>(if status.success() { Ok(()) } else { Err(failure) })
        };
        let mut first = self.command(&commands[0]);
        let Some(harness) = commands.get(1) else {
            lm_eval::prepare(self.folder, &mut first).map_err(Failure::from)?;
            return run("lm-eval", first);
        };
        let patches = match run("mini-swe-agent", first)?.and_then(|()| swebench::patches(self.folder)) {
            Ok(patches) => patches,
            Err(failure) => return Ok(Err(failure)),
        };
        if patches.values().any(|patch| !patch.is_empty()) {
            let mut harness = self.command(harness);
            // It writes its logs and its report where it runs.
            harness.current_dir(self.folder.join(swebench::FOLDER));
            if let Err(failure) = run("SWE-bench's harness", harness)? {
                return Ok(Err(failure));
            }
        }
        Ok(swebench::write_results(self.exam, self.folder, &patches))
    }

    fn command(&self, words: &[Word]) -> Command {
        let program = words[0].as_str();
        let mut command = Command::new(self.find(program).unwrap_or_else(|| program.into()));
        command.args(words[1..].iter().map(Word::as_str)).current_dir(self.workspace).envs(self.variables.clone());
        command
    }

    fn find(&self, program: &str) -> Option<PathBuf> {
        let own = self.variables.iter().find(|(name, _)| name == "PATH").map(|(_, value)| value.into());
        let path = own.or_else(|| std::env::var_os("PATH")).filter(|_| !program.contains('/')).unwrap_or_default();
        std::env::split_paths(&path).map(|folder| self.workspace.join(folder).join(program)).find(|file| file.is_file())
    }
}
