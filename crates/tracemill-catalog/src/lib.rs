//! Configs, recipes and the changelog: load, plan, check and edit.
//!
//! [`Catalog::open`] is the way in. Reading never stops at a mistake: each becomes a [`Fault`] with its place, so that
//! [`Catalog::check`] can list them all, and [`Catalog::plan`] can refuse those that would change its points.

mod acceptance;
mod catalog;
mod change;
mod changelog;
mod check;
mod edit;
mod fault;
mod git;
mod launch;
mod layout;
mod master;
mod pattern;
mod plan;
mod recipe;
mod references;
mod runners;
mod scripts;
mod settings;
mod source;
mod topology;
mod tree;
mod words;
mod yaml;

pub use acceptance::{Engine, Golden, Thinking, vllm_config};
pub use catalog::{Catalog, Location};
pub use check::{Finding, Proposal, RULES, Report, Rule};
pub use edit::{Action, Edit, NewEntry, Retirement};
pub use fault::{Error, Fault};
pub use launch::{SettingsFile, to_yaml};
pub use master::{Component, Identity, Lengths, ScenarioType, SpecDecoding};
pub use plan::{
    ChangeOptions, ChangePlan, Eval, EvalConcurrency, Evals, Filter, Line, Matrix, Point, Selection, Setup, Suite,
    Workload, summarise,
};
pub use recipe::Recipe;
pub use references::Reference;
pub use settings::Severity;
pub use source::Place;
pub use topology::{Parallelism, Pool, Topology};
