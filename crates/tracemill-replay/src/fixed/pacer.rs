//! Decides when each request of a phase may leave. It has no clock and does no I/O.

use std::collections::VecDeque;

/// Requests leave in order, each when it is due and a slot is free.
pub(super) struct Pacer {
    due_ns: Vec<u64>,
    /// The phase lasts at least until then.
    end_ns: u64,
    released: usize,
    unused_slots: u32,
    /// When each of the other free slots became free.
    freed_ns: VecDeque<u64>,
    ended: usize,
}

impl Pacer {
    pub(super) fn new(due_ns: Vec<u64>, end_ns: u64, slots: u32) -> Self {
        Self { due_ns, end_ns, released: 0, unused_slots: slots, freed_ns: VecDeque::new(), ended: 0 }
    }

    /// The number of the next request that may leave, and since when it could.
    pub(super) fn poll_request(&mut self, now_ns: u64) -> Option<(usize, u64)> {
        let due_ns = self.due_ns.get(self.released).copied().filter(|&due_ns| due_ns <= now_ns)?;
        let freed_ns = match self.unused_slots.checked_sub(1) {
            Some(left) => {
                self.unused_slots = left;
                0
            }
            None => self.freed_ns.pop_front()?,
        };
        self.released += 1;
        Some((self.released - 1, due_ns.max(freed_ns)))
    }

    pub(super) fn handle_end(&mut self, at_ns: u64) {
        self.freed_ns.push_back(at_ns);
        self.ended += 1;
    }

    /// When something will change even if no request ends.
    pub(super) fn deadline_ns(&self) -> Option<u64> {
        match self.due_ns.get(self.released) {
            Some(&due_ns) => (self.unused_slots > 0 || !self.freed_ns.is_empty()).then_some(due_ns),
            None => (self.in_flight() == 0).then_some(self.end_ns),
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.released - self.ended
    }

    pub(super) fn is_done(&self, now_ns: u64) -> bool {
        self.ended == self.due_ns.len() && now_ns >= self.end_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_waits_for_its_time_and_for_a_slot_and_neither_wait_is_lateness() {
        let mut pacer = Pacer::new(vec![0, 10, 20, 90], 200, 2);
        assert_eq!([pacer.poll_request(5), pacer.poll_request(5)], [Some((0, 0)), None]);
        assert_eq!(pacer.deadline_ns(), Some(10));
        assert_eq!([pacer.poll_request(30), pacer.poll_request(30)], [Some((1, 10)), None]);
        assert_eq!((pacer.deadline_ns(), pacer.in_flight()), (None, 2));
        pacer.handle_end(40);
        pacer.handle_end(50);
        assert_eq!([pacer.poll_request(60), pacer.poll_request(60)], [Some((2, 40)), None]);
        assert_eq!(pacer.poll_request(95), Some((3, 90)));
        pacer.handle_end(100);
        assert!(!pacer.is_done(300) && pacer.deadline_ns().is_none());
        pacer.handle_end(110);
        assert!(!pacer.is_done(199) && pacer.deadline_ns() == Some(200) && pacer.is_done(200));
    }
}
