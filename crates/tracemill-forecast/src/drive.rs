//! Joins the scheduler and a server in virtual time.

use std::sync::Arc;
use std::time::Duration;

use tracemill_replay::agentic::Traffic;
use tracemill_schedule::{Action, Config, Dispatch, End, Outcome, Phase, Scheduler, Slot};

use crate::Error;

/// Some 25 times InferenceX's largest point. With no pauses and no costs, an hour would never end.
const MAX_REQUESTS: u64 = 20_000_000;
const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// Times are in nanoseconds, and never go back.
pub(crate) trait Server {
    fn send(&mut self, dispatch: Dispatch, now_ns: u64);
    /// When something happens next.
    fn next_change(&self) -> Option<u64>;
    /// Takes the change that is due at `now_ns`.
    fn advance(&mut self, now_ns: u64);
    /// A request that has just ended.
    fn poll_return(&mut self) -> Option<Slot>;
}

/// The requests that a phase sent.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) requests: u64,
    pub(crate) prompt_tokens: u64,
    pub(crate) output_tokens: u64,
}

impl Totals {
    pub(crate) fn add(&mut self, prompt_tokens: u32, output_tokens: u32) {
        self.requests += 1;
        self.prompt_tokens += u64::from(prompt_tokens);
        self.output_tokens += u64::from(output_tokens);
    }
}

pub(crate) struct Run {
    pub(crate) warmup: Totals,
    pub(crate) profiling: Totals,
    /// When warmup ended.
    pub(crate) start: Duration,
    /// When the drain ended.
    pub(crate) end: Duration,
}

/// Replays to the end, or gives `None` if warmup runs out of its grace period.
pub(crate) fn drive(traffic: &Traffic, config: Config, server: &mut impl Server) -> Result<Option<Run>, Error> {
    let (lanes, mut now) = (config.lanes, Duration::ZERO);
    let mut scheduler = Scheduler::new(Arc::clone(traffic.traces()), config, now);
    let mut run = Run { warmup: Totals::default(), profiling: Totals::default(), start: now, end: now };
    while run.warmup.requests + run.profiling.requests <= MAX_REQUESTS {
        while let Some(action) = scheduler.poll_action() {
            match action {
                Action::Send(dispatch) => {
                    let sent = if dispatch.phase == Phase::Warmup { &mut run.warmup } else { &mut run.profiling };
                    let turn = traffic.turn(&dispatch);
                    sent.add(turn.prompt_tokens, traffic.output_tokens(turn, dispatch.phase));
                    server.send(dispatch, nanoseconds(now));
                }
                Action::StartProfiling { at } => run.start = at,
                Action::Finish { at, end } => return Ok((end == End::Completed).then_some(Run { end: at, ..run })),
            }
        }
        if let Some(slot) = server.poll_return() {
            scheduler.handle_return(now, slot, Outcome::Succeeded);
            continue;
        }
        let (change, timeout) = (server.next_change().map(Duration::from_nanos), scheduler.poll_timeout());
        let next = change.into_iter().chain(timeout).min().expect("a run that has not finished waits for something");
        now = now.max(next);
        match timeout == Some(next) {
            true => scheduler.handle_timeout(now),
            false => server.advance(nanoseconds(now)),
        }
    }
    Err(Error(format!(
        "concurrency {lanes} sends more than {MAX_REQUESTS} requests, which is a forecast's limit; shorten \
         --benchmark-duration, lower --concurrency, or pass --request-count"
    )))
}

/// Replays to the end, however long warmup has to wait.
pub(crate) fn drive_patiently(traffic: &Traffic, lanes: u32, server: &mut impl Server) -> Result<Run, Error> {
    let config = Config { warmup_grace: Some(YEAR), ..traffic.schedule(lanes) };
    drive(traffic, config, server)?.ok_or_else(|| {
        Error(format!("warmup at concurrency {lanes} would take more than a year; check the units of the speeds"))
    })
}

pub(crate) fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}
