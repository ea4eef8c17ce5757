//! Runs one try of a job, and records an outcome for each point that it gets to the end of.

mod collect;
mod conclude;
mod context;
mod foreign;
mod power;
mod script;
mod serve;
mod srtctl;

use std::path::Path;
use std::sync::atomic::AtomicBool;

use self::context::{Context, Halt};
use crate::Error;
use crate::attempt::Attempt;
use crate::job::Launch;
use crate::process::{self, Strays};
use crate::word::Slot;

/// Does the job in a try's folder. A failed point is an outcome, and no error.
pub fn work(folder: &Path, signalled: &AtomicBool) -> Result<(), Error> {
    let attempt = Attempt::open(folder)?;
    let mut context = Context::new(&attempt, signalled);
    context.set(Slot::Tracemill, std::env::current_exe()?.display());
    context.set(Slot::Dir, attempt.folder.display());
    let _strays = matches!(attempt.job.launch, Launch::Server { .. } | Launch::Script { .. }).then(Strays::adopt);
    let ended = match &attempt.job.launch {
        Launch::Running { url } => serve::running(&mut context, url),
        Launch::Server { command, health } => serve::own(&mut context, command, health),
        Launch::Script { command } => script::run(&mut context, command),
        Launch::Srtctl { command, .. } => srtctl::run(&context, command),
    };
    if let Err(Halt::Failed(failure)) = ended
        && let Ok(failure) = context.confirm(failure)
    {
        context.fail_the_rest(&failure)?;
    }
    Ok(())
}
