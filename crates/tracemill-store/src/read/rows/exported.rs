//! The objects of `results export`, so that results can move from one store to another.

use jiff::civil::Date;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::item::{Item, Part};
use crate::batch::{NewEval, NewPoint, NewRun};
use crate::model::eval::Scores;
use crate::model::point::Measurement;
use crate::model::run::{RunFacts, RunKind};
use crate::read::fields::{Checked, count};

#[derive(Deserialize)]
struct Header {
    run: String,
    attempt: Option<u32>,
    date: Date,
    official: bool,
    #[serde(default)]
    purged: bool,
}

pub(super) fn item(row: &Map<String, Value>) -> Checked<Item> {
    let row = with_whole_counts(Value::Object(row.clone()));
    let fault = |error: serde_json::Error| format!("it is not as `results export` writes it: {error}");
    let header = Header::deserialize(&row).map_err(fault)?;
    if header.purged {
        return Err("it was purged in the store that it comes from".to_owned());
    }
    let part = if row.get("task").is_some() {
        let scores = Scores::deserialize(&row).map_err(fault)?;
        Part::Eval(Box::new(NewEval { place: String::new(), scores, date: Some(header.date), samples: Vec::new() }))
    } else {
        let point = NewPoint::new(Measurement::deserialize(&row).map_err(fault)?, Map::new());
        Part::Point(Box::new(NewPoint { attempt: header.attempt.unwrap_or(1), ..point }))
    };
    let RunFacts { run_kind, run_url, started_at, ingested_at, append_only } =
        RunFacts::deserialize(&row).map_err(fault)?;
    let run = NewRun {
        date: Some(header.date),
        started_at,
        ingested_at,
        unofficial: !header.official,
        append_only,
        url: run_url,
        ..NewRun::new(&header.run, run_kind.unwrap_or(RunKind::Artifacts))
    };
    Ok(Item::OfRun(part, Some(Box::new(run))))
}

/// Tools such as pandas write `64.0` for 64.
fn with_whole_counts(value: Value) -> Value {
    match value {
        Value::Object(members) => members.into_iter().map(|(name, member)| (name, with_whole_counts(member))).collect(),
        Value::Number(_) => count(&value).map_or(value, Value::from),
        other => other,
    }
}
