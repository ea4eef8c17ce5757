//! Writes changelog entries, and their links.

use crate::catalog::Catalog;
use crate::changelog::{Changelog, ENTRY_START, Link, PLACEHOLDER};
use crate::fault::{Error, Kind};
use crate::master::ScenarioType;
use crate::source::Source;
use crate::yaml::scalar_text;

#[derive(Clone, Default)]
pub struct NewEntry {
    pub keys: Vec<String>,
    pub description: Vec<String>,
    /// Without it, the link is a placeholder.
    pub pr: Option<u64>,
    /// Empty for all.
    pub scenario_types: Vec<ScenarioType>,
    pub evals_only: bool,
    pub all_evals: bool,
    pub no_evals: bool,
    pub append_only: bool,
    pub eval_min_prefill_ep: Option<u32>,
}

impl NewEntry {
    pub(super) fn render(&self, link: &str, retired: bool) -> String {
        let list = |texts: &mut dyn Iterator<Item = &str>| {
            texts.map(|text| format!("    - {}\n", scalar_text(text))).collect::<String>()
        };
        let mut text = format!("{ENTRY_START}\n{}", list(&mut self.keys.iter().map(String::as_str)));
        if !self.scenario_types.is_empty() {
            text += &format!("  scenario-type:\n{}", list(&mut self.scenario_types.iter().map(|kind| kind.name())));
        }
        text += &format!(
            "  description:\n{}  pr-link: {}\n",
            list(&mut self.description.iter().map(|line| line.trim())),
            scalar_text(link)
        );
        let flags = [
            ("evals-only", self.evals_only),
            ("all-evals", self.all_evals),
            ("no-evals", self.no_evals),
            ("append-only", self.append_only),
            ("retired", retired),
        ];
        text.extend(flags.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| format!("  {name}: true\n")));
        text.extend(self.eval_min_prefill_ep.map(|ep| format!("  eval-min-prefill-ep: {ep}\n")));
        text
    }
}

pub(super) fn require_readable(log: &Changelog) -> Result<(), Error> {
    let defects = log.defects.iter().filter(|defect| !log.is_readable && defect.kind != Kind::RepeatedKey);
    Error::unless_empty(defects.map(|defect| defect.fault.clone()))
}

/// `text`, which is from `file`, with entries appended after one empty line each.
pub(super) fn appended(file: &Source, text: &str, entries: &[String]) -> String {
    // A changelog that is an empty list in brackets cannot be continued.
    let mut text = text
        .trim_end()
        .strip_suffix("[]")
        .filter(|rest| rest.is_empty() || rest.ends_with('\n'))
        .unwrap_or(text)
        .to_owned();
    for entry in entries {
        let unfinished = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        let separator = if text.lines().next_back().is_none_or(str::is_empty) { "" } else { "\n" };
        text += &file.with_own_line_ends(&format!("{unfinished}{separator}{}\n", entry.trim_end()));
    }
    text
}

/// Reads back what is about to be written, since an odd layout of the file could swallow an entry.
pub(super) fn reread(catalog: &Catalog, log: &Changelog, text: &str, entry_count: usize) -> Result<Changelog, Error> {
    let new = Changelog::parse(Source::new(&log.source.name, text), catalog.layout);
    if new.is_readable && new.entries.len() == entry_count {
        return Ok(new);
    }
    let name = &log.source.name;
    Err(Error::Refused(format!(
        "cannot append to {name}: each entry must start with `{ENTRY_START}` in the first column"
    )))
}

/// The link to a pull request, or the placeholder. With no repository set, it follows the latest link or the remote.
pub(super) fn link_to(catalog: &Catalog, log: &Changelog, pr: Option<u64>) -> Result<String, Error> {
    let links =
        log.entries.iter().rev().map(|entry| &entry.link.text).filter(|link| Link::of(link, None) != Link::Invalid);
    let like_latest = || links.into_iter().find_map(|link| link.rsplit_once('/')).map(|(start, _)| start.to_owned());
    let pulls = |repository: String| format!("{repository}/pull");
    let from_remote = || catalog.tree.git().web_address().map(pulls);
    match (catalog.settings.repository.clone().map(pulls).or_else(like_latest).or_else(from_remote), pr) {
        (Some(start), Some(pr)) => Ok(format!("{start}/{pr}")),
        (Some(start), None) => Ok(format!("{start}/{PLACEHOLDER}")),
        (None, None) => Ok(PLACEHOLDER.to_owned()),
        (None, Some(_)) => Err(Error::Refused(
            "the repository's address is not known; set `repository` under `[catalog]` in tracemill.toml".to_owned(),
        )),
    }
}
