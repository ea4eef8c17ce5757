//! The dashboard as one file.

mod budget;
mod points;
mod snapshot;

use std::io;
use std::path::Path;

use tracemill_store::{Filter, Prices, Store};

use self::snapshot::{Limits, Snapshot};
use crate::{app, page};

#[derive(Debug, Clone, Default)]
pub struct ReportOptions {
    /// By default `tracemill report`.
    pub title: Option<String>,
    /// Which points and evals to hold.
    pub filter: Filter,
    /// In place of the store's.
    pub prices: Option<Prices>,
}

#[derive(Debug)]
pub struct Written {
    pub bytes: usize,
    pub points: usize,
    pub evals: usize,
    pub runs: usize,
    /// What was left out to bound the size. The page says the same.
    pub notes: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error(transparent)]
    Store(#[from] tracemill_store::Error),
    #[error("cannot write the report")]
    Write(#[from] io::Error),
}

/// Writes the views of a store as one HTML file that needs no network.
pub fn write_report(store: &Store, options: &ReportOptions, path: &Path) -> Result<Written, ReportError> {
    let prices = options.prices.clone().map_or_else(|| store.prices(), Ok)?;
    let snapshot = Snapshot::of(store, &options.filter, prices, Limits::DEFAULT)?;
    let html = page::page(options.title.as_deref().unwrap_or("tracemill report"), &snapshot, app::SCRIPTS);
    tracemill_measure::write_output(path, |out| out.write_all(html.as_bytes()))?;
    let Snapshot { points, evals, runs, notes, .. } = snapshot;
    Ok(Written { bytes: html.len(), points: points.len(), evals: evals.len(), runs: runs.len(), notes })
}
