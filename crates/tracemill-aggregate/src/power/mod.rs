//! Energy over a run's measured window, from the GPUs' power samples.

mod accumulator;
mod log;
mod measurement;
mod package;
mod table;
mod window;

pub(crate) use log::from_log;
pub use measurement::Demand;
pub use package::PowerPackage;
pub(crate) use package::from_package;
pub(crate) use table::unix_seconds;
pub(crate) use window::{Flaw, Window};
