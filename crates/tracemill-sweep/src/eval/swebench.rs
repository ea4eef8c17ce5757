//! SWE-bench Lite: mini-swe-agent writes the patches, and the official harness grades them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::exam::Exam;
use crate::failure::{Cause, Failure};
use crate::files;
use crate::word::{Word, own_words};

pub(super) const PROGRAM: &str = "mini-extra";
pub(super) const INSTALL: &str = "pip install mini-swe-agent swebench";
/// In the eval's folder.
pub(super) const FOLDER: &str = "swebench";
const PYTHON: &str = "python3";
const TASK: &str = "swebench_lite";
const DATASET: &str = "SWE-bench/SWE-bench_Lite";
/// Starts the id of a run. The harness names its containers by that id, and removes any that have those names.
const RUN_ID: &str = "tracemill";
/// What the harness logs for an error that is the patch's fault.
const FAULTS_OF_THE_PATCH: [&str; 2] = [">>>>> Patch Apply Failed", "Test timed out after"];
/// Both tools count an instance that broke as unresolved. Above this share, the score would be the sandboxes' and not
/// the model's.
const BROKEN_SHARE_MAX: f64 = 0.1;

/// By instance. A patch is empty if the agent submitted none.
pub(super) type Patches = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
struct Report {
    completed_instances: usize,
    resolved_ids: Vec<String>,
    #[serde(default)]
    error_ids: Vec<String>,
    /// Since version 5 of the harness, which knows only some of the causes.
    #[serde(default)]
    infra_failure_ids: Vec<String>,
}

pub(super) fn agent(exam: &Exam, url: &Word, folder: &Word) -> Vec<Word> {
    let mut words = vec![Word::of(exam.program.as_deref().unwrap_or(PROGRAM))];
    words.extend(own_words(&format!(
        "swebench --subset {DATASET} --split test --workers {} --config swebench.yaml --config agent.step_limit=250 \
         --config agent.cost_limit=0 --config model.cost_tracking=ignore_errors \
         --config model.model_kwargs.temperature=0 --config model.model_kwargs.api_base={}/v1",
        exam.concurrency,
        url.as_str()
    )));
    words.push(Word::of(format!("--model=openai/{}", exam.model)));
    words.push(Word::own(format!("--output={}/{FOLDER}/agent", folder.as_str())));
    words.extend(exam.limit.map(|limit| Word::own(format!("--slice=0:{limit}"))));
    words.extend(exam.args.iter().map(Word::of));
    words
}

fn python(exam: &Exam) -> Word {
    Word::of(exam.python.as_deref().unwrap_or(PYTHON))
}

/// Succeeds where the harness is installed.
pub(super) fn import(exam: &Exam) -> Vec<Word> {
    vec![python(exam), Word::own("-c"), Word::own("import swebench")]
}

/// To run in [`FOLDER`].
pub(super) fn harness(exam: &Exam, url: &Word, folder: &Word) -> Vec<Word> {
    let own_id = xxh3_64(format!("{} {}", url.as_str(), folder.as_str()).as_bytes());
    let own = format!(
        "-m swebench.harness.run_evaluation --dataset_name {DATASET} --split test \
         --predictions_path agent/preds.json --run_id {RUN_ID}-{own_id:016x}"
    );
    [python(exam)].into_iter().chain(own_words(&own)).chain(exam.scoring_args.iter().map(Word::of)).collect()
}

pub(super) fn patches(folder: &Path) -> Result<Patches, Failure> {
    let folder = folder.join(FOLDER).join("agent");
    let predictions: BTreeMap<String, Value> = files::read_json(&folder.join("preds.json")).unwrap_or_default();
    if predictions.is_empty() {
        return Err(Failure::new(Cause::NoResult, "mini-swe-agent made no prediction"));
    }
    let error_of = |id: &String| match files::read_json::<Value>(&folder.join(id).join(format!("{id}.traj.json"))) {
        Err(_) => Some(format!("the sandbox of {id} did not start")),
        Ok(trajectory) => {
            let (info, status) = (&trajectory["info"], trajectory["info"]["exit_status"].as_str()?);
            let is_models_own = info["exception_str"].is_null() || status == "ContextWindowExceededError";
            (!is_models_own).then(|| format!("{id} ended with {status}"))
        }
    };
    let errors: Vec<String> = predictions.keys().filter_map(error_of).collect();
    if errors.len() as f64 > BROKEN_SHARE_MAX * predictions.len() as f64 {
        let reason = format!("the agent broke on {} of {} instances: {}", errors.len(), predictions.len(), errors[0]);
        return Err(Failure::new(Cause::TooManyErrors, reason));
    }
    let patch = |prediction: Value| prediction["model_patch"].as_str().unwrap_or_default().to_owned();
    Ok(predictions.into_iter().map(|(id, prediction)| (id, patch(prediction))).collect())
}

fn report(folder: &Path, patches: &Patches) -> Result<Report, Failure> {
    if patches.values().all(String::is_empty) {
        return Ok(Report::default());
    }
    let is_report =
        |path: &PathBuf| files::name(path).contains(&format!(".{RUN_ID}-")) && files::name(path).ends_with(".json");
    let path = files::files_under(&folder.join(FOLDER), 1).find(is_report);
    let path = path.ok_or_else(|| Failure::new(Cause::NoResult, "SWE-bench's harness wrote no report"))?;
    let report: Report = files::read_json(&path).map_err(|error| Failure::new(Cause::NoResult, error))?;
    let at_fault = patches_at_fault(folder, &report.error_ids);
    let errors = report.error_ids.iter().filter(|id| !at_fault.contains(*id));
    let broken = errors.chain(&report.infra_failure_ids).collect::<BTreeSet<_>>().len();
    if report.completed_instances == 0 || broken as f64 > BROKEN_SHARE_MAX * patches.len() as f64 {
        let reason = format!("SWE-bench's harness could not run the tests; see {}", path.display());
        return Err(Failure::new(Cause::TooManyErrors, reason));
    }
    Ok(report)
}

/// The harness logs each instance in `logs/run_evaluation/RUN/MODEL/INSTANCE/`.
fn patches_at_fault(folder: &Path, error_ids: &[String]) -> BTreeSet<String> {
    let logs = files::files_under(&folder.join(FOLDER).join("logs"), 5).filter(|log| log.ends_with("run_instance.log"));
    let at_fault = |log: PathBuf| {
        let id = error_ids.iter().find(|id| log.parent().is_some_and(|instance| files::name(instance) == *id))?;
        let text = files::tail(&log, 1 << 20);
        FAULTS_OF_THE_PATCH.iter().any(|fault| text.contains(fault)).then(|| id.clone())
    };
    logs.filter_map(at_fault).collect()
}

/// The share of the instances asked that were resolved, as lm-eval would have written it.
pub(super) fn write_results(exam: &Exam, folder: &Path, patches: &Patches) -> Result<(), Failure> {
    let resolved = report(folder, patches)?.resolved_ids;
    let asked = patches.len();
    let rate = patches.keys().filter(|id| resolved.contains(id)).count() as f64 / asked as f64;
    let sample = |(index, (id, patch)): (usize, (&String, &String))| {
        let verdict = u8::from(resolved.contains(id));
        let line =
            json!({"doc_id": index, "arguments": id, "resps": [[patch]], "filter": "resolved", "exact_match": verdict});
        format!("{line}\n")
    };
    let time = jiff::Timestamp::now().strftime("%Y-%m-%dT%H-%M-%S").to_string();
    let samples: String = patches.iter().enumerate().map(sample).collect();
    files::write_durable(&folder.join(format!("samples_{TASK}_{time}.jsonl")), samples.as_bytes())?;
    let results = json!({
        "lm_eval_version": "none",
        "model_name": exam.model,
        "results": {TASK: {
            "exact_match,resolved": rate,
            "exact_match_stderr,resolved": (rate * (1.0 - rate) / asked as f64).sqrt(),
        }},
        "configs": {TASK: {"metric_list": [{"metric": "exact_match"}], "filter_list": [{"name": "resolved"}]}},
        "n-samples": {TASK: {"effective": asked}},
    });
    Ok(files::write_json(&folder.join(format!("results_{time}.json")), &results)?)
}
