//! Stores a batch in one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use rusqlite::{Connection, OptionalExtension};
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::latest::{Hidden, Watch, end_of, of_curve};
use super::load::{Loader, curves_of, find_run};
use super::store::Store;
use super::withdrawn::Withdrawn;
use super::write::{Writer, Written, to_json, update_run};
use super::{dates, outdated};
use crate::batch::{Batch, IngestOptions, NewRun, Skipped};
use crate::error::{Error, Result};
use crate::model::deployment::Curve;
use crate::model::point::Id;
use crate::model::run::{JobCount, Run, RunKind};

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
    /// Official points of the batch that are stored and are not latest, since their curve has a newer run.
    pub superseded: usize,
    /// Rows that say the same as another of the batch, and so are in no tally.
    pub repeats: usize,
    pub hidden: Vec<Hidden>,
    pub skipped: Vec<Skipped>,
    pub notes: Vec<String>,
}

impl Ingested {
    fn changed(&self) -> usize {
        [self.points, self.evals].iter().map(|tally| tally.added + tally.updated).sum()
    }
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
    let Batch { skipped, notes, repeats, options, runs: given_runs, job_counts, listings } = batch;
    let mut report = Ingested { skipped, notes, repeats, ..Ingested::default() };
    let mut loader = Loader::new(db)?;
    let (mut headers, mut runs) = (Vec::new(), Vec::new());
    for mut new in given_runs {
        let key = find_run(db, &new.id)?;
        let stored = key.map(|key| stored_run(&mut loader, key, &new)).transpose()?;
        if new.kind == RunKind::Sweep && stored.as_ref().is_some_and(|stored| stored.updated_at > new.updated_at) {
            let (id, results) = (&new.id, new.points.len() + new.evals.len());
            report.notes.push(format!("left out a copy of {id} with {results} results: the store has a later state"));
            continue;
        }
        let run = header(&new, stored, &options, &mut report.notes);
        let unlabelled = new.points.iter_mut().filter(|point| point.takes_labels);
        unlabelled.for_each(|point| point.measurement.label(&run.labels));
        headers.push((key, run));
        runs.push(new);
    }
    let touched: FxHashSet<Curve> =
        runs.iter().flat_map(|run| &run.points).map(|point| point.measurement.curve()).collect();
    let mut watched: FxHashSet<i64> = keys_of(db, &touched)?.into_iter().collect();
    // A new attempt or another date also moves the curves that the run has already.
    for key in headers.iter().filter_map(|(key, _)| *key) {
        watched.extend(curves_of(db, key)?);
    }
    let watch = Watch::new(&mut loader, watched)?;
    let withdrawn = runs.iter().any(|run| run.is_anonymous).then(|| Withdrawn::new(&mut loader)).transpose()?;

    let (mut writer, mut written, mut resumed) = (Writer::new(db)?, Vec::new(), Vec::new());
    for (new, (stored_key, run)) in runs.into_iter().zip(headers) {
        let key = match stored_key {
            Some(key) => update_run(db, key, &run).map(|()| key)?,
            None => insert_run(db, &run)?,
        };
        let ids: Vec<Id> =
            new.points.iter().map(|point| point.measurement.id(&run.id, run.kind, point.attempt)).collect();
        let kept: FxHashSet<Id> =
            ids.iter().copied().chain(new.evals.iter().map(|eval| eval.scores.id(&run.id))).collect();
        let (is_resumed, changed_before) = (stored_key.is_some() && new.is_whole_sweep(), report.changed());
        for (point, id) in new.points.into_iter().zip(ids) {
            match (stored_key, &withdrawn) {
                (Some(_), _) if point.takes_labels || point.job.is_some() => {
                    writer.rename_predecessor(key, id, &point, &kept)?;
                }
                (None, Some(withdrawn)) if new.is_anonymous => withdrawn.extend_to(db, key, id, &point.measurement)?,
                _ => {}
            }
            written.push((key, point.attempt, id, run.official));
            report.points.count(writer.point(key, id, point)?);
        }
        for eval in &new.evals {
            let id = eval.scores.id(&run.id);
            if let (None, Some(withdrawn), true) = (stored_key, &withdrawn, new.is_anonymous) {
                withdrawn.extend_to_eval(db, key, id, &eval.scores)?;
            }
            report.evals.count(writer.eval(key, id, eval)?);
        }
        if options.unofficial && run.official && report.changed() > changed_before {
            return Err(Error::Refused(format!(
                "these unofficial results would change the official run {}; give them an id of their own with --run",
                run.id
            )));
        }
        if options.date.is_some() && !(options.unofficial && run.official) {
            dates::extend_to_evals(db, key)?;
        }
        if is_resumed {
            outdated::renew(db, key, &kept)?;
            resumed.push((key, kept));
        }
        if !new.jobs.is_empty() {
            let sql = "INSERT INTO jobs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET json = ?2 WHERE json != ?2";
            db.execute(sql, (key, to_json(&new.jobs)))?;
            // Its jobs may be on other chips now, after new labels or a prune.
            let chips: Vec<_> = new.job_counts.iter().map(|count| &count.hardware).collect();
            let sql = "DELETE FROM job_counts WHERE run = ? AND hardware NOT IN (SELECT value FROM json_each(?))";
            db.execute(sql, (key, to_json(&chips)))?;
        }
        for count in &new.job_counts {
            report.job_counts.count(put_job_count(db, ("job_counts", "run"), &key, count)?);
        }
        report.runs.push(run);
    }
    for (date, count) in &job_counts {
        report.job_counts.count(put_job_count(db, ("published_job_counts", "date"), &date.to_string(), count)?);
    }
    for listing in &listings {
        let added = db.prepare_cached("INSERT OR IGNORE INTO listings VALUES (?)")?.execute([to_json(listing)])?;
        report.listings.count(if added > 0 { Written::Added } else { Written::Unchanged });
    }

    let (mut loader, mut latest) = (Loader::new(db)?, FxHashSet::default());
    for curve in keys_of(db, &touched)? {
        latest.extend(of_curve(&mut loader, curve, &end_of(Date::MAX))?.iter().map(|point| point.id));
    }
    for (run, attempt, id, is_official) in written {
        let is_purged = loader.is_purged(run, Some(attempt), Some(id));
        report.still_purged += usize::from(is_purged);
        report.superseded += usize::from(is_official && !is_purged && !latest.contains(&id));
    }
    report.hidden = watch.hidden(&mut loader)?;
    resumed.iter().try_for_each(|(run, kept)| outdated::purge(db, *run, kept))?;
    Ok(report)
}

/// Of those that the store has.
fn keys_of(db: &Connection, curves: &FxHashSet<Curve>) -> Result<Vec<i64>> {
    let mut find = db.prepare_cached("SELECT key FROM curves WHERE json = ?")?;
    let keys =
        curves.iter().filter_map(|curve| find.query_row([to_json(curve)], |row| row.get(0)).optional().transpose());
    Ok(keys.collect::<Result<_, _>>()?)
}

/// A run has the date of its last attempt, in whatever order its rows arrive.
fn stored_run(loader: &mut Loader, key: i64, new: &NewRun) -> Result<Run> {
    let run = Arc::unwrap_or_clone(loader.run(key)?);
    if (run.kind == RunKind::Single) != (new.kind == RunKind::Single) {
        return Err(Error::Refused(format!("the store has another kind of run as {}; choose another id", new.id)));
    }
    let sql = "SELECT last_attempt FROM runs WHERE key = ?";
    let last_attempt: u32 = loader.db.prepare_cached(sql)?.query_row([key], |row| row.get(0))?;
    let newer_date = new.date.filter(|_| new.points.iter().any(|point| point.attempt > last_attempt));
    let mut attempt_dates = run.attempt_dates;
    if last_attempt > 0 {
        attempt_dates.entry(last_attempt).or_insert(run.date);
    }
    Ok(Run { date: newer_date.unwrap_or(run.date), attempt_dates, ..run })
}

/// What a user has set or promoted outlasts a plain ingest of the same files.
fn header(new: &NewRun, stored: Option<Run>, options: &IngestOptions, notes: &mut Vec<String>) -> Run {
    let is_official = !(options.unofficial || new.unofficial);
    let day_of = |time: Timestamp| Offset::UTC.to_datetime(time).date();
    let needs_a_time = new.started_at.is_none() && new.kind != RunKind::Published && new.id.parse::<i64>().is_err();
    let mut run = stored.unwrap_or_else(|| Run {
        id: new.id.clone(),
        name: new.name.clone(),
        kind: new.kind,
        date: new.date.unwrap_or_else(|| day_of(new.started_at.unwrap_or_else(Timestamp::now))),
        attempt_dates: BTreeMap::new(),
        started_at: new.started_at,
        ingested_at: new.ingested_at.or_else(|| needs_a_time.then(Timestamp::now)),
        updated_at: None,
        official: is_official,
        append_only: new.append_only,
        url: None,
        commit: None,
        branch: None,
        changelog: Vec::new(),
        labels: new.labels.clone(),
    });
    let is_protected = run.official && options.unofficial;
    run.attempt_dates = dates::of_attempts(run.attempt_dates, new, options.date.filter(|_| !is_protected));
    match (run.official, is_official) {
        _ if is_protected => {
            notes.push(format!("run {} is official, and stays so; `results promote --undo` changes that", run.id));
            return run;
        }
        (false, true) => notes.push(format!("run {} is unofficial, and stays so until `results promote`", run.id)),
        _ => {}
    }
    run.name = options.name.clone().or(run.name).or_else(|| new.name.clone());
    run.date = options.date.unwrap_or(run.date);
    run.started_at = run.started_at.or(new.started_at);
    run.updated_at = run.updated_at.max(new.updated_at);
    // Upstream's changelog, which says that a run is append-only, is an artifact of its own and can come later.
    let says_append_only = new.append_only && run.changelog.is_empty() && !new.changelog.is_empty();
    run.append_only = options.append_only.unwrap_or(run.append_only || says_append_only);
    run.url = run.url.or_else(|| new.url.clone());
    run.commit = new.commit.clone().or(run.commit);
    run.branch = new.branch.clone().or(run.branch);
    if new.points.iter().any(|point| point.takes_labels) {
        run.labels = options.labels.clone().or(run.labels).or(new.labels.clone());
    }
    for change in &new.changelog {
        if !run.changelog.contains(change) {
            run.changelog.push(change.clone());
        }
    }
    run
}

fn insert_run(db: &Connection, run: &Run) -> Result<i64> {
    let (time_us, number) = (run.time_us().unwrap_or(0), run.number().unwrap_or(0));
    let row = (&run.id, run.official, run.date.to_string(), time_us, number, to_json(run));
    Ok(db.prepare_cached("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, 0, ?)")?.insert(row)?)
}

fn put_job_count(
    db: &Connection,
    (table, owner_column): (&str, &str),
    owner: &dyn rusqlite::ToSql,
    JobCount { hardware, succeeded, total }: &JobCount,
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
