//! Changes several files so that either all of them change or none does.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::catalog::Catalog;
use crate::fault::Error;
use crate::references::Reference;
use crate::source::Source;
use crate::tree::Overlay;

/// Paths start at the catalog's root.
#[derive(Clone, Debug)]
pub enum Action {
    Write { path: String, content: Vec<u8> },
    Move { from: String, to: String },
    Delete { path: String },
}

impl Action {
    pub(super) fn removed_path(&self) -> Option<&str> {
        match self {
            Self::Write { .. } => None,
            Self::Move { from: path, .. } | Self::Delete { path } => Some(path),
        }
    }
}

#[derive(Debug)]
pub struct Edit {
    root: PathBuf,
    pub actions: Vec<Action>,
    /// The changelog entries that it writes.
    pub logged: Vec<String>,
    /// The lines that still name what it removes.
    pub references: Vec<Reference>,
    /// What is left for the user to know or do.
    pub notes: Vec<String>,
}

impl Edit {
    pub(super) fn new(catalog: &Catalog) -> Self {
        Self {
            root: catalog.root().to_owned(),
            actions: Vec::new(),
            logged: Vec::new(),
            references: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Gives a file new text in its own encoding, in place of any earlier write.
    pub(super) fn write(&mut self, file: &Source, text: &str) {
        self.actions.retain(|action| !matches!(action, Action::Write { path, .. } if *path == file.name));
        self.actions.push(Action::Write { path: file.name.clone(), content: file.encode(text) });
    }

    /// The catalog as it will be, but for the content of moved files.
    pub(super) fn preview(&self, catalog: &Catalog) -> Catalog {
        let mut overlay = Overlay::new();
        for action in &self.actions {
            match action {
                Action::Write { path, content } => overlay.extend([(path.clone(), Some(content.clone()))]),
                Action::Move { from, to } => overlay.extend([(from.clone(), None), (to.clone(), Some(Vec::new()))]),
                Action::Delete { path } => overlay.extend([(path.clone(), None)]),
            }
        }
        catalog.overlaid(overlay)
    }

    pub fn apply(&self) -> Result<(), Error> {
        let mut done = Vec::new();
        for action in &self.actions {
            let Err(cause) = self.perform(action, &mut done) else { continue };
            let (Action::Write { path, .. } | Action::Move { from: path, .. } | Action::Delete { path }) = action;
            let stuck: Vec<String> =
                done.into_iter().rev().filter_map(|step| step.undo().err()).map(|error| error.to_string()).collect();
            let state = if stuck.is_empty() {
                "no file was changed".to_owned()
            } else {
                format!("undoing failed too: {}", stuck.join("; "))
            };
            return Err(Error::Write(format!("cannot change {path}: {cause}; {state}")));
        }
        // The saved originals go with `done`, and only then can a folder be empty.
        drop(done);
        for action in &self.actions {
            let Action::Delete { path } = action else { continue };
            let folders = Path::new(path).ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
            let _ = folders.into_iter().try_for_each(|folder| std::fs::remove_dir(self.root.join(folder)));
        }
        Ok(())
    }

    fn perform(&self, action: &Action, done: &mut Vec<Step>) -> io::Result<()> {
        match action {
            Action::Write { path, content } => {
                // A link stays a link: the file that it leads to is the one replaced.
                let path = self.root.join(path);
                write(path.canonicalize().unwrap_or(path), content, done)
            }
            Action::Move { from, to } => {
                let (from, to) = (self.root.join(from), self.root.join(to));
                make_folders(&to, done)?;
                fs_err::rename(&from, &to)?;
                done.push(Step::Moved { from, to });
                Ok(())
            }
            Action::Delete { path } => {
                let path = self.root.join(path);
                let original = temporary_beside(&path)?.into_temp_path();
                fs_err::rename(&path, &original)?;
                done.push(Step::Replaced { path, original });
                Ok(())
            }
        }
    }
}

fn write(path: PathBuf, content: &[u8], done: &mut Vec<Step>) -> io::Result<()> {
    make_folders(&path, done)?;
    let mut file = temporary_beside(&path)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    let step = match path.metadata() {
        Ok(old) if old.permissions().readonly() => return Err(io::Error::other("it is read-only")),
        Ok(old) => {
            file.as_file().set_permissions(old.permissions())?;
            let original = temporary_beside(&path)?.into_temp_path();
            fs_err::copy(&path, &original)?;
            Step::Replaced { path: path.clone(), original }
        }
        Err(_) => Step::Created(path.clone()),
    };
    file.persist(&path)?;
    done.push(step);
    Ok(())
}

/// Made like any other file, so that it gets the user's usual permissions.
fn temporary_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".tracemill-")
        .make_in(path.parent().unwrap_or(path), |path| std::fs::File::create_new(path))
}

fn make_folders(file: &Path, done: &mut Vec<Step>) -> io::Result<()> {
    let missing: Vec<&Path> = file.ancestors().skip(1).take_while(|folder| !folder.is_dir()).collect();
    for folder in missing.into_iter().rev() {
        fs_err::create_dir(folder)?;
        done.push(Step::MadeFolder(folder.to_owned()));
    }
    Ok(())
}

enum Step {
    MadeFolder(PathBuf),
    Created(PathBuf),
    Moved { from: PathBuf, to: PathBuf },
    Replaced { path: PathBuf, original: TempPath },
}

impl Step {
    fn undo(self) -> io::Result<()> {
        match self {
            Self::MadeFolder(folder) => fs_err::remove_dir(folder),
            Self::Created(path) => fs_err::remove_file(path),
            Self::Moved { from, to } => fs_err::rename(to, from),
            // Kept first, so that the original survives if this fails as well.
            Self::Replaced { path, original } => fs_err::rename(original.keep()?, path),
        }
    }
}
