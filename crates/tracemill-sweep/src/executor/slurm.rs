//! Runs a worker as a Slurm batch job, and reads back how a job ended.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Executor, Status};
use crate::attempt::Attempt;
use crate::failure::{Cause, Failure};
use crate::files;
use crate::job::{Allocation, Job};
use crate::word::{Slot, Word, own_words};

const SCRIPT_FILE: &str = "job.sbatch";
const ID_FILE: &str = "slurm-job-id";
/// The pause between two questions to the controller grows from the first to the second.
const PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(30));
/// A job that `squeue` has forgotten may take this many questions to appear in `sacct`.
const UNKNOWN_ANSWERS_MAX: u32 = 3;

/// A network file system can take a minute to show what another node has written.
const VISIBILITY_LAG_MAX: Duration = Duration::from_secs(90);

/// The states in which a job has ended without success, and what each means.
const ENDINGS: [(&str, Cause, &str); 10] = [
    ("FAILED", Cause::JobDied, "failed"),
    ("CANCELLED", Cause::Cancelled, "was cancelled"),
    ("TIMEOUT", Cause::TimeLimit, "reached its time limit"),
    ("DEADLINE", Cause::TimeLimit, "missed its deadline"),
    ("OUT_OF_MEMORY", Cause::OutOfMemory, "ran out of memory"),
    ("NODE_FAIL", Cause::NodeLost, "lost a node"),
    ("BOOT_FAIL", Cause::NodeLost, "got a node that did not boot"),
    ("PREEMPTED", Cause::NodeLost, "was preempted"),
    ("REVOKED", Cause::JobDied, "was revoked"),
    ("SPECIAL_EXIT", Cause::JobDied, "failed and is held"),
];

pub(super) struct Slurm {
    program: PathBuf,
    watch: Option<Watch>,
    has_seen_the_end: bool,
    completed_at: Option<Instant>,
}

impl Slurm {
    pub(super) fn new(program: &Path) -> Self {
        Self { program: program.to_owned(), watch: None, has_seen_the_end: false, completed_at: None }
    }
}

/// Options are arguments and not `#SBATCH` lines, which have quoting rules of their own.
pub(crate) fn submission(job: &Job, allocation: &Allocation) -> Vec<Word> {
    let nodes = allocation.nodes + u64::from(allocation.has_client_node);
    let mut words: Vec<Word> = own_words(&format!("sbatch --parsable --no-requeue --nodes={nodes}")).collect();
    words.extend((allocation.gpus_per_node > 0).then(|| Word::of(format!("--gres=gpu:{}", allocation.gpus_per_node))));
    words.extend(job.limits.total_seconds.map(|seconds| Word::of(format!("--time={}", seconds.div_ceil(60)))));
    words.push(Word::of(format!("--job-name={}", job.name)));
    words.extend(allocation.args.iter().cloned());
    // A relative name keeps a `%` in the folder's path from being read as a pattern.
    words.extend(own_words(&format!("--chdir={0} --output=job.log {0}/{SCRIPT_FILE}", Slot::Dir)));
    words
}

pub(crate) fn script(slots: &[(Slot, String)]) -> String {
    let [program, folder] = [Slot::Tracemill, Slot::Dir].map(|slot| Word::own(slot).fill(slots).quoted());
    format!("#!/bin/sh\nexec {program} sweep worker {folder}\n")
}

impl Executor for Slurm {
    fn submit(&mut self, attempt: &Attempt, api_key: Option<&str>) -> Result<(), Failure> {
        let slots =
            [(Slot::Tracemill, self.program.display().to_string()), (Slot::Dir, attempt.folder.display().to_string())];
        files::write_durable(&attempt.folder.join(SCRIPT_FILE), script(&slots).as_bytes())?;
        let words = attempt.job.allocation.iter().flat_map(|allocation| submission(&attempt.job, allocation));
        let mut command = Command::new("sbatch");
        command.args(words.skip(1).map(|word| word.fill(&slots).as_str().to_owned()));
        // sbatch holds the lock and writes the id itself, so a sweep that is killed here loses no job.
        command.stdin(files::try_lock(&attempt.lock())?.map_or_else(Stdio::null, Stdio::from)).process_group(0);
        command.stdout(fs_err::File::create(attempt.folder.join(ID_FILE))?.into_file());
        command.stderr(fs_err::File::create(attempt.job_log())?.into_file());
        match command.envs(api_key.map(|key| ("TRACEMILL_API_KEY", key))).status() {
            Ok(status) if status.success() => Ok(()),
            Ok(_) => Err(Failure::new(Cause::JobDied, "sbatch refused the job").explained_by(&[attempt.job_log()])),
            Err(error) => Err(Failure::new(Cause::CannotStart, format!("cannot run sbatch: {error}"))),
        }
    }

    fn poll(&mut self, attempt: &Attempt) -> io::Result<Status> {
        if let Some(completed_at) = self.completed_at {
            let is_over =
                attempt.has_every_outcome() || attempt.is_told_to_stop() || completed_at.elapsed() > VISIBILITY_LAG_MAX;
            return Ok(if is_over { Status::Ended(None) } else { Status::Active("waiting for its files".to_owned()) });
        }
        let watch = match &mut self.watch {
            Some(watch) => watch,
            unknown => {
                if files::try_lock(&attempt.lock())?.is_none() {
                    return Ok(Status::Active("being submitted".to_owned()));
                }
                // Site plugins print lines of their own, and a federation adds `;CLUSTER`.
                let printed = files::tail(&attempt.folder.join(ID_FILE), 4096);
                let Some(id) = printed.lines().rev().find_map(|line| line.split(';').next()?.trim().parse().ok())
                else {
                    return Ok(Status::Ended(Some(Failure::new(Cause::JobDied, "sbatch gave no job id"))));
                };
                unknown.insert(Watch::new(id))
            }
        };
        if attempt.is_told_to_stop() {
            watch.cancel();
        } else if !self.has_seen_the_end
            && attempt.job.points.last().is_some_and(|last| attempt.outcome(last).is_some())
        {
            self.has_seen_the_end = true;
            watch.hurry();
        }
        match watch.poll() {
            Status::Ended(None) => {
                self.completed_at = Some(Instant::now());
                self.poll(attempt)
            }
            status => Ok(status),
        }
    }

    fn is_in_doubt(&self) -> bool {
        self.completed_at.is_none() && self.watch.as_ref().is_some_and(|watch| watch.unknown_answers > 0)
    }
}

/// Follows one job, without asking the controller often.
pub(crate) struct Watch {
    id: u64,
    note: String,
    pause: Duration,
    due: Instant,
    unknown_answers: u32,
    is_cancelled: bool,
}

impl Watch {
    pub(crate) fn new(id: u64) -> Self {
        let note = format!("Slurm job {id}");
        Self { id, note, pause: PAUSES.0, due: Instant::now(), unknown_answers: 0, is_cancelled: false }
    }

    pub(crate) fn cancel(&mut self) {
        if !std::mem::replace(&mut self.is_cancelled, true) {
            self.hurry();
        }
    }

    fn hurry(&mut self) {
        (self.pause, self.due) = (PAUSES.0, Instant::now());
    }

    pub(crate) fn poll(&mut self) -> Status {
        if Instant::now() < self.due {
            return Status::Active(self.note.clone());
        }
        let id = self.id.to_string();
        if self.is_cancelled {
            // One that does not get through is repeated at the next question.
            let _ = ask("scancel", &[&id]);
        }
        let state = state(&id);
        (self.due, self.pause) = (Instant::now() + self.pause, self.pause.mul_f64(1.25).min(PAUSES.1));
        let ended = |cause, what: &str| Status::Ended(Some(Failure::new(cause, format!("Slurm job {id} {what}"))));
        match state {
            Ok(Some(state)) if state == "COMPLETED" => return Status::Ended(None),
            Ok(Some(state)) => match ENDINGS.iter().find(|(name, ..)| state.starts_with(name)) {
                Some((name, cause, what)) => return ended(*cause, &format!("{what} ({name})")),
                None => (self.note, self.unknown_answers) = (format!("Slurm job {id} is {state}"), 0),
            },
            Ok(None) if self.unknown_answers == UNKNOWN_ANSWERS_MAX => {
                return ended(Cause::JobDied, "has ended, and Slurm no longer knows how");
            }
            Ok(None) => self.unknown_answers += 1,
            // A controller that is down says nothing of the job, which may well be running.
            Err(error) => {
                (self.note, self.unknown_answers) = (format!("Slurm job {id} cannot be asked for: {error}"), 0)
            }
        }
        Status::Active(self.note.clone())
    }
}

/// `None` if Slurm has forgotten the job.
fn state(id: &str) -> Result<Option<String>, String> {
    let first_word = |text: String| text.split_whitespace().next().map(str::to_owned);
    match ask("squeue", &["--noheader", "--states=all", "--format=%T", "--jobs", id]).map(first_word) {
        Ok(Some(state)) => Ok(Some(state)),
        Err(error) if !error.contains("Invalid job id") => Err(error),
        _ => {
            let accounted =
                ask("sacct", &["--noheader", "--parsable2", "--allocations", "--format=State", "--jobs", id]);
            // The accounts may lag behind, or stay at RUNNING for good.
            let has_ended =
                |state: &String| state == "COMPLETED" || ENDINGS.iter().any(|(name, ..)| state.starts_with(name));
            Ok(accounted.ok().and_then(first_word).filter(has_ended))
        }
    }
}

/// The address by which other nodes reach this one.
pub(crate) fn own_address() -> Result<String, String> {
    let node = std::env::var("SLURMD_NODENAME").map_err(|_| "SLURMD_NODENAME is not set".to_owned())?;
    let shown = ask("scontrol", &["show", "node", &node])?;
    Ok(shown.split_whitespace().find_map(|field| field.strip_prefix("NodeAddr=")).unwrap_or(&node).to_owned())
}

/// What goes before the client's command to put it on the job's last node.
pub(crate) fn client_prefix(allocation: &Allocation) -> Vec<Word> {
    let text = format!("srun --overlap --nodes=1 --ntasks=1 --cpu-bind=none --relative={}", allocation.nodes);
    own_words(&text).filter(|_| allocation.has_client_node).collect()
}

fn ask(program: &str, args: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    // A user's defaults, such as SQUEUE_PARTITION, would hide a job or spare it.
    for (name, _) in std::env::vars_os() {
        if ["SQUEUE_", "SACCT_", "SCANCEL_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    let output = command.args(args).stdin(Stdio::null()).process_group(0).output();
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
