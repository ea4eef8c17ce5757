//! Rows to values. What many points share is parsed once.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Params, Row};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::model::deployment::{Curve, Deployment};
use crate::model::metrics::Metrics;
use crate::model::point::{Id, Measurement, Point};
use crate::model::quality::Quality;
use crate::model::run::{Run, id_in};

/// The part of one curve that one attempt of a run measured.
#[derive(Debug, Clone, Copy)]
pub(super) struct Segment {
    pub(super) key: i64,
    curve: i64,
    pub(super) run: i64,
    pub(super) attempt: u32,
    last_attempt: u32,
}

impl Segment {
    pub(super) fn of_row(row: &Row) -> Result<Self> {
        let (key, curve, run, attempt, last_attempt) = row.try_into()?;
        Ok(Self { key, curve, run, attempt, last_attempt })
    }
}

/// Selects segments, as `s`, with their runs, as `r`.
pub(super) const SEGMENTS: &str =
    "SELECT s.key, s.curve, s.run, s.attempt, r.last_attempt FROM segments s JOIN runs r ON r.key = s.run";
const POINTS: &str = "SELECT id, deployment, concurrency, image, recipe_fingerprint, metric_names, metric_values,
    quality, has_detail FROM points";

/// Valid within one transaction, until that changes a run or a purge.
pub(super) struct Loader<'a> {
    pub(super) db: &'a Connection,
    runs: Shared<Run>,
    curves: Shared<Curve>,
    deployments: Shared<Deployment>,
    metric_names: Shared<[String]>,
    no_quality: Arc<Quality>,
    /// Each run with the attempt and the item, where the purge names one.
    purges: FxHashSet<(i64, Option<u32>, Option<i64>)>,
}

impl<'a> Loader<'a> {
    pub(super) fn new(db: &'a Connection) -> Result<Self> {
        let sql = "SELECT run, attempt, item FROM purges WHERE restored_at IS NULL";
        Ok(Self {
            db,
            runs: Shared::new("SELECT json FROM runs WHERE key = ?"),
            curves: Shared::new("SELECT json FROM curves WHERE key = ?"),
            deployments: Shared::new("SELECT json FROM deployments WHERE key = ?"),
            metric_names: Shared::new("SELECT json FROM metric_names WHERE key = ?"),
            no_quality: Arc::default(),
            purges: rows(db, sql, [], |row| Ok(row.try_into()?))?.into_iter().collect(),
        })
    }

    pub(super) fn run(&mut self, key: i64) -> Result<Arc<Run>> {
        self.runs.get(self.db, key)
    }

    pub(super) fn curve_of(&mut self, segment: Segment) -> Result<Arc<Curve>> {
        self.curves.get(self.db, segment.curve)
    }

    pub(super) fn curves(&self) -> Result<Vec<(i64, Curve)>> {
        rows(self.db, "SELECT key, json FROM curves", [], |row| Ok((row.get(0)?, json(row, 1)?)))
    }

    pub(super) fn segments(&self, sql: &str, params: impl Params) -> Result<Vec<Segment>> {
        rows(self.db, sql, params, Segment::of_row)
    }

    /// Whether a purge covers the run, or else this attempt or this item of it.
    pub(super) fn is_purged(&self, run: i64, attempt: Option<u32>, item: Option<Id>) -> bool {
        let covering = [(run, None, None), (run, attempt, None), (run, None, item.map(|id| id.0))];
        !self.purges.is_empty() && covering.iter().any(|purge| self.purges.contains(purge))
    }

    /// From now on, the run counts as purged for this loader.
    pub(super) fn leave_out(&mut self, run: i64) {
        self.purges.insert((run, None, None));
    }

    /// Only the highest attempt that is not purged counts.
    pub(super) fn counts(&self, segment: Segment) -> Result<bool> {
        let is_live = |attempt: u32| !self.is_purged(segment.run, Some(attempt), None);
        if segment.attempt == segment.last_attempt {
            return Ok(is_live(segment.attempt));
        }
        let sql = "SELECT DISTINCT attempt FROM segments WHERE run = ?";
        let attempts = rows(self.db, sql, [segment.run], |row| Ok(row.get::<_, u32>(0)?))?;
        Ok(attempts.into_iter().filter(|&attempt| is_live(attempt)).max() == Some(segment.attempt))
    }

    /// Purged points are among them.
    pub(super) fn points(&mut self, segment: Segment) -> Result<Vec<Point>> {
        let sql = format!("{POINTS} WHERE segment = ?");
        rows(self.db, &sql, [segment.key], |row| self.point_in(row, segment))
    }

    pub(super) fn point(&mut self, id: Id) -> Result<Option<Point>> {
        let sql = format!("{SEGMENTS} JOIN points p ON p.segment = s.key WHERE p.id = ?");
        let Some(segment) = self.segments(&sql, [id.0])?.pop() else { return Ok(None) };
        Ok(rows(self.db, &format!("{POINTS} WHERE id = ?"), [id.0], |row| self.point_in(row, segment))?.pop())
    }

    fn point_in(&mut self, row: &Row, segment: Segment) -> Result<Point> {
        let (id, curve) = (Id(row.get(0)?), self.curve_of(segment)?);
        let (doubles, _) = row.get_ref(6)?.as_blob().map_err(rusqlite::Error::from)?.as_chunks();
        let measurement = Measurement {
            deployment: self.deployments.get(self.db, row.get(1)?)?,
            workload: curve.workload,
            concurrency: row.get(2)?,
            simulated: curve.simulated,
            image: row.get(3)?,
            recipe_fingerprint: row.get(4)?,
            metrics: Metrics {
                names: self.metric_names.get(self.db, row.get(5)?)?,
                values: doubles.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect(),
            },
            quality: match row.get_ref(7)? {
                rusqlite::types::ValueRef::Null => Arc::clone(&self.no_quality),
                _ => json(row, 7)?,
            },
        };
        Ok(Point {
            id,
            run: self.run(segment.run)?,
            attempt: segment.attempt,
            purged: self.is_purged(segment.run, Some(segment.attempt), Some(id)),
            has_detail: row.get(8)?,
            measurement,
        })
    }
}

struct Shared<T: ?Sized> {
    sql: &'static str,
    parsed: FxHashMap<i64, Arc<T>>,
}

impl<T: ?Sized> Shared<T>
where
    Arc<T>: DeserializeOwned,
{
    fn new(sql: &'static str) -> Self {
        Self { sql, parsed: FxHashMap::default() }
    }

    fn get(&mut self, db: &Connection, key: i64) -> Result<Arc<T>> {
        if let Some(value) = self.parsed.get(&key) {
            return Ok(Arc::clone(value));
        }
        let text: String = db.prepare_cached(self.sql)?.query_row([key], |row| row.get(0))?;
        Ok(Arc::clone(self.parsed.entry(key).or_insert(serde_json::from_str(&text)?)))
    }
}

pub(super) fn rows<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    convert: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    db.prepare_cached(sql)?.query_and_then(params, convert)?.collect()
}

pub(super) fn json<T: DeserializeOwned>(row: &Row, column: usize) -> Result<T> {
    Ok(serde_json::from_str(row.get_ref(column)?.as_str().map_err(rusqlite::Error::from)?)?)
}

/// A date or a time, which is stored as text.
pub(super) fn parsed<T: std::str::FromStr<Err = jiff::Error>>(row: &Row, column: usize) -> Result<Option<T>> {
    let text: Option<String> = row.get(column)?;
    text.map(|text| text.parse()).transpose().map_err(|error: jiff::Error| Error::Database(error.to_string()))
}

pub(super) fn find_run(db: &Connection, id: &str) -> Result<Option<i64>> {
    Ok(db.prepare_cached("SELECT key FROM runs WHERE id = ?")?.query_row([id], |row| row.get(0)).optional()?)
}

pub(super) fn curves_of(db: &Connection, run: i64) -> Result<Vec<i64>> {
    rows(db, "SELECT DISTINCT curve FROM segments WHERE run = ?", [run], |row| Ok(row.get(0)?))
}

/// The run that a user means by an id, a URL, or a name that only one run has.
pub(super) fn run_key(db: &Connection, reference: &str) -> Result<i64> {
    if let Some(key) = find_run(db, id_in(reference))? {
        return Ok(key);
    }
    let sql = "SELECT key, id FROM runs WHERE json ->> 'name' = ?";
    let named: Vec<(i64, String)> = rows(db, sql, [reference], |row| Ok(row.try_into()?))?;
    match named.as_slice() {
        [] => Err(Error::NoRun(reference.to_owned())),
        [(key, _)] => Ok(*key),
        _ => {
            let ids: Vec<_> = named.into_iter().map(|(_, id)| id).collect();
            Err(Error::Refused(format!("several runs are named {reference:?}; give one of {}", ids.join(", "))))
        }
    }
}
