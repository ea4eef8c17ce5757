//! Upstream's rows, and those of an export. Its field names and quirks end here.

mod aggregate;
mod api;
mod deployment;
mod evals;
mod exported;
mod item;
mod quality;
mod sweep;

pub(super) use aggregate::point as aggregate_point;
pub(super) use item::{Item, Part};
pub(super) use quality::of_summary as quality_of_summary;
use serde_json::{Map, Value};

use super::fields::{Checked, Fields};
use crate::batch::NewEval;
use crate::model::eval::Sample;

/// Returns `None` for an object that is no kind of result.
pub(super) fn read(row: &Map<String, Value>, place: &str) -> Option<Checked<Item>> {
    let fields = Fields(row);
    let has_any = |keys: &[&str]| keys.iter().any(|key| fields.has(key));
    let item = if fields.get("topology").is_some_and(Value::is_object) && fields.has("run") {
        exported::item(row)
    } else if fields.has("task") && has_any(&["hw", "hardware"]) {
        evals::eval(fields).and_then(|eval| Ok(Item::OfRun(Part::Eval(Box::new(eval)), api::run(fields)?)))
    } else if has_any(&["hw", "infmax_model_prefix", "tput_per_gpu", "request_metrics"]) {
        aggregate::point(fields).and_then(|point| api::in_its_run(point, fields))
    } else if has_any(&["hardware", "spec_method"]) && has_any(&["metrics", "conc"]) {
        api::point(fields)
    } else if fields.has("n_success") {
        api::job_count(fields)
    } else if fields.has("hardware") && fields.has("date") {
        api::listing(fields)
    } else {
        sweep::part(row)?.map(|part| Item::OfRun(part, None))
    };
    Some(item.map(|mut item| {
        match &mut item {
            Item::OfRun(Part::Point(point), _) => {
                point.place = place.to_owned();
                point.provenance.insert("source".to_owned(), place.into());
            }
            Item::OfRun(Part::Eval(eval), _) => eval.place = place.to_owned(),
            _ => {}
        }
        item
    }))
}

pub(super) fn eval_with_samples(row: &Map<String, Value>, samples: Vec<Sample>, place: &str) -> Checked<Item> {
    let eval = NewEval { place: place.to_owned(), samples, ..evals::eval(Fields(row))? };
    Ok(Item::OfRun(Part::Eval(Box::new(eval)), None))
}
