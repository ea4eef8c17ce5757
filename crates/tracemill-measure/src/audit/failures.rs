//! Warnings about requests that did not succeed.

use crate::run::Warning;
use crate::tally::RequestCounts;

pub(crate) fn failed_requests(counts: RequestCounts, was_completed: bool) -> impl Iterator<Item = Warning> {
    // A run that was cut short always leaves requests open, and says so itself.
    let unfinished = if was_completed { counts.unfinished } else { 0 };
    let failed =
        "failed, and the latencies leave them out; compare the adj_ metrics, and see error_summary for the causes";
    let overflowed = "did not fit the server's context, which ended their streams early; raise the server's limit, or \
                      pass --max-context-length";
    let open =
        "were still open at the end, and the figures leave them out; raise --benchmark-grace-period to wait for them";
    let doubts = [
        ("requests_failed", counts.failed, failed),
        ("context_overflow", counts.overflowed, overflowed),
        ("requests_unfinished", unfinished, open),
    ];
    (doubts.into_iter().filter(|&(_, count, _)| count > 0))
        .map(move |(code, count, what)| Warning::new(code, format!("{count} of {} requests {what}", counts.sent)))
}

pub(crate) fn warmup_failures(counts: RequestCounts) -> Option<Warning> {
    let failed = counts.failed + counts.overflowed;
    let message = format!(
        "{failed} of {} warmup requests failed or did not fit, so the cache started colder than planned; check the \
         server's log and its context limit",
        counts.sent
    );
    (failed > 0).then(|| Warning::new("warmup_failures", message))
}
