//! Lets the chunks of many responses gather, so that one wake reads them all.
//!
//! Waking for a chunk costs about as much as reading it. The kernel stamps each chunk as it arrives, so one that is
//! read a little later keeps its time, unless the next of its response arrives first. So a pause is a small part of the
//! shortest gap that any response has had of late, and `timing_error_ns` covers the exceptions.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

/// From one poll to the next. It is also the longest that the end of a response goes unnoticed.
const MAX_INTERVAL_NS: u64 = 2_000_000;
/// A sleep that is shorter than this overshoots by more than its length.
const MIN_INTERVAL_NS: u64 = 100_000;
const INTERVALS_PER_GAP: u64 = 8;
/// A pause that finds nothing is a wasted wake.
const MIN_CHUNKS_PER_INTERVAL: u64 = 4;
const WINDOW_NS: u64 = 100_000_000;

/// The chunks of a stretch of time.
#[derive(Clone, Copy)]
struct Window {
    start_ns: u64,
    chunks: u64,
    shortest_gap_ns: u64,
}

impl Window {
    const fn starting(start_ns: u64) -> Self {
        Self { start_ns, chunks: 0, shortest_gap_ns: u64::MAX }
    }
}

pub(super) struct Pause {
    previous: Window,
    current: Window,
    /// When the latest poll returned, if it found anything.
    busy_poll_ns: Option<u64>,
}

impl Pause {
    pub(super) fn new() -> Self {
        Self { previous: Window::starting(0), current: Window::starting(0), busy_poll_ns: None }
    }

    /// `gap_ns` is the time since the response's previous chunk. A chunk that the kernel has not stamped counts as 0.
    pub(super) fn handle_chunk(&mut self, gap_ns: u64) {
        self.current.chunks += 1;
        self.current.shortest_gap_ns = self.current.shortest_gap_ns.min(gap_ns);
    }

    pub(super) fn handle_poll(&mut self, events: usize, now_ns: u64) {
        self.busy_poll_ns = (events > 0).then_some(now_ns);
        if now_ns - self.current.start_ns >= WINDOW_NS {
            self.previous = std::mem::replace(&mut self.current, Window::starting(now_ns));
        }
    }

    /// How long to wait before the next poll.
    pub(super) fn remaining(&self, now_ns: u64) -> Duration {
        let Self { previous, current, busy_poll_ns: Some(polled_ns) } = *self else { return Duration::ZERO };
        let shortest_gap_ns = previous.shortest_gap_ns.min(current.shortest_gap_ns);
        let interval_ns = (shortest_gap_ns / INTERVALS_PER_GAP).min(MAX_INTERVAL_NS);
        let expected_chunks = previous.chunks * interval_ns / (current.start_ns - previous.start_ns).max(1);
        let pays = interval_ns >= MIN_INTERVAL_NS && expected_chunks >= MIN_CHUNKS_PER_INTERVAL;
        Duration::from_nanos(if pays { (polled_ns + interval_ns).saturating_sub(now_ns) } else { 0 })
    }
}

/// A sleep that another thread can end, so that a request that is due does not wait for a pause.
#[derive(Default)]
pub(super) struct Alarm {
    has_rung: Mutex<bool>,
    bell: Condvar,
}

impl Alarm {
    pub(super) fn ring(&self) {
        *self.has_rung.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.bell.notify_one();
    }

    pub(super) fn sleep(&self, at_most: Duration) {
        let has_rung = self.has_rung.lock().unwrap_or_else(PoisonError::into_inner);
        let woken = self.bell.wait_timeout_while(has_rung, at_most, |has_rung| !*has_rung);
        *woken.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// After one window in which each of `streams` had a chunk every `gap_ns`.
    fn after_window(streams: u64, gap_ns: u64) -> Pause {
        let mut pause = Pause::new();
        (0..streams * WINDOW_NS / gap_ns).for_each(|_| pause.handle_chunk(gap_ns));
        pause.handle_poll(1, WINDOW_NS);
        pause
    }

    #[test]
    fn a_pause_is_a_small_part_of_a_gap_and_needs_many_streams() {
        let remaining_us = |streams, gap_ns| after_window(streams, gap_ns).remaining(WINDOW_NS).as_micros();
        assert_eq!(remaining_us(128, 20 * MS), 2000);
        assert_eq!(remaining_us(128, 4 * MS), 500);
        assert_eq!(remaining_us(128, MS / 2), 0);
        assert_eq!(remaining_us(16, 20 * MS), 0);
    }

    #[test]
    fn work_counts_towards_a_pause_and_an_empty_poll_brings_none() {
        let mut pause = after_window(128, 20 * MS);
        assert_eq!(pause.remaining(WINDOW_NS + MS / 2).as_micros(), 1500);
        assert_eq!(pause.remaining(WINDOW_NS + 3 * MS), Duration::ZERO);
        pause.handle_poll(0, WINDOW_NS + 5 * MS);
        assert_eq!(pause.remaining(WINDOW_NS + 5 * MS), Duration::ZERO);
    }

    #[test]
    fn one_short_gap_ends_pausing_for_its_window_and_the_next() {
        let mut pause = after_window(128, 20 * MS);
        pause.handle_chunk(0);
        assert_eq!(pause.remaining(WINDOW_NS), Duration::ZERO);
        let pauses = [2, 3].map(|windows| {
            (0..640).for_each(|_| pause.handle_chunk(20 * MS));
            pause.handle_poll(1, windows * WINDOW_NS);
            !pause.remaining(windows * WINDOW_NS).is_zero()
        });
        assert_eq!(pauses, [false, true]);
    }

    #[test]
    fn an_alarm_ends_a_sleep_whether_it_rings_before_or_during_it() {
        let (alarm, hour) = (Alarm::default(), Duration::from_secs(3600));
        alarm.ring();
        alarm.sleep(hour);
        std::thread::scope(|scope| {
            scope.spawn(|| alarm.ring());
            alarm.sleep(hour);
        });
        assert!(!*alarm.has_rung.lock().unwrap());
    }
}
