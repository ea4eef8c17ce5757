//! From the points of a catalog, or a list of concurrencies, to jobs.

mod acceptance;
mod catalog;
mod client;
mod curve;
mod describe;
mod digest;
mod faults;
mod hook;
mod launcher;
mod means;
mod measurement;
mod model;
mod names;
mod placement;
mod variables;

pub use catalog::catalog_key;
pub use curve::Curve;
pub use faults::faults;
pub use hook::Hook;
pub use model::Plan;
pub(crate) use model::{Artifacts, Planned};
