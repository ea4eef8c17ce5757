//! One run over several processes. No task leads: each draws the same conclusions from the same cards.

mod board;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use board::{BEAT, Board, Card, Member};
use tracemill_measure::{Stop, Warning};
use tracemill_schedule::Share;

use crate::Error;
use crate::error::usage;

/// Time for every task to learn that the last one has finished its warmup.
const RELEASE_LEAD: Duration = Duration::from_secs(1);
/// Time for the others to read a task's last card.
const FAREWELL: Duration = Duration::from_secs(3);
const NOTABLE_SKEW_NS: u64 = 100_000_000;

pub(super) struct Team {
    board: Board,
    share: Share,
    timeout: Duration,
}

/// What all tasks take from the first.
pub(super) struct Agreement {
    pub(super) entropy: u128,
    pub(super) seed: u64,
}

/// What the cards add up to.
pub(super) struct News {
    /// When the measurement starts.
    pub(super) release: Option<Duration>,
    pub(super) results: u64,
    pub(super) errors: u64,
    /// Why all must stop.
    pub(super) stop: Option<Stop>,
}

fn name(task: usize, member: &Member) -> String {
    member.card.as_ref().map_or_else(|| format!("task {task}"), |card| format!("task {task} on {}", card.host))
}

fn cards(members: &[Member]) -> Option<Vec<&Card>> {
    members.iter().map(|member| member.card.as_ref()).collect()
}

impl Team {
    /// Joins before anything slow is loaded, so that the others can tell slow from dead.
    pub(super) fn join(dir: &Path, share: Share, host: &str, timeout: Duration) -> Result<Self, Error> {
        Ok(Self { board: Board::open(dir, share, host.to_owned(), timeout)?, share, timeout })
    }

    /// Waits until all have loaded, and fails unless they would send the same load.
    pub(super) fn agree(&self, digest: &str, seed: u64) -> Result<Agreement, Error> {
        self.board.post(|card| card.loaded = Some((digest.to_owned(), seed)));
        self.wait_for_all(|card| card.loaded.is_some()).map_err(usage)?;
        let members = self.board.members();
        let loaded = |member: &Member| member.card.as_ref().and_then(|card| Some((card.nonce, card.loaded.clone()?)));
        let (entropy, (first_digest, seed)) = loaded(&members[0]).unwrap_or_default();
        let differs = |member: &Member| loaded(member).is_none_or(|(_, (digest, _))| digest != first_digest);
        match members.iter().position(differs) {
            None => Ok(Agreement { entropy, seed }),
            Some(task) => Err(usage(format!(
                "{} has other settings, traces or tokenizer than task 0; give every task the same",
                name(task, &members[task])
            ))),
        }
    }

    /// Waits until all are ready to send.
    pub(super) fn start(&self) -> Result<(), String> {
        self.board.post(|card| card.is_ready = true);
        self.wait_for_all(|card| card.is_ready)
    }

    /// A warning if a clock is ahead of this task's. One that is behind is found by its own task.
    pub(super) fn skew(&self) -> Option<Warning> {
        let members = self.board.members();
        let (task, member) = members.iter().enumerate().max_by_key(|(_, member)| member.ahead_ns)?;
        let message = format!(
            "the clock of {} is at least {} ms ahead of that of task {}, which shifts their requests against each \
             other; synchronise the nodes' clocks",
            name(task, member),
            member.ahead_ns / 1_000_000,
            self.share.task
        );
        (member.ahead_ns > NOTABLE_SKEW_NS).then(|| Warning::new("clock_skew", message))
    }

    /// Posts this task's progress, and gives everyone's. It never waits for the disk.
    pub(super) fn exchange(&self, warm_ns: Option<u64>, results: u64, errors: u64) -> News {
        self.board.post(|card| (card.warm_ns, card.results, card.errors) = (card.warm_ns.or(warm_ns), results, errors));
        let members = self.board.members();
        let cards = cards(&members).unwrap_or_default();
        let warm: Option<Vec<u64>> = cards.iter().map(|card| card.warm_ns).collect();
        News {
            release: warm.and_then(|warm| warm.into_iter().max()).map(|last| Duration::from_nanos(last) + RELEASE_LEAD),
            results: cards.iter().map(|card| card.results).sum(),
            errors: cards.iter().map(|card| card.errors).sum(),
            stop: self.trouble(&members),
        }
    }

    /// Tells the others how this task's part has ended. Unless it was completed, they stop too.
    pub(super) fn stop(&self, stop: &Stop) {
        self.board.post(|card| card.stop = Some(stop.clone()));
    }

    /// Tells the others why this task cannot go on.
    pub(super) fn abandon(&self, cause: &str) {
        let reason = format!("task {} could not go on: {cause}", self.share.task);
        self.board.post(|card| _ = card.stop.get_or_insert(Stop::Aborted { reason }));
        self.linger(|member| member.card.as_ref().is_some_and(|card| card.stop.is_some()));
        // Long enough for those that failed too, and for this card's last version to be written.
        std::thread::sleep(3 * BEAT);
    }

    /// Waits until all have stopped sending or are lost, and gives their errors and their results.
    pub(super) fn await_stops(&self, is_interrupted: &AtomicBool) -> (u64, u64) {
        self.wait(|members| {
            self.hurry_if(is_interrupted);
            let cards = members.iter().filter_map(|member| member.card.as_ref());
            let sums = || cards.fold((0, 0), |(errors, results), card| (errors + card.errors, results + card.results));
            members.iter().all(|member| has(member, |card| card.stop.is_some())).then(sums)
        })
    }

    fn hurry_if(&self, is_interrupted: &AtomicBool) {
        if is_interrupted.load(Ordering::Relaxed) {
            self.board.hurry();
        }
    }

    /// Called when this task's journal is complete. Gives the run's verdict, or `None` if this task is to merge,
    /// as the first that is not lost.
    pub(super) fn await_merge(&self, is_interrupted: &AtomicBool) -> Option<bool> {
        self.board.post(|card| card.is_done = true);
        self.wait(|members| {
            self.hurry_if(is_interrupted);
            let verdict = members.iter().find_map(|member| member.card.as_ref()?.verdict);
            let is_first = members.iter().position(|member| !member.is_lost) == Some(self.share.task as usize);
            let must_merge = is_first && members.iter().all(|member| has(member, |card| card.is_done));
            (verdict.is_some() || must_merge).then_some(verdict)
        })
    }

    pub(super) fn announce(&self, has_succeeded: bool) {
        self.board.post(|card| card.verdict = Some(has_succeeded));
        self.linger(|member| member.is_absent);
    }

    fn trouble(&self, members: &[Member]) -> Option<Stop> {
        if let Some(task) = members.iter().position(|member| member.has_begun_without_us && member.card.is_none()) {
            let reason = format!(
                "task {task} is running with another process as task {}, and a task cannot join again; wait for that \
                 run to end, and start all tasks anew",
                self.share.task
            );
            return Some(Stop::Aborted { reason });
        }
        let stopped = members
            .iter()
            .filter_map(|member| member.card.as_ref()?.stop.clone())
            .find(|stop| *stop != Stop::Completed);
        stopped.or_else(|| {
            let task = members
                .iter()
                .position(|member| member.is_lost && member.card.as_ref().is_none_or(|card| !card.is_done))?;
            let (name, seconds) = (name(task, &members[task]), self.timeout.as_secs_f64());
            let reason = match members[task].card {
                Some(_) => format!("{name} died, or was silent for {seconds} s; see its log"),
                None => format!(
                    "{name} did not appear within {seconds} s; start all {} tasks with one --output-artifact-dir on a \
                     shared file system, or raise --task-timeout",
                    self.share.tasks
                ),
            };
            Some(Stop::Aborted { reason })
        })
    }

    fn wait_for_all(&self, condition: fn(&Card) -> bool) -> Result<(), String> {
        self.wait(|members| match self.trouble(members) {
            _ if cards(members).is_some_and(|cards| cards.into_iter().all(condition)) => Some(Ok(())),
            Some(Stop::Aborted { reason }) => Some(Err(reason)),
            trouble => trouble.map(|_| Err("another task has stopped; see its log".to_owned())),
        })
    }

    /// Every wait ends, because a task that makes no progress either stops or is lost.
    fn wait<T>(&self, outcome: impl Fn(&[Member]) -> Option<T>) -> T {
        loop {
            if let Some(outcome) = outcome(&self.board.members()) {
                return outcome;
            }
            std::thread::sleep(BEAT / 4);
        }
    }

    fn linger(&self, has_heard: fn(&Member) -> bool) {
        let (start, own) = (Instant::now(), self.share.task as usize);
        self.wait(|members| {
            let mut others = members.iter().enumerate().filter(|(task, member)| *task != own && !member.is_lost);
            (others.all(|(_, member)| has_heard(member)) || start.elapsed() > FAREWELL).then_some(())
        });
    }
}

/// A lost task is waited for no longer.
fn has(member: &Member, condition: fn(&Card) -> bool) -> bool {
    member.is_lost || member.card.as_ref().is_some_and(condition)
}
