//! What the commands that change files share: the dry run, and the account of what they did.

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tracemill_catalog::{Action, Edit};

use crate::exit::{Failure, Outcome};
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct EditArgs {
    /// Show what would change, and change nothing
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Print the account as JSON
    #[arg(long)]
    json: bool,
}

impl EditArgs {
    pub(super) fn finish(&self, edit: &Edit) -> Outcome {
        if !self.dry_run {
            // An edit takes milliseconds, and a signal must not stop it half-way.
            for signal in [SIGINT, SIGTERM, SIGHUP] {
                signal_hook::flag::register(signal, Arc::default()).map_err(Failure::of_run)?;
            }
            edit.apply().map_err(Failure::of_run)?;
        }
        if self.json { terminal::print_json(&self.as_json(edit)) } else { terminal::print(&as_text(edit)) }?;
        if self.dry_run {
            terminal::note("dry run: no file was changed");
        }
        Ok(ExitCode::SUCCESS)
    }

    fn as_json(&self, edit: &Edit) -> serde_json::Value {
        let actions = edit.actions.iter().map(|action| match action {
            Action::Write { path, .. } => json!({"action": "write", "file": path}),
            Action::Move { from, to } => json!({"action": "move", "file": from, "to": to}),
            Action::Delete { path } => json!({"action": "delete", "file": path}),
        });
        let references = edit
            .references
            .iter()
            .map(|found| json!({"file": found.place.file(), "line": found.place.line, "names": found.target}));
        json!({
            "applied": !self.dry_run,
            "actions": actions.collect::<Vec<_>>(),
            "logged": edit.logged,
            "references": references.collect::<Vec<_>>(),
            "notes": edit.notes,
        })
    }
}

fn as_text(edit: &Edit) -> String {
    let actions = edit.actions.iter().map(|action| match action {
        Action::Write { path, .. } => format!("write   {path}\n"),
        Action::Move { from, to } => format!("move    {from} -> {to}\n"),
        Action::Delete { path } => format!("delete  {path}\n"),
    });
    let references = edit.references.iter().map(|found| format!("{} still names {}\n", found.place, found.target));
    let logged = edit.logged.iter().map(|entry| entry.trim_end().replace('\r', "") + "\n");
    let notes = edit.notes.iter().map(|note| format!("note: {note}\n"));
    let sections =
        [actions.collect::<String>()].into_iter().chain(logged).chain([references.collect(), notes.collect()]);
    sections.filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}
