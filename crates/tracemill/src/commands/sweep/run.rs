//! Runs a plan, or shows it, and stores its results.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tracemill_store::{Ingested, Store};
use tracemill_sweep::{ExecutorKind, Ledger, Options, Plan, Results, SWEEPS_FOLDER, Settings, Sweep};

use super::show;
use crate::exit::{Failure, Outcome};
use crate::signals::Interrupt;
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Sweep")]
pub(super) struct RunFlags {
    /// Print each job's commands, and run nothing
    #[arg(long, global = true)]
    dry_run: bool,
    /// The sweep's folder [default: a new one in sweeps/; with --resume, the newest of these points]
    #[arg(short, long, global = true, aliases = ["output-artifact-dir", "artifact-dir"], value_name = "DIR")]
    pub(super) output: Option<PathBuf>,
    /// Continue a sweep: reattach to its jobs, and run what has not succeeded
    #[arg(long, global = true)]
    resume: bool,
    /// Drop the points of the resumed sweep that are no longer selected
    #[arg(long, global = true)]
    prune: bool,
    /// Replay for 20 minutes after a short warmup; the results are unofficial
    #[arg(long, global = true)]
    pub(super) agentx_fast: bool,
    /// Where a catalog's jobs run [default: local]
    #[arg(long, global = true, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(["local", "slurm"]).map(executor))]
    pub(super) executor: Option<ExecutorKind>,
    /// Jobs at a time [default: 1, or 8 on Slurm]
    #[arg(short, long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    jobs: Option<u32>,
    /// How often to try a failed point again [default: 0]
    #[arg(long, global = true, value_name = "N")]
    retries: Option<u32>,
    /// Run the smallest fixed-length point first, and nothing else if it fails
    #[arg(long, global = true)]
    canary: bool,
    /// Let a failure cancel the points of the same scenario
    #[arg(long, global = true)]
    fail_fast: bool,
    /// The store for the results [default: tracemill.db]
    #[arg(long, global = true, env = "TRACEMILL_DB", value_name = "FILE")]
    db: Option<PathBuf>,
    /// Store nothing
    #[arg(long, global = true)]
    no_ingest: bool,
    /// Keep the results out of the latest curves until they are promoted
    #[arg(long, global = true)]
    unofficial: bool,
    /// Publish the results if every point succeeds, even if the sweep began as unofficial
    #[arg(long, global = true, conflicts_with_all = ["unofficial", "no_ingest", "agentx_fast"])]
    promote: bool,
    /// Print JSON in place of text
    #[arg(long, global = true)]
    pub(super) json: bool,
}

fn executor(name: String) -> ExecutorKind {
    if name == "slurm" { ExecutorKind::Slurm } else { ExecutorKind::Local }
}

/// Relative paths start at `base`.
pub(super) fn run(plan: Plan, settings: &Settings, base: &Path, flags: RunFlags, api_key: Option<String>) -> Outcome {
    plan.warnings.iter().for_each(|warning| terminal::warn(warning));
    if plan.is_empty() {
        return Err(anyhow!("no point is selected").into());
    }
    if flags.prune && !(flags.resume && flags.output.is_some()) {
        return Err(
            anyhow!("--prune drops results of a sweep that is continued; name it with --resume --output DIR").into()
        );
    }
    let db = (!flags.no_ingest).then(|| base.join(flags.db.unwrap_or_else(|| "tracemill.db".into())));
    let unofficial = flags.unofficial || flags.agentx_fast;
    db.iter().filter(|_| !unofficial).try_for_each(|db| warn_of_omissions(&plan, db))?;
    if flags.dry_run {
        return show::dry_run(&plan, flags.json);
    }
    let folder = match flags.output {
        Some(folder) => base.join(folder),
        None if flags.resume => tracemill_sweep::to_resume(base, &plan)?,
        None => base.join(SWEEPS_FOLDER).join(jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f").to_string()),
    };
    // A store that cannot be used must not be found out after the GPU-hours are spent.
    let store_before = db.as_deref().map(Store::create).transpose()?;
    store_before.filter(|_| flags.resume && unofficial).map(|store| check_unpublished(&store, &folder)).transpose()?;
    show::missing(plan.unlaunchable().iter(), "warning");
    let options = Options {
        folder: folder.clone(),
        resume: flags.resume,
        jobs: flags.jobs.unwrap_or(settings.jobs()),
        retries: flags.retries.unwrap_or(settings.retries()),
        canary: flags.canary,
        fail_fast: flags.fail_fast,
        unofficial,
        api_key,
    };
    if options.jobs > 1 && plan.shares_local_gpus() {
        terminal::warn(
            "jobs that run here at the same time disturb each other, unless their launchers give each its own GPUs",
        );
    }
    if flags.prune {
        tracemill_sweep::prune(&folder, &plan)?.iter().for_each(|name| terminal::note(&format!("dropped {name}")));
    }
    let interrupt = Interrupt::listen().map_err(Failure::of_run)?;
    let sweep = Sweep::open(plan, options)?;
    if flags.canary && !sweep.has_canary() {
        terminal::warn("there is no canary, since no single-node fixed-length point is selected");
    }
    terminal::note(&format!("sweep in {}", folder.display()));
    let results = sweep.run(&interrupt.is_requested, &mut show::change).map_err(Failure::of_run)?;

    let is_complete = results.ledger.missing().next().is_none();
    let (store, stored) = match db.map(|db| store(&results, &db, flags.promote && is_complete)).transpose() {
        Ok(store) => (store.flatten(), Ok(())),
        Err(error) => (None, Err(error.context(format!("the results are only in {}", folder.display())))),
    };
    let store = store.map_or_else(|| in_memory(&results), Ok);
    let rows = store.and_then(|store| Ok(results.summarise(&store)?));
    // The files hold the same, so a closed pipe must not hide how the sweep ended.
    let _ = rows.as_ref().map(|rows| show::rows(rows, flags.json));
    show::missing(results.ledger.missing(), "error");
    stored.and(rows).map_err(Failure::of_run)?;
    let next = if is_complete { "" } else { "; the same command with --resume continues" };
    terminal::note(&format!("{}; see {}{next}", results.ledger.tally(), folder.join(Results::SUMMARY_FILE).display()));
    Ok(interrupt.exit_code().unwrap_or(ExitCode::from(u8::from(!is_complete))))
}

fn warn_of_omissions(plan: &Plan, db: &Path) -> anyhow::Result<()> {
    let store = match Store::open_read_only(db) {
        Err(tracemill_store::Error::NoStore(_)) => return Ok(()),
        opened => opened?,
    };
    for omission in plan.omissions(&store)? {
        terminal::warn(&format!("this sweep can hide {omission}; measure the whole curve, or give --unofficial"));
    }
    Ok(())
}

/// A resumed sweep replaces its own points in the store, and a run is official or unofficial as a whole.
fn check_unpublished(store: &Store, folder: &Path) -> anyhow::Result<()> {
    let id = Ledger::read(folder)?.id;
    ensure!(
        !store.sweep(&id).is_ok_and(|sweep| sweep.summary.run.official),
        "{} is published, and unofficial results would replace its points; start a new sweep, or first run \
         `tracemill results promote --undo {id}`",
        folder.display()
    );
    Ok(())
}

/// The store, unless it has not taken the sweep.
fn store(results: &Results, db: &Path, is_promoted: bool) -> anyhow::Result<Option<Store>> {
    let (mut store, id) = (Store::create(db)?, &results.ledger.id);
    let (mut ingested, is_stored) = results.ingest(&mut store)?;
    if is_promoted {
        ingested.hidden.extend(store.set_official(id, true, None, |_| true)?.hidden);
    }
    let hidden: usize = ingested.hidden.iter().map(|curve| curve.points.len()).sum();
    if !is_stored {
        terminal::warn(&format!(
            "nothing is stored: the sweep is incomplete, and would hide {hidden} published points"
        ));
        return Ok(None);
    }
    warn_of_skipped(&ingested);
    if ingested.runs.is_empty() {
        ingested.notes.iter().for_each(|note| terminal::warn(note));
        return Ok(None);
    }
    terminal::note(&format!("stored in {} as {id}", db.display()));
    if ingested.still_purged > 0 {
        let (count, next) = (ingested.still_purged, "`tracemill results restore` ends a purge");
        terminal::warn(&format!("{count} of its points stay purged, even if they were measured again; {next}"));
    }
    if hidden > 0 {
        terminal::warn(&format!(
            "it hides {hidden} published points; `tracemill results promote --undo` brings them back"
        ));
    }
    Ok(Some(store))
}

/// For the summary, which must name what is missing even if there are no figures.
fn in_memory(results: &Results) -> anyhow::Result<Store> {
    let mut store = Store::in_memory()?;
    match results.ingest(&mut store) {
        Ok((ingested, _)) => warn_of_skipped(&ingested),
        Err(error) => terminal::warn(&format!("the summary has no figures: {error}")),
    }
    Ok(store)
}

fn warn_of_skipped(ingested: &Ingested) {
    ingested.skipped.iter().for_each(|row| terminal::warn(&format!("the store skips {}: {}", row.place, row.reason)));
}

pub(super) fn named_or_newest(folder: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    Ok(folder.map_or_else(|| tracemill_sweep::newest(Path::new("")), Ok)?)
}
