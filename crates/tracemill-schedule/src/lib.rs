//! When to send: lanes, warmup, joins, barriers and idle guards.
//!
//! [`Scheduler`] takes events and a time, and gives actions. It has no clock, socket or thread, so the same code drives
//! a live run and runs an hour of replay in a unit test.

mod action;
mod config;
mod play;
mod sampler;
mod scheduler;
mod share;
mod start;
mod timers;

pub use action::{Abort, Action, BranchStats, Dispatch, End, Outcome, Phase, Slot, Stage, Status};
pub use config::{Config, Pressure, Sampling};
pub use scheduler::Scheduler;
pub use share::Share;
pub use start::start_instant_ms;
