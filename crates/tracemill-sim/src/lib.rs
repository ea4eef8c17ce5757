//! A simulated inference engine.
//!
//! [`engine`] is a model with no I/O, which can run in virtual time. [`Server`] puts it, or a fixed pace, behind the
//! OpenAI routes, and can log what it sent and inject faults.

mod config;
mod counts;
pub mod engine;
mod fault;
mod log;
mod metrics;
mod reply;
mod request;
mod server;

pub use config::{Config, Counting, Encode, Log, Pace, Timing};
pub use counts::Counts;
pub use fault::{Fault, FaultRule, Faults, Frequency};
pub use server::Server;

/// The `Server` header of every response, by which a client can tell that its figures are simulated.
const SERVER_NAME: &str = "tracemill-sim";
