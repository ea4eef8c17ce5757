/// Why a run did not start, or could not be recorded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Flags or variables are wrong.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Workload(#[from] tracemill_workload::Error),
    #[error(transparent)]
    Unreachable(#[from] tracemill_wire::EndpointError),
    /// The server refuses the key or does not have the model.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub(crate) fn usage(message: impl Into<String>) -> Error {
    Error::Usage(message.into())
}
