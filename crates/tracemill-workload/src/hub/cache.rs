//! The standard Hugging Face cache, which other tools share: `blobs/`, `snapshots/<commit>/` and `refs/`.

use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::repo::Repo;

/// One repository's folder in the cache.
pub(super) struct Cache<'a> {
    folder: PathBuf,
    revision: &'a str,
}

impl<'a> Cache<'a> {
    pub(super) fn new(root: &Path, repo: &'a Repo) -> Self {
        Self {
            folder: root.join(format!("{}--{}", repo.kind.plural(), repo.name.replace('/', "--"))),
            revision: &repo.revision,
        }
    }

    /// The commit that the revision was last seen at. Without a record, the revision names its own snapshot.
    pub(super) fn known_commit(&self) -> String {
        let recorded = std::fs::read_to_string(self.folder.join("refs").join(self.revision));
        recorded.map_or_else(|_| self.revision.to_owned(), |commit| commit.trim().to_owned())
    }

    pub(super) fn record_commit(&self, commit: &str) -> io::Result<()> {
        if self.known_commit() == commit {
            return Ok(());
        }
        let path = self.folder.join("refs").join(self.revision);
        let mut file = new_file_in(path.parent().unwrap_or(&self.folder))?;
        io::Write::write_all(&mut file, commit.as_bytes())?;
        file.persist(path).map(drop).map_err(io::Error::from)
    }

    pub(super) fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit)
    }

    pub(super) fn blob(&self, name: &str) -> PathBuf {
        self.folder.join("blobs").join(name)
    }

    /// A file to download into. It is removed again unless it is moved into place.
    pub(super) fn new_blob(&self) -> io::Result<tempfile::NamedTempFile> {
        new_file_in(&self.folder.join("blobs"))
    }

    /// Waits until no other tracemill downloads into this folder. This only saves work, so it does not matter that
    /// some file systems have no locks.
    pub(super) fn lock(&self) -> Option<std::fs::File> {
        let folder = self.folder.with_file_name(".locks").join(self.folder.file_name()?);
        std::fs::create_dir_all(&folder).ok()?;
        let file = std::fs::File::create(folder.join("tracemill.lock")).ok()?;
        file.lock().is_ok().then_some(file)
    }

    /// Makes a blob appear in a snapshot. Several processes may do so at once.
    pub(super) fn link(&self, blob: &str, commit: &str, file: &str) -> io::Result<()> {
        let path = self.snapshot(commit).join(file);
        let folder = path.parent().unwrap_or(&self.folder);
        fs_err::create_dir_all(folder)?;
        let depth = 2 + commit.matches('/').count() + file.matches('/').count();
        let target = format!("{}blobs/{blob}", "../".repeat(depth));
        let link = tempfile::Builder::new().make_in(folder, |link| {
            // Some shared file systems have no symbolic links.
            std::os::unix::fs::symlink(&target, link).or_else(|_| fs_err::copy(self.blob(blob), link).map(drop))
        })?;
        link.persist(path).map_err(io::Error::from)
    }
}

fn new_file_in(folder: &Path) -> io::Result<tempfile::NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    fs_err::create_dir_all(folder)?;
    // A cache is often shared by a team, so the umask decides who may read.
    tempfile::Builder::new().suffix(".incomplete").permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)
}

/// The files under a snapshot, relative to it.
pub(super) fn files_under(folder: &Path) -> Vec<String> {
    let entries = WalkDir::new(folder).follow_links(true).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.filter_map(|file| Some(file.path().strip_prefix(folder).ok()?.to_str()?.to_owned())).collect()
}
