//! The two streams.

use std::io::{self, IsTerminal, Write};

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

/// Whether stderr can show a line that changes.
pub(super) fn has_screen() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}
