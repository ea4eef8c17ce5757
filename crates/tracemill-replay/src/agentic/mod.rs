//! The replay of agent traces: [`Flags`] resolve into [`Settings`], which load into a [`Replay`], which runs.
//! [`Traffic`] is the same load with no text and no server.

mod backlog;
mod body;
mod cacheable;
mod choices;
mod counting;
mod driver;
mod flags;
mod foreign;
mod identity;
mod marker;
mod prepare;
mod recording;
mod requests;
mod run;
mod run_info;
mod scenario;
mod settings;
mod team;
mod traffic;
mod tree;

mod variables;
mod watch;

pub use flags::Flags;
pub use prepare::Replay;
pub use run::{Ending, recover};
pub use settings::Settings;
pub use traffic::{Stretch, Traffic};
pub use variables::chain_detection;
pub use watch::{Live, Watcher};
