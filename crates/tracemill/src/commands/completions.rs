//! `tracemill completions`

use std::process::ExitCode;

use clap_complete::Shell;

use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "For bash, put this in ~/.bashrc:\n  source <(tracemill completions bash)")]
pub(crate) struct Args {
    /// The shell to complete for
    shell: Shell,
}

pub(crate) fn run(args: &Args, mut command: clap::Command) -> Outcome {
    // clap_complete would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "tracemill", &mut script);
    terminal::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
