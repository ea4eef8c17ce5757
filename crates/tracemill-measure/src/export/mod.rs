//! The files of a run, in upstream's formats.

mod console;
mod records;
mod summary;
mod tables;
mod timeslices;

use std::io;

pub(crate) use records::write_line;
pub(crate) use timeslices::write_timeslices;

use crate::atomic::write_atomic;
use crate::folder::RunFile;

use crate::report::Report;

/// Tries all three files, and returns the first error.
pub(crate) fn write_summaries(report: &Report) -> io::Result<()> {
    let path = |file: RunFile| file.path(&report.dir, &report.info);
    let json = write_atomic(&path(RunFile::SummaryJson), |out| summary::write(out, report));
    let csv = write_atomic(&path(RunFile::SummaryCsv), |out| out.write_all(&tables::summary_csv(report)));
    let console = write_atomic(&path(RunFile::Console), |out| console::write(out, report));
    json.and(csv).and(console)
}
