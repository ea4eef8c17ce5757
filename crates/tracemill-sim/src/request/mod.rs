//! What a client asked for.

mod body;
mod completion;
pub(crate) mod http;
mod prompt;
#[cfg(test)]
mod tests;

pub(crate) use completion::{Api, Completion};

/// An HTTP error status and its reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub status: u16,
    pub message: String,
}

impl Refusal {
    pub(crate) fn new(status: u16, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}
