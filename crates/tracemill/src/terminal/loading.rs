use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use tracemill_workload::Notice;

use super::output::{has_screen, note, printable, warn};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Shows how a corpus or tokenizer loads: a bar on a terminal, and a line now and then in a log.
pub(crate) struct Loading {
    bar: ProgressBar,
    last_line: Mutex<Instant>,
}

impl Loading {
    pub(crate) fn new() -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}");
        let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        Self { bar, last_line: Mutex::new(Instant::now()) }
    }

    pub(crate) fn show(&self, notice: Notice) {
        let (message, done, total) = match notice {
            Notice::Warning { message, .. } => return self.bar.suspend(|| warn(&message)),
            Notice::Downloading { file, done_bytes, total_bytes } => {
                (format!("downloading {file}"), done_bytes, total_bytes)
            }
            Notice::Reading { traces, done_bytes, total_bytes } => {
                (format!("read {traces} traces"), done_bytes, Some(total_bytes))
            }
        };
        if has_screen() {
            self.bar.set_length(total.unwrap_or(done));
            self.bar.set_position(done);
            self.bar.set_message(printable(&message));
        } else if let Ok(mut last_line) = self.last_line.lock()
            && last_line.elapsed() >= LOG_INTERVAL
        {
            *last_line = Instant::now();
            note(&format!("{message}: {}", HumanBytes(done)));
        }
    }

    pub(crate) fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        self.finish();
    }
}
