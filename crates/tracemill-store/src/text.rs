//! Files as text, and text as JSON values.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use serde_json::value::RawValue;
use tracemill_aggregate::mend_non_finite;
use tracemill_measure::open_text;

use crate::error::unreadable;

/// For a file that is read whole. 100,000 rows take a fifth of it.
const MAX_TEXT_BYTES: u64 = 1 << 30;

pub(crate) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    open_text(path).and_then(|text| text.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes)).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err("is larger than 1 GiB; split it".to_owned());
    }
    match String::from_utf8(bytes) {
        Ok(text) if !text.bytes().take(64).any(|byte| byte == 0) => Ok(text),
        _ => Err("is not text in UTF-8, nor in UTF-16 with a byte order mark; save it as UTF-8".to_owned()),
    }
}

/// Python writes `NaN` and `Infinity`, which JSON lacks. They become `null`.
pub(crate) fn without_non_finite(text: &str) -> Cow<'_, str> {
    if !text.contains("NaN") && !text.contains("Infinity") {
        return text.into();
    }
    String::from_utf8_lossy(&mend_non_finite(text.as_bytes(), |_| b"null".to_vec())).into_owned().into()
}

/// The items of an array, or the values that follow one another, as in JSON Lines. There, a broken line spoils only
/// itself.
pub(crate) fn rows(text: &str) -> Result<Vec<Result<&RawValue, String>>, String> {
    let fault = |error: serde_json::Error| match error.is_eof() {
        true => format!("is not whole JSON ({error}); it may have been cut off, so fetch or write it again"),
        false => format!("is not JSON ({error}); correct it there"),
    };
    // The usual case, which spares a pass over the text.
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return Ok(items.into_iter().map(Ok).collect());
    }
    let documents = match serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<&RawValue>, _>>() {
        Ok(documents) => documents,
        Err(error) => {
            let lines = || (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
            let is_row = |line: &str| line.starts_with('{') && serde_json::from_str::<&RawValue>(line).is_ok();
            if text.trim_start().starts_with('[') || !lines().take(2).any(|(_, line)| is_row(line)) {
                return Err(fault(error));
            }
            let row = |(number, line): (u64, _)| {
                let in_file = |error| fault(error).replace(" at line 1 ", &format!(" at line {number} "));
                serde_json::from_str(line).map_err(in_file)
            };
            return Ok(lines().map(row).collect());
        }
    };
    let mut rows = Vec::new();
    for document in documents {
        match document.get().starts_with('[') {
            true => {
                rows.extend(serde_json::from_str::<Vec<&RawValue>>(document.get()).map_err(fault)?.into_iter().map(Ok))
            }
            false => rows.push(Ok(document)),
        }
    }
    Ok(rows)
}

/// A file that holds one value.
pub(crate) fn read_json(path: &Path) -> Result<serde_json::Value, String> {
    serde_json::from_str(&without_non_finite(&read(path)?)).map_err(|error| format!("is not JSON ({error})"))
}

/// At most this many characters, with a mark where it was cut.
pub(crate) fn clipped(text: &str, chars: usize) -> String {
    text.char_indices().nth(chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_bare_words_become_null() {
        let mended = super::without_non_finite(r#"{"a\"NaN": NaN, "é\\": [-Infinity, "Infinity"]}"#);
        assert_eq!(mended, r#"{"a\"NaN": null, "é\\": [null, "Infinity"]}"#);
    }
}
