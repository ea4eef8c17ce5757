use std::collections::BTreeSet;
use std::time::Duration;

use crate::Slot;

/// A timer's place in the queue. Moving all timers forward leaves it unchanged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(Duration);

/// The pending delays and offsets of all lanes.
#[derive(Default)]
pub(crate) struct Timers {
    queue: BTreeSet<(Mark, Slot)>,
    /// How far all timers have been moved forward so far.
    skipped: Duration,
}

impl Timers {
    pub(crate) fn insert(&mut self, slot: Slot, due: Duration) -> Mark {
        let mark = Mark(due + self.skipped);
        self.queue.insert((mark, slot));
        mark
    }

    pub(crate) fn remove(&mut self, slot: Slot, mark: Mark) {
        self.queue.remove(&(mark, slot));
    }

    pub(crate) fn due(&self, mark: Mark) -> Duration {
        mark.0.saturating_sub(self.skipped)
    }

    pub(crate) fn earliest(&self) -> Option<Duration> {
        self.queue.first().map(|&(mark, _)| self.due(mark))
    }

    pub(crate) fn pop_due(&mut self, now: Duration) -> Option<Slot> {
        self.earliest().filter(|&due| due <= now)?;
        self.queue.pop_first().map(|(_, slot)| slot)
    }

    /// Moves all timers by one amount, so that the earliest fires by `limit`.
    pub(crate) fn pull_forward(&mut self, limit: Duration) {
        self.skipped += self.earliest().map_or(Duration::ZERO, |due| due.saturating_sub(limit));
    }

    pub(crate) fn clear(&mut self) {
        self.queue.clear();
    }
}

/// A recorded span as a duration. A negative one is 0.
pub(crate) fn from_ms(ms: f64) -> Duration {
    Duration::try_from_secs_f64(ms / 1000.0).unwrap_or_default()
}
