//! The folder of a run: the names of its files, and what happens to those of an earlier run.

use std::fs::{File, TryLockError};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use crate::journal::{self, Entry};
use crate::run::RunInfo;

pub(crate) const JOURNAL: &str = "run.journal";
/// Holds a folder for each task of a split run, until their journals are merged.
pub(crate) const TASKS: &str = "run.tasks";
/// Each earlier run gets a folder inside this one. That is two levels down, where no reader of results looks.
const EARLIER_RUNS: &str = "earlier-runs";
/// The files whose names no prefix changes.
const FIXED_NAMES: [&str; 3] = [JOURNAL, TASKS, "scrapes.journal"];

/// Ends the name of a file as it was before a recovery, where the records held more than the journal.
const BEFORE_RECOVERY: &str = ".before-recovery";

/// A file of a run whose name follows `--profile-export-prefix`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunFile {
    Records,
    SummaryJson,
    SummaryCsv,
    TimeslicesJson,
    TimeslicesCsv,
    Console,
    ServerMetricsJson,
    ServerMetricsCsv,
}

/// Each file with its usual name, and what follows the prefix where there is one.
const NAMES: [(RunFile, &str, &str); 8] = [
    (RunFile::ServerMetricsJson, "server_metrics_export.json", "_server_metrics.json"),
    (RunFile::ServerMetricsCsv, "server_metrics_export.csv", "_server_metrics.csv"),
    (RunFile::TimeslicesJson, "profile_export_aiperf_timeslices.json", "_timeslices.json"),
    (RunFile::TimeslicesCsv, "profile_export_aiperf_timeslices.csv", "_timeslices.csv"),
    (RunFile::Console, "profile_export_console.txt", "_console.txt"),
    (RunFile::Records, "profile_export.jsonl", ".jsonl"),
    (RunFile::SummaryJson, "profile_export_aiperf.json", ".json"),
    (RunFile::SummaryCsv, "profile_export_aiperf.csv", ".csv"),
];

impl RunFile {
    pub fn path(self, dir: &Path, info: &RunInfo) -> PathBuf {
        dir.join(self.name(info.file_prefix.as_deref()))
    }

    pub(crate) fn name(self, prefix: Option<&str>) -> String {
        let (_, usual, suffix) = NAMES.iter().find(|(file, ..)| *file == self).expect("every file has a name");
        // Only the last component counts, so that no journal can send a recovery outside its folder.
        let Some(prefix) = prefix.and_then(|prefix| Path::new(prefix).file_name()?.to_str()) else {
            return (*usual).to_owned();
        };
        // People give the name of one of the files as the prefix.
        let base = NAMES.iter().find_map(|(.., suffix)| prefix.strip_suffix(suffix)).unwrap_or(prefix);
        if base.is_empty() { (*usual).to_owned() } else { format!("{base}{suffix}") }
    }
}

pub(crate) fn before_recovery(dir: &Path, file: RunFile, info: &RunInfo) -> PathBuf {
    dir.join(file.name(info.file_prefix.as_deref()) + BEFORE_RECOVERY)
}

/// Gives each file that is there its name from [`before_recovery`], the records last.
pub(crate) fn keep_from_recovery(dir: &Path, info: &RunInfo) -> io::Result<()> {
    let others = NAMES.iter().map(|(file, ..)| *file).filter(|file| *file != RunFile::Records);
    let mut present = others.chain([RunFile::Records]).filter(|file| file.path(dir, info).exists());
    present.try_for_each(|file| fs_err::rename(file.path(dir, info), before_recovery(dir, file, info)))
}

/// Marks the journal as in use until the file is unlocked or its process ends.
pub(crate) fn mark_live(journal: &File) {
    // A file system without locks loses this protection, but can still hold a run.
    let _ = journal.try_lock();
}

/// Whether a run, or one of its tasks, still holds its journal.
pub(crate) fn is_in_use(dir: &Path) -> bool {
    let tasks = std::fs::read_dir(dir.join(TASKS)).into_iter().flatten().flatten().map(|task| task.path());
    let mut journals = [dir.to_owned()].into_iter().chain(tasks).filter_map(|dir| File::open(dir.join(JOURNAL)).ok());
    journals.any(|journal| is_live(&journal))
}

fn is_live(journal: &File) -> bool {
    let outcome = journal.try_lock_shared();
    let _ = journal.unlock();
    matches!(outcome, Err(TryLockError::WouldBlock))
}

/// Makes the folder, and moves away the files of an earlier run. Returns where those went.
pub(crate) fn prepare(dir: &Path, info: &RunInfo) -> io::Result<Option<PathBuf>> {
    fs_err::create_dir_all(dir)?;
    if is_in_use(dir) {
        let message = format!("another run is writing to {}; wait for it, or choose another folder", dir.display());
        return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
    }
    let earlier_prefix = File::open(dir.join(JOURNAL)).ok().and_then(prefix_in);
    let prefixes = [None, info.file_prefix.as_deref(), earlier_prefix.as_deref()];
    let mut names: Vec<String> = FIXED_NAMES.map(str::to_owned).into();
    let of_results = prefixes.iter().flat_map(|&prefix| NAMES.map(|(file, ..)| file.name(prefix)));
    names.extend(of_results.flat_map(|name| [format!("{name}{BEFORE_RECOVERY}"), name]));
    names.sort();
    names.dedup();
    names.retain(|name| dir.join(name).symlink_metadata().is_ok());
    if names.is_empty() {
        return Ok(None);
    }
    let aside = new_numbered_folder(&dir.join(EARLIER_RUNS))?;
    names.iter().try_for_each(|name| fs_err::rename(dir.join(name), aside.join(name)))?;
    Ok(Some(aside))
}

fn prefix_in(journal: File) -> Option<String> {
    let mut input = BufReader::new(journal);
    journal::read_opening(&mut input).ok()??;
    match journal::Reader::new(input).next_entry().ok()?? {
        Entry::Opened(header) => header.info.file_prefix,
        _ => None,
    }
}

fn new_numbered_folder(parent: &Path) -> io::Result<PathBuf> {
    fs_err::create_dir_all(parent)?;
    let numbers = fs_err::read_dir(parent)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
    let folder = parent.join(format!("{:03}", u64::from(numbers.max().unwrap_or(0)) + 1));
    fs_err::create_dir(&folder)?;
    Ok(folder)
}
