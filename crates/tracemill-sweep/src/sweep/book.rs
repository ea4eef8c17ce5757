//! The ledger of a sweep that is running: who may write it, and what an earlier one hands on.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::ledger::{Entry, Ledger, State};
use crate::{Error, files};

pub(super) struct Book {
    /// Absolute.
    pub(super) folder: PathBuf,
    pub(super) ledger: Ledger,
    by_name: HashMap<String, usize>,
    /// Entries that have changed since the last save.
    changed: Vec<usize>,
    _lock: std::fs::File,
}

impl Book {
    /// An earlier ledger's entries are taken over as they are.
    pub(super) fn open(folder: &Path, planned: Vec<Entry>, resume: bool, unofficial: bool) -> Result<Self, Error> {
        let refuse = |what: &str| Error::Refused(format!("{} {what}", folder.display()));
        if resume {
            Ledger::read(folder)?;
        } else if folder.join(Ledger::FILE_NAME).exists() {
            return Err(refuse("holds a sweep already; add --resume, or give another --output"));
        } else if folder
            .read_dir()
            .is_ok_and(|mut entries| entries.any(|entry| entry.is_ok_and(|entry| !is_hidden(&entry))))
        {
            return Err(refuse("is not empty; give another --output"));
        }
        fs_err::create_dir_all(folder)?;
        let lock = files::try_lock(&folder.join(".lock"))?
            .ok_or_else(|| refuse("is in use by a sweep that is still running"))?;
        let mut ledger = if resume { Ledger::read(folder)? } else { Ledger::new(unofficial) };
        ledger.unofficial |= unofficial;
        let mut earlier: HashMap<String, Entry> =
            ledger.points.drain(..).map(|entry| (entry.name.clone(), entry)).collect();
        ledger.points = planned.into_iter().map(|entry| earlier.remove(&entry.name).unwrap_or(entry)).collect();
        if let Some(name) = earlier.keys().min() {
            let count = earlier.len();
            return Err(refuse(&format!(
                "has {count} points that are not selected now, such as {name}; repeat the first selection"
            )));
        }
        let by_name = ledger.points.iter().enumerate().map(|(index, entry)| (entry.name.clone(), index)).collect();
        let folder = fs_err::canonicalize(folder)?;
        ledger.write(&folder)?;
        Ok(Self { folder, ledger, by_name, changed: Vec::new(), _lock: lock })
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

    /// Writes the ledger if it has changed, and then shows each entry that has.
    pub(super) fn save(&mut self, show: &mut dyn FnMut(&Ledger, &Entry)) -> std::io::Result<()> {
        if !self.changed.is_empty() {
            self.ledger.write(&self.folder)?;
            self.changed.sort_unstable();
            self.changed.dedup();
            self.changed.drain(..).for_each(|index| show(&self.ledger, &self.ledger.points[index]));
        }
        Ok(())
    }
}

fn is_hidden(entry: &std::fs::DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(b".")
}
