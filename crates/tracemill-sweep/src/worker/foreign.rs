//! The results of a job in which a script or a recipe has started the server and run the load too.

use std::path::PathBuf;

use super::context::{Context, Halt};
use super::{collect, conclude};
use crate::failure::{Cause, Failure};
use crate::files;
use crate::job::{Job, Launch, Measure};

pub(super) fn results(context: &Context) -> PathBuf {
    context.attempt.folder.join(Job::RESULTS_FOLDER)
}

/// A result of an earlier run under the same name must not pass for this one's.
pub(super) fn prepare(context: &Context) -> std::io::Result<()> {
    fs_err::create_dir_all(results(context))?;
    take_from_catalog(context, context.attempt.folder.join("earlier"))
}

fn take_from_catalog(context: &Context, to: PathBuf) -> std::io::Result<()> {
    let job = &context.attempt.job;
    // An eval has the name of its throughput job, which may be running.
    let is_eval = job.points.iter().any(|point| matches!(point.measure, Measure::Eval { .. }));
    match job.variables.get("RESULT_FILENAME").filter(|_| !is_eval) {
        Some(stem) => collect::take_from_workspace(&job.workspace, &context.text(stem), &to),
        None => Ok(()),
    }
}

/// The one that explains most comes first.
fn logs(context: &Context) -> Vec<PathBuf> {
    let is_log = |path: &PathBuf| [".log", ".out"].iter().any(|ending| files::name(path).ends_with(ending));
    let (orchestrators, others): (Vec<_>, Vec<_>) =
        files::files_under(&results(context), 1).filter(is_log).partition(|log| files::name(log).starts_with("sweep_"));
    [orchestrators, vec![context.attempt.server_log()], others].concat()
}

/// However the job has ended, the concurrencies that it measured to their end count.
pub(super) fn finish(context: &Context, end: Result<(), Halt>, slurm_job: Option<u64>) -> Result<(), Halt> {
    let (attempt, results) = (context.attempt, results(context));
    take_from_catalog(context, results.clone())?;
    let logs = logs(context);
    let end = match end {
        Err(Halt::Failed(failure)) => {
            Err(context.confirm(failure.explained_by(&logs)).map_or(Halt::Stopped, Halt::Failed))
        }
        other => other,
    };
    // With one concurrency, a script's own verdict can only be about that.
    let is_rejected = attempt.job.points.len() == 1
        && matches!(attempt.job.launch, Launch::Script { .. })
        && matches!(&end, Err(Halt::Failed(failure)) if failure.cause.is_symptom() || failure.cause == Cause::OutOfMemory);
    let stem = attempt.job.variables.get("RESULT_FILENAME").map(|stem| context.text(stem));
    for point in &attempt.job.points {
        let is_eval = matches!(point.measure, Measure::Eval { .. });
        let result = if collect::point(attempt, point, &results, stem.as_deref())? && (is_eval || !is_rejected) {
            conclude::point(context, point, slurm_job.map(|id| id.to_string()))
        } else {
            let reason = format!("the job ended without a result for concurrency {}", point.concurrency);
            Err(Failure::new(Cause::NoResult, reason).explained_by(&logs))
        };
        // The job's end explains the others. An interrupted load has requests that did not succeed, too.
        if end.is_ok() || result.as_ref().err().map_or(!is_rejected, |failure| failure.cause == Cause::BelowThreshold) {
            context.record(point, result)?;
        }
    }
    end
}
