//! `tracemill demo`: a sweep of two simulated deployments, its store and its report.

mod catalog;
mod show;
mod traces;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::value_parser;
use tracemill_dashboard::{ReportOptions, write_report};
use tracemill_store::{Scope, Store};
use tracemill_sweep::{Options, Plan, Results, Sweep};
pub(super) use traces::write_for_init as write_traces;

use crate::exit::{Failure, Outcome};
use crate::signals::Interrupt;
use crate::terminal;

const FOLDER: &str = "tracemill-demo";

#[derive(clap::Args)]
#[command(after_help = "The last line of the output is the report's path.")]
pub(crate) struct Args {
    /// Agent sessions at a time, for each point of a curve
    #[arg(long, default_value = "2,4,8,16,32", value_delimiter = ',', value_name = "LIST", value_parser = value_parser!(u32).range(1..=256))]
    concurrency: Vec<u32>,
    /// How long to measure
    #[arg(long, default_value_t = 8, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    benchmark_duration: u32,
    /// Where the sweep, the store and the report go [default: tracemill-demo]
    #[arg(short, long, aliases = ["output-artifact-dir", "artifact-dir"], value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print the paths and the points as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Outcome {
    terminal::note("demo: made-up traces, chips and prices on a simulated engine; the figures describe no real system");
    let interrupt = Interrupt::listen().map_err(Failure::of_run)?;
    let folder = folder(args.output.as_deref())?;
    let (db, report) = (folder.join("demo.db"), folder.join("demo.html"));
    let mut store = Store::create(&db)?;

    let catalog = tempfile::tempdir().map_err(Failure::of_run)?;
    let plan = catalog::plan(catalog.path(), &args.concurrency, args.benchmark_duration).map_err(Failure::of_run)?;
    terminal::note(&format!("measuring all points at once, for {} s", args.benchmark_duration));
    let results = sweep(plan, &folder, &interrupt)?;
    if let Some(status) = interrupt.exit_code() {
        return Ok(status);
    }
    if let Some(entry) = results.ledger.missing().next() {
        let log = entry.log.as_ref().map(|log| format!("; see {log}")).unwrap_or_default();
        let reason = entry.reason.as_deref().unwrap_or(entry.state.name());
        return Err(Failure::of_run(anyhow!("{} did not succeed: {reason}{log}", entry.name)));
    }

    publish(&results, &mut store, &report).map_err(Failure::of_run)?;
    let points = store.points(&Scope::Runs(vec![results.ledger.id]).into())?;
    match args.json {
        true => terminal::print_json(&serde_json::json!({"db": db, "report": report, "points": points})),
        false => show::story(&points, &store.prices()?.pricing(None, None)?, &db, &report),
    }?;
    Ok(interrupt.exit_code().unwrap_or(ExitCode::SUCCESS))
}

/// An absolute path, which a browser can open. Where the usual folder cannot be made, it is a temporary one.
fn folder(given: Option<&Path>) -> io::Result<PathBuf> {
    let made = |folder: &Path| fs_err::create_dir_all(folder).and_then(|()| std::path::absolute(folder));
    let temporary = || tempfile::Builder::new().prefix(&format!("{FOLDER}-")).tempdir().map(tempfile::TempDir::keep);
    given.map_or_else(|| made(Path::new(FOLDER)).or_else(|_| temporary()), made)
}

/// Each demo is a new sweep, so a second one gives the store a history.
fn sweep(plan: Plan, folder: &Path, interrupt: &Interrupt) -> Result<Results, Failure> {
    let options = Options {
        folder: folder.join("sweeps").join(jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f").to_string()),
        resume: false,
        jobs: u32::MAX,
        retries: 1,
        canary: false,
        fail_fast: true,
        unofficial: false,
        api_key: None,
    };
    let sweep = Sweep::open(plan, options).map_err(Failure::of_run)?;
    sweep.run(&interrupt.is_requested, &mut |_, _| {}).map_err(Failure::of_run)
}

fn publish(results: &Results, store: &mut Store, report: &Path) -> anyhow::Result<()> {
    store.set_prices(Some(&catalog::prices()))?;
    results.ingest(store)?;
    results.summarise(store)?;
    let title = Some("tracemill demo (simulated)".to_owned());
    write_report(store, &ReportOptions { title, ..ReportOptions::default() }, report)?;
    Ok(())
}
