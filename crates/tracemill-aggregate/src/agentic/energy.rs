//! The window over which an agentic run's power is integrated.

use std::path::Path;

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use serde_json::Value;

use super::records::Records;
use super::run::AgenticRun;
use crate::deployment::Counting;
use crate::input::open_text;
use crate::numbers::number;
use crate::outcome::Findings;
use crate::power::{self, Demand, Flaw, Window, unix_seconds};

const OFFSET_FILE: &str = "agentic_power_timezone_offset.txt";
/// Every time zone's offset is a multiple of this.
const OFFSET_STEP_SECONDS: f64 = 900.0;

/// The row's power fields. There are none unless the run has a power log or must have one.
pub(super) fn measure(
    run: &AgenticRun,
    dir: &Path,
    summary: &Value,
    records: &Records,
    findings: &mut Findings,
) -> Value {
    let (log, topology) = (dir.join("gpu_metrics.csv"), &run.deployment.topology);
    if topology.is_multinode() && run.power == Demand::Required {
        findings.fail("power_invalid", "a multi-node agentic run has no power measurement; do not require one");
    }
    if topology.is_multinode() || run.power == Demand::Off || (run.power == Demand::IfLogged && !log.exists()) {
        return Value::Null;
    }
    let zone = time_zone(dir, summary, records, findings);
    let window = zone.clone().and_then(|zone| window(summary, records, &zone.unwrap_or_else(TimeZone::system)));
    let window_file = dir.join("agentic_power_window.json");
    findings.audit_files.extend(window.iter().map(|window| (window_file.clone(), window.result_fields())));
    let measurement = power::from_log(&log, window, zone.ok().flatten(), topology.gpus(Counting::Actual));
    measurement.report(&window_file, dir.join("power_validation.json"), run.power, findings)
}

/// The zone of the machine that made the run, in which the summary and the power log tell the time.
fn time_zone(
    dir: &Path,
    summary: &Value,
    records: &Records,
    findings: &mut Findings,
) -> Result<Option<TimeZone>, Flaw> {
    let (path, implied) = (dir.join(OFFSET_FILE), implied_offset(summary, records));
    if !path.exists() {
        return Ok(implied.map(TimeZone::fixed));
    }
    let text = open_text(&path).ok().and_then(|file| std::io::read_to_string(file).ok()).unwrap_or_default();
    let stated = jiff::fmt::strtime::parse("%z", text.trim().replace(':', "")).ok().and_then(|time| time.offset());
    let stated = stated.ok_or_else(|| {
        Flaw::new(
            "profile_timezone_offset_invalid",
            format!("{} holds no offset such as +0000; remove it", path.display()),
        )
    })?;
    if let Some(implied) = implied.filter(|&implied| implied != stated) {
        let message =
            format!("{} says {stated}, but the records imply {implied}; correct or remove it", path.display());
        findings.warn("time_zone_mismatch", message);
    }
    Ok(Some(TimeZone::fixed(stated)))
}

/// tracemill states it. In the harness's files the phase's start is in local time, and its first request,
/// a moment later, in Unix time.
fn implied_offset(summary: &Value, records: &Records) -> Option<Offset> {
    if let Some(seconds) = summary["tracemill"]["utc_offset_seconds"].as_i64() {
        return Offset::from_seconds(seconds.try_into().ok()?).ok();
    }
    let text = summary["start_time"].as_str().filter(|text| text.parse::<jiff::Timestamp>().is_err())?;
    let as_if_utc = Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok()?;
    let seconds = as_if_utc.as_second() as f64 - records.span_ns()?.0 as f64 / 1e9;
    Offset::from_seconds(((seconds / OFFSET_STEP_SECONDS).round() * OFFSET_STEP_SECONDS) as i32).ok()
}

fn window(summary: &Value, records: &Records, zone: &TimeZone) -> Result<Window, Flaw> {
    let (start, end) = (&summary["start_time"], &summary["end_time"]);
    if start.is_null() || end.is_null() {
        let code = if summary.is_null() { "profile_artifacts_missing" } else { "profile_window_missing" };
        return Err(Flaw::new(code, "the summary gives no start_time and end_time"));
    }
    let time = |value: &Value| number(value).or_else(|| unix_seconds(value.as_str()?, zone));
    let (start, end) = time(start).zip(time(end)).filter(|(start, end)| start < end).ok_or_else(|| {
        Flaw::new("profile_window_invalid", format!("the summary's times {start} and {end} make no window"))
    })?;
    match records.token_totals() {
        _ if records.kept.is_empty() => Err(Flaw::new("successful_request_count_invalid", "no request succeeded")),
        (Some(input @ 1.0..), Some(output @ 1.0..)) if records.without_token_counts() == 0 => Ok(Window {
            start,
            end,
            reported_seconds: end - start,
            requests: records.kept.len() as u64,
            input_tokens: input as u64,
            output_tokens: output as u64,
        }),
        _ => Err(Flaw::new("incomplete_token_accounting", "some requests have no token counts")),
    }
}
