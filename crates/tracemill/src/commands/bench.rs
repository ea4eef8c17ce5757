use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tracemill_replay::fixed::{Bench, Flags, Live, Report, Saved, Settings};

use crate::exit::{Failure, Outcome};
use crate::signals::Interrupt;
use crate::terminal::{self, Loading};

const LOG_INTERVAL: Duration = Duration::from_secs(10);
const MAX_SHOWN_ERRORS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    flags: Flags,
    /// Print the result as JSON
    #[arg(long, help_heading = "Results")]
    json: bool,
}

pub(crate) fn run(args: Args) -> Outcome {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let settings = Settings::resolve(args.flags, &arguments, &|name| std::env::var(name).ok())?;
    let mut progress = Progress::new(settings.shows_progress());
    let loading = Loading::new();
    let bench = Bench::prepare(settings, &|notice| loading.show(notice))?;
    loading.finish();
    let interrupt = Interrupt::listen().map_err(Failure::of_run)?;
    terminal::note(&bench.description());
    let known = bench.warnings().to_vec();
    known.iter().for_each(|warning| terminal::warn(&warning.message));

    let report = bench.run(&interrupt.is_requested, &mut |live| progress.show(&live));
    progress.bar.iter().for_each(ProgressBar::finish_and_clear);
    let saved = report.save();
    // A result that could not be saved must not be lost. A closed pipe must not hide how the run ended.
    let printed =
        if args.json || saved.is_err() { terminal::print_json(&report) } else { terminal::print(&summary(&report)) };
    let new_warnings = report.warnings.iter().filter(|warning| !known.contains(warning));
    new_warnings.for_each(|warning| terminal::warn(&warning.message));
    match saved.map_err(|error| Failure::of_run(anyhow::anyhow!("{error}; the result is on stdout instead")))? {
        Some(Saved { path, earlier }) => {
            let moved = earlier.map(|earlier| format!("; the file of that name is now {}", earlier.display()));
            terminal::note(&format!("saved {}{}", path.display(), moved.unwrap_or_default()));
        }
        None if report.succeeded() => printed.map_err(Failure::of_run)?,
        None => {}
    }
    Ok(interrupt.exit_code().unwrap_or(if report.succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE }))
}

fn summary(report: &Report) -> String {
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
    text + &terminal::table(&rows, 1)
}

/// A bar on a terminal, and a line now and then in a log.
struct Progress {
    is_shown: bool,
    bar: Option<ProgressBar>,
    /// Whether the last line was of the warmup, and when it was written.
    last_line: Option<(bool, Duration)>,
}

impl Progress {
    fn new(is_shown: bool) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar}").ok();
        let style = style.filter(|_| is_shown && std::io::stderr().is_terminal());
        Self { is_shown, bar: style.map(|style| ProgressBar::no_length().with_style(style)), last_line: None }
    }

    fn show(&mut self, live: &Live) {
        let &Live { is_warmup, elapsed, requests, succeeded, failed, in_flight, .. } = live;
        let phase = if is_warmup { "warmup" } else { "measuring" };
        let line = format!(
            "{phase} {} s: {succeeded} of {requests} done, {failed} failed, {in_flight} in flight",
            elapsed.as_secs()
        );
        for warning in &live.new_warnings {
            let warn = || terminal::warn(&warning.message);
            self.bar.as_ref().map_or_else(warn, |bar| bar.suspend(warn));
        }
        let is_due =
            self.last_line.is_none_or(|(was_warmup, at)| was_warmup != is_warmup || elapsed >= at + LOG_INTERVAL);
        if let Some(bar) = &self.bar {
            bar.set_length(requests);
            bar.set_position(succeeded + failed);
            bar.set_message(line);
        } else if self.is_shown && is_due {
            self.last_line = Some((is_warmup, elapsed));
            terminal::note(&line);
        }
    }
}
