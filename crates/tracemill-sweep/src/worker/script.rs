//! Runs an InferenceX script.
//!
//! Such a script leaves `server.log`, `gpu_metrics.csv` and lm-eval's files where it runs, under names that are the
//! same for every job. So each runs in a folder of its own, which shows the catalog through links.

use std::io;
use std::path::Path;

use super::context::{Context, Halt};
use super::foreign;
use crate::failure::{Cause, Failure};
use crate::files;
use crate::job::Job;
use crate::word::Word;

/// How the names of a script's files start. A link by such a name would let it write into the catalog.
const OUTPUTS: [&str; 6] = ["server.log", "gpu_metrics", "meta_env.json", "results", "samples_", "LOGS"];

pub(super) fn run(context: &mut Context, command: &[Word]) -> Result<(), Halt> {
    context.tick()?;
    context.choose_address("127.0.0.1")?;
    foreign::prepare(context)?;
    let (attempt, log) = (context.attempt, context.attempt.server_log());
    let workspace = attempt.folder.join(Job::WORKSPACE_FOLDER);
    furnish(&workspace, &attempt.job.workspace)?;
    let mut command = context.command(command);
    command.current_dir(&workspace);
    let end = context.wait(context.start(command, &log, &log)?, || Ok(())).and_then(|status| match status.success() {
        true => Ok(()),
        false => Err(Failure::new(Cause::LoadFailed, format!("the script ended with {status}")).into()),
    });
    clear(&workspace, &foreign::results(context))?;
    foreign::finish(context, end, None)
}

fn furnish(workspace: &Path, catalog: &Path) -> io::Result<()> {
    fs_err::create_dir_all(workspace)?;
    let mut inputs =
        files::entries(catalog).filter(|path| !OUTPUTS.iter().any(|name| files::name(path).starts_with(name)));
    inputs
        .try_for_each(|path| fs_err::os::unix::fs::symlink(&path, workspace.join(path.file_name().unwrap_or_default())))
}

/// Removes the links, and moves what the script has made to its results.
fn clear(workspace: &Path, results: &Path) -> io::Result<()> {
    // A script may have removed it.
    fs_err::create_dir_all(results)?;
    for path in files::entries(workspace) {
        let target = results.join(path.file_name().unwrap_or_default());
        if path.is_symlink() {
            fs_err::remove_file(&path)?;
        } else if target.exists() || std::fs::rename(&path, &target).is_err() {
            // A container's folders can belong to root.
            files::link_tree(&path, &target)?;
        }
    }
    Ok(())
}
