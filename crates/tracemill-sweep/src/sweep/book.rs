//! The ledger of a sweep that is running: who may write it, and what an earlier one hands on.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use tracemill_store::{Job, Manifest, is_database};

use crate::attempt::Attempt;
use crate::ledger::{Entry, Ledger, State};
use crate::plan::Plan;
use crate::{Error, files};

pub(super) const LOCK_FILE: &str = ".lock";
/// `sweep status` takes the lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_millis(200);

pub(super) type Show<'a> = &'a mut dyn FnMut(&Ledger, &Entry);

pub(super) struct Book {
    /// Absolute.
    pub(super) folder: PathBuf,
    pub(super) ledger: Ledger,
    /// Without the points.
    manifest: Manifest,
    by_name: HashMap<String, usize>,
    /// Entries that have changed since the last save.
    changed: Vec<usize>,
    /// Tries that have ended since then.
    ended: Vec<Rc<Attempt>>,
    _lock: File,
}

/// The right to write the ledger.
pub(super) fn lock(folder: &Path) -> Result<File, Error> {
    let path = folder.join(LOCK_FILE);
    if let Some(lock) = files::try_lock(&path)? {
        return Ok(lock);
    }
    std::thread::sleep(LOCK_PATIENCE);
    let in_use = || Error::Refused(format!("{} is in use by a sweep that is still running", folder.display()));
    files::try_lock(&path)?.ok_or_else(in_use)
}

impl Book {
    /// An earlier ledger's entries are taken over as they are.
    pub(super) fn open(folder: &Path, plan: &Plan, resume: bool, unofficial: bool) -> Result<Self, Error> {
        let refuse = |what: &str| Error::Refused(format!("{} {what}", folder.display()));
        if resume {
            Ledger::read(folder)?;
        } else if folder.join(Ledger::FILE_NAME).exists() {
            return Err(refuse("holds a sweep already; add --resume, or give another --output"));
        } else if files::entries(folder).any(|entry| !files::name(&entry).starts_with('.') && !is_database(&entry)) {
            return Err(refuse("is not empty; give another --output"));
        }
        fs_err::create_dir_all(folder)?;
        let lock = lock(folder)?;
        let mut ledger = if resume { Ledger::read(folder)? } else { Ledger::new(unofficial) };
        ledger.unofficial |= unofficial;
        let mut earlier: HashMap<String, Entry> =
            ledger.points.drain(..).map(|entry| (entry.name.clone(), entry)).collect();
        // A slip in the settings must not cost a job that runs, or take a result out of the store.
        let is_at_stake = |entry: &&Entry| {
            earlier.get(&entry.name).is_some_and(|earlier| matches!(earlier.state, State::Running | State::Succeeded))
        };
        if let Some(Entry { name, reason, .. }) = plan.unlaunchable().iter().find(is_at_stake) {
            let reason = reason.as_deref().unwrap_or_default();
            return Err(refuse(&format!("has started {name}, which cannot be launched now: {reason}")));
        }
        let continued = |fresh: Entry| match earlier.remove(&fresh.name) {
            Some(entry) => Entry { hardware: fresh.hardware, ..entry },
            None => fresh,
        };
        ledger.points = plan.entries().into_iter().map(continued).collect();
        if let Some(name) = earlier.keys().min() {
            let count = earlier.len();
            return Err(refuse(&format!(
                "has {count} points that are not selected now, such as {name}; repeat the first selection, or add --prune to drop them"
            )));
        }
        let by_name = ledger.points.iter().enumerate().map(|(index, entry)| (entry.name.clone(), index)).collect();
        let (folder, manifest) = (fs_err::canonicalize(folder)?, plan.manifest.clone());
        let book = Self { folder, ledger, manifest, by_name, changed: Vec::new(), ended: Vec::new(), _lock: lock };
        book.write()?;
        Ok(book)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.by_name.get(name).map(|&index| &self.ledger.points[index])
    }

    pub(super) fn is(&self, name: &str, state: State) -> bool {
        self.get(name).is_some_and(|entry| entry.state == state)
    }

    pub(super) fn change(&mut self, name: &str, change: impl FnOnce(&mut Entry)) {
        if let Some(&index) = self.by_name.get(name) {
            change(&mut self.ledger.points[index]);
            self.changed.push(index);
        }
    }

    /// Until the ledger has its points, a resumed sweep must still find the try.
    pub(super) fn settle_after_saving(&mut self, attempt: Rc<Attempt>) {
        self.ended.push(attempt);
    }

    /// Writes the ledger if it has changed, and then shows each entry that has.
    pub(super) fn save(&mut self, show: Show) -> io::Result<()> {
        if !self.changed.is_empty() {
            self.write()?;
            self.changed.sort_unstable();
            self.changed.dedup();
            self.changed.drain(..).for_each(|index| show(&self.ledger, &self.ledger.points[index]));
        }
        self.ended.drain(..).try_for_each(|attempt| attempt.settle())
    }

    fn write(&self) -> io::Result<()> {
        write(&self.folder, &self.ledger, self.manifest.clone())
    }
}

/// Empty if it cannot be read.
pub(super) fn manifest_in(folder: &Path) -> Manifest {
    files::read_json(&folder.join(Manifest::FILE_NAME)).unwrap_or_default()
}

/// With the manifest, an ingest at any time takes only the points that have succeeded.
pub(super) fn write(folder: &Path, ledger: &Ledger, manifest: Manifest) -> io::Result<()> {
    ledger.write(folder)?;
    let Ledger { id, started_at, unofficial, points, .. } = ledger;
    let (id, started_at, jobs) = (id.clone(), Some(*started_at), points.iter().map(job).collect());
    Manifest { id, started_at, updated_at: Some(Timestamp::now()), unofficial: *unofficial, jobs, ..manifest }
        .write(folder)
}

fn job(entry: &Entry) -> Job {
    Job {
        name: entry.name.clone(),
        config_key: entry.config_key.clone(),
        hardware: entry.hardware.clone(),
        concurrency: Some(entry.concurrency),
        is_eval: entry.is_eval,
        state: entry.state,
        reason: entry.reason.clone(),
        log_excerpt: entry.excerpt.clone(),
        retries: entry.tries.saturating_sub(1),
        paths: entry.paths.clone(),
    }
}
