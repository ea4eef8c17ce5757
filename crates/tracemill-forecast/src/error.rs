/// Settings or a run that cannot be forecast. The message has the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);
