//! A sweep's points with their headline figures, and the same as Markdown for a pull request.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value};
use tracemill_store::Point;

use crate::ledger::{Entry, Ledger, State};

/// GitHub refuses a comment of more than 65,536 characters.
const CHARS_MAX: usize = 60_000;
const FIGURES: [&str; 5] = ["total_tput_tps", "tput_per_gpu", "median_ttft", "p90_ttft", "median_intvty"];

#[derive(Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub entry: Entry,
    /// Under the store's names.
    pub metrics: Map<String, Value>,
    pub notes: Vec<String>,
}

impl Row {
    pub const HEADER: [&str; 8] =
        ["point", "state", "tokens/s", "per GPU", "TTFT p50 s", "TTFT p90 s", "tokens/s/user", "notes"];

    pub(super) fn new(entry: &Entry, point: Option<&Point>, evals: &[Map<String, Value>]) -> Self {
        // A fixed-length row has only the rate per GPU.
        let total = || Some(point?.metrics.get("tput_per_gpu")? * f64::from(point?.deployment.gpus?));
        let figure = |name: &str| {
            let value = point?.metrics.get(name).or_else(|| total().filter(|_| name == "total_tput_tps"))?;
            Some((name.to_owned(), Value::from(value)))
        };
        let mut notes = Vec::new();
        if let Some(point) = point {
            let quality = &point.quality;
            let marks = [
                (point.simulated, "simulated"),
                (quality.valid == Some(false), "invalid"),
                (quality.client_bound == Some(true), "client-bound"),
            ];
            notes.extend(marks.into_iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark.to_owned()));
            notes.extend(
                quality.error_rate.filter(|&rate| rate > 0.0).map(|rate| format!("{:.1}% errors", rate * 100.0)),
            );
            let codes: BTreeSet<_> = quality.warnings.iter().map(|warning| &*warning.code).collect();
            let is_unsaid = |code: &&str| !["simulated", "client_bound"].contains(code);
            notes.extend(codes.into_iter().filter(is_unsaid).map(str::to_owned));
        }
        let is_unstored = entry.state == State::Succeeded && !entry.is_eval && point.is_none();
        notes.extend(is_unstored.then(|| "not in the store".to_owned()));
        notes.extend(evals.iter().filter_map(|row| {
            let score = ["score", "em_flexible"].iter().find_map(|name| row.get(*name)?.as_f64())?;
            Some(format!("{} {score:.3}", row.get("task")?.as_str()?))
        }));
        notes.extend((entry.tries > 1).then(|| format!("{} tries", entry.tries)));
        Self { entry: entry.clone(), metrics: FIGURES.into_iter().filter_map(figure).collect(), notes }
    }

    pub fn cells(&self) -> Vec<String> {
        let figure = |name: &str| match self.metrics.get(name).and_then(Value::as_f64) {
            Some(value) if name.ends_with("ttft") => format!("{value:.3}"),
            Some(value) => format!("{value:.1}"),
            None => "-".to_owned(),
        };
        let start = [self.entry.name.clone(), self.entry.state.name().to_owned()];
        start.into_iter().chain(FIGURES.map(figure)).chain([self.notes.join(", ")]).collect()
    }
}

/// What is missing comes first, so that no cut can hide it behind the figures.
pub(super) fn markdown(ledger: &Ledger, rows: &[Row]) -> String {
    let verdict = if ledger.missing().next().is_none() { "complete" } else { "incomplete" };
    let mut blocks = vec![format!("## Sweep {verdict}: {}\n\nRun {}\n\n", ledger.tally(), code(&ledger.id))];
    for entry in ledger.missing() {
        let mut block = format!(
            "- {} {}: {}\n",
            code(&entry.name),
            entry.state.name(),
            code(entry.reason.as_deref().unwrap_or("-"))
        );
        if !entry.excerpt.is_empty() {
            // Indented text is code, whatever fences it holds.
            block += "\n";
            block.extend(entry.excerpt.iter().map(|line| format!("      {line}\n")));
            block += "\n";
        }
        blocks.push(block);
    }
    blocks.push(format!("\n| {} |\n| --- | --- | ---: | ---: | ---: | ---: | ---: | --- |\n", Row::HEADER.join(" | ")));
    for row in rows.iter().filter(|row| row.entry.state == State::Succeeded || !row.notes.is_empty()) {
        let mut cells = row.cells();
        for cell in [0, cells.len() - 1] {
            cells[cell] = if cells[cell].is_empty() { String::new() } else { code(&cells[cell]).replace('|', "\\|") };
        }
        blocks.push(format!("| {} |\n", cells.join(" | ")));
    }
    let mut text = String::new();
    for block in blocks {
        if text.len() + block.len() > CHARS_MAX {
            return text + "\nThe rest does not fit in a comment. `ledger.json` has every point.\n";
        }
        text += &block;
    }
    text
}

/// Text from a config or a log, which can then hold no link, markup or mention.
fn code(text: &str) -> String {
    format!("`{}`", text.replace('`', "'").replace(char::is_control, " "))
}
