use std::path::PathBuf;
use std::process::ExitCode;

use tracemill_measure::{RecoverError, RunFile};

use crate::exit::{Failure, Outcome};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder of the run, or its run.journal
    dir: PathBuf,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

/// Exits with 0 when the files were rebuilt, whatever became of the run.
pub(crate) fn run(args: Args) -> Outcome {
    let report = tracemill_replay::agentic::recover(&args.dir).map_err(|error| match error {
        RecoverError::Unwritable(_) => Failure::of_run(error),
        _ => error.into(),
    })?;
    if args.json {
        let summary = fs_err::read(RunFile::SummaryJson.path(&report.dir, &report.info))?;
        terminal::print_json(&serde_json::from_slice::<serde_json::Value>(&summary)?)?;
    } else {
        terminal::summary::print(&report)?;
    }
    Ok(ExitCode::SUCCESS)
}
