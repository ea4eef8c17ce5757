//! How the store's values read in a terminal.

use std::io;

use tracemill_store::{Hidden, Point};

use crate::exit::Failure;
use crate::terminal;

/// How many items of a list that only warns are named.
const NAMED: usize = 10;

/// For a write, whose failure need not be the user's fault.
pub(super) fn failure(error: tracemill_store::Error) -> Failure {
    if error.is_fault_of_store() { Failure::of_run(error) } else { error.into() }
}

/// The header's first `text_columns` are aligned to the left.
pub(crate) fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>, text_columns: usize) -> io::Result<()> {
    let one_line = |row: Vec<String>| row.iter().map(|cell| cell.replace(['\n', '\t'], " ")).collect();
    let header = header.iter().map(|&title| title.to_owned()).collect();
    terminal::print(&terminal::table(&[header].into_iter().chain(rows.map(one_line)).collect::<Vec<_>>(), text_columns))
}

/// With about four digits.
pub(crate) fn figure(value: Option<f64>) -> String {
    let Some(value) = value else { return "-".to_owned() };
    let decimals = if value == 0.0 { 0.0 } else { (3.0 - value.abs().log10().floor()).clamp(0.0, 6.0) };
    format!("{value:.*}", decimals as usize)
}

pub(super) fn percent(share: Option<f64>) -> String {
    share.map_or("-".to_owned(), |share| format!("{:.1}%", share * 100.0))
}

pub(super) fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whatever should make a reader careful of a point.
pub(crate) fn caveats(point: &Point) -> String {
    let quality = &point.quality;
    // That one has a word of its own.
    let count = quality.warnings.iter().filter(|warning| warning.code != "simulated").count();
    let warnings = counted(count, "warning");
    let caveats = [
        (point.purged, "purged"),
        (!point.run.official, "unofficial"),
        (point.simulated, "simulated"),
        (quality.valid == Some(false), "invalid"),
        (quality.client_bound == Some(true), "client-bound"),
        (count > 0, &warnings),
    ];
    joined(caveats.into_iter().filter_map(|(applies, word)| applies.then_some(word)))
}

pub(super) fn warn_of_hidden(hidden: &[Hidden], advice: &str) {
    let points = hidden.iter().map(|curve| curve.points.len()).sum();
    if points > 0 {
        terminal::warn(&format!(
            "this hides {} that it does not measure again; {advice}",
            counted(points, "published point")
        ));
        note_some(hidden);
    }
}

pub(super) fn note_some(items: &[impl std::fmt::Display]) {
    items.iter().take(NAMED).for_each(|item| terminal::note(&format!("  {item}")));
    if items.len() > NAMED {
        terminal::note(&format!("  and {} more, which --json lists", items.len() - NAMED));
    }
}
