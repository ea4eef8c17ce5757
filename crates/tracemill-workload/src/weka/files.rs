//! Reads the recordings of many files in order, parsing on all cores with a bounded amount of text in memory.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use memchr::memmem;
use rayon::prelude::*;
use serde::de::IgnoredAny;

use super::documents::{Document, Documents};
use super::fault::{Fault, Origin, shortened};
use super::parse::parse;
use super::recording::Recording;
use crate::{Error, Notice, Notify};

/// Text is parsed in batches of about this size.
const BATCH_BYTES: usize = 16 << 20;
const BATCH_DOCUMENTS: usize = 4096;

/// Runs `convert` on each recording in parallel, and hands the results to `accept` in file order until it breaks.
/// There must be a trace, and no two may share an id. A fault that comes after the break is not reported.
pub fn read<T: Send>(
    files: &[PathBuf],
    notify: Notify,
    convert: impl Fn(Recording) -> Result<T, Fault> + Sync,
    mut accept: impl FnMut(T) -> Result<ControlFlow<()>, Error>,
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
    let mut origins = HashMap::new();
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
                let values: Vec<Result<_, Fault>> = (parsed.recordings.into_par_iter())
                    .map(|recording| {
                        let id = recording.id.clone();
                        let value =
                            convert(recording).map_err(|fault| fault.in_trace(several.then_some(id.as_str())))?;
                        Ok((id, value))
                    })
                    .collect();
                Ok((origin, values, parsed.unknown_keys))
            })
            .collect();
        for document in converted {
            let (origin, values, keys) = document?;
            unknown_keys.extend(keys);
            for value in values {
                let (id, value) = value.map_err(|fault| origin.error(fault))?;
                if let Some(earlier) = origins.insert(id.clone(), origin) {
                    let cause = format!("trace id {id:?} is also used at {earlier}; give each trace an id of its own");
                    return Err(origin.error(Fault::whole(cause)));
                }
                if accept(value)?.is_break() {
                    break 'files;
                }
            }
        }
        let done_bytes = texts.bytes_read.load(Ordering::Relaxed);
        notify(Notice::Reading { traces: origins.len(), done_bytes, total_bytes });
    }
    if origins.is_empty() {
        return Err(Error::Corpus("the input holds no trace; check the path".to_owned()));
    }
    warn_of_unknown_keys(&unknown_keys, notify);
    Ok(())
}

fn warn_of_unknown_keys(unknown_keys: &BTreeSet<String>, notify: Notify) {
    if !unknown_keys.is_empty() {
        let shown: Vec<_> = unknown_keys.iter().take(10).map(|key| format!("{:?}", shortened(key))).collect();
        let message = format!(
            "ignored {} key(s) that the trace format does not have: {}; check their spelling if they should count",
            unknown_keys.len(),
            shown.join(", ")
        );
        notify(Notice::Warning { code: "unknown_trace_keys", message });
    }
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
