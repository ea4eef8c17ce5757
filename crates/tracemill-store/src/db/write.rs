//! Values to rows. A row that would not change is not written.

use std::io::Write;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use rusqlite::{Connection, OptionalExtension, params};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Map, Value};

use super::load::{Loader, rows};
use crate::batch::{NewEval, NewPoint};
use crate::detail::Detail;
use crate::error::Result;
use crate::model::deployment::{Curve, Deployment};
use crate::model::point::{Id, Measurement};
use crate::model::quality::Quality;
use crate::model::run::Run;

/// Only the server's log has this figure, and a row made again from the other files lacks it.
const KV_POOL: &str = "kv_cache_pool_tokens";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Written {
    Added,
    Updated,
    Unchanged,
}

pub(super) struct Writer<'a> {
    db: &'a Connection,
    loader: Loader<'a>,
    curves: FxHashMap<Curve, i64>,
    deployments: FxHashMap<Arc<Deployment>, i64>,
    metric_names: FxHashMap<Arc<[String]>, i64>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(db: &'a Connection) -> Result<Self> {
        let (curves, deployments, metric_names) = Default::default();
        Ok(Self { db, loader: Loader::new(db)?, curves, deployments, metric_names })
    }

    /// New labels, or a new recipe for a job of a sweep, change the id of a stored point. This gives it the new one, so
    /// that it does not stay beside its successor. `kept` are the ids that the run still has.
    pub(super) fn rename_predecessor(&mut self, run: i64, id: Id, new: &NewPoint, kept: &FxHashSet<Id>) -> Result<()> {
        if self.db.prepare_cached("SELECT 1 FROM points WHERE id = ?")?.exists([id.0])? {
            return Ok(());
        }
        let sql = "SELECT id, job FROM points p JOIN segments s ON s.key = p.segment
            WHERE run = ? AND attempt = ? AND concurrency = ?";
        let place = (run, new.attempt, new.measurement.concurrency);
        let candidates: Vec<(i64, Option<String>)> = rows(self.db, sql, place, |row| Ok(row.try_into()?))?;
        for (old, job) in candidates.into_iter().filter(|(old, _)| !kept.contains(&Id(*old))) {
            let is_relabelled = new.takes_labels
                && self.loader.point(Id(old))?.is_some_and(|stored| stored.has_same_requests(&new.measurement));
            if is_relabelled || (job.is_some() && job == new.job) {
                self.db.execute("UPDATE points SET id = ? WHERE id = ?", (id.0, old))?;
                self.db.execute("UPDATE purges SET item = ? WHERE item = ?", (id.0, old))?;
                break;
            }
        }
        Ok(())
    }

    pub(super) fn point(&mut self, run: i64, id: Id, mut new: NewPoint) -> Result<Written> {
        let mut detail = new.detail.take().map(|detail| pack(&detail));
        let sql = "SELECT key, job, provenance, detail FROM points JOIN point_pages ON point = key WHERE id = ?";
        type Page = (i64, Option<String>, String, Option<Vec<u8>>);
        let page: Option<Page> = self.db.prepare_cached(sql)?.query_row([id.0], |row| row.try_into()).optional()?;
        let Some((key, job, provenance, stored_detail)) = page else {
            self.put_point(None, run, id, &new, detail)?;
            return Ok(Written::Added);
        };
        let stored = self.loader.point(id)?.expect("its row was just read").measurement;
        let provenance: Map<String, Value> = serde_json::from_str(&provenance)?;
        // A point that was made from a run's files has all that they know.
        if !new.takes_labels && stored.has_same_requests(&new.measurement) {
            let mut merged = stored.clone();
            merged.absorb(new.measurement);
            new.measurement = merged;
            new.provenance = provenance.clone().into_iter().chain(new.provenance).collect();
            detail = detail.or_else(|| stored_detail.clone());
        } else if new.measurement.metrics.get(KV_POOL).is_none() {
            new.measurement.metrics = new.measurement.metrics.with(stored.metrics.get(KV_POOL).map(|n| (KV_POOL, n)));
        }
        if stored.has_same_requests(&new.measurement) {
            // The first source stays, so that the same row from a second file changes nothing.
            new.provenance.extend(provenance.get("source").map(|source| ("source".to_owned(), source.clone())));
        }
        new.job = new.job.or_else(|| job.clone());
        if (&new.measurement, &new.job, &new.provenance, &detail) == (&stored, &job, &provenance, &stored_detail) {
            return Ok(Written::Unchanged);
        }
        self.put_point(Some(key), run, id, &new, detail)?;
        Ok(Written::Updated)
    }

    fn put_point(&mut self, key: Option<i64>, run: i64, id: Id, new: &NewPoint, detail: Option<Vec<u8>>) -> Result<()> {
        let Measurement { deployment, concurrency, image, recipe_fingerprint, metrics, quality, .. } = &new.measurement;
        let curve = intern(self.db, "curves", &mut self.curves, &new.measurement.curve())?;
        let row = params![
            key,
            id.0,
            self.segment(curve, run, new.attempt)?,
            intern(self.db, "deployments", &mut self.deployments, deployment)?,
            concurrency,
            image,
            recipe_fingerprint,
            intern(self.db, "metric_names", &mut self.metric_names, &metrics.names)?,
            metrics.values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<u8>>(),
            (**quality != Quality::default()).then(|| to_json(quality)),
            detail.is_some(),
            new.job,
        ];
        let key =
            self.db.prepare_cached("REPLACE INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.insert(row)?;
        let page = (key, to_json(&new.provenance), detail);
        self.db.prepare_cached("REPLACE INTO point_pages VALUES (?, ?, ?)")?.execute(page)?;
        Ok(())
    }

    fn segment(&self, curve: i64, run: i64, attempt: u32) -> Result<i64> {
        let mut find =
            self.db.prepare_cached("SELECT key FROM segments WHERE curve = ? AND run = ? AND attempt = ?")?;
        if let Some(key) = find.query_row((curve, run, attempt), |row| row.get(0)).optional()? {
            return Ok(key);
        }
        let sql = "UPDATE runs SET last_attempt = ?2 WHERE key = ?1 AND last_attempt < ?2";
        self.db.prepare_cached(sql)?.execute((run, attempt))?;
        let sql =
            "INSERT INTO segments SELECT NULL, ?1, ?2, ?3, official, date, time_us, number FROM runs WHERE key = ?2";
        Ok(self.db.prepare_cached(sql)?.insert((curve, run, attempt))?)
    }

    /// Samples that are stored stay when the new row has none.
    pub(super) fn eval(&self, run: i64, id: Id, new: &NewEval) -> Result<Written> {
        let (date, json) = (new.date.map(|date| date.to_string()), to_json(&new.scores));
        let mut find = self.db.prepare_cached("SELECT key, json FROM evals WHERE id = ?")?;
        let (key, mut written) = match find.query_row([id.0], |row| <(i64, String)>::try_from(row)).optional()? {
            Some((key, stored)) if stored == json => (key, Written::Unchanged),
            Some((key, _)) => {
                self.db.execute("UPDATE evals SET date = ?, json = ? WHERE key = ?", (date, json, key))?;
                (key, Written::Updated)
            }
            None => {
                let mut insert = self.db.prepare_cached("INSERT INTO evals VALUES (NULL, ?, ?, ?, ?)")?;
                (insert.insert((id.0, run, date, json))?, Written::Added)
            }
        };
        let mut insert = self.db.prepare_cached("INSERT OR IGNORE INTO eval_samples VALUES (?, ?, ?, ?, ?, ?, ?)")?;
        for s in &new.samples {
            let added = insert.execute((key, s.doc_id, s.passed, &s.prompt, &s.target, &s.response, &s.answer))?;
            if added > 0 && written == Written::Unchanged {
                written = Written::Updated;
            }
        }
        Ok(written)
    }
}

/// Saves a run that is stored already.
pub(super) fn update_run(db: &Connection, key: i64, run: &Run) -> Result<()> {
    let sql = "UPDATE runs SET official = ?2, date = ?3, json = ?4, time_us = coalesce(?5, time_us)
        WHERE key = ?1 AND json != ?4";
    db.prepare_cached(sql)?.execute((key, run.official, run.date.to_string(), to_json(run), run.time_us()))?;
    Ok(())
}

fn intern<T>(db: &Connection, table: &str, known: &mut FxHashMap<T, i64>, value: &T) -> Result<i64>
where
    T: Serialize + Clone + Eq + std::hash::Hash,
{
    if let Some(&key) = known.get(value) {
        return Ok(key);
    }
    let json = to_json(value);
    let mut find = db.prepare_cached(&format!("SELECT key FROM {table} WHERE json = ?"))?;
    let key = match find.query_row([&json], |row| row.get(0)).optional()? {
        Some(key) => key,
        None => db.prepare_cached(&format!("INSERT INTO {table} VALUES (NULL, ?)"))?.insert([&json])?,
    };
    known.insert(value.clone(), key);
    Ok(key)
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("plain data goes into memory")
}

fn pack(detail: &Detail) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(to_json(detail).as_bytes()).and_then(|()| encoder.finish()).expect("it goes into memory")
}
