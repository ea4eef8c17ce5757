//! Synthetic acceptance: throughput runs force a common acceptance length, so that they compare systems and not drafts.

mod golden;
mod recipe;
mod script;

pub use golden::{Golden, Thinking};
pub use recipe::{Engine, vllm_config};
pub(crate) use recipe::{SGLANG_COMPANIONS, Speculation};
pub(crate) use script::ScriptSpeculation;
