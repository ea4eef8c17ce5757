//! Flags that several of the store's commands share.

use std::path::PathBuf;

use jiff::civil::Date;
use tracemill_store::{Filter, Prices, Pricing, Query, Scope, Store, Workload};

#[derive(clap::Args)]
#[command(next_help_heading = "Which results")]
pub(super) struct Selection {
    /// Every stored point, not only the latest
    #[arg(long, group = "scope")]
    all: bool,
    /// What was the latest on this date, or after this run
    #[arg(long, group = "scope", value_name = "DATE|RUN")]
    as_of: Option<String>,
    /// The points of these runs, official or not
    #[arg(long, group = "scope", value_delimiter = ',')]
    run: Vec<String>,
    /// Only what is purged
    #[arg(long, group = "scope")]
    purged: bool,
    /// Add the points of these runs
    #[arg(long, value_delimiter = ',', value_name = "RUN")]
    overlay: Vec<String>,
    #[command(flatten)]
    filter: FilterFlags,
}

impl Selection {
    pub(super) fn query(self) -> Query {
        let scope = match self.as_of {
            Some(when) => {
                when.parse::<Date>().ok().filter(|_| when.contains('-')).map_or(Scope::AsOfRun(when), Scope::AsOf)
            }
            None if self.all => Scope::All,
            None if self.purged => Scope::Purged,
            None if self.run.is_empty() => Scope::Latest,
            None => Scope::Runs(self.run),
        };
        Query { scope, overlay: self.overlay, filter: self.filter.into() }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (each takes a list with commas)")]
pub(super) struct FilterFlags {
    /// Such as dsr1
    #[arg(long, value_delimiter = ',')]
    model: Vec<String>,
    /// agentic, or lengths such as 8k1k or 1000_128
    #[arg(long, value_delimiter = ',')]
    workload: Vec<Workload>,
    /// Such as b200
    #[arg(long, value_delimiter = ',')]
    hardware: Vec<String>,
    /// Such as vllm
    #[arg(long, value_delimiter = ',')]
    framework: Vec<String>,
    /// Such as fp8
    #[arg(long, value_delimiter = ',')]
    precision: Vec<String>,
    /// Such as mtp or none
    #[arg(long, value_delimiter = ',')]
    spec_method: Vec<String>,
    /// Concurrencies
    #[arg(long, alias = "conc", value_delimiter = ',')]
    concurrency: Vec<u32>,
    /// Only simulated results, or only measured ones
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    simulated: Option<bool>,
    /// Leave out points that are invalid or client-bound
    #[arg(long)]
    only_sound: bool,
}

impl From<FilterFlags> for Filter {
    fn from(flags: FilterFlags) -> Self {
        Self {
            models: flags.model,
            workloads: flags.workload,
            hardware: flags.hardware,
            frameworks: flags.framework,
            precisions: flags.precision,
            spec_methods: flags.spec_method,
            concurrencies: flags.concurrency,
            simulated: flags.simulated,
            only_sound: flags.only_sound,
            ..Self::default()
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Prices")]
pub(super) struct PriceFlags {
    /// A table to use in place of the store's
    #[arg(long, value_name = "CSV")]
    prices: Option<PathBuf>,
    /// A column of the table [default: its first]
    #[arg(long)]
    tier: Option<String>,
}

impl PriceFlags {
    pub(super) fn pricing(&self, store: &Store, query: &Query) -> tracemill_store::Result<Pricing> {
        let date = if let Scope::AsOf(date) = query.scope { Some(date) } else { None };
        self.prices.as_deref().map_or_else(|| store.prices(), Prices::read)?.pricing(self.tier.as_deref(), date)
    }
}

/// Accepts `5` or `5%`.
pub(super) fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').parse::<f64>().ok().filter(|number| number.is_finite() && *number >= 0.0);
    number.map(|number| number / 100.0).ok_or_else(|| "give a percentage from 0 up".to_owned())
}

pub(super) fn positive(text: &str) -> Result<f64, String> {
    text.parse::<f64>().ok().filter(|number| number.is_finite() && *number > 0.0).ok_or("give a number above 0".into())
}
