//! Accuracy checks.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::deployment::{Deployment, Workload};
use super::metrics::Metrics;
use super::names;
use super::point::Id;
use super::run::RunFacts;

/// The scores that must each reach the threshold. The first one present is an eval's headline score.
const SCORES: [&str; 3] = ["em_strict", "em_flexible", "score"];

/// The lowest score that passes. `model` is a catalog's prefix or a key of the store.
pub fn eval_threshold(task: &str, model: &str) -> f64 {
    match (task, names::model(model).as_str()) {
        ("gsm8k", "dsr1" | "dsv4" | "gptoss120b") => 0.91,
        ("gsm8k", "minimaxm2.5") => 0.92,
        ("gsm8k", "glm5.1") => 0.93,
        ("gsm8k", "glm5" | "qwen3.5") => 0.94,
        ("gsm8k", _) => 0.90,
        ("gpqa_diamond_cot_n_shot", _) => 0.30,
        ("swebench_lite", _) => 0.50,
        _ => 0.85,
    }
}

/// What an eval's row says, apart from the run that it belongs to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    #[serde(flatten)]
    pub deployment: Deployment,
    pub workload: Option<Workload>,
    #[serde(rename = "conc")]
    pub concurrency: Option<u32>,
    pub task: String,
    pub simulated: bool,
    /// The row's own, or else [`eval_threshold`].
    pub threshold: f64,
    pub metrics: Metrics,
    /// The file name or the id that tells repeats of one eval apart.
    pub source: Option<String>,
    /// Of its run.
    #[serde(default = "first_attempt")]
    pub attempt: u32,
}

fn first_attempt() -> u32 {
    1
}

impl Scores {
    /// The headline score and its standard error.
    pub fn score(&self) -> Option<(f64, Option<f64>)> {
        SCORES.iter().find_map(|name| Some((self.metrics.get(name)?, self.metrics.get(&format!("{name}_se")))))
    }

    pub fn passed(&self) -> bool {
        let mut scores = SCORES.iter().filter_map(|name| self.metrics.get(name)).peekable();
        scores.peek().is_some() && scores.all(|score| score >= self.threshold)
    }

    pub(crate) fn id(&self, run: &str) -> Id {
        let id = Id::of(&(run, &self.deployment, self.workload, self.concurrency, &self.task, &self.source));
        if self.attempt == first_attempt() { id } else { Id::of(&(id, self.attempt)) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Eval {
    pub id: Id,
    pub run: String,
    pub official: bool,
    pub date: Date,
    #[serde(flatten)]
    pub run_facts: RunFacts,
    /// The topology in short, such as `tp8`.
    pub layout: String,
    pub score: Option<f64>,
    pub score_se: Option<f64>,
    pub passed: bool,
    /// How many samples [`Store::eval_samples`](crate::Store::eval_samples) has for it.
    pub samples: u32,
    #[serde(flatten)]
    pub scores: Scores,
}

/// One question of an eval.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Sample {
    pub doc_id: u32,
    pub prompt: String,
    pub target: String,
    pub response: String,
    /// What the filter took from the response.
    pub answer: String,
    pub passed: Option<bool>,
}
