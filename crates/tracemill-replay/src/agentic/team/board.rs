//! How the tasks of a run see each other: each rewrites one small file in a shared folder, and reads the others'.
//!
//! A card counts only once it quotes the reader's own random number, so the files of an earlier run are never believed.
//! Every task also writes to the folder that it reads, which keeps an NFS client's view of it fresh.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tracemill_measure::Stop;
use tracemill_schedule::Share;
use tracemill_wire::Clock;

pub(super) const BEAT: Duration = Duration::from_millis(100);
/// The longest timeout after a signal. Slurm and Kubernetes kill a process 30 s after theirs.
const HURRIED_TIMEOUT: Duration = Duration::from_secs(10);
const FOLDER: &str = ".meeting";

/// What a task says of itself. Its steps are filled in from top to bottom.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Card {
    pub(super) nonce: u128,
    pub(super) host: String,
    /// The nonce of each task: the first that answered, or else the one in its file.
    seen: Vec<Option<u128>>,
    written_ns: u64,
    /// A digest of its load, and its seed.
    pub(super) loaded: Option<(String, u64)>,
    pub(super) is_ready: bool,
    /// When its warmup drained.
    pub(super) warm_ns: Option<u64>,
    pub(super) results: u64,
    pub(super) errors: u64,
    pub(super) stop: Option<Stop>,
    /// Its journal is complete.
    pub(super) is_done: bool,
    /// Whether the run that it merged succeeded.
    pub(super) verdict: Option<bool>,
}

pub(super) struct Member {
    /// `None` until it has answered.
    pub(super) card: Option<Card>,
    /// Silent for longer than the timeout.
    pub(super) is_lost: bool,
    /// Its file is not there.
    pub(super) is_absent: bool,
    /// How far its clock is ahead of this task's, at least.
    pub(super) ahead_ns: u64,
    /// It is running the load with another process in this task's place.
    pub(super) has_begun_without_us: bool,
    heard: Instant,
    /// The nonce and the time of the last card in its file, believed or not.
    last_read: Option<(u128, u64)>,
}

impl Member {
    fn stranger() -> Self {
        Self {
            card: None,
            is_lost: false,
            is_absent: false,
            ahead_ns: 0,
            has_begun_without_us: false,
            heard: Instant::now(),
            last_read: None,
        }
    }
}

/// Dropping this takes the task's card away.
pub(super) struct Board {
    task: usize,
    members: Arc<Mutex<Vec<Member>>>,
    is_hurried: Arc<AtomicBool>,
    beating: Option<(Sender<()>, JoinHandle<()>)>,
}

fn lock(members: &Mutex<Vec<Member>>) -> MutexGuard<'_, Vec<Member>> {
    members.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Board {
    pub(super) fn open(dir: &Path, share: Share, host: String, timeout: Duration) -> io::Result<Self> {
        let (task, folder) = (share.task as usize, dir.join(FOLDER));
        let mut members: Vec<_> = std::iter::repeat_with(Member::stranger).take(share.tasks as usize).collect();
        members[task].card = Some(Card { nonce: rand::random(), host, ..Card::default() });
        let members = Arc::new(Mutex::new(members));
        let is_hurried = Arc::new(AtomicBool::new(false));
        let mut beater = Beater {
            task,
            folder,
            timeout,
            is_hurried: Arc::clone(&is_hurried),
            members: Arc::clone(&members),
            seen: Vec::new(),
            clock: Clock::start(),
        };
        beater.write()?;
        let (alive, dropped) = mpsc::channel();
        let thread = std::thread::Builder::new().name("tasks".to_owned()).spawn(move || {
            while dropped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
                beater.read();
                // If the card cannot be written for long, the others find this task lost, and say so.
                let _ = beater.write();
            }
            let _ = std::fs::remove_file(beater.path(task));
            let _ = std::fs::remove_dir(&beater.folder);
        })?;
        Ok(Self { task, members, is_hurried, beating: Some((alive, thread)) })
    }

    /// By task, this one included.
    pub(super) fn members(&self) -> MutexGuard<'_, Vec<Member>> {
        lock(&self.members)
    }

    /// Shortens the wait for a silent task.
    pub(super) fn hurry(&self) {
        self.is_hurried.store(true, Ordering::Relaxed);
    }

    pub(super) fn post(&self, change: impl FnOnce(&mut Card)) {
        change(self.members()[self.task].card.get_or_insert_default());
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        if let Some((alive, thread)) = self.beating.take() {
            drop(alive);
            let _ = thread.join();
        }
    }
}

/// The thread that does all the file access, and never while it holds the lock.
struct Beater {
    task: usize,
    folder: PathBuf,
    timeout: Duration,
    is_hurried: Arc<AtomicBool>,
    members: Arc<Mutex<Vec<Member>>>,
    seen: Vec<Option<u128>>,
    clock: Clock,
}

impl Beater {
    fn path(&self, task: usize) -> PathBuf {
        self.folder.join(format!("task-{task}.json"))
    }

    fn write(&self) -> io::Result<()> {
        let own = lock(&self.members)[self.task].card.clone().unwrap_or_default();
        let card = Card { seen: self.seen.clone(), written_ns: self.clock.now_ns(), ..own };
        let draft = self.path(self.task).with_extension("draft");
        fs_err::create_dir_all(&self.folder)?;
        fs_err::write(&draft, serde_json::to_vec(&card)?)?;
        fs_err::rename(draft, self.path(self.task))
    }

    fn read(&mut self) {
        // Taken first, so that a pause of this process never makes another look silent.
        let began = Instant::now();
        let tasks = lock(&self.members).len();
        let read = |task| serde_json::from_slice::<Card>(&std::fs::read(self.path(task)).ok()?).ok();
        let cards: Vec<_> = (0..tasks).map(read).collect();
        self.seen.resize(tasks, None);

        let mut members = lock(&self.members);
        let own = members[self.task].card.as_ref();
        let (own_nonce, is_loading) = (own.map(|card| card.nonce), own.is_none_or(|card| card.loaded.is_none()));
        let timeout =
            if self.is_hurried.load(Ordering::Relaxed) { self.timeout.min(HURRIED_TIMEOUT) } else { self.timeout };
        for (task, (member, card)) in members.iter_mut().zip(cards).enumerate().filter(|(task, _)| *task != self.task) {
            member.is_absent = card.is_none();
            self.seen[task] = member.card.as_ref().or(card.as_ref()).map(|card| card.nonce).or(self.seen[task]);
            if let Some(card) = &card {
                let before = member.last_read.replace((card.nonce, card.written_ns));
                let is_alive =
                    before.is_some_and(|(nonce, written_ns)| nonce == card.nonce && written_ns < card.written_ns);
                let is_running = is_alive && card.is_ready && card.stop.is_none();
                member.has_begun_without_us |= is_running && card.seen.get(self.task) != Some(&own_nonce);
            }
            let is_news = |card: &Card| {
                let follows = |known: &Card| known.nonce == card.nonce && known.written_ns < card.written_ns;
                card.seen.get(self.task) == Some(&own_nonce) && member.card.as_ref().is_none_or(follows)
            };
            match card.filter(is_news) {
                Some(card) => {
                    // One that was late is in time while nobody waits for it.
                    member.is_lost &= !(member.card.is_none() && is_loading);
                    member.ahead_ns = member.ahead_ns.max(card.written_ns.saturating_sub(self.clock.now_ns()));
                    (member.card, member.heard) = (Some(card), Instant::now());
                }
                None => member.is_lost |= began.saturating_duration_since(member.heard) > timeout,
            }
        }
    }
}
