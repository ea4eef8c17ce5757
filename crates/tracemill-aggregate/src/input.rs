//! Opens input files, and says what is wrong with one.

use std::borrow::Cow;
use std::io::{BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::error::Category;

use crate::Error;

/// A file with `NaN` in it is held in memory, up to this size.
const MAX_MENDED_BYTES: u64 = 256 << 20;

/// A path whose ancestors are the folders above it, however it was spelled. Links are kept where that can be done.
pub(crate) fn full_path(path: &Path) -> PathBuf {
    let goes_up = path.components().any(|part| part == Component::ParentDir);
    let full = if goes_up { path.canonicalize() } else { std::path::absolute(path) };
    full.unwrap_or_else(|_| path.to_owned())
}

pub(crate) fn open_text(path: &Path) -> Result<BufReader<impl Read + use<>>, Error> {
    tracemill_measure::open_text(path).map_err(|error| Error::reading(path, error))
}

/// Parses while it reads, so the parts that `T` ignores take no memory.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let mut outcome = serde_json::from_reader(open_text(path)?);
    if outcome.as_ref().is_err_and(serde_json::Error::is_syntax) {
        let mut text = Vec::new();
        let length = open_text(path)?.take(MAX_MENDED_BYTES).read_to_end(&mut text);
        if length.is_ok_and(|length| (1..MAX_MENDED_BYTES).contains(&(length as u64))) {
            outcome = parse_json(&text);
        }
    }
    outcome.map_err(|error| Error::reading(path, explain(&error, 1)))
}

/// Also reads the `NaN` and `Infinity` that Python writes, as strings.
pub(crate) fn parse_json<T: DeserializeOwned>(text: &[u8]) -> serde_json::Result<T> {
    match serde_json::from_slice(text) {
        Err(error) if error.is_syntax() => {
            serde_json::from_slice(&mend_non_finite(text, |word| [b"\"", word, b"\""].concat()))
        }
        outcome => outcome,
    }
}

/// Replaces each `NaN` and `Infinity`, which Python writes and JSON lacks.
pub fn mend_non_finite(text: &[u8], replacement: impl Fn(&[u8]) -> Vec<u8>) -> Cow<'_, [u8]> {
    // Strings are matched too, so that the words inside them are passed over.
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|NaN|-?Infinity"#)
            .expect("the pattern is a constant, and the tests use it")
    });
    WORDS.replace_all(text, |found: &Captures| match &found[0] {
        string @ [b'"', ..] => string.to_vec(),
        word => replacement(word),
    })
}

/// The cause and the next step. The parsed text starts on `first_line` of its file.
pub(crate) fn explain(error: &serde_json::Error, first_line: usize) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    let place = format!("line {} column {}", first_line + error.line().saturating_sub(1), error.column());
    match error.classify() {
        Category::Io => message,
        Category::Eof => format!("it is empty or stops halfway, at {place}; copy it again"),
        Category::Data => format!("{cause} at {place}; correct it there"),
        Category::Syntax if cause.starts_with("invalid unicode") => format!("{place} is not UTF-8; save it as UTF-8"),
        Category::Syntax if cause == "trailing characters" => {
            format!("more follows the JSON value, at {place}; keep only one value there")
        }
        Category::Syntax => format!("it is not JSON ({cause} at {place}); remove any comment or stray character"),
    }
}
