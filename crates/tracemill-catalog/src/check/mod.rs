//! Finds every mistake in a catalog, or in a change to it, in one pass.

mod baseline;
mod report;
mod rules;
mod run;
mod scope;

pub use report::{Finding, Report};
pub use rules::{RULES, Rule};
pub use scope::Proposal;
pub(crate) use scope::threshold_defects;
