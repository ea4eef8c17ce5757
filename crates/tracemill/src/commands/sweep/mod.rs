//! `tracemill sweep`.

mod curve;
mod run;
mod show;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use clap::{Args as _, FromArgMatches};
use tracemill_sweep::{Entry, Hook, Ledger, Plan, Settings, State};

use self::curve::CurveFlags;
use self::run::RunFlags;
use super::catalog::selection::{self, Planned, Selected};
use crate::exit::{Failure, Outcome};
use crate::signals::Interrupt;
use crate::terminal;

#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    override_usage = "tracemill sweep full-sweep|test-config|changes [OPTIONS]\n       \
        tracemill sweep --url URL --concurrency LIST [OPTIONS] [FLAGS OF profile]\n       \
        tracemill sweep --url URL --concurrency LIST --isl TOKENS --osl TOKENS [OPTIONS] [FLAGS OF bench]",
    after_help = "Exits with 1 if any point has not succeeded, and names each."
)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    curve: CurveFlags,
    #[command(flatten)]
    run: RunFlags,
    /// Everything from the first flag that is not the sweep's own.
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    rest: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Select(Box<selection::Command>),
    /// Show the state of each point of a sweep
    Status {
        /// The sweep's folder [default: the newest in sweeps/]
        dir: Option<PathBuf>,
    },
    /// Stop the jobs of a sweep whose process was killed
    Stop {
        /// The sweep's folder [default: the newest in sweeps/]
        dir: Option<PathBuf>,
    },
    /// Replay on srtctl's server, as a recipe's benchmark.command
    Point {
        /// Flags of `profile`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        flags: Vec<String>,
    },
    #[command(hide = true)]
    Worker { dir: PathBuf },
}

pub(crate) fn run(args: Args) -> Outcome {
    let Some(command) = args.command else {
        let (own, client_args) = curve::split(std::env::args_os().skip(2), &parser());
        let args = Args::from_arg_matches(&parser().try_get_matches_from(own).unwrap_or_else(|error| error.exit()))?;
        if args.run.executor.is_some() || args.run.agentx_fast {
            return Err(anyhow!("--executor and --agentx-fast are for a catalog; leave them out with --url").into());
        }
        let api_key = args.curve.api_key.clone();
        return run::run(args.curve.plan(client_args)?, &Settings::default(), Path::new(""), args.run, api_key);
    };
    if args.curve != CurveFlags::default() {
        return Err(anyhow!("--url and its flags are for a sweep without a catalog; leave them out here").into());
    }
    match command {
        Command::Select(flags) => {
            let Selected { catalog, folder, planned } = selection::select(*flags)?;
            let mut settings = Settings::of(&catalog)?;
            settings.executor = args.run.executor.unwrap_or(settings.executor);
            settings.agentx_fast = args.run.agentx_fast;
            let change = if let Planned::Change(change) = &planned { Some(change.metadata()) } else { None };
            run::run(
                Plan::of_catalog(&catalog, planned.points(), change, &settings)?,
                &settings,
                &folder,
                args.run,
                None,
            )
        }
        Command::Status { dir } => {
            let folder = run::named_or_newest(dir.or(args.run.output))?;
            let ledger = Ledger::read(&folder)?;
            let is_open = |entry: &Entry| matches!(entry.state, State::Pending | State::Running);
            if ledger.points.iter().any(is_open) && !tracemill_sweep::is_followed(&folder) {
                terminal::warn(
                    "no process runs this sweep; continue it with --resume, or end its jobs with `sweep stop`",
                );
            }
            show::status(&ledger, args.run.json)
        }
        Command::Stop { dir } => {
            show::status(&tracemill_sweep::stop(&run::named_or_newest(dir.or(args.run.output))?)?, args.run.json)
        }
        Command::Point { flags } => point(&flags),
        Command::Worker { dir } => {
            let interrupt = Interrupt::listen().map_err(Failure::of_run)?;
            tracemill_sweep::work(&dir, &interrupt.is_requested).map_err(Failure::of_run)?;
            Ok(interrupt.exit_code().unwrap_or(ExitCode::SUCCESS))
        }
    }
}

fn parser() -> clap::Command {
    Args::augment_args(clap::Command::new("tracemill sweep").no_binary_name(true)).arg_required_else_help(false)
}

fn point(flags: &[String]) -> Outcome {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let hook = Hook::new(&variables.collect::<Vec<_>>(), flags)?;
    let interrupt = Interrupt::listen().map_err(Failure::of_run)?;
    let failures = hook.run(&interrupt.is_requested).map_err(Failure::of_run)?;
    for (concurrency, failure) in &failures {
        terminal::note(&format!("error: concurrency {concurrency}: {}", failure.reason));
        failure.excerpt.iter().for_each(|line| terminal::note(&format!("    | {line}")));
    }
    Ok(interrupt.exit_code().unwrap_or(ExitCode::from(u8::from(!failures.is_empty()))))
}
