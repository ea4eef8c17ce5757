//! The purged results of a store. Rows that name no run get a new one when they come again among other rows, and must
//! not escape their purge that way.

use std::sync::Arc;

use rusqlite::Connection;
use rustc_hash::FxHashMap;

use super::evals;
use super::load::{Loader, SEGMENTS};
use crate::error::Result;
use crate::model::deployment::Deployment;
use crate::model::eval::{Eval, Scores};
use crate::model::point::{Id, Measurement, Point};
use crate::model::run::RunKind;

/// Each with the key of its run.
type InRuns<T> = Vec<(i64, T)>;

pub(super) struct Withdrawn {
    points: FxHashMap<(Arc<Deployment>, u32), InRuns<Point>>,
    /// These come again as an aggregate row, which knows their deployment.
    single_runs: InRuns<Point>,
    evals: InRuns<Eval>,
}

impl Withdrawn {
    pub(super) fn new(loader: &mut Loader) -> Result<Self> {
        let mut all =
            Self { points: FxHashMap::default(), single_runs: Vec::new(), evals: evals::stored(loader, true)? };
        let sql = format!("{SEGMENTS} WHERE s.run IN (SELECT run FROM purges WHERE restored_at IS NULL)");
        for segment in loader.segments(&sql, [])? {
            for point in loader.points(segment)?.into_iter().filter(|point| point.purged) {
                let list = match point.run.kind {
                    RunKind::Single => &mut all.single_runs,
                    _ => all.points.entry((point.deployment.clone(), point.concurrency)).or_default(),
                };
                list.push((segment.run, point));
            }
        }
        Ok(all)
    }

    /// Makes each purge of the same measurement cover this new point too.
    pub(super) fn extend_to(&self, db: &Connection, run: i64, id: Id, new: &Measurement) -> Result<()> {
        let alike = self.points.get(&(new.deployment.clone(), new.concurrency)).into_iter().flatten();
        let rows =
            alike.filter(|(_, old)| old.workload == new.workload && old.metrics.disagreement(&new.metrics).is_none());
        let sources =
            self.single_runs.iter().filter(|(_, old)| old.concurrency == new.concurrency && old.has_same_requests(new));
        rows.chain(sources).try_for_each(|(old_run, old)| follow(db, (run, id), (*old_run, old.attempt, old.id)))
    }

    pub(super) fn extend_to_eval(&self, db: &Connection, run: i64, id: Id, new: &Scores) -> Result<()> {
        let mut same = (self.evals.iter()).filter(|(_, old)| {
            old.scores.metrics.disagreement(&new.metrics).is_none() && old.scores.id("") == new.id("")
        });
        same.try_for_each(|(old_run, old)| follow(db, (run, id), (*old_run, old.scores.attempt, old.id)))
    }
}

fn follow(db: &Connection, (run, id): (i64, Id), (old_run, old_attempt, old_id): (i64, u32, Id)) -> Result<()> {
    let sql = "INSERT INTO purges SELECT NULL, ?1, NULL, ?2, reason, purged_at, NULL, key FROM purges
        WHERE run = ?3 AND restored_at IS NULL AND coalesce(attempt, ?4) = ?4 AND coalesce(item, ?5) = ?5";
    db.prepare_cached(sql)?.execute((run, id.0, old_run, old_attempt, old_id.0))?;
    Ok(())
}
