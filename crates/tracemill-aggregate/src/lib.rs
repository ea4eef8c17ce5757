//! A run's files to an InferenceX result row, with power and energy.
//!
//! [`agentic`] and [`fixed`] read a run, whether tracemill or upstream's tools made it, and return an [`Aggregate`].
//! Upstream's fields keep upstream's definitions. The verdict, and a correct figure wherever one of those misleads,
//! go under the row's one added key, `tracemill`. [`settings`] describes a run from upstream's variables.

mod agentic;
mod deployment;
mod error;
mod fixed;
mod input;
mod numbers;
mod outcome;
mod power;
mod server;
pub mod settings;

pub use agentic::{AgenticRun, KvOffload, agentic};
pub use deployment::{Component, Deployment, Pool, Topology};
pub use error::Error;
pub use fixed::{FixedRun, fixed};
pub use input::mend_non_finite;
pub use outcome::Aggregate;
pub use power::{Demand, PowerPackage};
