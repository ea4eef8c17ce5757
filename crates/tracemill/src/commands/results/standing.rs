//! The commands that change which results count: promote, purge and restore.

use std::path::Path;
use std::process::ExitCode;

use jiff::civil::Date;
use tracemill_store::{Promotion, Store};

use super::show;
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct PromoteArgs {
    /// Its id or name
    run: String,
    /// Publish it under this date, in place of its own
    #[arg(long)]
    date: Option<Date>,
    /// Make an official run unofficial
    #[arg(long)]
    undo: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print what was done as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(super) struct Targets {
    /// Runs by id, name or URL, or points and evals by id
    #[arg(required_unless_present = "named", value_name = "TARGET")]
    targets: Vec<String>,
    #[arg(long = "run", aliases = ["point", "eval"], hide = true)]
    named: Vec<String>,
    /// Only this attempt of the run
    #[arg(long)]
    attempt: Option<u32>,
}

impl Targets {
    fn all(&self) -> Vec<String> {
        [&self.targets[..], &self.named[..]].concat()
    }
}

#[derive(clap::Args)]
pub(super) struct PurgeArgs {
    /// Why; it is kept with the purge
    #[arg(long)]
    reason: String,
    #[command(flatten)]
    targets: Targets,
}

pub(super) fn promote(db: &Path, args: &PromoteArgs) -> Outcome {
    let approve = |promotion: &Promotion| {
        show::warn_of_hidden(&promotion.hidden, "`results promote --undo` brings them back");
        !args.dry_run
    };
    let promotion = Store::open(db)?.set_official(&args.run, !args.undo, args.date, approve).map_err(show::failure)?;
    let (id, verb) = (&promotion.run.id, if args.dry_run { "would be" } else { "is" });
    let latest = show::counted(promotion.latest_points, "latest point");
    match (args.json, args.undo) {
        (true, _) => terminal::print_json(&promotion),
        (false, true) => terminal::print(&format!("run {id} {verb} unofficial")),
        (false, false) => terminal::print(&format!("run {id} {verb} official, with {latest}")),
    }?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn purge(db: &Path, PurgeArgs { reason, targets }: &PurgeArgs) -> Outcome {
    for purge in Store::open(db)?.purge(&targets.all(), targets.attempt, reason).map_err(show::failure)? {
        terminal::print(&format!("purged {purge}: {}", purge.reason))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn restore(db: &Path, targets: &Targets) -> Outcome {
    for purge in Store::open(db)?.restore(&targets.all(), targets.attempt).map_err(show::failure)? {
        terminal::print(&format!("restored {purge}"))?;
    }
    Ok(ExitCode::SUCCESS)
}
