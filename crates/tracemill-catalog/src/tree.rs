//! The files of a catalog: the working tree, or the working tree with some files as they were or will be.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use crate::git::Git;
use crate::source::Source;
use crate::yaml::Document;

/// The largest real file, the changelog, has 400 KB.
const FILE_BYTES_MAX: u64 = 64 << 20;
/// As in Linux.
const LINKS_MAX: usize = 40;

/// Files that differ from the disk: their content, or `None` if they do not exist.
pub(crate) type Overlay = BTreeMap<String, Option<Vec<u8>>>;

pub(crate) struct Tree {
    root: PathBuf,
    overlay: Overlay,
    overlay_documents: Documents,
    /// Shared with the trees laid over this one, so that a file is parsed once however many revisions have it.
    disk_documents: Rc<Documents>,
    /// Hundreds of items ask for the same few scripts and recipes.
    is_on_disk: Rc<RefCell<HashMap<String, bool>>>,
    link_targets: Rc<RefCell<HashMap<String, Option<String>>>>,
}

type Documents = RefCell<HashMap<String, Option<Rc<Document>>>>;

impl Tree {
    pub(crate) fn on_disk(root: PathBuf) -> Self {
        Self {
            root,
            overlay: Overlay::new(),
            overlay_documents: Documents::default(),
            disk_documents: Rc::default(),
            is_on_disk: Rc::default(),
            link_targets: Rc::default(),
        }
    }

    pub(crate) fn overlaid(&self, overlay: Overlay) -> Self {
        Self {
            root: self.root.clone(),
            overlay,
            overlay_documents: Documents::default(),
            disk_documents: Rc::clone(&self.disk_documents),
            is_on_disk: Rc::clone(&self.is_on_disk),
            link_targets: Rc::clone(&self.link_targets),
        }
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn git(&self) -> Git {
        Git::at(&self.root)
    }

    pub(crate) fn overlaid_paths(&self) -> impl Iterator<Item = &str> {
        self.overlay.keys().map(String::as_str)
    }

    pub(crate) fn is_overlaid(&self, path: &str) -> bool {
        self.in_overlay(path).is_some()
    }

    /// A link has the content of the file that it leads to, in this revision.
    fn in_overlay(&self, path: &str) -> Option<&Option<Vec<u8>>> {
        let linked = || self.behind_links(path).find_map(|target| self.overlay.get(&target));
        self.overlay.get(path).or_else(|| if self.overlay.is_empty() { None } else { linked() })
    }

    /// The other paths in the catalog by way of which the disk's symbolic links take `path` to its file.
    pub(crate) fn behind_links(&self, path: &str) -> impl Iterator<Item = String> {
        let follow = |path: &str| {
            self.link_targets.borrow_mut().entry(path.to_owned()).or_insert_with(|| self.link_target(path)).clone()
        };
        std::iter::successors(follow(path), move |path| follow(path)).take(LINKS_MAX)
    }

    /// One step, which is taken even if the file is gone.
    fn link_target(&self, path: &str) -> Option<String> {
        let written = self.root.join(path);
        let next = written.read_link().map_or_else(|_| written.clone(), |target| written.with_file_name(target));
        let real = next.parent()?.canonicalize().ok()?.join(next.file_name()?);
        Some(slashed(real.strip_prefix(&self.root).ok()?)).filter(|real| real != path)
    }

    pub(crate) fn exists(&self, path: &str) -> bool {
        match self.in_overlay(path) {
            Some(content) => content.is_some(),
            None => {
                let is_file = || self.root.join(path).metadata().is_ok_and(|metadata| !metadata.is_dir());
                *self.is_on_disk.borrow_mut().entry(path.to_owned()).or_insert_with(is_file)
            }
        }
    }

    /// `None` if there is no such file. One that cannot be read says so in its `damage`.
    pub(crate) fn source(&self, path: &str) -> Option<Arc<Source>> {
        if let Some(content) = self.in_overlay(path) {
            return content.as_ref().map(|bytes| Source::decode(path, bytes));
        }
        self.exists(path).then(|| match read_bounded(&self.root.join(path)) {
            Ok(bytes) => Source::decode(path, &bytes),
            Err(error) => Source::unreadable(path, format!("cannot read the file: {error}")),
        })
    }

    pub(crate) fn document(&self, path: &str) -> Option<Rc<Document>> {
        let documents = if self.is_overlaid(path) { &self.overlay_documents } else { &*self.disk_documents };
        let parse = || self.source(path).map(|source| Rc::new(Document::parse(source)));
        documents.borrow_mut().entry(path.to_owned()).or_insert_with(parse).clone()
    }

    /// The files directly in a folder whose names end in `ending`, sorted.
    pub(crate) fn files_in(&self, folder: &str, ending: &str) -> Vec<String> {
        self.walk(folder, 1).into_iter().filter(|path| path.ends_with(ending) && !is_hidden(path)).collect()
    }

    /// The files at any depth in a folder whose names end in `ending`, sorted.
    pub(crate) fn files_under(&self, folder: &str, ending: &str) -> Vec<String> {
        self.walk(folder, usize::MAX).into_iter().filter(|path| path.ends_with(ending) && !is_hidden(path)).collect()
    }

    /// Every file that git does not ignore or, outside a repository, every file.
    pub(crate) fn all_files(&self) -> BTreeSet<String> {
        match self.git().files() {
            Ok(files) if !files.is_empty() => {
                let paths = files.into_iter().chain(self.overlay.keys().cloned());
                paths
                    .filter(|path| {
                        self.overlay.get(path).map_or_else(|| self.root.join(path).is_file(), Option::is_some)
                    })
                    .collect()
            }
            _ => self.walk("", usize::MAX),
        }
    }

    fn walk(&self, folder: &str, depth_max: usize) -> BTreeSet<String> {
        let entries = walkdir::WalkDir::new(self.root.join(folder)).max_depth(depth_max).into_iter();
        let on_disk = entries.filter_entry(|entry| entry.file_name() != ".git").flatten().filter_map(|entry| {
            let is_file = entry.file_type().is_file() || (entry.path_is_symlink() && entry.path().is_file());
            Some(slashed(entry.path().strip_prefix(&self.root).ok().filter(|_| is_file)?))
        });
        let overlaid = self.overlay.keys().filter(|path| {
            Path::new(path).strip_prefix(folder).is_ok_and(|rest| rest.components().count() <= depth_max)
        });
        on_disk.chain(overlaid.cloned()).filter(|path| !matches!(self.overlay.get(path), Some(None))).collect()
    }
}

fn read_bounded(path: &Path) -> std::io::Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(FILE_BYTES_MAX) as usize + 1);
    file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes)?;
    match bytes.len() as u64 > FILE_BYTES_MAX {
        true => Err(std::io::Error::other(format!("it is larger than {} MiB", FILE_BYTES_MAX >> 20))),
        false => Ok(bytes),
    }
}

/// Editors and archivers leave such files, as in `._nvidia-master.yaml`.
fn is_hidden(path: &str) -> bool {
    split(path).1.starts_with(['.', '~'])
}

pub(crate) fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// A path's folder, which is empty or ends in `/`, and its file name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// A relative path without `.`, `..` or doubled slashes. `None` if it leads out of the folder where it starts.
pub(crate) fn normalise(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}
