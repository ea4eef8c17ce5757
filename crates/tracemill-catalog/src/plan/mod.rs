//! Turns entries into points: all of them, some by key, or those that a change asks for.

mod append_only;
mod changes;
mod evals;
mod expand;
mod fingerprint;
mod json;
mod matrix;
mod point;
mod resources;
mod row;
mod summary;

pub(crate) use changes::plan_entries;
pub use changes::{ChangeOptions, ChangePlan};
pub use evals::Evals;
pub use expand::Filter;
pub(crate) use fingerprint::point_identities;
pub use matrix::{Matrix, Selection};
pub use point::{Eval, EvalConcurrency, Point, Setup, Suite, Workload};
pub(crate) use resources::{dram_gb, node_count};
pub use summary::{Line, summarise};
