//! Drives a load against a server in real time.
//!
//! [`agentic`] replays traces. It stands on the parts that any load needs: the target's URLs and headers, the checks
//! before the load, and the event loops.

pub mod agentic;
mod error;
pub mod fixed;
mod loops;
mod open_files;
mod pairs;
mod preflight;
mod target;

pub use error::Error;
pub use target::urls;
