//! `server_metrics_export.json` and `.csv`, from the journal alone.

mod columns;
mod coverage;
mod history;
mod json;
mod stats;
mod table;
#[cfg(test)]
mod tests;
mod units;
mod window;

use std::io;
use std::path::Path;

use tracemill_measure::{RunFile, RunInfo, Warning, write_atomic};

use self::history::History;
use self::window::Phases;

/// Writes both files into `dir`, given the start and end of each phase in Unix nanoseconds. Without a journal, or
/// without a metric in it, there is nothing to write.
///
/// The warnings include those of [`crate::Scraper::finish`] if the run never got that far.
pub fn export(
    dir: &Path,
    info: &RunInfo,
    warmup_ns: Option<(u64, u64)>,
    profiling_ns: Option<(u64, u64)>,
    utc_offset_seconds: i32,
) -> io::Result<Vec<Warning>> {
    let Some((history, mut warnings)) = History::read(dir)? else { return Ok(Vec::new()) };
    if history.metrics.is_empty() {
        return Ok(warnings);
    }
    let phases = Phases { warmup: warmup_ns, profiling: profiling_ns };
    warnings.extend(coverage::warning(&history.endpoints, phases));
    let mut rows = Vec::new();
    write_atomic(&RunFile::ServerMetricsJson.path(dir, info), |out| {
        rows = json::write(out, &history, info, phases, utc_offset_seconds)?;
        Ok(())
    })?;
    write_atomic(&RunFile::ServerMetricsCsv.path(dir, info), |out| table::write(out, &rows, &info.benchmark_id))?;
    Ok(warnings)
}
