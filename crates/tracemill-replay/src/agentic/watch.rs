//! Starts the threads of a replay, and tells a watcher how they do.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{io, thread};

use tracemill_measure::{Conclusion, Progress, Recorder, Stop, Warning};
use tracemill_schedule::{Stage, Status};
use tracemill_scrape::Scraper;
use tracemill_wire::Clock;

use super::backlog::Backlog;
use super::counting::Counter;
use super::driver::Driver;
use super::prepare::Replay;
use super::recording::{Recorded, Recording};
use crate::loops::Loops;

const WATCH_INTERVAL: Duration = Duration::from_millis(250);

/// Where a running replay stands.
pub struct Live {
    pub status: Status,
    /// Since the phase began.
    pub elapsed: Duration,
    /// Until the stage ends at the latest.
    pub remaining: Option<Duration>,
    /// The length of the measurement.
    pub duration: Duration,
    /// How long nothing has returned although requests are in flight, and the stream that has waited longest.
    pub silence: Option<(Duration, String)>,
    /// Set when the run is split over tasks, of which this describes one.
    pub task: Option<u32>,
    pub progress: Progress,
}

/// Is told how a replay goes. It may block without harm to the load.
pub trait Watcher {
    /// Called a few times a second.
    fn show(&mut self, live: &Live);
    /// A doubt that arose after [`Replay::prepare`].
    fn warn(&mut self, warning: &Warning);
}

impl Replay {
    /// Sends this process's load.
    pub(super) fn replay(
        &self,
        counter: Option<Counter>,
        recorder: &mut Recorder,
        scraper: Option<&mut Scraper>,
        clock: Clock,
        is_interrupted: &AtomicBool,
        watcher: &mut dyn Watcher,
    ) -> io::Result<Conclusion> {
        let (settings, requests) = (&self.settings, &self.requests);
        let (loops, returns) = Loops::start(settings.event_loops, &self.endpoints, settings.wire, clock)?;
        let (events, to_record) = mpsc::channel();
        let (standing, recorded) = (Mutex::new(None), Mutex::new(Recorded::default()));
        let mut warned = recorder.warnings().len();
        let (backlog, is_counting, mut is_behind) = (Backlog::default(), counter.is_some(), false);
        let has_recorder_failed = AtomicBool::new(false);
        let recording = Recording::new(recorder, requests, settings, counter);
        let team = self.team.as_ref();
        let driver = Driver {
            settings,
            requests,
            clock,
            loops,
            returns,
            events,
            backlog: &backlog,
            has_recorder_failed: &has_recorder_failed,
            scraper,
            team,
            is_interrupted,
            shown: &standing,
        };
        let conclusion = thread::scope(|scope| -> io::Result<_> {
            let (done, conclusion) = mpsc::channel();
            let named = |name: &str| thread::Builder::new().name(name.to_owned());
            let record = || recording.run(to_record, &backlog, &has_recorder_failed, &recorded);
            let recording = named("recorder").spawn_scoped(scope, record)?;
            named("scheduler").spawn_scoped(scope, move || done.send(driver.run()))?;
            let conclusion = loop {
                match conclusion.recv_timeout(WATCH_INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => {}
                    ended => break ended.map_err(io::Error::other),
                }
                // Not by way of the recorder, which would tell it only once it has caught up.
                if let Some(warning) = backlog.warning(is_counting).filter(|_| !is_behind) {
                    is_behind = true;
                    watcher.warn(&warning);
                }
                let Some((status, phase_start)) = *standing.lock().unwrap_or_else(PoisonError::into_inner) else {
                    continue;
                };
                let Recorded { is_profiling, progress, warnings } =
                    recorded.lock().unwrap_or_else(PoisonError::into_inner).clone();
                warnings.iter().skip(warned).for_each(|warning| watcher.warn(warning));
                warned = warned.max(warnings.len());
                if is_profiling != matches!(status.stage, Stage::Profiling | Stage::Drain) {
                    continue;
                }
                watcher.show(&self.live(status, phase_start, progress, clock.now()));
            };
            let mut conclusion = conclusion?;
            if let Err(error) = recording.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                conclusion.stop = Stop::Aborted { reason: error.to_string() };
            }
            Ok(conclusion)
        })?;
        // An entry that cannot be written now is tried again with the conclusion.
        backlog.warning(is_counting).into_iter().for_each(|warning| _ = recorder.warn(warning));
        Ok(conclusion)
    }

    fn live(&self, status: Status, phase_start: Duration, progress: Progress, now: Duration) -> Live {
        let stream_of = |request| self.requests.locate(&request).1.id.clone();
        Live {
            status,
            elapsed: now.saturating_sub(phase_start),
            remaining: status.stage_deadline.map(|deadline| deadline.saturating_sub(now)),
            duration: self.settings.schedule.duration,
            silence: status.oldest_request.map(|oldest| (now.saturating_sub(status.quiet_since), stream_of(oldest))),
            task: self.team.as_ref().map(|_| self.settings.tasks.share.task),
            progress,
        }
    }
}
