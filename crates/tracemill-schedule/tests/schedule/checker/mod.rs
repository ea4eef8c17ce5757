//! Judges the events of a run by the rules of a replay.
//!
//! It sees only the traces, the settings and the events, and works out for itself, by plain search, what may be sent
//! and when. A request that is early and one that is late are both violations, so it pins every time exactly. It takes
//! the sequential sampler for granted.

mod play;

use std::collections::BTreeMap;
use std::time::Duration;

use tracemill_schedule::{Abort, Action, Config, Dispatch, End, Outcome, Phase, Pressure, Slot, start_instant_ms};
use tracemill_workload::{Trace, Trigger};

use self::play::{Play, Step, Stream, millis};
use crate::replay::Event;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Each turn is sent once and in order, and each request ends once.
    Once,
    Delay,
    Join,
    Barrier,
    /// Nothing that may be sent is left waiting, so no lane lies idle.
    Promptness,
    /// Each lane carries one play, of the right trace and with the right identity.
    Lanes,
    /// Each phase sends only what it should, and ends when and why it should.
    Phases,
}

/// The rule that was broken, and by which event.
pub(crate) type Violation = (Rule, String);

/// Returns how often a turn had to pass a barrier because all streams of its play waited for each other.
pub(crate) fn check(traces: &[Trace], config: &Config, events: &[Event]) -> Result<u64, Violation> {
    let mut run = Run::new(traces, config, events).map_err(|rule| (rule, "the first plays".to_owned()))?;
    for (number, event) in events.iter().enumerate() {
        run.follow(*event).map_err(|rule| (rule, format!("event {number}: {event:?}")))?;
    }
    require(run.has_finished, Rule::Phases).map_err(|rule| (rule, "the run never finishes".to_owned()))?;
    Ok(run.deadlocks)
}

fn require(holds: bool, rule: Rule) -> Result<(), Rule> {
    if holds { Ok(()) } else { Err(rule) }
}

struct Run<'a> {
    traces: &'a [Trace],
    config: &'a Config,
    now: Duration,
    plays: Vec<Play<'a>>,
    /// The trace of each play so far.
    history: Vec<usize>,
    sampled: usize,
    sessions: u64,
    primers: BTreeMap<Slot, Duration>,
    flying: Vec<Slot>,
    quiet_since: Duration,
    primed_at: Option<Duration>,
    pressure_sent: Vec<u32>,
    last_send_at: Duration,
    profiling_at: Option<Duration>,
    sent: u64,
    outcomes: Vec<Outcome>,
    abort: Option<Abort>,
    has_finished: bool,
    deadlocks: u64,
}

impl<'a> Run<'a> {
    fn new(traces: &'a [Trace], config: &'a Config, events: &[Event]) -> Result<Self, Rule> {
        let mut run = Self {
            traces,
            config,
            now: Duration::ZERO,
            plays: Vec::new(),
            history: Vec::new(),
            sampled: 0,
            sessions: 0,
            primers: BTreeMap::new(),
            flying: Vec::new(),
            quiet_since: Duration::ZERO,
            primed_at: None,
            pressure_sent: vec![0; config.lanes as usize],
            last_send_at: Duration::ZERO,
            profiling_at: None,
            sent: 0,
            outcomes: Vec::new(),
            abort: None,
            has_finished: false,
            deadlocks: 0,
        };
        let cap = config.burst_starts.then_some(Duration::ZERO).or(config.system_idle_cap).unwrap_or(Duration::MAX);
        for lane in 0..config.lanes {
            let play = run.first_play(lane, events)?;
            for (stream, _) in play.dues().filter(|&(stream, _)| play.streams[stream].next > 0) {
                let lead =
                    millis(play.origin_ms - play.trace.streams[stream].turns[play.streams[stream].next - 1].start_ms);
                run.primers.insert(Slot { lane, stream: stream as u32 }, lead.min(cap));
            }
            run.plays.push(play);
        }
        let longest = run.primers.values().copied().max();
        run.primers.values_mut().for_each(|lead| *lead = longest.unwrap() - *lead);
        run.primed_at = longest.is_none().then_some(Duration::ZERO);
        Ok(run)
    }

    fn next_play(&mut self) -> Play<'a> {
        let index = self.sampled % self.traces.len();
        let (trace, pass) = (&self.traces[index], self.history.iter().filter(|&&earlier| earlier == index).count());
        let identity = (self.history.len() as u64, index as u32, pass as u32);
        self.history.push(index);
        self.sampled += 1;
        let step = |turns: usize| if turns == 0 { Step::Ended } else { Step::Unspawned };
        let streams =
            trace.streams.iter().map(|stream| Stream { next: 0, step: step(stream.turns.len()), session: None });
        let origin_ms = trace.streams[0].turns[0].start_ms;
        let mut play = Play { trace, identity, origin_ms, streams: streams.collect(), idle_since: self.now };
        play.resume(0, 0);
        play
    }

    fn first_play(&mut self, lane: u32, events: &[Event]) -> Result<Play<'a>, Rule> {
        let can_resume = |trace: &Trace| trace.timed || trace.streams[0].turns.len() > 1;
        if !self.traces.iter().any(can_resume) {
            return Ok(self.next_play());
        }
        while !can_resume(&self.traces[self.sampled % self.traces.len()]) {
            self.sampled += 1;
        }
        let mut play = self.next_play();
        let trace = play.trace;
        let instant = start_instant_ms(trace, self.config.seed, lane, self.config.start_ratios).min(trace.span_ms().1);
        let next =
            |stream: usize| trace.streams[stream].turns.iter().take_while(|turn| turn.start_ms < instant).count();
        let root_next = if trace.timed { next(0) } else { self.untimed_primer(trace, lane, events)? + 1 };
        play.origin_ms = instant;
        play.resume(0, root_next);
        for branch in &trace.branches {
            if root_next > branch.spawn_turn as usize || (trace.timed && branch.start_ms <= instant) {
                let next = |stream| if trace.timed { next(stream) } else { usize::MAX };
                branch.streams.iter().for_each(|&stream| play.resume(stream as usize, next(stream as usize)));
            }
        }
        Ok(play)
    }

    /// Any turn in the range will do, so it is taken from the events.
    fn untimed_primer(&self, trace: &Trace, lane: u32, events: &[Event]) -> Result<usize, Rule> {
        let turns = trace.streams[0].turns.len();
        let bound = |ratio: f64| ((ratio * turns as f64) as usize).min(turns - 2);
        let turn = events.iter().find_map(|event| match event {
            Event::Acted(Action::Send(dispatch)) if dispatch.slot.lane == lane => Some(dispatch.turn as usize),
            _ => None,
        });
        let (low, high) = self.config.start_ratios;
        turn.filter(|turn| (bound(low)..=bound(high)).contains(turn)).ok_or(Rule::Lanes)
    }

    /// When the present phase stops or stopped sending, once that is known.
    fn stop_time(&self) -> Option<Duration> {
        if let Some(start) = self.profiling_at {
            let is_spent = Some(self.sent) == self.config.max_requests;
            return Some(if is_spent { self.last_send_at.max(start) } else { start + self.config.duration });
        }
        let start = self.primed_at?;
        match self.config.pressure {
            None => Some(start),
            Some(Pressure::Duration(length)) => Some(start + length),
            Some(Pressure::RequestsPerLane(quota)) => {
                self.pressure_sent.iter().all(|&sent| sent == quota).then_some(self.last_send_at.max(start))
            }
        }
    }

    fn may_send(&self, lane: usize) -> bool {
        let is_over_quota = self.profiling_at.is_none()
            && self.config.pressure == Some(Pressure::RequestsPerLane(self.pressure_sent[lane]));
        self.primed_at.is_some() && self.stop_time().is_none_or(|stop| self.now < stop) && !is_over_quota
    }

    fn must_send(&self, lane: usize) -> bool {
        self.may_send(lane) && (self.plays[lane].has_free_turn(self.now) || self.plays[lane].is_at_rest(self.now))
    }

    /// How the present phase ends if no request is sent and none returns.
    fn phase_end(&self) -> Option<Action> {
        let config = self.config;
        let finish = |at, end| Action::Finish { at, end };
        if let Some(abort) = self.abort {
            return Some(finish(self.now, End::Aborted(abort)));
        }
        let drained_at = self.stop_time().map(|stop| stop.max(self.now));
        match (self.profiling_at, self.flying.is_empty()) {
            (None, true) => drained_at.map(|at| Action::StartProfiling { at }),
            (Some(_), true) => drained_at.map(|at| finish(at, End::Completed)),
            (Some(start), false) => config.grace.map(|grace| finish(start + config.duration + grace, End::Completed)),
            (None, false) => {
                let derived = match config.pressure {
                    Some(Pressure::Duration(length)) => config.grace.map(|grace| grace.max(length.min(millis(300e3)))),
                    _ => None,
                };
                let late = self.stop_time().zip(config.warmup_grace.or(derived));
                let late = late.map(|(stop, grace)| (stop + grace, Abort::WarmupNotDrained(grace)));
                let limit = config.warmup_grace.filter(|grace| !grace.is_zero()).unwrap_or(millis(1800e3));
                let causes = late.into_iter().chain([(self.quiet_since + limit, Abort::WarmupSilent(limit))]);
                causes.min_by_key(|&(at, _)| at).map(|(at, abort)| finish(at, End::Aborted(abort)))
            }
        }
    }

    fn next_timer(&self) -> Option<Duration> {
        self.plays.iter().filter_map(|play| play.next_timer(self.now)).min()
    }

    fn trace_guard_time(&self, play: &Play) -> Option<Duration> {
        self.config.trace_idle_cap.filter(|_| !play.has(Step::Flying)).map(|cap| play.idle_since + cap)
    }

    /// Lets the idle guards move timers, until a turn has to be sent or neither has more to do.
    fn apply_guards(&mut self) {
        let now = self.now;
        while !(0..self.plays.len()).any(|lane| self.must_send(lane)) {
            let cap = self.config.system_idle_cap.filter(|_| self.flying.is_empty());
            let limit = cap.map(|cap| now.max(self.quiet_since + cap));
            if let Some((timer, limit)) = self.next_timer().zip(limit).filter(|(timer, limit)| timer > limit) {
                self.plays.iter_mut().for_each(|play| play.move_timers(now, timer - limit));
                continue;
            }
            let overdue = self.plays.iter().enumerate().filter_map(|(lane, play)| {
                Some((self.trace_guard_time(play).filter(|&time| time <= now)?, lane, play.next_timer(now)?))
            });
            let Some((_, lane, timer)) = overdue.min() else { return };
            self.plays[lane].move_timers(now, timer - now);
        }
    }

    fn pass_time(&mut self, to: Duration) -> Result<(), Rule> {
        require(to >= self.now && !self.has_finished, Rule::Phases)?;
        self.apply_guards();
        while self.now < to {
            require(!(0..self.plays.len()).any(|lane| self.must_send(lane)), Rule::Promptness)?;
            require(self.primers.values().all(|&due| due >= to), Rule::Promptness)?;
            let end = self.phase_end().map(|action| time_of(Event::Acted(action)));
            require(end.is_none_or(|end| end > self.now), Rule::Phases)?;
            let guards = self.plays.iter().filter_map(|play| self.trace_guard_time(play));
            self.now =
                guards.chain(self.next_timer()).chain(end).filter(|&time| time > self.now).fold(to, Duration::min);
            self.apply_guards();
        }
        Ok(())
    }

    fn follow(&mut self, event: Event) -> Result<(), Rule> {
        self.pass_time(time_of(event))?;
        match event {
            Event::Returned { slot, outcome, .. } => self.returned(slot, outcome),
            Event::Acted(Action::Send(dispatch)) => self.send(dispatch),
            Event::Acted(action) => {
                require(self.phase_end() == Some(action), Rule::Phases)?;
                self.has_finished = matches!(action, Action::Finish { .. });
                if !self.has_finished {
                    self.start_profiling();
                }
                Ok(())
            }
        }
    }

    fn start_profiling(&mut self) {
        (self.profiling_at, self.quiet_since, self.sent) = (Some(self.now), self.now, 0);
        let least_of_all = self.plays.iter().filter_map(Play::least_offset).min();
        for play in &mut self.plays {
            let least = if self.config.burst_starts { play.least_offset() } else { least_of_all };
            for (stream, _) in play.dues().collect::<Vec<_>>() {
                play.streams[stream].step = Step::Due(self.now + play.offset(stream).saturating_sub(least.unwrap()));
            }
            play.idle_since = self.now;
        }
    }

    /// When a recorded wait that starts now ends.
    fn due_after(&self) -> impl Fn(f64) -> Duration + use<> {
        let (now, keeps_waits) = (self.now, self.profiling_at.is_some());
        move |wait_ms| if keeps_waits { now + millis(wait_ms) } else { now }
    }

    fn send(&mut self, dispatch: Dispatch) -> Result<(), Rule> {
        let (lane, stream, now) = (dispatch.slot.lane as usize, dispatch.slot.stream as usize, self.now);
        let phase = if self.profiling_at.is_some() { Phase::Profiling } else { Phase::Warmup };
        require((dispatch.phase, dispatch.number) == (phase, self.sent) && self.abort.is_none(), Rule::Phases)?;
        let play = self.plays.get(lane).ok_or(Rule::Lanes)?;
        require(play.identity == (dispatch.play, dispatch.trace, dispatch.pass), Rule::Lanes)?;
        let Stream { next, step, session } = play.streams[stream];
        require(dispatch.session == session.unwrap_or(self.sessions), Rule::Lanes)?;
        if self.primed_at.is_none() {
            require(self.primers.remove(&dispatch.slot) == Some(now), Rule::Delay)?;
            require(dispatch.turn as usize + 1 == next, Rule::Once)?;
        } else {
            require(self.may_send(lane), Rule::Phases)?;
            require(dispatch.turn as usize == next && !matches!(step, Step::Flying | Step::Ended), Rule::Once)?;
            require(matches!(step, Step::Due(due) if due <= now), Rule::Delay)?;
            require(!play.is_gated(stream), Rule::Join)?;
            if play.is_barred(stream) {
                require(play.is_at_rest(now) && !play.has_free_turn(now), Rule::Barrier)?;
                self.deadlocks += 1;
            }
            let due_after = self.due_after();
            self.pressure_sent[lane] += 1;
            self.plays[lane].streams[stream].step = Step::Flying;
            if stream == 0 {
                self.plays[lane].spawn(next, Trigger::Send, due_after);
            }
        }
        self.plays[lane].streams[stream].session = Some(dispatch.session);
        self.sessions += u64::from(session.is_none());
        if self.flying.is_empty() {
            self.quiet_since = now;
        }
        self.flying.push(dispatch.slot);
        (self.sent, self.last_send_at) = (self.sent + 1, now);
        Ok(())
    }

    fn returned(&mut self, slot: Slot, outcome: Outcome) -> Result<(), Rule> {
        require(self.abort.is_none(), Rule::Phases)?;
        self.flying.swap_remove(self.flying.iter().position(|&flying| flying == slot).ok_or(Rule::Once)?);
        self.quiet_since = self.now;
        self.abort = self.judge(slot, outcome);
        if self.primed_at.is_none() {
            self.primed_at = (self.primers.is_empty() && self.flying.is_empty()).then_some(self.now);
            return Ok(());
        }
        let (lane, stream, due_after) = (slot.lane as usize, slot.stream as usize, self.due_after());
        let play = &mut self.plays[lane];
        let turn = play.streams[stream].next;
        let following = play.trace.streams[stream].turns.get(turn + 1);
        let is_cut_short = self.profiling_at.is_some() && outcome == Outcome::Overflowed && following.is_some();
        if stream == 0 && is_cut_short {
            let unspawned = play.streams.iter_mut().filter(|child| child.step == Step::Unspawned);
            unspawned.for_each(|child| child.step = Step::Ended);
        } else if stream == 0 {
            play.spawn(turn, Trigger::Return, &due_after);
        }
        play.streams[stream].next += 1;
        play.streams[stream].step =
            following.filter(|_| !is_cut_short).map_or(Step::Ended, |turn| Step::Due(due_after(turn.delay_ms)));
        play.idle_since = self.now;
        if play.streams.iter().all(|stream| stream.step == Step::Ended) {
            self.plays[lane] = self.next_play();
        }
        Ok(())
    }

    fn judge(&mut self, slot: Slot, outcome: Outcome) -> Option<Abort> {
        if self.profiling_at.is_none() {
            let is_fatal = slot.stream == 0 && [Outcome::Failed, Outcome::Overflowed].contains(&outcome);
            return is_fatal.then_some(Abort::WarmupFailed(slot));
        }
        self.outcomes.push(outcome);
        let results = self.outcomes.len() as u64;
        let errors =
            self.outcomes.iter().filter(|found| [Outcome::Failed, Outcome::Empty].contains(found)).count() as u64;
        let is_over = errors as f64 / results as f64 > self.config.failure_threshold?;
        (is_over && results >= 10 && results >= u64::from(self.config.lanes))
            .then_some(Abort::TooManyErrors { errors, results })
    }
}

fn time_of(event: Event) -> Duration {
    match event {
        Event::Acted(Action::Send(dispatch)) => dispatch.due,
        Event::Acted(Action::StartProfiling { at } | Action::Finish { at, .. }) | Event::Returned { at, .. } => at,
    }
}
