//! `tracemill aggregate`: a run to an InferenceX result row.

mod flags;
mod headlines;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tracemill_aggregate::{Aggregate, settings};

use self::flags::Flags;
use self::headlines::headlines;
use crate::exit::{Failure, Outcome};
use crate::terminal::{self, Loading};

const ABOUT_VARIABLES: &str = "Each flag is also InferenceX's variable of the same name: --ep-size is EP_SIZE. \
    --failed-request-threshold and --required-server-metric-prefix take AIPERF_ in front.";

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    kind: Kind,
    /// Print the row instead of a table
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Kind {
    /// The row of a replay, by tracemill or by the AgentX harness
    #[command(after_help = ABOUT_VARIABLES)]
    Agentic {
        /// The run's folder, or its summary or records, in place of --result-dir
        dir: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags<flags::Agentic>,
    },
    /// The row of a fixed-length run, by tracemill or by benchmark_serving.py
    #[command(after_help = ABOUT_VARIABLES)]
    Fixed {
        /// The run's result; the row goes beside it, with agg_ before its name
        file: Option<PathBuf>,
        #[command(flatten)]
        flags: Flags<flags::Fixed>,
    },
}

pub(crate) fn run(args: Args) -> Outcome {
    let loading = Loading::new();
    let notify = |notice| loading.show(notice);
    let (aggregate, path) = match args.kind {
        Kind::Agentic { dir, flags } => {
            let (run, path) = settings::agentic(&flags.given, dir, &|name| std::env::var(name).ok())?;
            (tracemill_aggregate::agentic(&run, &notify)?, path)
        }
        Kind::Fixed { file, flags } => {
            let (run, path) = settings::fixed(&flags.given, file, &notify)?;
            (tracemill_aggregate::fixed(&run)?, path)
        }
    };
    loading.finish();
    aggregate.check_destination(&path)?;
    report(&aggregate, &path, args.json)
}

fn report(aggregate: &Aggregate, path: &Path, as_json: bool) -> Outcome {
    let unsaved = aggregate.write(path).map_err(Failure::of_run)?;
    aggregate.warnings.iter().chain(&unsaved).for_each(|warning| terminal::warn(&warning.message));
    aggregate.failures.iter().for_each(|failure| terminal::note(&format!("error: {}", failure.message)));
    terminal::note(&format!("wrote {}", path.display()));
    let printed =
        if as_json { terminal::print_json(&aggregate.row) } else { terminal::print(&headlines(&aggregate.row)) };
    // A reader that has gone away must not turn a failed run into a success.
    if !aggregate.failures.is_empty() {
        return Ok(ExitCode::FAILURE);
    }
    Ok(printed.map(|()| ExitCode::SUCCESS)?)
}
