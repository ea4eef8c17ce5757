//! Brings every point of a plan to a final state.

mod book;
mod publish;
mod results;
mod run;
mod summary;

pub use results::Results;
pub use run::{Options, Sweep};
pub use summary::Row;
