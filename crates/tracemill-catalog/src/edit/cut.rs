//! Takes entries or scenarios out of a master file by whole lines, so that every other byte stays.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::fault::Fault;
use crate::master::{Entry, ScenarioType};
use crate::source::Source;
use crate::yaml::{Document, Field, Node};

/// An entry, or one of its scenario types if it has others.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub entry: &'a Entry,
    pub scenario: Option<ScenarioType>,
}

impl Part<'_> {
    pub(super) fn scenario_types(&self) -> Vec<ScenarioType> {
        self.scenario.map_or_else(|| self.entry.scenario_types(), |kind| vec![kind])
    }

    /// The scenarios that stay in the entry.
    fn others(&self) -> impl Iterator<Item = &Field> {
        let scenarios = self.entry.node.get("scenarios").map(Node::fields).unwrap_or_default().iter();
        scenarios.filter(|field| self.scenario.is_some_and(|kind| *field.name != *kind.name()))
    }

    /// The entry with nothing but this part.
    pub(super) fn node(&self) -> Node {
        self.others().fold(self.entry.node.clone(), |node, other| node.with(&["scenarios", &other.name], None))
    }

    /// The same as text, with its comments.
    pub(super) fn text(&self, root: &Node) -> String {
        let left_out: BTreeSet<u32> = self.others().flat_map(|other| self.extent(root, other.line)).collect();
        let lines = self.extent(root, self.entry.place.line).filter(|line| !left_out.contains(line));
        lines.map(|line| format!("{}\n", self.entry.place.source.line(line))).collect()
    }

    /// The lines of the field that starts at `start`, with the comment that stands directly above it.
    fn extent(&self, root: &Node, start: u32) -> RangeInclusive<u32> {
        let source = &*self.entry.place.source;
        let levels = [Some(root), Some(&self.entry.node), self.entry.node.get("scenarios")];
        let depth = if start == self.entry.place.line { 1 } else { levels.len() };
        let later = levels[..depth]
            .iter()
            .flatten()
            .flat_map(|node| node.fields())
            .map(|field| field.line)
            .filter(|&line| line > start);
        let next = later.min().unwrap_or(source.line_count() + 1);
        let indent = |line: u32| source.line(line).len() - source.line(line).trim_start().len();
        let is_comment = |line: u32| source.line(line).trim_start().starts_with('#');
        let is_outside = |line: u32| {
            matches!(source.line(line).trim(), "" | "..." | "---")
                || (is_comment(line) && indent(line) <= indent(start))
        };
        let last = (start..next).rev().find(|&line| !is_outside(line)).unwrap_or(start);
        // A ruled line closes a heading for several entries, and a comment that opens the file is about the file.
        let is_ruled =
            |line: u32| ["---", "===", "###", "***", "───"].iter().any(|rule| source.line(line).contains(rule));
        let is_attached = |&line: &u32| is_comment(line) && indent(line) == indent(start) && !is_ruled(line);
        let first = (1..start).rev().take_while(is_attached).last().filter(|&line| line > 1).unwrap_or(start);
        first..=last
    }
}

/// The text of a file without some of its parts. It is read back, to be sure that the rest means what it did.
pub(super) fn without(document: &Document, root: &Node, parts: &[Part]) -> Result<String, Fault> {
    let source = &document.source;
    let is_blank = |line: u32| source.line(line).trim().is_empty();
    let (mut removed, mut expected) = (BTreeSet::new(), root.clone());
    for part in parts {
        let scenario = part.scenario.and_then(|kind| part.entry.node.get("scenarios")?.field(kind.name()));
        let extent = part.extent(root, scenario.map_or(part.entry.place.line, |field| field.line));
        // One of the two gaps around it goes as well: the one after, unless the file ends there.
        let after: Vec<u32> = (extent.end() + 1..=source.line_count()).take_while(|&line| is_blank(line)).collect();
        let has_gap_before = *extent.start() == 1 || is_blank(extent.start() - 1);
        removed.extend(extent.chain(after.into_iter().filter(|_| has_gap_before && scenario.is_none())));
        expected = match scenario {
            Some(field) => expected.with(&[&part.entry.key, "scenarios", &field.name], None),
            None => expected.without(&[&part.entry.key]),
        };
    }
    let mut kept: Vec<u32> = (1..=source.line_count()).filter(|line| !removed.contains(line)).collect();
    while removed.contains(&source.line_count()) && kept.pop_if(|line| is_blank(*line)).is_some() {}
    let text: String = kept.into_iter().map(|line| source.lines(line, line)).collect();
    match Document::parse(Source::new(&source.name, &text)).root {
        Some(rest) if rest == expected || (rest.is_null() && expected.fields().is_empty()) => Ok(text),
        _ => {
            let message = "this entry cannot be taken out without changing others";
            let fix = "move any anchor that other entries use out of it, and give it lines of its own";
            Err(Fault::new(&parts.first().map_or_else(|| source.at(1), |part| part.entry.place.clone()), message, fix))
        }
    }
}
