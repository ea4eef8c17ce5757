//! From the points of a catalog, or a list of concurrencies, to jobs.

mod acceptance;
mod catalog;
mod client;
mod curve;
mod describe;
mod hook;
mod launcher;
mod model;
mod names;
mod variables;

pub use curve::Curve;
pub use hook::Hook;
pub use model::Plan;
pub(crate) use model::{Artifacts, Planned};
