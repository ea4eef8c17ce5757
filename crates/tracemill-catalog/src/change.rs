//! What a change does to a catalog: the working tree against the commit where it left its base.

use std::collections::HashSet;

use crate::catalog::Catalog;
use crate::changelog::{Changelog, LogEntry};
use crate::fault::Error;
use crate::layout::Layout;
use crate::master::{Entry, Located, ScenarioType};
use crate::recipe::Recipe;
use crate::source::{Place, Source};
use crate::yaml::Node;
use crate::{plan, recipe, scripts};

pub(crate) struct Change<'a> {
    pub head: &'a Catalog,
    pub base: Catalog,
    pub head_log: Changelog,
    pub base_log: Changelog,
    /// The base's changelog has entries that came after the change left it.
    pub is_behind: bool,
}

/// One scenario type of one key that a change adds, alters or removes.
pub(crate) struct Touch<'a> {
    /// The head's entry, or the base's if the key is gone.
    pub entry: &'a Entry,
    pub kind: ScenarioType,
    pub cause: Cause,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Cause {
    Added,
    Removed,
    Entry,
    Recipe(String),
    Script(String),
    /// Only lines that look like comments differ.
    ScriptComments(String),
}

impl Touch<'_> {
    /// An entry that logs a removal starts no sweep, so it stands for nothing else.
    pub(crate) fn is_named_by(&self, log_entry: &LogEntry) -> bool {
        log_entry.names(&self.entry.key) && (!log_entry.retired || self.cause == Cause::Removed)
    }

    pub(crate) fn is_covered_by(&self, log_entry: &LogEntry) -> bool {
        self.is_named_by(log_entry) && log_entry.selects(self.kind)
    }
}

impl<'a> Change<'a> {
    pub(crate) fn since(head: &'a Catalog, base_ref: &str) -> Result<Self, Error> {
        let git = head.tree.git();
        let tip = git.commit(base_ref)?;
        let fork = git.fork_point(&tip)?;
        let base = head.at_commit(&fork)?;
        let (head_log, mut base_log, mut is_behind) = (Changelog::of(head), Changelog::of(&base), false);
        let path = head.changelog_path();
        if let Some(bytes) = if fork == tip { None } else { git.file(&tip, &path)? } {
            let tip_log = Source::decode(&path, &bytes);
            // `changelog resolve` brings the base's entries over without a merge.
            if tip_log.text != base_log.source.text && head_log.source.text.starts_with(&tip_log.text) {
                base_log = Changelog::parse(tip_log, head.layout);
            } else {
                is_behind = tip_log.text != base_log.source.text;
            }
        }
        Ok(Self { head, base, head_log, base_log, is_behind })
    }

    pub(crate) fn changes_file(&self, path: &str) -> bool {
        self.base.tree.is_overlaid(path)
    }

    pub(crate) fn deleted_files(&self) -> Vec<String> {
        let changed = self.base.tree.overlaid_paths();
        changed.filter(|path| self.base.tree.exists(path) && !self.head.tree.exists(path)).map(str::to_owned).collect()
    }

    pub(crate) fn removed_entries(&self) -> impl Iterator<Item = &Entry> {
        let is_certain = self.head.knows_all_keys();
        self.base.entries.iter().filter(move |entry| is_certain && self.head.entry(&entry.key).is_none())
    }

    /// The head's keys in order, and then those that are gone.
    pub(crate) fn touches(&self) -> Vec<Touch<'_>> {
        let base_is_known = self.base.knows_all_keys();
        let mut touches = Vec::new();
        for entry in &self.head.entries {
            for kind in ScenarioType::ALL {
                let old = self.base.entry(&entry.key).filter(|old| old.scenario_node(kind).is_some());
                let cause = match (old, entry.scenario_node(kind)) {
                    (Some(old), Some(_)) => self.cause(old, entry, kind),
                    (Some(_), None) => Some(if entry.is_whole { Cause::Removed } else { Cause::Entry }),
                    (None, Some(_)) => base_is_known.then_some(Cause::Added),
                    (None, None) => None,
                };
                touches.extend(cause.map(|cause| Touch { entry, kind, cause }));
            }
        }
        for entry in self.removed_entries() {
            touches.extend(entry.scenario_types().into_iter().map(|kind| Touch { entry, kind, cause: Cause::Removed }));
        }
        if self.head.layout == Layout::Later { self.with_other_points(touches) } else { touches }
    }

    fn cause(&self, old: &Entry, new: &Entry, kind: ScenarioType) -> Option<Cause> {
        if old.own_fields() != new.own_fields() || old.scenario_node(kind) != new.scenario_node(kind) {
            return Some(Cause::Entry);
        }
        let references = new.items_of(kind).flat_map(|item| item.references());
        if let Some(reference) = references.into_iter().find(|reference| self.changes_recipe(new, kind, reference)) {
            return Some(Cause::Recipe(reference.text));
        }
        let (before, after) = (scripts::used(&self.base, old, kind), scripts::used(self.head, new, kind));
        let changed: Vec<&String> = before.union(&after).filter(|path| self.changes_file(path)).collect();
        let differs_in = |lines: fn(&str) -> bool, path: &str| {
            let [old, new] = [&self.base, self.head].map(|catalog| catalog.tree.source(path));
            old.zip(new).is_none_or(|(old, new)| {
                !old.text.lines().filter(|l| lines(l)).eq(new.text.lines().filter(|l| lines(l)))
            })
        };
        let is_code = |line: &str| {
            !scripts::code(line).trim().is_empty() || line.starts_with("#!") || line.starts_with("#SBATCH")
        };
        let first = |lines| changed.iter().find(|path| differs_in(lines, path)).map(|path| (*path).clone());
        first(is_code).map(Cause::Script).or_else(|| first(|_| true).map(Cause::ScriptComments))
    }

    /// Whether what a reference selects means something else now. Comments and other variants do not count.
    fn changes_recipe(&self, entry: &Entry, kind: ScenarioType, reference: &Located) -> bool {
        let meaning = |catalog: &Catalog| -> Option<Vec<Node>> {
            let variants = recipe::load(catalog, entry, reference).ok()?;
            let whole_file = || catalog.tree.document(&recipe::file_of(catalog, entry, reference).ok()?)?.root.clone();
            let shared = recipe::shared_block(catalog, kind, entry.multinode).and_then(|block| block.root.clone());
            let rest = if variants.is_empty() { whole_file() } else { shared };
            Some(variants.into_iter().map(|variant| variant.node).chain(rest).collect())
        };
        let shared_block = recipe::shared_block_path(self.head.layout, kind, entry.multinode);
        (self.changes_file(&shared_block) || self.changes_recipe_file(entry, reference))
            && meaning(&self.base) != meaning(self.head)
    }

    fn changes_recipe_file(&self, entry: &Entry, reference: &Located) -> bool {
        let paths = [&self.base, self.head].map(|catalog| recipe::file_of(catalog, entry, reference).ok());
        paths.iter().flatten().any(|path| self.changes_file(path))
    }

    /// The recipes that deploy something else now, for rows that are the same as in the base.
    pub(crate) fn edited_recipes(&self) -> Vec<(&Entry, Located)> {
        let (mut edited, mut seen) = (Vec::new(), HashSet::new());
        let pairs = self.head.entries.iter().filter_map(|new| Some((self.base.entry(&new.key)?, new)));
        for (old, new) in pairs.filter(|(old, new)| old.own_fields() == new.own_fields()) {
            for (_, item) in new.items().filter(|(_, item)| old.items().any(|(_, old)| old.topology == item.topology)) {
                let Some(reference) =
                    item.setting("CONFIG_FILE").filter(|reference| self.changes_recipe_file(new, reference))
                else {
                    continue;
                };
                let deployments = |catalog: &Catalog| {
                    Some(
                        recipe::load(catalog, new, &reference).ok()?.iter().map(Recipe::deployment).collect::<Vec<_>>(),
                    )
                };
                if seen.insert((&new.key, reference.text.clone()))
                    && deployments(&self.base)
                        .zip(deployments(self.head))
                        .is_some_and(|(before, after)| before != after)
                {
                    edited.push((new, reference));
                }
            }
        }
        edited
    }

    /// In the later layout fingerprints cover recipes, so a change that keeps them all, such as a renaming, is none.
    fn with_other_points<'s>(&'s self, touches: Vec<Touch<'s>>) -> Vec<Touch<'s>> {
        let points = |catalog: &Catalog, touch: &Touch| match catalog.entry(&touch.entry.key) {
            Some(entry) if entry.items_of(touch.kind).any(|item| item.srt_recipe.is_none()) => None,
            Some(entry) => plan::point_identities(catalog, entry, touch.kind),
            None => Some(Vec::new()),
        };
        let sides: Vec<_> =
            touches.iter().map(|touch| points(&self.base, touch).zip(points(self.head, touch))).collect();
        let before: HashSet<_> = sides.iter().flatten().flat_map(|(before, _)| before).collect();
        let after: HashSet<_> = sides.iter().flatten().flat_map(|(_, after)| after).collect();
        let is_same = |side: &Option<(Vec<_>, Vec<_>)>| {
            side.as_ref().is_some_and(|(old, new)| {
                old.iter().all(|p| after.contains(p)) && new.iter().all(|p| before.contains(p))
            })
        };
        touches.into_iter().zip(&sides).filter(|(_, side)| !is_same(side)).map(|(touch, _)| touch).collect()
    }

    /// Where a new entry would go.
    pub(crate) fn end_of_log(&self) -> Place {
        self.head_log.source.at(self.head_log.source.line_count())
    }
}
