//! `tracemill forecast`: a replay against the engine model, in virtual time.

mod flags;
mod show;

use std::process::ExitCode;
use std::sync::{Mutex, PoisonError};

pub(crate) use flags::Args;
use indicatif::ProgressBar;
use tracemill_dashboard::forecast_page;
use tracemill_forecast::{Forecast, check_concurrencies, fit};
use tracemill_measure::{Warning, write_output};
use tracemill_replay::agentic::Traffic;
use tracemill_workload::Notice;

use super::report::check_page_path;
use crate::exit::Outcome;
use crate::terminal::{self, Loading};

pub(crate) fn run(args: &Args) -> Outcome {
    let mut deployment = args.deployment()?;
    args.report.iter().try_for_each(|path| check_page_path(path, "--report"))?;
    let concurrencies = args.replay.concurrencies()?;
    concurrencies.as_deref().map(check_concurrencies).transpose()?;
    let most_lanes = concurrencies.iter().flatten().copied().max().unwrap_or(1);

    let (loading, noticed) = (Loading::new(), Mutex::new(Vec::new()));
    let notify = |notice| match notice {
        Notice::Warning { code, message } => {
            noticed.lock().unwrap_or_else(PoisonError::into_inner).push(Warning::new(code, message));
        }
        progress => loading.show(progress),
    };
    let traffic = Traffic::load(&args.replay, most_lanes, &|name| std::env::var(name).ok(), &notify)?;
    loading.finish();
    let is_given = |flag: &str| args.given.has(flag);
    let fit = args.fit.as_ref().map(|run| fit(run, traffic.traces(), &mut deployment, &is_given)).transpose()?;

    let progress = ProgressBar::new_spinner();
    let begin = |lanes| progress.set_message(format!("forecasting concurrency {lanes}"));
    let forecast = Forecast::new(&traffic, &deployment, fit, concurrencies.as_deref(), &begin);
    progress.finish_and_clear();
    let mut forecast = forecast?;
    forecast.warnings.splice(0..0, noticed.into_inner().unwrap_or_else(PoisonError::into_inner));
    if let (servers @ 2.., false) = (args.replay.server_count(), is_given("workers")) {
        let message = format!("--url names {servers} servers, but this is a forecast of one; pass --workers {servers}");
        forecast.warnings.push(Warning::new("one_worker_assumed", message));
    }

    // Written first, so that a closed pipe does not cost the report, nor a bad path the figures.
    let write = |path| write_output(path, |file| file.write_all(forecast_page(&forecast).as_bytes()));
    let written = args.report.as_deref().map(write).transpose();
    match args.json {
        true => terminal::print_json(&forecast)?,
        false => terminal::print(&show::render(&forecast))?,
    }
    forecast.warnings.iter().for_each(|warning| terminal::warn(&warning.message));
    written?;
    Ok(ExitCode::SUCCESS)
}
