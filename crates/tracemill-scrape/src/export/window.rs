//! Which scrapes belong to a phase, and how the phase is cut into slices.

use std::ops::RangeInclusive;

/// The scrape that a boundary asks for is normally sent within milliseconds.
const PROMPT_NS: u64 = 1_000_000_000;

/// Start and end in Unix nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct Phases {
    pub warmup: Option<(u64, u64)>,
    pub profiling: Option<(u64, u64)>,
}

/// The scrapes of one endpoint in one phase.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Window {
    pub scrapes: RangeInclusive<usize>,
    /// The first scrape closed the previous phase, so increases count from it and not from the one before.
    pub opens_with_baseline: bool,
}

impl Window {
    /// The scrape that increases count from, for a series that all scrapes have.
    pub(super) fn baseline(&self) -> usize {
        self.scrapes.start().saturating_sub(usize::from(!self.opens_with_baseline))
    }
}

impl Phases {
    pub(super) fn warmup_window(&self, sent_ns: &[u64]) -> Option<Window> {
        let (start, end) = self.warmup?;
        window(first_from(sent_ns, start), closing(sent_ns, end)?, false)
    }

    /// Counters often jump as warmup ends. The scrape that saw its end is therefore the baseline, even though it was
    /// sent a moment after profiling began.
    pub(super) fn profiling_window(&self, sent_ns: &[u64]) -> Option<Window> {
        let (start, end) = self.profiling?;
        let first = first_from(sent_ns, start);
        let closed_warmup = self.warmup.and_then(|(_, end)| closing(sent_ns, end)) == Some(first);
        window(first, first_from(sent_ns, end).min(sent_ns.len().checked_sub(1)?), closed_warmup)
    }
}

fn window(first: usize, last: usize, opens_with_baseline: bool) -> Option<Window> {
    (first <= last).then_some(Window { scrapes: first..=last, opens_with_baseline })
}

fn first_from(sent_ns: &[u64], time_ns: u64) -> usize {
    sent_ns.partition_point(|&sent| sent < time_ns)
}

/// The first scrape after the boundary, unless that came late and the one before is nearer.
fn closing(sent_ns: &[u64], boundary_ns: u64) -> Option<usize> {
    let after = first_from(sent_ns, boundary_ns);
    let distance = |scrape: usize| sent_ns.get(scrape).map(|sent| sent.abs_diff(boundary_ns));
    let before = after.checked_sub(1);
    let tolerance = before.and_then(distance).unwrap_or(0).max(PROMPT_NS);
    if distance(after).is_some_and(|late| late <= tolerance) { Some(after) } else { before }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Slice {
    pub start_ns: u64,
    pub end_ns: u64,
    pub is_complete: bool,
}

/// The scrapes of a window that have one series.
pub(super) struct Samples {
    /// The scrape that increases count from.
    pub baseline: usize,
    /// Never empty.
    pub scrapes: Vec<usize>,
    pub slices: Vec<Slice>,
    /// The latest scrape at or before each edge of the slices: one more than there are slices.
    pub edges: Vec<usize>,
}

impl Samples {
    /// `None` if the series has no sample in the window.
    pub(super) fn select(
        window: &Window,
        times_ns: &[u64],
        slice_ns: Option<u64>,
        is_present: impl Fn(usize) -> bool,
    ) -> Option<Self> {
        let scrapes: Vec<usize> = window.scrapes.clone().filter(|&scrape| is_present(scrape)).collect();
        let (first, last) = (*scrapes.first()?, *scrapes.last()?);
        let baseline = (0..=window.baseline()).rev().find(|&scrape| is_present(scrape)).unwrap_or(first);
        let (start_ns, end_ns) = (times_ns[first], times_ns[last]);
        let slices: Vec<Slice> = slice_ns.map_or_else(Vec::new, |slice_ns| {
            let slice = |start_ns: u64| {
                let full_end_ns = start_ns.saturating_add(slice_ns);
                Slice { start_ns, end_ns: full_end_ns.min(end_ns), is_complete: full_end_ns <= end_ns }
            };
            (start_ns..end_ns).step_by(slice_ns as usize).map(slice).collect()
        });
        let mut reached = 0;
        let ends = slices.iter().map(|slice| {
            reached += scrapes[reached + 1..].iter().take_while(|&&scrape| times_ns[scrape] <= slice.end_ns).count();
            scrapes[reached]
        });
        let edges = [first].into_iter().chain(ends).collect();
        Some(Self { baseline, scrapes, slices, edges })
    }

    pub(super) fn last(&self) -> usize {
        self.scrapes.last().copied().unwrap_or(self.baseline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn windows(sent_ms: &[u64], warmup: Option<(u64, u64)>, profiling: (u64, u64)) -> [Option<Window>; 2] {
        let in_ns = |(start, end): (u64, u64)| (start * 1_000_000, end * 1_000_000);
        let phases = Phases { warmup: warmup.map(in_ns), profiling: Some(in_ns(profiling)) };
        let sent_ns: Vec<u64> = sent_ms.iter().map(|ms| ms * 1_000_000).collect();
        [phases.warmup_window(&sent_ns), phases.profiling_window(&sent_ns)]
    }

    #[test]
    fn the_scrape_at_a_boundary_ends_one_phase_and_is_the_baseline_of_the_next() {
        let sent = [0, 101, 434, 501, 834, 1002, 1335];
        assert_eq!(windows(&sent, Some((100, 500)), (500, 1000)), [window(1, 3, false), window(3, 5, true)]);
        assert_eq!(windows(&sent, Some((100, 400)), (500, 1000)), [window(1, 2, false), window(3, 5, false)]);
        assert_eq!(windows(&sent, None, (100, 1000)), [None, window(1, 5, false)]);
    }

    #[test]
    fn an_outage_at_a_boundary_does_not_move_profiling_into_warmup() {
        let sent = [0, 400, 60_000, 61_000];
        assert_eq!(windows(&sent, Some((0, 500)), (500, 90_000)), [window(0, 1, false), window(2, 3, false)]);
        assert_eq!(windows(&sent[..2], Some((0, 500)), (500, 90_000)), [window(0, 1, false), None]);
        assert_eq!(windows(&[], Some((0, 500)), (500, 90_000)), [None, None]);
    }
}
