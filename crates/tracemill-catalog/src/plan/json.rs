//! JSON as Python writes it: on one line and in ASCII. Fingerprints depend on these bytes.

use std::io::{self, Write};

use serde::Serialize;

struct Ascii;

impl serde_json::ser::Formatter for Ascii {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.encode_utf16().try_for_each(|unit| match unit {
            ..0x7f => out.write_all(&[unit as u8]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}

pub(super) fn ascii(value: &impl Serialize) -> String {
    let mut bytes = Vec::new();
    let written = value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, Ascii));
    written.ok().and(String::from_utf8(bytes).ok()).expect("rows are plain values, and memory takes any write")
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_escaped_as_python_does() {
        assert_eq!(super::ascii(&["é\u{7f}\n😀/"]), r#"["\u00e9\u007f\n\ud83d\ude00/"]"#);
    }
}
