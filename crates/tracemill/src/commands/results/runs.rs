use std::io;
use std::path::Path;
use std::process::ExitCode;

use tracemill_store::{JobCount, JobState, PlannedJob, RunSummary, Store};

use super::show::{self, joined};
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Show the jobs of this run
    run: Option<String>,
    /// Show the share of jobs that succeeded on each chip
    #[arg(long, conflicts_with = "run")]
    reliability: bool,
    /// Show every purge, with its reason
    #[arg(long, conflicts_with_all = ["run", "reliability"])]
    purges: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(db: &Path, args: &Args) -> Outcome {
    let store = Store::open_read_only(db)?;
    match (&args.run, args.json) {
        (Some(run), true) => terminal::print_json(&store.sweep(run)?),
        (Some(run), false) => {
            let sweep = store.sweep(run)?;
            print_runs(&[sweep.summary])?;
            print_jobs(&sweep.planned)
        }
        (None, true) if args.reliability => terminal::print_json(&store.reliability(None, None)?),
        (None, false) if args.reliability => print_reliability(&store.reliability(None, None)?),
        (None, true) if args.purges => terminal::print_json(&store.purges()?),
        (None, false) if args.purges => {
            let day = |time: jiff::Timestamp| format!("{:.10}", time.to_string());
            let rows = store.purges()?.into_iter().map(|purge| {
                vec![purge.to_string(), day(purge.purged_at), purge.restored_at.map_or("-".into(), day), purge.reason]
            });
            show::table(&["target", "purged", "restored", "reason"], rows, 4)
        }
        (None, true) => terminal::print_json(&store.runs()?),
        (None, false) => print_runs(&store.runs()?),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn state_name(state: JobState) -> String {
    format!("{state:?}").to_lowercase()
}

fn print_runs(runs: &[RunSummary]) -> io::Result<()> {
    let row = |RunSummary { run, points, evals, jobs, purge_reason, .. }: &RunSummary| {
        let standing = [
            Some(if run.official { "official" } else { "unofficial" }.to_owned()),
            run.append_only.then(|| "append-only".to_owned()),
            purge_reason.as_ref().map(|reason| format!("purged: {reason}")),
        ];
        vec![
            run.id.clone(),
            run.date.to_string(),
            run.name.clone().unwrap_or_default(),
            joined(standing.iter().flatten()),
            joined(jobs.iter().map(|(&state, count)| format!("{count} {}", state_name(state)))),
            points.to_string(),
            evals.to_string(),
        ]
    };
    show::table(&["run", "date", "name", "standing", "jobs", "points", "evals"], runs.iter().map(row), 5)
}

fn print_jobs(jobs: &[PlannedJob]) -> io::Result<()> {
    if jobs.is_empty() {
        return Ok(());
    }
    let row = |PlannedJob { job, points }: &PlannedJob| {
        let reason = job.reason.clone().unwrap_or_default();
        vec![job.name.clone(), job.hardware.clone(), state_name(job.state), joined(points), reason]
    };
    terminal::print("")?;
    show::table(&["job", "hardware", "state", "points", "reason"], jobs.iter().map(row), 5)
}

fn print_reliability(counts: &[JobCount]) -> io::Result<()> {
    let row = |count: &JobCount| {
        let rate = show::percent(count.success_rate());
        vec![count.hardware.clone(), count.succeeded.to_string(), count.total.to_string(), rate]
    };
    show::table(&["hardware", "succeeded", "jobs", "rate"], counts.iter().map(row), 1)
}
