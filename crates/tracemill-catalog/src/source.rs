//! The text of a file, and places in it.

use std::fmt;
use std::sync::{Arc, OnceLock};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub(crate) struct Source {
    /// The path from the catalog's root, with `/` between its parts.
    pub name: String,
    /// Without the byte-order mark. Line ends are as saved.
    pub text: String,
    /// The encoding that a byte-order mark announced.
    pub mark: Option<&'static Encoding>,
    /// Why `text` is not the whole file, and the first line affected.
    pub damage: Option<(u32, String)>,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub(crate) fn decode(name: &str, bytes: &[u8]) -> Arc<Self> {
        let (text, encoding, malformed) = UTF_8.decode(bytes);
        let line_of = |c: char| text.find(c).map(|at| text[..at].matches('\n').count() as u32 + 1);
        let damage = if let Some(line) = line_of('\0') {
            Some((line, "the file holds a NUL byte, so it is binary or UTF-16 without a byte-order mark".to_owned()))
        } else if malformed {
            Some((line_of('\u{fffd}').unwrap_or(1), format!("the file is not valid {}", encoding.name())))
        } else {
            None
        };
        let mark = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        Arc::new(Self { name: name.to_owned(), text: text.into_owned(), mark, damage, line_starts: OnceLock::new() })
    }

    pub(crate) fn new(name: &str, text: &str) -> Arc<Self> {
        Self::decode(name, text.as_bytes())
    }

    pub(crate) fn unreadable(name: &str, cause: String) -> Arc<Self> {
        let (name, damage) = (name.to_owned(), Some((1, cause)));
        Arc::new(Self { name, text: String::new(), mark: None, damage, line_starts: OnceLock::new() })
    }

    /// `text` as this file would be saved.
    pub(crate) fn encode(&self, text: &str) -> Vec<u8> {
        let marked = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        match self.mark {
            None => text.into(),
            Some(mark) if mark == UTF_16LE => marked().flat_map(u16::to_le_bytes).collect(),
            Some(mark) if mark == UTF_16BE => marked().flat_map(u16::to_be_bytes).collect(),
            Some(_) => format!("\u{feff}{text}").into(),
        }
    }

    /// `text` with the line ends that this file uses.
    pub(crate) fn with_own_line_ends(&self, text: &str) -> String {
        let text = text.replace("\r\n", "\n");
        if self.lines(1, 1).ends_with("\r\n") { text.replace('\n', "\r\n") } else { text }
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let after_newlines = self.text.match_indices('\n').map(|(at, _)| at + 1);
            std::iter::once(0).chain(after_newlines).filter(|&at| at < self.text.len()).collect()
        })
    }

    pub(crate) fn line_count(&self) -> u32 {
        self.line_starts().len() as u32
    }

    /// Where a line starts. Lines count from 1, and those past the last start at the end.
    pub(crate) fn offset(&self, line: u32) -> usize {
        self.line_starts().get(line.saturating_sub(1) as usize).copied().unwrap_or(self.text.len())
    }

    /// Lines `first` to `last`, with their ends.
    pub(crate) fn lines(&self, first: u32, last: u32) -> &str {
        self.text.get(self.offset(first)..self.offset(last + 1)).unwrap_or_default()
    }

    /// One line, without its end.
    pub(crate) fn line(&self, line: u32) -> &str {
        self.lines(line, line).trim_end_matches(['\r', '\n'])
    }

    /// The remedy, if a syntax error at this line comes from text pasted out of a web page or a chat.
    pub(crate) fn pasting_slip(&self, line: u32) -> Option<&'static str> {
        let near = self.lines(line.saturating_sub(1), line);
        let slips = [
            (
                near.contains(['\u{a0}', '\u{3000}']),
                "replace the non-breaking or wide spaces here or on the line above",
            ),
            (near.contains("```"), "remove the Markdown fence"),
            (near.contains(['“', '”', '‘', '’']), "use straight quotes"),
        ];
        slips.into_iter().find(|(applies, _)| *applies).map(|(_, fix)| fix)
    }

    pub(crate) fn at(self: &Arc<Self>, line: u32) -> Place {
        Place { source: Arc::clone(self), line: line.max(1) }
    }

    pub(crate) fn at_offset(self: &Arc<Self>, offset: usize) -> Place {
        self.at(self.line_starts().partition_point(|&start| start <= offset) as u32)
    }
}

/// A line of a file.
#[derive(Clone)]
pub struct Place {
    pub(crate) source: Arc<Source>,
    /// Counts from 1.
    pub line: u32,
}

impl Place {
    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// The line's text, without its indentation and cut to a readable length.
    pub fn excerpt(&self) -> String {
        crate::words::shorten(self.source.line(self.line).trim(), 200)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.line)
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_saved_again_as_it_was_read() {
        let text = "é: 1\r\n中: 2\r\n";
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        let forms: [Vec<u8>; 4] = [
            text.into(),
            format!("\u{feff}{text}").into(),
            units().flat_map(u16::to_le_bytes).collect(),
            units().flat_map(u16::to_be_bytes).collect(),
        ];
        for bytes in forms {
            let source = Source::decode("a", &bytes);
            assert_eq!((source.text.as_str(), source.line(2)), (text, "中: 2"));
            assert_eq!(source.encode(text), bytes);
        }
    }

    #[test]
    fn damage_names_its_line() {
        assert_eq!(Source::decode("a", b"a: 1\nb: caf\xe9\n").damage, Some((2, "the file is not valid UTF-8".into())));
        assert_eq!(Source::decode("a", b"a: 1\n\nb\0").damage.as_ref().unwrap().0, 3);
    }
}
