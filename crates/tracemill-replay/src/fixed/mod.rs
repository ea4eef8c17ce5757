//! The fixed-length load: [`Flags`] resolve into [`Settings`], which load into a [`Bench`], which runs and gives a
//! [`Report`].

mod destination;

mod doubts;
mod flags;
mod numpy;
mod outgoing;
mod pacer;
mod plan;
mod prepare;
mod prompts;
mod report;
mod result_file;
mod run;
mod settings;
mod summary;
mod tally;

pub use destination::Saved;
pub use flags::Flags;
pub use prepare::Bench;
pub use report::{Rates, Report};
pub use run::Live;
pub use settings::Settings;
pub use summary::Summary;
