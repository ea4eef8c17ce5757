//! `retire`: takes entries out of the active configs, into the archives or for good.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cut::{self, Part};
use super::entry::{NewEntry, appended, link_to, require_readable, reread};
use super::leftovers;
use super::transaction::{Action, Edit};
use crate::catalog::{Catalog, select_keys};
use crate::changelog::Changelog;
use crate::fault::Error;
use crate::layout::{Layout, MASTER_ENDING, is_archived};
use crate::master::{Entry, ScenarioType};
use crate::references;
use crate::scripts::code;
use crate::source::Source;
use crate::tree::split;
use crate::yaml::{self, Document, Node};

#[derive(Clone, Default)]
pub struct Retirement {
    /// Keys or shell patterns.
    pub keys: Vec<String>,
    /// Retires only this scenario type of each key.
    pub scenario_type: Option<ScenarioType>,
    /// Deletes the entries, their archived copies, and the recipes and scripts that nothing else uses.
    pub purge: bool,
    pub reason: Option<String>,
    /// The middle of the archive's name. Without it, each entry's model prefix.
    pub subject: Option<String>,
    pub pr: Option<u64>,
    /// Today, for the archive's opening comment.
    pub date: String,
}

impl Retirement {
    fn reason(&self) -> String {
        let otherwise = if self.purge { "Withdrawn with its results" } else { "No longer benchmarked" };
        let words = self.reason.iter().flat_map(|reason| reason.split(|c: char| c.is_whitespace() || c.is_control()));
        let reason = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if reason.is_empty() { otherwise.to_owned() } else { reason }
    }

    fn part<'a>(&self, entry: &'a Entry) -> Option<Part<'a>> {
        let Some(kind) = self.scenario_type else { return Some(Part { entry, scenario: None }) };
        let scenarios = entry.node.get("scenarios")?.fields().iter().filter(|field| !field.node.items().is_empty());
        entry.scenario_node(kind).map(|_| Part { entry, scenario: (scenarios.count() > 1).then_some(kind) })
    }
}

impl Catalog {
    pub fn retire(&self, retirement: &Retirement) -> Result<Edit, Error> {
        if !self.knows_all_keys() {
            self.require_valid()?;
        }
        let archived = self.archived();
        let parts = self.parts(retirement, &archived)?;
        let mut edit = Edit::new(self);
        self.cut_out(&parts, &mut edit)?;
        // Only entries that can be read tell which files are still in use.
        let rest = edit.preview(self);
        rest.require_valid()?;
        let mut whole = parts.iter().filter(|part| part.scenario.is_none() && !is_archived(part.entry.place.file()));
        if whole.any(|part| rest.entry(&part.entry.key).is_some()) {
            // The key is in a second master too.
            self.require_valid()?;
        }
        if !retirement.purge && self.layout == Layout::Root {
            self.archive(&parts, retirement, &mut edit)?;
        }
        if retirement.purge || self.layout == Layout::Root {
            leftovers::clear(self, &mut edit, &parts, retirement.purge);
        } else {
            edit.notes.push("this layout keeps no archive; `--purge` deletes the unused recipes too".to_owned());
        }
        let keys = self.log_removal(&parts, retirement, &mut edit)?;
        self.list_references(&parts, &keys, &mut edit);
        Ok(edit)
    }

    /// The active parts to remove and, for a purge, the archived ones.
    fn parts<'a>(&'a self, retirement: &Retirement, archived: &'a [Entry]) -> Result<Vec<Part<'a>>, Error> {
        let is_only_archived =
            |key: &&String| self.entry(key).is_none() && archived.iter().any(|entry| *entry.key == ***key);
        if let Some(key) = retirement.keys.iter().find(|key| !retirement.purge && is_only_archived(key)) {
            return Err(Error::Refused(format!("`{key}` is archived already; `--purge` deletes it")));
        }
        let entries: Vec<&Entry> = self.entries.iter().chain(archived.iter().filter(|_| retirement.purge)).collect();
        let mut parts = Vec::new();
        for key in select_keys(&retirement.keys, &entries.iter().map(|entry| &*entry.key).collect::<Vec<_>>())? {
            let count = parts.len();
            parts.extend(entries.iter().filter(|entry| &*entry.key == key).filter_map(|entry| retirement.part(entry)));
            if let Some(kind) = retirement
                .scenario_type
                .filter(|_| parts.len() == count && retirement.keys.iter().any(|named| named == key))
            {
                return Err(Error::Refused(format!("`{key}` has no `{kind}` scenario")));
            }
        }
        if parts.is_empty() {
            Err(Error::Refused("no selected key has that scenario type".to_owned()))
        } else {
            Ok(parts)
        }
    }

    fn cut_out(&self, parts: &[Part], edit: &mut Edit) -> Result<(), Error> {
        let mut by_file: BTreeMap<&str, Vec<Part>> = BTreeMap::new();
        parts.iter().for_each(|part| by_file.entry(part.entry.place.file()).or_default().push(*part));
        for (path, parts) in by_file {
            let Some(document) = self.tree.document(path) else { continue };
            let Some(root) = &document.root else { continue };
            let is_emptied = parts.iter().filter(|part| part.scenario.is_none()).count() == root.fields().len();
            if is_emptied && is_archived(path) {
                edit.actions.push(Action::Delete { path: path.to_owned() });
            } else {
                edit.write(&document.source, &cut::without(&document, root, &parts)?);
            }
        }
        Ok(())
    }

    fn archive(&self, parts: &[Part], retirement: &Retirement, edit: &mut Edit) -> Result<(), Error> {
        let mut archives: BTreeMap<String, (Arc<Source>, String)> = BTreeMap::new();
        for part in parts {
            let (master, key) = (&part.entry.place.source, &*part.entry.key);
            let path = self.archive_path(part.entry, retirement);
            let (file, text) = archives.entry(path.clone()).or_insert_with(|| {
                let file = self.tree.source(&path).unwrap_or_else(|| Source::new(&path, ""));
                let gap = match file.text.lines().next_back() {
                    None => "",
                    Some(_) if file.text.ends_with('\n') => "\n",
                    Some(_) => "\n\n",
                };
                let heading = format!(
                    "{gap}# Archived from {} on {}: {}\n",
                    split(&master.name).1,
                    retirement.date,
                    retirement.reason()
                );
                let text = file.text.clone() + &file.with_own_line_ends(&heading);
                (file, text)
            });
            // An entry that leans on an anchor in its old file is written out in full, below its comments.
            let as_written =
                self.tree.document(&master.name).and_then(|document| Some(part.text(document.root.as_ref()?)));
            let in_full = comments(as_written.as_deref().unwrap_or_default())
                + &yaml::block(&Node::of_fields([], 1).with(&[key], Some(part.node())));
            let mut longer = as_written
                .into_iter()
                .chain([in_full])
                .map(|entry| text.clone() + &file.with_own_line_ends(&format!("\n{entry}")));
            let reads_back = |text: &String| {
                Document::parse(Source::new(&path, text)).root.is_some_and(|root| root.get(key) == Some(&part.node()))
            };
            *text = longer.find(reads_back).ok_or_else(|| {
                Error::Refused(format!("cannot append `{key}` to {path}; choose another `--subject`"))
            })?;
        }
        archives.values().for_each(|(file, text)| edit.write(file, text));
        Ok(())
    }

    /// `VENDOR-SUBJECT-master.yaml`, numbered if that file has the key already or cannot be read.
    fn archive_path(&self, entry: &Entry, retirement: &Retirement) -> String {
        let vendor = split(entry.place.file()).1.trim_end_matches(MASTER_ENDING);
        let subject = retirement.subject.as_deref().unwrap_or(&entry.identity.model_prefix);
        let subject = subject.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "-");
        let numbers = std::iter::once(String::new()).chain((2..).map(|number| format!("-{number}")));
        let mut paths =
            numbers.map(|number| format!("{}/{vendor}-{subject}{number}{MASTER_ENDING}", self.layout.archives()));
        let is_free = |root: &Node| root.is_null() || (root.is_map() && root.field(&entry.key).is_none());
        paths
            .find(|path| self.tree.document(path).is_none_or(|document| document.root.as_ref().is_some_and(is_free)))
            .unwrap_or_default()
    }

    /// Returns the keys.
    fn log_removal(&self, parts: &[Part], retirement: &Retirement, edit: &mut Edit) -> Result<Vec<String>, Error> {
        let log = Changelog::of(self);
        require_readable(&log)?;
        let mut keys: Vec<String> = parts.iter().map(|part| part.entry.key.to_string()).collect();
        keys.dedup();
        let scenario_types = Vec::from_iter(retirement.scenario_type);
        let entry = NewEntry { keys, description: vec![retirement.reason()], scenario_types, ..NewEntry::default() };
        edit.logged.push(entry.render(&link_to(self, &log, retirement.pr)?, true));
        let text = appended(&log.source, &log.source.text, &edit.logged);
        reread(self, &log, &text, log.entries.len() + 1)?;
        edit.write(&log.source, &text);
        Ok(entry.keys)
    }

    fn list_references(&self, parts: &[Part], keys: &[String], edit: &mut Edit) {
        let after = edit.preview(self);
        let deleted: Vec<String> = edit.actions.iter().filter_map(Action::removed_path).map(str::to_owned).collect();
        let gone: Vec<&str> = keys.iter().map(String::as_str).filter(|key| after.entry(key).is_none()).collect();
        edit.references = references::find(&after, &deleted, &gone);

        let mut retired_models: Vec<&str> =
            parts.iter().map(|part| &*part.entry.identity.model_prefix).filter(|prefix| !prefix.is_empty()).collect();
        retired_models.retain(|prefix| !after.entries.iter().any(|entry| *entry.identity.model_prefix == **prefix));
        retired_models.sort_unstable();
        retired_models.dedup();
        edit.notes
            .extend(retired_models.iter().map(|prefix| format!("the model `{prefix}` has no active scenario left")));
        // The page lists models and not keys, so it needs a word even if it names none of them.
        let page = self.layout.models_page();
        let is_page =
            |path: &String| path.strip_prefix(&page).is_some_and(|rest| rest == ".md" || rest.starts_with('_'));
        let pages = self.tree.files_in(split(&page).0, ".md").into_iter().filter(is_page);
        edit.notes.extend(pages.map(|path| format!("record the retirement in {path}")));
    }
}

/// The comments of a text. One that follows a value is given with it.
fn comments(text: &str) -> String {
    let commented = text.lines().map(str::trim).filter(|line| code(line) != *line);
    commented.map(|line| if line.starts_with('#') { format!("{line}\n") } else { format!("# {line}\n") }).collect()
}
