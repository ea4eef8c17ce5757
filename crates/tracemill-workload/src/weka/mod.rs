//! The Weka trace format: recordings as they are stored, before any interpretation.

mod documents;
mod fault;
mod files;
mod folder;
mod json;
mod lift;
mod parse;
mod recording;
mod schema;
mod write;

pub use fault::Fault;
pub use files::read;
pub use folder::trace_files;
pub(crate) use folder::{is_trace_file_name, warn_of_subfolders};
pub use parse::{Parsed, parse};
pub(crate) use recording::{EPSILON, IdScope, MAX_BLOCK_SIZE, MAX_IDS};
pub use recording::{Entry, Recording, Request, Subagent};
pub use write::{Line, Writer};
