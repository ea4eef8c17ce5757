//! What a sweep prints.

use std::io;
use std::process::ExitCode;

use tracemill_sweep::{Entry, Ledger, Plan, Row, State};

use crate::exit::Outcome;
use crate::terminal;

pub(super) fn dry_run(plan: &Plan, as_json: bool) -> Outcome {
    let printed = if as_json { terminal::print_json(&plan.to_json()) } else { terminal::print(&plan.describe()) };
    missing(plan.unlaunchable().iter(), "error");
    if !plan.unlaunchable().is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(printed.map(|()| ExitCode::SUCCESS)?)
}

fn state(entry: &Entry) -> String {
    let reason = entry.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} {}{reason}", entry.name, entry.state.name())
}

/// A line of live status.
pub(super) fn change(ledger: &Ledger, entry: &Entry) {
    // The executor's word on the job follows at once.
    if entry.reason.is_none() && matches!(entry.state, State::Pending | State::Running) {
        return;
    }
    let ended = ledger.points.iter().filter(|entry| !matches!(entry.state, State::Pending | State::Running)).count();
    let time = jiff::Timestamp::now().strftime("%H:%M:%SZ");
    terminal::note(&format!("{time} [{ended}/{}] {}", ledger.points.len(), state(entry)));
}

pub(super) fn missing<'a>(entries: impl Iterator<Item = &'a Entry>, level: &str) {
    for entry in entries {
        terminal::note(&format!("{level}: {}", state(entry)));
        entry.log.iter().for_each(|log| terminal::note(&format!("  --> {log}")));
        entry.excerpt.iter().for_each(|line| terminal::note(&format!("   | {line}")));
    }
}

pub(super) fn rows(rows: &[Row], as_json: bool) -> io::Result<()> {
    if as_json {
        return terminal::print_json(&rows);
    }
    let header = Row::HEADER.map(str::to_owned).to_vec();
    terminal::print(&terminal::table(
        &std::iter::once(header).chain(rows.iter().map(Row::cells)).collect::<Vec<_>>(),
        2,
    ))
}

pub(super) fn status(ledger: &Ledger, as_json: bool) -> Outcome {
    if as_json {
        terminal::print_json(ledger)?;
    } else {
        let cells = |entry: &Entry| {
            vec![
                entry.name.clone(),
                entry.state.name().to_owned(),
                entry.tries.to_string(),
                entry.reason.clone().unwrap_or_default(),
            ]
        };
        let header = ["point", "state", "tries", "reason"].map(str::to_owned).to_vec();
        let rows: Vec<_> = std::iter::once(header).chain(ledger.points.iter().map(cells)).collect();
        terminal::print(&format!("{}\n{}: {}", terminal::table(&rows, usize::MAX), ledger.id, ledger.tally()))?;
    }
    Ok(ExitCode::SUCCESS)
}
