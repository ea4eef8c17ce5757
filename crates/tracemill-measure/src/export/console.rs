//! `profile_export_console.txt`: the whole summary as plain text.

use std::io::{self, Write};

use crate::figures::Stat::{self, *};
use crate::metrics::Metrics;
use crate::report::Report;
use crate::tally::RequestCounts;
use crate::text::one_line;

const COLUMNS: [Stat; 7] = [Avg, Min, P50, P90, P99, Max, Std];

pub(super) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let simulated = if report.info.simulated { ", against a simulated engine" } else { "" };
    writeln!(out, "{}", one_line(&report.verdict()))?;
    writeln!(out, "{}", one_line(&format!("Run {} of {}{simulated}", report.info.benchmark_id, report.producer)))?;
    if !report.warnings.is_empty() {
        writeln!(out, "\nWarnings")?;
    }
    for warning in &report.warnings {
        writeln!(out, "  {}: {}", one_line(&warning.code), one_line(&warning.message))?;
    }
    if !report.errors.is_empty() {
        writeln!(out, "\nErrors")?;
    }
    for error in &report.errors {
        writeln!(out, "  {error}")?;
    }
    write_phase(out, "Profiling", report.requests, &report.metrics)?;
    write_phase(out, "Warmup", report.warmup_requests, &report.warmup_metrics)
}

fn write_phase(out: &mut dyn Write, title: &str, counts: RequestCounts, metrics: &Metrics) -> io::Result<()> {
    if counts.sent == 0 {
        return Ok(());
    }
    writeln!(out, "\n{title}: {counts}\n")?;
    let width = metrics.iter().map(|metric| metric.name.title_with_unit().len()).max().unwrap_or(0);
    let mut write_row = |first: &str, cells: [String; COLUMNS.len()]| {
        let row = format!("{first:width$}{}", cells.map(|cell| format!(" {cell:>13}")).concat());
        writeln!(out, "{}", row.trim_end())
    };
    write_row("Metric", COLUMNS.map(|stat| stat.name().to_owned()))?;
    let (distributions, scalars): (Vec<_>, Vec<_>) =
        metrics.iter().partition(|metric| metric.figures.has_percentiles());
    distributions.into_iter().chain(scalars).try_for_each(|metric| {
        let cell = |stat| metric.figures.get(stat).map_or_else(String::new, |value| format!("{value:.2}"));
        write_row(&metric.name.title_with_unit(), COLUMNS.map(cell))
    })
}
