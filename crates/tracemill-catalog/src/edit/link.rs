//! `changelog link`: real links in place of the placeholders of the appended entries.

use super::entry::{link_to, require_readable};
use super::transaction::Edit;
use crate::catalog::Catalog;
use crate::change::Change;
use crate::changelog::{Changelog, Comparison, Link, LogEntry, PLACEHOLDER};
use crate::fault::{Error, Fault};

impl Catalog {
    /// Without a base, the entries are those new since the main branch. On that branch, where they have been
    /// merged, they are the last ones that have placeholders.
    pub fn link_changelog(&self, pr: u64, base_ref: Option<&str>) -> Result<Edit, Error> {
        let log = Changelog::of(self);
        require_readable(&log)?;
        let change =
            base_ref.or_else(|| self.tree.git().main_branch()).map(|base| Change::since(self, base)).transpose()?;
        let mut entries =
            change.as_ref().map(|change| Comparison::of(&change.base_log, &log).added).unwrap_or_default();
        let kind = |entry: &LogEntry| Link::of(&entry.link.text, self.settings.repository.as_deref());
        if entries.is_empty() && base_ref.is_none() && (change.is_none() || !self.tree.git().is_on_side_branch()) {
            let trailing =
                log.entries.iter().rev().take_while(|entry| !matches!(kind(entry), Link::To(other) if other != pr));
            entries = log.entries[log.entries.len() - trailing.count()..].iter().collect();
        }
        if entries.is_empty() {
            return Err(Error::Refused(format!(
                "{} has no new entry to link; `tracemill changelog add` writes one",
                log.source.name
            )));
        }
        let (link, mut text, mut edit) = (link_to(self, &log, Some(pr))?, log.source.text.clone(), Edit::new(self));
        Error::unless_empty(entries.iter().filter_map(|entry| foreign_link(entry, kind(entry), pr)))?;
        // From the end, so that the offsets of earlier entries hold.
        for entry in entries.iter().rev().filter(|entry| kind(entry) == Link::Placeholder) {
            let relinked = with_link(entry, &link)?;
            text.replace_range(entry.span(), &relinked);
            edit.logged.insert(0, relinked);
        }
        if edit.logged.is_empty() {
            edit.notes.push(format!("the new entries already link to pull request {pr}"));
        } else {
            edit.write(&log.source, &text);
        }
        Ok(edit)
    }
}

/// A link that is neither the placeholder nor this pull request's is a mistake that only its author can mend.
pub(super) fn foreign_link(entry: &LogEntry, link: Link, pr: u64) -> Option<Fault> {
    (link != Link::Placeholder && link != Link::To(pr)).then(|| {
        let message = format!("`{}` is neither the link to pull request {pr} nor the placeholder", entry.link.text);
        Fault::new(&entry.link.place, message, format!("write `{PLACEHOLDER}`, and run this again"))
    })
}

/// The entry's text with another link, and every other byte as it was.
pub(super) fn with_link(entry: &LogEntry, link: &str) -> Result<String, Fault> {
    let (source, old) = (&entry.place.source, &entry.link.text);
    let line = source.line(entry.link.place.line);
    let after_name = line.find("pr-link").unwrap_or(0);
    let column = line[after_name..].find(old.as_str()).filter(|_| !old.is_empty()).map(|at| after_name + at);
    let start = column.and_then(|column| {
        (source.offset(entry.link.place.line) + column).checked_sub(source.offset(entry.place.line))
    });
    match start.and_then(|start| Some((entry.text().get(..start)?, entry.text().get(start + old.len()..)?))) {
        Some((before, after)) => Ok(format!("{before}{link}{after}")),
        None => Err(Fault::new(
            &entry.link.place,
            "the link is not written out on one line",
            format!("write `pr-link: {link}`"),
        )),
    }
}
