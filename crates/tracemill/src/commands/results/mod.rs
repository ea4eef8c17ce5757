//! `tracemill results`: the store of results.

mod compare;
mod export;
mod flags;
mod frontier;
mod ingest;
mod inventory;
mod list;
mod prices;
mod runs;
pub(super) mod show;
mod standing;

use std::path::PathBuf;

use crate::exit::Outcome;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The store
    #[arg(long, global = true, env = "TRACEMILL_DB", default_value = "tracemill.db", value_name = "FILE")]
    db: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add sweeps, runs, result rows, and folders or zips of them
    Ingest(ingest::Args),
    /// Show the latest points, or others
    List(list::Args),
    /// Show the runs, or the jobs of one
    Runs(runs::Args),
    /// Show the points that no other of their series beats
    Frontier(frontier::Args),
    /// Find the cheapest deployment for a latency target
    Best(frontier::BestArgs),
    /// Say which changes from A to B exceed the noise; exits 1 on a regression
    Compare(compare::Args),
    /// Make an unofficial run official
    Promote(standing::PromoteArgs),
    /// Withdraw runs, points or evals
    Purge(standing::PurgeArgs),
    /// Undo a purge
    Restore(standing::Targets),
    /// Show what has results, and how that fits a catalog
    Inventory(inventory::Args),
    /// Show or replace the table of prices and power
    Prices(prices::Args),
    /// Write points or evals as CSV or JSON
    Export(export::Args),
}

pub(crate) fn run(Args { db, command }: Args) -> Outcome {
    match command {
        Command::Ingest(args) => ingest::run(&db, args),
        Command::List(args) => list::run(&db, args),
        Command::Runs(args) => runs::run(&db, &args),
        Command::Frontier(args) => frontier::run(&db, args),
        Command::Best(args) => frontier::run_best(&db, args),
        Command::Compare(args) => compare::run(&db, args),
        Command::Promote(args) => standing::promote(&db, &args),
        Command::Purge(args) => standing::purge(&db, &args),
        Command::Restore(args) => standing::restore(&db, &args),
        Command::Inventory(args) => inventory::run(&db, &args),
        Command::Prices(args) => prices::run(&db, &args),
        Command::Export(args) => export::run(&db, args),
    }
}
