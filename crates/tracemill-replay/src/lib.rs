//! Drives a load against a server in real time.
//!
//! [`agentic`] replays traces, and [`fixed`] sends prompts of chosen lengths. Both stand on the parts that any load
//! needs: the target's URLs and headers, the checks before the load, and the event loops.

pub mod agentic;
mod error;
pub mod fixed;
mod folder;
mod loops;
mod notices;
mod open_files;
mod pairs;
mod preflight;
mod target;
mod values;

pub use error::Error;
pub use target::urls;
