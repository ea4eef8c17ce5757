use tracemill_replay::agentic::{Ending, Flags, Replay, Settings};

use crate::exit::{Failure, Outcome};
use crate::signals::Interrupt;
use crate::terminal::{self, LiveView, Loading};

pub(crate) fn run(flags: &Flags) -> Outcome {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let settings = Settings::resolve(flags, &arguments, &|name| std::env::var(name).ok())?;
    let log_interval = settings.stats_interval();
    let loading = Loading::new();
    let replay = Replay::prepare(settings, &|notice| loading.show(notice))?;
    loading.finish();
    terminal::note(replay.description());
    replay.warnings().iter().for_each(|warning| terminal::warn(&warning.message));

    let interrupt = Interrupt::listen_with_hangup().map_err(Failure::of_run)?;
    let mut view = LiveView::new(log_interval);
    let ending = replay.run(&interrupt.is_requested, &mut view);
    drop(view);
    let has_succeeded = match ending.map_err(Failure::of_run)? {
        Ending::Shared { has_succeeded } => has_succeeded,
        Ending::Reported(report) => {
            // The files hold the same, so a closed pipe must not hide how the run ended.
            let _ = terminal::summary::print(&report);
            report.succeeded()
        }
    };
    Ok(interrupt.exit_code_of_run(has_succeeded))
}
