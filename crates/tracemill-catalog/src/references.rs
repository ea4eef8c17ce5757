//! Finds the places that still name a deleted file or key.

use std::collections::{BTreeSet, HashMap, HashSet};

use aho_corasick::AhoCorasick;

use crate::catalog::Catalog;
use crate::layout::{ARCHIVE, is_archived, recipe_folder};
use crate::scripts::code;
use crate::source::Place;
use crate::tree::{normalise, split};

/// A line that names something that is gone.
#[derive(Clone, Debug)]
pub struct Reference {
    pub place: Place,
    /// The key, or the file's path.
    pub target: String,
    pub(crate) is_key: bool,
    pub(crate) in_comment: bool,
}

/// Searches every file of `catalog` but the changelog and the archives. `deleted` holds paths that it lacks.
pub(crate) fn find(catalog: &Catalog, deleted: &[String], keys: &[&str]) -> Vec<Reference> {
    let file_names = deleted.iter().map(|path| split(path).1);
    let names: Vec<&str> = file_names
        .chain(keys.iter().copied())
        .filter(|name| !name.is_empty())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let Some(searcher) = AhoCorasick::new(&names).ok().filter(|_| !names.is_empty()) else { return Vec::new() };
    let files = catalog.tree.all_files();
    let resolver = Resolver::new(catalog, &files, deleted);
    let (changelog, mut references) = (catalog.changelog_path(), Vec::new());
    let searched = files.iter().filter(|path| **path != changelog && !is_archived(path));
    for source in searched.filter_map(|path| catalog.tree.source(path)).filter(|source| !source.text.contains('\0')) {
        let mut seen = HashSet::new();
        for found in searcher.find_overlapping_iter(&source.text) {
            let (before, name, after) =
                (&source.text[..found.start()], &source.text[found.range()], &source.text[found.end()..]);
            if !is_whole(before, after) {
                continue;
            }
            let is_key = keys.contains(&name);
            let target =
                if is_key { Some(name) } else { resolver.deleted_file(&source.name, path_before(before), name) };
            let place = source.at_offset(found.start());
            if let Some(target) = target.filter(|target| seen.insert((place.line, (*target).to_owned()))) {
                let in_comment = found.start() - source.offset(place.line) >= code(source.line(place.line)).len();
                references.push(Reference { place, target: target.to_owned(), is_key, in_comment });
            }
        }
    }
    references
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

/// A dot belongs to a name only between two of its characters, and `:-` before one is the shell's default value.
fn is_whole(before: &str, after: &str) -> bool {
    let goes_on = |side: &mut dyn Iterator<Item = char>| match side.next() {
        Some('.') => side.next().is_some_and(is_name_char),
        next => next.is_some_and(is_name_char),
    };
    (before.ends_with(":-") || !goes_on(&mut before.chars().rev())) && !goes_on(&mut after.chars())
}

/// The folders written before a file name, without what a variable or a command stands for.
fn path_before(before: &str) -> &str {
    let rest = before.trim_end_matches(|c: char| is_name_char(c) || matches!(c, '.' | '/'));
    let folders = &before[rest.len()..];
    match rest.chars().next_back() {
        Some('$' | '}' | ')') => folders.split_once('/').map_or("", |(_, after_variable)| after_variable),
        Some('"') if rest.ends_with(")\"") || rest.ends_with("}\"") => folders.trim_start_matches('/'),
        Some(':') => folders.trim_start_matches('-'),
        _ => folders,
    }
}

struct Resolver<'a> {
    catalog: &'a Catalog,
    /// By file name: the paths that are gone, and those that remain outside the archives.
    by_name: HashMap<&'a str, (Vec<&'a str>, Vec<&'a str>)>,
}

impl<'a> Resolver<'a> {
    fn new(catalog: &'a Catalog, files: &'a BTreeSet<String>, deleted: &'a [String]) -> Self {
        let mut by_name: HashMap<&str, (Vec<&str>, Vec<&str>)> = HashMap::new();
        deleted.iter().for_each(|path| by_name.entry(split(path).1).or_default().0.push(path));
        for path in files {
            by_name.entry(split(path).1).and_modify(|(_, remaining)| remaining.push(path));
        }
        Self { catalog, by_name }
    }

    /// The deleted file that `folders` and `name` stand for in the file `from`.
    fn deleted_file(&self, from: &str, folders: &str, name: &str) -> Option<&'a str> {
        let (deleted, remaining) = self.by_name.get(name)?;
        let written = format!("{folders}{name}");
        // A plain word is not a file name, and a link to a commit stays good.
        let is_pinned = folders.split('/').any(|part| part.len() == 40 && part.bytes().all(|c| c.is_ascii_hexdigit()));
        if !written.contains(['.', '/']) || is_pinned {
            return None;
        }
        for path in self.readings(from, &written) {
            if let Some(gone) = deleted.iter().find(|gone| **gone == path) {
                let is_external = |root: &String| self.catalog.tree.exists(&format!("{root}/{written}"));
                return (!self.catalog.settings.recipe_roots.iter().any(is_external)).then_some(*gone);
            }
            if self.catalog.tree.exists(&path) {
                return None;
            }
        }
        // Otherwise one of the two paths must end in the other, and no file that remains may fit as well.
        let ends_in = |long: &str, short: &str| long.strip_suffix(short).is_some_and(|rest| rest.ends_with('/'));
        let written = written.trim_start_matches("./");
        let fits = |path: &&&str| ends_in(path, written) || (path.contains('/') && ends_in(written, path));
        let is_namesake = |path: &&&str| fits(path) && (!is_archived(path) || written.contains(ARCHIVE));
        deleted.iter().find(fits).copied().filter(|_| !remaining.iter().any(|path| is_namesake(&path)))
    }

    /// The paths that a mention may mean exactly, the likeliest first.
    fn readings(&self, from: &str, written: &str) -> impl Iterator<Item = String> {
        let layout = self.catalog.layout;
        let as_recipe =
            written.strip_prefix("recipes/").map(|rest| layout.path(&format!("{}/{rest}", recipe_folder(true))));
        let readings = [
            Some(format!("{}{written}", split(from).0)),
            Some(layout.path(written)),
            Some(written.to_owned()),
            as_recipe,
        ];
        readings.into_iter().flatten().filter_map(|path| normalise(&path))
    }
}
