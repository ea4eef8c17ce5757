//! Reading and writing the files that a sweep's state consists of.

use std::fs::{OpenOptions, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracemill_workload::weka::trace_files;
use walkdir::WalkDir;
use xxhash_rust::xxh3::Xxh3;

const SHARED: u32 = 0o666;
const PRIVATE: u32 = 0o600;

/// Replaces a file so that it is whole after a crash or a power cut. Each file has one writer.
pub(crate) fn write_durable(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_with_mode(path, bytes, SHARED)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_durable(path, &serde_json::to_vec_pretty(value)?)
}

/// For a file that may hold a credential.
pub(crate) fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_with_mode(path, bytes, PRIVATE)
}

fn write_with_mode(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let write = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder)?;
        let partial = path.with_file_name(format!(".{}.partial", path.file_name().unwrap_or_default().display()));
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(&partial)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        std::fs::rename(&partial, path)?;
        // Some network file systems cannot sync a folder.
        let _ = std::fs::File::open(folder)?.sync_all();
        Ok(())
    };
    write()
        .map_err(|error: io::Error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    serde_json::from_slice(&fs_err::read(path)?).map_err(|error| damaged(path, &error))
}

/// For a file from a Python program, whose `NaN` and `Infinity` become null.
pub(crate) fn read_python_json(path: &Path) -> io::Result<Value> {
    let text = fs_err::read(path)?;
    serde_json::from_slice(&tracemill_aggregate::mend_non_finite(&text, |_| b"null".to_vec()))
        .map_err(|error| damaged(path, &error))
}

/// Refuses a file that a newer tracemill wrote.
pub(crate) fn read_versioned<T: DeserializeOwned>(path: &Path, newest: u32) -> io::Result<T> {
    let json: Value = read_json(path)?;
    if let Some(version) = json["version"].as_u64().filter(|&version| version > newest.into()) {
        let path = path.display();
        return Err(io::Error::other(format!(
            "{path} has version {version}, and this tracemill reads {newest}; upgrade it"
        )));
    }
    T::deserialize(json).map_err(|error| damaged(path, &error))
}

fn damaged(path: &Path, error: &serde_json::Error) -> io::Error {
    io::Error::other(format!("{} is damaged: {error}", path.display()))
}

/// The file with its lock taken, or `None` if a process holds that. The lock lasts until every copy is closed.
pub(crate) fn try_lock(path: &Path) -> io::Result<Option<std::fs::File>> {
    let file = fs_err::OpenOptions::new().read(true).append(true).create(true).open(path)?.into_file();
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => {
            Err(io::Error::other(format!("cannot lock {} ({error}); use a file system with locks", path.display())))
        }
    }
}

/// The end of a log, which is empty if there is none.
pub(crate) fn tail(path: &Path, bytes_max: u64) -> String {
    let read = || {
        let mut file = std::fs::File::open(path)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes_max)))?;
        let mut bytes = Vec::new();
        file.take(bytes_max).read_to_end(&mut bytes).map(|_| bytes)
    };
    String::from_utf8_lossy(&read().unwrap_or_default()).into_owned()
}

/// The files at or under a path, sorted.
pub(crate) fn files_under(path: &Path, depth_max: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(path).max_depth(depth_max).sort_by_file_name().into_iter().flatten();
    entries.map(walkdir::DirEntry::into_path).filter(|path| path.is_file())
}

/// Of the content of a file, or of a folder's traces and their names.
pub(crate) fn digest(path: &Path) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Xxh3::new(), vec![0; 64 << 10]);
    for name in trace_files(path).map_err(io::Error::other)? {
        hasher.update(name.strip_prefix(path).unwrap_or(&name).as_os_str().as_encoded_bytes());
        let mut file = fs_err::File::open(&name)?;
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
        }
    }
    Ok(format!("{:032x}", hasher.digest128()))
}

/// The entries of a folder, which has none if it cannot be read.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Gives a file or a folder's files a second name, without using more space where the file system allows that.
pub(crate) fn link_tree(from: &Path, to: &Path) -> io::Result<()> {
    for file in files_under(from, usize::MAX) {
        let inner = file.strip_prefix(from).ok().filter(|inner| !inner.as_os_str().is_empty());
        let target = inner.map_or_else(|| to.to_owned(), |inner| to.join(inner));
        fs_err::create_dir_all(target.parent().unwrap_or(to))?;
        remove(&target)?;
        if std::fs::hard_link(&file, &target).is_err() {
            fs_err::copy(&file, &target)?;
        }
    }
    Ok(())
}

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs_err::remove_dir_all(path),
        Ok(_) => fs_err::remove_file(path),
        Err(_) => Ok(()),
    }
}
