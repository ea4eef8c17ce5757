//! Jobs in which a script or a recipe starts the server and runs the load too.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::context::{Context, Halt};
use super::process::Guard;
use super::{collect, conclude};
use crate::executor::Status;
use crate::executor::slurm::Watch;
use crate::failure::{Cause, Failure};
use crate::files;
use crate::job::{Job, Measure};
use crate::word::Word;

const SUBMISSION_TIME_MAX: Duration = Duration::from_secs(600);
const CANCELLATION_TIME_MAX: Duration = Duration::from_secs(120);
const PAUSE: Duration = Duration::from_millis(50);

pub(super) fn script(context: &Context, command: &[Word]) -> Result<(), Halt> {
    prepare(context)?;
    let log = context.attempt.server_log();
    let status = context.wait(context.start(context.command(command), &log, &log)?, || Ok(()))?;
    let failure = Failure::new(Cause::LoadFailed, format!("the script ended with {status}"));
    finish(context, (!status.success()).then_some(failure))
}

pub(super) fn srtctl(context: &Context, command: &[Word]) -> Result<(), Halt> {
    prepare(context)?;
    let (id, outputs) = submit(context, command)?;
    let _guard = Guard::new(r#"scancel "$1""#, &id.to_string())?;
    let (mut watch, mut halted) = (Watch::new(id), None::<(Halt, Instant)>);
    let failure = loop {
        if let Status::Ended(failure) = watch.poll() {
            break failure;
        }
        match &halted {
            Some((_, since)) if since.elapsed() > CANCELLATION_TIME_MAX => break None,
            Some(_) => std::thread::sleep(PAUSE),
            None => halted = context.tick().err().inspect(|_| watch.cancel()).map(|halt| (halt, Instant::now())),
        }
    };
    files::link_tree(&outputs.join("logs"), &results(context))?;
    halted.map_or_else(|| finish(context, failure), |(halt, _)| Err(halt))
}

/// The job's id and folder. A submission is not interrupted, since that could lose the id.
fn submit(context: &Context, command: &[Word]) -> Result<(u64, PathBuf), Halt> {
    let attempt = context.attempt;
    files::write_durable(
        &attempt.folder.join(Job::RECIPE_FILE),
        attempt.job.recipe_file().unwrap_or_default().as_bytes(),
    )?;
    let (answers, started) = (attempt.folder.join("srtctl.jsonl"), Instant::now());
    let mut process = context.start(context.command(command), &answers, &attempt.server_log())?;
    while process.status().is_none() && started.elapsed() < SUBMISSION_TIME_MAX {
        std::thread::sleep(PAUSE);
    }
    let printed = files::tail(&answers, 1 << 20);
    let answer: Value = printed.lines().rev().find_map(|line| serde_json::from_str(line).ok()).unwrap_or_default();
    let id = answer["slurm_job_id"].as_str().and_then(|id| id.trim().parse().ok());
    let Some((id, outputs)) = id.zip(answer["output_dir"].as_str()) else {
        let reason = format!("srtctl submitted no job: {}", answer["error"].as_str().unwrap_or("it gave no reason"));
        return Err(Failure::new(Cause::JobDied, reason).explained_by(&[attempt.server_log()]).into());
    };
    Ok((id, attempt.job.workspace.join(outputs)))
}

fn results(context: &Context) -> PathBuf {
    context.attempt.folder.join("results")
}

/// A result of an earlier run under the same name must not pass for this one's.
fn prepare(context: &Context) -> std::io::Result<()> {
    fs_err::create_dir_all(results(context))?;
    take_from_workspace(context, context.attempt.folder.join("earlier"))
}

fn take_from_workspace(context: &Context, to: PathBuf) -> std::io::Result<()> {
    let job = &context.attempt.job;
    // An eval has the name of its throughput job, which may be running.
    let is_eval = job.points.iter().any(|point| matches!(point.measure, Measure::Eval { .. }));
    match job.variables.get("RESULT_FILENAME").filter(|_| !is_eval) {
        Some(stem) => collect::take_from_workspace(&job.workspace, &context.text(stem), &to),
        None => Ok(()),
    }
}

fn finish(context: &Context, failure: Option<Failure>) -> Result<(), Halt> {
    let (attempt, results) = (context.attempt, results(context));
    take_from_workspace(context, results.clone())?;
    let is_log = |path: &PathBuf| [".log", ".out"].iter().any(|ending| collect::name(path).ends_with(ending));
    let mut logs: Vec<PathBuf> = files::files_under(&results, 1).filter(is_log).collect();
    logs.sort_by_key(|log| !collect::name(log).starts_with("sweep_"));
    logs.insert(
        if logs.first().is_some_and(|log| collect::name(log).starts_with("sweep_")) { 1 } else { 0 },
        attempt.server_log(),
    );
    let failure = failure.map(|failure| context.confirm(failure.explained_by(&logs))).transpose()?;
    for point in &attempt.job.points {
        let result = match (collect::point(attempt, point, &results)?, &failure) {
            // A job that failed at its last concurrency has still measured the others.
            (true, Some(failure)) if attempt.job.points.len() == 1 => Err(failure.clone()),
            (true, _) => conclude::point(context, point)?,
            (false, Some(failure)) => Err(failure.clone()),
            (false, None) => {
                let reason = format!("the job ended without a result for concurrency {}", point.concurrency);
                Err(Failure::new(Cause::NoResult, reason).explained_by(&logs))
            }
        };
        context.record(point, result)?;
    }
    Ok(())
}
