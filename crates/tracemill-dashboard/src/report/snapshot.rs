//! What a report holds of a store. `assets/offline` answers the page's queries from it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use tracemill_store::{
    Detail, Eval, Filter, Id, JobCount, Prices, Pricing, Query, Result, Run, RunSummary, Sample, SampleQuery, Scope,
    Store, Sweep,
};

use super::budget::Budget;
use super::points::{self, Held};
use crate::api::charts::{MAX_MARKS, MAX_STEPS};
use crate::api::overview::Overview;
use crate::api::records::job_counts;

/// The periods that the page offers, besides all time.
const RELIABILITY_DAYS: [u16; 4] = [3, 7, 30, 90];
/// Of each eval, the report holds its first samples and its first failed ones.
const SAMPLES_PER_EVAL: u32 = 50;

/// Bytes of JSON for each part.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    points: usize,
    details: usize,
    evals: usize,
    runs: usize,
}

impl Limits {
    pub(super) const DEFAULT: Self =
        Self { points: 24_000_000, details: 24_000_000, evals: 8_000_000, runs: 4_000_000 };
}

#[derive(Serialize)]
pub(super) struct Snapshot {
    written_at: Timestamp,
    pub(super) notes: Vec<String>,
    overview: Overview,
    max_marks: usize,
    max_steps: usize,
    /// For each tier: today's prices, and then those from each date of the table on, from the newest.
    pricings: Vec<(Option<Date>, Pricing)>,
    dates: Vec<Date>,
    pub(super) points: Vec<Held>,
    points_by_run: BTreeMap<String, Vec<Id>>,
    details: BTreeMap<Id, Detail>,
    pub(super) evals: Vec<Eval>,
    /// The first samples, and the first failed ones.
    samples: BTreeMap<Id, [Vec<Sample>; 2]>,
    pub(super) runs: Vec<Sweep>,
    /// Runs that have points here and no room above.
    other_runs: Vec<Run>,
    reliability: Vec<(Option<u16>, Vec<JobCount>)>,
}

impl Snapshot {
    pub(super) fn of(store: &Store, filter: &Filter, prices: Prices, limits: Limits) -> Result<Self> {
        let summaries = store.runs()?;
        let all_runs: Vec<&Run> = summaries.iter().map(|summary| &summary.run).collect();
        let points::Selection { points, dates, mut by_run, mut notes } =
            points::select(store, filter, &all_runs, Budget(limits.points))?;
        let details = details(store, &points, Budget(limits.details), &mut notes)?;
        let mut eval_budget = Budget(limits.evals);
        let evals = evals(store, filter, &summaries, &mut eval_budget, &mut notes)?;
        let samples = samples(store, &evals, eval_budget, &mut notes)?;

        // A narrowed report must not tell of runs that are about something else.
        let with_points: BTreeSet<&str> = points.iter().map(|held| held.point.run.id.as_str()).collect();
        let with_evals: BTreeSet<&str> = evals.iter().map(|eval| eval.run.as_str()).collect();
        let is_wanted = |run: &&Run| {
            *filter == Filter::default()
                || with_points.contains(run.id.as_str())
                || with_evals.contains(run.id.as_str())
        };
        let wanted: Vec<&Run> = all_runs.into_iter().filter(is_wanted).collect();
        let wanted_ids: BTreeSet<&String> = wanted.iter().map(|run| &run.id).collect();
        by_run.retain(|run, _| wanted_ids.contains(run));
        let runs = sweeps(store, &wanted, Budget(limits.runs), &mut notes)?;
        let other_runs = wanted[runs.len()..].iter().filter(|run| with_points.contains(run.id.as_str()));
        let other_runs = other_runs.map(|&run| run.clone()).collect();

        let pricings = pricings(&prices)?;
        let mut overview = Overview::of(points.iter().map(|held| &held.point), &evals, prices);
        for subject in &mut overview.subjects {
            // Its newest day stays, as that tells the page that it has official points.
            let newest = subject.dates.first().copied();
            subject.dates.retain(|date| dates.last().is_some_and(|oldest| *date >= *oldest) || Some(*date) == newest);
        }
        let periods = RELIABILITY_DAYS.map(Some).into_iter().chain([None]);
        Ok(Self {
            written_at: Timestamp::now(),
            notes,
            overview,
            max_marks: MAX_MARKS,
            max_steps: MAX_STEPS,
            pricings,
            dates,
            points_by_run: by_run,
            points,
            details,
            evals,
            samples,
            runs,
            other_runs,
            reliability: periods.map(|days| Ok((days, job_counts(store, days)?))).collect::<Result<_>>()?,
        })
    }
}

/// Those of the latest points and of unofficial runs come first.
fn details(
    store: &Store,
    points: &[Held],
    mut budget: Budget,
    notes: &mut Vec<String>,
) -> Result<BTreeMap<Id, Detail>> {
    let mut wanted: Vec<&Held> = points.iter().filter(|held| held.point.has_detail).collect();
    wanted.sort_by_key(|held| Reverse(held.latest_until.unwrap_or(held.point.run.date)));
    let mut details = BTreeMap::new();
    for (index, held) in wanted.iter().enumerate() {
        let Some(detail) = store.detail(held.point.id)? else { continue };
        if !budget.admits(&detail) {
            notes.push(format!("The pages of {} of {} points lack their charts.", wanted.len() - index, wanted.len()));
            break;
        }
        details.insert(held.point.id, detail);
    }
    Ok(details)
}

/// The latest ones, and those of unofficial runs.
fn evals(
    store: &Store,
    filter: &Filter,
    runs: &[RunSummary],
    budget: &mut Budget,
    notes: &mut Vec<String>,
) -> Result<Vec<Eval>> {
    let unofficial = runs.iter().filter(|summary| !summary.run.official && summary.evals > 0);
    let overlay = unofficial.map(|summary| summary.run.id.clone()).collect();
    let all = store.evals(&Query { scope: Scope::Latest, overlay, filter: filter.clone() })?;
    let count = all.len();
    let evals: Vec<Eval> = all.into_iter().take_while(|eval| budget.admits(eval)).collect();
    if evals.len() < count {
        notes.push(format!("The {} oldest evals are missing.", count - evals.len()));
    }
    Ok(evals)
}

fn samples(
    store: &Store,
    evals: &[Eval],
    mut budget: Budget,
    notes: &mut Vec<String>,
) -> Result<BTreeMap<Id, [Vec<Sample>; 2]>> {
    let mut samples = BTreeMap::new();
    for eval in evals.iter().filter(|eval| eval.samples > 0) {
        let first =
            |only_failed| store.eval_samples(eval.id, SampleQuery { only_failed, offset: 0, limit: SAMPLES_PER_EVAL });
        let both = [first(false)?, first(true)?];
        if !budget.admits(&both) {
            notes.push(format!("Only the {} newest evals have samples.", samples.len()));
            break;
        }
        samples.insert(eval.id, both);
    }
    Ok(samples)
}

fn sweeps(store: &Store, runs: &[&Run], mut budget: Budget, notes: &mut Vec<String>) -> Result<Vec<Sweep>> {
    let mut sweeps = Vec::new();
    for run in runs {
        let sweep = store.sweep(&run.id)?;
        if !budget.admits(&sweep) {
            notes.push(format!("The list of runs lacks the {} oldest.", runs.len() - sweeps.len()));
            break;
        }
        sweeps.push(sweep);
    }
    Ok(sweeps)
}

fn pricings(prices: &Prices) -> Result<Vec<(Option<Date>, Pricing)>> {
    let dates: BTreeSet<Date> = prices.rows.iter().map(|row| row.date).collect();
    let tiers: Vec<Option<&str>> = if prices.tiers.is_empty() {
        vec![None]
    } else {
        prices.tiers.iter().map(|tier| Some(tier.as_str())).collect()
    };
    let mut pricings = Vec::new();
    for tier in tiers {
        for date in std::iter::once(None).chain(dates.iter().rev().copied().map(Some)) {
            pricings.push((date, prices.pricing(tier, date)?));
        }
    }
    Ok(pricings)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;
    use serde_json::{Value, json};
    use tracemill_store::{IngestOptions, read};

    use super::*;

    /// Each of five days measures two chips at ten concurrencies.
    fn snapshot(limits: Limits) -> Snapshot {
        let (folder, mut store) = (tempfile::tempdir().unwrap(), Store::in_memory().unwrap());
        for day in 1..=5 {
            let row = |index: u32| {
                json!({
                    "hw": if index < 10 { "b200" } else { "h100" }, "conc": 10 + index, "infmax_model_prefix": "m",
                    "tp": 8, "isl": 1024, "osl": 1024, "tput_per_gpu": 100 + day, "median_intvty": 50,
                })
            };
            let path = folder.path().join("rows.json");
            std::fs::write(&path, (0..20).map(row).collect::<Value>().to_string()).unwrap();
            let options = IngestOptions { date: Some(date(2026, 1, day)), ..IngestOptions::default() };
            store.ingest(read(&[path], &options).unwrap()).unwrap();
        }
        Snapshot::of(&store, &Filter::default(), Prices::built_in(), limits).unwrap()
    }

    #[test]
    fn a_full_report_keeps_whole_days_and_whole_series_and_says_what_it_lacks() {
        let whole = snapshot(Limits::DEFAULT);
        assert_eq!((whole.points.len(), whole.dates.len(), whole.notes.len()), (100, 5, 0));
        let point = serde_json::to_vec(&whole.points).unwrap().len() / 100;

        let recent = snapshot(Limits { points: 55 * point, ..Limits::DEFAULT });
        assert_eq!((recent.points.len(), recent.points_by_run.len()), (40, 2));
        assert_eq!(recent.overview.subjects[0].dates, [date(2026, 1, 5), date(2026, 1, 4)]);
        assert_eq!(recent.notes[0], "History up to 2026-01-03 is missing.");

        let tiny = snapshot(Limits { points: 15 * point, runs: 0, ..Limits::DEFAULT });
        assert_eq!((tiny.points.len(), tiny.runs.len(), tiny.other_runs.len()), (10, 0, 1));
        assert!(tiny.notes[0].starts_with("It has only 1 of 2 series"), "{:?}", tiny.notes);
    }
}
