//! The points of a report, each with the days on which it was a latest one. The rule for that stays in the store.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::civil::Date;
use serde::Serialize;
use serde_json::{Map, Value};
use tracemill_store::{Error, Filter, Id, Point, Query, Result, Run, Scope, Store};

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
    let megabytes = budget.0 / 1_000_000;
    let mut collector = Collector { store, filter, budget, held: HashMap::new() };
    let days: BTreeSet<Date> = runs.iter().filter(|run| run.official).map(|run| run.date).collect();
    let (mut dates, mut by_run, mut notes) = (Vec::new(), BTreeMap::new(), Vec::new());
    if let Some(&newest) = days.last() {
        collector.add(Scope::AsOf(newest))?.ok_or_else(|| {
            Error::Refused(format!(
                "the latest points alone exceed the {megabytes} MB that a report has for points; narrow it with \
                --model or --workload, or use `tracemill serve`"
            ))
        })?;
        dates.push(newest);
    }
    let unofficial = collector.add_runs(runs.iter().filter(|run| !run.official), &mut by_run)?;
    for &day in days.iter().rev().skip(1) {
        if collector.add(Scope::AsOf(day))?.is_none() {
            notes.push(format!("History ends after {day}."));
            break;
        }
        dates.push(day);
    }
    let left_out = unofficial + collector.add_runs(runs.iter().filter(|run| run.official), &mut by_run)?;
    if left_out > 0 {
        notes.push(format!("Points of the {left_out} oldest runs may be missing."));
    }
    let mut points: Vec<Held> = collector.held.into_values().collect();
    points.sort_by_cached_key(|Held { point, .. }| {
        (point.curve(), point.deployment.clone(), point.concurrency, point.id)
    });
    Ok(Selection { points, dates, by_run, notes })
}

impl Collector<'_> {
    /// Holds all points of a scope and returns their ids, or holds none of them.
    fn add(&mut self, scope: Scope) -> Result<Option<Vec<Id>>> {
        let latest_until = if let Scope::AsOf(day) = scope { Some(day) } else { None };
        let points = self.store.points(&Query { scope, overlay: Vec::new(), filter: self.filter.clone() })?;
        let ids = points.iter().map(|point| point.id).collect();
        let (mut new, mut budget) = (Vec::new(), Budget(self.budget.0));
        for point in points.into_iter().filter(|point| !self.held.contains_key(&point.id)) {
            let held = Held { provenance: self.store.provenance(point.id)?, point, latest_until };
            if !budget.admits(&held) {
                return Ok(None);
            }
            new.push((held.point.id, held));
        }
        self.budget = budget;
        self.held.extend(new);
        Ok(Some(ids))
    }

    /// Returns how many were left out.
    fn add_runs<'r>(
        &mut self,
        mut runs: impl Iterator<Item = &'r &'r Run>,
        by_run: &mut BTreeMap<String, Vec<Id>>,
    ) -> Result<usize> {
        while let Some(run) = runs.next() {
            let Some(ids) = self.add(Scope::Runs(vec![run.id.clone()]))? else { return Ok(1 + runs.count()) };
            by_run.insert(run.id.clone(), ids);
        }
        Ok(0)
    }
}
