//! Text that names what is not there.

use std::path::Path;

use crate::check::scope::{Review, Scope};
use crate::fault::Fault;
use crate::layout::is_archived;
use crate::references;
use crate::scripts::{self, code};

pub(super) fn dangling(review: &Review) -> Vec<Fault> {
    let change = review.change;
    let (deleted, keys) = (change.deleted_files(), Vec::from_iter(change.removed_entries().map(|entry| &*entry.key)));
    let archived = if keys.is_empty() { Vec::new() } else { change.head.archived() };
    let models_page = change.head.layout.models_page();
    // The pull request's text should name what it removes, and may be saved in the checkout.
    let body = review.proposal.body.as_ref().and_then(|(path, _)| Path::new(path).canonicalize().ok());
    let mut found = references::find(change.head, &deleted, &keys);
    found.retain(|reference| Some(change.head.root().join(reference.place.file())) != body);
    let faults = found.into_iter().map(|reference| {
        let target = &reference.target;
        let is_archived = match reference.is_key {
            true => archived.iter().any(|entry| *entry.key == **target),
            false => change.head.tree.exists(&scripts::archived_path(target)),
        };
        let fate = if is_archived { "archives" } else { "deletes" };
        let message = format!(
            "this line names {}`{target}`, which the change {fate}",
            if reference.is_key { "the key " } else { "" }
        );
        // Prose may speak of what is archived, and the models page is where removals are recorded.
        let is_prose = reference.in_comment || reference.place.file().ends_with(".md");
        let is_record = reference.place.file().starts_with(&models_page) && change.changes_file(reference.place.file());
        Fault::new(&reference.place, message, "update or remove the mention")
            .doubtful((is_archived && is_prose) || is_record)
    });
    faults.collect()
}

/// Without a base there is no list of deleted files, so only whole paths in the catalog's own folders can be judged.
pub(super) fn stale_paths(scope: &Scope) -> Vec<Fault> {
    let catalog = scope.catalog;
    let golden = catalog.layout.golden();
    let is_judged = |path: &str| match path.rsplit_once('.') {
        Some((_, "sh")) => scope.keeps.scripts && (path.starts_with("benchmarks/") || path.starts_with("runners/")),
        Some((_, "yaml")) => {
            path.starts_with("benchmarks/") || catalog.layout.path(path).starts_with(&format!("{golden}/"))
        }
        _ => false,
    };
    let own_recipes = scope
        .recipe_files
        .iter()
        .filter(|path| path.starts_with(&catalog.layout.path("benchmarks/")) && !is_archived(path));
    let documents =
        catalog.masters.iter().chain(own_recipes).filter_map(|path| Some(catalog.tree.document(path)?.source.clone()));
    let mut faults = Vec::new();
    for source in documents.chain(scripts::all(catalog).iter().filter_map(|path| catalog.tree.source(path))) {
        for (number, line) in
            (1..).zip(source.text.lines()).filter(|(_, line)| line.contains('#') && line.contains('/'))
        {
            let words =
                line[code(line).len()..].split(|c: char| !c.is_ascii_alphanumeric() && !"_-./*{}$<>".contains(c));
            let paths = words
                .map(|word| word.trim_end_matches('.'))
                .filter(|word| !word.contains(['*', '{', '$', '<']) && !word.contains(".."));
            for path in paths.filter(|path| is_judged(path) && !catalog.tree.exists(&catalog.layout.path(path))) {
                let message = format!("this comment names `{path}`, which does not exist");
                faults.push(Fault::new(&source.at(number), message, "update or remove the mention"));
            }
        }
    }
    faults
}
