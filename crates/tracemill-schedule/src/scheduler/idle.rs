//! The idle guards, which cut long pauses short. Both move timers by a common amount, so their spacing is kept, and
//! neither skips a join or a barrier.

use super::Scheduler;
use crate::play::State;
use crate::{Slot, Stage};

impl Scheduler {
    /// With nothing in flight anywhere, the earliest timer fires no later than the cap after idleness began.
    pub(super) fn limit_system_idleness(&mut self) {
        if self.in_flight.is_empty()
            && let Some(limit) = self.config.system_idle_cap.and_then(|cap| self.quiet_since.checked_add(cap))
        {
            self.timers.pull_forward(limit.max(self.now));
        }
    }

    pub(super) fn arm_idle_guard(&mut self, lane: u32) {
        let play = &mut self.plays[lane as usize];
        if self.stage == Stage::Profiling && play.in_flight == 0 {
            play.idle_deadline = self.config.trace_idle_cap.and_then(|cap| self.now.checked_add(cap));
            self.idle_deadlines.extend(play.idle_deadline.map(|deadline| (deadline, lane)));
        }
    }

    pub(super) fn disarm_idle_guard(&mut self, lane: u32) {
        if let Some(deadline) = self.plays[lane as usize].idle_deadline.take() {
            self.idle_deadlines.remove(&(deadline, lane));
        }
    }

    /// Moves a play's timers so that the earliest fires now. The guard stays due until the play sends, so if that
    /// turn is held back, the next timer follows without a new wait.
    pub(super) fn wake_idle_play(&mut self, lane: u32) {
        let play = &mut self.plays[lane as usize];
        let timers: Vec<_> = play.timers().collect();
        let Some(earliest) = timers.iter().map(|&(_, mark)| self.timers.due(mark)).min() else { return };
        let skip = earliest.saturating_sub(self.now);
        for (stream, mark) in timers {
            let slot = Slot { lane, stream };
            self.timers.remove(slot, mark);
            play.streams[stream as usize].state = State::Timed(self.timers.insert(slot, self.timers.due(mark) - skip));
        }
        play.idle_deadline = Some(self.now);
        self.idle_deadlines.insert((self.now, lane));
    }
}
