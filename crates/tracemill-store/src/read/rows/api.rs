//! The rows that upstream's API serves.

use serde_json::Value;

use super::aggregate::{figure, measurement, provenance};
use super::deployment::{deployment, workload};
use super::item::{Item, Part};
use crate::batch::{Listing, NewPoint, NewRun};
use crate::model::metrics::Metrics;
use crate::model::names;
use crate::model::run::{JobCount, RunKind, id_in_url};
use crate::read::fields::{Checked, Fields, required};

pub(super) fn point(row: Fields) -> Checked<Item> {
    let measurement = measurement(row, deployment(row)?, workload(row)?, metrics(row)?)?;
    let mut point = NewPoint::new(measurement, provenance(row));
    point.provenance.shift_remove("model");
    required("date", row.date("date"))?;
    in_its_run(point, row)
}

/// An aggregate row names no run, unless someone has added the API's `date` or `run_url` to it.
pub(super) fn in_its_run(mut point: NewPoint, row: Fields) -> Checked<Item> {
    point.attempt = attempt(row)?;
    Ok(Item::OfRun(Part::Point(Box::new(point)), run(row)?))
}

pub(super) fn attempt(row: Fields) -> Checked<u32> {
    Ok(row.text("run_url")?.and_then(|url| id_in_url(&url)?.1).unwrap_or(1))
}

pub(super) fn metrics(row: Fields) -> Checked<Metrics> {
    let all = row.get("metrics").and_then(Value::as_object).ok_or("it has no object of `metrics`")?;
    let figures = all.iter().map(|(name, value)| Ok(figure(name, value)?.map(|number| (name, number))));
    figures.filter_map(Result::transpose).collect()
}

/// Rows that have a date and no URL are one run for each date.
pub(super) fn run(row: Fields) -> Checked<Option<Box<NewRun>>> {
    let (date, url) = (row.date("date")?, row.text("run_url")?);
    let (id, url) = match (url.as_deref().map(|url| (url, id_in_url(url))), date) {
        (Some((url, Some((id, _)))), _) => (id.to_owned(), url.split("/attempts/").next()),
        (_, None) => return Ok(None),
        (Some((url, None)), _) => (url.to_owned(), Some(url)),
        (None, Some(date)) => (NewRun::id_of_day(date), None),
    };
    let url = url.map(str::to_owned);
    Ok(Some(Box::new(NewRun { date, url, ..NewRun::new(&id, RunKind::Published) })))
}

pub(super) fn job_count(row: Fields) -> Checked<Item> {
    let hardware = required("hardware", row.text("hardware"))?;
    Ok(Item::JobCount(required("date", row.date("date"))?, jobs_on(&hardware, row)?))
}

pub(super) fn jobs_on(hardware: &str, row: Fields) -> Checked<JobCount> {
    let (succeeded, total) = (required("n_success", row.count("n_success"))?, required("total", row.count("total"))?);
    if succeeded > total {
        return Err(format!("it counts {succeeded} successes in {total} jobs"));
    }
    Ok(JobCount { hardware: names::hardware(hardware), succeeded: succeeded.into(), total: total.into() })
}

pub(super) fn listing(row: Fields) -> Checked<Item> {
    let d = deployment(row)?;
    Ok(Item::Listing(Listing {
        model: d.model,
        hardware: d.hardware,
        framework: d.framework,
        precision: d.precision,
        spec_method: d.spec_method,
        disagg: d.disagg,
        workload: workload(row)?,
        date: required("date", row.date("date"))?,
    }))
}
