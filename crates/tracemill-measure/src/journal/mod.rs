//! The append-only file from which every other file of a run can be rebuilt.
//!
//! It opens with a line that gives the format's version. Each entry then follows as a frame: the length of its
//! payload, a checksum of that length and one of the payload, each 32 bits and little-endian, and then the payload.
//! The first checksum lets a reader find the next frame after a damaged stretch.

mod entry;
mod field;

use std::io::{self, BufRead, Read};

use xxhash_rust::xxh3::xxh3_64;

pub(crate) use entry::{Entry, Header, Release};

const MAGIC: &str = "tracemill journal ";
pub(crate) const VERSION: u32 = 1;
const FRAME_HEAD_BYTES: usize = 12;
/// Far above the entry of the longest response that the client accepts. A greater length is damage.
const MAX_PAYLOAD_BYTES: usize = 256 << 20;

pub(crate) fn write_opening(out: &mut Vec<u8>) {
    out.extend(format!("{MAGIC}{VERSION}\n").bytes());
}

pub(crate) fn write_frame(out: &mut Vec<u8>, entry: &Entry) {
    let head = out.len();
    out.extend([0; FRAME_HEAD_BYTES]);
    entry.encode(out);
    let (head, payload) = out[head..].split_at_mut(FRAME_HEAD_BYTES);
    let length = (payload.len() as u32).to_le_bytes();
    head.copy_from_slice([length, checksum(&length), checksum(payload)].as_flattened());
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64(bytes) as u32).to_le_bytes()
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

    /// The next sound entry. After damage, the search for a head goes on byte by byte.
    pub(crate) fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        self.buffer.clear();
        while self.fill_to(FRAME_HEAD_BYTES)? {
            let word = |index: usize| self.buffer.as_chunks::<4>().0[index];
            let (length, expected) = (u32::from_le_bytes(word(0)) as usize, word(2));
            if checksum(&word(0)) != word(1) {
                self.buffer.remove(0);
                self.dropped_bytes += 1;
                continue;
            }
            self.fill_to(FRAME_HEAD_BYTES + length.min(MAX_PAYLOAD_BYTES))?;
            let payload = &self.buffer[FRAME_HEAD_BYTES..];
            if checksum(payload) == expected
                && let Some(entry) = Entry::decode(payload)
            {
                return Ok(Some(entry));
            }
            self.dropped_bytes += self.buffer.drain(..).len() as u64;
        }
        self.dropped_bytes += self.buffer.len() as u64;
        Ok(None)
    }

    /// Returns false if the input ends first. The buffer grows only by what is really there.
    fn fill_to(&mut self, bytes: usize) -> io::Result<bool> {
        self.input.by_ref().take((bytes - self.buffer.len()) as u64).read_to_end(&mut self.buffer)?;
        Ok(self.buffer.len() == bytes)
    }
}
