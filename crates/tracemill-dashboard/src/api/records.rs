//! The routes that give what is stored.

use jiff::tz::Offset;
use jiff::{Span, Timestamp};
use serde::Serialize;
use serde_json::{Map, Value, json};
use tracemill_store::{Detail, Filter, JobCount, Point, Query, Run, SampleQuery, Scope, Store, write_csv};

use super::answer::Answer;
use super::fault::Fault;
use super::params::{Paging, Params};

/// A sample can hold 100 KB of text.
const MAX_SAMPLES: u32 = 200;

pub(super) fn points(store: &Store, mut params: Params) -> Result<Answer, Fault> {
    let filter = params.point_filter()?;
    let query = listed(&mut params, filter)?;
    list(params, || store.points(&query))
}

pub(super) fn point(store: &Store, mut params: Params) -> Result<Answer, Fault> {
    #[derive(Serialize)]
    struct Page<'a> {
        point: &'a Point,
        run: &'a Run,
        provenance: Map<String, Value>,
        detail: Option<Detail>,
    }
    let id = params.required("id")?;
    params.finish()?;
    let (point, provenance, detail) = (store.point(id)?, store.provenance(id)?, store.detail(id)?);

    Ok(Answer::json(&Page { point: &point, run: &point.run, provenance, detail }))
}

pub(super) fn evals(store: &Store, mut params: Params) -> Result<Answer, Fault> {
    let (filter, task) = (params.deployment_filter()?, params.optional::<String>("task")?);
    let query = listed(&mut params, filter)?;
    list(params, || {
        let mut evals = store.evals(&query)?;
        evals.retain(|eval| task.as_ref().is_none_or(|task| *task == eval.scores.task));
        Ok(evals)
    })
}

pub(super) fn samples(store: &Store, mut params: Params) -> Result<Answer, Fault> {
    let (eval, only_failed, Paging { offset, limit }) =
        (params.required("eval")?, params.flag("only_failed")?, params.paging()?);
    params.finish()?;
    if limit > MAX_SAMPLES {
        return Err(Fault::bad_request(format!("`limit` may be {MAX_SAMPLES} at most; get the rest with `offset`")));
    }
    Ok(Answer::json(&json!({ "items": store.eval_samples(eval, SampleQuery { only_failed, offset, limit })? })))
}

pub(super) fn runs(store: &Store, params: Params) -> Result<Answer, Fault> {
    list(params, || store.runs())
}

pub(super) fn run(store: &Store, mut params: Params) -> Result<Answer, Fault> {
    let id: String = params.required("id")?;
    params.finish()?;
    Ok(Answer::json(&store.sweep(&id)?))
}

pub(super) fn reliability(store: &Store, mut params: Params) -> Result<Answer, Fault> {
    let days = params.optional::<std::num::NonZeroU16>("days")?;
    params.finish()?;
    Ok(Answer::json(&json!({ "items": job_counts(store, days.map(u16::from))? })))
}

/// Of the last days, today included, or else of all time.
pub(crate) fn job_counts(store: &Store, days: Option<u16>) -> tracemill_store::Result<Vec<JobCount>> {
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    store.reliability(days.map(|days| today.saturating_sub(Span::new().days(i32::from(days) - 1))), None)
}

/// A list, unlike a chart, can also hold everything that is stored.
fn listed(params: &mut Params, filter: Filter) -> Result<Query, Fault> {
    let query = params.query(filter)?;
    match (params.flag("all")?, &query.scope) {
        (false, _) => Ok(query),
        (true, Scope::Latest) => Ok(Query { scope: Scope::All, ..query }),
        (true, _) => Err(Fault::bad_request("give `all` without `as_of` and `run`")),
    }
}

fn list<T: Serialize>(
    mut params: Params,
    load: impl FnOnce() -> tracemill_store::Result<Vec<T>>,
) -> Result<Answer, Fault> {
    #[derive(Serialize)]
    struct List<'a, T> {
        total: usize,
        items: &'a [T],
    }
    let (Paging { offset, limit }, is_csv) = (params.paging()?, params.flag("csv")?);
    params.finish()?;
    let all = load()?;
    let rest = all.get(offset as usize..).unwrap_or_default();
    let items = &rest[..rest.len().min(limit as usize)];
    if !is_csv {
        return Ok(Answer::json(&List { total: all.len(), items }));
    }
    let mut text = Vec::new();
    write_csv(&mut text, items).expect("plain data goes into memory");
    Ok(Answer::Csv(text))
}
