//! Loads a tokenizer of either kind in use: Hugging Face's `tokenizer.json` or a `tiktoken.model`.

use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::model_files::{self, ModelFiles, failure};
use super::tiktoken::Tiktoken;
use crate::hub::Hub;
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
    Tiktoken(Box<Tiktoken>),
}

impl Tokenizer {
    pub fn builtin() -> Result<Self, Error> {
        let backend = Backend::Tiktoken(Box::new(Tiktoken::builtin().map_err(|cause| failure(BUILTIN, cause))?));
        Ok(Self { name: BUILTIN.to_owned(), backend })
    }

    /// Loads `builtin`, a file, a folder, or else a repository of the hub at the given revision.
    pub fn load(name: &str, revision: &str, hub: &Hub, notify: Notify) -> Result<Self, Error> {
        if name == BUILTIN {
            return Self::builtin();
        }
        let files = ModelFiles::new(name, revision, hub, notify)?;
        let named = Path::new(name);
        let path = if named.exists() && !named.is_dir() { named.to_owned() } else { files.require_any(&FILE_NAMES)? };
        let text = model_files::read(&path)?;
        let backend = if text.trim_ascii_start().starts_with(b"{") {
            parse_hugging_face(&text).map_err(|error| format!("{error}; is this a complete tokenizer.json?"))
        } else {
            Tiktoken::parse(&text, files.settings("tokenizer_config.json")?).map(Box::new).map(Backend::Tiktoken)
        };
        Ok(Self { name: name.to_owned(), backend: backend.map_err(|cause| failure(path.display(), cause))? })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size of the vocabulary without the tokens that were added to it, as `transformers` counts it.
    pub fn vocab_size(&self) -> u32 {
        match &self.backend {
            Backend::HuggingFace(tokenizer) => tokenizer.get_vocab_size(false) as u32,
            Backend::Tiktoken(tokenizer) => tokenizer.vocab_size(),
        }
    }

    /// 32 hex digits that identify the vocabulary, however its file is named or laid out.
    pub fn digest(&self) -> String {
        let mut digest = Xxh3::new();
        for id in 0..self.vocab_size() {
            let token = match &self.backend {
                Backend::HuggingFace(tokenizer) => tokenizer.id_to_token(id).unwrap_or_default().into_bytes(),
                Backend::Tiktoken(tokenizer) => tokenizer.bytes(id),
            };
            digest.update(&(token.len() as u32).to_le_bytes());
            digest.update(&token);
        }
        format!("{:032x}", digest.digest128())
    }

    /// The token ids of a text. No special token is added, but one that the text spells out is recognised.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Error> {
        match &self.backend {
            Backend::HuggingFace(tokenizer) => {
                Ok(tokenizer.encode_fast(text, false).map_err(|error| self.error(error))?.get_ids().to_vec())
            }
            Backend::Tiktoken(tokenizer) => tokenizer.encode(text).map_err(|cause| self.error(cause)),
        }
    }

    /// The text of token ids, special ones included. Unknown ids are skipped, and broken UTF-8 becomes U+FFFD.
    pub fn decode(&self, ids: &[u32]) -> Result<String, Error> {
        match &self.backend {
            Backend::HuggingFace(tokenizer) => tokenizer.decode(ids, false).map_err(|error| self.error(error)),
            Backend::Tiktoken(tokenizer) => {
                let bytes: Vec<u8> = ids.iter().flat_map(|&id| tokenizer.bytes(id)).collect();
                Ok(String::from_utf8_lossy(&bytes).into_owned())
            }
        }
    }

    /// The byte offset at which each token of a text ends.
    pub(super) fn token_ends(&self, text: &str) -> Result<Vec<usize>, Error> {
        match &self.backend {
            Backend::HuggingFace(tokenizer) => {
                let encoding = tokenizer.encode(text, false).map_err(|error| self.error(error))?;
                Ok(encoding.get_offsets().iter().map(|offsets| offsets.1.min(text.len())).collect())
            }
            Backend::Tiktoken(tokenizer) => {
                let mut end = 0;
                let advance = |id| {
                    end += tokenizer.bytes(id).len();
                    end
                };
                Ok(self.encode(text)?.into_iter().map(advance).collect())
            }
        }
    }

    pub(super) fn error(&self, cause: impl ToString) -> Error {
        failure(&self.name, cause)
    }
}

fn parse_hugging_face(file: &[u8]) -> tokenizers::Result<Backend> {
    let mut tokenizer = tokenizers::Tokenizer::from_bytes(file)?;
    // These would add tokens, drop them or trim their offsets.
    tokenizer.with_post_processor(None::<tokenizers::PostProcessorWrapper>).with_padding(None).with_truncation(None)?;
    Ok(Backend::HuggingFace(Box::new(tokenizer)))
}
