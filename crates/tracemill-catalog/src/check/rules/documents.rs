//! House rules for prose: twin documents, the models page, and a pull request's two languages.

use crate::change::Cause;
use crate::check::scope::{Proposal, Review};
use crate::fault::Fault;
use crate::source::Source;

pub(super) fn has_han(text: &str) -> bool {
    text.contains(|c| ('\u{4e00}'..='\u{9fff}').contains(&c))
}

fn has_latin(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_alphabetic())
}

pub(super) fn unpaired(review: &Review) -> Vec<Fault> {
    let change = review.change;
    let mut faults = Vec::new();
    for stem in change.base.tree.overlaid_paths().filter_map(|path| path.strip_suffix(".md")) {
        let twins = change.head.settings.twin_suffixes.iter().map(|suffix| format!("{stem}{suffix}.md"));
        for twin in twins.filter(|twin| !change.changes_file(twin)).filter_map(|twin| change.head.tree.source(&twin)) {
            let message = format!("{stem}.md changes, but its twin {} does not", twin.name);
            faults.push(Fault::new(&twin.at(1), message, "make the same change in the twin"));
        }
    }
    faults
}

pub(super) fn unrecorded(review: &Review) -> Vec<Fault> {
    let path = format!("{}.md", review.change.head.layout.models_page());
    let removes = review.touches.iter().any(|touch| touch.cause == Cause::Removed);
    let page = review.change.head.tree.source(&path).filter(|_| removes && !review.change.changes_file(&path));
    let message = "the change removes keys or scenarios without recording it here";
    Vec::from_iter(
        page.map(|page| Fault::new(&page.at(1), message, "add the date and the reason, here and in the twin")),
    )
}

pub(super) fn title(proposal: &Proposal) -> Vec<Fault> {
    let is_bilingual =
        |title: &str| title.match_indices(" / ").any(|(at, _)| has_latin(&title[..at]) && has_han(&title[at..]));
    let fault = proposal.title.as_deref().filter(|title| !is_bilingual(title)).map(|title| {
        let message = match (has_latin(title), has_han(title)) {
            (_, false) => "the title has no Chinese half",
            (false, true) => "the title has no English half",
            (true, true) => "the title's halves are not English, then ` / `, then Chinese",
        };
        Fault::new(&Source::new("(title)", title).at(1), message, "write `English title / 中文标题`")
    });
    Vec::from_iter(fault)
}

pub(super) fn body(proposal: &Proposal) -> Vec<Fault> {
    let Some((name, bytes)) = &proposal.body else { return Vec::new() };
    let source = Source::decode(name, bytes);
    let text = without_comments(&source.text);
    let message = match ["##中文说明", "<details><summary>中文</summary>"]
        .into_iter()
        .find_map(|start| text.split_once(start))
    {
        None => "the text has no Chinese section",
        Some((_, chinese)) if !has_han(chinese) => "the Chinese section has no Chinese text",
        Some((before, chinese))
            if !has_latin(before) && !chinese.split_once("</details>").is_some_and(|(_, after)| has_latin(after)) =>
        {
            "the text has no English part"
        }
        Some(_) => return Vec::new(),
    };
    let fix = "write it in English, then in Chinese under `## 中文说明` or in `<details><summary>中文</summary>`";
    vec![Fault::new(&source.at(1), message, fix)]
}

/// Without white space too. A template's HTML comments are not what the author wrote.
fn without_comments(text: &str) -> String {
    let mut parts = text.split("<!--");
    let first = parts.next();
    let visible = first.into_iter().chain(parts.filter_map(|part| Some(part.split_once("-->")?.1)));
    visible.flat_map(str::split_whitespace).collect()
}
