//! The flags that select points, which `plan` and `sweep` share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tracemill_catalog::{
    Catalog, ChangeOptions, ChangePlan, Error, Evals, Fault, Filter, Lengths, Location, Matrix, Point, ScenarioType,
    Selection,
};

use super::location::LocationArgs;
use crate::terminal;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Every entry, or those with certain fields
    FullSweep(FullSweep),
    /// Entries by key
    TestConfig(TestConfig),
    /// What a change's new changelog entries ask for
    Changes(Changes),
}

#[derive(clap::Args)]
#[command(allow_negative_numbers = true, next_help_heading = "Entries")]
pub(crate) struct FullSweep {
    /// Keep keys that start with one of these
    #[arg(long, num_args = 1.., value_name = "PREFIX")]
    model_prefix: Vec<String>,
    /// Keep entries with one of these precisions
    #[arg(long, num_args = 1..)]
    precision: Vec<String>,
    /// Keep entries with one of these frameworks
    #[arg(long, num_args = 1..)]
    framework: Vec<String>,
    /// Keep entries with one of these runner labels
    #[arg(long, num_args = 1.., value_name = "LABEL")]
    runner_type: Vec<String>,
    /// Keep single-node entries
    #[arg(long)]
    single_node: bool,
    /// Keep multi-node entries
    #[arg(long)]
    multi_node: bool,
    /// Multiply concurrency ranges by this
    #[arg(long, value_name = "N", default_value_t = Filter::default().step, help_heading = "Points")]
    step_size: u32,
    /// Drop lower concurrencies
    #[arg(long, value_name = "N", help_heading = "Points")]
    min_conc: Option<i64>,
    /// Drop higher concurrencies; a fixed-length item that has no others runs at this one
    #[arg(long, value_name = "N", help_heading = "Points")]
    max_conc: Option<i64>,
    /// Skip single-node fixed-length items with a larger `tp`
    #[arg(long, value_name = "N", help_heading = "Points")]
    max_tp: Option<i64>,
    /// Lower `ep` to this in single-node fixed-length items
    #[arg(long, value_name = "N", help_heading = "Points")]
    max_ep: Option<i64>,
    #[command(flatten)]
    matrix: MatrixArgs,
}

#[derive(clap::Args)]
pub(crate) struct TestConfig {
    /// Keys, or patterns with `*` and `?`
    #[arg(long, num_args = 1.., value_name = "KEY", required = true, help_heading = "Entries")]
    config_keys: Vec<String>,
    /// Keep only these concurrencies
    #[arg(long, num_args = 1.., value_name = "N", help_heading = "Points")]
    conc: Vec<u32>,
    #[command(flatten)]
    matrix: MatrixArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Points")]
struct MatrixArgs {
    /// Keep these scenario types: fixed-seq-len, agentic-coding
    #[arg(long, num_args = 1.., value_name = "TYPE")]
    scenario_type: Vec<ScenarioType>,
    /// Of the fixed-length scenarios, keep these: 1k1k, 8k1k, or as in 2048_256
    #[arg(long, num_args = 1.., value_name = "LENGTHS")]
    seq_lens: Vec<Lengths>,
    /// Plan each node whose name contains this, in place of its label
    #[arg(long, value_name = "TEXT")]
    runner_node_filter: Option<String>,
    /// Mark no point for an eval
    #[arg(long, conflicts_with_all = ["evals_only", "all_evals"], help_heading = "Evals")]
    no_evals: bool,
    /// Plan only the evals
    #[arg(long, help_heading = "Evals")]
    evals_only: bool,
    /// Plan only evals, at every point that can have one
    #[arg(long, help_heading = "Evals")]
    all_evals: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Change")]
pub(crate) struct Changes {
    /// The revision before the change
    #[arg(long, value_name = "REV")]
    base_ref: String,
    /// The revision whose changelog is read [default: the working tree]
    #[arg(long, value_name = "REV")]
    head_ref: Option<String>,
    /// Keep only the lowest concurrency of each curve
    #[arg(long, help_heading = "Points")]
    trim_conc: bool,
    /// Plan only the evals
    #[arg(long, help_heading = "Evals")]
    evals_only: bool,
    /// Add an eval at every point that can have one
    #[arg(long, help_heading = "Evals")]
    all_evals: bool,
    #[command(flatten)]
    common: Common,
    /// The changelog [default: perf-changelog.yaml]
    #[arg(long, value_name = "FILE")]
    changelog_file: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Common {
    /// How many concurrencies of a multi-node agentic item share a server
    #[arg(long, value_name = "N", default_value_t = Filter::default().chunk_size, help_heading = "Points")]
    chunk_size: NonZeroUsize,
    #[command(flatten)]
    location: LocationArgs,
    /// The master files, in order [default: configs/*-master.yaml]
    #[arg(long, num_args = 1.., value_name = "FILE")]
    config_files: Vec<PathBuf>,
    /// The runner labels [default: configs/runners.yaml]
    #[arg(long, value_name = "FILE")]
    runner_config: Option<PathBuf>,
}

impl Common {
    fn location(self) -> Location {
        Location { config_files: self.config_files, runner_config: self.runner_config, ..self.location.location() }
    }
}

pub(crate) struct Selected {
    pub(crate) catalog: Catalog,
    /// The folder of `-C`.
    pub(crate) folder: PathBuf,
    pub(crate) planned: Planned,
}

pub(crate) enum Planned {
    Matrix(Matrix),
    Change(ChangePlan),
}

impl Planned {
    pub(crate) fn points(&self) -> &[Point] {
        match self {
            Self::Matrix(matrix) => &matrix.points,
            Self::Change(change) => &change.points,
        }
    }
}

/// Plans the points, and prints the warnings about them.
pub(crate) fn select(command: Command) -> Result<Selected, Error> {
    match command {
        Command::FullSweep(args) => {
            let selection = Selection::Matching {
                key_prefixes: args.model_prefix,
                precisions: args.precision,
                frameworks: args.framework,
                runners: args.runner_type,
                multinode: (args.single_node != args.multi_node).then_some(args.multi_node),
            };
            let filter = Filter {
                step: args.step_size,
                min_concurrency: args.min_conc,
                max_concurrency: args.max_conc,
                max_tp: args.max_tp,
                max_ep: args.max_ep,
                ..Filter::default()
            };
            matrix(&selection, filter, args.matrix)
        }
        Command::TestConfig(args) => matrix(
            &Selection::Keys(args.config_keys),
            Filter { concurrencies: args.conc, ..Filter::default() },
            args.matrix,
        ),
        Command::Changes(args) => changes(args),
    }
}

fn matrix(selection: &Selection, filter: Filter, args: MatrixArgs) -> Result<Selected, Error> {
    let evals = match args {
        MatrixArgs { no_evals: true, .. } => Evals::None,
        MatrixArgs { all_evals: true, .. } => Evals::All,
        MatrixArgs { evals_only: true, .. } => Evals::Only,
        _ => Evals::Some,
    };
    let chunk_size = args.common.chunk_size;
    let filter = Filter {
        scenario_types: args.scenario_type,
        lengths: args.seq_lens,
        node: args.runner_node_filter,
        chunk_size,
        ..filter
    };
    let location = args.common.location();
    let catalog = Catalog::open(&location)?;
    let matrix = catalog.plan(selection, &filter, evals)?;
    warn(&matrix.warnings);
    Ok(Selected { catalog, folder: location.folder, planned: Planned::Matrix(matrix) })
}

fn changes(args: Changes) -> Result<Selected, Error> {
    let chunk_size = args.common.chunk_size;
    let options =
        ChangeOptions { trim: args.trim_conc, all_evals: args.all_evals, evals_only: args.evals_only, chunk_size };
    let location = Location { changelog_file: args.changelog_file, ..args.common.location() };
    let catalog = Catalog::open(&location)?;
    let change = catalog.plan_changes(&args.base_ref, args.head_ref.as_deref(), options)?;
    warn(&change.warnings);
    Ok(Selected { catalog, folder: location.folder, planned: Planned::Change(change) })
}

fn warn(warnings: &[Fault]) {
    warnings.iter().for_each(|warning| terminal::warn(&warning.to_string()));
}
