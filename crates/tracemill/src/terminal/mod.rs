//! What people read. Data goes to stdout, and progress and warnings to stderr.

pub(crate) mod bench;
mod help;
mod live;
mod loading;
mod output;
mod status;
pub(crate) mod summary;
mod table;

pub(crate) use help::help_flags;
pub(crate) use live::LiveView;
pub(crate) use loading::Loading;
pub(crate) use output::{note, print, print_json, printable, warn};
pub(crate) use table::table;
