//! The recipes and scripts that only retired entries used.

use std::collections::{BTreeMap, BTreeSet};

use super::cut::Part;
use super::transaction::{Action, Edit};
use crate::catalog::Catalog;
use crate::layout::is_archived;
use crate::master::{Entry, ScenarioType};
use crate::runners::gpu_name;
use crate::scripts::{self, archived_path};
use crate::tree::split;
use crate::{recipe, references};

/// The existing files that an entry runs. An archived entry finds its scripts in the archives too.
fn files(catalog: &Catalog, entry: &Entry, kind: ScenarioType) -> BTreeSet<String> {
    let mut files = BTreeSet::new();
    for item in entry.items_of(kind) {
        files.extend(item.references().filter_map(|reference| recipe::file_of(catalog, entry, &reference).ok()));
        for lookup in scripts::lookups(catalog, entry, kind, item) {
            let mut archived = lookup.candidates.iter().map(|path| archived_path(path));
            files.extend(
                archived
                    .find(|path| is_archived(entry.place.file()) && catalog.tree.exists(path))
                    .or_else(|| lookup.found(catalog).cloned()),
            );
        }
    }
    files
}

fn all_files<'a>(catalog: &Catalog, entries: impl IntoIterator<Item = &'a Entry>) -> BTreeSet<String> {
    let of_entry = |entry| ScenarioType::ALL.into_iter().flat_map(move |kind| files(catalog, entry, kind));
    entries.into_iter().flat_map(of_entry).collect()
}

/// Adds to an edit that removes `parts` what becomes of their files: scripts are archived, or all are deleted.
pub(super) fn clear(catalog: &Catalog, edit: &mut Edit, parts: &[Part], purge: bool) {
    let after = edit.preview(catalog);
    let in_use = all_files(&after, &after.entries);
    let archived = after.archived();
    let in_archived_use = all_files(&after, &archived);
    // An archived entry in an old schema cannot be asked for its scripts, so all that may be its are kept.
    let unread: Vec<String> = (archived.iter().filter(|entry| !entry.is_whole))
        .map(|entry| {
            format!("{}_{}_{}", entry.identity.model_prefix, entry.identity.precision, gpu_name(&entry.identity.runner))
        })
        .collect();
    let of_part = |part: &Part| {
        part.scenario_types().into_iter().flat_map(|kind| files(catalog, part.entry, kind)).collect::<Vec<_>>()
    };
    let own_folder = catalog.root().join(catalog.layout.path("benchmarks"));
    let recipe_roots = catalog.settings.recipe_roots.iter().map(|root| catalog.root().join(root).join("recipes"));
    let recipe_roots: Vec<_> = recipe_roots.filter_map(|folder| folder.canonicalize().ok()).collect();
    let is_own = |path: &String| {
        catalog.root().join(split(path).0).canonicalize().is_ok_and(|folder| {
            folder.starts_with(&own_folder) && !recipe_roots.iter().any(|root| folder.starts_with(root))
        })
    };
    let mut links = BTreeMap::new();
    for link in after.tree.all_files().into_iter().chain(in_use.iter().chain(&in_archived_use).cloned()) {
        links.extend(catalog.tree.behind_links(&link).map(|target| (target, link.clone())));
    }

    let mut actions = Vec::new();
    for path in parts.iter().flat_map(of_part).collect::<BTreeSet<_>>() {
        let is_active_script = path.ends_with(".sh") && !is_archived(&path);
        let archives_need_it =
            in_archived_use.contains(&path) || unread.iter().any(|stem| split(&path).1.starts_with(stem));
        if !purge && !is_active_script {
            continue;
        } else if !is_own(&path) {
            edit.notes.push(format!("kept {path}, which lies outside the catalog's own folders"));
        } else if in_use.contains(&path) {
            edit.notes.push(format!("kept {path}, which an active entry uses"));
        } else if let Some(link) = links.get(&path) {
            edit.notes.push(format!("kept {path}, to which {link} is a link"));
        } else if let Some(target) = catalog.tree.behind_links(&path).last() {
            edit.notes.push(format!("kept {path}, which is a link to {target}"));
        } else if purge && !archives_need_it {
            actions.push(Action::Delete { path });
        } else if is_active_script {
            actions.push(Action::Move { to: free_name(catalog, &archived_path(&path)), from: path });
        } else {
            edit.notes.push(format!("kept {path}, which an archived entry uses"));
        }
    }
    keep_what_scripts_run(catalog, edit, actions);
}

fn free_name(catalog: &Catalog, script: &str) -> String {
    let numbered = (2..).map(|number| format!("{}-{number}.sh", script.trim_end_matches(".sh")));
    std::iter::once(script.to_owned()).chain(numbered).find(|path| !catalog.tree.exists(path)).unwrap_or_default()
}

/// A file that a remaining one names, outside comments and Markdown, is in use, and so is what that file names.
fn keep_what_scripts_run(catalog: &Catalog, edit: &mut Edit, mut actions: Vec<Action>) {
    let settled = edit.actions.len();
    loop {
        edit.actions.truncate(settled);
        edit.actions.extend_from_slice(&actions);
        let gone: Vec<String> = actions.iter().filter_map(Action::removed_path).map(str::to_owned).collect();
        let mut found = references::find(&edit.preview(catalog), &gone, &[]);
        found.retain(|reference| !reference.in_comment && !reference.place.file().ends_with(".md"));
        if found.is_empty() {
            return;
        }
        actions.retain(|action| {
            let user = found.iter().find(|reference| action.removed_path() == Some(&reference.target));
            edit.notes.extend(user.map(|user| format!("kept {}, which {} uses", user.target, user.place)));
            user.is_none()
        });
    }
}
