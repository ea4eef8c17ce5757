//! `tracemill retire`.

use tracemill_catalog::{Catalog, Retirement, ScenarioType};

use super::edit::EditArgs;
use super::location::LocationArgs;
use crate::exit::Outcome;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Config keys, or patterns with `*` and `?`
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Delete the entries, their archived copies, and the recipes and scripts that nothing else uses
    #[arg(long)]
    purge: bool,
    /// Retire only fixed-seq-len or only agentic-coding
    #[arg(long, value_name = "TYPE")]
    scenario_type: Option<ScenarioType>,
    /// Why, for the changelog and the archive
    #[arg(short = 'm', long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
    /// The middle of the archive's file name [default: the model prefix]
    #[arg(long, value_name = "NAME", conflicts_with = "purge")]
    subject: Option<String>,
    /// The pull request's number [default: a placeholder]
    #[arg(long, value_name = "N")]
    pr: Option<u64>,
    #[command(flatten)]
    edit: EditArgs,
    #[command(flatten)]
    location: LocationArgs,
}

pub(super) fn run(args: Args) -> Outcome {
    let retirement = Retirement {
        keys: args.keys,
        scenario_type: args.scenario_type,
        purge: args.purge,
        reason: args.reason,
        subject: args.subject,
        pr: args.pr,
        date: jiff::ZonedDateTime::now().date().to_string(),
    };
    args.edit.finish(&Catalog::open(&args.location.location())?.retire(&retirement)?)
}
