//! Runs, their standing, and what became of their jobs.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::civil::Date;
use rusqlite::Connection;
use serde::Serialize;

use super::dates;
use super::latest::{Hidden, Watch, end_of, of_curve};
use super::load::{Loader, curves_of, json, rows, run_key};
use super::store::Store;
use super::write::update_run;
use crate::batch::Listing;
use crate::error::Result;
use crate::model::point::Id;
use crate::model::run::{Job, JobCount, JobState, Run};

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RunSummary {
    #[serde(flatten)]
    pub run: Run,
    pub last_attempt: u32,
    /// Of every attempt, purged ones included.
    pub points: u32,
    pub evals: u32,
    /// How many of its jobs are in each state.
    pub jobs: BTreeMap<JobState, u32>,
    /// Why the whole run is purged, if it is.
    pub purge_reason: Option<String>,
}

/// A run with its jobs.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Sweep {
    #[serde(flatten)]
    pub summary: RunSummary,
    pub planned: Vec<PlannedJob>,
    pub job_counts: Vec<JobCount>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct PlannedJob {
    #[serde(flatten)]
    pub job: Job,
    pub points: Vec<Id>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Promotion {
    pub run: Run,
    /// How many of its points are now latest ones. Newer runs may cover the others.
    pub latest_points: usize,
    pub hidden: Vec<Hidden>,
}

impl Store {
    /// From the newest.
    pub fn runs(&self) -> Result<Vec<RunSummary>> {
        self.read(|db| summaries(db, None))
    }

    /// Takes a run's id, its URL, or a name that only it has, as every method does.
    pub fn sweep(&self, run: &str) -> Result<Sweep> {
        self.read(|db| {
            let key = run_key(db, run)?;
            let sql =
                "SELECT job, id FROM points p JOIN segments s ON s.key = p.segment WHERE run = ? AND job NOT NULL";
            let mut points: BTreeMap<String, Vec<Id>> = BTreeMap::new();
            for (job, id) in rows(db, sql, [key], |row| Ok(row.try_into()?))? {
                points.entry(job).or_default().push(Id(id));
            }
            let jobs: Vec<Vec<Job>> = rows(db, "SELECT json FROM jobs WHERE run = ?", [key], |row| json(row, 0))?;
            let with_points = |job: Job| PlannedJob { points: points.remove(&job.name).unwrap_or_default(), job };
            let sql = "SELECT hardware, succeeded, total FROM job_counts WHERE run = ? ORDER BY hardware";
            Ok(Sweep {
                summary: summaries(db, Some(key))?.remove(0),
                planned: jobs.into_iter().flatten().map(with_points).collect(),
                job_counts: rows(db, sql, [key], job_count)?,
            })
        })
    }

    /// The jobs of all runs from one date to another, both included, by chip. Purged runs do not count, and one with
    /// only simulated points on a chip counts under a name of its own.
    pub fn reliability(&self, from: Option<Date>, to: Option<Date>) -> Result<Vec<JobCount>> {
        let sql = "SELECT hardware, sum(succeeded), sum(total) FROM (
                SELECT date, hardware, succeeded, total FROM published_job_counts
                UNION ALL
                SELECT date, hardware || iif(
                    (SELECT min(c.json ->> 'simulated') FROM segments s JOIN curves c ON c.key = s.curve
                        WHERE s.run = j.run AND c.json ->> 'hardware' = j.hardware),
                    ' (simulated)', ''
                ), succeeded, total FROM job_counts j JOIN runs ON key = run WHERE run NOT IN
                    (SELECT run FROM purges WHERE attempt IS NULL AND item IS NULL AND restored_at IS NULL)
            ) WHERE date BETWEEN ? AND ? GROUP BY hardware HAVING sum(total) > 0 ORDER BY hardware";
        let range = (from.unwrap_or(Date::ZERO).to_string(), to.unwrap_or(Date::MAX).to_string());
        self.read(|db| rows(db, sql, range, job_count))
    }

    pub fn listings(&self) -> Result<Vec<Listing>> {
        self.read(|db| rows(db, "SELECT json FROM listings ORDER BY json", [], |row| json(row, 0)))
    }

    /// Makes a run official or unofficial, on another date if one is given. `approve` is as for [`Store::ingest_if`].
    pub fn set_official(
        &mut self,
        run: &str,
        official: bool,
        date: Option<Date>,
        approve: impl FnOnce(&Promotion) -> bool,
    ) -> Result<Promotion> {
        let change = |db: &Connection| {
            let (key, mut loader) = (run_key(db, run)?, Loader::new(db)?);
            let curves = curves_of(db, key)?;
            let watch = Watch::new(&mut loader, curves.iter().copied().filter(|_| official))?;
            let mut run = Run { official, ..Arc::unwrap_or_clone(loader.run(key)?) };
            if let Some(date) = date {
                run.date = date;
                run.attempt_dates.values_mut().for_each(|of_attempt| *of_attempt = date);
                dates::extend_to_evals(db, key)?;
            }
            update_run(db, key, &run)?;
            let (mut loader, mut latest_points) = (Loader::new(db)?, 0);
            for curve in curves {
                let latest = of_curve(&mut loader, curve, &end_of(Date::MAX))?;
                latest_points += latest.iter().filter(|point| point.run.id == run.id).count();
            }
            Ok(Promotion { run, latest_points, hidden: watch.hidden(&mut loader)? })
        };
        self.write_if(change, approve)
    }
}

fn summaries(db: &Connection, key: Option<i64>) -> Result<Vec<RunSummary>> {
    let sql = "SELECT json, last_attempt,
            (SELECT count(*) FROM segments s JOIN points p ON p.segment = s.key WHERE s.run = r.key),
            (SELECT count(*) FROM evals WHERE run = r.key),
            coalesce((SELECT json FROM jobs WHERE run = r.key), '[]'),
            (SELECT reason FROM purges WHERE run = r.key AND attempt IS NULL AND item IS NULL AND restored_at IS NULL)
        FROM runs r WHERE ?1 IS NULL OR key = ?1 ORDER BY date DESC, time_us DESC, number DESC, key DESC";
    rows(db, sql, [key], |row| {
        let mut jobs = BTreeMap::new();
        json::<Vec<Job>>(row, 4)?.iter().for_each(|job| *jobs.entry(job.state).or_default() += 1);
        Ok(RunSummary {
            run: json(row, 0)?,
            last_attempt: row.get(1)?,
            points: row.get(2)?,
            evals: row.get(3)?,
            jobs,
            purge_reason: row.get(5)?,
        })
    })
}

fn job_count(row: &rusqlite::Row) -> Result<JobCount> {
    let (hardware, succeeded, total): (String, i64, i64) = row.try_into()?;
    Ok(JobCount { hardware, succeeded: succeeded.cast_unsigned(), total: total.cast_unsigned() })
}
