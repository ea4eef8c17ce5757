//! One run through one trace: how far each stream has come, and what holds it back.

use std::time::Duration;

use tracemill_workload::{Branch, Trace, Trigger};

use crate::timers::Mark;

pub(crate) const ROOT: u32 = 0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Unspawned,
    /// Its delay or offset is running.
    Timed(Mark),
    /// Due, but waiting for a join, a barrier or the next stage.
    Held,
    InFlight,
    Ended,
}

#[derive(Debug, Clone)]
pub(crate) struct Cursor {
    /// All turns before this one count as complete.
    pub next_turn: u32,
    pub state: State,
    pub session: Option<u64>,
    /// The number of its latest request within the phase.
    pub request: u64,
}

pub(crate) struct Play {
    pub trace: u32,
    pub number: u64,
    pub pass: u32,
    /// The instant of the trace at which the play began.
    pub origin_ms: f64,
    pub streams: Vec<Cursor>,
    /// The streams in the state `Held`, in the order in which they became due.
    pub held: Vec<u32>,
    /// Streams that have not ended, spawned or not.
    pub open: u32,
    pub in_flight: u32,
    /// When the trace idle guard steps in.
    pub idle_deadline: Option<Duration>,
    /// The root's next turn is a join that has had to wait for children.
    pub suspended: bool,
}

/// Where a play starts.
#[derive(Clone, Copy)]
pub(crate) enum Start {
    Beginning,
    /// At each stream's first turn from this instant on, in milliseconds.
    Instant(f64),
    /// At this root turn, for a trace without times.
    RootTurn(u32),
}

impl Play {
    /// The streams that are live at the start are left `Held`.
    pub(crate) fn new(index: u32, trace: &Trace, start: Start, number: u64, pass: u32) -> Self {
        let first_from = |stream: u32, instant: f64| {
            let turns = &trace.streams[stream as usize].turns;
            turns.iter().position(|turn| turn.start_ms >= instant).unwrap_or(turns.len()) as u32
        };
        let (root_turn, origin_ms) = match start {
            Start::Beginning => (0, trace.streams[0].turns[0].start_ms),
            Start::Instant(instant) => (first_from(ROOT, instant), instant),
            Start::RootTurn(turn) => (turn, 0.0),
        };
        let count = trace.streams.len();
        let mut play = Self {
            trace: index,
            number,
            pass,
            origin_ms,
            streams: vec![Cursor { next_turn: 0, state: State::Unspawned, session: None, request: 0 }; count],
            held: Vec::new(),
            open: count as u32,
            in_flight: 0,
            idle_deadline: None,
            suspended: false,
        };
        play.resume(trace, ROOT, root_turn);
        for branch in &trace.branches {
            let is_ahead = root_turn <= branch.spawn_turn;
            for &stream in &branch.streams {
                match start {
                    Start::Instant(instant) if !(is_ahead && branch.start_ms > instant) => {
                        play.resume(trace, stream, first_from(stream, instant));
                    }
                    _ if !is_ahead || trace.streams[stream as usize].turns.is_empty() => play.end(trace, stream),
                    _ => {}
                }
            }
        }
        play
    }

    fn resume(&mut self, trace: &Trace, stream: u32, turn: u32) {
        self.streams[stream as usize].next_turn = turn;
        if (turn as usize) < trace.streams[stream as usize].turns.len() {
            self.hold(stream)
        } else {
            self.end(trace, stream)
        }
    }

    pub(crate) fn hold(&mut self, stream: u32) {
        self.streams[stream as usize].state = State::Held;
        self.held.push(stream);
    }

    /// Ends a stream. Its unsent turns count as complete, so that nothing waits for them.
    pub(crate) fn end(&mut self, trace: &Trace, stream: u32) {
        let cursor = &mut self.streams[stream as usize];
        cursor.next_turn = trace.streams[stream as usize].turns.len() as u32;
        cursor.state = State::Ended;
        self.open -= 1;
    }

    /// Ends the children that a root which has ended can no longer spawn.
    pub(crate) fn abandon_unspawned(&mut self, trace: &Trace) {
        for stream in 0..self.streams.len() as u32 {
            if self.streams[stream as usize].state == State::Unspawned {
                self.end(trace, stream);
            }
        }
    }

    /// The children that this moment of a root turn starts.
    pub(crate) fn spawned_by(&self, trace: &Trace, turn: u32, trigger: Trigger) -> Vec<u32> {
        let branches = trace.branches.iter().filter(|branch| (branch.spawn_turn, branch.trigger) == (turn, trigger));
        let streams = branches.flat_map(|branch| &branch.streams).copied();
        streams.filter(|&stream| self.streams[stream as usize].state == State::Unspawned).collect()
    }

    /// Whether the stream's next turn is a join whose children have not all ended.
    pub(crate) fn awaits_join(&self, trace: &Trace, stream: u32) -> bool {
        let is_open =
            |branch: &Branch| branch.streams.iter().any(|&child| self.streams[child as usize].state != State::Ended);
        let turn = Some(self.streams[ROOT as usize].next_turn);
        stream == ROOT && trace.branches.iter().any(|branch| branch.join_turn == turn && is_open(branch))
    }

    pub(crate) fn is_blocked(&self, trace: &Trace, stream: u32) -> bool {
        let turn = &trace.streams[stream as usize].turns[self.streams[stream as usize].next_turn as usize];
        turn.after.iter().any(|earlier| self.streams[earlier.stream as usize].next_turn <= earlier.turn)
            || self.awaits_join(trace, stream)
    }

    /// The recorded start of a live stream's next turn.
    pub(crate) fn next_start_ms(&self, trace: &Trace, stream: u32) -> f64 {
        trace.streams[stream as usize].turns[self.streams[stream as usize].next_turn as usize].start_ms
    }

    pub(crate) fn timers(&self) -> impl Iterator<Item = (u32, Mark)> {
        (0..).zip(&self.streams).filter_map(|(stream, cursor)| match cursor.state {
            State::Timed(mark) => Some((stream, mark)),
            _ => None,
        })
    }

    pub(crate) fn live_children(&self) -> u64 {
        self.streams[1..].iter().filter(|cursor| !matches!(cursor.state, State::Unspawned | State::Ended)).count()
            as u64
    }
}
