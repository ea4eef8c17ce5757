//! Pairs the entries of two revisions of the changelog, so that a fault can be named for what it is.

use std::collections::{HashMap, VecDeque};

use super::log::{Changelog, LogEntry};
use crate::yaml::Node;

#[derive(Default)]
pub(crate) struct Comparison<'a> {
    pub added: Vec<&'a LogEntry>,
    /// Those of `added` that stand before an old entry.
    pub inserted: Vec<&'a LogEntry>,
    /// Old and new forms that differ only in `pr-link`.
    pub relinked: Vec<(&'a LogEntry, &'a LogEntry)>,
    /// New forms.
    pub edited: Vec<&'a LogEntry>,
    /// The first old entry that is out of order.
    pub moved: Option<&'a LogEntry>,
    pub deleted: Vec<&'a LogEntry>,
}

impl<'a> Comparison<'a> {
    pub(crate) fn of(base: &'a Changelog, head: &'a Changelog) -> Self {
        let same = base.entries.iter().zip(&head.entries).take_while(|(old, new)| old.node == new.node).count();
        let (old, new) = (&base.entries[same..], &head.entries[same..]);
        // For each new entry, the old one that it continues: an equal one, else one with its content or its link.
        let mut origins: Vec<Option<usize>> = vec![None; new.len()];
        let mut is_paired = vec![false; old.len()];
        let likenesses: [fn(&LogEntry) -> String; 3] =
            [|entry| canonical(&entry.node), |entry| canonical(&entry.content()), |entry| entry.link.text.clone()];
        for likeness in likenesses {
            let mut waiting: HashMap<String, VecDeque<usize>> = HashMap::new();
            for index in (0..old.len()).filter(|&index| !is_paired[index]) {
                waiting.entry(likeness(&old[index])).or_default().push_back(index);
            }
            for (entry, origin) in new.iter().zip(&mut origins).filter(|(_, origin)| origin.is_none()) {
                *origin = waiting.get_mut(&likeness(entry)).and_then(VecDeque::pop_front);
                origin.inspect(|&index| is_paired[index] = true);
            }
        }

        let deleted = old.iter().zip(is_paired).filter(|(_, is_paired)| !is_paired).map(|(entry, _)| entry).collect();
        let mut comparison = Self { deleted, ..Self::default() };
        let (last_old, mut latest_origin) = (origins.iter().rposition(Option::is_some), 0);
        for (position, (entry, origin)) in new.iter().zip(origins).enumerate() {
            let Some(origin) = origin else {
                comparison.added.push(entry);
                comparison.inserted.extend((Some(position) < last_old).then_some(entry));
                continue;
            };
            comparison.moved = comparison.moved.or((origin < latest_origin).then_some(entry));
            latest_origin = origin;
            if old[origin].content() != entry.content() {
                comparison.edited.push(entry);
            } else if old[origin].node != entry.node {
                comparison.relinked.push((&old[origin], entry));
            }
        }
        comparison
    }
}

impl LogEntry {
    /// All but the link.
    pub(crate) fn content(&self) -> Node {
        self.node.without(&["pr-link"])
    }
}

fn canonical(node: &Node) -> String {
    let mut json = node.to_json();
    json.sort_all_objects();
    json.to_string()
}
