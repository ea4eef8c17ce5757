//! Joins the journals of a run's tasks into one, in the order of time. The result is a journal like any other, so the
//! statistics of a split run are as exact as those of one process.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

use crate::atomic::write_atomic;
use crate::folder::{JOURNAL, TASKS};
use crate::journal::{self, Entry, Header, Reader};
use crate::run::{Conclusion, Stop, Warning};

/// The most tasks of one run. Each reads a file of every other ten times a second.
pub const MAX_TASKS: u32 = 64;

/// Where a task keeps its part of the run in `dir`.
pub fn task_folder(dir: &Path, task: u32) -> PathBuf {
    dir.join(TASKS).join(task.to_string())
}

/// The journal of a task, read one entry ahead.
struct Part<R> {
    reader: Option<Reader<R>>,
    next: Option<Entry>,
    /// The latest moment up to and including `next`.
    at_ns: u64,
    conclusion: Option<Conclusion>,
}

impl<R: Read> Part<R> {
    fn advance(&mut self) -> io::Result<Option<Entry>> {
        let next = self.reader.as_mut().map_or(Ok(None), Reader::next_entry)?;
        self.at_ns = self.at_ns.max(match &next {
            Some(Entry::PhaseStarted(_, at_ns)) => *at_ns,
            Some(Entry::Sent(release)) => release.issued_ns,
            Some(Entry::Ended(_, exchange)) => exchange.end_ns,
            _ => 0,
        });
        Ok(std::mem::replace(&mut self.next, next))
    }
}

/// Replaces the run's own journal, which holds only its opening and is given as `own`, by the merged one. A task
/// without a journal is `None`.
pub(crate) fn write<R: Read>(
    dir: &Path,
    header: Header,
    own: Reader<R>,
    tasks: Vec<Option<Reader<R>>>,
) -> io::Result<()> {
    let readers = [Some(own)].into_iter().chain(tasks);
    let mut parts: Vec<_> = readers.map(|reader| Part { reader, next: None, at_ns: 0, conclusion: None }).collect();
    parts.iter_mut().try_for_each(|part| part.advance().map(drop))?;
    write_atomic(&dir.join(JOURNAL), |out| {
        let mut frame = Vec::new();
        journal::write_opening(&mut frame);
        let mut put = |entry: &Entry| {
            journal::write_frame(&mut frame, entry);
            out.write_all(&frame).map(|()| frame.clear())
        };
        put(&Entry::Opened(header))?;
        // Each task reports the phases, and most warnings. The first to raise a code speaks for all.
        let (mut phases, mut speakers) = (Vec::new(), FxHashMap::default());
        while let Some((number, part)) =
            parts.iter_mut().enumerate().filter(|(_, part)| part.next.is_some()).min_by_key(|(_, part)| part.at_ns)
        {
            match part.advance()? {
                Some(Entry::Concluded(conclusion)) => part.conclusion = Some(conclusion),
                Some(Entry::PhaseStarted(phase, _)) if !is_new(&mut phases, phase) => {}
                Some(Entry::Warned(warning)) if *speakers.entry(warning.code.clone()).or_insert(number) != number => {}
                Some(entry) => put(&entry)?,
                None => {}
            }
        }
        endings(&parts[1..]).iter().try_for_each(put)
    })
}

fn is_new<T: PartialEq>(seen: &mut Vec<T>, item: T) -> bool {
    let is_new = !seen.contains(&item);
    seen.extend(is_new.then_some(item));
    is_new
}

/// The last entries of the merged journal. It has no conclusion if no task had one.
fn endings<R>(parts: &[Part<R>]) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut death = None;
    for (task, part) in parts.iter().enumerate() {
        if part.conclusion.is_none() {
            let message = format!(
                "task {task} died, so the figures lack the rest of its lanes' load; see its log, and run again"
            );
            entries.push(Entry::Warned(Warning::new("task_died", message)));
            death.get_or_insert(Stop::Aborted { reason: format!("task {task} died; see its log") });
        } else if let Some(dropped) = part.reader.as_ref().map(|reader| reader.dropped_bytes).filter(|&bytes| bytes > 0)
        {
            let message =
                format!("{dropped} bytes of the journal of task {task} were damaged, and were dropped; check the disk");
            entries.push(Entry::Warned(Warning::new("journal_damaged", message)));
        }
    }
    let conclusions: Vec<_> = parts.iter().filter_map(|part| part.conclusion.as_ref()).collect();
    let stops = || conclusions.iter().map(|conclusion| conclusion.stop.clone());
    let abort = stops().find(|stop| matches!(stop, Stop::Aborted { .. })).or(death);
    let stop = abort.or(stops().find(|stop| *stop != Stop::Completed)).unwrap_or(Stop::Completed);
    let mut sums = Map::new();
    for (name, count) in conclusions.iter().filter_map(|conclusion| conclusion.branch_stats.as_object()).flatten() {
        let sum = sums.entry(name).or_insert(Value::Null);
        *sum = sum.as_u64().unwrap_or(0).saturating_add(count.as_u64().unwrap_or(0)).into();
    }
    let end_ns = conclusions.iter().map(|conclusion| conclusion.end_ns).max();
    entries.extend(end_ns.map(|end_ns| Entry::Concluded(Conclusion { end_ns, stop, branch_stats: sums.into() })));
    entries
}
