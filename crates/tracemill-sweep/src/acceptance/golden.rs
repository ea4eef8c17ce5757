use std::path::PathBuf;

use tracemill_catalog::{Golden, Thinking};

use crate::{Error, files};

/// One model's part of a golden file, which need not exist yet.
pub struct GoldenFile {
    pub path: PathBuf,
    pub model: String,
}

impl GoldenFile {
    /// Fails where [`Self::set`] would fail to read the file.
    pub fn check(&self) -> Result<(), Error> {
        self.with(Thinking::On, 1, 1.0).map(drop)
    }

    pub fn set(&self, thinking: Thinking, draft_length: u32, length: f64) -> Result<(), Error> {
        Ok(files::write_durable(&self.path, self.with(thinking, draft_length, length)?.as_bytes())?)
    }

    fn with(&self, thinking: Thinking, draft_length: u32, length: f64) -> Result<String, Error> {
        let bytes = if self.path.exists() { fs_err::read(&self.path)? } else { Vec::new() };
        Ok(Golden::file_with(&self.path.to_string_lossy(), &bytes, &self.model, thinking, draft_length, length)?)
    }
}
