//! Withdrawing results, and bringing them back. Nothing is deleted, so no later ingest can undo a purge.

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;

use super::dates;
use super::load::{find_run, parsed, rows, run_key};
use super::store::Store;
use crate::error::{Error, Result};
use crate::model::point::Id;
use crate::model::run::id_in_url;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Purge {
    pub run: String,
    pub attempt: Option<u32>,
    /// A point or an eval.
    pub item: Option<Id>,
    pub reason: String,
    pub purged_at: Timestamp,
    pub restored_at: Option<Timestamp>,
}

impl std::fmt::Display for Purge {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.item.iter().try_for_each(|item| write!(out, "{item} of "))?;
        self.attempt.iter().try_for_each(|attempt| write!(out, "attempt {attempt} of "))?;
        write!(out, "run {}", self.run)
    }
}

/// The run, and the attempt or the item in it.
type Target = (i64, Option<u32>, Option<i64>);

const IS_ACTIVE: &str = "p.run = ?1 AND attempt IS ?2 AND item IS ?3 AND restored_at IS NULL";

impl Store {
    /// Each target is a run, the URL of one of its attempts, or the id of a point or an eval. `attempt` narrows a run.
    pub fn purge(&mut self, targets: &[String], attempt: Option<u32>, reason: &str) -> Result<Vec<Purge>> {
        if reason.trim().is_empty() {
            return Err(Error::Refused("a purge needs a reason; say why the results are withdrawn".to_owned()));
        }
        let purge = |db: &Connection, reference: &String| {
            let target @ (run, attempt, item) = target(db, reference, attempt)?;
            if select(db, IS_ACTIVE, target)?.is_empty() {
                let row = (run, attempt, item, reason.trim(), Timestamp::now().to_string());
                db.execute("INSERT INTO purges VALUES (NULL, ?, ?, ?, ?, ?, NULL, NULL)", row)?;
                if attempt.is_some() {
                    dates::follow_attempts(db, run)?;
                }
            }
            Ok(select(db, IS_ACTIVE, target)?.remove(0))
        };
        self.write(|db| targets.iter().map(|reference| purge(db, reference)).collect())
    }

    /// Undoes the purges of exactly these targets.
    pub fn restore(&mut self, targets: &[String], attempt: Option<u32>) -> Result<Vec<Purge>> {
        let restore = |db: &Connection, reference: &String| {
            let target @ (run, attempt, item) = target(db, reference, attempt)?;
            let Some(purge) = select(db, IS_ACTIVE, target)?.pop() else {
                let others = select(db, "p.run = ? AND restored_at IS NULL", [run])?;
                let others: Vec<_> = others.iter().map(Purge::to_string).collect();
                return Err(Error::Refused(match others.is_empty() {
                    true => format!("{reference} is not purged"),
                    false => format!("{reference} was not purged as such; restore one of: {}", others.join(", ")),
                }));
            };
            let now = Timestamp::now();
            let sql = format!(
                "WITH RECURSIVE ending (key) AS (
                    SELECT key FROM purges p WHERE {IS_ACTIVE} UNION SELECT p.key FROM purges p JOIN ending e ON follows = e.key
                ) UPDATE purges SET restored_at = ?4 WHERE key IN ending AND restored_at IS NULL"
            );
            db.execute(&sql, (run, attempt, item, now.to_string()))?;
            dates::follow_attempts(db, run)?;
            Ok(Purge { restored_at: Some(now), ..purge })
        };
        self.write(|db| targets.iter().map(|reference| restore(db, reference)).collect())
    }

    /// All that were ever made, from the oldest.
    pub fn purges(&self) -> Result<Vec<Purge>> {
        self.read(|db| select(db, "true", []))
    }
}

fn select(db: &Connection, condition: &str, params: impl rusqlite::Params) -> Result<Vec<Purge>> {
    let sql = format!(
        "SELECT r.id, attempt, item, reason, purged_at, restored_at FROM purges p JOIN runs r ON r.key = p.run
        WHERE {condition} ORDER BY p.key"
    );
    rows(db, &sql, params, |row| {
        Ok(Purge {
            run: row.get(0)?,
            attempt: row.get(1)?,
            item: row.get::<_, Option<i64>>(2)?.map(Id),
            reason: row.get(3)?,
            purged_at: parsed(row, 4)?.unwrap_or_default(),
            restored_at: parsed(row, 5)?,
        })
    })
}

fn target(db: &Connection, reference: &str, attempt: Option<u32>) -> Result<Target> {
    if let Ok(id) = reference.parse::<Id>()
        && find_run(db, reference)?.is_none()
    {
        let sql = "SELECT run FROM points p JOIN segments s ON s.key = p.segment WHERE id = ?1
            UNION SELECT run FROM evals WHERE id = ?1";
        let run = db.query_row(sql, [id.0], |row| row.get(0)).optional()?;
        return Ok((run.ok_or_else(|| Error::NoPoint(reference.to_owned()))?, None, Some(id.0)));
    }
    let run = run_key(db, reference)?;
    let attempt = attempt.or_else(|| id_in_url(reference)?.1);
    let sql = "SELECT 1 FROM segments WHERE run = ?1 AND attempt = ?2
        UNION SELECT 1 FROM evals WHERE run = ?1 AND coalesce(json ->> 'attempt', 1) = ?2";
    if let Some(attempt) = attempt
        && !db.prepare(sql)?.exists((run, attempt))?
    {
        return Err(Error::Refused(format!("run {reference} has no results of attempt {attempt}")));
    }
    Ok((run, attempt, None))
}
