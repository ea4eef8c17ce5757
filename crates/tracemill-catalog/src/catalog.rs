//! Finds a catalog and loads what every command needs: its settings, entries and runners.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::fault::{Defect, Error, Fault, Kind};
use crate::layout::{Layout, MASTER_ENDING};
use crate::master::{self, Entry};
use crate::pattern::Pattern;
use crate::runners::Runners;
use crate::settings::Settings;
use crate::tree::{Overlay, Tree, slashed};
use crate::words::{nearest, quoted};
use crate::yaml::Node;

/// Where to find a catalog. Relative paths start at `folder`.
#[derive(Clone, Default)]
pub struct Location {
    /// The catalog's root, or any folder in it.
    pub folder: PathBuf,
    /// The master files in order. With none, they are `configs/*-master.yaml`.
    pub config_files: Vec<PathBuf>,
    pub runner_config: Option<PathBuf>,
    pub changelog_file: Option<PathBuf>,
    /// srt-slurm checkouts, searched before those of the settings.
    pub recipe_roots: Vec<PathBuf>,
}

impl Location {
    pub fn of(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..Self::default() }
    }
}

/// The files that were named in place of the layout's own, from the catalog's root.
#[derive(Clone)]
struct Named {
    masters: Vec<String>,
    runners: Option<String>,
    changelog: Option<String>,
}

/// Remembers what it has read, so it is opened again after an edit.
pub struct Catalog {
    pub(crate) tree: Tree,
    pub(crate) layout: Layout,
    pub(crate) settings: Settings,
    /// In the order of their files, with each key once.
    pub(crate) entries: Vec<Entry>,
    pub(crate) runners: Runners,
    pub(crate) masters: Vec<String>,
    /// Of the masters and the runners.
    pub(crate) defects: Vec<Defect>,
    named: Named,
    by_key: HashMap<Arc<str>, usize>,
}

impl Catalog {
    /// Mistakes in the configs are no error yet: a check lists them, and planning refuses them.
    pub fn open(location: &Location) -> Result<Self, Error> {
        let folder = if location.folder.as_os_str().is_empty() { Path::new(".") } else { &location.folder };
        let folder = folder
            .canonicalize()
            .map_err(|error| Error::Refused(format!("cannot open the folder {}: {error}", folder.display())))?;
        let beside_configs = || Layout::find_root(&folder.join(location.config_files.first()?).canonicalize().ok()?);
        let root = Layout::find_root(&folder).or_else(beside_configs).unwrap_or_else(|| folder.clone());
        let (tree, layout) = (Tree::on_disk(root.clone()), Layout::of(&root));
        let from_root = |path: &PathBuf| {
            let path = folder.join(path);
            let path = path.canonicalize().ok().filter(|real| real.starts_with(&root)).unwrap_or(path);
            slashed(path.strip_prefix(&root).unwrap_or(&path))
        };
        let existing = |path: &PathBuf| {
            // InferenceX's own commands give paths from inside the later layout's folder.
            let found = [from_root(path), layout.path(&slashed(path))].into_iter().find(|path| tree.exists(path));
            found.ok_or_else(|| Error::Refused(format!("there is no file {}", folder.join(path).display())))
        };
        let named = Named {
            masters: location.config_files.iter().map(existing).collect::<Result<_, _>>()?,
            runners: location.runner_config.as_ref().map(existing).transpose()?,
            changelog: location.changelog_file.as_ref().map(existing).transpose()?,
        };
        let mut settings = Settings::load(&tree, layout)?;
        if let Some(wrong) = location.recipe_roots.iter().find(|path| !folder.join(path).join("recipes").is_dir()) {
            let wrong = wrong.display();
            return Err(Error::Refused(format!("{wrong} has no `recipes` folder; name an srt-slurm checkout")));
        }
        settings.recipe_roots.splice(..0, location.recipe_roots.iter().map(from_root));
        let catalog = Self::load(tree, layout, settings, named);
        if catalog.masters.is_empty() {
            return Err(Error::Refused(format!(
                "there is no catalog in or above {}: it needs a file such as {}/my{MASTER_ENDING}",
                folder.display(),
                layout.configs()
            )));
        }
        Ok(catalog)
    }

    fn load(tree: Tree, layout: Layout, settings: Settings, named: Named) -> Self {
        let mut masters = named.masters.clone();
        if masters.is_empty() {
            masters = tree.files_in(&layout.configs(), MASTER_ENDING);
        }
        let (mut entries, mut defects, mut by_key) = (Vec::<Entry>::new(), Vec::new(), HashMap::new());
        for document in masters.iter().filter_map(|path| tree.document(path)) {
            let (own_entries, own_defects) = master::read(&document, layout);
            defects.extend(own_defects);
            for entry in own_entries {
                let index = *by_key.entry(Arc::clone(&entry.key)).or_insert(entries.len());
                let Some(first) = entries.get(index) else {
                    entries.push(entry);
                    continue;
                };
                let message = format!("the key `{}` is also in {}", entry.key, first.place.file());
                let fault = Fault::new(&entry.place, message, "rename or remove one of the two entries");
                defects.push(Defect { kind: Kind::RepeatedKey, fault: fault.related(first.place.clone()) });
            }
        }
        let runners_file = tree.document(&named.runners.clone().unwrap_or_else(|| layout.runners()));
        let (runners, runner_defects) = runners_file.map(|file| Runners::read(&file, layout)).unwrap_or_default();
        defects.extend(runner_defects);
        Self { tree, layout, settings, entries, runners, masters, defects, named, by_key }
    }

    /// The catalog with some files replaced, under the same settings.
    pub(crate) fn overlaid(&self, overlay: Overlay) -> Self {
        Self::load(self.tree.overlaid(overlay), self.layout, self.settings.clone(), self.named.clone())
    }

    pub(crate) fn at_commit(&self, commit: &str) -> Result<Self, Error> {
        let mut differences = self.tree.git().differences(commit)?;
        // A copy of srt-slurm that git does not track was not added by the change.
        let is_external = |path: &str| {
            self.settings
                .recipe_roots
                .iter()
                .any(|root| Path::new(path).starts_with(Path::new(root.trim_start_matches("./")).join("recipes")))
        };
        differences.retain(|path, content| content.is_some() || !is_external(path));
        Ok(self.overlaid(differences))
    }

    pub fn root(&self) -> &Path {
        self.tree.root()
    }

    pub(crate) fn changelog_path(&self) -> String {
        self.named.changelog.clone().unwrap_or_else(|| self.layout.changelog())
    }

    pub(crate) fn require_valid(&self) -> Result<(), Error> {
        let stopping = self.defects.iter().filter(|defect| defect.kind.stops_planning());
        Error::unless_empty(stopping.map(|defect| defect.fault.clone()))
    }

    /// Whether every master file is YAML, so that a key that is not here is really absent.
    pub(crate) fn knows_all_keys(&self) -> bool {
        self.unreadable_masters().next().is_none()
    }

    pub(crate) fn unreadable_masters(&self) -> impl Iterator<Item = &String> {
        let is_readable = |root: &Node| root.is_map() || root.is_null();
        (self.masters.iter()).filter(move |path| {
            self.tree.document(path).is_some_and(|file| !file.root.as_ref().is_some_and(is_readable))
        })
    }

    pub(crate) fn entry(&self, key: &str) -> Option<&Entry> {
        self.by_key.get(key).map(|&index| &self.entries[index])
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.key)
    }

    /// What can be read of the archived entries, which need not fit today's schema.
    pub(crate) fn archived(&self) -> Vec<Entry> {
        let paths = self.tree.files_in(&self.layout.archives(), ".yaml");
        let documents = paths.iter().filter_map(|path| self.tree.document(path));
        documents.flat_map(|document| master::read(&document, self.layout).0).collect()
    }
}

/// The keys that shell patterns name, each once, in the order of the patterns and then of `keys`.
pub(crate) fn select_keys<'a>(patterns: &[String], keys: &[&'a str]) -> Result<Vec<&'a str>, Error> {
    let (mut selected, mut unknown) = (Vec::new(), Vec::new());
    for text in patterns {
        let pattern = Pattern::shell(text);
        let mut matches = keys.iter().filter(|key| pattern.matches(key)).peekable();
        if matches.peek().is_none() {
            unknown.push(text);
        }
        for key in matches {
            selected.extend((!selected.contains(key)).then_some(*key));
        }
    }
    if unknown.is_empty() {
        return Ok(selected);
    }
    let near: Vec<_> = unknown.iter().filter_map(|text| nearest(text, keys.iter().copied())).collect();
    let hint = if near.is_empty() {
        "`tracemill plan full-sweep` lists the keys".into()
    } else {
        format!("did you mean {}?", quoted(near))
    };
    Err(Error::Refused(format!("no config key matches {}; {hint}", quoted(unknown))))
}
