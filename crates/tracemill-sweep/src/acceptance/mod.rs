//! Measures acceptance lengths from a server's counters, and keeps them in a golden file.

mod counters;
mod golden;
mod prompts;
mod server;
mod trial;

pub use golden::GoldenFile;
pub use prompts::read_prompts;
pub use server::Server;
pub use trial::{Measured, Trial};
