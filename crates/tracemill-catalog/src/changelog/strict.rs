//! The byte rules that keep the changelog mergeable: a change only appends, or only corrects links.

use super::compare::Comparison;
use super::link::Link;
use super::log::{Changelog, ENTRY_START, LogEntry};
use crate::fault::Fault;
use crate::source::Source;

const KEEP_HISTORY: &str = "restore the old entry, and describe the change in a new one at the end";

pub(crate) fn file_faults(log: &Changelog) -> Vec<Fault> {
    let source = &log.source;
    let mut faults = Vec::new();
    if let Some(mark) = source.mark {
        let message = format!("the changelog is saved as {} with a byte-order mark", mark.name());
        faults.push(Fault::new(&source.at(1), message, "save it as UTF-8 without one"));
    }
    let forbidden = [('\r', "a carriage return", "save the file with LF line ends"), ('\t', "a tab", "use spaces")];
    for (character, name, fix) in forbidden.into_iter().filter(|(character, ..)| source.text.contains(*character)) {
        let has = |line: u32| line > 0 && source.lines(line, line).contains(character);
        // A file saved on Windows is one fault, not one for each line.
        let firsts = (1..=source.line_count()).filter(|&line| has(line) && !has(line - 1));
        faults.extend(firsts.map(|line| Fault::new(&source.at(line), format!("the changelog holds {name}"), fix)));
    }
    if !source.text.is_empty() && !source.text.ends_with('\n') {
        faults.push(Fault::new(&source.at(source.line_count()), "the changelog does not end in a newline", "add one"));
    }
    for entry in log.entries.iter().filter(|entry| entry.node.get("config-keys").is_some() && !starts_well(entry)) {
        let message = format!("an entry does not start with `{ENTRY_START}` in the first column");
        faults.push(Fault::new(&entry.place, message, "make `config-keys` its first field"));
    }
    faults
}

fn starts_well(entry: &LogEntry) -> bool {
    entry.place.source.line(entry.place.line).starts_with(ENTRY_START)
}

/// Line ends are left to the rules for the file, so that one slip is not reported twice.
pub(crate) fn change_faults(base: &Changelog, head: &Changelog, repository: Option<&str>) -> Vec<Fault> {
    if !base.is_readable || !head.is_readable || base.entries.is_empty() && head.entries.is_empty() {
        return Vec::new();
    }
    let comparison = Comparison::of(base, head);
    let faults = history_faults(&comparison, head);
    if !faults.is_empty() {
        return faults;
    }
    if !comparison.relinked.is_empty() {
        return correction_faults(&comparison, &base.source, head, repository);
    }
    let mut faults = Vec::from_iter(changed_line(base, head, comparison.added.first().copied()));
    faults.extend(spacing_faults(&comparison.added, base, head));
    faults
}

fn history_faults(comparison: &Comparison, head: &Changelog) -> Vec<Fault> {
    let mut faults = Vec::new();
    for run in comparison.deleted.chunk_by(|a, b| a.span().end == b.span().start) {
        let more = if run.len() > 1 { format!(" and the {} after it", run.len() - 1) } else { String::new() };
        let message = format!("the change deletes the changelog entry for {}{more}", run[0].link.text);
        let place = head.source.at(run[0].place.line.min(head.source.line_count()));
        faults.push(Fault::new(&place, message, KEEP_HISTORY));
    }
    let each = |entries: &[&LogEntry], message: &str, fix: &str| -> Vec<Fault> {
        entries.iter().map(|entry| Fault::new(&entry.place, message, fix)).collect()
    };
    faults.extend(each(
        &comparison.inserted,
        "a new entry is inserted before existing ones",
        "move it to the end of the file",
    ));
    faults.extend(each(&comparison.edited, "the change edits an existing entry", KEEP_HISTORY));
    faults.extend(each(comparison.moved.as_slice(), "the change reorders existing entries", "restore their order"));
    faults
}

fn correction_faults(comparison: &Comparison, base: &Source, head: &Changelog, repository: Option<&str>) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (_, entry) in &comparison.relinked {
        if !matches!(Link::of(&entry.link.text, repository), Link::To(_)) {
            let message =
                format!("an existing entry's link is changed to `{}`, which is not a pull request", entry.link.text);
            faults.push(Fault::new(&entry.link.place, message, format!("write {}", Link::example(repository, None))));
        }
        if !comparison.added.is_empty() {
            let message = "the change both corrects an existing link and appends an entry";
            faults.push(Fault::new(&entry.link.place, message, "correct the link in a change of its own"));
        }
    }
    let is_correction = |line: u32| {
        comparison.relinked.iter().any(|(_, entry)| entry.link.place.line == line)
            && [base, &head.source].iter().all(|source| source.line(line).starts_with("  pr-link:"))
    };
    let line_count = base.line_count().max(head.source.line_count());
    let differs =
        |line: u32| base.line(line) != head.source.line(line) || line > base.line_count().min(head.source.line_count());
    if let Some(line) =
        (1..=line_count).find(|&line| comparison.added.is_empty() && differs(line) && !is_correction(line))
    {
        let message = "a link correction changes more than its `  pr-link:` line";
        faults.push(Fault::new(
            &head.source.at(line.min(head.source.line_count())),
            message,
            "restore the rest, spaces included",
        ));
    }
    faults
}

/// The first line of the base that the head does not have at the same place, though the entries mean the same.
fn changed_line(base: &Changelog, head: &Changelog, first_added: Option<&LogEntry>) -> Option<Fault> {
    let (old, new) = (&base.source, &head.source);
    let end = first_added.map_or(new.line_count() + 1, |entry| entry.place.line);
    let last = if first_added.is_some() { old.line_count() } else { old.line_count().max(new.line_count()) };
    let line = (1..=last).find(|&line| line >= end || line > old.line_count() || old.line(line) != new.line(line))?;
    let message = "the change alters the spacing, quotes or comments of existing entries";
    let fix = "restore the bytes; an editor that trims spaces on saving is the usual cause";
    (!base.entries.is_empty()).then(|| Fault::new(&new.at(line.min(new.line_count())), message, fix))
}

fn spacing_faults(added: &[&LogEntry], base: &Changelog, head: &Changelog) -> Vec<Fault> {
    let (old, new) = (&base.source, &head.source);
    let is_spaced = |index: usize, line: u32| match index {
        0 if base.entries.is_empty() => true,
        0 if old.line(old.line_count()).is_empty() => line <= old.line_count() + 1,
        0 => line <= old.line_count() + 2 && new.line(line - 1).is_empty(),
        _ => line > 2 && new.line(line - 1).is_empty() && !new.line(line - 2).is_empty(),
    };
    let badly_spaced = added.iter().enumerate().filter(|(index, entry)| !is_spaced(*index, entry.place.line));
    let fix = "leave one line above it, with no spaces or comments";
    let mut faults: Vec<Fault> = badly_spaced
        .map(|(_, entry)| Fault::new(&entry.place, "a new entry does not follow exactly one empty line", fix))
        .collect();
    if !added.is_empty() && new.line(new.line_count()).is_empty() {
        faults.push(Fault::new(
            &new.at(new.line_count()),
            "the changelog ends in an empty line",
            "end it with one newline",
        ));
    }
    faults
}
