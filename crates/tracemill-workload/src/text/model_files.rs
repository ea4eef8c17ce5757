//! The data files of a model, in a folder or on the hub. No code of a model repository is ever fetched or run.

use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

use crate::hub::{Hub, Repo, RepoKind};
use crate::{Error, Notify};

/// The largest real tokenizers are about 35 MB.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub(super) fn failure(name: impl ToString, cause: impl ToString) -> Error {
    Error::Tokenizer { name: name.to_string(), cause: cause.to_string() }
}

pub(super) struct ModelFiles<'a> {
    name: &'a str,
    place: Place<'a>,
}

enum Place<'a> {
    Folder(&'a Path),
    Hub(&'a Hub, Repo, Notify<'a>),
}

impl<'a> ModelFiles<'a> {
    /// `name` is a folder, a file in one, or else a repository of the hub.
    pub(super) fn new(name: &'a str, revision: &str, hub: &'a Hub, notify: Notify<'a>) -> Result<Self, Error> {
        let path = Path::new(name);
        let place = if path.is_dir() {
            Place::Folder(path)
        } else if let Some(folder) = path.parent().filter(|_| path.exists()) {
            Place::Folder(folder)
        } else {
            Place::Hub(hub, Repo::new(RepoKind::Model, name, revision).map_err(as_tokenizer_error)?, notify)
        };
        Ok(Self { name, place })
    }

    pub(super) fn find(&self, file: &str) -> Result<Option<PathBuf>, Error> {
        match &self.place {
            Place::Folder(folder) => Ok(Some(folder.join(file)).filter(|path| path.is_file())),
            Place::Hub(hub, repo, notify) => hub.fetch(repo, file, notify).map_err(as_tokenizer_error),
        }
    }

    /// The first of the files that exists.
    pub(super) fn require_any(&self, files: &[&str]) -> Result<PathBuf, Error> {
        // When the hub is out of reach, a later file may still be in the cache.
        let mut first_error = None;
        for file in files {
            match self.find(file) {
                Ok(Some(path)) => return Ok(path),
                Ok(None) => {}
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        let advice = match &self.place {
            Place::Folder(_) => "in that folder; `save_pretrained` of transformers writes the former".to_owned(),
            Place::Hub(hub, repo, _) => hub.advice_when_missing(repo),
        };
        Err(first_error.unwrap_or_else(|| failure(self.name, format!("has no {} {advice}", files.join(" or ")))))
    }

    /// A file of settings. One that the model lacks counts as empty.
    pub(super) fn settings<T: DeserializeOwned + Default>(&self, file: &str) -> Result<T, Error> {
        let Some(path) = self.find(file)? else { return Ok(T::default()) };
        let text = read(&path)?;
        serde_json::from_slice(&text).map_err(|error| {
            let advice = match error.is_syntax() && memchr::memmem::find(&text, b"Infinity").is_some() {
                true => "JSON has no Infinity, so write a large number",
                false => "copy or download the file again",
            };
            failure(path.display(), format!("{error}; {advice}"))
        })
    }
}

fn as_tokenizer_error(error: Error) -> Error {
    match error {
        Error::Hub { repo, cause } => failure(repo, cause),
        other => other,
    }
}

/// A text file as UTF-8, without its byte-order mark.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut text = Vec::new();
    let file = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(fs_err::File::open(path)?);
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)?;
    let cause = match text.trim_ascii() {
        [b'G', b'G', b'U', b'F', ..] => {
            "this is a GGUF model; name the tokenizer.json of the model that it was made from"
        }
        _ if text.len() as u64 > MAX_FILE_BYTES => {
            "the file is past the limit of 256 MiB; name the tokenizer, not weights"
        }
        [] => "the file is empty; copy or download it again",
        [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            "this is UTF-16 without a byte-order mark; save it as UTF-8"
        }
        start if start.starts_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer; run `git lfs pull` to get the file"
        }
        start if start.iter().take(64).any(|&byte| byte == 0) => {
            "this is binary, such as a SentencePiece model; name a tokenizer.json or a tiktoken.model"
        }
        _ => return Ok(text),
    };
    Err(failure(path.display(), cause))
}
