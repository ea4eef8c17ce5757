//! Stores a batch in one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::Offset;
use rusqlite::Connection;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::latest::{Hidden, Watch};
use super::load::{Loader, find_run};
use super::store::Store;
use super::write::{Writer, Written, to_json, update_run};
use crate::batch::{Batch, IngestOptions, NewRun, Skipped};
use crate::error::{Error, Result};
use crate::model::deployment::Curve;
use crate::model::run::{Run, RunKind};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Ingested {
    pub runs: Vec<Run>,
    pub points: Tally,
    pub evals: Tally,
    /// By run or date, and chip.
    pub job_counts: Tally,
    pub listings: Tally,
    /// Points of the batch that a purge keeps out of sight.
    pub still_purged: usize,
    pub hidden: Vec<Hidden>,
    pub skipped: Vec<Skipped>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub added: usize,
    pub updated: usize,
    pub unchanged: usize,
}

impl Tally {
    pub fn total(&self) -> usize {
        self.added + self.updated + self.unchanged
    }

    fn count(&mut self, written: Written) {
        match written {
            Written::Added => self.added += 1,
            Written::Updated => self.updated += 1,
            Written::Unchanged => self.unchanged += 1,
        }
    }
}

impl Store {
    pub fn ingest(&mut self, batch: Batch) -> Result<Ingested> {
        self.ingest_if(batch, |_| true)
    }

    /// Shows `approve` what the batch does before anyone else can see it, and keeps it only if that returns true.
    pub fn ingest_if(&mut self, batch: Batch, approve: impl FnOnce(&Ingested) -> bool) -> Result<Ingested> {
        self.write_if(|db| ingest(db, batch), approve)
    }
}

fn ingest(db: &Connection, batch: Batch) -> Result<Ingested> {
    let Batch { skipped, notes, options, mut runs, job_counts, listings } = batch;
    let mut report = Ingested { skipped, notes, ..Ingested::default() };
    let mut loader = Loader::new(db)?;
    let mut headers = Vec::new();
    for new in &mut runs {
        let key = find_run(db, &new.id)?;
        let stored = key.map(|key| loader.run(key)).transpose()?;
        if stored.as_ref().is_some_and(|run| (run.kind == RunKind::Single) != (new.kind == RunKind::Single)) {
            return Err(Error::Refused(format!("the store has another kind of run as {}; choose another id", new.id)));
        }
        let run = header(new, stored.map(Arc::unwrap_or_clone), &options, &mut report.notes);
        let unlabelled = new.points.iter_mut().filter(|point| point.takes_labels);
        unlabelled.for_each(|point| point.measurement.label(&run.labels));
        headers.push((key, run));
    }
    let touched: FxHashSet<Curve> =
        runs.iter().flat_map(|run| &run.points).map(|point| point.measurement.curve()).collect();
    let curves = loader.curves()?.into_iter().filter(|(_, curve)| touched.contains(curve));
    let watch = Watch::new(&mut loader, curves.map(|(key, _)| key))?;

    let mut writer = Writer::new(db)?;
    for (new, (key, run)) in runs.into_iter().zip(headers) {
        let key = match key {
            Some(key) => update_run(db, key, &run).map(|()| key)?,
            None => insert_run(db, &run)?,
        };
        for point in new.points {
            let id = point.measurement.id(&run.id, run.kind, point.attempt);
            report.still_purged += usize::from(loader.is_purged(key, Some(point.attempt), Some(id)));
            report.points.count(writer.point(key, id, point)?);
        }
        for eval in &new.evals {
            report.evals.count(writer.eval(key, eval.scores.id(&run.id), eval)?);
        }
        if !new.jobs.is_empty() {
            let sql = "INSERT INTO jobs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET json = ?2 WHERE json != ?2";
            db.execute(sql, (key, to_json(&new.jobs)))?;
        }
        for count in &new.job_counts {
            let counts = (count.succeeded, count.total);
            report.job_counts.count(put_job_count(db, ("job_counts", "run"), &key, &count.hardware, counts)?);
        }
        report.runs.push(run);
    }

    let mut by_day: BTreeMap<(String, String), (u64, u64)> = BTreeMap::new();
    for (date, count) in job_counts {
        let sums = by_day.entry((date.to_string(), count.hardware)).or_default();
        *sums = (sums.0 + count.succeeded, sums.1 + count.total);
    }
    for ((date, hardware), counts) in by_day {
        report.job_counts.count(put_job_count(db, ("published_job_counts", "date"), &date, &hardware, counts)?);
    }
    for listing in &listings {
        let added = db.prepare_cached("INSERT OR IGNORE INTO listings VALUES (?)")?.execute([to_json(listing)])?;
        report.listings.count(if added > 0 { Written::Added } else { Written::Unchanged });
    }
    report.hidden = watch.hidden(&mut Loader::new(db)?)?;
    Ok(report)
}

/// What a user has set or promoted outlasts a plain ingest of the same files.
fn header(new: &NewRun, stored: Option<Run>, options: &IngestOptions, notes: &mut Vec<String>) -> Run {
    let is_official = !(options.unofficial || new.unofficial);
    let day_of = |time: Timestamp| Offset::UTC.to_datetime(time).date();
    let mut run = stored.unwrap_or_else(|| Run {
        id: new.id.clone(),
        name: new.name.clone(),
        kind: new.kind,
        date: new.date.unwrap_or_else(|| day_of(new.started_at.unwrap_or_else(Timestamp::now))),
        started_at: new.started_at,
        official: is_official,
        append_only: new.append_only,
        url: None,
        commit: None,
        branch: None,
        changelog: Vec::new(),
        labels: new.labels.clone(),
    });
    match (run.official, is_official) {
        (true, false) if options.unofficial => {
            notes.push(format!("run {} is official, and stays so; `results promote --undo` changes that", run.id));
        }
        (false, true) => notes.push(format!("run {} is unofficial, and stays so until `results promote`", run.id)),
        _ => {}
    }
    run.name = options.name.clone().or(run.name).or_else(|| new.name.clone());
    run.date = options.date.unwrap_or(run.date);
    run.append_only = options.append_only.unwrap_or(run.append_only);
    run.url = run.url.or_else(|| new.url.clone());
    run.commit = new.commit.clone().or(run.commit);
    run.branch = new.branch.clone().or(run.branch);
    if new.points.iter().any(|point| point.takes_labels) {
        run.labels = options.labels.clone().or(run.labels);
    }
    for change in &new.changelog {
        if !run.changelog.contains(change) {
            run.changelog.push(change.clone());
        }
    }
    run
}

fn insert_run(db: &Connection, run: &Run) -> Result<i64> {
    // Runs of one day that have no start time follow the order of their ingests, or of upstream's rising ids.
    let number = run.id.parse::<i64>().ok();
    let in_order_of_ingest = (run.kind != RunKind::Published && number.is_none()).then(Timestamp::now);
    let time_us = run.started_at.or(in_order_of_ingest).map_or(0, Timestamp::as_microsecond);
    let row = (&run.id, run.official, run.date.to_string(), time_us, number.unwrap_or(0), to_json(run));
    Ok(db.prepare_cached("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, 0, ?)")?.insert(row)?)
}

fn put_job_count(
    db: &Connection,
    (table, owner_column): (&str, &str),
    owner: &dyn rusqlite::ToSql,
    hardware: &str,
    (succeeded, total): (u64, u64),
) -> Result<Written> {
    let row = (owner, hardware, succeeded.cast_signed(), total.cast_signed());
    if db.prepare_cached(&format!("INSERT OR IGNORE INTO {table} VALUES (?, ?, ?, ?)"))?.execute(row)? > 0 {
        return Ok(Written::Added);
    }
    let sql = format!(
        "UPDATE {table} SET succeeded = ?3, total = ?4
        WHERE {owner_column} = ?1 AND hardware = ?2 AND (succeeded, total) != (?3, ?4)"
    );
    Ok(if db.prepare_cached(&sql)?.execute(row)? > 0 { Written::Updated } else { Written::Unchanged })
}
