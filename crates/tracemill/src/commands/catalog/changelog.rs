//! `tracemill changelog`.

use tracemill_catalog::{Catalog, Edit, Error, NewEntry, ScenarioType};

use super::edit::EditArgs;
use super::location::LocationArgs;
use crate::exit::Outcome;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Append an entry for the keys that the change touches
    Add(Add),
    /// Replace the placeholders of the new entries by the pull request's link
    Link {
        /// The pull request's number
        #[arg(value_name = "N")]
        pr: u64,
        #[command(flatten)]
        common: Common,
    },
    /// Take the main branch's changelog, and append this branch's entries again
    Resolve {
        /// Also link the entries to this pull request
        #[arg(long, value_name = "N")]
        pr: Option<u64>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
#[command(next_help_heading = "Entry")]
struct Add {
    /// The keys to name, or patterns with `*` [default: those touched since the base]
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    /// A line of the description; may be repeated
    #[arg(short = 'm', long, value_name = "TEXT", required = true, allow_hyphen_values = true)]
    description: Vec<String>,
    /// The pull request's number [default: a placeholder]
    #[arg(long, value_name = "N")]
    pr: Option<u64>,
    /// Sweep only fixed-seq-len or only agentic-coding [default: those touched]
    #[arg(long, value_name = "TYPE")]
    scenario_type: Vec<ScenarioType>,
    /// Sweep only the points that the change adds
    #[arg(long, conflicts_with_all = ["evals_only", "all_evals", "eval_min_prefill_ep"])]
    append_only: bool,
    /// Run the usual evals and no throughput
    #[arg(long)]
    evals_only: bool,
    /// Run every eval and no throughput
    #[arg(long)]
    all_evals: bool,
    /// Run no evals (later layout only)
    #[arg(long, conflicts_with_all = ["evals_only", "all_evals", "eval_min_prefill_ep"])]
    no_evals: bool,
    /// Skip multi-node evals whose prefill `ep` is lower
    #[arg(long, value_name = "N")]
    eval_min_prefill_ep: Option<u32>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// The branch that the change is for [default: the main branch]
    #[arg(long, value_name = "REV")]
    base_ref: Option<String>,
    #[command(flatten)]
    edit: EditArgs,
    #[command(flatten)]
    location: LocationArgs,
}

pub(super) fn run(args: Args) -> Outcome {
    match args.command {
        Command::Add(args) => {
            let entry = NewEntry {
                keys: args.keys,
                description: args.description,
                pr: args.pr,
                scenario_types: args.scenario_type,
                evals_only: args.evals_only,
                all_evals: args.all_evals,
                no_evals: args.no_evals,
                append_only: args.append_only,
                eval_min_prefill_ep: args.eval_min_prefill_ep,
            };
            args.common.run(|catalog, base_ref| catalog.add_to_changelog(base_ref, &entry))
        }
        Command::Link { pr, common } => common.run(|catalog, base_ref| catalog.link_changelog(pr, base_ref)),
        Command::Resolve { pr, common } => common.run(|catalog, base_ref| catalog.resolve_changelog(pr, base_ref)),
    }
}

impl Common {
    fn run(self, work_out: impl FnOnce(&Catalog, Option<&str>) -> Result<Edit, Error>) -> Outcome {
        let catalog = Catalog::open(&self.location.location())?;
        self.edit.finish(&work_out(&catalog, self.base_ref.as_deref())?)
    }
}
