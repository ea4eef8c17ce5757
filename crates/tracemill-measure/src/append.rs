//! A file that grows by whole entries only.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;

use crate::atomic::named;

/// How much waits in memory before it is written without a flush.
const BATCH_BYTES: usize = 256 << 10;

pub(crate) struct AppendFile {
    file: File,
    path: PathBuf,
    /// The length of the file, which ends with a whole entry.
    length: u64,
    waiting: Vec<u8>,
    /// Where each waiting entry ends.
    ends: Vec<usize>,
    /// What the last flush could not write. It is no part of a batch, or a full disk would be tried at every entry.
    refused_bytes: usize,
}

impl AppendFile {
    pub(crate) fn create_new(path: PathBuf) -> io::Result<Self> {
        let (file, path) = fs_err::File::create_new(path)?.into_parts();
        Ok(Self { file, path, length: 0, waiting: Vec::new(), ends: Vec::new(), refused_bytes: 0 })
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    pub(crate) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.waiting);
        self.ends.push(self.waiting.len());
    }

    pub(crate) fn has_full_batch(&self) -> bool {
        self.waiting.len() >= self.refused_bytes + BATCH_BYTES
    }

    /// After a failure the file holds the entries that fitted, and the others wait for the next flush.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let outcome = self.file.seek(SeekFrom::Start(self.length)).and_then(|_| self.file.write_all(&self.waiting));
        let whole = match outcome {
            Ok(()) => self.waiting.len(),
            Err(_) => self.cut_partial_entry(),
        };
        self.length += whole as u64;
        self.waiting.drain(..whole);
        self.refused_bytes = self.waiting.len();
        self.ends = self.ends.iter().filter(|&&end| end > whole).map(|end| end - whole).collect();
        outcome.map_err(|error| named(&self.path, error))
    }

    /// Waits until what was flushed would survive the loss of the machine.
    pub(crate) fn sync(&self) -> io::Result<()> {
        match self.file.sync_data() {
            // Some file systems cannot promise this, which is no reason to end a run.
            Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
            outcome => outcome.map_err(|error| named(&self.path, error)),
        }
    }

    /// Returns how many of the waiting bytes stay in the file.
    fn cut_partial_entry(&mut self) -> usize {
        let written = self.file.stream_position().map_or(0, |position| position.saturating_sub(self.length));
        let whole = self.ends.iter().copied().take_while(|&end| end as u64 <= written).last().unwrap_or(0);
        // Should this fail too, the next flush overwrites the piece, or else a recovery drops it.
        let _ = self.file.set_len(self.length + whole as u64);
        whole
    }
}
