//! `changelog resolve`: the main branch's changelog, with a pull request's own change replayed on it.

use super::entry::{appended, link_to, require_readable, reread};
use super::link::{foreign_link, with_link};
use super::transaction::Edit;
use crate::catalog::Catalog;
use crate::changelog::{Changelog, Comparison, Link, LogEntry, change_faults, file_faults};
use crate::fault::{Error, Fault};
use crate::source::Source;
use crate::words::quoted;

/// The changelog where the two sides parted, on the main branch, and in the pull request.
struct Sides {
    fork: Vec<u8>,
    main: Vec<u8>,
    own: Vec<u8>,
}

impl Catalog {
    /// Works in a merge or rebase that has stopped at the changelog, or before one.
    pub fn resolve_changelog(&self, pr: Option<u64>, base_ref: Option<&str>) -> Result<Edit, Error> {
        let Sides { fork, main, own } = self.sides(base_ref)?;
        let path = self.changelog_path();
        let [fork, main, own] =
            [fork, main, own].map(|bytes| Changelog::parse(Source::decode(&path, &bytes), self.layout));
        [&fork, &main, &own].into_iter().try_for_each(require_readable)?;
        let change = Comparison::of(&fork, &own);
        let lost = change.deleted.iter().chain(&change.edited).chain(&change.moved).map(|entry| {
            let message = "the pull request deletes, edits or moves this entry, which cannot be replayed";
            Fault::new(&entry.place, message, "restore the entry in the pull request first")
        });
        Error::unless_empty(lost)?;

        let mut edit = Edit::new(self);
        let corrected = replay_corrections(&fork, &main, &change.relinked, &mut edit)?;
        for entry in &change.added {
            if let Some(twin) = main.entries.iter().rfind(|old| old.content() == entry.content()) {
                edit.notes.push(format!(
                    "left out the entry for {}, since the main branch has the same for {}; reword it to sweep again",
                    quoted(entry.keys.iter().map(|key| &key.text)),
                    twin.link.text
                ));
                continue;
            }
            let link = Link::of(&entry.link.text, self.settings.repository.as_deref());
            Error::unless_empty(pr.and_then(|pr| foreign_link(entry, link, pr)))?;
            edit.logged.push(match pr.filter(|_| link == Link::Placeholder) {
                Some(pr) => with_link(entry, &link_to(self, &own, Some(pr))?)?,
                None => entry.text().to_owned(),
            });
        }
        let text = appended(&main.source, &corrected, &edit.logged);
        if text == main.source.text {
            return Err(Error::Refused(format!(
                "the main branch already has every entry of this change, so none remains; take its {path} as it is"
            )));
        }
        let result = reread(self, &main, &text, main.entries.len() + edit.logged.len())?;
        let of_the_file =
            file_faults(&result).into_iter().chain(result.defects.iter().map(|defect| defect.fault.clone()));
        let in_new_entries = of_the_file.filter(|fault| fault.place.line > main.source.line_count());
        Error::unless_empty(in_new_entries.chain(change_faults(&main, &result, self.settings.repository.as_deref())))?;
        edit.write(&main.source, &text);
        edit.notes.push(format!("run `git add {path}` to accept the result"));
        Ok(edit)
    }

    fn sides(&self, base_ref: Option<&str>) -> Result<Sides, Error> {
        let (git, path) = (self.tree.git(), self.changelog_path());
        let main_commit = base_ref.or_else(|| git.main_branch()).map(|base_ref| git.commit(base_ref)).transpose()?;
        let on_main = main_commit.as_ref().map(|commit| git.file(commit, &path)).transpose()?.flatten();
        if let (Some(ours), Some(theirs)) = (git.file(":2", &path)?, git.file(":3", &path)?) {
            // A rebase stands on main, and so does a merge into it.
            let is_merge = git.find_commit("MERGE_HEAD").is_some();
            let stands_on_main = !is_merge || (git.current_branch().is_some() && !git.is_on_side_branch());
            let ours_is_main = on_main.as_ref() == Some(&ours) || (stands_on_main && on_main.as_ref() != Some(&theirs));
            let (main, own) = if ours_is_main { (ours, theirs) } else { (theirs, ours) };
            return Ok(Sides { fork: git.file(":1", &path)?.unwrap_or_default(), main, own });
        }
        let (Some(commit), Some(main)) = (main_commit, on_main) else {
            return Err(Error::Refused(format!(
                "{path} is not in conflict, and no base has it; name one with `--base-ref`"
            )));
        };
        let fork = git.file(&git.fork_point(&commit)?, &path)?.unwrap_or_default();
        let own = self.tree.source(&path).ok_or_else(|| Error::Refused(format!("there is no {path}")))?;
        require_readable(&Changelog::of(self))?;
        Ok(Sides { fork, main, own: own.encode(&own.text) })
    }
}

/// Main's text with the links that the pull request corrects.
fn replay_corrections(
    fork: &Changelog,
    main: &Changelog,
    corrections: &[(&LogEntry, &LogEntry)],
    edit: &mut Edit,
) -> Result<String, Error> {
    let mut text = main.source.text.clone();
    for (old, new) in corrections.iter().rev() {
        let position = fork.entries.iter().position(|entry| std::ptr::eq(entry, *old));
        match position.and_then(|position| main.entries.get(position)) {
            Some(on_main) if on_main.node == new.node => {}
            Some(on_main) if on_main.node == old.node => {
                text.replace_range(on_main.span(), &with_link(on_main, &new.link.text)?);
                edit.notes.push(format!("corrected the link at {} to {}", on_main.link.place, new.link.text));
            }
            _ => {
                let message = "the main branch has changed this entry in another way";
                return Err(Fault::new(
                    &new.link.place,
                    message,
                    "drop the correction, or make it again after the merge",
                )
                .into());
            }
        }
    }
    Ok(text)
}
