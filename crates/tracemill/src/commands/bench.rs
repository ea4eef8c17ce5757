use tracemill_replay::fixed::{Bench, Flags, Saved, Settings};

use crate::exit::{Failure, Outcome};
use crate::signals::Interrupt;
use crate::terminal::bench::{Progress, summary};
use crate::terminal::{self, Loading};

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
    let shows_progress = settings.shows_progress();
    let loading = Loading::new();
    let bench = Bench::prepare(settings, &|notice| loading.show(notice))?;
    loading.finish();
    let interrupt = Interrupt::listen_with_hangup().map_err(Failure::of_run)?;
    terminal::note(&bench.description());
    let known = bench.warnings().to_vec();
    known.iter().for_each(|warning| terminal::warn(&warning.message));

    let mut progress = Progress::new(shows_progress);
    let report = bench.run(&interrupt.is_requested, &mut |live| progress.show(&live));
    drop(progress);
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
    Ok(interrupt.exit_code_of_run(report.succeeded()))
}
