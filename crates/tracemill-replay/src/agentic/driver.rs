//! The thread that owns the scheduler: it hands due requests to the event loops and tells the scheduler of their ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tracemill_measure::{Conclusion, Stop, Warning};
use tracemill_schedule::{Abort, Action, Dispatch, End, Outcome, Phase, Scheduler, Stage, Status};
use tracemill_scrape::Scraper;
use tracemill_wire::{Clock, Failure, FailureKind, Response};

use super::backlog::Backlog;
use super::recording::Event;
use super::requests::{Outgoing, Requests};
use super::settings::Settings;
use super::team::Team;
use crate::loops::{Loops, Returns};

/// The longest that an interrupt goes unnoticed.
const MAX_SLEEP: Duration = Duration::from_millis(100);
const NOT_RECORDED: &str = "the records could not be written";

pub(super) struct Driver<'a> {
    pub(super) settings: &'a Settings,
    pub(super) requests: &'a Arc<Requests>,
    pub(super) clock: Clock,
    pub(super) loops: Loops<Outgoing>,
    pub(super) returns: Receiver<Returns<Outgoing>>,
    pub(super) events: Sender<Event>,
    pub(super) backlog: &'a Backlog,
    pub(super) has_recorder_failed: &'a AtomicBool,
    pub(super) scraper: Option<&'a mut Scraper>,
    pub(super) team: Option<&'a Team>,
    pub(super) is_interrupted: &'a AtomicBool,
    /// Where the run stands, and when its phase began.
    pub(super) shown: &'a Mutex<Option<(Status, Duration)>>,
}

/// A replay under way.
struct Driving<'a> {
    driver: Driver<'a>,
    scheduler: Scheduler,
    phase_start: Duration,
    /// For the reason of an abort.
    last_failure: Option<(Dispatch, Failure, Outcome)>,
    finished: Option<(Duration, End)>,
    /// Why the tasks together have ended the run.
    common_stop: Option<Stop>,
}

impl Driver<'_> {
    /// Runs the replay to its end, and cancels the requests that are still open then.
    pub(super) fn run(self) -> Conclusion {
        let start = self.clock.now();
        let Settings { schedule, tasks, .. } = self.settings;
        let scheduler =
            Scheduler::for_share(Arc::clone(self.requests.prompts.traces()), schedule.clone(), tasks.share, start);
        let mut run = Driving {
            driver: self,
            scheduler,
            phase_start: start,
            last_failure: None,
            finished: None,
            common_stop: None,
        };
        let (end, stop) = match run.drive() {
            Ok((at, End::Completed)) => (at, Stop::Completed),
            Ok((at, End::Interrupted)) => (at, run.common_stop.take().unwrap_or(Stop::Interrupted)),
            Ok((at, End::Aborted(abort))) => (at, Stop::Aborted { reason: run.explain(abort) }),
            Err(reason) => (run.driver.clock.now(), Stop::Aborted { reason }),
        };
        if let Some(team) = run.driver.team {
            let Status { results, errors, .. } = run.scheduler.status();
            team.exchange(None, results, errors);
        }
        if let conflicts @ 1.. = run.scheduler.order_conflicts() {
            let message = format!(
                "{conflicts} turns were sent ahead of their recorded order, because the streams of their trace waited for each \
                 other; upstream would lose those lanes, so check the traces' times if the two must compare"
            );
            let _ = run.record(Event::Warned(Warning::new("order_conflicts", message)));
        }
        let branch_stats = serde_json::to_value(run.scheduler.branch_stats()).unwrap_or_default();
        Conclusion { end_ns: end.as_nanos() as u64, stop, branch_stats }
    }
}

impl Driving<'_> {
    fn drive(&mut self) -> Result<(Duration, End), String> {
        let broken = |error| format!("the client's event loop failed: {error}");
        self.record(Event::PhaseStarted(Phase::Warmup, self.phase_start))?;
        loop {
            self.act()?;
            if let Some(finished) = self.finished {
                return Ok(finished);
            }
            self.driver.loops.wake().map_err(broken)?;
            let status = (self.scheduler.status(), self.phase_start);
            *self.driver.shown.lock().unwrap_or_else(PoisonError::into_inner) = Some(status);

            let due_in = self.scheduler.poll_timeout().map(|due| due.saturating_sub(self.driver.clock.now()));
            let mut next = match self.driver.returns.recv_timeout(due_in.map_or(MAX_SLEEP, |due| due.min(MAX_SLEEP))) {
                Err(RecvTimeoutError::Disconnected) => return Err("the client's event loops have ended".to_owned()),
                received => received.ok(),
            };
            // Responses that ended before a deadline are counted before the clock is moved past it.
            let now = self.driver.clock.now();
            while let Some(ended) = next {
                for (outgoing, response) in ended.map_err(broken)? {
                    self.handle_return(&outgoing, response)?;
                }
                next = self.driver.returns.try_recv().ok();
            }
            if self.driver.has_recorder_failed.load(Ordering::Relaxed) {
                return Err(NOT_RECORDED.to_owned());
            }
            self.consult_team(now);
            match self.common_stop.is_some() || self.driver.is_interrupted.load(Ordering::Relaxed) {
                true => self.scheduler.handle_interrupt(now),
                false => self.scheduler.handle_timeout(now),
            }
        }
    }

    fn consult_team(&mut self, now: Duration) {
        let Some(team) = self.driver.team else { return };
        let Status { stage, results, errors, .. } = self.scheduler.status();
        let warm_ns = (stage == Stage::Warm).then_some(now.as_nanos() as u64);
        let news = team.exchange(warm_ns, results, errors);
        if let Some(at) = news.release {
            self.scheduler.handle_release(at);
        }
        let (errors, results) = (news.errors, news.results);
        let has_failed = self.driver.settings.schedule.has_too_many_errors(errors, results);
        let abort = || Stop::Aborted { reason: self.explain(Abort::TooManyErrors { errors, results }) };
        self.common_stop = news.stop.or_else(|| has_failed.then(abort));
    }

    fn handle_return(&mut self, outgoing: &Outgoing, response: Response) -> Result<(), String> {
        let dispatch = outgoing.dispatch;
        let outcome = match &response.failure {
            None => Outcome::Succeeded,
            Some(failure) if failure.kind == FailureKind::Empty => Outcome::Empty,
            Some(failure) if failure.says_any(&self.driver.settings.overflow_texts) => Outcome::Overflowed,
            Some(_) => Outcome::Failed,
        };
        let slot = self.driver.settings.tasks.share.own_slot(dispatch.slot);
        if self.scheduler.handle_return(Duration::from_nanos(response.end_ns), slot, outcome) {
            if let Some(failure) = &response.failure {
                self.last_failure = Some((dispatch, failure.clone(), outcome));
            }
            let body_bytes = outgoing.body_bytes;
            self.driver.backlog.grow();
            self.record(Event::Ended { dispatch, body_bytes, response: Box::new(response), outcome })?;
        }
        self.act()
    }

    fn act(&mut self) -> Result<(), String> {
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                Action::Send(dispatch) => {
                    let dispatch = self.driver.settings.tasks.share.publish(dispatch);
                    self.record(Event::Sent(dispatch))?;
                    let requests = self.driver.requests;
                    self.driver.loops.send(requests.event_loop(&dispatch), Outgoing::new(dispatch, requests));
                }
                Action::StartProfiling { at } => {
                    self.phase_start = at;
                    self.record(Event::PhaseStarted(Phase::Profiling, at))?;
                    self.driver.scraper.iter().for_each(|scraper| scraper.mark());
                }
                Action::Finish { at, end } => self.finished = Some((at, end)),
            }
        }
        Ok(())
    }

    fn record(&self, event: Event) -> Result<(), String> {
        self.driver.events.send(event).map_err(|_| NOT_RECORDED.to_owned())
    }

    fn explain(&self, abort: Abort) -> String {
        let said = self.last_failure.as_ref().map_or_else(
            || "in another task".to_owned(),
            |(_, failure, _)| {
                let text = format!("{}: {}", failure.type_name(), failure.plain_message());
                self.driver.settings.target.secrets.quote(&text)
            },
        );
        let open = self.scheduler.status().in_flight;
        match abort {
            Abort::WarmupFailed(_) => {
                let (trace, next) = self.last_failure.as_ref().map_or(("", ""), |(dispatch, failure, outcome)| {
                    (&self.driver.requests.locate(dispatch).0.id, next_step(failure, *outcome))
                });
                format!("a warmup request of {trace} failed ({said}); {next}")
            }
            Abort::WarmupSilent(limit) => format!(
                "no warmup request returned for {} s, with {open} in flight; check the server's log, or raise \
                 --warmup-grace-period",
                limit.as_secs_f64()
            ),
            Abort::WarmupNotDrained(limit) => format!(
                "{open} warmup requests were still in flight {} s after the last was sent; check the server's log, or \
                 raise --warmup-grace-period",
                limit.as_secs_f64()
            ),
            Abort::TooManyErrors { errors, results } => {
                format!("{}; the last error was {said}", too_many_errors(errors, results))
            }
        }
    }
}

pub(super) fn too_many_errors(errors: u64, results: u64) -> String {
    format!("{errors} of {results} requests failed, which is above --failed-request-threshold")
}

fn next_step(failure: &Failure, outcome: Outcome) -> &'static str {
    match failure.code() {
        _ if outcome == Outcome::Overflowed => {
            "give the server a longer context, pass --max-context-length, or use `tracemill traces shrink`"
        }
        Some(401 | 403) => "check --api-key",
        Some(404) => "check --model, --url and --endpoint",
        _ => "check the server's log",
    }
}
