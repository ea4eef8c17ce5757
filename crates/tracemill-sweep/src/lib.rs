//! Runs planned points: launchers, executors, evals and the ledger.
//!
//! A [`Plan`] turns points into jobs, each of which is one server and the points that share it. A [`Sweep`] hands
//! each try of a job to an executor, which runs [`work`] on it in a process of its own. The two sides share nothing
//! but the try's folder, so a job outlives its sweep, and a resumed sweep finds it again.

pub mod acceptance;
mod attempt;
mod error;
pub mod eval;
mod executor;
mod failure;
mod files;
mod job;
mod ledger;
mod plan;
mod probe;
mod process;
mod settings;
mod source;
mod sweep;
mod word;
mod worker;

pub use error::Error;
pub use failure::{Cause, Failure};
pub use ledger::{Entry, Ledger, State};
pub use plan::{Curve, Hook, Plan, catalog_key, faults};
pub use settings::{ExecutorKind, Settings};
pub use sweep::{Options, Results, Row, SWEEPS_FOLDER, Sweep, is_followed, newest, prune, stop, to_resume};
pub use worker::work;
