//! The append-only file from which every other file of a run can be rebuilt.
//!
//! It opens with a line that gives the format's version. Each entry then follows as a frame: the length of its
//! payload and a checksum, both 32 bits and little-endian, and the payload.

mod entry;
mod field;

use std::io::{self, BufRead, Read};

use xxhash_rust::xxh3::xxh3_64;

pub(crate) use entry::{Entry, Header, Release};

const MAGIC: &str = "tracemill journal ";
pub(crate) const VERSION: u32 = 1;
const FRAME_HEAD_BYTES: usize = 8;
/// Far above the entry of the longest response that the client accepts. A greater length is damage.
const MAX_PAYLOAD_BYTES: u64 = 256 << 20;

pub(crate) fn write_opening(out: &mut Vec<u8>) {
    out.extend(format!("{MAGIC}{VERSION}\n").bytes());
}

pub(crate) fn write_frame(out: &mut Vec<u8>, entry: &Entry) {
    let head = out.len();
    out.extend([0; FRAME_HEAD_BYTES]);
    entry.encode(out);
    let (head, payload) = out[head..].split_at_mut(FRAME_HEAD_BYTES);
    head[..4].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    head[4..].copy_from_slice(&checksum(payload));
}

fn checksum(payload: &[u8]) -> [u8; 4] {
    (xxh3_64(payload) as u32).to_le_bytes()
}

/// The version that the opening line gives, or `None` if the input is not a journal.
pub(crate) fn read_opening(input: &mut impl BufRead) -> io::Result<Option<u32>> {
    let mut line = Vec::new();
    input.take(64).read_until(b'\n', &mut line)?;
    Ok(str::from_utf8(&line).ok().and_then(|line| line.strip_prefix(MAGIC)?.strip_suffix('\n')?.parse().ok()))
}

/// Reads the frames that follow the opening line.
pub(crate) struct Reader<R> {
    input: R,
    buffer: Vec<u8>,
    /// The bytes that belonged to no sound entry.
    pub(crate) dropped_bytes: u64,
}

impl<R: Read> Reader<R> {
    pub(crate) fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), dropped_bytes: 0 }
    }

    /// The next sound entry. A frame with a wrong checksum is passed over, and a torn one ends the journal.
    pub(crate) fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        loop {
            self.fill(FRAME_HEAD_BYTES as u64)?;
            let Ok([a, b, c, d, expected @ ..]) = <[u8; FRAME_HEAD_BYTES]>::try_from(self.buffer.as_slice()) else {
                self.dropped_bytes += self.buffer.len() as u64;
                return Ok(None);
            };
            let length = u64::from(u32::from_le_bytes([a, b, c, d]));
            self.fill(length.min(MAX_PAYLOAD_BYTES))?;
            if checksum(&self.buffer) == expected
                && let Some(entry) = Entry::decode(&self.buffer)
            {
                return Ok(Some(entry));
            }
            self.dropped_bytes += (FRAME_HEAD_BYTES + self.buffer.len()) as u64;
        }
    }

    /// Grows the buffer only by what is really there, whatever a damaged length asks for.
    fn fill(&mut self, bytes: u64) -> io::Result<()> {
        self.buffer.clear();
        self.input.by_ref().take(bytes).read_to_end(&mut self.buffer).map(drop)
    }
}
