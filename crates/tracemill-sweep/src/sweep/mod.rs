//! Brings every point of a plan to a final state.

mod book;
mod choice;
mod publish;
mod queue;
mod record;
mod results;
mod resume;
mod run;
mod state;
mod summary;
mod unattended;

pub use choice::{SWEEPS_FOLDER, newest, to_resume};
pub use results::Results;
pub use state::{Options, Sweep};
pub use summary::Row;
pub use unattended::{is_followed, prune, stop};
