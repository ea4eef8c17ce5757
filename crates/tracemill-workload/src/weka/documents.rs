//! Cuts a file into texts that can be parsed on their own, whatever its compression, encoding and layout.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;

/// The longest JSONL line or JSON file, once decompressed.
const MAX_DOCUMENT_BYTES: usize = 1 << 30;
/// The longest stretch of blank lines. It ends a small compressed file that holds nothing else.
const MAX_BLANK_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 128 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Files that get mistaken for traces: the bytes that give one away, their offset, and what to say.
const OTHER_FORMATS: [(&[u8], usize, &str); 8] = [
    (b"PAR1", 0, "this is Parquet; export it as JSONL"),
    (b"PK\x03\x04", 0, "this is a zip archive; unpack it first"),
    (b"ustar", 257, "this is a tar archive; unpack it first"),
    (b"\xfd7zXZ", 0, "this is compressed with xz; unpack it first, or use gzip or zstd"),
    (b"BZh", 0, "this is compressed with bzip2; unpack it first, or use gzip or zstd"),
    (b"\x1f\x8b", 0, "this is compressed twice; unpack it first"),
    (b"version https://git-lfs", 0, "this is a Git LFS pointer; run `git lfs pull` to get the file"),
    (b"<", 0, "this is a web page or XML, not JSON; download the raw file"),
];

pub(super) struct Document {
    /// Where the text lies in the buffer.
    pub text: Range<usize>,
    /// The line of the file on which the text starts, from 1.
    pub line: usize,
    pub is_whole_file: bool,
}

pub(super) struct Documents {
    reader: BufReader<Box<dyn Read>>,
    max_bytes: usize,
    lines_read: usize,
    started: bool,
}

/// Counts the bytes taken from the disk, for the progress bar.
struct Counted(std::fs::File, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, Ordering::Relaxed))
    }
}

fn refusal(cause: impl Into<String>) -> io::Error {
    io::Error::other(cause.into())
}

/// What to say of a file that does not start like JSON.
fn what_else(start: &[u8]) -> String {
    match OTHER_FORMATS.iter().find(|(mark, at, _)| start.get(*at..at + mark.len()) == Some(mark)) {
        Some((_, _, advice)) => (*advice).to_owned(),
        None if start.contains(&0) => {
            "this is binary, or UTF-16 without a byte-order mark; save the traces as UTF-8".to_owned()
        }
        None => {
            let opening: String = String::from_utf8_lossy(start.trim_ascii_start()).chars().take(16).collect();
            format!("this is not JSON, for it starts with {opening:?}; docs/traces.md describes the format")
        }
    }
}

/// A reader's first bytes, and the reader with those put back. A pipe or a decoder may give them a few at a time.
fn peek(mut reader: impl Read + 'static) -> io::Result<(Vec<u8>, impl Read + 'static)> {
    let mut start = Vec::new();
    reader.by_ref().take(512).read_to_end(&mut start)?;
    Ok((start.clone(), io::Cursor::new(start).chain(reader)))
}

impl Documents {
    pub(super) fn open(path: &Path, bytes_read: Arc<AtomicU64>) -> io::Result<Self> {
        let (start, file) = peek(Counted(std::fs::File::open(path)?, bytes_read))?;
        let plain: Box<dyn Read> = match start[..] {
            [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(file)),
            // The second pattern is a skippable frame, with which parallel compressors start.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::new(file)?;
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            _ => Box::new(file),
        };
        Self::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain), MAX_DOCUMENT_BYTES)
    }

    fn new(text: impl Read + 'static, max_bytes: usize) -> io::Result<Self> {
        let (start, text) = peek(text)?;
        let is_json = matches!(start.trim_ascii_start(), [] | [b'{' | b'['] | [b'{' | b'[', 1..=255, ..]);
        if !is_json {
            return Err(refusal(what_else(&start)));
        }
        let reader: BufReader<Box<dyn Read>> = BufReader::with_capacity(BUFFER_BYTES, Box::new(text));
        Ok(Self { reader, max_bytes, lines_read: 0, started: false })
    }

    /// Appends the next line of JSONL to a buffer, or else the rest of the file.
    pub(super) fn next(&mut self, buffer: &mut Vec<u8>) -> io::Result<Option<Document>> {
        let blanks = buffer.len();
        if !self.read_blanks(buffer)? {
            return Ok(None);
        }
        let line = self.lines_read + 1 + newlines(&buffer[blanks..]);
        let start = blanks + memchr::memrchr(b'\n', &buffer[blanks..]).map_or(0, |newline| newline + 1);
        self.within_limit(&buffer[start..]).read_until(b'\n', buffer)?;
        self.lines_read = line;

        let mut is_whole_file = false;
        if !std::mem::replace(&mut self.started, true) && buffer.len() - start <= self.max_bytes {
            let line_end = buffer.len();
            is_whole_file = !self.read_blanks(buffer)?;
            self.lines_read += newlines(&buffer[line_end..]);
            if !is_whole_file && continues_on_next_line(&buffer[start..]) {
                self.within_limit(&buffer[start..]).read_to_end(buffer)?;
                is_whole_file = true;
            }
        } else if matches!(buffer[start..].trim_ascii(), b"{" | b"[") {
            // An indented trace follows some that took one line each, as after `cat *.json`.
            self.within_limit(&buffer[start..]).read_to_end(buffer)?;
        }
        let text = &buffer[start..];
        if text.len() > self.max_bytes {
            return Err(refusal(format!(
                "the text from line {line} is past the limit of {} MiB; store one trace per line or per file",
                self.max_bytes >> 20
            )));
        }
        // Files that were joined with `cat` keep their marks.
        let mark = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        Ok(Some(Document { text: start + mark..start + text.trim_ascii_end().len(), line, is_whole_file }))
    }

    /// Reads no further than one byte past the limit for a text.
    fn within_limit(&mut self, text: &[u8]) -> impl BufRead + use<'_> {
        self.reader.by_ref().take((self.max_bytes + 1).saturating_sub(text.len()) as u64)
    }

    /// Appends white space to the text, and tells whether anything follows.
    fn read_blanks(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        let limit = text.len() + MAX_BLANK_BYTES;
        while text.len() <= limit {
            let buffer = self.reader.fill_buf()?;
            let (blanks, rest) = (buffer.len() - buffer.trim_ascii_start().len(), buffer.trim_ascii_start().len());
            text.extend_from_slice(&buffer[..blanks]);
            self.reader.consume(blanks);
            if blanks == 0 || rest > 0 {
                return Ok(rest > 0);
            }
        }
        Err(refusal(format!("the blank space after line {} is past the limit of 16 MiB; remove it", self.lines_read)))
    }
}

fn newlines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

fn continues_on_next_line(line: &[u8]) -> bool {
    let mut values = serde_json::Deserializer::from_slice(line.trim_ascii_end()).into_iter::<IgnoredAny>();
    values.find_map(Result::err).is_some_and(|error| error.is_eof())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_text_is_refused_at_the_limit() {
        for start in ["{\"id\":\"", "{}\n\n{\"id\":\"", "{\n\"id\":\""] {
            let mut documents = Documents::new(start.as_bytes().chain(io::repeat(b'x')), 1 << 20).unwrap();
            let error =
                std::iter::repeat_with(|| documents.next(&mut Vec::new())).take(2).find_map(Result::err).unwrap();
            let line = if start.starts_with("{}") { 3 } else { 1 };
            assert!(error.to_string().starts_with(&format!("the text from line {line} is past the limit of 1 MiB")));
        }
    }
}
