//! What is wrong with a trace, and where.

use std::path::Path;

use crate::{Error, Source};

/// What is wrong with a trace, and where in its text.
#[derive(Debug, Default)]
pub struct Fault {
    /// Line and column within the parsed text.
    pub position: Option<(usize, usize)>,
    /// A path such as `requests[3].in`. Empty when the fault is in the trace as a whole.
    pub field: String,
    pub cause: String,
}

impl Fault {
    pub(crate) fn at(source: Source, cause: String) -> Self {
        Self { position: None, field: source.to_string(), cause }
    }

    pub(crate) fn whole(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }

    /// Names the trace, where the line alone does not tell which is meant.
    pub(super) fn in_trace(mut self, id: Option<&str>) -> Self {
        if let Some(id) = id {
            self.field = format!("trace {id:?} {}", self.field).trim_end().to_owned();
        }
        self
    }
}

/// The file and line on which a trace starts.
#[derive(Debug, Clone, Copy)]
pub(super) struct Origin<'a> {
    pub path: &'a Path,
    pub line: usize,
}

impl std::fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.path.display(), self.line)
    }
}

impl Origin<'_> {
    pub(super) fn error(self, fault: Fault) -> Error {
        let mut place = match fault.position {
            Some((line, column)) => format!("{}:{}:{column}", self.path.display(), self.line + line.saturating_sub(1)),
            None => self.to_string(),
        };
        if !fault.field.is_empty() {
            place = format!("{place}: {}", fault.field);
        }
        Error::Trace { place, cause: fault.cause }
    }
}

/// Cuts the middle out of a text that quotes a long value.
pub(super) fn shortened(text: &str) -> String {
    const KEPT_AT_EACH_END: usize = 80;
    if text.len() <= 2 * KEPT_AT_EACH_END {
        return text.to_owned();
    }
    let [start, end] = [KEPT_AT_EACH_END, text.len() - KEPT_AT_EACH_END].map(|at| text.floor_char_boundary(at));
    format!("{}...{}", &text[..start], &text[end..])
}
