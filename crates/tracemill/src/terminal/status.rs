use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::{has_screen, note, printable, warn};

const BAR_STEPS: u64 = 1000;

/// Shows a running load: two lines that change on a terminal, and a plain line now and then in a log.
pub(super) struct StatusLines<Stage> {
    bar: Option<ProgressBar>,
    /// Zero for no lines. A new stage gets one at once.
    log_interval: Duration,
    last_line: Option<(Instant, Stage)>,
}

impl<Stage: PartialEq> StatusLines<Stage> {
    pub(super) fn new(log_interval: Duration) -> Self {
        let style = ProgressStyle::with_template("{prefix} {wide_bar}\n{wide_msg}").ok().filter(|_| has_screen());
        Self { bar: style.map(|style| ProgressBar::new(BAR_STEPS).with_style(style)), log_interval, last_line: None }
    }

    /// Shows nothing but warnings.
    pub(super) fn silent() -> Self {
        Self { bar: None, log_interval: Duration::ZERO, last_line: None }
    }

    pub(super) fn warn(&self, message: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| warn(message)),
            None => warn(message),
        }
    }

    pub(super) fn show(&mut self, stage: Stage, share_done: f64, title: String, figures: &str) {
        if let Some(bar) = &self.bar {
            bar.set_position((share_done * BAR_STEPS as f64) as u64);
            bar.set_prefix(title);
            return bar.set_message(printable(figures));
        }
        let is_due =
            self.last_line.as_ref().is_none_or(|(at, last)| *last != stage || at.elapsed() >= self.log_interval);
        if is_due && !self.log_interval.is_zero() {
            self.last_line = Some((Instant::now(), stage));
            note(&format!("{title}: {figures}"));
        }
    }
}

impl<Stage> Drop for StatusLines<Stage> {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

pub(super) fn clock(time: Duration) -> String {
    format!("{}:{:02}", time.as_secs() / 60, time.as_secs() % 60)
}
