//! Accuracy checks with lm-eval: its command, its scores, and the gate on them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Serialize;
use serde_json::{Map, Value};
use tracemill_replay::urls;

use crate::failure::{Cause, Failure};
use crate::word::Word;
use crate::{Error, files};

pub const PROGRAM: &str = "lm_eval";
pub const TASK: &str = "gsm8k";
pub const CONTEXT_TOKENS: u32 = 16_384;
const META_FILE: &str = "meta_env.json";
/// The key of a threshold that holds for every task.
const EVERY_TASK: &str = "*";

pub(crate) fn install_hint(program: &str) -> Option<&'static str> {
    Path::new(program).ends_with(PROGRAM).then_some("install it with `pip install 'lm-eval[api]'`")
}

/// What to ask of which model.
pub struct Exam {
    pub program: String,
    pub model: String,
    /// A name, `gpqa`, or a task file.
    pub task: String,
    pub concurrency: u32,
    pub context_tokens: u32,
    /// For lm-eval.
    pub args: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Score {
    pub task: String,
    /// `em_strict`, `em_flexible` or `score`.
    pub name: &'static str,
    pub value: f64,
    pub standard_error: Option<f64>,
    pub threshold: f64,
    pub passed: bool,
}

impl Exam {
    pub(crate) fn command(&self, route: &Word, output: &Word) -> Result<Vec<Word>, String> {
        let Self { concurrency, context_tokens, .. } = *self;
        if self.model.contains(',') || route.as_str().contains(',') {
            return Err("lm-eval cannot be given a model or a URL with a comma; serve it under another name".to_owned());
        }
        let output_tokens =
            if context_tokens <= 4096 { context_tokens / 2 } else { (context_tokens - 4096).min(16_384) };
        let model_args = format!(
            "model={},base_url={},eos_string=</s>,max_retries=5,num_concurrent={concurrency},timeout=1800,\
             tokenized_requests=False,max_length={context_tokens}",
            Word::of(&self.model).as_str(),
            route.as_str()
        );
        let task = if self.task == "gpqa" { "gpqa_diamond_cot_n_shot" } else { &self.task };
        let sampling = format!("max_tokens={output_tokens},temperature=0,top_p=1");
        let start = [&*self.program, "--model", "local-chat-completions", "--apply_chat_template", "--log_samples"];
        let middle = ["--tasks", task, "--gen_kwargs", &*sampling, "--model_args"];
        let mut words: Vec<Word> = start.into_iter().chain(middle).map(Word::of).collect();
        words.extend([Word::own(model_args), Word::own("--output_path"), output.clone()]);
        words.extend(self.args.iter().map(Word::of));
        Ok(words)
    }
}

/// An eval of a server that is up.
pub struct Run {
    pub exam: Exam,
    pub url: String,
    pub api_key: Option<String>,
    pub folder: PathBuf,
    /// What the rows say of the server.
    pub meta: Map<String, Value>,
    /// In place of each task's own.
    pub threshold: Option<f64>,
}

impl Run {
    /// The outer error is one of usage. The inner one says why there is no score.
    pub fn scores(self) -> Result<Result<Vec<Score>, Failure>, Error> {
        if files::files_under(&self.folder, 3).next().is_some() {
            return Err(Error::Refused(format!("{} is not empty; give another --output", self.folder.display())));
        }
        let route = urls::join(&urls::parse(&self.url).map_err(Error::Refused)?, "/v1/chat/completions");
        let words = self.exam.command(&Word::of(route), &Word::of(self.folder.display())).map_err(Error::Refused)?;
        let mut command = Command::new(&self.exam.program);
        command.args(words[1..].iter().map(Word::as_str)).stdout(std::io::stderr());
        // lm-eval copies its arguments into its results, so the key is not one of them.
        let status =
            command.env("OPENAI_API_KEY", self.api_key.as_deref().unwrap_or("EMPTY")).status().map_err(|error| {
                let hint = install_hint(PROGRAM).unwrap_or_default();
                Error::Refused(format!("cannot run {}: {error}; {hint}, or name it with --program", self.exam.program))
            })?;
        if !status.success() {
            return Ok(Err(Failure::new(Cause::LoadFailed, format!("lm-eval ended with {status}"))));
        }
        let thresholds = BTreeMap::from_iter(self.threshold.map(|threshold| (EVERY_TASK.to_owned(), threshold)));
        Ok(judge(&self.folder, self.meta, &thresholds))
    }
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
        let number = |name: &str| row.get(name).and_then(Value::as_f64);
        let task = row.get("task").and_then(Value::as_str).unwrap_or_default();
        let stated = thresholds.get(EVERY_TASK).or_else(|| thresholds.get(task)).copied();
        let threshold = stated.unwrap_or_else(|| tracemill_store::eval_threshold(task, prefix));
        let before = scores.len();
        // `score` repeats the strict one where there is one.
        for name in [if number("em_strict").is_some() { "em_strict" } else { "score" }, "em_flexible"] {
            let standard_error = number(&format!("{name}_se"));
            let score = |value| Score {
                task: task.to_owned(),
                name,
                value,
                standard_error,
                threshold,
                passed: value >= threshold,
            };
            scores.extend(number(name).map(score));
        }
        // The row of a group of tasks has no questions of its own.
        if scores.len() == before && number("n_eff").is_some() {
            scores.clear();
            break;
        }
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

pub fn gate(scores: &[Score]) -> Result<(), Failure> {
    let low = scores.iter().filter(|score| !score.passed);
    let low: Vec<_> = low.map(|s| format!("{} has {} {:.4}, below {}", s.task, s.name, s.value, s.threshold)).collect();
    if low.is_empty() { Ok(()) } else { Err(Failure::new(Cause::BelowThreshold, low.join("; "))) }
}
