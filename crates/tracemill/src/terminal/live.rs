use std::time::Duration;

use tracemill_measure::Warning;
use tracemill_replay::agentic::{Live, Watcher};
use tracemill_schedule::Stage;

use super::status::{StatusLines, clock};

const NOTABLE_SILENCE: Duration = Duration::from_secs(30);

/// Shows a running replay.
pub(crate) struct LiveView(StatusLines<Stage>);

impl LiveView {
    pub(crate) fn new(log_interval: Duration) -> Self {
        Self(StatusLines::new(log_interval))
    }
}

impl Watcher for LiveView {
    fn warn(&mut self, warning: &Warning) {
        self.0.warn(&warning.message);
    }

    fn show(&mut self, live: &Live) {
        let (title, share_done) = stage(live);
        let task = live.task.map(|task| format!("task {task}, ")).unwrap_or_default();
        self.0.show(live.status.stage, share_done, task + &title, &figures(live));
    }
}

/// What the run is doing or waiting for, and the share of its phase that is done.
fn stage(live: &Live) -> (String, f64) {
    let Live { status, progress, .. } = live;
    let (elapsed, ended) = (clock(live.elapsed), progress.succeeded + progress.failed + progress.overflowed);
    let at_most = live.remaining.map(|time| format!(", at most {} more", clock(time))).unwrap_or_default();
    let warmed = status.warmup_requests.map_or(0.0, |total| ended as f64 / total.max(1) as f64);
    let of_total = status.warmup_requests.map(|total| format!(" ({total} requests)")).unwrap_or_default();
    match status.stage {
        Stage::Priming => (format!("warmup{of_total} {elapsed}, sending each session's history"), warmed),
        Stage::Pressure => (format!("warmup{of_total} {elapsed}, filling the cache{at_most}"), warmed),
        Stage::WarmupDrain => (format!("warmup {elapsed}, waiting for its last responses{at_most}"), warmed),
        Stage::Warm => (format!("warmup {elapsed}, waiting for the other tasks"), 1.0),
        Stage::Profiling => {
            (format!("measuring {elapsed} of {}", clock(live.duration)), live.elapsed.div_duration_f64(live.duration))
        }
        Stage::Drain | Stage::Finished => {
            (format!("measuring {elapsed}, waiting for the last responses{at_most}"), 1.0)
        }
    }
}

fn figures(live: &Live) -> String {
    let progress = &live.progress;
    let counted = |count: u64, what: &str| (count > 0).then(|| format!("{count} {what}"));
    let is_measuring = matches!(live.status.stage, Stage::Profiling | Stage::Drain) && progress.output_tokens > 0;
    let figures = [
        Some(format!("{} done", progress.succeeded)),
        counted(progress.failed, "failed"),
        counted(progress.overflowed, "overflowed"),
        Some(format!("{} in flight", live.status.in_flight)),
        (live.silence.as_ref().filter(|(time, _)| *time >= NOTABLE_SILENCE))
            .map(|(time, stream)| format!("none has ended for {} (the oldest is of {stream})", clock(*time))),
        is_measuring
            .then(|| format!("{:.0} output tokens/s", progress.output_tokens as f64 / live.elapsed.as_secs_f64())),
        progress.ttft_p50_ms.map(|ms| format!("TTFT p50 {ms:.0} ms")),
        progress.itl_p50_ms.map(|ms| format!("ITL p50 {ms:.1} ms")),
        progress.cache_read_share.map(|share| format!("cache hits {:.0}%", 100.0 * share)),
    ];
    figures.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
