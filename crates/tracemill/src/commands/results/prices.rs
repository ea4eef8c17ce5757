use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tracemill_store::{Error, Prices, Store};

use super::show;
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Keep this table in the store, for everyone who reads it
    #[arg(long, value_name = "CSV")]
    set: Option<PathBuf>,
    /// Go back to the built-in table
    #[arg(long, conflicts_with = "set")]
    reset: bool,
    /// Print CSV, as --set takes it
    #[arg(long)]
    csv: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "csv")]
    json: bool,
}

pub(super) fn run(db: &Path, args: &Args) -> Outcome {
    if args.set.is_some() || args.reset {
        let prices = args.set.as_deref().map(Prices::read).transpose()?;
        Store::create(db)?.set_prices(prices.as_ref()).map_err(show::failure)?;
    }
    let prices = match Store::open_read_only(db) {
        Err(Error::NoStore(_)) => Prices::built_in(),
        store => store?.prices()?,
    };
    match (args.json, args.csv) {
        (true, _) => terminal::print_json(&prices),
        (_, true) => tracemill_store::write_csv_cells(&mut std::io::stdout().lock(), &prices.cells()),
        _ => terminal::print(&terminal::table(&prices.cells(), 2)),
    }?;
    Ok(ExitCode::SUCCESS)
}
