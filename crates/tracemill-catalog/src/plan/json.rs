//! JSON as Python writes it: on one line and in ASCII. Fingerprints depend on these bytes.

use std::io::{self, Write};

use serde::Serialize;

/// An object that borrows its values. Building a `serde_json::Value` for each row took a fifth of a full plan's time.
#[derive(Default)]
pub(super) struct Object<'a>(Vec<(&'static str, Cell<'a>)>);

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Cell<'a> {
    Flag(bool),
    Number(u64),
    Text(&'a str),
    Numbers(&'a [u32]),
    Texts(Vec<&'a str>),
    Object(Object<'a>),
}

impl<'a> Object<'a> {
    pub(super) fn set(&mut self, name: &'static str, value: impl Into<Cell<'a>>) -> &mut Self {
        self.0.push((name, value.into()));
        self
    }

    pub(super) fn set_some(&mut self, name: &'static str, value: Option<impl Into<Cell<'a>>>) -> &mut Self {
        if let Some(value) = value { self.set(name, value) } else { self }
    }

    /// A flag that is left out when false, unless `always`.
    pub(super) fn set_flag(&mut self, name: &'static str, flag: bool, always: bool) -> &mut Self {
        self.set_some(name, (flag || always).then_some(flag))
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, cell)| (name, cell)))
    }
}

macro_rules! cell_from {
    ($($type:ty => $variant:ident),*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
cell_from!(bool => Flag, u32 => Number, u64 => Number, &'a str => Text, &'a [u32] => Numbers, Vec<&'a str> => Texts, Object<'a> => Object);

struct Ascii;

impl serde_json::ser::Formatter for Ascii {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        if text.bytes().fold(0, u8::max) < 0x7f {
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
