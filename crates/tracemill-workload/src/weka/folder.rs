//! Which files of a folder hold traces.

use std::path::{Path, PathBuf};

use crate::{Error, Notice, Notify};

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

/// Says when a part of a corpus may lie in a subfolder, which is not read.
pub(crate) fn warn_of_subfolders(path: &Path, notify: Notify) {
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path());
    let unread: Vec<_> =
        entries.filter(|entry| entry.is_dir() && !is_hidden(entry) && trace_files(entry).is_ok()).collect();
    if let Some(first) = unread.iter().min() {
        let message = format!(
            "left out {} subfolder(s) with JSON files, such as {}; if they hold traces, name one or move its files up",
            unread.len(),
            first.display()
        );
        notify(Notice::Warning { code: "stray_file", message });
    }
}
