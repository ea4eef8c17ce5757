use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use jiff::civil::Date;
use tracemill_store::{Batch, Error, IngestOptions, Ingested, Labels, RunKind, Store, Workload};

use super::show::{self, counted};
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if some rows could not be used. Each is named, and the others are stored.")]
pub(super) struct Args {
    /// Sweeps, runs, JSON rows, artifact folders or zips
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Store nothing if a row cannot be used or a published point would be hidden
    #[arg(long)]
    strict: bool,
    /// Print what was done as JSON
    #[arg(long)]
    json: bool,

    /// Keep it out of the latest curves until it is promoted
    #[arg(long, help_heading = "The run")]
    unofficial: bool,
    /// Add its points to each curve, rather than replace the curve
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", help_heading = "The run")]
    append_only: Option<bool>,
    /// An id or GitHub Actions URL for results that name no run
    #[arg(long, alias = "run-id", value_name = "ID", help_heading = "The run")]
    run: Option<String>,
    /// A name to know it by
    #[arg(long, help_heading = "The run")]
    name: Option<String>,
    /// Its date [default: its own, or today]
    #[arg(long, help_heading = "The run")]
    date: Option<Date>,
    #[command(flatten)]
    labels: LabelFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Labels for a run of profile or bench that has no aggregate row")]
struct LabelFlags {
    /// The server's GPUs; without this there is no figure per GPU
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    gpus: Option<u32>,
    /// Such as b200
    #[arg(long)]
    hardware: Option<String>,
    /// Such as vllm
    #[arg(long)]
    framework: Option<String>,
    /// Such as fp8
    #[arg(long)]
    precision: Option<String>,
    /// Such as mtp
    #[arg(long)]
    spec_method: Option<String>,
    /// In place of the served name
    #[arg(long)]
    model: Option<String>,
    /// The server's container image
    #[arg(long)]
    image: Option<String>,
    /// The nominal lengths of a fixed-length run, such as 8k1k
    #[arg(long)]
    workload: Option<Workload>,
}

pub(super) fn run(db: &Path, args: Args) -> Outcome {
    let LabelFlags { gpus, hardware, framework, precision, spec_method, model, image, workload } = args.labels;
    let labels = Labels { model, hardware, framework, precision, spec_method, image, gpus, workload };
    let Args { run, name, date, unofficial, append_only, .. } = args;
    // A store that must be refused is refused before the files are read.
    let existing = match Store::open(db) {
        Err(Error::NoStore(_)) => None,
        opened => Some(opened?),
    };
    let batch = read(&args.paths, &IngestOptions { run, name, date, unofficial, append_only, labels })?;
    let keeps = !(args.dry_run || args.strict && !batch.skipped.is_empty());
    let store = existing.map_or_else(|| if keeps { Store::create(db) } else { Store::in_memory() }, Ok);

    let is_stored = |ingested: &Ingested| keeps && (!args.strict || ingested.hidden.is_empty());
    let approve = |ingested: &Ingested| {
        show::warn_of_hidden(
            &ingested.hidden,
            "--append-only keeps those of the same image, and a purge brings them back",
        );
        is_stored(ingested)
    };
    let ingested = store.and_then(|mut store| store.ingest_if(batch, approve)).map_err(show::failure)?;
    ingested.notes.iter().for_each(|note| terminal::note(&format!("note: {note}")));
    if args.json {
        terminal::print_json(&ingested)?;
    } else {
        terminal::print(&describe(&ingested))?;
    }
    if !is_stored(&ingested) {
        terminal::note(&format!(
            "nothing was stored, because of {}",
            if args.dry_run { "--dry-run" } else { "--strict" }
        ));
    }
    let has_finding = !ingested.skipped.is_empty() || (args.strict && !ingested.hidden.is_empty());
    Ok(ExitCode::from(u8::from(has_finding)))
}

/// Names each row that cannot be used.
pub(super) fn read(paths: &[PathBuf], options: &IngestOptions) -> anyhow::Result<Batch> {
    let batch = tracemill_store::read(paths, options)?;
    batch.skipped.iter().for_each(|row| terminal::warn(&format!("skipped {}: {}", row.place, row.reason)));
    if batch.is_empty() { Err(anyhow!("there is no usable result in what was given")) } else { Ok(batch) }
}

fn describe(ingested: &Ingested) -> String {
    let mut lines = match ingested.runs.as_slice() {
        runs if runs.len() > 5 => vec![counted(runs.len(), "run")],
        runs => {
            let standing = |official| if official { "official" } else { "unofficial" };
            runs.iter().map(|run| format!("run {} ({}, {})", run.id, run.date, standing(run.official))).collect()
        }
    };
    let tallies = [
        ("point", ingested.points),
        ("eval", ingested.evals),
        ("success rate", ingested.job_counts),
        ("listing", ingested.listings),
    ];
    for (noun, tally) in tallies.into_iter().filter(|(_, tally)| tally.total() > 0) {
        let total = counted(tally.total(), noun);
        lines.push(format!("{total}: {} added, {} updated, {} unchanged", tally.added, tally.updated, tally.unchanged));
    }
    if ingested.repeats > 0 {
        lines.push(format!("merged: {} with the same figures as another", counted(ingested.repeats, "row")));
    }
    if ingested.superseded > 0 {
        let points = counted(ingested.superseded, "point");
        lines.push(format!("not latest: {points} on curves that have a newer run; `results list --all` shows them"));
    }
    if ingested.still_purged > 0 {
        lines.push(format!("still purged: {}", counted(ingested.still_purged, "point")));
    }
    if !ingested.skipped.is_empty() {
        lines.push(format!("skipped: {}", ingested.skipped.len()));
    }
    if ingested.runs.iter().any(|run| run.kind == RunKind::Single && run.labels.gpus.is_none()) {
        lines.push("for figures per GPU and costs, ingest again with --gpus and --hardware".to_owned());
    }
    lines.join("\n")
}
