//! Time slices, and the chunk gaps that are counted and not kept.

use serde_json::Value;
use tracemill_measure::stats::percentile;
use tracemill_measure::{RunInfo, Stop};

use crate::curves::{plain_curves, random_calls};
use crate::support::*;

fn edges(slice: &Value) -> (u64, u64) {
    (slice["start_ns"].as_u64().expect("it has a start"), slice["end_ns"].as_u64().expect("it has an end"))
}

#[test]
fn the_grid_starts_at_the_first_record_and_ends_at_the_last() {
    let calls = vec![
        call(-500.0, &[-400.0]).warmup(),
        overflow(0.0),
        unfinished(100.0),
        call(250.0, &[300.0, 3400.0]),
        call(1249.0, &[1300.0]),
        failure(3250.0, ""),
        call(3300.0, &[3750.0]),
    ];
    let run = run(calls, 9000.0);
    let slices = run.slices();
    assert_eq!(slices.iter().map(edges).collect::<Vec<_>>(), [(at(250.0), at(1250.0)), (at(3250.0), at(3750.0))]);
    assert_eq!((slices[0].get("is_complete"), &slices[1]["is_complete"]), (None, &Value::Bool(false)));
    assert_eq!(slices[0]["request_count"]["avg"], 2.0);
    assert_eq!(slices[0]["inter_chunk_latency"]["max"], 3100.0, "a request belongs wholly to the slice of its start");
    assert_eq!(slices[1]["request_throughput"]["avg"], 2.0);
    assert_eq!(slices[1]["error_request_count"]["avg"], 1.0);
    assert_eq!(slices[1]["effective_concurrency"]["max"], 2.0, "the curves include requests that began earlier");
    assert!(slices[0].get("effective_latency").is_none());
    let csv = run.text("profile_export_aiperf_timeslices.csv");
    assert!(csv.starts_with("Timeslice,Start_NS,End_NS,Metric,Unit,Stat,Value\r\n"));
    assert!(csv.contains(&format!("\r\n1,{},{},Request Throughput,requests/sec,avg,2.00\r\n", at(3250.0), at(3750.0))));
}

#[test]
fn no_slice_duration_means_no_files() {
    let run = run_as(RunInfo { slice_seconds: None, ..info() }, mixed_calls(), conclusion(2000.0, Stop::Completed));
    assert!(!run.dir.path().join("profile_export_aiperf_timeslices.json").exists());
}

#[track_caller]
fn expect_gaps(figures: &Value, calls: &[Call], (from_ns, to_ns): (u64, u64)) {
    let inside = calls.iter().flat_map(|call| &call.exchange).filter(|e| (from_ns..to_ns).contains(&e.start_ns));
    let mut gaps: Vec<f64> = inside.flat_map(|e| e.chunks_ns.windows(2)).map(|p| (p[1] - p[0]) as f64 / 1e6).collect();
    gaps.sort_by(f64::total_cmp);
    assert_eq!(figures["count"].as_u64().unwrap_or(0), gaps.len() as u64);
    if gaps.is_empty() {
        return;
    }
    let percentiles = [1, 5, 10, 25, 50, 75, 90, 95, 99].map(|p| (format!("p{p}"), percentile(&gaps, f64::from(p))));
    let others = [("min", gaps[0]), ("max", gaps[gaps.len() - 1]), ("sum", gaps.iter().sum())];
    for (stat, value) in percentiles.into_iter().chain(others.map(|(stat, value)| (stat.to_owned(), value))) {
        assert!(figures[&stat].as_f64().is_some_and(|found| (found - value).abs() < 0.000_501), "{stat}: {figures}");
    }
}

#[test]
fn slices_that_close_during_the_run_keep_exact_gaps() {
    let calls = random_calls(1, 600, 30_000.0, 200);
    let run = run(calls.clone(), 40_000.0);
    expect_gaps(&run.summary()["inter_chunk_latency"], &calls, (0, u64::MAX));
    assert_eq!(run.slices().len(), 30);
    for slice in run.slices() {
        expect_gaps(&slice["inter_chunk_latency"], &calls, edges(&slice));
    }
}

#[test]
fn the_curves_of_a_slice_equal_the_plain_version() {
    let calls = random_calls(2, 40, 6000.0, 40);
    for slice in run(calls.clone(), 9000.0).slices() {
        let (from_ns, to_ns) = edges(&slice);
        for (tag, stat, value) in plain_curves(&calls, from_ns, to_ns) {
            let found = slice[tag][stat.name()].as_f64().unwrap();
            assert!((found - value).abs() <= value * 1e-6 + 1e-5, "{tag} {stat:?}: {found} for {value}");
        }
    }
}

#[test]
fn a_slice_that_a_very_late_request_missed_gives_no_gaps_rather_than_wrong_ones() {
    let with_lateness = |late_ms: f64| {
        let mut calls: Vec<_> = (0..20).map(|s| f64::from(s) * 1e3).map(|ms| call(ms, &[ms + 1.0, ms + 2.0])).collect();
        calls.push(call(9500.0, &[9600.0, 18_000.0]).with(|request, _| request.issued_ns = at(9500.0 - late_ms)));
        run(calls, 20_000.0).slices().remove(9)
    };
    assert_eq!(with_lateness(4000.0)["inter_chunk_latency"]["count"], 2);
    assert!(with_lateness(8000.0).get("inter_chunk_latency").is_none());
    assert_eq!(with_lateness(8000.0)["request_count"]["avg"], 2.0);
}

#[test]
fn a_task_whose_clock_is_behind_still_counts_in_its_slice() {
    let dir = scratch();
    let mut recorder = begin(dir.path(), info());
    let at_second = |second: u32| f64::from(second) * 1e3;
    let steady =
        |seconds: std::ops::Range<u32>| seconds.map(at_second).map(|ms| call(ms, &[ms + 1.0, ms + 2.0])).collect();
    feed(&mut recorder, steady(0..11));
    let Call { request, exchange } = call(9900.0, &[9950.0, 25_000.0]).with(|request, _| request.number = 99);
    recorder.sent(&request).unwrap();
    feed(&mut recorder, steady(11..25));
    recorder.ended(request, exchange.unwrap()).unwrap();
    let run = Run { report: recorder.finish(conclusion(25_000.0, Stop::Completed)).unwrap(), dir };
    assert_eq!(run.slices()[9]["inter_chunk_latency"]["count"], 2);
}
