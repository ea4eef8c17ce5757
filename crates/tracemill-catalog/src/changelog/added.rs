//! The entries that a change adds, found in the text, so that planning does not depend on the state of old entries.

use std::sync::Arc;

use super::log::Changelog;
use crate::fault::{Error, Fault, Kind};
use crate::layout::Layout;
use crate::source::Source;

/// The lines of one entry, numbered from 1.
type Block<'a> = Vec<(u32, &'a str)>;

/// The new entries, wherever in the file they are. Nothing else may differ but blank lines and new comments.
pub(crate) fn added(base: &Arc<Source>, head: &Arc<Source>, layout: Layout) -> Result<Changelog, Error> {
    if base.damage.is_none() {
        Fault::unless_readable(head)?;
    }
    let (old_blocks, mut kept) = (blocks(&base.text), 0);
    let mut new_lines = vec![""; head.line_count() as usize];
    for block in blocks(&head.text) {
        if old_blocks.get(kept).is_some_and(|old| content(old).eq(content(&block))) {
            kept += 1;
        } else {
            block.into_iter().for_each(|(number, line)| new_lines[number as usize - 1] = line);
        }
    }
    let mut head_lines = head.text.lines();
    let lost_line = || numbered(&base.text).find(|(_, old)| is_kept(old) && !head_lines.any(|line| line == *old));
    if let Some((line, _)) = old_blocks.get(kept).and_then(|old| old.first().copied()).or_else(lost_line) {
        let message = "the change removes or edits what the changelog had at this place in the base";
        return Err(Fault::new(&base.at(line), message, "restore it; if the base has moved on, merge it first").into());
    }
    let log = Changelog::parse(Source::new(&head.name, &(new_lines.join("\n") + "\n")), layout);
    let stopping = log.defects.iter().filter(|defect| defect.kind != Kind::RepeatedKey);
    Error::unless_empty(stopping.map(|defect| defect.fault.clone())).map(|()| log)
}

fn numbered(text: &str) -> impl Iterator<Item = (u32, &str)> {
    (1..).zip(text.lines())
}

/// Blank lines may go, and so may the `[]` of a changelog that had no entry.
fn is_kept(line: &str) -> bool {
    !matches!(line.trim(), "" | "[]")
}

fn is_content(line: &str) -> bool {
    is_kept(line) && !line.trim_start().starts_with('#') && line != "---"
}

fn content<'a>(block: &'a Block) -> impl Iterator<Item = &'a str> {
    block.iter().map(|(_, line)| *line).filter(|line| is_content(line))
}

fn blocks(text: &str) -> Vec<Block<'_>> {
    let lines = numbered(text).skip_while(|(_, line)| !is_content(line));
    let (mut blocks, mut margin): (Vec<Block>, _) = (Vec::new(), None);
    for (number, line) in lines {
        let indent = line.len() - line.trim_start().len();
        let starts_entry = *margin.get_or_insert(indent) == indent && line.split_whitespace().next() == Some("-");
        match blocks.last_mut().filter(|_| !starts_entry) {
            Some(block) => block.push((number, line)),
            None => blocks.push(vec![(number, line)]),
        }
    }
    blocks
}
