//! The flags of `profile` and of `sim`'s engine, and the few that only a forecast has.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, FromArgMatches, value_parser};
use tracemill_forecast::{Deployment, Routing};
use tracemill_replay::agentic::Flags;
use tracemill_sim::Config;

use crate::commands::sim::{EngineArgs, Millis};

const MAX_WORKERS: i64 = 4096;
/// The groups of `profile`'s flags that shape the load, and the flags in them that do not.
const LOAD_HEADINGS: [&str; 3] = ["Traces", "Load", "Warmup"];
const NO_EFFECT: [&str; 4] = ["tokenizer", "tokenizer_revision", "event_loops", "failed_request_threshold"];

#[derive(clap::Args)]
#[command(after_long_help = "The other flags of `profile` are accepted, so that its command line can be reused.")]
pub(crate) struct Args {
    // First, since the other fields take their values out of the matches.
    #[command(flatten)]
    pub(super) given: Given,
    /// Estimate the speeds from a run of tracemill or the harness. Flags that are given win
    #[arg(long, value_name = "RUN_DIR")]
    pub(super) fit: Option<PathBuf>,
    /// Also write plots, as one HTML file that works offline
    #[arg(long, value_name = "FILE")]
    pub(super) report: Option<PathBuf>,
    /// Print every figure as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) replay: Replay,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(clap::Args)]
#[command(mut_args = for_forecast)]
pub(super) struct Replay {
    #[command(flatten)]
    flags: Flags,
}

impl std::ops::Deref for Replay {
    type Target = Flags;

    fn deref(&self) -> &Flags {
        &self.flags
    }
}

/// Leaves only the flags that shape the load in the help.
fn for_forecast(flag: Arg) -> Arg {
    let is_idle = flag.get_help_heading().is_some_and(|heading| !LOAD_HEADINGS.contains(&heading));
    match flag.get_id().as_str() {
        "concurrency" => flag
            .default_value("auto")
            .value_name("LIST")
            .help("Agent sessions at a time, separated by commas; auto searches for the peak"),
        "cache_bust" => flag.help_heading("Load"),
        id if is_idle || NO_EFFECT.contains(&id) => flag.hide(true),
        _ => flag,
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Deployment (each worker is one engine)")]
struct ClusterArgs {
    /// Engines that share the load, each with a cache of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MAX_WORKERS))]
    workers: u32,
    /// Whether streams or single requests take the workers in turn
    #[arg(long, value_name = "POLICY", default_value = Routing::Affinity.name(), value_parser = routing())]
    routing: Routing,
    /// The most tokens of prompt and output together
    #[arg(long, value_name = "TOKENS", default_value_t = Config::default().max_model_len)]
    #[arg(value_parser = value_parser!(u32).range(2..))]
    max_model_len: u32,
    /// What passes before a request reaches its worker
    #[arg(long, value_name = "MS", default_value = "0")]
    request_ms: Millis,
    /// What each million prompt tokens add to that, cached or not
    #[arg(long, value_name = "MS", default_value = "0")]
    tokenize_ms: Millis,
}

fn routing() -> impl TypedValueParser<Value = Routing> {
    let named = |name: String| Routing::ALL.into_iter().find(|routing| routing.name() == name).ok_or("unknown");
    PossibleValuesParser::new(Routing::ALL.map(Routing::name)).try_map(named)
}

impl Args {
    pub(super) fn deployment(&self) -> anyhow::Result<Deployment> {
        let ClusterArgs { workers, routing, max_model_len, request_ms, tokenize_ms } = self.cluster;
        Ok(Deployment {
            workers,
            routing,
            engine: self.engine.config()?,
            max_model_len,
            delay_per_request: request_ms.0,
            delay_per_million_tokens: tokenize_ms.0,
        })
    }
}

/// The flags that stand on the command line.
pub(super) struct Given(Vec<String>);

impl Given {
    pub(super) fn has(&self, flag: &str) -> bool {
        self.0.contains(&flag.replace('-', "_"))
    }
}

impl clap::Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ids = matches.ids().map(ToString::to_string);
        Ok(Self(ids.filter(|id| matches.value_source(id) == Some(ValueSource::CommandLine)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
