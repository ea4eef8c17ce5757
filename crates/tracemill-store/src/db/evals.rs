//! Queries for evals and their samples.

use std::collections::BTreeMap;

use jiff::civil::Date;
use rusqlite::Connection;

use super::load::{Loader, json, parsed, rows, run_key};
use super::store::Store;
use crate::error::{Error, Result};
use crate::model::eval::{Eval, Sample, Scores};
use crate::model::point::Id;
use crate::model::run::{RunFacts, id_in_url};
use crate::query::{Query, Scope};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SampleQuery {
    pub only_failed: bool,
    pub offset: u32,
    pub limit: u32,
}

impl Store {
    /// From the newest. The latest evals of a deployment, workload and task are all those of its last date.
    pub fn evals(&self, query: &Query) -> Result<Vec<Eval>> {
        self.read(|db| {
            let mut loader = Loader::new(db)?;
            let keys = |runs: &[String]| runs.iter().map(|run| run_key(db, run)).collect::<Result<Vec<_>>>();
            let mut chosen = keys(&query.overlay)?;
            let cutoff = match &query.scope {
                Scope::Latest => Some(Date::MAX),
                Scope::AsOf(date) => Some(*date),
                Scope::AsOfRun(run) => Some(loader.run(run_key(db, run)?)?.date),
                Scope::Runs(runs) => keys(runs).map(|runs| chosen.extend(runs)).map(|()| None)?,
                Scope::All | Scope::Purged => None,
            };
            let mut evals = stored(&mut loader, query.scope == Scope::Purged)?;
            if !matches!(query.scope, Scope::All | Scope::Purged) {
                keep_one_attempt(&mut evals, &named_attempts(db, query)?);
            }
            let filter = &query.filter;
            evals.retain(|(_, Eval { scores, .. })| {
                filter.allows_deployment(&scores.deployment) && filter.simulated.is_none_or(|is| is == scores.simulated)
            });
            evals.sort_by(|(_, a), (_, b)| {
                (b.date, &a.scores.deployment, a.id).cmp(&(a.date, &b.scores.deployment, b.id))
            });
            let mut last_dates = BTreeMap::new();
            evals.retain(|(run, Eval { official, date, scores, .. })| {
                let subject = (scores.deployment.clone(), scores.workload, scores.task.clone(), scores.simulated);
                let is_published = *official && cutoff.is_some_and(|cutoff| *date <= cutoff);
                let is_latest = is_published && last_dates.entry(subject).or_insert(*date) == date;
                is_latest || chosen.contains(run) || matches!(query.scope, Scope::All | Scope::Purged)
            });
            Ok(evals.into_iter().map(|(_, eval)| eval).filter(|eval| filter.allows_load(&eval.scores)).collect())
        })
    }

    pub fn eval_samples(&self, eval: Id, query: SampleQuery) -> Result<Vec<Sample>> {
        let sql = "SELECT doc_id, prompt, target, response, answer, passed FROM eval_samples JOIN evals ON key = eval
            WHERE id = ?1 AND (NOT ?2 OR passed = 0) ORDER BY doc_id LIMIT ?3 OFFSET ?4";
        self.read(|db| {
            if !db.prepare_cached("SELECT 1 FROM evals WHERE id = ?")?.exists([eval.0])? {
                return Err(Error::NoEval(eval.to_string()));
            }
            rows(db, sql, (eval.0, query.only_failed, query.limit, query.offset), |row| {
                let (doc_id, prompt, target, response, answer, passed) = row.try_into()?;
                Ok(Sample { doc_id, prompt, target, response, answer, passed })
            })
        })
    }
}

/// By the key of the run, where the query gives the URL of an attempt.
fn named_attempts(db: &Connection, query: &Query) -> Result<BTreeMap<i64, u32>> {
    let of_scope = if let Scope::Runs(runs) = &query.scope { runs.as_slice() } else { &[] };
    let named = of_scope.iter().filter_map(|run| Some((run, id_in_url(run)?.1?)));
    named.map(|(run, attempt)| Ok((run_key(db, run)?, attempt))).collect()
}

/// The one that is named, or else the last.
fn keep_one_attempt(evals: &mut Vec<(i64, Eval)>, named: &BTreeMap<i64, u32>) {
    let mut last = BTreeMap::<i64, u32>::new();
    for (run, eval) in &*evals {
        let attempt = last.entry(*run).or_default();
        *attempt = eval.scores.attempt.max(*attempt);
    }
    evals.retain(|(run, eval)| eval.scores.attempt == *named.get(run).unwrap_or(&last[run]));
}

/// Each with the key of its run.
pub(super) fn stored(loader: &mut Loader, purged: bool) -> Result<Vec<(i64, Eval)>> {
    let sql = "SELECT id, run, date, json, (SELECT count(*) FROM eval_samples WHERE eval = key) FROM evals";
    let mut evals = rows(loader.db, sql, [], |row| {
        let (key, scores): (i64, Scores) = (row.get(1)?, json(row, 3)?);
        let (run, score) = (loader.run(key)?, scores.score());
        let eval = Eval {
            id: Id(row.get(0)?),
            run: run.id.clone(),
            official: run.official,
            date: parsed(row, 2)?.unwrap_or(run.date),
            run_facts: RunFacts::from(&*run),
            layout: scores.deployment.layout(),
            score: score.map(|(score, _)| score),
            score_se: score.and_then(|(_, error)| error),
            passed: scores.passed(),
            samples: row.get(4)?,
            scores,
        };
        Ok((key, eval))
    })?;
    evals.retain(|(run, eval)| loader.is_purged(*run, Some(eval.scores.attempt), Some(eval.id)) == purged);
    Ok(evals)
}
