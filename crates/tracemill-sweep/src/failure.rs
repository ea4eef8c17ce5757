//! Why a point failed, and the lines of a log that show it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::files;

const TAIL_BYTES: u64 = 256 << 10;
const EXCERPT_LINES: usize = 8;
const LINE_CHARS: usize = 300;

/// What logs say, in lower case, of the causes that explain why a process ended.
const SIGNS: [(Cause, &[&str]); 3] = [
    (
        Cause::OutOfMemory,
        &[
            "out of memory",
            "outofmemoryerror",
            "oom-kill",
            "oom_kill",
            "std::bad_alloc",
            "no available memory for the cache blocks",
            "larger than the available kv cache memory",
            "not enough memory",
            "failed to allocate",
        ],
    ),
    (Cause::TimeLimit, &["due to time limit"]),
    (Cause::NodeLost, &["due to node failure", "node failure on"]),
];
/// SGLang says this when it puts a request back, and goes on.
const HARMLESS: [&str; 1] = ["decode out of memory happened"];
const ERROR_WORDS: [&str; 5] = ["error", "failed", "fatal", "exception", "panic"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A program is missing, or refused its arguments.
    CannotStart,
    OutOfMemory,
    ServerExited,
    NotReady,
    NotIdle,
    TimeLimit,
    NodeLost,
    TooManyErrors,
    /// The client, the eval or the script failed for another reason.
    LoadFailed,
    NoResult,
    BelowThreshold,
    /// The job was killed, or vanished.
    JobDied,
    /// Somebody cancelled the job in Slurm.
    Cancelled,
}

impl Cause {
    /// Whether the same job may end otherwise.
    pub(crate) fn is_worth_a_retry(self) -> bool {
        !matches!(self, Self::CannotStart | Self::OutOfMemory | Self::BelowThreshold | Self::Cancelled)
    }

    /// Whether it says only that something ended, which the end of the whole job may explain.
    pub(crate) fn is_symptom(self) -> bool {
        matches!(self, Self::ServerExited | Self::LoadFailed | Self::NoResult | Self::JobDied)
    }

    fn explanation(self) -> &'static str {
        match self {
            Self::OutOfMemory => "out of memory",
            Self::TimeLimit => "the time limit was reached",
            _ => "a node was lost",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    pub reason: String,
    /// The log that the excerpt comes from.
    pub log: Option<PathBuf>,
    pub excerpt: Vec<String>,
}

impl Failure {
    pub(crate) fn new(cause: Cause, reason: impl ToString) -> Self {
        Self { cause, reason: reason.to_string(), log: None, excerpt: Vec::new() }
    }

    /// Adds the telling lines of the logs, of which the first matters most, and the deeper cause that they show.
    pub(crate) fn explained_by(self, logs: &[PathBuf]) -> Self {
        let texts: Vec<(&Path, String)> = logs.iter().map(|log| (&**log, files::tail(log, TAIL_BYTES))).collect();
        let signs = SIGNS.iter().filter(|(cause, _)| self.cause.is_symptom() || *cause == self.cause);
        for (cause, signs) in signs {
            for (log, text) in &texts {
                let lines = lines(text);
                if let Some(at) = lines.iter().position(|line| holds(line, signs) && !holds(line, &HARMLESS)) {
                    let reason = match *cause == self.cause {
                        true => self.reason,
                        false => format!("{}: {}", cause.explanation(), self.reason),
                    };
                    return Self { cause: *cause, reason, log: Some(log.to_path_buf()), excerpt: around(&lines, at) };
                }
            }
        }
        let Some((log, text)) = texts.iter().find(|(_, text)| !text.trim().is_empty()) else { return self };
        let lines = lines(text);
        let at = lines.iter().rposition(|line| holds(line, &ERROR_WORDS)).unwrap_or(lines.len());
        Self { log: Some(log.to_path_buf()), excerpt: around(&lines, at), ..self }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::new(Cause::JobDied, error)
    }
}

fn lines(text: &str) -> Vec<&str> {
    text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).collect()
}

fn holds(line: &str, words: &[&str]) -> bool {
    let line = line.to_lowercase();
    words.iter().any(|word| line.contains(word))
}

fn around(lines: &[&str], at: usize) -> Vec<String> {
    let end = lines.len().min(at + 3);
    let shown = |line: &&str| line.chars().filter(|c| !c.is_control()).take(LINE_CHARS).collect::<String>();
    lines[end.saturating_sub(EXCERPT_LINES)..end].iter().map(shown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explained(cause: Cause, line: &str) -> Failure {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        fs_err::write(&log, format!("{}{line}\n{}", "loading\n".repeat(50), "shutting down\n".repeat(50))).unwrap();
        Failure::new(cause, "it ended").explained_by(&[folder.path().join("absent"), log])
    }

    #[test]
    fn the_log_names_the_deeper_cause() {
        let cases = [
            ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB", Cause::OutOfMemory),
            ("slurmstepd: error: Detected 1 oom_kill event in StepId=7.0", Cause::OutOfMemory),
            ("*** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***", Cause::TimeLimit),
            ("srun: error: Node failure on n2", Cause::NodeLost),
            ("ValueError: no such model", Cause::ServerExited),
        ];
        for (line, cause) in cases {
            let failure = explained(Cause::ServerExited, line);
            assert_eq!(failure.cause, cause);
            assert!(failure.excerpt.iter().any(|shown| shown == line) && failure.excerpt.len() <= EXCERPT_LINES);
        }
        assert_eq!(
            explained(Cause::ServerExited, "Decode out of memory happened. #retracted_reqs: 1").cause,
            Cause::ServerExited
        );
        assert_eq!(explained(Cause::BelowThreshold, "out of memory").cause, Cause::BelowThreshold);
    }
}
