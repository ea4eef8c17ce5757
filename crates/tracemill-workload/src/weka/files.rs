//! Reads the recordings of many files in order, parsing on all cores with a bounded amount of text in memory.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memchr::memmem;
use rayon::prelude::*;
use serde::de::IgnoredAny;

use super::documents::{Document, Documents};
use super::parse::shortened;
use super::{Fault, Recording, parse};
use crate::{Error, Notice, Notify};

/// Text is parsed in batches of about this size.
const BATCH_BYTES: usize = 16 << 20;
const BATCH_DOCUMENTS: usize = 4096;

/// The file and line on which a trace starts.
#[derive(Debug, Clone, Copy)]
pub struct Origin<'a> {
    path: &'a Path,
    line: usize,
}

impl std::fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.path.display(), self.line)
    }
}

impl Origin<'_> {
    pub(crate) fn error(self, fault: Fault) -> Error {
        let mut place = match fault.position {
            Some((line, column)) => format!("{}:{}:{column}", self.path.display(), self.line + line.saturating_sub(1)),
            None => self.to_string(),
        };
        if !fault.field.is_empty() {
            place = format!("{place}: {}", fault.field);
        }
        Error::Trace { place, cause: fault.cause }
    }
}

/// Whether a file of this name holds traces. Hidden files, such as the `._name` copies of macOS, do not.
pub(crate) fn is_trace_file_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let plain = [".gz", ".zst", ".zstd"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    !name.starts_with('.') && [".json", ".jsonl", ".ndjson"].iter().any(|ending| plain.ends_with(ending))
}

/// The file itself, or the trace files directly in a directory, sorted by name.
pub fn trace_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let metadata = std::fs::metadata(path)
        .map_err(|error| Error::Corpus(format!("cannot open {}: {error}; check the path", path.display())))?;
    if !metadata.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs_err::read_dir(path)? {
        let entry = entry?;
        if is_trace_file_name(&entry.file_name().to_string_lossy()) && !entry.path().is_dir() {
            files.push(entry.path());
        }
    }
    if files.is_empty() {
        return Err(Error::Corpus(format!(
            "{} has no .json or .jsonl file, plain or compressed; name the folder that holds the traces directly",
            path.display()
        )));
    }
    files.sort();
    Ok(files)
}

/// Runs `convert` on each recording in parallel, and hands the results to `accept` in file order until it breaks.
/// A fault that comes after the break is not reported.
pub fn read<'a, T: Send>(
    files: &'a [PathBuf],
    notify: Notify,
    convert: impl Fn(Recording) -> Result<T, Fault> + Sync,
    mut accept: impl FnMut(T, Origin<'a>) -> Result<ControlFlow<()>, Error>,
) -> Result<(), Error> {
    let total_bytes = files.iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum();
    let mut texts = Texts {
        unopened: files.iter(),
        open: None,
        skips_other_json: files.len() > 1,
        bytes_read: Arc::default(),
        notify,
    };
    let mut buffer = Vec::new();
    let mut unknown_keys = BTreeSet::new();
    let mut traces = 0;
    'files: loop {
        let batch = texts.next_batch(&mut buffer);
        if batch.is_empty() {
            break;
        }
        let converted: Vec<Result<_, Error>> = (batch.into_par_iter().with_max_len(1))
            .map(|document| {
                let (origin, text) = document?;
                let parsed = parse(&buffer[text]).map_err(|fault| origin.error(fault))?;
                let several = parsed.recordings.len() > 1;
                let values: Vec<_> = (parsed.recordings.into_par_iter())
                    .map(|recording| {
                        let id = several.then(|| recording.id.clone());
                        convert(recording).map_err(|fault| fault.in_trace(id.as_deref()))
                    })
                    .collect();
                Ok((origin, values, parsed.unknown_keys))
            })
            .collect();
        for document in converted {
            let (origin, values, keys) = document?;
            unknown_keys.extend(keys);
            for value in values {
                traces += 1;
                if accept(value.map_err(|fault| origin.error(fault))?, origin)?.is_break() {
                    break 'files;
                }
            }
        }
        notify(Notice::Reading { traces, done_bytes: texts.bytes_read.load(Ordering::Relaxed), total_bytes });
    }
    if !unknown_keys.is_empty() {
        let shown: Vec<_> = unknown_keys.iter().take(10).map(|key| format!("{:?}", shortened(key))).collect();
        let message = format!(
            "ignored {} key(s) that the trace format does not have: {}; check their spelling if they should count",
            unknown_keys.len(),
            shown.join(", ")
        );
        notify(Notice::Warning { code: "unknown_trace_keys", message });
    }
    Ok(())
}

/// Where a text comes from, and where it lies in its batch's buffer.
type Text<'a> = Result<(Origin<'a>, Range<usize>), Error>;

/// The texts of all files, in order.
struct Texts<'a, 'n> {
    unopened: std::slice::Iter<'a, PathBuf>,
    open: Option<(&'a Path, Documents)>,
    skips_other_json: bool,
    bytes_read: Arc<AtomicU64>,
    notify: Notify<'n>,
}

impl<'a> Texts<'a, '_> {
    /// Refills the buffer. Using one for all batches saves the kernel from clearing fresh memory for each text.
    fn next_batch(&mut self, buffer: &mut Vec<u8>) -> Vec<Text<'a>> {
        buffer.clear();
        let mut batch: Vec<Text> = Vec::new();
        while buffer.len() < BATCH_BYTES
            && batch.len() < BATCH_DOCUMENTS
            && batch.last().is_none_or(Result::is_ok)
            && let Some(text) = self.next(buffer).transpose()
        {
            batch.push(text);
        }
        batch
    }

    fn next(&mut self, buffer: &mut Vec<u8>) -> Result<Option<(Origin<'a>, Range<usize>)>, Error> {
        loop {
            let is_first = self.open.is_none();
            let (path, mut documents) = if let Some(open) = self.open.take() {
                open
            } else if let Some(path) = self.unopened.next() {
                (&**path, Documents::open(path, Arc::clone(&self.bytes_read)).map_err(|error| unreadable(path, error))?)
            } else {
                return Ok(None);
            };
            let filled = buffer.len();
            match documents.next(buffer).map_err(|error| unreadable(path, error))? {
                Some(Document { text, is_whole_file: true, .. })
                    if self.skips_other_json && is_other_json(&buffer[text.clone()]) =>
                {
                    let message = format!("skipped {}, which holds no trace; move it elsewhere", path.display());
                    (self.notify)(Notice::Warning { code: "stray_file", message });
                }
                Some(Document { text, line, .. }) => {
                    self.open = Some((path, documents));
                    return Ok(Some((Origin { path, line }, text)));
                }
                None if is_first => return Err(file_error(path, "the file is empty; remove it or copy it again")),
                None => {}
            }
            buffer.truncate(filled);
        }
    }
}

fn file_error(path: &Path, cause: impl Into<String>) -> Error {
    Error::Trace { place: path.display().to_string(), cause: cause.into() }
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => {
            file_error(path, "the compressed data is cut short; copy or download the file again")
        }
        _ => file_error(path, format!("cannot be read: {error}")),
    }
}

/// Whether a text is valid JSON with no sign of a trace, such as a manifest that lies beside the traces.
fn is_other_json(text: &[u8]) -> bool {
    let is_list = |value: &[u8]| value.iter().find(|byte| !b": \t\r\n".contains(byte)) == Some(&b'[');
    let requests = b"\"requests\"";
    memmem::find(text, b"\"hash_id").is_none()
        && !memmem::find_iter(text, requests).any(|key| is_list(&text[key + requests.len()..]))
        && serde_json::from_slice::<IgnoredAny>(text).is_ok()
}
