//! Turns the records of a run of the harness back into timings, and compares our files with those that it wrote.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tracemill_measure::{Conclusion, Ending, Exchange, Phase, Recorder, Request, RunInfo, Stop, Usage};

use crate::support::{Call, RECORDS, Run, SUMMARY, call, feed, info, parse, read, scratch};

/// Metrics that the records cannot give.
const NOT_IN_RECORDS: [&str; 3] =
    ["theoretical_prefix_cache_hit", "context_overflow_count", "skipped_context_overflow_count"];

fn reference(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../../shared/expected/run/agentic/results/aiperf_artifacts")
        .join(name)
}

fn request_of(record: &Value) -> Request {
    let metadata = &record["metadata"];
    fn field<T: serde::de::DeserializeOwned>(value: &Value) -> T {
        T::deserialize(value).expect("the field has its usual type")
    }
    Request {
        phase: field(&metadata["benchmark_phase"]),
        request_id: field(&metadata["x_request_id"]),
        correlation_id: field(&metadata["x_correlation_id"]),
        root_correlation_id: field(&metadata["root_correlation_id"]),
        trace_id: field(&metadata["source_trace_id"]),
        conversation_id: field(&metadata["conversation_id"]),
        turn: field(&metadata["turn_index"]),
        source_kind: field(&metadata["source_kind"]),
        source_outer: field(&metadata["source_outer_idx"]),
        source_inner: field(&metadata["source_inner_idx"]),
        issued_ns: field(&metadata["credit_issued_ns"]),
        max_tokens: field(&record["metrics"]["output_sequence_length"]["value"]),
        ..call(0.0, &[]).request
    }
}

fn exchange_of(record: &Value) -> Exchange {
    let value = |tag: &str| record["metrics"][tag]["value"].as_f64();
    let count = |tag: &str| value(tag).map(|count| count as u32);
    let to_ns = |ms: f64| (ms * 1e6).round() as u64;
    let ns = |tag: &str| value(tag).map(to_ns);
    let start_ns = record["metadata"]["request_start_ns"].as_u64().expect("it has a start");
    let last_event_ns = record["metadata"]["request_end_ns"].as_u64();
    let mut chunks_ns = Vec::from_iter(ns("time_to_first_token").map(|ttft_ns| start_ns + ttft_ns));
    for gap in record["metrics"]["inter_chunk_latency"]["value"].as_array().into_iter().flatten() {
        chunks_ns.push(chunks_ns[chunks_ns.len() - 1] + to_ns(gap.as_f64().expect("a gap is a number")));
    }
    let end_ns = ns("full_decode_duration").map(|decode_ns| chunks_ns[0] + decode_ns).or(last_event_ns);
    let before = |at_ns: Option<u64>, tag: &str| Some(at_ns? - ns(tag)?);
    let first_body_ns = before(end_ns, "http_req_receiving");
    let upload_end_ns = before(first_body_ns, "http_req_waiting");
    Exchange {
        start_ns,
        connecting_ns: ns("http_req_connecting").unwrap_or(0),
        upload_start_ns: before(upload_end_ns, "http_req_sending"),
        upload_end_ns,
        ack_ns: record["metadata"]["request_ack_ns"].as_u64(),
        first_body_ns,
        chunks_ns,
        first_output_ns: ns("time_to_first_output_token").map(|ns| start_ns + ns),
        last_event_ns,
        end_ns: end_ns.expect("it has an end"),
        usage: Some(Usage {
            prompt: count("usage_prompt_tokens").or(count("error_isl")),
            completion: count("usage_completion_tokens"),
            total: count("usage_total_tokens"),
            reasoning: count("usage_reasoning_tokens"),
            cache_read: count("usage_prompt_cache_read_tokens"),
            ..Usage::default()
        }),
        sent_bytes: (value("http_req_data_sent").unwrap_or(0.0) * 1024.0) as u64,
        received_bytes: (value("http_req_data_received").unwrap_or(0.0) * 1024.0) as u64,
        writes: count("http_req_chunks_sent").unwrap_or(0),
        reads: count("http_req_chunks_received").unwrap_or(0),
        reused_connection: count("http_req_connection_reused") == Some(1),
        ending: serde_json::from_value(record["error"].clone()).map_or(Ending::Succeeded, Ending::Failed),
        ..Exchange::default()
    }
}

fn reference_records() -> Vec<Value> {
    read(&reference(RECORDS)).lines().map(parse).collect()
}

fn replay_reference() -> Run {
    let phases = &parse(&read(&reference("server_metrics_export.json")))["summary"]["phase_time_ranges"];
    let bound = |phase: &str, edge: &str| phases[phase][edge].as_u64().expect("the phase has bounds");
    let dir = scratch();
    let mut recorder = Recorder::create(dir.path(), RunInfo { duration_seconds: 35.0, ..info() }).expect("it starts");
    // No file gives the window by which the harness divides in warmup, so it is taken from the request rate.
    let summary = parse(&read(&reference(SUMMARY)));
    let warmup = |tag: &str| summary["warmup_metrics"][tag]["avg"].as_f64().expect("warmup has the metric");
    let warmup_ns = (warmup("request_count") / warmup("request_throughput") * 1e9).round() as u64;
    recorder.phase_started(Phase::Warmup, bound("profiling", "start_ns") - warmup_ns).expect("there is room");
    recorder.phase_started(Phase::Profiling, bound("profiling", "start_ns")).expect("there is room");
    let call = |record: &Value| Call { request: request_of(record), exchange: Some(exchange_of(record)) };
    feed(&mut recorder, reference_records().iter().map(call).collect());
    let conclusion =
        Conclusion { end_ns: bound("profiling", "end_ns"), stop: Stop::Completed, branch_stats: Value::Null };
    Run { report: recorder.finish(conclusion).expect("the files are written"), dir }
}

/// The relative and the absolute error that a figure may have. The harness rounds the times of its curves and of a
/// few other metrics to 256 ns.
fn tolerance(name: &str, stat: &str) -> (f64, f64) {
    let name = name.to_lowercase().replace([' ', '-'], "_");
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    if has(&["inter_chunk"]) {
        (0.0, 1e-3)
    } else if has(&["credit_to_start", "effective_latency"]) {
        (0.0, if stat == "sum" { 0.01 } else { 5e-4 })
    } else if has(&["decode_throughput"]) && ["min", "max"].contains(&stat) {
        // Its rounding makes neighbouring gaps overlap or part for an instant, and those instants are its extremes.
        (0.0, f64::INFINITY)
    } else if has(&["decode_throughput"]) && stat == "std" {
        // One gap of 80 µs dominates it, and 256 ns are 0.3% of that.
        (1e-3, 1e-6)
    } else if has(&["effective_", "active_", "tokens_in_flight"]) {
        (1e-4, 1e-6)
    } else if has(&["benchmark_duration"]) {
        (0.0, 5e-7)
    } else {
        (1e-7, 1e-9)
    }
}

#[derive(Default)]
struct Comparison {
    figures: usize,
    faults: Vec<String>,
}

impl Comparison {
    fn figure(&mut self, place: &str, ours: Option<f64>, theirs: Option<f64>, (relative, absolute): (f64, f64)) {
        self.figures += 1;
        let is_near = |(ours, theirs): (f64, f64)| (ours - theirs).abs() <= relative * theirs.abs() + absolute;
        if ours != theirs && !ours.zip(theirs).is_some_and(is_near) {
            self.faults.push(format!("{place}: {ours:?} for {theirs:?}"));
        }
    }

    /// Both objects must have the same metrics, with the same units and statistics.
    fn metrics(&mut self, place: &str, ours: &Value, theirs: &Value) {
        let is_metric = |tag: &&String| ours[tag]["unit"].is_string() || theirs[tag]["unit"].is_string();
        for tag in keys([ours, theirs]).iter().filter(is_metric).filter(|tag| !NOT_IN_RECORDS.contains(&tag.as_str())) {
            assert_eq!(ours[tag]["unit"], theirs[tag]["unit"], "{place} {tag}");
            for stat in keys([&ours[tag], &theirs[tag]]).iter().filter(|stat| *stat != "unit") {
                let (ours, theirs) = (ours[tag][stat].as_f64(), theirs[tag][stat].as_f64());
                self.figure(&format!("{place} {tag} {stat}"), ours, theirs, tolerance(tag, stat));
            }
        }
    }

    /// Text must be equal, and figures near. `name_column` holds the metric's title.
    fn table(&mut self, ours: &str, theirs: &str, name_column: usize) {
        let rows = |text: &str| -> Vec<Vec<String>> {
            let rows = text.split("\r\n").filter(|row| !row.starts_with("Theoretical"));
            rows.map(|row| row.split(',').map(str::to_owned).collect()).collect()
        };
        let (ours, theirs) = (rows(ours), rows(theirs));
        assert_eq!(ours.len(), theirs.len());
        let headings = &theirs[0];
        let stat_column = headings.iter().position(|heading| heading == "Stat");
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_eq!(ours.len(), theirs.len(), "{ours:?} for {theirs:?}");
            for ((our_cell, their_cell), heading) in ours.iter().zip(theirs).zip(headings) {
                let Ok(their_figure) = their_cell.parse::<f64>() else {
                    assert_eq!(our_cell, their_cell);
                    continue;
                };
                let stat = stat_column.map_or(heading, |column| &theirs[column]);
                let (relative, absolute) = tolerance(&theirs[name_column], stat);
                let allowed = if their_cell.contains('.') { (relative, absolute.max(0.0101)) } else { (0.0, 0.0) };
                self.figure(&theirs.join(","), our_cell.parse().ok(), Some(their_figure), allowed);
            }
        }
    }

    #[track_caller]
    fn expect_agreement(self, at_least: usize) {
        assert!(self.faults.is_empty(), "{} of {}:\n{}", self.faults.len(), self.figures, self.faults.join("\n"));
        assert!(self.figures >= at_least, "only {} figures were compared", self.figures);
    }
}

fn keys(objects: [&Value; 2]) -> BTreeSet<String> {
    objects.iter().filter_map(|object| object.as_object()).flat_map(|object| object.keys().cloned()).collect()
}

#[test]
#[ignore = "needs ../shared"]
fn the_records_are_reproduced() {
    let ours = replay_reference().records();
    let mut comparison = Comparison::default();
    for theirs in reference_records() {
        let id = &theirs["metadata"]["x_request_id"];
        let ours = ours.iter().find(|ours| ours["metadata"]["x_request_id"] == *id).unwrap();
        assert_eq!(keys([&ours["metadata"]; 2]), keys([&theirs["metadata"]; 2]));
        for (key, value) in theirs["metadata"].as_object().unwrap() {
            if !["session_num", "worker_id", "record_processor_id"].contains(&key.as_str()) {
                assert_eq!(ours["metadata"][key], *value, "{key}");
            }
        }
        assert_eq!(ours["error"]["message"], theirs["error"]["message"]);
        comparison.metrics(&id.to_string(), &ours["metrics"], &theirs["metrics"]);
        let gaps = |record: &Value| record["metrics"]["inter_chunk_latency"]["value"].as_array().cloned();
        let (ours, theirs) = (gaps(ours).unwrap_or_default(), gaps(&theirs).unwrap_or_default());
        assert_eq!(ours.len(), theirs.len());
        ours.iter().zip(&theirs).for_each(|(a, b)| comparison.figure("gap", a.as_f64(), b.as_f64(), (0.0, 1e-9)));
    }
    comparison.expect_agreement(5000);
}

#[test]
#[ignore = "needs ../shared"]
fn the_summary_is_reproduced() {
    let run = replay_reference();
    let (ours, theirs) = (run.summary(), parse(&read(&reference(SUMMARY))));
    let mut comparison = Comparison::default();
    comparison.metrics("profiling", &ours, &theirs);
    comparison.metrics("warmup", &ours["warmup_metrics"], &theirs["warmup_metrics"]);
    comparison.table(&run.text("profile_export_aiperf.csv"), &read(&reference("profile_export_aiperf.csv")), 0);
    comparison.expect_agreement(1800);
    for key in ["start_time", "end_time"] {
        let offset = jiff::SignedDuration::from_secs(ours["tracemill"]["utc_offset_seconds"].as_i64().unwrap());
        let time = |summary: &Value| summary[key].as_str().unwrap().parse::<jiff::civil::DateTime>().unwrap();
        assert_eq!(time(&ours).duration_since(time(&theirs)), offset);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_timeslices_are_reproduced() {
    let run = replay_reference();
    let theirs = parse(&read(&reference("profile_export_aiperf_timeslices.json")));
    let (ours, theirs) = (run.slices(), theirs["timeslices"].as_array().unwrap());
    assert_eq!(ours.len(), theirs.len());
    let mut comparison = Comparison::default();
    for (number, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        for edge in ["start_ns", "end_ns"] {
            assert!(ours[edge].as_u64().unwrap().abs_diff(theirs[edge].as_u64().unwrap()) <= 256);
        }
        assert_eq!(ours["is_complete"], theirs["is_complete"]);
        comparison.metrics(&format!("slice {number}"), ours, theirs);
    }
    let mut their_rows = String::new();
    let packed = fs_err::File::open(reference("profile_export_aiperf_timeslices.csv.gz")).unwrap();
    flate2::read::GzDecoder::new(packed).read_to_string(&mut their_rows).unwrap();
    comparison.table(&run.text("profile_export_aiperf_timeslices.csv"), &their_rows, 3);
    comparison.expect_agreement(100_000);
}
