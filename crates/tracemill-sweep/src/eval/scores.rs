//! The scores in a folder of results, and the gate on them.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::failure::{Cause, Failure};
use crate::files;

const META_FILE: &str = "meta_env.json";
/// The key of a threshold that holds for every task.
pub(super) const EVERY_TASK: &str = "*";

#[derive(Debug, Serialize)]
pub struct Score {
    pub task: String,
    /// lm-eval's, as in `exact_match,strict-match`.
    pub name: String,
    pub value: f64,
    pub standard_error: Option<f64>,
    pub threshold: f64,
    pub passed: bool,
}

/// Reads lm-eval's results in a folder, and describes them there for InferenceX's collector and the store.
pub(crate) fn judge(
    folder: &Path,
    mut meta: Map<String, Value>,
    thresholds: &BTreeMap<String, f64>,
) -> Result<Vec<Score>, Failure> {
    let path = folder.join(META_FILE);
    files::write_json(&path, &meta)?;
    let prefix = meta.get("infmax_model_prefix").and_then(Value::as_str).unwrap_or_default();
    let mut scores = Vec::new();
    for row in tracemill_store::collect_evals(folder).unwrap_or_default() {
        let text = |name: &str| row.get(name).and_then(Value::as_str).unwrap_or_default();
        let task = text("task");
        let stated = thresholds.get(EVERY_TASK).or_else(|| thresholds.get(task)).copied();
        let threshold = stated.unwrap_or_else(|| tracemill_store::eval_threshold(task, prefix));
        // A row has room for two filters, and every one counts.
        let results = files::read_python_json(Path::new(text("source")))?;
        let own = scores_in(&results["results"][task], task, threshold);
        // The row of a group of tasks has no questions of its own.
        if own.is_empty() && row.get("n_eff").is_some_and(Value::is_number) {
            scores.clear();
            break;
        }
        scores.extend(own);
    }
    let Some(first) = scores.first() else {
        files::remove(&path)?;
        return Err(Failure::new(Cause::NoResult, "the eval gave no score").explained_by(&[folder.join("client.log")]));
    };
    if scores.iter().all(|score| score.threshold == first.threshold) {
        meta.insert("threshold".to_owned(), first.threshold.into());
        files::write_json(&path, &meta)?;
    }
    Ok(scores)
}

/// Each `exact_match` of a task or, without any, each `acc`. There are none if one of them is not a number.
fn scores_in(figures: &Value, task: &str, threshold: f64) -> Vec<Score> {
    let of_metric = |metric: &str| {
        let names = figures.as_object().into_iter().flat_map(Map::keys);
        let filters = names.filter_map(|name| Some((name, name.strip_prefix(metric)?.strip_prefix(',')?)));
        let score = |(name, filter): (&String, &str)| {
            let value = figures[name].as_f64()?;
            let standard_error = figures[format!("{metric}_stderr,{filter}")].as_f64();
            let (task, name) = (task.to_owned(), name.clone());
            Some(Score { task, name, value, standard_error, threshold, passed: value >= threshold })
        };
        filters.map(score).collect::<Option<Vec<_>>>()
    };
    of_metric("exact_match")
        .and_then(|own| if own.is_empty() { of_metric("acc") } else { Some(own) })
        .unwrap_or_default()
}

pub fn gate(scores: &[Score]) -> Result<(), Failure> {
    let low = scores.iter().filter(|score| !score.passed);
    let low: Vec<_> = low.map(|s| format!("{} has {} {:.4}, below {}", s.task, s.name, s.value, s.threshold)).collect();
    if low.is_empty() { Ok(()) } else { Err(Failure::new(Cause::BelowThreshold, low.join("; "))) }
}
