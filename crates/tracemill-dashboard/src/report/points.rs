//! The points of a report, each with the days on which it was a latest one. The rule for that stays in the store.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::civil::Date;
use serde::Serialize;
use serde_json::{Map, Value};
use tracemill_store::{Filter, Id, Point, Query, Result, Run, Scope, Series, Store};

use super::budget::Budget;

#[derive(Serialize)]
pub(super) struct Held {
    pub(super) point: Point,
    provenance: Map<String, Value>,
    /// The last of the report's days on which it was a latest point. The first is its own date.
    pub(super) latest_until: Option<Date>,
}

pub(super) struct Selection {
    /// In the order of the store's answers, which breaks ties.
    pub(super) points: Vec<Held>,
    /// The days whose latest points are all held, from the newest.
    pub(super) dates: Vec<Date>,
    /// The runs whose points are all held.
    pub(super) by_run: BTreeMap<String, Vec<Id>>,
    pub(super) notes: Vec<String>,
}

struct Collector<'a> {
    store: &'a Store,
    filter: &'a Filter,
    budget: Budget,
    held: HashMap<Id, Held>,
}

/// Takes the latest points, then unofficial runs, then earlier days, then what else official runs measured, each from
/// the newest and for as long as there is room.
pub(super) fn select(store: &Store, filter: &Filter, runs: &[&Run], budget: Budget) -> Result<Selection> {
    let mut collector = Collector { store, filter, budget, held: HashMap::new() };
    let days: BTreeSet<Date> = runs.iter().filter(|run| run.official).map(|run| run.date).collect();
    let (mut dates, mut by_run, mut notes) = (Vec::new(), BTreeMap::new(), Vec::new());
    if let Some(&newest) = days.last() {
        notes.extend(collector.add_latest(newest)?);
        dates.push(newest);
    }
    let unofficial = collector.add_runs(runs.iter().filter(|run| !run.official), &mut by_run)?;
    for &day in days.iter().rev().skip(1) {
        if !collector.hold(collector.load(Scope::AsOf(day))?, Some(day))? {
            notes.push(format!("History up to {day} is missing."));
            break;
        }
        dates.push(day);
    }
    let left_out = unofficial + collector.add_runs(runs.iter().filter(|run| run.official), &mut by_run)?;
    if left_out > 0 {
        notes.push(format!("Runs that cannot be shown on their own: {left_out}."));
    }
    let mut points: Vec<Held> = collector.held.into_values().collect();
    points.sort_by_cached_key(|Held { point, .. }| {
        (point.curve(), point.deployment.clone(), point.concurrency, point.id)
    });
    Ok(Selection { points, dates, by_run, notes })
}

impl Collector<'_> {
    fn load(&self, scope: Scope) -> Result<Vec<Point>> {
        self.store.points(&Query { scope, overlay: Vec::new(), filter: self.filter.clone() })
    }

    /// Holds whole series, since a part of one would give a wrong frontier. Returns a note if not all fit.
    fn add_latest(&mut self, day: Date) -> Result<Option<String>> {
        let mut by_series: BTreeMap<Series, Vec<Point>> = BTreeMap::new();
        for point in self.load(Scope::AsOf(day))? {
            by_series.entry(Series::of(&point)).or_default().push(point);
        }
        let count = by_series.len();
        for (held, (series, points)) in by_series.into_iter().enumerate() {
            if !self.hold(points, Some(day))? {
                return Ok(Some(format!(
                    "It has only {held} of {count} series, and ends within {} {}; narrow it with --model or \
                    --workload, or serve the store.",
                    series.model, series.workload
                )));
            }
        }
        Ok(None)
    }

    /// Holds all of these points or, if they do not fit, none.
    fn hold(&mut self, points: Vec<Point>, latest_until: Option<Date>) -> Result<bool> {
        let (mut new, mut budget) = (Vec::new(), Budget(self.budget.0));
        for point in points.into_iter().filter(|point| !self.held.contains_key(&point.id)) {
            let held = Held { provenance: self.store.provenance(point.id)?, point, latest_until };
            if !budget.admits(&held) {
                return Ok(false);
            }
            new.push((held.point.id, held));
        }
        self.budget = budget;
        self.held.extend(new);
        Ok(true)
    }

    /// Returns how many were left out.
    fn add_runs<'r>(
        &mut self,
        mut runs: impl Iterator<Item = &'r &'r Run>,
        by_run: &mut BTreeMap<String, Vec<Id>>,
    ) -> Result<usize> {
        while let Some(run) = runs.next() {
            let points = self.load(Scope::Runs(vec![run.id.clone()]))?;
            let ids = points.iter().map(|point| point.id).collect();
            if !self.hold(points, None)? {
                return Ok(1 + runs.count());
            }
            by_run.insert(run.id.clone(), ids);
        }
        Ok(0)
    }
}
