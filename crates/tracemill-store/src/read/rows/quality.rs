//! What a row, or the summary of its run, says about how far it can be believed.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tracemill_measure::Warning;

use crate::model::metrics::{Metrics, RATES};
use crate::model::quality::{Interval, Quality, Requests};
use crate::read::fields::{Fields, count, number};

const THROUGHPUT_TAGS: [&str; 3] = ["total_token_throughput", "input_token_throughput", "output_token_throughput"];
/// The aggregator's warning that a run broke its scenario's rules.
const SCENARIO_INVALID: &str = "scenario_invalid";

pub(super) fn of_row(row: Fields, metrics: &Metrics) -> Quality {
    let field = |key: &str| row.get(key).unwrap_or(&Value::Null);
    let block = field("tracemill");
    let mut quality = of_block(block, metrics);
    let broken_rules = quality.warnings.extract_if(.., |warning| warning.code == SCENARIO_INVALID);
    quality.invalid_reasons = warnings(&block["failures"]).chain(broken_rules).map(|failure| failure.message).collect();
    quality.valid = block["valid"].as_bool().map(|valid| valid && quality.invalid_reasons.is_empty());
    for message in field("warnings").as_array().into_iter().flatten().filter_map(Value::as_str) {
        let is_known = quality.warnings.iter().any(|warning| warning.message == message);
        if !is_known && !quality.invalid_reasons.iter().any(|reason| reason == message) {
            quality.warnings.push(Warning::new("aggregate", message));
        }
    }
    // The row's own total counts warmup lines, and its count of errors those of the warmup too.
    let lines = |kind: &str| count(&field("request_accounting")[format!("records_{kind}")]).map(u64::from);
    if quality.requests.is_none()
        && let [Some(succeeded), Some(dropped), Some(warmup)] =
            ["profiled", "dropped_total", "warmup_dropped"].map(lines)
    {
        quality.count(Requests { succeeded, failed: dropped.saturating_sub(warmup), ..Requests::default() });
    }
    quality.error_rate = quality.error_rate.or_else(|| Some(1.0 - number(&block["success_rate"])?));
    quality
}

/// Takes an agentic summary or a fixed-length result, of tracemill or of upstream's tools.
pub(crate) fn of_summary(summary: &Value, metrics: &Metrics) -> Quality {
    let (block, metadata) = (&summary["tracemill"], &summary["metadata"]);
    let mut quality = of_block(block, metrics);
    let broken_rules =
        metadata["submission_invalid_reasons"].as_array().into_iter().flatten().filter_map(Value::as_str);
    quality.invalid_reasons = broken_rules.map(|rule| format!("the run broke its scenario's rules ({rule})")).collect();
    if block["succeeded"] == false || summary["was_cancelled"] == true {
        quality.invalid_reasons.push(block["verdict"].as_str().unwrap_or("the run was cut short").to_owned());
    }
    quality.valid = Some(quality.invalid_reasons.is_empty() && metadata["submission_valid"] != false);
    let tally = |tag: &str| count(&summary[tag]["avg"]).map(u64::from);
    let counted = match (tally("request_count"), count(&summary["completed"]).zip(count(&summary["num_prompts"]))) {
        (Some(succeeded), _) => Some(Requests {
            succeeded,
            failed: tally("error_request_count").unwrap_or(0),
            overflowed: Some(tally("skipped_context_overflow_count").unwrap_or(0)),
            unfinished: None,
        }),
        (None, counts) => counts.map(|(completed, prompts)| Requests {
            succeeded: completed.into(),
            failed: prompts.saturating_sub(completed).into(),
            ..Requests::default()
        }),
    };
    quality.requests.or(counted).into_iter().for_each(|requests| quality.count(requests));
    quality
}

fn of_block(block: &Value, metrics: &Metrics) -> Quality {
    let mut quality = Quality {
        intervals: intervals(&block["intervals"], metrics),
        client_bound: block["client_bound"].as_bool(),
        warnings: warnings(&block["warnings"]).collect(),
        ..Quality::default()
    };
    let tally = |ending: &str| count(&block["requests"][ending]).map(u64::from);
    if let Some((succeeded, failed)) = tally("succeeded").zip(tally("failed")) {
        quality.count(Requests { succeeded, failed, overflowed: tally("overflowed"), unfinished: tally("unfinished") });
    }
    quality
}

fn warnings(list: &Value) -> impl Iterator<Item = Warning> {
    list.as_array().into_iter().flatten().flat_map(Warning::deserialize)
}

/// A run gives its intervals by the summary's tags and in its units. Where the row defines a figure a little
/// differently, the interval keeps its relative width.
fn intervals(by_tag: &Value, metrics: &Metrics) -> BTreeMap<String, Interval> {
    let given = |tag: &str, stat: &str| Interval::deserialize(by_tag.get(tag)?.get(stat)?).ok().filter(|i| i.low > 0.0);
    let mut intervals = BTreeMap::new();
    let mut add = |name: String, interval: Option<Interval>| {
        intervals.extend(interval.filter(|_| metrics.get(&name).is_some()).map(|interval| (name, interval)));
    };
    for (tag, (whole, per_gpu)) in THROUGHPUT_TAGS.into_iter().zip(RATES) {
        let Some(interval) = given(tag, "avg") else { continue };
        // It is symmetric on a logarithmic scale.
        let centre = (interval.low * interval.high).sqrt();
        for name in [whole, per_gpu] {
            add(name.to_owned(), metrics.get(name).and_then(|rate| interval.map(|end| end / centre * rate)));
        }
    }
    for (theirs, stat) in [("p50", "median"), ("p90", "p90"), ("p99", "p99")] {
        let seconds = |tag: &str| given(tag, theirs)?.map(|milliseconds| milliseconds / 1000.0);
        add(format!("{stat}_ttft"), seconds("time_to_first_token"));
        add(format!("{stat}_e2el"), seconds("request_latency"));
        add(
            format!("{stat}_e2e_norm_intvty"),
            seconds("latency_per_output_token").and_then(|each| each.map(f64::recip)),
        );
        let Some(plain) = seconds("inter_token_latency") else { continue };
        // `tpot` is the summary's ITL, and `itl` that of the full response.
        let stretch = metrics.get(&format!("{stat}_itl")).zip(metrics.get(&format!("{stat}_tpot"))).map(|(a, b)| a / b);
        let full = plain.map(|end| end * stretch.unwrap_or(1.0));
        add(format!("{stat}_itl"), full);
        add(format!("{stat}_intvty"), full.and_then(|full| full.map(f64::recip)));
    }
    intervals
}
