//! `tracemill report`: the dashboard as one HTML file.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use tracemill_dashboard::{ReportError, ReportOptions, write_report};
use tracemill_store::{Filter, IngestOptions, Labels, Prices, Store, Workload};

use crate::exit::{Failure, Outcome};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Prints the report's path. Exits with 1 if some rows could not be used; each is named.")]
pub(crate) struct Args {
    /// Sweeps, runs, JSON rows, artifact folders or zips
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A store, in place of paths [default: $TRACEMILL_DB, or tracemill.db]
    #[arg(long, conflicts_with = "paths", value_name = "FILE")]
    db: Option<PathBuf>,
    /// The file to write
    #[arg(long, short, default_value = "report.html", value_name = "FILE")]
    output: PathBuf,
    /// The page's title
    #[arg(long)]
    title: Option<String>,
    /// A table of prices to use in place of the store's
    #[arg(long, value_name = "CSV")]
    prices: Option<PathBuf>,

    /// Such as dsr1
    #[arg(long, value_delimiter = ',', help_heading = FILTERS)]
    model: Vec<String>,
    /// agentic, or lengths such as 8k1k or 1000_128
    #[arg(long, value_delimiter = ',', help_heading = FILTERS)]
    workload: Vec<Workload>,

    /// The server's GPUs; without this there is no figure per GPU
    #[arg(long, requires = "paths", conflicts_with = "db", value_parser = clap::value_parser!(u32).range(1..), help_heading = LABELS)]
    gpus: Option<u32>,
    /// Such as b200; without this there is no cost
    #[arg(long, requires = "paths", conflicts_with = "db", help_heading = LABELS)]
    hardware: Option<String>,
}

const FILTERS: &str = "Filters (each takes a list with commas)";
const LABELS: &str = "Labels for a run of profile or bench that has no aggregate row";

pub(crate) fn run(args: Args) -> Outcome {
    let options = ReportOptions {
        title: args.title,
        prices: args.prices.as_deref().map(Prices::read).transpose()?,
        filter: Filter { models: args.model, workloads: args.workload, ..Filter::default() },
    };
    let (store, has_skipped) = if args.paths.is_empty() {
        let db = args.db.or_else(|| std::env::var_os("TRACEMILL_DB").map(PathBuf::from));
        (Store::open_read_only(db.as_deref().unwrap_or(Path::new("tracemill.db")))?, false)
    } else {
        store_of_files(&args.paths, Labels { gpus: args.gpus, hardware: args.hardware, ..Labels::default() })?
    };
    check_page_path(&args.output, "--output")?;
    args.output.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    let written = write_report(&store, &options, &args.output).map_err(|error| match error {
        ReportError::Store(error) if !error.is_fault_of_store() => error.into(),
        error => Failure::of_run(error),
    })?;
    written.notes.iter().for_each(|note| terminal::warn(&format!("the report is full. {note}")));
    if written.points + written.evals == 0 {
        terminal::warn("the report has no point and no eval; `tracemill results inventory` shows what a store has");
    }
    let megabytes = written.bytes as f64 / 1e6;
    terminal::note(&format!(
        "points: {}, evals: {}, runs: {}, {megabytes:.1} MB",
        written.points, written.evals, written.runs
    ));
    terminal::print(&args.output.display().to_string())?;
    Ok(ExitCode::from(u8::from(has_skipped)))
}

/// Also says whether a row was skipped.
fn store_of_files(paths: &[PathBuf], labels: Labels) -> anyhow::Result<(Store, bool)> {
    if let [path] = paths
        && Store::open_read_only(path).is_ok()
    {
        return Err(anyhow!("{} is a store; give it with --db", path.display()));
    }
    let (store, ingested) = Store::of_files(paths, &IngestOptions { labels, ..IngestOptions::default() })?;
    ingested.skipped.iter().for_each(|row| terminal::warn(&format!("skipped {}: {}", row.place, row.reason)));
    ingested.notes.iter().for_each(|note| terminal::note(&format!("note: {note}")));
    Ok((store, !ingested.skipped.is_empty()))
}

/// A slip after the flag must not replace a store, a result or traces.
pub(super) fn check_page_path(output: &Path, flag: &str) -> anyhow::Result<()> {
    let is_html =
        output.extension().is_some_and(|end| end.eq_ignore_ascii_case("html") || end.eq_ignore_ascii_case("htm"));
    let is_free = output.metadata().map_or(true, |found| found.is_file() && (is_html || found.len() == 0));
    ensure!(is_free, "{} exists and is no HTML file; name another with {flag}", output.display());
    Ok(())
}
