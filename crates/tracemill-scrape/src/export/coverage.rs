//! Whether the scrapes behind the totals of profiling lie near its edges.

use tracemill_measure::Warning;

use super::history::Endpoint;
use super::window::Phases;

/// A scrape may miss an edge by this much, or by a hundredth of the phase if that is more.
const TOLERANCE_NS: u64 = 1_000_000_000;

/// Tells of the first endpoint that misses, and counts the others.
pub(super) fn warning(endpoints: &[Endpoint], phases: Phases) -> Option<Warning> {
    let with_metrics = endpoints.iter().filter(|endpoint| !endpoint.updated_ns.is_empty());
    let mut misses = with_metrics.filter_map(|endpoint| Some((&endpoint.url, miss(endpoint, phases)?)));
    let (url, miss) = misses.next()?;
    let others = match misses.count() {
        0 => String::new(),
        count => format!(" (and {count} more)"),
    };
    let message = format!(
        "the server totals and hit rates of {url}{others} {miss}, since it answered no scrape in time; go by the \
         client's counts, and check that the page is up and quick"
    );
    Some(Warning::new("server_metrics_partial", message))
}

fn miss(endpoint: &Endpoint, phases: Phases) -> Option<String> {
    let (start, end) = phases.profiling?;
    let (from, to) = phases.profiling_window(&endpoint.sent_ns).map_or((end, end), |window| {
        (endpoint.answered_ns[window.baseline()], endpoint.answered_ns[*window.scrapes.end()])
    });
    let seconds = |ns: u64| ns as f64 / 1e9;
    let (warmup_start, warmup_end) = phases.warmup.unwrap_or_default();
    let of_warmup = warmup_end.saturating_sub(from.max(warmup_start));
    let length = end.saturating_sub(start);
    let lost = (from.saturating_sub(start) + end.saturating_sub(to)).min(length);
    // A warmup sends whole contexts, so a good part of even a short one outweighs its seconds.
    if of_warmup > warmup_end.saturating_sub(warmup_start) / 10 {
        return Some(format!("include {:.1} s of warmup", seconds(of_warmup)));
    }
    (lost > TOLERANCE_NS.max(length / 100))
        .then(|| format!("leave out {:.1} of the {:.1} s that were measured", seconds(lost), seconds(length)))
}
