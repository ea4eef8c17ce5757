//! Finds and loads a tokenizer. Only data files are read: no code of a model repository is ever run.

use std::path::{Path, PathBuf};

use tiktoken_rs::CoreBPE;

use super::tiktoken;
use crate::hub::{Hub, Repo, RepoKind};
use crate::{Error, Notify};

/// The name of the embedded tokenizer, OpenAI's `o200k_base`.
pub const BUILTIN: &str = "builtin";
const FILE_NAMES: [&str; 2] = ["tokenizer.json", "tiktoken.model"];

pub struct Tokenizer {
    name: String,
    backend: Backend,
}

enum Backend {
    HuggingFace(Box<tokenizers::Tokenizer>),
    Tiktoken(CoreBPE),
}

fn failure(name: &str, cause: impl ToString) -> Error {
    Error::Tokenizer { name: name.to_owned(), cause: cause.to_string() }
}

impl Tokenizer {
    pub fn builtin() -> Result<Self, Error> {
        let backend = Backend::Tiktoken(tiktoken_rs::o200k_base().map_err(|error| failure(BUILTIN, error))?);
        Ok(Self { name: BUILTIN.to_owned(), backend })
    }

    /// Loads `builtin`, a file, a folder, or else a repository of the hub at the given revision.
    pub fn load(name: &str, revision: &str, hub: &Hub, notify: Notify) -> Result<Self, Error> {
        if name == BUILTIN {
            return Self::builtin();
        }
        let path = locate(name, revision, hub, notify).map_err(|error| match error {
            Error::Hub { cause, .. } => failure(name, cause),
            other => other,
        })?;
        let file = fs_err::read(&path)?;
        let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file);
        let backend = if file.trim_ascii_start().starts_with(b"{") {
            parse_hugging_face(file).map_err(|error| format!("{error}; is this a complete tokenizer.json?"))
        } else {
            tiktoken::parse(file).map(Backend::Tiktoken)
        };
        let backend = backend.map_err(|cause| failure(&path.display().to_string(), cause))?;
        Ok(Self { name: name.to_owned(), backend })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The token ids of a text, with no special token added.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Error> {
        match &self.backend {
            Backend::HuggingFace(tokenizer) => {
                Ok(tokenizer.encode_fast(text, false).map_err(|error| self.error(error))?.get_ids().to_vec())
            }
            Backend::Tiktoken(tokenizer) => {
                Ok(tokenizer.encode(text, &Default::default()).map_err(|error| self.error(error))?.0)
            }
        }
    }

    /// The byte offset at which each token of a text ends.
    pub(super) fn token_ends(&self, text: &str) -> Result<Vec<usize>, Error> {
        let mut end = 0;
        match &self.backend {
            Backend::HuggingFace(tokenizer) => {
                let encoding = tokenizer.encode(text, false).map_err(|error| self.error(error))?;
                Ok(encoding.get_offsets().iter().map(|offsets| offsets.1.min(text.len())).collect())
            }
            Backend::Tiktoken(tokenizer) => (self.encode(text)?.into_iter())
                .map(|token| {
                    end += tokenizer.decode_bytes(&[token]).map_err(|error| self.error(error))?.len();
                    Ok(end)
                })
                .collect(),
        }
    }

    pub(super) fn error(&self, cause: impl ToString) -> Error {
        failure(&self.name, cause)
    }
}

fn locate(name: &str, revision: &str, hub: &Hub, notify: Notify) -> Result<PathBuf, Error> {
    let lacking = format!("has no {}", FILE_NAMES.join(" or "));
    let path = Path::new(name);
    if path.is_dir() {
        let found = FILE_NAMES.iter().map(|file| path.join(file)).find(|file| file.is_file());
        return found.ok_or_else(|| failure(name, format!("the folder {lacking}; save one there, or use `{BUILTIN}`")));
    }
    if path.exists() {
        return Ok(path.to_owned());
    }
    let repo = Repo::new(RepoKind::Model, name, revision)?;
    // When the hub is out of reach, the second file may still be in the cache.
    let mut first_error = None;
    for file in FILE_NAMES {
        match hub.fetch(&repo, file, notify) {
            Ok(Some(path)) => return Ok(path),
            Ok(None) => {}
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| failure(name, format!("{lacking} {}", hub.advice_when_missing()))))
}

fn parse_hugging_face(file: &[u8]) -> tokenizers::Result<Backend> {
    let mut tokenizer = tokenizers::Tokenizer::from_bytes(file)?;
    // These would add tokens, drop them or trim their offsets.
    tokenizer.with_post_processor(None::<tokenizers::PostProcessorWrapper>).with_padding(None).with_truncation(None)?;
    Ok(Backend::HuggingFace(Box::new(tokenizer)))
}
