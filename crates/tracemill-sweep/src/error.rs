#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot be met. The text says why, and what to do.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Catalog(#[from] tracemill_catalog::Error),
    #[error(transparent)]
    Store(#[from] tracemill_store::Error),
}
