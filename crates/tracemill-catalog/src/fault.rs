//! Mistakes in a catalog, and the errors that stop a command.

use std::fmt;
use std::sync::Arc;

use crate::source::{Place, Source};
use crate::words::{join, shorten};

const TEXT_CHARS_MAX: usize = 1000;

/// One mistake, with its place and its remedy.
#[derive(Clone, Debug)]
pub struct Fault {
    pub place: Place,
    /// Holds no line number, so that a fault is recognised after the lines above it change.
    pub message: String,
    pub fix: String,
    /// The other side of a disagreement.
    pub related: Option<Place>,
    /// The checkout cannot show for sure that this is wrong, so it is at most a warning.
    pub(crate) doubtful: bool,
}

impl Fault {
    pub(crate) fn new(place: &Place, message: impl Into<String>, fix: impl Into<String>) -> Self {
        // Values from files are quoted in both, and may be of any length or hold line breaks.
        let one_line = |text: String| shorten(&text, TEXT_CHARS_MAX).replace('\n', "\\n").replace('\r', "\\r");
        Self {
            place: place.clone(),
            message: one_line(message.into()),
            fix: one_line(fix.into()),
            related: None,
            doubtful: false,
        }
    }

    pub(crate) fn unless_readable(source: &Arc<Source>) -> Result<(), Self> {
        let fault =
            |(line, cause): &(u32, String)| Self::new(&source.at(*line), cause, "make it a readable UTF-8 text file");
        source.damage.as_ref().map(fault).map_or(Ok(()), Err)
    }

    pub(crate) fn related(self, place: Place) -> Self {
        Self { related: Some(place), ..self }
    }

    pub(crate) fn doubtful(self, doubtful: bool) -> Self {
        Self { doubtful, ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.message)?;
        for place in std::iter::once(&self.place).chain(&self.related) {
            writeln!(f, "  --> {place}")?;
            let excerpt = place.excerpt();
            if !excerpt.is_empty() {
                writeln!(f, "   | {excerpt}")?;
            }
        }
        write!(f, "  fix: {}", self.fix)
    }
}

/// A fault that reading a file brings to light.
#[derive(Clone, Debug)]
pub(crate) struct Defect {
    pub kind: Kind,
    pub fault: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Syntax,
    RepeatedKey,
    UnknownField,
    Schema,
    /// A value that InferenceX plans, though no server could run it.
    Range,
    /// A form that InferenceX has dropped, but whose meaning is clear.
    Outdated,
}

impl Kind {
    pub(crate) fn stops_planning(self) -> bool {
        !matches!(self, Self::Range | Self::Outdated)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Files hold mistakes. There is at least one.
    #[error("{}", describe(.0))]
    Invalid(Vec<Fault>),
    /// The request cannot be met. The text says why, and what to do.
    #[error("{0}")]
    Refused(String),
    /// Files could not be changed. The text says in which state they are.
    #[error("{0}")]
    Write(String),
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Invalid(vec![fault])
    }
}

impl Error {
    pub(crate) fn unless_empty(faults: impl IntoIterator<Item = Fault>) -> Result<(), Self> {
        let faults: Vec<Fault> = faults.into_iter().collect();
        if faults.is_empty() { Ok(()) } else { Err(Self::Invalid(faults)) }
    }
}

fn describe(faults: &[Fault]) -> String {
    const SHOWN_MAX: usize = 20;
    let shown = join(faults.iter().take(SHOWN_MAX), "\n\nerror: ");
    match faults.len().saturating_sub(SHOWN_MAX) {
        0 => shown,
        rest => format!("{shown}\n\nand {rest} more, which `tracemill check` lists"),
    }
}
