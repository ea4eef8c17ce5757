/// Why a corpus or tokenizer could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The message names the file.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// `place` names the file and, where known, the line and the field.
    #[error("{place}: {cause}")]
    Trace { place: String, cause: String },
    #[error("{0}")]
    Corpus(String),
    #[error("tokenizer {name}: {cause}")]
    Tokenizer { name: String, cause: String },
    #[error("{repo}: {cause}")]
    Hub { repo: String, cause: String },
}
