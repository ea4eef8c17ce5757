use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const PARTIAL_PREFIX: &str = ".partial-";

/// Writes a file under a temporary name and renames it into place, so that no reader sees half of it.
/// An error names the path.
pub fn write_atomic(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut file = AtomicFile::create(path)?;
    write(&mut file.buffered).map_err(|error| named(path, error))?;
    file.commit()
}

/// A file that appears under its name only when it is committed. An error names the path.
pub(crate) struct AtomicFile {
    buffered: BufWriter<File>,
    temporary: tempfile::TempPath,
    path: PathBuf,
}

impl AtomicFile {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Made like any other file, so that it gets the user's usual permissions.
        let made = tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(folder, |path| File::create_new(path));
        let (file, temporary) = made.map(NamedTempFile::into_parts).map_err(|error| named(path, error))?;
        Ok(Self { buffered: BufWriter::with_capacity(256 << 10, file), temporary, path: path.to_owned() })
    }

    pub(crate) fn commit(mut self) -> io::Result<()> {
        self.flush()?;
        self.temporary.persist(&self.path).map_err(|failure| named(&self.path, failure.error))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffered.write(bytes).map_err(|error| named(&self.path, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.buffered.flush().map_err(|error| named(&self.path, error))
    }
}

/// Deletes the temporary files that a process left when it died. No live one may be writing to the folder.
pub(crate) fn remove_partial_files(folder: &Path) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PARTIAL_PREFIX.as_bytes()) {
            // One that stays only takes up room.
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

pub(crate) fn named(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
