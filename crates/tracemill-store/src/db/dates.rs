//! The date of a run: that of its last attempt which is not purged, or the one that a user gave it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::Date;
use rusqlite::Connection;

use super::load::Loader;
use super::write::update_run;
use crate::batch::NewRun;
use crate::error::Result;
use crate::model::run::Run;

/// Adds the dates of the new attempts to those that are known. `given` replaces what their rows say.
pub(super) fn of_attempts(mut known: BTreeMap<u32, Date>, new: &NewRun, given: Option<Date>) -> BTreeMap<u32, Date> {
    for (&attempt, &date) in &new.attempt_dates {
        known.entry(attempt).or_insert(date);
    }
    known.extend(new.points.iter().filter_map(|point| Some((point.attempt, given?))));
    if known.len() > 1 { known } else { BTreeMap::new() }
}

/// Call it when an attempt has been purged or restored.
pub(super) fn follow_attempts(db: &Connection, key: i64) -> Result<()> {
    let mut loader = Loader::new(db)?;
    let run = Arc::unwrap_or_clone(loader.run(key)?);
    let last_live = run.attempt_dates.iter().rfind(|&(&attempt, _)| !loader.is_purged(key, Some(attempt), None));
    match last_live {
        Some((_, &date)) => update_run(db, key, &Run { date, ..run }),
        None => Ok(()),
    }
}

/// A date that a user gives to a run holds for its evals too.
pub(super) fn extend_to_evals(db: &Connection, key: i64) -> Result<()> {
    db.execute("UPDATE evals SET date = NULL WHERE run = ? AND date IS NOT NULL", [key])?;
    Ok(())
}
