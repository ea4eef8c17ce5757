//! Turns changes that come scrape by scrape into the history of one column at a time, in bounded memory.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tracemill_measure::varint;

use crate::delta::{self, ABSENT};

/// Changes beyond this many bytes move to a temporary file.
pub(super) const MEMORY_BYTES: usize = 48 << 20;

pub(super) struct Columns {
    columns: Vec<Changes>,
    held_bytes: usize,
    memory_bytes: usize,
    /// The run's own folder: `/tmp` is often in memory.
    spill_dir: PathBuf,
    spill: Option<File>,
}

#[derive(Default)]
struct Changes {
    /// The offset and length of each older part in the temporary file.
    spilled: Vec<(u64, usize)>,
    held: Vec<u8>,
    last_scrape: usize,
}

impl Columns {
    pub(super) fn new(spill_dir: &Path, memory_bytes: usize) -> Self {
        Self { columns: Vec::new(), held_bytes: 0, memory_bytes, spill_dir: spill_dir.to_owned(), spill: None }
    }

    pub(super) fn add(&mut self) -> usize {
        self.columns.push(Changes::default());
        self.columns.len() - 1
    }

    /// `scrape` counts the scrapes of the column's endpoint, and `value` is in the form of [`delta`].
    pub(super) fn push(&mut self, column: usize, scrape: usize, value: &[u8]) {
        let changes = &mut self.columns[column];
        let before = changes.held.len();
        varint::put((scrape - changes.last_scrape) as u64, &mut changes.held);
        changes.held.extend_from_slice(value);
        changes.last_scrape = scrape;
        self.held_bytes += changes.held.len() - before;
    }

    pub(super) fn spill_if_full(&mut self) -> io::Result<()> {
        if self.held_bytes < self.memory_bytes {
            return Ok(());
        }
        self.spill().map_err(|error| {
            let dir = self.spill_dir.display();
            io::Error::new(error.kind(), format!("cannot write a temporary file in {dir}: {error}"))
        })
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.spill {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.spill_dir)?),
        };
        let mut offset = file.seek(SeekFrom::End(0))?;
        let mut file = BufWriter::with_capacity(1 << 20, file);
        for changes in self.columns.iter_mut().filter(|changes| !changes.held.is_empty()) {
            let held = std::mem::take(&mut changes.held);
            file.write_all(&held)?;
            changes.spilled.push((offset, held.len()));
            offset += held.len() as u64;
        }
        self.held_bytes = 0;
        file.flush()
    }

    /// The column's value at each of its endpoint's first `scrapes` scrapes.
    pub(super) fn values(&self, column: usize, scrapes: usize) -> io::Result<Vec<f64>> {
        let changes = &self.columns[column];
        let mut bytes = Vec::new();
        if let Some(mut file) = self.spill.as_ref() {
            for &(offset, length) in &changes.spilled {
                let start = bytes.len();
                bytes.resize(start + length, 0);
                file.seek(SeekFrom::Start(offset))?;
                file.read_exact(&mut bytes[start..])?;
            }
        }
        bytes.extend_from_slice(&changes.held);

        let (mut rest, mut values, mut value) = (bytes.as_slice(), Vec::with_capacity(scrapes), ABSENT);
        while let Some(gap) = varint::take(&mut rest).filter(|_| values.len() < scrapes) {
            values.resize(values.len() + gap as usize, value);
            value = delta::take_value(&mut rest, value).unwrap_or(ABSENT);
        }
        values.resize(scrapes, value);
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn histories_are_the_same_however_little_memory_there_is() {
        for memory_bytes in [1, 100, MEMORY_BYTES] {
            let dir = tempfile::tempdir().unwrap();
            let mut columns = Columns::new(dir.path(), memory_bytes);
            let mut plain: Vec<Vec<f64>> = (0..5).map(|_| columns.add()).map(|_| Vec::new()).collect();
            let mut random = rand_pcg::Pcg64::seed_from_u64(2);
            for scrape in 0..400 {
                for (column, values) in plain.iter_mut().enumerate() {
                    let old = values.last().copied().unwrap_or(ABSENT);
                    let changed = [ABSENT, random.random(), f64::from(random.random_range(0..999))];
                    let new = changed.get(random.random_range(0..3 + column * 20)).copied();
                    if let Some(new) = new {
                        let mut bytes = Vec::new();
                        delta::put_value(&mut bytes, old, new);
                        columns.push(column, scrape, &bytes);
                    }
                    values.push(new.unwrap_or(old));
                }
                columns.spill_if_full().unwrap();
            }
            assert_eq!(columns.spill.is_some(), memory_bytes != MEMORY_BYTES);
            for (column, values) in plain.iter().enumerate() {
                for scrapes in [400, 77] {
                    let read = columns.values(column, scrapes).unwrap();
                    assert_eq!(format!("{read:?}"), format!("{:?}", &values[..scrapes]));
                }
            }
        }
    }
}
