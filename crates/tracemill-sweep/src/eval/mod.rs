//! Accuracy checks with lm-eval or the SWE-bench tools, and the gate on their scores.

mod exam;
mod lm_eval;
mod run;
mod scores;
mod sitting;
mod swebench;

pub use exam::{CONTEXT_TOKENS, Exam, TASK};
pub use run::Run;
pub(crate) use scores::judge;
pub use scores::{Score, gate};
pub(crate) use sitting::Sitting;
