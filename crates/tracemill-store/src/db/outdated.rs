//! The results that a resumed sweep no longer has. An ingest removes nothing, so the earlier figures of a point that has
//! changed and then failed would stay. They are purged instead.

use jiff::Timestamp;
use rusqlite::Connection;
use rustc_hash::FxHashSet;

use super::load::{rows, run_key};
use super::store::Store;
use crate::error::Result;
use crate::model::point::Id;

const REASON: &str = "its sweep was resumed, and no longer has this result";

impl Store {
    /// An ingest does this too. It is for a sweep that is not ingested again.
    pub fn purge_outdated(&mut self, sweep: &str, present: impl IntoIterator<Item = Id>) -> Result<()> {
        self.write(|db| purge(db, run_key(db, sweep)?, &present.into_iter().collect()))
    }
}

pub(super) fn purge(db: &Connection, run: i64, present: &FxHashSet<Id>) -> Result<()> {
    let sql = "SELECT id FROM points p JOIN segments s ON s.key = p.segment WHERE run = ?1
        UNION SELECT id FROM evals WHERE run = ?1
        EXCEPT SELECT item FROM purges WHERE run = ?1 AND restored_at IS NULL";
    for id in rows(db, sql, [run], |row| Ok(Id(row.get(0)?)))?.into_iter().filter(|id| !present.contains(id)) {
        let row = (run, id.0, REASON, Timestamp::now().to_string());
        db.execute("INSERT INTO purges VALUES (NULL, ?, NULL, ?, ?, ?, NULL, NULL)", row)?;
    }
    Ok(())
}

/// Ends those purges for the results that it has again.
pub(super) fn renew(db: &Connection, run: i64, present: &FxHashSet<Id>) -> Result<()> {
    let sql = "SELECT key, item FROM purges WHERE run = ? AND reason = ? AND item NOT NULL AND restored_at IS NULL";
    for (key, item) in rows(db, sql, (run, REASON), |row| Ok(<(i64, i64)>::try_from(row)?))? {
        if present.contains(&Id(item)) {
            db.execute("UPDATE purges SET restored_at = ? WHERE key = ?", (Timestamp::now().to_string(), key))?;
        }
    }
    Ok(())
}
