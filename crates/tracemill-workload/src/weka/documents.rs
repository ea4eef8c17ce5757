//! Cuts a file into texts that can be parsed on their own, whatever its compression, encoding and layout.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;

/// The longest JSONL line or JSON file, once decompressed. The largest real traces are tens of megabytes.
const MAX_DOCUMENT_BYTES: u64 = 1 << 30;
const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Document {
    pub text: Vec<u8>,
    /// The line of the file on which the text starts, from 1.
    pub line: usize,
}

pub(super) struct Documents {
    reader: BufReader<Box<dyn Read>>,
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

impl Documents {
    pub(super) fn open(path: &Path, bytes_read: Arc<AtomicU64>) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(BUFFER_BYTES, Counted(std::fs::File::open(path)?, bytes_read));
        let plain: Box<dyn Read> = match file.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
            // The second pattern is a skippable frame, with which parallel compressors start.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::with_buffer(file)?;
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
            [b'P', b'A', b'R', b'1', ..] => return Err(io::Error::other("this is Parquet; export it as JSONL")),
            [b'P', b'K', 3, 4, ..] => return Err(io::Error::other("this is a zip archive; unpack it first")),
            _ => Box::new(file),
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
        Ok(Self { reader: BufReader::with_capacity(BUFFER_BYTES, Box::new(text)), lines_read: 0, started: false })
    }

    /// The next line of JSONL, or the whole of any other file.
    pub(super) fn next(&mut self) -> io::Result<Option<Document>> {
        let mut text = Vec::new();
        while text.trim_ascii_start().is_empty() {
            text.clear();
            if self.reader.by_ref().take(MAX_DOCUMENT_BYTES + 1).read_until(b'\n', &mut text)? == 0 {
                return Ok(None);
            }
            self.lines_read += 1;
        }
        let is_first = !std::mem::replace(&mut self.started, true);
        if is_first && !self.reader.fill_buf()?.is_empty() && continues_on_next_line(&text) {
            self.reader.by_ref().take(MAX_DOCUMENT_BYTES + 1 - text.len() as u64).read_to_end(&mut text)?;
        }
        if text.len() as u64 > MAX_DOCUMENT_BYTES {
            return Err(io::Error::other(format!(
                "the text from line {} is past the limit of 1 GiB; store one trace per line or per file",
                self.lines_read
            )));
        }
        text.truncate(text.trim_ascii_end().len());
        Ok(Some(Document { text, line: self.lines_read }))
    }
}

fn continues_on_next_line(line: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(line.trim_ascii_end()).is_err_and(|error| error.is_eof())
}
