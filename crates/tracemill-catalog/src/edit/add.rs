//! `changelog add`: an entry for the keys that a change touches.

use std::collections::BTreeSet;

use super::entry::{NewEntry, appended, link_to, require_readable, reread};
use super::transaction::Edit;
use crate::catalog::Catalog;
use crate::change::{Cause, Change, Touch};
use crate::changelog::{Changelog, Comparison, LogEntry};
use crate::fault::{Error, Fault};
use crate::layout::Layout;
use crate::master::ScenarioType;
use crate::plan::{ChangeOptions, plan_entries};
use crate::scripts::code;

impl Catalog {
    /// Without keys in `entry`, it names those touched since `base_ref` that no new entry names yet.
    pub fn add_to_changelog(&self, base_ref: Option<&str>, entry: &NewEntry) -> Result<Edit, Error> {
        self.require_valid()?;
        if entry.description.is_empty() || entry.description.iter().any(|line| line.trim().is_empty()) {
            return Err(Error::Refused("an entry needs a description, with no empty line".to_owned()));
        }
        if entry.no_evals && self.layout == Layout::Root {
            return Err(Error::Refused(
                "only the later layout's changelog has `no-evals`; leave the flag out".to_owned(),
            ));
        }
        let git = self.tree.git();
        let base_ref = base_ref.or_else(|| git.main_branch()).or_else(|| git.find_commit("HEAD").map(|_| "HEAD"));
        let change = base_ref.map(|base_ref| Change::since(self, base_ref)).transpose()?;
        let log = Changelog::of(self);
        require_readable(&log)?;
        let earlier = change.as_ref().map(|change| Comparison::of(&change.base_log, &log).added).unwrap_or_default();
        let (mut sweep, removals) = match (&change, base_ref) {
            _ if !entry.keys.is_empty() => (Some(entry.clone()), Vec::new()),
            (Some(change), Some(base_ref)) => for_touches(change, base_ref, &earlier, entry)?,
            _ => return Err(Error::Refused("there is no git commit to compare with; name the config keys".to_owned())),
        };

        let (mut text, mut kept) = (log.source.text.clone(), log.entries.len());
        let mut link = link_to(self, &log, entry.pr)?;
        let only_one = self.layout == Layout::Later && self.settings.inferencex;
        if let (Some(sweep), Some(old)) = (&mut sweep, earlier.iter().find(|old| only_one && !old.retired)) {
            absorb(sweep, old)?;
            link = if entry.pr.is_some() { link } else { old.link.text.clone() };
            text.replace_range(old.span(), "");
            kept -= 1;
        }
        let mut edit = Edit::new(self);
        edit.logged.extend(removals.iter().map(|removal| removal.render(&link, true)));
        edit.logged.extend(sweep.map(|sweep| sweep.render(&link, false)));
        let text = appended(&log.source, &text, &edit.logged);
        let new_log = reread(self, &log, &text, kept + edit.logged.len())?;
        self.require_plannable(change.as_ref(), &new_log, kept)?;
        edit.write(&log.source, &text);
        Ok(edit)
    }

    /// The entries from `first` on are the ones being written.
    fn require_plannable(&self, change: Option<&Change>, log: &Changelog, first: usize) -> Result<(), Error> {
        let start = log.entries.get(first).map_or(u32::MAX, |entry| entry.place.line);
        Error::unless_empty(
            log.defects.iter().map(|defect| defect.fault.clone()).filter(|fault| fault.place.line >= start),
        )?;
        let entries = match change {
            Some(change) => Comparison::of(&change.base_log, log).added,
            None => log.entries[first..].iter().collect(),
        };
        let base = change.map_or(self, |change| &change.base);
        plan_entries(self, base, &entries, ChangeOptions::default())?;
        for entry in log.entries[first..].iter().filter(|entry| !entry.retired && !entry.append_only) {
            if plan_entries(self, base, &[entry], ChangeOptions::default())?.0.is_empty() {
                let cause = "the entry would select no point; check `--scenario-type`";
                return Err(Error::Refused(format!("{cause}, and mind that only agentic and 8k1k points have evals")));
            }
        }
        Ok(())
    }
}

/// The entry for what is to be swept, and those for what is removed.
fn for_touches(
    change: &Change,
    base_ref: &str,
    earlier: &[&LogEntry],
    wanted: &NewEntry,
) -> Result<(Option<NewEntry>, Vec<NewEntry>), Error> {
    let mut touches = change.touches();
    touches.retain(|touch| !matches!(touch.cause, Cause::ScriptComments(_)));
    let touches_any = !touches.is_empty();
    touches.retain(|touch| !earlier.iter().any(|entry| touch.is_covered_by(entry)));
    if touches.is_empty() {
        return Err(Error::Refused(match touches_any {
            true => {
                format!("new entries already name every key touched since {base_ref}; to add one anyway, name its keys")
            }
            false => {
                format!("no entry, recipe or script has changed since {base_ref}; give `--base-ref`, or name the keys")
            }
        }));
    }
    let (removed, altered): (Vec<&Touch>, Vec<&Touch>) =
        touches.iter().partition(|touch| touch.cause == Cause::Removed);
    let keys = |touches: &[&Touch]| {
        touches.chunk_by(|a, b| a.entry.key == b.entry.key).map(|run| run[0].entry.key.to_string()).collect()
    };

    let kinds: BTreeSet<ScenarioType> = altered.iter().map(|touch| touch.kind).collect();
    let spares_a_scenario =
        altered.iter().any(|touch| touch.entry.scenario_types().iter().any(|kind| !kinds.contains(kind)));
    let mut sweep = NewEntry { keys: keys(&altered), ..wanted.clone() };
    if spares_a_scenario && sweep.scenario_types.is_empty() {
        sweep.scenario_types = kinds.into_iter().collect();
    }

    // Whole keys are logged together, and lone scenarios by their type.
    let scope = |touch: &Touch| change.head.entry(&touch.entry.key).map(|_| touch.kind);
    let removals = removed.iter().map(|touch| scope(touch)).collect::<BTreeSet<_>>().into_iter().map(|kind| NewEntry {
        keys: keys(&removed.iter().copied().filter(|touch| scope(touch) == kind).collect::<Vec<_>>()),
        scenario_types: Vec::from_iter(kind),
        description: wanted.description.clone(),
        ..NewEntry::default()
    });
    Ok(((!altered.is_empty()).then_some(sweep), removals.collect()))
}

/// The later layout allows one entry for each pull request, so a second one takes in the first.
fn absorb(new: &mut NewEntry, old: &LogEntry) -> Result<(), Error> {
    let old_flags = (old.evals_only, old.all_evals, old.no_evals, old.append_only, old.eval_min_prefill_ep);
    let loss = match (new.evals_only, new.all_evals, new.no_evals, new.append_only, new.eval_min_prefill_ep) {
        _ if old.text().lines().any(|line| code(line) != line) => Some(("rewriting it would lose its comments", "")),
        flags if flags != old_flags => Some(("that has other flags", "give the same flags, or ")),
        _ => None,
    };
    if let Some((cause, remedy)) = loss {
        let message = format!("this change has its one entry already, and {cause}");
        return Err(
            Fault::new(&old.place, message, format!("{remedy}add {} to it by hand", new.keys.join(", "))).into()
        );
    }
    new.keys.retain(|key| !old.names(key));
    new.keys.splice(..0, old.keys.iter().map(|key| key.text.clone()));
    new.description.retain(|line| !old.description.contains(line));
    new.description.splice(..0, old.description.iter().cloned());
    if old.scenario_types.as_ref() != Some(&new.scenario_types) {
        new.scenario_types.clear();
    }
    Ok(())
}
