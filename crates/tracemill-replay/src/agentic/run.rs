//! Starts the threads of a replay, watches them, and writes the run's files.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{io, thread};

use tracemill_measure::{Conclusion, Progress, Recorder, Report, Stop, Warning};
use tracemill_schedule::{Stage, Status};
use tracemill_scrape::Scraper;
use tracemill_wire::Clock;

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
    /// Sends the load and writes every file.
    ///
    /// After an error the records that reached the disk are still there, and `recover` makes the rest of them.
    pub fn run(mut self, is_interrupted: &AtomicBool, watcher: &mut dyn Watcher) -> io::Result<Report> {
        let clock = Clock::start();
        let mut recorder = Recorder::create(&self.settings.results.dir, self.info.clone())?;
        let results = &self.settings.results;
        recorder.warnings().iter().for_each(|warning| watcher.warn(warning));
        self.warnings.iter().try_for_each(|warning| recorder.warn(warning.clone()))?;
        let pages = Some(results.metrics_pages.clone()).filter(|pages| !pages.is_empty());
        let trust = &self.settings.target.trust;
        let scraper = pages.map(|pages| Scraper::start(&results.dir, pages, results.scrape_interval, trust, clock));
        let mut scraper = scraper.transpose()?;

        let conclusion = self.replay(&mut recorder, scraper.as_mut(), clock, is_interrupted, watcher)?;
        // An entry that cannot be written now is tried again by `finish`.
        scraper.into_iter().flat_map(Scraper::finish).for_each(|warning| _ = recorder.warn(warning));
        let mut report = recorder.finish(conclusion)?;
        let scraped = tracemill_scrape::export(&report.dir, &report.info, report.warmup_ns, report.profiling_ns);
        report.warnings.extend(scraped.map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("{error}; the other files are written, and `tracemill recover` adds it"),
            )
        })?);
        Ok(report)
    }

    fn replay(
        &mut self,
        recorder: &mut Recorder,
        scraper: Option<&mut Scraper>,
        clock: Clock,
        is_interrupted: &AtomicBool,
        watcher: &mut dyn Watcher,
    ) -> io::Result<Conclusion> {
        let (settings, requests) = (&self.settings, &Arc::clone(&self.requests));
        let (loops, returns) = Loops::start(settings.event_loops, &self.endpoints, settings.wire, clock)?;
        let (events, to_record) = mpsc::channel();
        let (standing, recorded) = (Mutex::new(None), Mutex::new(Recorded::default()));
        let mut warned = recorder.warnings().len();
        let recording = Recording::new(recorder, requests, &settings.target.secrets, self.counter.take());
        let driver =
            Driver { settings, requests, clock, loops, returns, events, scraper, is_interrupted, shown: &standing };
        thread::scope(|scope| {
            let (done, conclusion) = mpsc::channel();
            let named = |name: &str| thread::Builder::new().name(name.to_owned());
            let recording = named("recorder").spawn_scoped(scope, || recording.run(to_record, &recorded))?;
            named("scheduler").spawn_scoped(scope, move || done.send(driver.run()))?;
            let conclusion = loop {
                match conclusion.recv_timeout(WATCH_INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => {}
                    ended => break ended.map_err(io::Error::other),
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
                watcher.show(&Live {
                    status,
                    elapsed: clock.now().saturating_sub(phase_start),
                    remaining: status.stage_deadline.map(|deadline| deadline.saturating_sub(clock.now())),
                    duration: settings.schedule.duration,
                    progress,
                });
            };
            let mut conclusion = conclusion?;
            if let Err(error) = recording.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                conclusion.stop = Stop::Aborted { reason: error.to_string() };
            }
            Ok(conclusion)
        })
    }
}
