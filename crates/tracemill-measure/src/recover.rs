//! Rebuilds a run's files from its journal.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use crate::atomic::{AtomicFile, remove_partial_files};
use crate::conclude::conclude;
use crate::export;
use crate::folder::{self, JOURNAL, RunFile, TASKS};
use crate::journal::{self, Entry, Header, Reader};
use crate::merge::{MAX_TASKS, task_folder};
use crate::report::Report;
use crate::run::{Stop, Warning};
use crate::tally::Tally;

const READ_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum RecoverError {
    #[error("{0} has no {JOURNAL}; give the folder that a tracemill run wrote its files to")]
    NoJournal(PathBuf),
    #[error("a run is still writing to {0}; wait for it to end, or stop it")]
    Live(PathBuf),
    #[error("{dir} holds only one task's part of a run; recover {whole}")]
    OneTask { dir: PathBuf, whole: PathBuf },
    #[error("a later run has taken {0}; `tracemill recover` merges this one in its folder under earlier-runs there")]
    Displaced(PathBuf),
    #[error("{0} is not a tracemill journal, or its beginning is lost; nothing can be rebuilt from it")]
    NotAJournal(PathBuf),
    #[error(
        "{path} is a journal of version {version}, and this tracemill reads version {}; upgrade it",
        journal::VERSION
    )]
    UnknownVersion { path: PathBuf, version: u32 },
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Unwritable(#[from] io::Error),
}

/// Writes every file of the run again. The journal itself is never changed, except to take in those of its tasks.
/// `path` is the run's folder or the journal in it.
pub fn recover(path: &Path) -> Result<Report, RecoverError> {
    let folder_of_journal = path.parent().filter(|_| path.ends_with(JOURNAL) && path.is_file());
    let dir = folder_of_journal.map_or(path, |dir| if dir.as_os_str().is_empty() { Path::new(".") } else { dir });
    if let Some(whole) = run_of_task(dir) {
        return Err(RecoverError::OneTask { dir: dir.to_owned(), whole });
    }
    if folder::is_in_use(dir) {
        return Err(RecoverError::Live(dir.to_owned()));
    }
    let (header, own) = open(dir)?;
    merge_and_rebuild(dir, header, own)
}

fn run_of_task(dir: &Path) -> Option<PathBuf> {
    let dir = dir.canonicalize().ok()?;
    dir.parent().filter(|parent| parent.ends_with(TASKS))?.parent().map(Path::to_owned)
}

/// Writes the files of a split run, without waiting for a task that still holds its journal.
pub fn merge(dir: &Path, benchmark_id: &str) -> Result<Report, RecoverError> {
    let (header, own) = open(dir)?;
    if header.info.benchmark_id != benchmark_id {
        return Err(RecoverError::Displaced(dir.to_owned()));
    }
    merge_and_rebuild(dir, header, own)
}

fn merge_and_rebuild(dir: &Path, header: Header, own: Reader<BufReader<File>>) -> Result<Report, RecoverError> {
    let Some(tasks) = header.unmerged_tasks else { return rebuild(dir, header, own) };
    let part = |task| match open(&task_folder(dir, task)) {
        Ok((_, reader)) => Ok(Some(reader)),
        // It died before its first entry.
        Err(RecoverError::NoJournal(_) | RecoverError::NotAJournal(_)) => Ok(None),
        Err(error) => Err(error),
    };
    let parts = (0..tasks.min(MAX_TASKS)).map(part).collect::<Result<_, _>>()?;
    crate::merge::write(dir, Header { unmerged_tasks: None, ..header }, own, parts)?;
    fs_err::File::open(dir.join(JOURNAL))?.sync_all()?;
    let (header, merged) = open(dir)?;
    let report = rebuild(dir, header, merged)?;
    if report.stop == Stop::Completed {
        // They hold nothing that the merged journal lacks. After a fault they are kept as evidence.
        let _ = std::fs::remove_dir_all(dir.join(TASKS));
    }
    Ok(report)
}

fn rebuild(dir: &Path, header: Header, mut reader: Reader<BufReader<File>>) -> Result<Report, RecoverError> {
    let journal_path = dir.join(JOURNAL);
    let records_path = RunFile::Records.path(dir, &header.info);
    let kept_path = folder::before_recovery(dir, RunFile::Records, &header.info);
    let info = header.info.clone();
    remove_partial_files(dir);
    // This needs no free space, so the records end in a whole line even if the disk is still full.
    let earlier_lines = drop_partial_line(&records_path).unwrap_or(0);

    let mut tally = Tally::new(header);
    let mut records = AtomicFile::create(&records_path)?;
    let (mut line, mut lines) = (Vec::new(), 0);
    while let Some(entry) = reader.next_entry().map_err(unreadable(&journal_path))? {
        if let (Some(sample), Entry::Ended(request, exchange)) = (tally.absorb(&entry), &entry) {
            line.clear();
            export::write_line(&mut line, request, exchange, sample);
            records.write_all(&line)?;
            lines += 1;
        }
    }
    records.flush()?;
    if earlier_lines > lines && !kept_path.exists() {
        folder::keep_from_recovery(dir, &info)?;
    }
    records.commit()?;

    let warnings = recovery_warnings(&tally, reader.dropped_bytes, kept_path.exists().then_some(&kept_path));
    tally.warnings.splice(..0, warnings);
    Ok(conclude(tally, dir)?)
}

fn open(dir: &Path) -> Result<(Header, Reader<BufReader<File>>), RecoverError> {
    let path = &dir.join(JOURNAL);
    if !path.is_file() {
        return Err(RecoverError::NoJournal(dir.to_owned()));
    }
    let file = File::open(path).map_err(unreadable(path))?;
    let mut input = BufReader::with_capacity(READ_BYTES, file);
    match journal::read_opening(&mut input).map_err(unreadable(path))? {
        Some(journal::VERSION) => {}
        Some(version) => return Err(RecoverError::UnknownVersion { path: path.to_owned(), version }),
        None => return Err(RecoverError::NotAJournal(path.to_owned())),
    }
    let mut reader = Reader::new(input);
    match reader.next_entry().map_err(unreadable(path))? {
        Some(Entry::Opened(header)) => Ok((header, reader)),
        _ => Err(RecoverError::NotAJournal(path.to_owned())),
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> RecoverError {
    |cause| RecoverError::Unreadable { path: path.to_owned(), cause }
}

/// Cuts the file after its last line break, and returns its number of lines.
fn drop_partial_line(path: &Path) -> io::Result<u64> {
    let mut input = BufReader::with_capacity(READ_BYTES, File::open(path)?);
    let (mut lines, mut whole_bytes, mut line) = (0, 0, Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        lines += 1;
        whole_bytes += line.len() as u64;
        line.clear();
    }
    if !line.is_empty() {
        // A file that cannot be cut is replaced anyway.
        let _ = File::options().write(true).open(path).and_then(|file| file.set_len(whole_bytes));
    }
    Ok(lines)
}

fn recovery_warnings(tally: &Tally, dropped_bytes: u64, kept: Option<&PathBuf>) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if tally.conclusion.is_none() {
        let message = "the run died before its end, and the figures cover only the requests that had ended; run it \
            again before comparing it with others";
        warnings.push(Warning::new("incomplete_run", message));
    }
    if dropped_bytes > 0 {
        let message = format!(
            "{dropped_bytes} bytes of the journal were torn or damaged, and were dropped; a crash tears only its last \
            entry, so if the run did not crash, check the disk or copy the journal again"
        );
        warnings.push(Warning::new("journal_damaged", message));
    }
    if let Some(name) = kept.and_then(|path| path.file_name()) {
        let message = format!(
            "the records held more requests than the journal, from which the figures come; they are kept as {}, and the \
            other files likewise",
            name.display()
        );
        warnings.push(Warning::new("records_kept", message));
    }
    warnings
}
