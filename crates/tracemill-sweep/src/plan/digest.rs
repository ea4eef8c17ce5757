//! Tells whether a finished point would be measured in the same way again. A change to what goes into a digest makes
//! every resumed sweep run its points again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_128;

use crate::files;
use crate::word::Word;

/// The kinds of file that a command reads. One that it writes, such as a log, would differ at every resume.
const INPUT_ENDINGS: [&str; 11] = ["sh", "bash", "py", "yaml", "yml", "toml", "json", "jinja", "gguf", "sqsh", "sif"];
/// Weights and images are too large to read at every start, and count by their size and time.
const READ_BYTES_MAX: u64 = 16 << 20;

pub(super) fn of(inputs: &impl Serialize) -> String {
    format!("{:032x}", xxh3_128(&serde_json::to_vec(inputs).unwrap_or_default()))
}

/// The digests of a workspace's files and folders, each read once.
pub(super) struct Contents {
    workspace: PathBuf,
    known: HashMap<String, String>,
}

impl Contents {
    pub(super) fn new(workspace: &Path) -> Self {
        Self { workspace: workspace.to_owned(), known: HashMap::new() }
    }

    pub(super) fn of(&mut self, path: &str) -> Result<String, String> {
        if !self.known.contains_key(path) {
            let digest = files::digest(&self.workspace.join(path)).map_err(|error| error.to_string())?;
            self.known.insert(path.to_owned(), digest);
        }
        Ok(self.known[path].clone())
    }

    /// Of the scripts, configs, weights and images that some words name, alone or as `--flag=FILE`.
    pub(super) fn named_by<'a>(&mut self, words: impl IntoIterator<Item = &'a Word>) -> Vec<String> {
        let digest = |word: &Word| {
            let path = word.as_str().rsplit('=').next().filter(|_| !word.has_slot())?;
            Path::new(path).extension().filter(|ending| INPUT_ENDINGS.iter().any(|input| ending == input))?;
            let file = self.workspace.join(path).metadata().ok().filter(std::fs::Metadata::is_file)?;
            if file.len() <= READ_BYTES_MAX {
                self.of(path).ok()
            } else {
                Some(of(&(file.len(), file.modified().ok())))
            }
        };
        words.into_iter().filter_map(digest).collect()
    }
}
