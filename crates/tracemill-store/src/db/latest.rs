//! Which points of a curve are its latest, and which a change would hide.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::civil::Date;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::load::{Loader, SEGMENTS, Segment};
use crate::error::Result;
use crate::model::deployment::{Curve, Deployment};
use crate::model::point::Point;
use crate::model::run::RunKind;

/// The place in the order of runs up to which they count: date, time, number, key.
pub(super) type Cutoff = (String, i64, i64, i64);

pub(super) fn end_of(date: Date) -> Cutoff {
    (date.to_string(), i64::MAX, i64::MAX, i64::MAX)
}

/// Lends `take` the live points of each official run of a curve, from the newest. Only those that it takes are read.
pub(super) fn with_official_runs<T>(
    loader: &mut Loader,
    curve: i64,
    (date, time, number, key): &Cutoff,
    take: impl FnOnce(&mut dyn Iterator<Item = Result<Vec<Point>>>) -> Result<T>,
) -> Result<T> {
    let sql = format!(
        "{SEGMENTS} WHERE s.curve = ? AND s.official = 1 AND (s.date, s.time_us, s.number, s.run) <= (?, ?, ?, ?)
        ORDER BY s.date DESC, s.time_us DESC, s.number DESC, s.run DESC"
    );
    let mut statement = loader.db.prepare_cached(&sql)?;
    let segments = statement.query_and_then((curve, date, time, number, key), Segment::of_row)?;
    take(&mut segments.map(|segment| live_points(loader, segment?)))
}

/// The points of a segment that can be latest ones.
fn live_points(loader: &mut Loader, segment: Segment) -> Result<Vec<Point>> {
    let mut points = if loader.counts(segment)? { loader.points(segment)? } else { Vec::new() };
    points.retain(|point| !point.purged);
    Ok(points)
}

pub(super) fn of_curve(loader: &mut Loader, curve: i64, cutoff: &Cutoff) -> Result<Vec<Point>> {
    with_official_runs(loader, curve, cutoff, |runs| resolve(runs))
}

/// Takes the live points of each run of a curve, newest first. The newest supplies all points. If it is append-only
/// it also inherits those of the run before, and so on, while all have one image; the newer point wins a clash.
/// All must come from one loader, whose equal deployments have one address.
pub(super) fn resolve(runs: impl Iterator<Item = Result<Vec<Point>>>) -> Result<Vec<Point>> {
    let mut latest: Vec<Point> = Vec::new();
    let mut images = BTreeSet::new();
    let mut taken = FxHashSet::default();
    for points in runs {
        let mut points = points?;
        let Some(append_only) = points.first().map(|point| point.run.append_only) else { continue };
        if latest.is_empty() && !append_only {
            return Ok(points);
        }
        // A single run that names no image fits any.
        let has_image = |point: &&Point| point.image.is_some() || point.run.kind != RunKind::Single;
        let is_bound = !images.is_empty();
        for point in points.iter().filter(has_image) {
            if !images.contains(&point.image) {
                images.insert(point.image.clone());
            }
        }
        if is_bound && images.len() > 1 {
            break;
        }
        points.retain(|point| {
            taken.insert((Arc::as_ptr(&point.deployment), point.concurrency, point.recipe_fingerprint.clone()))
        });
        latest.append(&mut points);
        if !append_only {
            break;
        }
    }
    Ok(latest)
}

/// Latest points of one curve that a run displaces without measuring them again.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Hidden {
    pub curve: Curve,
    pub points: Vec<Point>,
}

impl std::fmt::Display for Hidden {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut layouts: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
        for point in &self.points {
            layouts.entry(point.deployment.layout()).or_default().insert(point.concurrency);
        }
        let describe = |(layout, levels): (String, BTreeSet<u32>)| {
            format!("{layout} at conc {}", levels.iter().map(u32::to_string).collect::<Vec<_>>().join(", "))
        };
        write!(out, "{}: {}", self.curve, layouts.into_iter().map(describe).collect::<Vec<_>>().join("; "))
    }
}

/// Those of `before`, the points of one curve, that have no counterpart in `after`.
fn hidden<'a>(mut before: Vec<Point>, after: impl Iterator<Item = (&'a Deployment, u32)>) -> Option<Hidden> {
    let after: FxHashSet<_> = after.collect();
    before.retain(|point| !after.contains(&(&*point.deployment, point.concurrency)));
    Some(Hidden { curve: before.first()?.curve(), points: before })
}

/// The latest points of some curves, taken before a change.
pub(super) struct Watch(Vec<(i64, Vec<Point>)>);

impl Watch {
    pub(super) fn new(loader: &mut Loader, curves: impl IntoIterator<Item = i64>) -> Result<Self> {
        let latest = |curve| Ok((curve, of_curve(loader, curve, &end_of(Date::MAX))?));
        Ok(Self(curves.into_iter().map(latest).collect::<Result<_>>()?))
    }

    /// Takes a loader that was made after the change.
    pub(super) fn hidden(self, loader: &mut Loader) -> Result<Vec<Hidden>> {
        let mut all = Vec::new();
        for (curve, before) in self.0.into_iter().filter(|(_, before)| !before.is_empty()) {
            let after = of_curve(loader, curve, &end_of(Date::MAX))?;
            let after = after.iter().map(|point| (&*point.deployment, point.concurrency));
            let Some(mut hidden) = hidden(before, after) else { continue };
            hidden.points.retain(|point| !has_moved(loader, point));
            all.extend((!hidden.points.is_empty()).then_some(hidden));
        }
        all.sort_by(|a, b| a.curve.cmp(&b.curve));
        Ok(all)
    }
}

/// A point that was given new labels is elsewhere, and not hidden.
fn has_moved(loader: &mut Loader, point: &Point) -> bool {
    loader.point(point.id).is_ok_and(|now| now.is_none_or(|now| now.deployment != point.deployment))
}
