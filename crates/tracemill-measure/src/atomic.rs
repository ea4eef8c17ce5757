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

/// Writes a file that a user has named. A link, a pipe or a device is written to, as by a shell, and not replaced.
pub fn write_output(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    if !path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return write_atomic(path, write);
    }
    let in_place = || {
        let mut file = BufWriter::new(File::create(path)?);
        write(&mut file).and_then(|()| file.flush())
    };
    in_place().map_err(|error| named(path, error))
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
        if let Some(earlier) = path.symlink_metadata().ok().filter(std::fs::Metadata::is_file) {
            // Some file systems have no modes to keep.
            let _ = file.set_permissions(earlier.permissions());
        }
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

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt};

    use super::*;

    #[test]
    fn an_output_keeps_its_mode_and_stays_a_link_or_a_pipe() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link, pipe] = ["file", "link", "pipe"].map(|name| folder.path().join(name));
        let write = |path: &Path, text: &str| write_output(path, |out| out.write_all(text.as_bytes())).unwrap();
        write(&file, "first");
        fs_err::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
        write(&file, "second");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

        std::os::unix::fs::symlink(&file, &link).unwrap();
        write(&link, "third");
        assert!(link.is_symlink() && fs_err::read_to_string(&file).unwrap() == "third");

        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
        // Open for both, it never waits for the other end.
        let mut reader = File::options().read(true).write(true).open(&pipe).unwrap();
        write(&pipe, "fourth");
        assert!(pipe.metadata().unwrap().file_type().is_fifo());
        let mut received = [0; 6];
        io::Read::read_exact(&mut reader, &mut received).unwrap();
        assert_eq!(&received, b"fourth");
    }
}
