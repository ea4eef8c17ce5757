//! A run from its first file to its last, in one process or as one task of several.

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use tracemill_measure::{Recorder, RecoverError, Report, Stop};
use tracemill_scrape::Scraper;
use tracemill_wire::Clock;

use super::counting::Counter;
use super::driver::too_many_errors;
use super::prepare::Replay;
use super::team::Team;
use super::watch::Watcher;

/// How a run ended for this process.
pub enum Ending {
    /// It wrote the run's files.
    Reported(Box<Report>),
    /// Another task wrote them.
    Shared { has_succeeded: bool },
}

impl Replay {
    /// Sends the load and writes every file.
    ///
    /// After an error the records that reached the disk are still there, and `recover` makes the rest of them.
    pub fn run(mut self, is_interrupted: &AtomicBool, watcher: &mut dyn Watcher) -> io::Result<Ending> {
        let (clock, counter) = (Clock::start(), self.counter.take());
        if let Some(team) = &self.team {
            let ending = self.run_task(team, counter, clock, is_interrupted, watcher);
            return ending.inspect_err(|error| team.abandon(&error.to_string()));
        }
        let mut recorder = Recorder::create(&self.settings.results.dir, self.info.clone())?;
        recorder.warnings().iter().for_each(|warning| watcher.warn(warning));
        self.warnings.iter().try_for_each(|warning| recorder.warn(warning.clone()))?;
        let mut scraper = self.start_scraper(clock)?;
        let conclusion = self.replay(counter, &mut recorder, scraper.as_mut(), clock, is_interrupted, watcher)?;
        finish_scraper(scraper, &mut recorder);
        add_server_metrics(recorder.finish(conclusion)?).map(|report| Ending::Reported(report.into()))
    }

    /// Task 0 opens the run's folder and scrapes. Each task keeps a journal of its own, and one of them merges those.
    fn run_task(
        &self,
        team: &Team,
        counter: Option<Counter>,
        clock: Clock,
        is_interrupted: &AtomicBool,
        watcher: &mut dyn Watcher,
    ) -> io::Result<Ending> {
        let (dir, share) = (&self.settings.results.dir, self.settings.tasks.share);
        let (mut whole, mut scraper) = (None, None);
        if share.task == 0 {
            let recorder = whole.insert(Recorder::create_split(dir, self.info.clone(), share.tasks)?);
            recorder.warnings().iter().for_each(|warning| watcher.warn(warning));
            scraper = self.start_scraper(clock)?;
        }
        team.start().map_err(io::Error::other)?;
        let mut recorder = Recorder::create(&tracemill_measure::task_folder(dir, share.task), self.info.clone())?;
        let skew = team.skew().inspect(|warning| watcher.warn(warning));
        self.warnings.iter().cloned().chain(skew).try_for_each(|warning| recorder.warn(warning))?;

        let mut conclusion = self.replay(counter, &mut recorder, scraper.as_mut(), clock, is_interrupted, watcher)?;
        team.stop(&conclusion.stop);
        if share.task == 0 {
            // The last results come when no task is left to judge them.
            let (errors, results) = team.await_stops(is_interrupted);
            if conclusion.stop == Stop::Completed && self.settings.schedule.has_too_many_errors(errors, results) {
                conclusion.stop = Stop::Aborted { reason: too_many_errors(errors, results) };
            }
        }
        finish_scraper(scraper, &mut recorder);
        recorder.close(conclusion)?;
        if let Some(has_succeeded) = team.await_merge(is_interrupted) {
            return Ok(Ending::Shared { has_succeeded });
        }
        drop(whole);
        let report = tracemill_measure::merge(dir, &self.info.benchmark_id)
            .map_err(io::Error::other)
            .and_then(add_server_metrics);
        team.announce(report.as_ref().is_ok_and(Report::succeeded));
        Ok(Ending::Reported(report?.into()))
    }

    fn start_scraper(&self, clock: Clock) -> io::Result<Option<Scraper>> {
        let (results, trust) = (&self.settings.results, &self.settings.target.trust);
        let pages = Some(results.metrics_pages.clone()).filter(|pages| !pages.is_empty());
        pages.map(|pages| Scraper::start(&results.dir, pages, results.scrape_interval, trust, clock)).transpose()
    }
}

fn finish_scraper(scraper: Option<Scraper>, recorder: &mut Recorder) {
    // An entry that cannot be written now is tried again with the conclusion.
    scraper.into_iter().flat_map(Scraper::finish).for_each(|warning| _ = recorder.warn(warning));
}

/// Writes every file of a run again from its journals.
pub fn recover(dir: &Path) -> Result<Report, RecoverError> {
    let mut report = tracemill_measure::recover(dir)?;
    export_server_metrics(&mut report)?;
    Ok(report)
}

fn add_server_metrics(mut report: Report) -> io::Result<Report> {
    export_server_metrics(&mut report).map_err(|error| {
        io::Error::new(error.kind(), format!("{error}; the other files are written, and `tracemill recover` adds it"))
    })?;
    Ok(report)
}

/// This comes last, because it can take gigabytes and must not hold up or cost the summary.
fn export_server_metrics(report: &mut Report) -> io::Result<()> {
    let Report { dir, info, warmup_ns, profiling_ns, utc_offset_seconds, .. } = report;
    let warnings = tracemill_scrape::export(dir, info, *warmup_ns, *profiling_ns, *utc_offset_seconds)?;
    tracemill_measure::amend(report, warnings)
}
