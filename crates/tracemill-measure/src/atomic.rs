use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Writes a file under a temporary name and renames it into place, so that no reader sees half of it.
/// An error names the path.
pub fn write_atomic(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let attempt = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Made like any other file, so that it gets the user's usual permissions.
        let mut file =
            tempfile::Builder::new().prefix(".partial-").make_in(folder, |path| std::fs::File::create_new(path))?;
        let mut buffered = BufWriter::with_capacity(256 << 10, file.as_file_mut());
        write(&mut buffered)?;
        buffered.into_inner()?;
        file.persist(path)?;
        Ok(())
    };
    attempt()
        .map_err(|error: io::Error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))
}
