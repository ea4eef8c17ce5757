//! What a finished sweep leaves: the collected rows, the store's run and the summary.

use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tracemill_store::{IngestOptions, Ingested, Labels, Query, Scope, Store};

use super::summary::{self, Row};
use crate::ledger::{Entry, Ledger, State};
use crate::{Error, files};

pub struct Results {
    folder: PathBuf,
    pub ledger: Ledger,
    labels: Labels,
}

impl Results {
    pub const SUMMARY_FILE: &str = "summary.md";

    pub(super) fn write(folder: &Path, ledger: Ledger, labels: Labels, change: Option<Value>) -> io::Result<Self> {
        let results = Self { folder: folder.to_owned(), ledger, labels };
        let points = &results.ledger.points;
        let succeeded = points.iter().filter(|entry| entry.state == State::Succeeded);
        let rows = succeeded.flat_map(|entry| &entry.paths).filter(|path| path.starts_with("bmk_"));
        let rows: Vec<Value> = rows.map(|path| files::read_json(&folder.join(path))).collect::<Result<_, _>>()?;
        results.collect("results_bmk/agg_bmk.json", Some(rows).filter(|rows| !rows.is_empty()))?;
        let evals: Vec<_> = points.iter().flat_map(|entry| results.eval_rows(entry)).collect();
        results.collect("eval_results_all/agg_eval_all.json", Some(evals).filter(|rows| !rows.is_empty()))?;
        results.collect("changelog-metadata/changelog_metadata.json", change)?;
        results.collect("run-stats/run_stats.json", Some(run_stats(points)))?;
        Ok(results)
    }

    fn collect(&self, path: &str, content: Option<impl Serialize>) -> io::Result<()> {
        let path = self.folder.join(path);
        content.map_or_else(|| files::remove(&path), |content| files::write_json(&path, &content))
    }

    fn eval_rows(&self, entry: &Entry) -> Vec<Map<String, Value>> {
        let folders = entry.paths.iter().filter(|_| entry.is_eval);
        folders.flat_map(|path| tracemill_store::collect_evals(&self.folder.join(path)).unwrap_or_default()).collect()
    }

    /// Adds the sweep to a store, unless it is incomplete and would hide published points. Returns whether it did.
    pub fn ingest(&self, store: &mut Store) -> Result<(Ingested, bool), Error> {
        let folder = std::slice::from_ref(&self.folder);
        let options = IngestOptions { labels: self.labels.clone(), ..IngestOptions::default() };
        let was_stored = store.sweep(&self.ledger.id).is_ok();
        let approve = |ingested: &Ingested| ingested.hidden.is_empty() || self.ledger.missing().next().is_none();
        let ingested = store.ingest_if(tracemill_store::read(folder, &options)?, approve)?;
        let is_stored = approve(&ingested);
        if was_stored && !is_stored {
            let (own, query) =
                (Store::of_files(folder, &options)?.0, Query::from(Scope::Runs(vec![self.ledger.id.clone()])));
            let (points, evals) = (own.points(&query)?, own.evals(&query)?);
            let present = points.iter().map(|point| point.id).chain(evals.iter().map(|eval| eval.id));
            store.purge_outdated(&self.ledger.id, present)?;
        }
        Ok((ingested, is_stored))
    }

    /// Writes the summary, with the figures that a store has of the sweep.
    pub fn summarise(&self, store: &Store) -> Result<Vec<Row>, Error> {
        let (planned, points) = match store.sweep(&self.ledger.id) {
            Ok(sweep) => (sweep.planned, store.points(&Scope::Runs(vec![self.ledger.id.clone()]).into())?),
            Err(_) => Default::default(),
        };
        let row = |entry: &Entry| {
            let mut ids =
                planned.iter().filter(|planned| planned.job.name == entry.name).flat_map(|planned| &planned.points);
            let point = ids.find_map(|id| points.iter().find(|point| point.id == *id));
            Row::new(entry, point.filter(|_| entry.state == State::Succeeded), &self.eval_rows(entry))
        };
        let rows: Vec<Row> = self.ledger.points.iter().map(row).collect();
        files::write_durable(&self.folder.join(Self::SUMMARY_FILE), summary::markdown(&self.ledger, &rows).as_bytes())?;
        Ok(rows)
    }
}

/// The successes and the tries on each chip.
fn run_stats(points: &[Entry]) -> Map<String, Value> {
    let mut counts = std::collections::BTreeMap::<String, (u32, u32)>::new();
    for entry in points {
        let (successes, tries) = counts.entry(tracemill_store::names::hardware(&entry.hardware)).or_default();
        *successes += u32::from(entry.state == State::Succeeded);
        *tries += entry.tries;
    }
    counts
        .into_iter()
        .map(|(chip, (successes, tries))| (chip, json!({"n_success": successes, "total": tries})))
        .collect()
}
