//! What people read. Data goes to stdout, and progress and warnings to stderr.

mod live;
mod loading;
pub(crate) mod summary;
mod table;

use std::io::{self, Write};

pub(crate) use live::LiveView;
pub(crate) use loading::Loading;
pub(crate) use table::table;

/// Writes data to stdout. Unlike `println!`, this does not panic when the pipe has closed.
pub(crate) fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", printable(text.trim_end_matches('\n')))
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", serde_json::to_string_pretty(value)?)
}

/// Writes a line to stderr. A log that cannot be written is no reason to lose a run.
pub(crate) fn note(text: &str) {
    let _ = writeln!(io::stderr().lock(), "{}", printable(text));
}

pub(crate) fn warn(message: &str) {
    note(&format!("warning: {message}"));
}

/// Text from a trace or a server must not be able to steer the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}
