//! A turn's way from due to sent to complete, with the spawns, joins and recycling that follow.

use std::time::Duration;

use tracemill_workload::Trigger;

use super::Scheduler;
use crate::play::{Play, ROOT, Start, State};
use crate::timers::from_ms;
use crate::{Action, Dispatch, Outcome, Phase, Slot, Stage};

impl Scheduler {
    pub(super) fn new_play(&mut self, trace: u32, start: Start) -> Play {
        // The draws in between are the other tasks'.
        self.sampler.skip(self.share.tasks - 1);
        let play =
            Play::new(trace, &self.traces[trace as usize], start, self.plays_started, self.passes[trace as usize]);
        self.plays_started += 1;
        self.passes[trace as usize] += 1;
        play
    }

    pub(super) fn next_play(&mut self) -> Play {
        let trace = self.sampler.next_trace();
        self.new_play(trace, Start::Beginning)
    }

    /// Makes a stream's next turn due after a wait. Only profiling keeps waits.
    pub(super) fn make_due(&mut self, slot: Slot, wait: Duration) {
        let play = &mut self.plays[slot.lane as usize];
        if self.stage == Stage::Profiling && !wait.is_zero() {
            play.streams[slot.stream as usize].state = State::Timed(self.timers.insert(slot, self.now + wait));
        } else {
            play.hold(slot.stream);
        }
    }

    /// Sends each due turn of the lane that nothing holds back.
    pub(super) fn release(&mut self, lane: u32) {
        while self.may_send(lane) {
            let play = &mut self.plays[lane as usize];
            let trace = &self.traces[play.trace as usize];
            let mut next = play.held.iter().position(|&stream| !play.is_blocked(trace, stream));
            // A file whose order contradicts its times can make streams wait for each other. The lane would be lost
            // for the rest of the run, so the earliest turn that only a barrier holds goes ahead.
            if next.is_none() && play.in_flight == 0 && play.timers().next().is_none() {
                let rank = |at: usize| {
                    (play.awaits_join(trace, play.held[at]), from_ms(play.next_start_ms(trace, play.held[at])))
                };
                next = (0..play.held.len()).min_by_key(|&at| rank(at));
                self.order_conflicts += 1;
            }
            let Some(next) = next else { return };
            let stream = play.held.remove(next);
            self.send_turn(Slot { lane, stream });
        }
    }

    pub(super) fn send_primer(&mut self, slot: Slot) {
        self.dispatch(slot, self.plays[slot.lane as usize].streams[slot.stream as usize].next_turn - 1);
    }

    fn send_turn(&mut self, slot: Slot) {
        self.disarm_idle_guard(slot.lane);
        let play = &mut self.plays[slot.lane as usize];
        play.in_flight += 1;
        if slot.stream == ROOT && std::mem::take(&mut play.suspended) {
            self.branch_stats.parents_resumed += 1;
        }
        let cursor = &mut play.streams[slot.stream as usize];
        cursor.state = State::InFlight;
        let turn = cursor.next_turn;
        self.pressure_sent[slot.lane as usize] += u32::from(self.stage == Stage::Pressure);
        self.dispatch(slot, turn);
        if slot.stream == ROOT {
            self.spawn(slot.lane, turn, Trigger::Send);
        }
    }

    fn dispatch(&mut self, slot: Slot, turn: u32) {
        let phase = if self.is_warming_up() { Phase::Warmup } else { Phase::Profiling };
        let play = &mut self.plays[slot.lane as usize];
        let (trace, pass, number, due) = (play.trace, play.pass, self.sent, self.now);
        let cursor = &mut play.streams[slot.stream as usize];
        cursor.request = number;
        let session = *cursor.session.get_or_insert_with(|| {
            self.sessions_started += 1;
            self.sessions_started - 1
        });
        let dispatch = Dispatch { slot, trace, turn, phase, number, play: play.number, pass, session, due };
        self.actions.push_back(Action::Send(dispatch));
        if self.in_flight.is_empty() {
            self.quiet_since = self.now;
        }
        self.in_flight.insert(number, dispatch);
        self.sent += 1;
    }

    fn spawn(&mut self, lane: u32, turn: u32, trigger: Trigger) {
        let play = &self.plays[lane as usize];
        let trace = play.trace as usize;
        for stream in play.spawned_by(&self.traces[trace], turn, trigger) {
            let offset =
                from_ms(self.traces[trace].streams[stream as usize].anchor.map_or(0.0, |anchor| anchor.offset_ms));
            if !self.is_warming_up() {
                self.branch_stats.children_spawned += 1;
                self.branch_stats.children_delayed += u64::from(!offset.is_zero());
            }
            self.make_due(Slot { lane, stream }, offset);
        }
    }

    pub(super) fn complete_turn(&mut self, slot: Slot, outcome: Outcome) {
        let Slot { lane, stream } = slot;
        let is_measured = !self.is_warming_up();
        let play = &mut self.plays[lane as usize];
        play.in_flight -= 1;
        let turn = play.streams[stream as usize].next_turn;
        play.streams[stream as usize].next_turn += 1;
        let is_last = turn as usize + 1 == self.traces[play.trace as usize].streams[stream as usize].turns.len();
        // On a last turn there is nothing to cut short, so a root still spawns what follows it, as upstream's does.
        let is_cut_short = is_measured && outcome == Outcome::Overflowed && !is_last;
        if stream == ROOT && !is_cut_short && self.stage != Stage::Drain {
            self.spawn(lane, turn, Trigger::Return);
        }

        let play = &mut self.plays[lane as usize];
        let trace = &self.traces[play.trace as usize];
        match trace.streams[stream as usize].turns.get(turn as usize + 1).filter(|_| !is_cut_short) {
            Some(next) => self.make_due(slot, from_ms(next.delay_ms)),
            None => {
                play.end(trace, stream);
                match outcome {
                    _ if stream == ROOT => play.abandon_unspawned(trace),
                    _ if !is_measured => {}
                    _ if is_cut_short => self.branch_stats.children_truncated += 1,
                    Outcome::Succeeded | Outcome::Empty => self.branch_stats.children_completed += 1,
                    Outcome::Failed | Outcome::Overflowed => self.branch_stats.children_errored += 1,
                }
            }
        }

        if is_measured {
            self.note_suspension(lane);
        }
        if self.plays[lane as usize].open == 0 && self.stage != Stage::Drain {
            self.plays[lane as usize] = self.next_play();
        }
        self.arm_idle_guard(lane);
        self.release(lane);
    }

    pub(super) fn note_suspension(&mut self, lane: u32) {
        let play = &mut self.plays[lane as usize];
        if !play.suspended && play.awaits_join(&self.traces[play.trace as usize], ROOT) {
            play.suspended = true;
            self.branch_stats.parents_suspended += 1;
        }
    }
}
