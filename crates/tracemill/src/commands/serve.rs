//! `tracemill serve`: the dashboard of a store.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use tracemill_dashboard::{Server, ServerOptions};
use tracemill_store::Prices;

use crate::exit::{Failure, Outcome};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The store, which is only read
    #[arg(long, env = "TRACEMILL_DB", default_value = "tracemill.db", value_name = "FILE")]
    db: PathBuf,
    /// A table of prices to use in place of the store's
    #[arg(long, value_name = "CSV")]
    prices: Option<PathBuf>,
    /// 0 takes a free one
    #[arg(long, default_value_t = 8050, help_heading = "Where to listen")]
    port: u16,
    /// Anyone who can reach this address can read the whole store
    #[arg(long, default_value = "127.0.0.1", help_heading = "Where to listen")]
    host: String,
    /// On loopback, also answer under these names, such as a proxy's
    #[arg(long, value_delimiter = ',', value_name = "NAME", help_heading = "Where to listen")]
    allow_host: Vec<String>,
}

pub(crate) fn run(Args { db, prices, port, host, allow_host }: Args) -> Outcome {
    let prices = prices.as_deref().map(Prices::read).transpose()?;
    let server = Server::new(ServerOptions { db, prices, allowed_hosts: allow_host })?;
    let listener = TcpListener::bind((host.as_str(), port))
        .with_context(|| format!("cannot listen on {host} port {port} (choose others with --host and --port)"))?;
    let address = listener.local_addr()?;
    if !address.ip().to_canonical().is_loopback() {
        terminal::warn("the dashboard has no login, so anyone who can reach this address can read the whole store");
    }
    terminal::print(&format!("http://{address}/"))?;
    terminal::note("serving the dashboard; stop it with Ctrl-C");
    server.run(listener).map_err(Failure::of_run)?;
    Ok(ExitCode::SUCCESS)
}
