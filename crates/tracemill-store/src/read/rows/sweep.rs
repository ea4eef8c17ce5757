//! What upstream's artifacts say of a sweep as a whole: `run_stats.json` and `changelog_metadata.json`.

use serde_json::{Map, Value};

use super::api::jobs_on;
use super::item::Part;
use crate::model::run::Change;
use crate::read::fields::{Checked, Fields};

pub(super) fn part(object: &Map<String, Value>) -> Option<Checked<Part>> {
    if object.contains_key("head_ref") {
        return Some(Ok(changelog(object.get("entries")?.as_array()?, object["head_ref"].as_str())));
    }
    let by_hardware = object.iter().map(|(hardware, counts)| {
        let counts = counts.as_object().filter(|counts| counts.contains_key("n_success"))?;
        Some(jobs_on(hardware, Fields(counts)))
    });
    let counts = by_hardware.collect::<Option<Vec<_>>>().filter(|counts| !counts.is_empty())?;
    Some(counts.into_iter().collect::<Checked<_>>().map(Part::JobCounts))
}

fn changelog(entries: &[Value], commit: Option<&str>) -> Part {
    let field = |entry: &Value, name: &str| entry.get(name).or_else(|| entry.get(name.replace('-', "_"))).cloned();
    let texts = |value: Option<Value>| match value {
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
        Some(Value::String(text)) => vec![text],
        _ => Vec::new(),
    };
    let change = |entry: &Value| Change {
        config_keys: texts(field(entry, "config-keys")),
        description: texts(field(entry, "description")),
        pr_link: texts(field(entry, "pr-link")).pop(),
    };
    Part::Changelog {
        changes: entries.iter().map(change).collect(),
        append_only: !entries.is_empty()
            && entries.iter().all(|entry| field(entry, "append-only") == Some(true.into())),
        commit: commit.map(str::to_owned),
    }
}
