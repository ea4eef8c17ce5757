//! Whether an agentic run counts: upstream's rules, and what they overlook.

use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};

use super::records::Records;
use super::run::AgenticRun;
use crate::input::read_json;
use crate::numbers::{count, number};
use crate::outcome::Findings;
use crate::server::Metrics;

/// The harness does not measure its own lag. This is its limit for late sends in replays with a fixed schedule.
const MAX_SEND_DELAY_MS: f64 = 500.0;

/// Null if it cannot be read. The records still give a row then, but the run fails.
pub(super) fn read_summary(path: &Path, findings: &mut Findings) -> Value {
    match read_json::<Map<String, Value>>(path) {
        Ok(summary) => summary.into(),
        Err(error) => {
            findings.fail(
                "summary_unreadable",
                format!("{error}; if tracemill made the run, `tracemill recover` rebuilds it"),
            );
            findings.cut_short = Some("it has no usable summary".to_owned());
            Value::Null
        }
    }
}

/// The requests of the profiling phase.
#[derive(Serialize)]
pub(super) struct Counts {
    pub sent: u64,
    pub succeeded: u64,
    failed: u64,
    overflowed: u64,
    /// Upstream's harness does not count these.
    unfinished: Option<u64>,
}

impl Counts {
    pub(super) fn of(summary: &Value, records: &Records) -> Self {
        let (succeeded, failed) = (records.kept.len() as u64, records.failed);
        let overflowed = count(&summary["skipped_context_overflow_count"]["avg"]).unwrap_or(0);
        let unfinished = count(&summary["tracemill"]["requests"]["unfinished"]);
        let sent = (succeeded + failed).saturating_add(overflowed).saturating_add(unfinished.unwrap_or(0));
        Self { sent, succeeded, failed, overflowed, unfinished }
    }
}

pub(super) fn judge(run: &AgenticRun, summary: &Value, records: &Records, metrics: &Metrics, findings: &mut Findings) {
    findings.adopt(&summary["tracemill"]);
    findings.is_simulated |= metrics.has_prefix("tracemill:simulated");
    if summary["was_cancelled"] == true {
        findings.cut_short.get_or_insert("it was interrupted or aborted".to_owned());
    } else if records.is_torn {
        findings.cut_short = Some("its last record stops halfway and was dropped".to_owned());
    }
    if !summary.is_null() {
        check_counts(summary, records, run.failed_request_threshold, findings);
    }
    if let Some(prefix) = run.required_metric_prefix.as_ref().filter(|prefix| !metrics.has_prefix(prefix)) {
        let message = format!("no server metric starts with {prefix:?}; give the workers' pages with --server-metrics");
        findings.fail("required_metric_missing", message);
    }
    let reasons = summary["metadata"]["submission_invalid_reasons"].as_array().into_iter().flatten();
    let is_news = |reason: &&str| *reason != "run_cancelled" && !findings.has_warned(reason);
    let reasons = reasons.filter_map(Value::as_str).filter(is_news).collect::<Vec<_>>().join(", ");
    if !reasons.is_empty() {
        let message =
            format!("the run broke its scenario's rules ({reasons}); do not compare it with runs that kept them");
        findings.warn("scenario_invalid", message);
    }
    let delay = number(&summary["credit_to_start_latency"]["p99"]).filter(|_| summary["tracemill"].is_null());
    if let Some(delay) = delay.filter(|&delay| delay > MAX_SEND_DELAY_MS) {
        let message = format!(
            "1% of the requests left {delay:.0} ms late or more, so the harness was overloaded; give it more workers"
        );
        findings.warn("client_lag", message);
    }
    if let Some(phase) = &records.unknown_phase {
        let message = format!(
            "records of the phase \"{phase:.60}\" were dropped as warmup; name it profiling if they should count"
        );
        findings.warn("unknown_phase", message);
    }
    let uncounted = records.without_token_counts();
    if uncounted > 0 {
        let message = format!(
            "{uncounted} successful request(s) have no token counts, so the throughput is too low; \
             have the server report usage in streams"
        );
        findings.warn("usage_missing", message);
    }
}

fn check_counts(summary: &Value, records: &Records, threshold: f64, findings: &mut Findings) {
    let mut counts = [None; 3];
    for (slot, tag) in counts.iter_mut().zip(["request_count", "error_request_count", "completed_request_count"]) {
        let value = if summary[tag].is_object() { &summary[tag]["avg"] } else { &summary[tag] };
        *slot = number(value).filter(|count| *count >= 0.0);
        if slot.is_none() && !value.is_null() {
            let message =
                format!("the summary's {tag} is {:.60}, which is no count; restore the file", value.to_string());
            return findings.fail("summary_unreadable", message);
        }
    }
    let [successes, errors, completed] = counts;
    let (successes, errors) = (successes.unwrap_or(0.0), errors.unwrap_or(0.0));
    let completed = completed.unwrap_or(successes + errors);
    if successes == 0.0 || completed == 0.0 {
        findings.fail("no_success", "the summary counts no successful request; look at its error_summary");
    } else if errors / completed > threshold {
        let message = format!(
            "{errors} of {completed} requests failed, which is above the threshold of {threshold}; \
             look at request_accounting.error_categories and the server's log"
        );
        findings.fail("error_rate", message);
    }
    if successes != records.kept.len() as f64 {
        let message = format!(
            "the summary counts {successes} successes but the records hold {}; check that both are whole and of one run",
            records.kept.len()
        );
        // Without a record there is no figure in the row, whatever the summary says.
        if records.kept.is_empty() {
            findings.fail("records_mismatch", message)
        } else {
            findings.warn("records_mismatch", message)
        }
    }
}
