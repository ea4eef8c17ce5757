//! Queries for points.

use flate2::read::GzDecoder;
use jiff::civil::Date;
use rusqlite::OptionalExtension;
use rustc_hash::FxHashSet;
use serde_json::{Map, Value};

use super::latest::{self, Cutoff, end_of};
use super::load::{Loader, SEGMENTS, json, rows, run_key};
use super::store::Store;
use crate::detail::Detail;
use crate::error::{Error, Result};
use crate::model::point::{Id, Point};
use crate::model::run::id_in_url;
use crate::query::{Filter, Query, Scope};

impl Store {
    /// Ordered by curve; within one, by run from the newest, then by deployment and concurrency. Overlays come last.
    pub fn points(&self, query: &Query) -> Result<Vec<Point>> {
        self.points_without(query, &[])
    }

    /// As if these runs had never been stored.
    pub fn points_without(&self, query: &Query, runs: &[String]) -> Result<Vec<Point>> {
        self.read(|db| {
            let (mut loader, filter) = (Loader::new(db)?, &query.filter);
            for run in runs {
                loader.leave_out(run_key(db, run)?);
            }
            let mut points = match &query.scope {
                Scope::Latest => latest_points(&mut loader, filter, &end_of(Date::MAX))?,
                Scope::AsOf(date) => latest_points(&mut loader, filter, &end_of(*date))?,
                Scope::AsOfRun(run) => {
                    let sql = "SELECT date, time_us, number, key FROM runs WHERE key = ?";
                    let cutoff = db.query_row(sql, [run_key(db, run)?], |row| row.try_into())?;
                    latest_points(&mut loader, filter, &cutoff)?
                }
                Scope::Runs(runs) => points_of_runs(&mut loader, filter, runs)?,
                Scope::All => stored_points(&mut loader, filter, false)?,
                Scope::Purged => stored_points(&mut loader, filter, true)?,
            };
            if !query.overlay.is_empty() {
                let shown: FxHashSet<Id> = points.iter().map(|point| point.id).collect();
                let overlay = points_of_runs(&mut loader, filter, &query.overlay)?;
                points.extend(overlay.into_iter().filter(|point| !shown.contains(&point.id)));
            }
            points.retain(|point| filter.allows_point(point));
            Ok(points)
        })
    }

    /// Finds any stored point, even a purged one.
    pub fn point(&self, id: Id) -> Result<Point> {
        self.read(|db| Loader::new(db)?.point(id)?.ok_or_else(|| Error::NoPoint(id.to_string())))
    }

    /// Where a point came from, and whatever else its sources said that is no figure.
    pub fn provenance(&self, id: Id) -> Result<Map<String, Value>> {
        let sql = "SELECT provenance FROM point_pages JOIN points ON key = point WHERE id = ?";
        self.read(|db| rows(db, sql, [id.0], |row| json(row, 0))?.pop().ok_or_else(|| Error::NoPoint(id.to_string())))
    }

    /// Present if the run's files were at hand when the point was ingested.
    pub fn detail(&self, id: Id) -> Result<Option<Detail>> {
        let sql = "SELECT detail FROM point_pages JOIN points ON key = point WHERE id = ?";
        let packed: Option<Option<Vec<u8>>> =
            self.read(|db| Ok(db.query_row(sql, [id.0], |row| row.get(0)).optional()?))?;
        let Some(packed) = packed.ok_or_else(|| Error::NoPoint(id.to_string()))? else { return Ok(None) };
        let text = std::io::read_to_string(GzDecoder::new(packed.as_slice()));
        Ok(Some(serde_json::from_str(&text.map_err(|error| Error::Database(error.to_string()))?)?))
    }
}

/// Calls `points` for each curve that the filter allows, in order.
fn by_curve(
    loader: &mut Loader,
    filter: &Filter,
    mut points: impl FnMut(&mut Loader, i64) -> Result<Vec<Point>>,
) -> Result<Vec<Point>> {
    let mut curves = loader.curves()?;
    curves.retain(|(_, curve)| filter.allows_curve(curve));
    curves.sort_by(|(_, a), (_, b)| a.cmp(b));
    let mut all = Vec::new();
    for (key, _) in curves {
        all.append(&mut points(loader, key)?);
    }
    Ok(all)
}

fn sorted(mut points: Vec<Point>) -> Vec<Point> {
    points.sort_unstable_by(|a, b| {
        let same = std::sync::Arc::ptr_eq(&a.deployment, &b.deployment);
        let deployment = if same { std::cmp::Ordering::Equal } else { a.deployment.cmp(&b.deployment) };
        deployment.then((a.concurrency, a.id).cmp(&(b.concurrency, b.id)))
    });
    points
}

fn latest_points(loader: &mut Loader, filter: &Filter, cutoff: &Cutoff) -> Result<Vec<Point>> {
    by_curve(loader, filter, |loader, curve| Ok(sorted(latest::of_curve(loader, curve, cutoff)?)))
}

fn stored_points(loader: &mut Loader, filter: &Filter, purged: bool) -> Result<Vec<Point>> {
    let sql = format!("{SEGMENTS} WHERE s.curve = ? ORDER BY r.date DESC, r.time_us DESC, r.id DESC, s.attempt DESC");
    by_curve(loader, filter, |loader, curve| {
        let mut points = Vec::new();
        for segment in loader.segments(&sql, [curve])? {
            points.extend(sorted(loader.points(segment)?).into_iter().filter(|point| point.purged == purged));
        }
        Ok(points)
    })
}

fn points_of_runs(loader: &mut Loader, filter: &Filter, runs: &[String]) -> Result<Vec<Point>> {
    let (mut segments, mut seen) = (Vec::new(), FxHashSet::default());
    for run in runs {
        let attempt = id_in_url(run).and_then(|(_, attempt)| attempt);
        for segment in loader.segments(&format!("{SEGMENTS} WHERE s.run = ?"), [run_key(loader.db, run)?])? {
            let curve = loader.curve_of(segment)?;
            let is_meant = attempt.map_or_else(|| loader.counts(segment), |meant| Ok(segment.attempt == meant))?;
            if is_meant && filter.allows_curve(&curve) && seen.insert(segment.key) {
                segments.push((curve, segment));
            }
        }
    }
    segments.sort_by(|(a, _), (b, _)| a.cmp(b));
    let mut points = Vec::new();
    for (_, segment) in segments {
        points.extend(sorted(loader.points(segment)?).into_iter().filter(|point| !point.purged));
    }
    Ok(points)
}
