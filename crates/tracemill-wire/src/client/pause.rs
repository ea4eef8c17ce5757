//! Lets chunks gather for a moment when they come thick and fast.
//!
//! Waking for a chunk costs about as much as reading it. The kernel stamps each chunk as it arrives, so one that is
//! read a little later keeps its time. Two of one response that share a read are covered by `timing_error_ns`.

use std::time::Duration;

/// From one poll to the next. Far below the gap between two tokens of a response.
const INTERVAL_NS: u64 = 200_000;
/// Sparser events would too often leave a pause with nothing to read.
const MAX_EVENT_SPACING_NS: u64 = 50_000;
/// With fewer requests the loop has CPU to spare, and dense events mean that each response is fast.
const MIN_OPEN_REQUESTS: usize = 100;

#[derive(Default)]
pub(super) struct Pause {
    pub has_kernel_stamps: bool,
    polled_ns: u64,
    is_dense: bool,
}

impl Pause {
    pub(super) fn handle_poll(&mut self, events: usize, now_ns: u64) {
        self.is_dense = now_ns - self.polled_ns < events as u64 * MAX_EVENT_SPACING_NS;
        self.polled_ns = now_ns;
    }

    /// How long to wait before the next poll.
    pub(super) fn remaining(&self, open_requests: usize, now_ns: u64) -> Duration {
        let pays = self.has_kernel_stamps && self.is_dense && open_requests >= MIN_OPEN_REQUESTS;
        Duration::from_nanos(if pays { (self.polled_ns + INTERVAL_NS).saturating_sub(now_ns) } else { 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dense_stamped_events_of_many_requests_bring_a_pause() {
        let remaining_us = |has_kernel_stamps, events, open_requests, work_ns: u64| {
            let mut pause = Pause { has_kernel_stamps, ..Pause::default() };
            pause.handle_poll(1, 1_000_000);
            pause.handle_poll(events, 1_250_000);
            pause.remaining(open_requests, 1_250_000 + work_ns).as_micros()
        };
        assert_eq!(remaining_us(true, 20, 500, 80_000), 120);
        assert_eq!(remaining_us(true, 20, 500, 300_000), 0);
        assert_eq!(remaining_us(true, 2, 500, 80_000), 0);
        assert_eq!(remaining_us(true, 20, 64, 80_000), 0);
        assert_eq!(remaining_us(false, 20, 500, 80_000), 0);
    }
}
