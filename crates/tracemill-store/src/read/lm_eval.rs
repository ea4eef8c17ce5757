//! The folder of an eval job: `meta_env.json`, lm-eval's results, and its samples.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tracemill_measure::open_text;
use walkdir::WalkDir;

use super::fields::{Checked, count, number};
use crate::error::{Error, Result, unreadable};
use crate::model::eval::Sample;
use crate::text;

pub(super) const META: &str = "meta_env.json";
/// Five-shot prompts and long reasoning fit. A whole agent transcript is cut.
const MAX_SAMPLE_CHARS: usize = 32_000;
/// Keys of a batched job that describe the job, not a row.
const BATCH_KEYS: [&str; 3] = ["eval_concs", "completed_eval_concs", "failed_eval_concs"];

type Row = Map<String, Value>;

/// The rows of upstream's collector for a folder with a `meta_env.json`: one for each task of the newest results, or
/// of the newest for each completed concurrency. An ingest honours `threshold` and `simulated` in that file.
pub fn collect_evals(folder: &Path) -> Result<Vec<Map<String, Value>>> {
    let rows = rows(folder).map_err(|reason| Error::input(folder.join(META).display(), reason))?;
    Ok(rows.into_iter().map(|(row, _)| row).collect())
}

pub(super) fn rows_with_samples(folder: &Path) -> Checked<Vec<(Row, Vec<Sample>)>> {
    let with_samples = |(row, results): (Row, PathBuf)| {
        let file = samples_file(&results, row["task"].as_str().unwrap_or_default());
        Ok((row, file.map(|file| samples(&file)).transpose()?.unwrap_or_default()))
    };
    rows(folder)?.into_iter().map(with_samples).collect()
}

/// Each with the file of its results.
fn rows(folder: &Path) -> Checked<Vec<(Row, PathBuf)>> {
    let Value::Object(mut meta) = text::read_json(&folder.join(META))? else {
        return Err("is not a JSON object".into());
    };
    let batched: Option<Vec<u32>> =
        meta.get(BATCH_KEYS[1]).and_then(Value::as_array).map(|levels| levels.iter().filter_map(count).collect());
    meta.retain(|key, _| !BATCH_KEYS.contains(&key.as_str()));
    let prefix = meta.shift_remove("infmax_model_prefix");
    meta.extend(prefix.map(|prefix| ("model_prefix".to_owned(), prefix)));
    if let Some(Value::String(hardware)) = meta.get_mut("hw") {
        *hardware = hardware.to_uppercase();
    }
    // lm-eval puts the time into the name, which outlasts a copy.
    let mut files: Vec<PathBuf> =
        WalkDir::new(folder).max_depth(3).into_iter().flatten().map(|e| e.into_path()).collect();
    files.retain(|path| path.is_file() && path.extension().is_some_and(|extension| extension == "json"));
    files.sort_by(|a, b| b.file_name().cmp(&a.file_name()));
    let mut rows = Vec::new();
    for level in batched.map_or(vec![None], |levels| levels.into_iter().map(Some).collect()) {
        let is_of_level = |path: &&PathBuf| level.is_none_or(|level| concurrency_in(path) == Some(level));
        let read = |path: &PathBuf| Some((text::read_json(path).ok()?, path.clone()));
        let newest =
            files.iter().filter(is_of_level).filter_map(read).find(|(json, _)| json.get("lm_eval_version").is_some());
        let (results, path) = newest.ok_or("has no readable results of lm-eval beside it; the eval did not finish")?;
        for (task, scores) in results["results"].as_object().into_iter().flatten() {
            let mut row = meta.clone();
            row.extend(level.map(|level| ("conc".to_owned(), level.into())));
            row.entry("model").or_insert_with(|| results["model_name"].clone());
            row.extend([
                ("task".to_owned(), task.as_str().into()),
                ("source".to_owned(), path.to_string_lossy().into()),
            ]);
            row.insert("n_eff".to_owned(), results["n-samples"][task]["effective"].clone());
            row.extend(score_fields(scores));
            rows.push((row, path.clone()));
        }
    }
    Ok(rows)
}

fn concurrency_in(path: &Path) -> Option<u32> {
    let (_, rest) = path.file_stem()?.to_str()?.rsplit_once("_conc")?;
    rest.split('_').next()?.parse().ok()
}

fn score_fields(scores: &Value) -> impl Iterator<Item = (String, Value)> {
    let find = |metric: &str, words: &[&str]| {
        let filters = scores.as_object()?.keys().filter_map(|key| key.strip_prefix(metric)?.strip_prefix(','));
        let filter = filters.into_iter().find(|filter| words.iter().any(|word| filter.contains(word)))?;
        Some([format!("{metric},{filter}"), format!("{metric}_stderr,{filter}")].map(|key| number(&scores[key])))
    };
    let strict = find("exact_match", &["strict", "resolved"]);
    let flexible = find("exact_match", &["flex", "extract"]);
    // Upstream leaves a task with any other filter without a score.
    let other = find("exact_match", &[""]).filter(|_| flexible.is_none());
    let named = [("em_strict", strict), ("accuracy", find("acc", &[""])), ("exact_match", other)];
    let (name, score) = named.into_iter().find(|(_, score)| score.is_some()).unzip();
    let pairs = [("em_strict", strict), ("em_flexible", flexible), ("score", score.flatten())];
    let fields = pairs.into_iter().flat_map(|(name, pair)| {
        let [score, error] = pair.unwrap_or_default();
        [(name.to_owned(), score.into()), (format!("{name}_se"), error.into())]
    });
    fields.chain([("score_name".to_owned(), name.into())])
}

/// `results_TIME.json` has `samples_TASK_TIME.jsonl` beside it.
fn samples_file(results: &Path, task: &str) -> Option<PathBuf> {
    let time = results.file_stem()?.to_str()?.strip_prefix("results")?;
    Some(results.with_file_name(format!("samples_{}{time}.jsonl", task.replace('/', "_"))))
        .filter(|path| path.is_file())
}

/// lm-eval writes each question once for each filter. A failure is kept, since each filter must reach the threshold;
/// then the strict one, and else the first.
fn samples(path: &Path) -> Checked<Vec<Sample>> {
    let mut samples = BTreeMap::new();
    for line in open_text(path).map_err(unreadable)?.split(b'\n') {
        let Ok(line) = serde_json::from_slice::<Value>(&line.map_err(unreadable)?) else { continue };
        let Some(doc_id) = count(&line["doc_id"]) else { continue };
        let verdict = ["exact_match", "acc"].iter().map(|name| &line[name]).find(|verdict| !verdict.is_null());
        let passed = verdict.and_then(|verdict| verdict.as_bool().or_else(|| Some(number(verdict)? >= 1.0)));
        let rank = (passed == Some(false), line["filter"].as_str().is_some_and(|filter| filter.contains("strict")));
        if samples.get(&doc_id).is_none_or(|(kept, _)| rank > *kept) {
            let sample = Sample {
                doc_id,
                prompt: first_text(line["arguments"].pointer("/gen_args_0/arg_0").unwrap_or(&line["arguments"])),
                target: first_text(&line["target"]),
                response: first_text(&line["resps"]),
                answer: first_text(&line["filtered_resps"]),
                passed,
            };
            samples.insert(doc_id, (rank, sample));
        }
    }
    Ok(samples.into_values().map(|(_, sample)| sample).collect())
}

fn first_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(items) => items.first().map(first_text).unwrap_or_default(),
        Value::String(text) => text::clipped(text, MAX_SAMPLE_CHARS),
        other => text::clipped(&other.to_string(), MAX_SAMPLE_CHARS),
    }
}
