//! Takes down a run as it happens.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::append::AppendFile;
use crate::audit::TokenAudit;
use crate::conclude::conclude;
use crate::export;
use crate::folder::{self, JOURNAL, RunFile};
use crate::journal::{self, Entry, Header, Release};
use crate::progress::Progress;
use crate::record::{Exchange, Phase, Request};
use crate::report::Report;
use crate::run::{Conclusion, PRODUCER, RunInfo, Warning};
use crate::tally::Tally;

const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// After this many successes in a phase, doubts about the token counts are raised without waiting for the end.
const EARLY_CHECK_REQUESTS: u64 = 10;

/// Writes the journal and the records, and at the end every other file.
///
/// Call [`sent`](Self::sent) in the order in which requests are released, each before its [`ended`](Self::ended), and
/// [`flush`](Self::flush) a few times a second. All of them can wait for the disk, so keep the recorder off the
/// threads that time responses. An error loses nothing: what could not be written is tried again by the next flush
/// and by [`finish`](Self::finish).
pub struct Recorder {
    dir: PathBuf,
    files: LiveFiles,
    tally: Tally,
    /// The warnings of the journal, and early doubts, on which the whole run has the last word.
    warnings: Vec<Warning>,
    last_sync: Instant,
}

struct LiveFiles {
    journal: AppendFile,
    records: AppendFile,
}

impl Recorder {
    /// Makes the folder. The files of an earlier run are moved aside with a warning, and a live run's are refused.
    pub fn create(dir: &Path, info: RunInfo) -> io::Result<Self> {
        Self::open(dir, info, None)
    }

    /// Claims the folder for a run whose tasks each record in their [`task_folder`](crate::task_folder). Keep it until
    /// the [`merge`](crate::merge()).
    pub fn create_split(dir: &Path, info: RunInfo, tasks: u32) -> io::Result<Self> {
        Self::open(dir, info, Some(tasks))
    }

    fn open(dir: &Path, info: RunInfo, unmerged_tasks: Option<u32>) -> io::Result<Self> {
        let moved_to = folder::prepare(dir, &info)?;
        let mut journal = AppendFile::create_new(dir.join(JOURNAL))?;
        folder::mark_live(journal.file());
        journal.push(journal::write_opening);
        let records = AppendFile::create_new(RunFile::Records.path(dir, &info))?;
        let header = Header {
            producer: PRODUCER.to_owned(),
            utc_offset_seconds: jiff::ZonedDateTime::now().offset().seconds(),
            info,
            unmerged_tasks,
        };
        let mut recorder = Self {
            dir: dir.to_owned(),
            files: LiveFiles { journal, records },
            tally: Tally::new(header.clone()),
            warnings: Vec::new(),
            last_sync: Instant::now(),
        };
        recorder.take_down(Entry::Opened(header));
        if let Some(aside) = moved_to {
            let message = format!("the folder held an earlier run, whose files are now in {}", aside.display());
            recorder.take_down(Entry::Warned(Warning::new("earlier_run_moved", message)));
        }
        recorder.files.flush()?;
        Ok(recorder)
    }

    /// Warmup ends where profiling starts.
    pub fn phase_started(&mut self, phase: Phase, at_ns: u64) -> io::Result<()> {
        self.record(Entry::PhaseStarted(phase, at_ns))
    }

    /// A request that is sent and never ends counts as unfinished.
    pub fn sent(&mut self, request: &Request) -> io::Result<()> {
        self.record(Entry::Sent(Release { phase: request.phase, number: request.number, issued_ns: request.issued_ns }))
    }

    pub fn ended(&mut self, request: Request, exchange: Exchange) -> io::Result<()> {
        let before = self.tally.current_phase().counts().succeeded;
        let outcome = self.record(Entry::Ended(request, exchange));
        let phase = self.tally.current_phase();
        if before < EARLY_CHECK_REQUESTS && phase.counts().succeeded == EARLY_CHECK_REQUESTS {
            for warning in TokenAudit::of(&phase.samples, &phase.prompts).count_warnings() {
                if self.warnings.iter().all(|known| known.code != warning.code) {
                    self.warnings.push(warning);
                }
            }
        }
        outcome
    }

    pub fn warn(&mut self, warning: Warning) -> io::Result<()> {
        self.record(Entry::Warned(warning))
    }

    /// The warnings so far, the recorder's own among them. The list only grows.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.files.flush()?;
        if self.last_sync.elapsed() >= SYNC_INTERVAL {
            self.files.journal.sync()?;
            self.last_sync = Instant::now();
        }
        Ok(())
    }

    pub fn progress(&self) -> Progress {
        Progress::of(self.tally.current_phase())
    }

    /// Writes every file that can be written. An error says how to get the others.
    pub fn finish(mut self, conclusion: Conclusion) -> io::Result<Report> {
        self.take_down(Entry::Concluded(conclusion));
        let flushed = self.files.flush();
        let report = conclude(self.tally, &self.dir);
        flushed.and(report).map_err(|error| {
            let advice = format!("once that is fixed, `tracemill recover {}` rebuilds the files", self.dir.display());
            io::Error::new(error.kind(), format!("{error}; {advice}"))
        })
    }

    /// Completes the journal of a task, and writes no summary.
    pub fn close(mut self, conclusion: Conclusion) -> io::Result<()> {
        self.take_down(Entry::Concluded(conclusion));
        self.files.flush()?;
        self.files.journal.sync()
    }

    fn record(&mut self, entry: Entry) -> io::Result<()> {
        self.take_down(entry);
        if self.files.journal.has_full_batch() || self.files.records.has_full_batch() {
            self.files.flush()
        } else {
            Ok(())
        }
    }

    fn take_down(&mut self, entry: Entry) {
        if let Entry::Warned(warning) = &entry {
            self.warnings.push(warning.clone());
        }
        self.files.journal.push(|out| journal::write_frame(out, &entry));
        if let (Some(sample), Entry::Ended(request, exchange)) = (self.tally.absorb(&entry), &entry) {
            self.files.records.push(|out| export::write_line(out, request, exchange, sample));
        }
    }
}

impl LiveFiles {
    /// The journal goes first, so that it never holds less than the records.
    fn flush(&mut self) -> io::Result<()> {
        self.journal.flush()?;
        self.records.flush()
    }
}

impl Drop for LiveFiles {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is just starting shares the descriptor.
        let _ = self.journal.file().unlock();
    }
}
