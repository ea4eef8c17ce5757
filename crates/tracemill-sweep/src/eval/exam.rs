use serde::{Deserialize, Serialize};

pub const TASK: &str = "gsm8k";
pub const CONTEXT_TOKENS: u32 = 16_384;

/// What to ask of which model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exam {
    pub model: String,
    /// `gsm8k`, `gpqa`, `swebench`, another task of lm-eval, or a task file.
    pub task: String,
    pub concurrency: u32,
    pub context_tokens: u32,
    /// Asks only the first so many questions.
    pub limit: Option<u32>,
    /// In place of `lm_eval`, or of `mini-extra` for SWE-bench.
    pub program: Option<String>,
    /// For that program.
    pub args: Vec<String>,
    /// The Python that has SWE-bench's harness.
    pub python: Option<String>,
    /// For that harness.
    pub scoring_args: Vec<String>,
}

impl Exam {
    pub(crate) fn is_swebench(task: &str) -> bool {
        matches!(task, "swebench" | "swebench_lite")
    }
}
