//! Priming, cache pressure, the hand-off, profiling and the drain.

use std::time::Duration;

use super::Scheduler;
use crate::play::{Play, ROOT, Start};
use crate::timers::from_ms;
use crate::{Abort, Action, End, Outcome, Pressure, Share, Slot, Stage, start};

impl Scheduler {
    pub(super) fn start_priming(&mut self) {
        let any_resumable = self.traces.iter().any(|trace| trace.timed || trace.streams[0].turns.len() > 1);
        for lane in 0..self.config.lanes {
            let play =
                if any_resumable { self.first_play(self.share.number(lane.into()) as u32) } else { self.next_play() };
            self.plays.push(play);
        }

        let cap = if self.config.burst_starts { Some(Duration::ZERO) } else { self.config.system_idle_cap };
        let mut leads = Vec::new();
        for (lane, play) in (0..).zip(&self.plays) {
            for &stream in &play.held {
                let Some(turn) = play.streams[stream as usize].next_turn.checked_sub(1) else { continue };
                let start_ms = self.traces[play.trace as usize].streams[stream as usize].turns[turn as usize].start_ms;
                leads.push((
                    from_ms(play.origin_ms - start_ms).min(cap.unwrap_or(Duration::MAX)),
                    Slot { lane, stream },
                ));
            }
        }
        let longest = leads.iter().map(|&(lead, _)| lead).max().unwrap_or_default();
        self.primers = leads.into_iter().map(|(lead, slot)| (self.now + (longest - lead), slot)).collect();
        self.primers.make_contiguous().sort();
        self.warmup_requests = match self.config.pressure {
            None => Some(0),
            Some(Pressure::RequestsPerLane(count)) => Some(u64::from(count) * u64::from(self.config.lanes)),
            Some(Pressure::Duration(_)) => None,
        }
        .map(|pressure| pressure + self.primers.len() as u64);
    }

    /// A play that starts in the middle of its trace. Traces that cannot are skipped.
    fn first_play(&mut self, lane: u32) -> Play {
        let (seed, ratios) = (self.config.seed, self.config.start_ratios);
        loop {
            let index = self.sampler.next_trace();
            let trace = &self.traces[index as usize];
            let start = match trace.timed {
                // Rounding must not put the instant past the last turn, which would leave nothing to play.
                true => Some(Start::Instant(start::start_instant_ms(trace, seed, lane, ratios).min(trace.span_ms().1))),
                false => start::primer_turn(trace, seed, lane, ratios).map(|turn| Start::RootTurn(turn + 1)),
            };
            if let Some(start) = start {
                return self.new_play(index, start);
            }
        }
    }

    /// Takes every step that the state calls for, after an event.
    pub(super) fn settle(&mut self) {
        if self.stage == Stage::Priming && self.primers.is_empty() && self.in_flight.is_empty() {
            self.start_pressure();
        }
        if self.stage == Stage::Pressure && Some(self.sent) == self.warmup_requests {
            self.drain_warmup();
        }
        if self.stage == Stage::WarmupDrain && self.in_flight.is_empty() {
            (self.stage, self.stage_deadline) = (Stage::Warm, None);
            if self.share == Share::WHOLE {
                self.start_profiling();
            }
        }
        if self.stage == Stage::Profiling && Some(self.sent) == self.config.max_requests {
            self.drain_profiling();
        }
        if self.stage == Stage::Drain && self.in_flight.is_empty() {
            self.finish(End::Completed);
        }
        self.limit_system_idleness();
    }

    pub(super) fn expire_stage(&mut self) {
        match self.stage {
            Stage::Pressure => self.drain_warmup(),
            Stage::WarmupDrain => {
                let limit = self.config.warmup_drain_limit().unwrap_or_default();
                self.finish(End::Aborted(Abort::WarmupNotDrained(limit)));
            }
            Stage::Warm => self.start_profiling(),
            Stage::Profiling => self.drain_profiling(),
            Stage::Priming | Stage::Drain | Stage::Finished => self.finish(End::Completed),
        }
    }

    pub(super) fn is_warming_up(&self) -> bool {
        matches!(self.stage, Stage::Priming | Stage::Pressure | Stage::WarmupDrain | Stage::Warm)
    }

    /// When warmup gives up on a server that answers nothing.
    pub(super) fn silence_deadline(&self) -> Option<Duration> {
        (self.is_warming_up() && !self.in_flight.is_empty())
            .then(|| self.quiet_since.checked_add(self.config.warmup_silence_limit()))?
    }

    /// Whether the stage lets this lane send another turn.
    pub(super) fn may_send(&self, lane: u32) -> bool {
        match (self.stage, self.config.pressure) {
            (Stage::Pressure, Some(Pressure::RequestsPerLane(quota))) => self.pressure_sent[lane as usize] < quota,
            (Stage::Pressure, _) => true,
            (Stage::Profiling, _) => Some(self.sent) != self.config.max_requests,
            _ => false,
        }
    }

    /// Aborts the run if this outcome calls for it.
    pub(super) fn judge(&mut self, slot: Slot, outcome: Outcome) {
        if self.is_warming_up() {
            if slot.stream == ROOT && matches!(outcome, Outcome::Failed | Outcome::Overflowed) {
                self.finish(End::Aborted(Abort::WarmupFailed(slot)));
            }
            return;
        }
        self.results += 1;
        self.errors += u64::from(matches!(outcome, Outcome::Failed | Outcome::Empty));
        let (errors, results) = (self.errors, self.results);
        if self.config.has_too_many_errors(errors, results) {
            self.finish(End::Aborted(Abort::TooManyErrors { errors, results }));
        }
    }

    fn start_pressure(&mut self) {
        let Some(pressure) = self.config.pressure else { return self.drain_warmup() };
        self.stage = Stage::Pressure;
        if let Pressure::Duration(length) = pressure {
            self.stage_deadline = self.now.checked_add(length);
        }
        (0..self.config.lanes).for_each(|lane| self.release(lane));
    }

    fn drain_warmup(&mut self) {
        self.stage = Stage::WarmupDrain;
        self.stage_deadline = self.config.warmup_drain_limit().and_then(|limit| self.now.checked_add(limit));
    }

    /// Gives each live stream the recorded time between its play's origin and its next turn, less the smallest such
    /// time, so that the first request leaves at once.
    fn start_profiling(&mut self) {
        self.stage = Stage::Profiling;
        self.stage_deadline = self.now.checked_add(self.config.duration);
        (self.sent, self.quiet_since) = (0, self.now);
        self.actions.push_back(Action::StartProfiling { at: self.now });

        let traces = self.traces.clone();
        let offset =
            |play: &Play, stream| from_ms(play.next_start_ms(&traces[play.trace as usize], stream) - play.origin_ms);
        let least_offset = |play: &Play| {
            let ungated = play.held.iter().filter(|&&stream| !play.awaits_join(&traces[play.trace as usize], stream));
            ungated.map(|&stream| offset(play, stream)).min()
        };
        let least_of_all = self.plays.iter().filter_map(least_offset).min();
        for lane in 0..self.config.lanes {
            let play = &mut self.plays[lane as usize];
            let least = if self.config.burst_starts { least_offset(play) } else { least_of_all }.unwrap_or_default();
            self.branch_stats.children_spawned += play.live_children();
            for stream in std::mem::take(&mut play.held) {
                let wait = offset(&self.plays[lane as usize], stream).saturating_sub(least);
                self.make_due(Slot { lane, stream }, wait);
            }
            self.note_suspension(lane);
            self.arm_idle_guard(lane);
            self.release(lane);
        }
    }

    /// The grace period counts from the end of the duration, even when the request limit stops the sending earlier.
    fn drain_profiling(&mut self) {
        self.stage = Stage::Drain;
        self.stage_deadline =
            self.stage_deadline.zip(self.config.grace).and_then(|(end, grace)| end.checked_add(grace));
        self.timers.clear();
        self.idle_deadlines.clear();
    }

    pub(super) fn finish(&mut self, end: End) {
        if !self.is_warming_up() {
            for play in &self.plays {
                self.branch_stats.children_truncated += play.live_children();
                self.branch_stats.joins_suppressed += u64::from(play.suspended);
            }
        }
        (self.stage, self.stage_deadline) = (Stage::Finished, None);
        self.primers.clear();
        self.timers.clear();
        self.idle_deadlines.clear();
        self.actions.push_back(Action::Finish { at: self.now, end });
    }
}
