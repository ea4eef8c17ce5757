//! The checker's own picture of one play.

use std::time::Duration;

use tracemill_workload::{Trace, Trigger};

pub(super) fn millis(ms: f64) -> Duration {
    Duration::from_secs_f64(ms.max(0.0) / 1000.0)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Unspawned,
    Due(Duration),
    Flying,
    Ended,
}

#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub(super) next: usize,
    pub(super) step: Step,
    pub(super) session: Option<u64>,
}

pub(super) struct Play<'a> {
    pub(super) trace: &'a Trace,
    /// Its number, its trace's number and its pass.
    pub(super) identity: (u64, u32, u32),
    pub(super) origin_ms: f64,
    pub(super) streams: Vec<Stream>,
    pub(super) idle_since: Duration,
}

impl Play<'_> {
    pub(super) fn resume(&mut self, stream: usize, next: usize) {
        let step = if next < self.trace.streams[stream].turns.len() { Step::Due(Duration::ZERO) } else { Step::Ended };
        self.streams[stream] = Stream { next, step, session: None };
    }

    pub(super) fn has(&self, step: Step) -> bool {
        self.streams.iter().any(|stream| stream.step == step)
    }

    pub(super) fn dues(&self) -> impl Iterator<Item = (usize, Duration)> {
        self.streams.iter().enumerate().filter_map(|(at, stream)| match stream.step {
            Step::Due(due) => Some((at, due)),
            _ => None,
        })
    }

    pub(super) fn next_timer(&self, now: Duration) -> Option<Duration> {
        self.dues().map(|(_, due)| due).filter(|&due| due > now).min()
    }

    pub(super) fn move_timers(&mut self, now: Duration, by: Duration) {
        for stream in &mut self.streams {
            if let Step::Due(due) = &mut stream.step
                && *due > now
            {
                *due -= by;
            }
        }
    }

    pub(super) fn is_gated(&self, stream: usize) -> bool {
        let joined = self.trace.branches.iter().filter(|branch| branch.join_turn == Some(self.streams[0].next as u32));
        stream == 0
            && joined.flat_map(|branch| &branch.streams).any(|&at| self.streams[at as usize].step != Step::Ended)
    }

    pub(super) fn is_barred(&self, stream: usize) -> bool {
        self.trace.streams[stream].turns[self.streams[stream].next].after.iter().any(|earlier| {
            let other = self.streams[earlier.stream as usize];
            other.step != Step::Ended && other.next <= earlier.turn as usize
        })
    }

    pub(super) fn has_free_turn(&self, now: Duration) -> bool {
        self.dues().any(|(stream, due)| due <= now && !self.is_gated(stream) && !self.is_barred(stream))
    }

    /// Nothing will happen in this play unless it sends.
    pub(super) fn is_at_rest(&self, now: Duration) -> bool {
        !self.has(Step::Flying) && self.next_timer(now).is_none()
    }

    pub(super) fn offset(&self, stream: usize) -> Duration {
        millis(self.trace.streams[stream].turns[self.streams[stream].next].start_ms - self.origin_ms)
    }

    pub(super) fn least_offset(&self) -> Option<Duration> {
        self.dues().filter(|&(stream, _)| !self.is_gated(stream)).map(|(stream, _)| self.offset(stream)).min()
    }

    pub(super) fn spawn(&mut self, turn: usize, trigger: Trigger, due_after: impl Fn(f64) -> Duration) {
        for (stream, recorded) in self.streams.iter_mut().zip(&self.trace.streams) {
            let Some(anchor) = recorded.anchor.filter(|_| stream.step == Step::Unspawned) else { continue };
            let branch = &self.trace.branches[anchor.branch as usize];
            if (branch.spawn_turn as usize, branch.trigger) == (turn, trigger) {
                stream.step = Step::Due(due_after(anchor.offset_ms));
            }
        }
    }
}
