//! Submits a recipe with srtctl, and follows its Slurm job. The job outlives a worker that is killed, and the next
//! worker of the same try takes it over.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use super::context::{Context, Halt};
use super::foreign;
use crate::executor::Status;
use crate::executor::slurm::Watch;
use crate::failure::{Cause, Failure};
use crate::files;
use crate::job::Job;
use crate::word::Word;

const SUBMISSION_TIME_MAX: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_millis(50);

pub(super) fn run(context: &Context, command: &[Word]) -> Result<(), Halt> {
    let attempt = context.attempt;
    if !attempt.open_submission().exists() {
        context.tick()?;
        submit(context, command)?;
    }
    let ended = submitted(context).map_err(Halt::from).and_then(|(id, outputs)| {
        let end = follow(context, id);
        files::link_tree(&outputs.join("logs"), &foreign::results(context))?;
        foreign::finish(context, end, Some(id))
    });
    // Recorded here, so that no moment is left in which the job's end is known to nobody.
    if let Err(Halt::Failed(failure)) = &ended {
        context.fail_the_rest(failure)?;
    }
    files::remove(&attempt.open_submission())?;
    ended
}

/// A submission is not interrupted, since that could lose the job's id.
fn submit(context: &Context, command: &[Word]) -> Result<(), Failure> {
    let attempt = context.attempt;
    foreign::prepare(context)?;
    let recipe = attempt.job.recipe_file().unwrap_or_default();
    files::write_durable(&attempt.folder.join(Job::RECIPE_FILE), recipe.as_bytes())?;
    let mut process = context.start(context.command(command), &attempt.srtctl_answers(), &attempt.server_log())?;
    files::write_durable(&attempt.open_submission(), b"")?;
    process.wait_at_most(SUBMISSION_TIME_MAX);
    Ok(())
}

/// The job's id and folder.
fn submitted(context: &Context) -> Result<(u64, PathBuf), Failure> {
    let attempt = context.attempt;
    let printed = files::tail(&attempt.srtctl_answers(), 1 << 20);
    let mut answers = printed.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let answer = answers.find(Value::is_object).unwrap_or_default();
    let id = answer["slurm_job_id"].as_str().and_then(|id| id.trim().parse().ok());
    let Some((id, outputs)) = id.zip(answer["output_dir"].as_str()) else {
        let reason = format!("srtctl submitted no job: {}", answer["error"].as_str().unwrap_or("it gave no reason"));
        return Err(Failure::new(Cause::JobDied, reason).explained_by(&[attempt.server_log()]));
    };
    Ok((id, attempt.job.workspace.join(outputs)))
}

/// Returns once the job has ended, also if it has to be cancelled for that.
fn follow(context: &Context, id: u64) -> Result<(), Halt> {
    let (mut watch, mut halt) = (Watch::new(id), None);
    loop {
        match (watch.poll(), &halt) {
            (Status::Ended(failure), _) => return halt.or(failure.map(Halt::Failed)).map_or(Ok(()), Err),
            (_, Some(_)) => std::thread::sleep(PAUSE),
            (_, None) => halt = context.tick().err().inspect(|_| watch.cancel()),
        }
    }
}
