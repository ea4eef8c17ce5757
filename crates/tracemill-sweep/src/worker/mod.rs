//! Runs one try of a job, and records an outcome for each point that it gets to the end of.

mod collect;
mod conclude;
mod context;
mod foreign;
mod power;
mod process;
mod serve;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use self::context::{Context, Halt};
use crate::Error;
use crate::attempt::Attempt;
use crate::job::Launch;
use crate::word::Slot;

/// Does the job in a try's folder. A failed point is an outcome, and no error.
pub fn work(folder: &Path, signalled: &AtomicBool) -> Result<(), Error> {
    let attempt = Attempt::open(folder)?;
    let mut context = Context { attempt: &attempt, slots: attempt.job.slots(), signalled, started: Instant::now() };
    context.set(Slot::Tracemill, std::env::current_exe()?.display());
    context.set(Slot::Dir, attempt.folder.display());
    let ended = context.tick().and_then(|()| match &attempt.job.launch {
        Launch::Running { url } => serve::running(&mut context, url),
        Launch::Server { command, health } => serve::own(&mut context, command, health),
        Launch::Script { command } => foreign::script(&context, command),
        Launch::Srtctl { command, .. } => foreign::srtctl(&context, command),
    });
    if let Err(Halt::Failed(failure)) = ended
        && let Ok(failure) = context.confirm(failure)
    {
        for point in attempt.job.points.iter().filter(|point| attempt.outcome(point).is_none()) {
            context.record(point, Err(failure.clone()))?;
        }
    }
    Ok(())
}
