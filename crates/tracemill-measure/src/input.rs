//! Opens result files as people save them.

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

const BUFFER_BYTES: usize = 256 << 10;

/// The file as UTF-8, whatever its byte order mark says. The first `fill_buf` gives a whole buffer, to tell its
/// layout by. One that is no text fails with `InvalidData`, the cause and the next step.
pub fn open_text(path: &Path) -> io::Result<BufReader<impl Read + use<>>> {
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(File::open(path)?);
    let mut start = Vec::new();
    text.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start)?;
    let refusal = match start[..] {
        [0x1f, 0x8b, ..] => "it is compressed; unpack it with gunzip",
        [1..=255, 0, 1..=255, 0, ..] | [0, 1..=255, 0, 1..=255, ..] => {
            "it is UTF-16 without a byte-order mark; save it as UTF-8"
        }
        _ => return Ok(BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(text))),
    };
    Err(io::Error::new(ErrorKind::InvalidData, refusal))
}
