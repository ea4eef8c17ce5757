//! `scrapes.journal`: a line that names the version, then frames of length, CRC-32 and an entry.
//!
//! An entry is JSON, a line feed, and for a scrape its changes in the form of [`crate::delta`]. Released versions of
//! this format must stay readable.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::Path;

use fs_err::File;

use crate::entry::Entry;

pub(crate) const FILE_NAME: &str = "scrapes.journal";
const MAGIC: &str = "tracemill scrapes ";
const HEADER: &str = "tracemill scrapes 1\n";

pub(crate) struct Writer {
    file: File,
}

impl Writer {
    /// Refuses to replace an earlier journal.
    pub(crate) fn create(dir: &Path) -> io::Result<Self> {
        let mut file = File::create_new(dir.join(FILE_NAME))?;
        file.write_all(HEADER.as_bytes())?;
        Ok(Self { file })
    }

    pub(crate) fn append(&mut self, entry: &Entry) -> io::Result<()> {
        let mut frame = vec![0; 8];
        serde_json::to_writer(&mut frame, entry)?;
        frame.push(b'\n');
        if let Entry::Scrape(scrape) = entry {
            frame.extend(&scrape.changes);
        }
        let (head, body) = frame.split_at_mut(8);
        head[..4].copy_from_slice(&u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes());
        head[4..].copy_from_slice(&checksum(body));
        self.file.write_all(&frame)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

fn checksum(body: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(body);
    crc.sum().to_le_bytes()
}

pub(crate) struct Reader {
    file: BufReader<File>,
    unread: u64,
    damaged_bytes: u64,
}

impl Reader {
    /// `None` if there is no journal, or its writer died before the first line was whole.
    pub(crate) fn open(dir: &Path) -> io::Result<Option<Self>> {
        let path = dir.join(FILE_NAME);
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let size = file.metadata()?.len();
        let mut file = BufReader::with_capacity(1 << 20, file);
        let mut header = Vec::new();
        file.by_ref().take(HEADER.len() as u64).read_to_end(&mut header)?;
        if header == HEADER.as_bytes() {
            return Ok(Some(Self { file, unread: size.saturating_sub(HEADER.len() as u64), damaged_bytes: 0 }));
        }
        let problem = match &header {
            _ if HEADER.as_bytes().starts_with(&header) => return Ok(None),
            _ if header.starts_with(MAGIC.as_bytes()) => "was written by a later tracemill; use that version",
            _ => "is not a journal of scrapes; move it away",
        };
        Err(io::Error::new(ErrorKind::InvalidData, format!("{} {problem}", path.display())))
    }

    /// `None` at the end, or at the first frame that is not whole and sound.
    pub(crate) fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        let Some(after_head) = self.unread.checked_sub(8) else { return Ok(None) };
        let (mut length, mut crc) = ([0; 4], [0; 4]);
        self.file.read_exact(&mut length)?;
        self.file.read_exact(&mut crc)?;
        let length = u32::from_le_bytes(length);
        let Some(after_body) = after_head.checked_sub(length.into()) else { return Ok(None) };
        let mut body = vec![0; length as usize];
        self.file.read_exact(&mut body)?;
        let entry = (checksum(&body) == crc).then(|| decode(&body)).flatten();
        self.damaged_bytes = if entry.is_none() { self.unread } else { 0 };
        self.unread = after_body;
        Ok(entry)
    }

    /// What was left unread after a frame that is whole but wrong. A torn tail does not count.
    pub(crate) fn damaged_bytes(&self) -> u64 {
        self.damaged_bytes
    }
}

fn decode(body: &[u8]) -> Option<Entry> {
    let (json, changes) = body.split_at(memchr::memchr(b'\n', body)?);
    let mut entry = serde_json::from_slice(json).ok()?;
    if let Entry::Scrape(scrape) = &mut entry {
        scrape.changes = changes[1..].to_vec();
    }
    Some(entry)
}
