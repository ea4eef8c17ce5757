//! The progress and the closing summary of a fixed-length load.

use std::time::Duration;

use tracemill_replay::fixed::{Live, Report};

use super::status::{StatusLines, clock};
use super::table::table;

const LOG_INTERVAL: Duration = Duration::from_secs(10);
const MAX_SHOWN_ERRORS: usize = 5;

/// Its stage is whether the load is in its warmup.
pub(crate) struct Progress(StatusLines<bool>);

impl Progress {
    pub(crate) fn new(is_shown: bool) -> Self {
        Self(if is_shown { StatusLines::new(LOG_INTERVAL) } else { StatusLines::silent() })
    }

    pub(crate) fn show(&mut self, live: &Live) {
        let &Live { is_warmup, elapsed, requests, succeeded, failed, in_flight, .. } = live;
        live.new_warnings.iter().for_each(|warning| self.0.warn(&warning.message));
        let title = format!("{} {}", if is_warmup { "warmup" } else { "measuring" }, clock(elapsed));
        let figures = format!("{succeeded} of {requests} done, {failed} failed, {in_flight} in flight");
        self.0.show(is_warmup, (succeeded + failed) as f64 / requests.max(1) as f64, title, &figures);
    }
}

pub(crate) fn summary(report: &Report) -> String {
    let rates = report.rates();
    let goodput = rates.goodput.map(|rate| format!(" ({rate:.2} within the limits)")).unwrap_or_default();
    let mut text =
        format!("{}\n\nrequests    {} in {:.2} s\n", report.verdict(), report.requests(), report.duration_seconds());
    report.errors().take(MAX_SHOWN_ERRORS).for_each(|error| text += &format!("            {error}\n"));
    text += &format!(
        "per second  {:.2} requests{goodput}, {:.1} output tokens, {:.1} tokens in all\n\n",
        rates.requests, rates.output_tokens, rates.total_tokens
    );
    let mut rows: Vec<Vec<String>> = Vec::new();
    for (name, summary) in report.metrics.iter().filter(|(_, summary)| summary.count > 0) {
        if rows.is_empty() {
            rows.push(["ms".to_owned()].into_iter().chain(summary.named().map(|(name, _)| name)).collect());
        }
        rows.push([name.to_uppercase()].into_iter().chain(summary.named().map(|(_, ms)| format!("{ms:.2}"))).collect());
    }
    text + &table(&rows, 1)
}
