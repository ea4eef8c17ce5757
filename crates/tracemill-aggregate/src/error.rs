use std::path::Path;

/// Bad input. The message has the place, the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn reading(path: &Path, cause: impl std::fmt::Display) -> Self {
        Self(format!("cannot read {}: {cause}", path.display()))
    }
}
