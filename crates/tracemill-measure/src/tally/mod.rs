//! The state of a run in memory. It is a function of the journal's entries alone, so that a recovery, which feeds it
//! the same entries, arrives at the same files.

mod durations;
mod errors;
mod phase;
mod prompts;
mod slices;

pub(crate) use durations::gaps_ns;
pub use durations::{DurationCounts, RankedDurations};
pub use errors::ErrorCount;
pub(crate) use phase::PhaseTally;
pub use phase::RequestCounts;
pub(crate) use prompts::PromptTally;
pub(crate) use slices::SliceGaps;

use crate::journal::{Entry, Header};
use crate::record::Phase;
use crate::run::{Conclusion, Warning};
use crate::sample::Sample;

pub(crate) struct Tally {
    pub(crate) header: Header,
    pub(crate) warmup: PhaseTally,
    pub(crate) profiling: PhaseTally,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) conclusion: Option<Conclusion>,
    /// The latest moment of any entry, which is where a run that crashed ends.
    pub(crate) latest_ns: u64,
    is_streamed: bool,
}

impl Tally {
    pub(crate) fn new(header: Header) -> Self {
        let slice_ns = header.info.slice_seconds.map(|seconds| (seconds * 1e9).round() as u64).filter(|&ns| ns > 0);
        Self {
            is_streamed: header.info.input_config["endpoint"]["streaming"] != false,
            header,
            warmup: PhaseTally::default(),
            profiling: PhaseTally::sliced(slice_ns),
            warnings: Vec::new(),
            conclusion: None,
            latest_ns: 0,
        }
    }

    /// Returns the sample of a request that gets a line among the records.
    pub(crate) fn absorb(&mut self, entry: &Entry) -> Option<&Sample> {
        match entry {
            Entry::Opened(_) => {}
            Entry::Warned(warning) => self.warnings.push(warning.clone()),
            Entry::Concluded(conclusion) => self.conclusion = Some(conclusion.clone()),
            Entry::PhaseStarted(phase, at_ns) => self.phase_at(*phase, *at_ns).start_ns = Some(*at_ns),
            Entry::Sent(release) => self.phase_at(release.phase, release.issued_ns).sent(*release),
            Entry::Ended(request, exchange) => {
                let is_streamed = self.is_streamed;
                return self.phase_at(request.phase, exchange.end_ns).ended(request, exchange, is_streamed);
            }
        }
        None
    }

    pub(crate) fn current_phase(&self) -> &PhaseTally {
        if self.profiling.start_ns.is_some() { &self.profiling } else { &self.warmup }
    }

    fn phase_at(&mut self, phase: Phase, at_ns: u64) -> &mut PhaseTally {
        self.latest_ns = self.latest_ns.max(at_ns);
        match phase {
            Phase::Warmup => &mut self.warmup,
            Phase::Profiling => &mut self.profiling,
        }
    }
}
