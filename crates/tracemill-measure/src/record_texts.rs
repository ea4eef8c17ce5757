//! Cuts `profile_export.jsonl` into the texts of its records, also after an editor or `jq` has laid it out anew.

use std::io::{self, BufRead, Read};
use std::path::Path;

use crate::input::open_text;

/// A record holds a number for each chunk: a million output tokens need about 10 MiB.
const MAX_RECORD_BYTES: usize = 256 << 20;

/// What should be the JSON of one record.
pub struct RecordText {
    bytes: Vec<u8>,
    /// The line on which it starts, from 1.
    pub line: usize,
    /// The file ended before the text did, as after a crash.
    pub ends_file: bool,
}

impl RecordText {
    pub fn json(&self) -> &[u8] {
        // Files that were joined with `cat` keep their marks.
        self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes).trim_ascii_end()
    }

    /// Whether the parser's error says only that the record stops halfway.
    pub fn is_cut(&self, error: &serde_json::Error) -> bool {
        let json = self.json();
        let last_line = json.rsplit(|&byte| byte == b'\n').next().unwrap_or(json);
        let lines = json.split(|&byte| byte == b'\n').count();
        // A cut after a decimal point is reported as a bad number.
        let is_at_end = (error.line(), error.column()) >= (lines, last_line.len());
        error.is_eof() || (error.is_syntax() && is_at_end && !json.ends_with(b"}"))
    }
}

/// The records of a file, without its blank lines.
pub fn record_texts(path: &Path) -> io::Result<impl Iterator<Item = io::Result<RecordText>> + use<>> {
    let mut reader = open_text(path)?;
    let mut texts = Texts { layout: Layout::of(reader.fill_buf()?), reader, line: 1 };
    Ok(std::iter::from_fn(move || texts.next_text().transpose()))
}

#[derive(Clone, Copy)]
enum Layout {
    /// One record to a line, as clients write them. Finding line ends is many times faster than matching braces.
    Lines,
    /// Indented, in a list, or with carriage returns for line ends.
    Free,
}

impl Layout {
    fn of(start: &[u8]) -> Self {
        let start = start.trim_ascii();
        let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii_end();
        let is_free = start.starts_with(b"[") || first_line == b"{" || first_line.contains(&b'\r');
        if is_free { Self::Free } else { Self::Lines }
    }
}

struct Texts<R> {
    reader: R,
    layout: Layout,
    /// The line of the next byte.
    line: usize,
}

impl<R: BufRead> Texts<R> {
    fn next_text(&mut self) -> io::Result<Option<RecordText>> {
        loop {
            let text = match self.layout {
                Layout::Lines => self.next_line()?,
                Layout::Free => self.next_object()?,
            };
            match text.bytes.len() {
                0 => return Ok(None),
                MAX_RECORD_BYTES => {
                    let (line, limit) = (text.line, MAX_RECORD_BYTES >> 20);
                    let cause =
                        format!("line {line} starts a record past the limit of {limit} MiB; keep one record a line");
                    return Err(io::Error::other(cause));
                }
                _ if text.json().is_empty() => {}
                _ => return Ok(Some(text)),
            }
        }
    }

    fn next_line(&mut self) -> io::Result<RecordText> {
        let mut bytes = Vec::new();
        self.reader.by_ref().take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut bytes)?;
        self.line += 1;
        Ok(RecordText { ends_file: !bytes.ends_with(b"\n"), bytes, line: self.line - 1 })
    }

    /// Passes over blank space and a list's punctuation. Anything else stays in the text, for the parser to report.
    fn next_object(&mut self) -> io::Result<RecordText> {
        let mut text = RecordText { bytes: Vec::new(), line: self.line, ends_file: true };
        let (mut depth, mut is_in_string, mut is_escaped) = (0i64, false, false);
        for byte in self.reader.by_ref().bytes() {
            let byte = byte?;
            self.line += usize::from(byte == b'\n');
            if text.bytes.is_empty() && (byte.is_ascii_whitespace() || b"[,]".contains(&byte)) {
                text.line = self.line;
                continue;
            }
            text.bytes.push(byte);
            match byte {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = is_in_string,
                b'"' => is_in_string = !is_in_string,
                b'{' if !is_in_string => depth += 1,
                b'}' if !is_in_string => depth -= 1,
                _ => {}
            }
            if (byte == b'}' && !is_in_string && depth <= 0) || text.bytes.len() == MAX_RECORD_BYTES {
                text.ends_file = false;
                break;
            }
        }
        Ok(text)
    }
}
