//! How far the recorder is behind. Its queue has no bound, because a full one would delay requests or lose records.

use std::sync::atomic::{AtomicU64, Ordering};

use tracemill_measure::Warning;

/// Seconds of the fastest runs, in which a recorder that keeps up has a few hundred waiting. With responses of a
/// thousand chunks it is about 100 MB.
const NOTABLE_RESPONSES: u64 = 10_000;

/// The responses that wait to be recorded.
#[derive(Default)]
pub(super) struct Backlog {
    waiting: AtomicU64,
    peak: AtomicU64,
}

impl Backlog {
    pub(super) fn grow(&self) {
        self.peak.fetch_max(self.waiting.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    pub(super) fn shrink(&self) {
        self.waiting.fetch_sub(1, Ordering::Relaxed);
    }

    /// A warning if the recorder has been far behind at any time.
    pub(super) fn warning(&self, is_counting_tokens: bool) -> Option<Warning> {
        let peak = Some(self.peak.load(Ordering::Relaxed)).filter(|&peak| peak > NOTABLE_RESPONSES)?;
        let advice = match is_counting_tokens {
            true => "pass --use-server-token-count, since counting tokens in the client is slow",
            false => "put --output-artifact-dir on a faster disk, or give the client more CPU",
        };
        let message = format!(
            "the recorder fell {peak} responses behind, which changes no figure, but they wait in memory and a crash \
             would lose them; {advice}"
        );
        Some(Warning::new("recorder_behind", message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_queue_is_notable_and_it_stays_so_once_it_has_drained() {
        let backlog = Backlog::default();
        for _ in 0..3 {
            (0..NOTABLE_RESPONSES).for_each(|_| backlog.grow());
            (0..NOTABLE_RESPONSES).for_each(|_| backlog.shrink());
        }
        assert_eq!(backlog.warning(false), None);
        (0..=NOTABLE_RESPONSES).for_each(|_| backlog.grow());
        (0..=NOTABLE_RESPONSES).for_each(|_| backlog.shrink());
        let message = |is_counting| backlog.warning(is_counting).unwrap().message;
        assert!(message(false).contains("10001 responses") && message(false).contains("disk"));
        assert!(message(true).contains("--use-server-token-count"));
    }
}
