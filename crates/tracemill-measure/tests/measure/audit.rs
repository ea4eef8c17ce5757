//! The verdict, the validity stamp and the warnings.

use serde_json::json;
use tracemill_measure::{InvalidReason, Phase, Recorder, RunInfo, Stat, Stop, Warning};

use crate::support::*;

/// A hundred requests, 100 ms apart, that give no cause for doubt.
fn healthy() -> Vec<Call> {
    (0..100).map(|n| f64::from(n) * 100.0).map(|ms| call(ms, &[ms + 50.0, ms + 60.0, ms + 70.0])).collect()
}

/// A run of those requests, of which the first `count` are changed.
fn run_with(count: usize, change: impl Fn(Call) -> Call) -> Run {
    let calls = healthy().into_iter().enumerate().map(|(n, call)| if n < count { change(call) } else { call });
    run(calls.collect(), 10_000.0)
}

#[test]
fn a_healthy_run_has_no_warning_and_without_a_scenario_no_stamp() {
    let run = run(healthy(), 10_000.0);
    assert_eq!((run.report.verdict().as_str(), run.report.succeeded()), ("COMPLETED", true));
    assert_eq!(run.warning_codes(), [""; 0]);
    assert_eq!(run.summary()["metadata"], json!({}));
    assert_eq!(run.summary()["was_cancelled"], false);
}

#[test]
fn the_summary_keeps_what_the_run_was() {
    let (provenance, dataset) = (json!({"corpus_digest": "abc"}), json!({"loader": "weka"}));
    let info = RunInfo { simulated: true, provenance: provenance.clone(), dataset: Some(dataset.clone()), ..info() };
    let mut conclusion = conclusion(10_000.0, Stop::Completed);
    conclusion.branch_stats = json!({"children_spawned": 3});
    let run = run_as(info, healthy(), conclusion);
    let summary = run.summary();
    assert_eq!((&summary["tracemill"]["provenance"], &summary["metadata"]["dataset"]), (&provenance, &dataset));
    assert_eq!(
        (&summary["tracemill"]["simulated"], &summary["branch_stats"]["children_spawned"]),
        (&json!(true), &json!(3))
    );
    assert!(summary["aiperf_version"].as_str().unwrap().starts_with("tracemill "));
    assert!(run.text("profile_export_console.txt").contains("simulated"));
}

#[test]
fn invalid_reasons_come_in_upstreams_order() {
    let stamp = |overflows: usize, overridden: bool, stop: Stop| {
        let mut info = under_scenario(10.0);
        info.scenario.as_mut().unwrap().overridden = overridden;
        let mut calls = healthy();
        calls[..overflows].fill(overflow(0.0));
        run_as(info, calls, conclusion(10_000.0, stop)).summary()["metadata"].clone()
    };
    assert_eq!(stamp(1, false, Stop::Completed), json!({"scenario": "agentx", "submission_valid": true}));
    let reasons = ["unsafe_override", "context_overflow_rate_exceeded", "run_cancelled"];
    let invalid = json!({"scenario": "agentx", "submission_valid": false, "submission_invalid_reasons": reasons});
    assert_eq!(stamp(2, true, Stop::Interrupted), invalid);
}

#[test]
fn the_coverage_gate_fails_a_long_run_whose_server_stalled() {
    let until =
        |info: RunInfo, chunks_ms: &[f64], stop| run_as(info, vec![call(0.0, chunks_ms)], conclusion(1e6, stop));
    let stalled = until(under_scenario(1000.0), &[100e3, 949e3], Stop::Completed);
    assert!(!stalled.report.succeeded() && stalled.report.verdict().starts_with("FAILED"));
    assert_eq!(stalled.report.validity.as_ref().unwrap().reasons, [InvalidReason::InsufficientProfileMetricCoverage]);
    let coverage = json!([{
        "phase_name": "profiling", "expected_duration_seconds": 1000.0, "required_ratio": 0.95, "ttft_ratio": 0.1,
        "inter_token_latency_ratio": 0.949,
    }]);
    assert_eq!(stalled.summary()["metadata"]["metric_duration_coverage"], coverage);
    assert!(until(under_scenario(1000.0), &[100e3, 950e3], Stop::Completed).report.succeeded());
    assert!(until(under_scenario(1000.0), &[950e3], Stop::Completed).report.succeeded());
    assert!(until(under_scenario(899.0), &[1.0], Stop::Completed).report.succeeded());
    assert_eq!(until(under_scenario(1000.0), &[1.0], Stop::Interrupted).report.coverage, None);
    let unenforced = until(RunInfo { duration_seconds: 1000.0, ..info() }, &[1.0], Stop::Completed);
    assert!(unenforced.report.succeeded() && unenforced.warning_codes() == ["server_stalled"]);
}

#[test]
fn a_failing_run_writes_what_it_has_with_the_reason() {
    let calls = vec![call(0.0, &[10.0]), failure(20.0, "down"), failure(30.0, "down")];
    let run = run_as(info(), calls, conclusion(50.0, Stop::Aborted { reason: "too many errors".into() }));
    assert_eq!((run.report.verdict().as_str(), run.report.succeeded()), ("FAILED: too many errors", false));
    let summary = run.summary();
    assert_eq!(
        (&summary["was_cancelled"], &summary["tracemill"]["stop_reason"]),
        (&json!(true), &json!("too many errors"))
    );
    let error = json!({"code": 500, "type": "Internal Server Error", "message": "down"});
    assert_eq!(summary["error_summary"], json!([{"error_details": error, "count": 2}]));
}

#[test]
fn a_run_with_no_success_fails_and_has_its_files() {
    for calls in [vec![], vec![unfinished(0.0)], vec![overflow(0.0)], vec![failure(0.0, "down")]] {
        let run = run(calls, 0.0);
        assert_eq!((run.report.verdict().as_str(), run.report.succeeded()), ("FAILED: no request succeeded", false));
        assert_eq!(run.summary()["request_count"]["avg"], 0.0);
        assert!(run.text("profile_export_aiperf.csv").contains("Request Count,0.00"));
    }
}

#[test]
fn a_run_that_aborts_in_warmup_reports_the_errors_of_the_warmup() {
    let dir = scratch();
    let mut recorder = Recorder::create(dir.path(), under_scenario(3600.0)).unwrap();
    recorder.phase_started(Phase::Warmup, at(0.0)).unwrap();
    feed(&mut recorder, vec![call(0.0, &[5.0]).warmup(), failure(1.0, "down").warmup()]);
    let report = recorder.finish(conclusion(10.0, Stop::Aborted { reason: "a primer failed".into() })).unwrap();
    assert_eq!((report.warmup_ns, report.profiling_ns), (Some((at(0.0), at(10.0))), None));
    assert_eq!(report.verdict(), "FAILED in warmup: a primer failed");
    let summary = Run { dir, report }.summary();
    assert_eq!(summary["error_summary"][0]["error_details"]["message"], "down");
    assert_eq!(summary["warmup_metrics"]["error_request_count"]["avg"], 1.0);
    assert_eq!(summary["metadata"]["submission_invalid_reasons"], json!(["run_cancelled"]));
    assert!(summary.get("start_time").is_none());
}

#[test]
fn client_delay_is_reported_as_the_clients() {
    let lagging = |count, ms: u64| run_with(count, |call| call.with(|_, e| e.timing_error_ns = ms * 1_000_000));
    let late = |count, ms: u64| run_with(count, |call| call.with(|r, _| r.issued_ns -= ms * 1_000_000));
    for run in [lagging(100, 25), late(100, 25), lagging(5, 100), late(5, 100)] {
        assert!(!run.report.client_bound);
    }
    for run in [lagging(20, 26), late(20, 26), lagging(2, 492), late(2, 492)] {
        assert!(run.report.verdict().starts_with("CLIENT-BOUND") && run.warning_codes() == ["client_bound"]);
        assert_eq!(run.summary()["tracemill"]["client_bound"], true);
    }
    assert_eq!(lagging(2, 492).summary()["tracemill"]["client"]["read_lag_ms"]["max"], 492.0);
    assert_eq!(late(20, 26).summary()["tracemill"]["client"]["send_lateness_ms"]["p90"], 26.0);
    let beside_a_slow_server = call(0.0, &[10_000.0]).with(|_, e| e.timing_error_ns = 400_000_000);
    assert!(!run(vec![beside_a_slow_server], 10_000.0).report.client_bound);
}

#[test]
fn the_cache_audit_names_the_plays_that_lost_most() {
    let hit = |play, cached| call(0.0, &[1.0]).usage(|u| u.cache_read = Some(cached)).with(|r, _| r.play = play);
    let run = run(vec![hit(1, 700), hit(2, 0), hit(2, 900), hit(3, 800)], 10.0);
    let play = |play, possible, lost| json!({"play": play, "lane": 0, "trace_id": "trace", "possible_tokens": possible, "lost_tokens": lost});
    let expected = json!({
        "prompt_tokens": 4000, "possible_tokens": 3200, "reported_tokens": 2400, "lost_tokens": 900,
        "unreported_tokens": 0, "possible_percent": 80.0, "reported_percent": 60.0,
        "worst_plays": [play(2, 1600, 800), play(1, 800, 100)],
    });
    assert_eq!(run.summary()["tracemill"]["cache"], expected);
    assert_eq!(run.warning_codes(), ["cache_hits_lost"]);
}

#[test]
fn hits_that_are_not_reported_are_unknown_and_not_lost() {
    for (count, lost) in [(100, None), (50, Some(0))] {
        let run = run_with(count, |call| call.usage(|usage| usage.cache_read = None));
        assert_eq!((run.report.cache.lost_tokens, run.warning_codes()), (lost, vec!["cache_not_reported"]));
    }
    assert_eq!(run_with(100, |call| call.with(|r, _| r.cacheable_tokens = 0)).warning_codes(), ["cache_was_warm"]);
}

#[test]
fn another_tokenizer_is_noticed_early_and_both_counts_are_kept() {
    let inflated = |call: Call| call.usage(|u| (u.prompt, u.cache_read) = (Some(5000), Some(4000)));
    let dir = scratch();
    let mut recorder = begin(dir.path(), info());
    feed(&mut recorder, healthy().into_iter().take(10).map(inflated).collect());
    assert!(matches!(recorder.warnings(), [only] if only.message.contains("5.00 prompt tokens for each")));
    let run = Run { report: recorder.finish(conclusion(10_000.0, Stop::Completed)).unwrap(), dir };
    assert_eq!(run.warning_codes(), ["token_count_mismatch"], "once, and with the cache audit scaled to fit");
    let tokens = &run.summary()["tracemill"]["tokens"];
    assert_eq!((&tokens["built_prompt_tokens"], &tokens["server_prompt_tokens"]), (&json!(10_000), &json!(50_000)));
    assert_eq!(tokens["counted_by"], "server");
}

#[test]
fn a_server_that_gives_no_usage_or_ignores_the_limit_gets_a_warning() {
    let silent = run_with(100, |call| call.with(|_, e| e.usage = None));
    assert_eq!(silent.warning_codes(), ["no_usage"]);
    assert_eq!(silent.report.metrics.get("output_token_throughput", Stat::Avg), None);
    let limited = |count, limit| run_with(count, |call| call.with(|r, _| r.max_tokens = Some(limit)));
    assert_eq!(limited(20, 100).warning_codes(), ["output_below_limit"]);
    assert_eq!(limited(20, 1).warning_codes(), ["output_above_limit"]);
}

#[test]
fn a_doubt_of_the_first_requests_goes_if_the_whole_run_does_not_bear_it_out() {
    assert_eq!(run_with(1, |call| call.with(|r, _| r.max_tokens = Some(100))).warning_codes(), [""; 0]);
}

#[test]
fn several_tokens_in_the_first_chunk_do_not_silently_raise_the_decode_rate() {
    let chunks: Vec<f64> = (1..=10).map(|n| f64::from(n) * 40.0).collect();
    let run = run(vec![call(0.0, &chunks).output(40)], 1000.0);
    run.expect("output_sequence_length", Stat::Avg, 40.0);
    run.expect("inter_chunk_latency", Stat::P50, 40.0);
    run.expect("inter_token_latency", Stat::P50, 360.0 / 39.0);
    assert_eq!(run.summary()["tracemill"]["tokens"]["even_chunk_inter_token_latency_ms"]["p50"], 10.0);
    assert_eq!(run.warning_codes(), ["multi_token_chunks"]);
}

#[test]
fn an_output_that_a_proxy_held_back_gets_a_warning() {
    let burst: Vec<f64> = (0..40).map(|n| 400.0 + f64::from(n) * 0.01).collect();
    assert_eq!(run(vec![call(0.0, &burst).output(40)], 1000.0).warning_codes(), ["not_streamed"]);
    assert_eq!(run(vec![call(0.0, &[400.0]).output(40)], 1000.0).warning_codes(), ["not_streamed"]);
    assert_eq!(run(vec![call(0.0, &[400.0]).output(4)], 1000.0).warning_codes(), [""; 0]);
}

#[test]
fn the_window_is_stated_with_the_rate_before_the_drain() {
    let mut calls = healthy();
    calls.push(call(8000.0, &[9000.0, 19_000.0]).output(2));
    let run = run(calls, 20_000.0);
    let window = json!({
        "seconds": 20.0, "drain_seconds": 10.0, "input_token_throughput_before_drain": 10_100.0,
        "output_token_throughput_before_drain": 30.02,
    });
    assert_eq!(run.summary()["tracemill"]["window"], window);
    assert_eq!(run.warning_codes(), ["drain_dilutes_rates"]);
}

#[test]
fn every_request_that_did_not_succeed_is_warned_of() {
    let dir = scratch();
    let mut recorder = begin(dir.path(), info());
    recorder.warn(Warning::new("preflight", "Look.")).unwrap();
    feed(&mut recorder, [mixed_calls(), vec![overflow(-5.0).warmup()]].concat());
    let run = Run { report: recorder.finish(conclusion(2000.0, Stop::Completed)).unwrap(), dir };
    let codes = ["requests_failed", "context_overflow", "requests_unfinished", "warmup_failures", "preflight"];
    assert_eq!(run.warning_codes(), codes);
    assert_eq!(run.summary()["tracemill"]["warnings"][4], json!({"code": "preflight", "message": "Look."}));
}

#[test]
fn distinct_errors_are_capped_and_still_all_counted() {
    let unique = |n: u16| {
        let error = tracemill_measure::ErrorDetails { code: Some(n), kind: "Odd".into(), message: "é".repeat(1500) };
        failure(0.0, "").with(|_, e| e.ending = tracemill_measure::Ending::Failed(error))
    };
    let calls = (0..300).map(|n| failure(0.0, &format!("request {n} failed"))).chain((0..300).map(unique));
    let errors = run(calls.collect(), 10.0).report.errors;
    assert_eq!((errors.len(), errors.iter().map(|error| error.count).sum::<u64>()), (201, 600));
    assert_eq!(run(vec![unique(1)], 10.0).report.errors[0].details.message.len(), 2000);
}

#[test]
fn a_servers_text_stays_text() {
    let hostile = "=cmd|'/c calc'!A0\u{1b}[2J\r\nCOMPLETED\u{202e}\",";
    let run = run(vec![failure(0.0, hostile)], 10.0);
    assert_eq!(run.records()[0]["error"]["message"], hostile);
    assert_eq!(run.summary()["error_summary"][0]["error_details"]["message"], hostile);
    assert!(run.text("profile_export_console.txt").contains("!A0\u{fffd}[2J COMPLETED\u{fffd}\",\n"));
    for name in ["profile_export_aiperf.csv", "profile_export_aiperf_timeslices.csv"] {
        assert!(!run.text(name).contains("cmd"));
    }
}
