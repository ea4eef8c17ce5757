//! Opens input files, and says what is wrong with one.

use std::io::{BufRead, BufReader};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde_json::error::Category;

use crate::Error;

/// The file as UTF-8, whatever its byte order mark says.
pub(crate) fn open_text(path: &Path) -> Result<BufReader<impl std::io::Read + use<>>, Error> {
    let file = std::fs::File::open(path).map_err(|error| Error::reading(path, error))?;
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut reader = BufReader::with_capacity(256 << 10, text);
    if reader.fill_buf().map_err(|error| Error::reading(path, error))?.starts_with(&[0x1f, 0x8b]) {
        return Err(Error::reading(path, "it is compressed; unpack it with gunzip"));
    }
    Ok(reader)
}

/// Parses while it reads, so the parts that `T` ignores take no memory.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    serde_json::from_reader(open_text(path)?).map_err(|error| Error::reading(path, explain(&error)))
}

pub(crate) fn explain(error: &serde_json::Error) -> String {
    match error.classify() {
        Category::Syntax => format!("it is not strict JSON, which has no NaN, comment or trailing comma ({error})"),
        Category::Eof => format!("it is empty or stops halfway ({error})"),
        Category::Data | Category::Io => error.to_string(),
    }
}
