//! Drives the scheduler against a made-up server, with a clock that jumps to the next event.

use std::collections::BTreeMap;
use std::time::Duration;

use tracemill_schedule::{Action, BranchStats, Config, Dispatch, End, Outcome, Phase, Sampling, Scheduler, Slot};
use tracemill_workload::Trace;

use crate::checker::check;

/// Far more than any test needs, so that a run that does not end fails instead of hanging.
const MAX_EVENTS: usize = 1_000_000;

pub(crate) fn secs(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// One lane that starts at the beginning of its trace, with no guard and no cache pressure.
pub(crate) fn lasting(seconds: f64) -> Config {
    Config {
        lanes: 1,
        seed: 42,
        sampling: Sampling::Sequential,
        start_ratios: (0.0, 0.0),
        burst_starts: false,
        pressure: None,
        warmup_grace: None,
        system_idle_cap: None,
        trace_idle_cap: None,
        duration: secs(seconds),
        grace: Some(secs(30.0)),
        max_requests: None,
        failure_threshold: None,
    }
}

pub(crate) fn from_ratio(ratio: f64, config: Config) -> Config {
    Config { start_ratios: (ratio, ratio), ..config }
}

/// How long a request takes and how it ends. `None` never returns.
pub(crate) type Answer = Option<(Duration, Outcome)>;

pub(crate) fn after(seconds: f64) -> Answer {
    Some((secs(seconds), Outcome::Succeeded))
}

pub(crate) fn ends(outcome: Outcome) -> Answer {
    Some((secs(1.0), outcome))
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Event {
    Acted(Action),
    Returned { at: Duration, slot: Slot, outcome: Outcome },
}

pub(crate) struct Replay {
    pub(crate) events: Vec<Event>,
    pub(crate) stats: BranchStats,
    pub(crate) order_conflicts: u64,
}

/// Such as `r3` for turn 3 of the root and `a0` for turn 0 of the first child, with `/2` added in lane 2.
fn name(dispatch: &Dispatch) -> String {
    let Slot { lane, stream } = dispatch.slot;
    let stream = if stream == 0 { 'r' } else { char::from(b'a' + stream as u8 - 1) };
    format!("{stream}{}{}", dispatch.turn, if lane == 0 { String::new() } else { format!("/{lane}") })
}

/// Runs against a server that answers in 1 s.
pub(crate) fn replay(traces: &[Trace], config: Config) -> Replay {
    replay_with(traces, config, &[])
}

/// The same, except for the turns with these names. Every such run must also pass the checker.
#[track_caller]
pub(crate) fn replay_with(traces: &[Trace], config: Config, exceptions: &[(&str, Answer)]) -> Replay {
    let exception = |dispatch: &Dispatch| exceptions.iter().find(|exception| exception.0 == name(dispatch));
    let replay = drive(traces, &config, |dispatch| exception(dispatch).map_or(after(1.0), |found| found.1));
    check(traces, &config, &replay.events).unwrap();
    replay
}

pub(crate) fn drive(traces: &[Trace], config: &Config, mut server: impl FnMut(&Dispatch) -> Answer) -> Replay {
    let mut scheduler = Scheduler::new(traces.into(), config.clone(), Duration::ZERO);
    let (mut events, mut returns) = (Vec::new(), BTreeMap::new());
    for _ in 0..MAX_EVENTS {
        while let Some(action) = scheduler.poll_action() {
            events.push(Event::Acted(action));
            match action {
                Action::Send(dispatch) => returns.extend(
                    server(&dispatch)
                        .map(|(time, outcome)| ((dispatch.due + time, events.len()), (dispatch.slot, outcome))),
                ),
                Action::StartProfiling { .. } => {}
                Action::Finish { .. } => {
                    assert_eq!((scheduler.poll_action(), scheduler.poll_timeout()), (None, None));
                    return Replay {
                        events,
                        stats: scheduler.branch_stats(),
                        order_conflicts: scheduler.order_conflicts(),
                    };
                }
            }
        }
        let next_return = returns.first_key_value().map(|(&(at, _), _)| at);
        if let Some(timeout) = scheduler.poll_timeout().filter(|&timeout| next_return.is_none_or(|at| timeout <= at)) {
            scheduler.handle_timeout(timeout);
        } else {
            let ((at, _), (slot, outcome)) = returns.pop_first().expect("the run waits for nothing that will come");
            events.push(Event::Returned { at, slot, outcome });
            assert!(scheduler.handle_return(at, slot, outcome));
        }
    }
    panic!("the run does not end");
}

impl Replay {
    pub(crate) fn sends(&self) -> impl Iterator<Item = &Dispatch> {
        self.events.iter().filter_map(|event| match event {
            Event::Acted(Action::Send(dispatch)) => Some(dispatch),
            _ => None,
        })
    }

    fn transcript(&self, phase: Phase, origin: Duration) -> String {
        let sends = self.sends().filter(|dispatch| dispatch.phase == phase);
        sends
            .map(|dispatch| format!("{}:{}", seconds(dispatch.due - origin), name(dispatch)))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Warmup's requests, each as `seconds:name`.
    pub(crate) fn warmup(&self) -> String {
        self.transcript(Phase::Warmup, Duration::ZERO)
    }

    /// Profiling's requests, timed from its start.
    pub(crate) fn measured(&self) -> String {
        self.transcript(Phase::Profiling, self.profiling_at().unwrap_or_default())
    }

    fn profiling_at(&self) -> Option<Duration> {
        self.events.iter().find_map(|event| match event {
            Event::Acted(Action::StartProfiling { at }) => Some(*at),
            _ => None,
        })
    }

    pub(crate) fn warmup_seconds(&self) -> Option<f64> {
        self.profiling_at().map(seconds)
    }

    /// How the run ended, and how long after the start of its last phase.
    pub(crate) fn end(&self) -> (f64, End) {
        let Some(&Event::Acted(Action::Finish { at, end })) = self.events.last() else { panic!("it did not finish") };
        (seconds(at - self.profiling_at().unwrap_or_default()), end)
    }
}

/// To the microsecond, which hides the rounding of recorded times.
fn seconds(time: Duration) -> f64 {
    (time.as_secs_f64() * 1e6).round() / 1e6
}
