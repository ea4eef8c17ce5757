//! The changelog against its history, and against what the change does.

use super::documents::has_han;
use crate::change::{Cause, Touch};
use crate::changelog::{self, Link, LogEntry};
use crate::check::scope::{Review, Scope};
use crate::fault::{Error, Fault};
use crate::layout::Layout;
use crate::master::Entry;
use crate::pattern::Pattern;
use crate::plan::{self, ChangeOptions};
use crate::words::quoted;

pub(super) fn format(scope: &Scope) -> Vec<Fault> {
    changelog::file_faults(scope.changelog)
}

pub(super) fn not_appended(review: &Review) -> Vec<Fault> {
    let change = review.change;
    changelog::change_faults(&change.base_log, &change.head_log, change.head.settings.repository.as_deref())
}

fn has_link(entry: &LogEntry) -> bool {
    entry.node.get("pr-link").is_some_and(|link| link.text().is_some())
}

/// Without a base, only the last entry can be taken for new. The rest is history, and a placeholder may be on its way.
pub(super) fn old_links(scope: &Scope) -> Vec<Fault> {
    let (entries, repository) = (&scope.changelog.entries, scope.catalog.settings.repository.as_deref());
    let faults = entries.iter().enumerate().filter(|(_, entry)| has_link(entry)).filter_map(|(index, entry)| {
        let link = Some(Link::of(&entry.link.text, repository)).filter(|link| !matches!(link, Link::To(_)))?;
        let message = format!("`{}` is not a link to a pull request", entry.link.text);
        let fault = Fault::new(&entry.link.place, message, format!("write {}", Link::example(repository, None)));
        Some(fault.doubtful(link == Link::Placeholder || index + 1 < entries.len()))
    });
    faults.collect()
}

pub(super) fn new_links(review: &Review) -> Vec<Fault> {
    let catalog = review.change.head;
    let repository = catalog.settings.repository.as_deref();
    let right = Link::example(repository, review.proposal.pr);
    let faults = review.new_entries.iter().filter(|entry| has_link(entry)).filter_map(|entry| {
        let fault = |message: String, fix: String| Some(Fault::new(&entry.link.place, message, fix));
        match (Link::of(&entry.link.text, repository), review.proposal.pr) {
            (Link::To(number), Some(pr)) if number != pr => fault(
                format!("a new entry of pull request {pr} links to pull request {number}"),
                format!("write {right}"),
            ),
            (Link::To(_), _) | (Link::Placeholder, Some(_)) => None,
            (Link::Placeholder, None) => {
                let fix = "run `tracemill changelog link NUMBER`, or check a pull request with `--pr NUMBER`";
                let is_on_its_way = catalog.tree.git().is_on_side_branch();
                fault("a placeholder link may not reach the main branch".into(), fix.into())
                    .map(|fault| fault.doubtful(is_on_its_way))
            }
            (Link::Invalid, _) => fault(
                format!("`{}` is neither a link to a pull request nor the placeholder", entry.link.text),
                format!("write {right}, or `{}` until the number is known", changelog::PLACEHOLDER),
            ),
        }
    });
    faults.collect()
}

pub(super) fn uncovered(review: &Review) -> Vec<Fault> {
    let change = review.change;
    let path = change.head.changelog_path();
    let keeps_log = change.head.settings.inferencex || change.head.tree.exists(&path) || change.base.tree.exists(&path);
    if !keeps_log || !review.log_is_readable {
        return Vec::new();
    }
    let is_covered = |touch: &Touch| review.new_entries.iter().any(|entry| touch.is_covered_by(entry));
    let faults = review.touches.chunk_by(|a, b| a.entry.key == b.entry.key).filter_map(|touches| {
        let is_cosmetic = |touch: &&Touch| matches!(touch.cause, Cause::ScriptComments(_));
        let touch = touches.iter().filter(|touch| !is_covered(touch)).min_by_key(is_cosmetic)?;
        let is_gone = change.head.entry(&touch.entry.key).is_none();
        let what = match &touch.cause {
            Cause::Removed if is_gone => "the key is removed".to_owned(),
            Cause::Removed => format!("its `{}` scenario is removed", touch.kind),
            Cause::Added if change.base.entry(&touch.entry.key).is_none() => "the key is new".to_owned(),
            Cause::Added => format!("its `{}` scenario is new", touch.kind),
            Cause::Entry => "the entry changes".to_owned(),
            Cause::Recipe(reference) => format!("its recipe `{reference}` changes"),
            Cause::Script(path) => format!("its script {path} changes"),
            Cause::ScriptComments(path) => format!("comments change in its script {path}"),
        };
        let (lack, fix) = match review.new_entries.iter().any(|entry| touch.is_named_by(entry)) {
            true => {
                (format!("no new changelog entry selects its `{}` scenario", touch.kind), "add that to `scenario-type`")
            }
            false if touch.cause == Cause::Removed => (
                "no new changelog entry names it".to_owned(),
                "run `tracemill changelog add`, which logs it with `retired: true`",
            ),
            false => ("no new changelog entry names it".to_owned(), "run `tracemill changelog add -m DESCRIPTION`"),
        };
        // A shared field may change for the sake of the one scenario that the entry selects.
        let old = change.base.entry(&touch.entry.key);
        let is_shared_edit = touch.cause == Cause::Entry
            && old.is_some_and(|old| old.scenario_node(touch.kind) == touch.entry.scenario_node(touch.kind));
        let is_deliberate = is_shared_edit && touches.iter().any(is_covered);
        let place = if is_gone { change.end_of_log() } else { touch.entry.place.clone() };
        Some(
            Fault::new(&place, format!("{}: {what}, but {lack}", touch.entry.key), fix)
                .doubtful(is_cosmetic(&touch) || is_deliberate),
        )
    });
    faults.collect()
}

pub(super) fn unplannable(review: &Review) -> Vec<Fault> {
    let change = review.change;
    let entries: Vec<&LogEntry> =
        review.new_entries.iter().copied().filter(|entry| change.head_log.is_valid(entry)).collect();
    if !change.head.knows_all_keys() {
        return Vec::new();
    }
    let plan = |entries: &[&LogEntry]| plan::plan_entries(change.head, &change.base, entries, ChangeOptions::default());
    let mut faults = match plan(&entries) {
        Err(Error::Invalid(faults)) => faults,
        _ => Vec::new(),
    };
    // Planning reads the new entries apart from the old ones. Other rules say more of a file that is not in order.
    let (base_log, head_log) = (&change.base_log, &change.head_log);
    let is_in_order = entries.len() == review.new_entries.len()
        && not_appended(review).is_empty()
        && changelog::file_faults(head_log).is_empty();
    if is_in_order
        && !entries.is_empty()
        && let Err(Error::Invalid(apart)) = changelog::added(&base_log.source, &head_log.source, change.head.layout)
    {
        let fix = "write the new entry out in full, with no alias of an older one";
        faults.extend(apart.into_iter().map(|fault| Fault::new(&fault.place, fault.message, fix)));
    }
    let is_valid = change.head.require_valid().is_ok();
    // Half-read entries would give false faults.
    faults.retain(|fault| is_valid || fault.place.file() == change.head_log.source.name);
    for entry in entries.iter().filter(|entry| is_valid && !entry.retired && !entry.append_only) {
        if plan(&[entry]).is_ok_and(|(points, _)| points.is_empty()) {
            let fix = "check its `scenario-type`; evals exist only for agentic and 8k1k points";
            faults.push(Fault::new(&entry.place, "this entry selects no point", fix).doubtful(true));
        }
    }
    for (edited, reference) in change.edited_recipes() {
        if entries.iter().any(|entry| entry.append_only && entry.names(&edited.key)) {
            let message =
                format!("{}: an append-only change edits `{}`, which published points ran", edited.key, reference.text);
            faults.push(Fault::new(
                &reference.place,
                message,
                "give the new points a recipe of their own, or drop `append-only`",
            ));
        }
    }
    faults
}

pub(super) fn not_retired(review: &Review) -> Vec<Fault> {
    let change = review.change;
    let retiring: Vec<_> =
        review.new_entries.iter().filter(|entry| entry.retired && change.head.knows_all_keys()).collect();
    let archived = if retiring.is_empty() { Vec::new() } else { change.base.archived() };
    let mut faults = Vec::new();
    for (entry, key) in retiring.iter().flat_map(|entry| entry.keys.iter().map(move |key| (entry, key))) {
        let pattern = Pattern::stars(&key.text);
        let loses_scenario = |old: &Entry| {
            let is_lost = |kind| change.head.entry(&old.key).is_none_or(|new| new.scenario_node(kind).is_none());
            old.scenario_types().into_iter().any(|kind| entry.selects(kind) && is_lost(kind))
        };
        let is_archived = |old: &Entry| change.head.entry(&old.key).is_none() || loses_scenario(old);
        let removes = change.base.entries.iter().any(|old| pattern.matches(&old.key) && loses_scenario(old))
            || archived
                .iter()
                .any(|old| pattern.matches(&old.key) && is_archived(old) && change.changes_file(old.place.file()));
        if !removes {
            let message =
                format!("`{}` is logged as retired, but the change removes no such key or scenario", key.text);
            let fix = "correct the key, or remove it with `tracemill retire`; if the base never had it, log nothing";
            faults.push(Fault::new(&key.place, message, fix));
        }
    }
    faults
}

/// A repair cannot be compared with what it repairs, so the rules for a change pass over it.
pub(super) fn unreadable_base(review: &Review) -> Vec<Fault> {
    let change = review.change;
    let log = (!change.base_log.is_readable && change.head_log.is_readable).then(|| change.head.changelog_path());
    let masters = change.base.unreadable_masters().filter(|path| !change.head.unreadable_masters().any(|p| p == *path));
    let faults = log.iter().chain(masters).map(|path| {
        let message = format!("{path} cannot be read in the base, so new entries and changed keys are not all checked");
        let place = change.head.tree.source(path).map_or_else(|| change.end_of_log(), |source| source.at(1));
        Fault::new(&place, message, "repair the file in a change of its own, or review this one by hand")
    });
    faults.collect()
}

pub(super) fn behind(review: &Review) -> Vec<Fault> {
    let fault = review.new_entries.first().filter(|_| review.change.is_behind).map(|entry| {
        let message = "the base's changelog has changed since this branch left it, so the two will conflict";
        Fault::new(&entry.place, message, "merge the base, then run `tracemill changelog resolve`")
    });
    Vec::from_iter(fault)
}

fn later_entries<'a>(review: &'a Review) -> impl Iterator<Item = &'a LogEntry> {
    review.new_entries.iter().copied().filter(|_| review.change.head.layout == Layout::Later)
}

/// An entry that logs a removal cannot also start a sweep, so it does not count.
pub(super) fn several_entries(review: &Review) -> Vec<Fault> {
    let surplus = later_entries(review).filter(|entry| !entry.retired).skip(1);
    let faults = surplus.map(|entry| {
        let fix = format!("add {} to the first one", quoted(entry.keys.iter().map(|key| &key.text)));
        Fault::new(&entry.place, "a pull request may add only one changelog entry", fix)
    });
    faults.collect()
}

pub(super) fn not_english(review: &Review) -> Vec<Fault> {
    let lines = later_entries(review).flat_map(|entry| {
        let lines = entry.node.get("description").into_iter().flat_map(|description| description.items());
        lines.filter(|line| line.text().is_some_and(has_han)).map(|line| entry.place.source.at(line.line))
    });
    lines
        .map(|place| Fault::new(&place, "a changelog entry must be in English alone", "remove the Chinese text"))
        .collect()
}
