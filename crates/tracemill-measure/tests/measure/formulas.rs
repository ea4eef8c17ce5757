//! Each formula, on timings whose figures can be worked out by hand.

use serde_json::json;
use tracemill_measure::Stat::*;
use tracemill_measure::{ClientCounts, Recorder, RunInfo, Stop, Usage, check_goodput_tag};

use crate::support::*;

#[test]
fn a_record_has_every_metric_of_its_request() {
    let usage = Usage {
        prompt: Some(1000),
        completion: Some(11),
        total: Some(1011),
        reasoning: Some(4),
        cache_read: Some(800),
        cache_write: Some(150),
        cache_miss: Some(200),
    };
    let call = call(100.0, &[300.0, 320.0, 320.0, 500.0]).with(|request, e| {
        (request.max_tokens, e.usage) = (Some(10), Some(usage));
        (e.connecting_ns, e.upload_start_ns, e.upload_end_ns) = (2_000_000, Some(at(102.0)), Some(at(110.0)));
        (e.first_body_ns, e.first_output_ns) = (Some(at(150.0)), Some(at(320.0)));
        (e.last_event_ns, e.end_ns) = (Some(at(540.0)), at(550.0));
        (e.sent_bytes, e.received_bytes, e.writes, e.reads) = (4096, 512, 2, 5);
    });
    let record = run(vec![call], 1000.0).records().remove(0);
    let expected = json!({
        "time_to_first_token": 200.0, "time_to_first_output_token": 220.0, "time_to_second_token": 20.0,
        "request_latency": 400.0, "decode_duration": 200.0, "full_decode_duration": 250.0,
        "inter_token_latency": 20.0, "full_response_inter_token_latency": 25.0,
        "inter_chunk_latency": [20.0, 0.0, 180.0],
        "output_token_throughput_per_user": 50.0, "full_response_output_token_throughput_per_user": 40.0,
        "e2e_output_token_throughput": 27.5, "prefill_throughput_per_user": 5000.0, "osl_mismatch_diff_pct": 10.0,
        "input_sequence_length": 1000, "output_sequence_length": 11, "output_token_count": 7,
        "reasoning_token_count": 4, "usage_prompt_tokens": 1000, "usage_completion_tokens": 11,
        "usage_total_tokens": 1011, "usage_reasoning_tokens": 4, "usage_prompt_cache_read_tokens": 800,
        "usage_prompt_cache_write_tokens": 150, "usage_prompt_cache_miss_tokens": 200,
        "http_req_blocked": 0.0, "http_req_dns_lookup": 0.0, "http_req_connecting": 2.0,
        "http_req_connection_overhead": 2.0, "http_req_sending": 8.0, "http_req_waiting": 40.0,
        "http_req_receiving": 400.0, "http_req_duration": 448.0, "http_req_total": 450.0, "http_req_data_sent": 4.0,
        "http_req_data_received": 0.5, "http_req_chunks_sent": 2, "http_req_chunks_received": 5,
        "http_req_connection_reused": 0,
    });
    let metrics = record["metrics"].as_object().unwrap();
    assert_eq!(
        metrics.iter().map(|(tag, metric)| (tag, metric["value"].clone())).collect::<serde_json::Value>(),
        expected
    );
    assert_eq!(record["metadata"]["request_end_ns"], at(540.0));
}

#[test]
fn records_name_their_place_and_their_error() {
    let records = run(mixed_calls(), 2000.0).records();
    assert_eq!(records.len(), 4, "an overflow and an unfinished request have no line");
    assert_eq!(records[0]["metadata"]["benchmark_phase"], "warmup");
    assert!(records[0]["metadata"].get("phase_index").is_none());
    let id = |number: u128| uuid::Uuid::from_u128(number).to_string();
    let subagent = json!({
        "session_num": 2, "x_request_id": id(1), "x_correlation_id": id(3), "conversation_id": "trace::sa:\"é\"",
        "turn_index": 0, "source_trace_id": "trace", "source_outer_idx": 0, "source_inner_idx": 4,
        "source_kind": "weka_subagent", "credit_issued_ns": at(300.0), "request_start_ns": at(300.0),
        "request_ack_ns": at(309.0), "request_end_ns": at(380.0), "worker_id": "worker_7",
        "record_processor_id": "tracemill", "benchmark_phase": "profiling", "phase_index": 0, "profiling_index": 0,
        "phase_name": "profiling", "phase_kind": "profiling", "was_cancelled": false, "context_overflow_skip": false,
        "agent_depth": 1, "parent_correlation_id": id(2), "root_correlation_id": id(2),
    });
    assert_eq!(records[2]["metadata"], subagent);
    assert_eq!(records[3]["metrics"], json!({}));
    assert_eq!(records[3]["error"], json!({"code": 500, "type": "Internal Server Error", "message": "no\n"}));
    assert_eq!(records[3]["metadata"]["request_end_ns"], at(1200.0), "an error status ends where it starts");
}

#[test]
fn what_was_never_observed_is_absent_and_not_zero() {
    let reasoning_only = call(0.0, &[50.0, 60.0]).output(50).usage(|u| u.reasoning = Some(50));
    let calls = vec![
        reasoning_only.with(|_, e| e.first_output_ns = None),
        call(100.0, &[150.0]),
        call(200.0, &[250.0, 260.0]).with(|_, e| e.usage = None),
        call(300.0, &[300.0, 300.0]),
    ];
    let absent: [&[&str]; 4] = [
        &["time_to_first_output_token", "output_token_count"],
        &["time_to_second_token", "inter_chunk_latency", "inter_token_latency", "output_token_throughput_per_user"],
        &["input_sequence_length", "output_sequence_length", "inter_token_latency", "osl_mismatch_diff_pct"],
        &["prefill_throughput_per_user", "e2e_output_token_throughput", "output_token_throughput_per_user"],
    ];
    let run = run(calls, 1000.0);
    for (record, absent) in run.records().iter().zip(absent) {
        assert!(record["metrics"]["time_to_first_token"]["value"].is_number());
        assert!(absent.iter().all(|tag| record["metrics"].get(tag).is_none()), "{record}");
    }
    assert_eq!(run.records()[0]["metrics"]["output_sequence_length"]["value"], 50);
    assert!(!run.text(RECORDS).contains("null"));
}

#[test]
fn a_response_that_is_not_streamed_has_no_token_times() {
    let info = RunInfo { input_config: json!({"endpoint": {"streaming": false}}), ..info() };
    let run = run_as(info, vec![call(0.0, &[500.0]).output(50)], conclusion(1000.0, Stop::Completed));
    run.expect("request_latency", Avg, 500.0);
    run.expect("output_token_throughput", Avg, 50.0);
    for tag in ["time_to_first_token", "inter_token_latency", "decode_duration"] {
        assert_eq!(run.report.metrics.get(tag, Avg), None, "{tag}");
    }
}

#[test]
fn distributions_interpolate_and_rates_divide_by_the_whole_phase() {
    let calls = [10.0, 20.0, 30.0, 40.0, 100.0].map(|ttft| call(1000.0, &[1000.0 + ttft, 1200.0]).output(20));
    let run = run(calls.into(), 4000.0);
    let ttft = [(Avg, 40.0), (P1, 10.4), (P25, 20.0), (P50, 30.0), (P90, 76.0), (P99, 97.6), (Min, 10.0), (Max, 100.0)];
    for (stat, value) in ttft.into_iter().chain([(Std, 1000_f64.sqrt()), (Count, 5.0), (Sum, 200.0)]) {
        run.expect("time_to_first_token", stat, value);
    }
    for (tag, value) in [
        ("request_count", 5.0),
        ("request_throughput", 1.25),
        ("total_isl", 5000.0),
        ("total_osl", 100.0),
        ("total_usage_prompt_cache_read_tokens", 4000.0),
        ("input_token_throughput", 1250.0),
        ("output_token_throughput", 25.0),
        ("total_token_throughput", 1275.0),
        ("benchmark_duration", 0.2),
        ("overall_usage_prompt_cache_read_pct", 80.0),
        ("osl_mismatch_count", 0.0),
    ] {
        run.expect(tag, Avg, value);
    }
    let summary = run.summary();
    assert_eq!(summary["theoretical_prefix_cache_hit"], json!({"unit": "%", "avg": 75.0, "count": 80, "sum": 60.0}));
    for tag in ["error_request_count", "completed_request_count", "adj_request_latency", "goodput", "warmup_metrics"] {
        assert!(summary.get(tag).is_none(), "{tag}");
    }
}

#[test]
fn errors_stay_out_of_the_latencies_and_count_in_the_adjusted_ones() {
    let mut calls: Vec<_> = (1..=4).map(|n| call(0.0, &[f64::from(n) * 10.0])).collect();
    let broken_stream = failure(0.0, "b").usage(|u| (u.prompt, u.completion) = (Some(700), Some(3))).with(|r, e| {
        (r.issued_ns, e.chunks_ns, e.last_event_ns) = (at(-6.0), vec![at(1.0), at(2.0)], Some(at(500.0)));
    });
    calls.extend([failure(0.0, "a"), broken_stream, overflow(0.0), overflow(1.0)]);
    let run = run(calls, 1000.0);
    run.expect("time_to_first_token", Min, 10.0);
    run.expect("effective_latency", Max, 506.0);
    run.expect("effective_latency", Count, 6.0);
    let summary = run.summary();
    // Six values put the median at 2.5 and p10 at 0.5, both of which round to the even rank.
    let adjusted = json!({
        "unit": "ms", "p1": 10.0, "p5": 10.0, "p10": 10.0, "p25": 20.0, "p50": 30.0, "min": 10.0, "count": 6,
    });
    assert_eq!(summary["adj_time_to_first_token"], adjusted);
    for (tag, value) in [
        ("total_osl", 4.0),
        ("error_request_count", 2.0),
        ("completed_request_count", 6.0),
        ("request_error_rate", 100.0 * 2.0 / 6.0),
        ("error_isl", 700.0),
        ("total_error_isl", 700.0),
        ("credit_to_start_latency", 1.0),
        ("context_overflow_count", 2.0),
        ("skipped_context_overflow_count", 2.0),
    ] {
        assert_eq!(summary[tag]["avg"], value, "{tag}");
    }
    assert!(summary.get("inter_chunk_latency").is_none());
    let csv = run.text("profile_export_aiperf.csv");
    assert!(csv.starts_with("Metric,avg,min,max,sum,p1,p5,p10,p25,p50,p75,p90,p95,p99,std\r\n"));
    for row in [
        "\r\nTime to First Token (error-adjusted) (ms),,10.00,,,10.00,10.00,10.00,20.00,30.00,,,,,\r\n",
        "\r\n\r\nMetric,Value\r\nBenchmark Duration (sec),0.04\r\n",
        "\r\nContext Overflow Count,0.00\r\n",
        "\r\nSkipped Context Overflow Count,2.00\r\n",
    ] {
        assert!(csv.contains(row), "{row:?} in {csv}");
    }
}

#[test]
fn an_output_misses_its_limit_by_five_percent_or_fifty_tokens() {
    for (limit, tokens, misses) in
        [(100, 95, 0.0), (100, 94, 1.0), (100, 106, 1.0), (4000, 3950, 0.0), (4000, 3949, 1.0)]
    {
        let call = call(0.0, &[1.0]).output(tokens).with(|request, _| request.max_tokens = Some(limit));
        run(vec![call], 10.0).expect("osl_mismatch_count", Avg, misses);
    }
}

#[test]
fn client_counts_replace_the_servers_and_the_difference_is_reported() {
    let counted = |prompt| {
        let call = call(0.0, &[10.0, 48.0]).output(21).usage(|usage| usage.reasoning = Some(5));
        call.with(|_, e| e.client_counts = Some(ClientCounts { prompt, output: 15, reasoning: 5 }))
    };
    let run = run(vec![counted(800), counted(1000)], 1000.0);
    run.expect("total_isl", Avg, 1800.0);
    run.expect("total_usage_prompt_tokens", Avg, 2000.0);
    run.expect("inter_token_latency", Avg, 2.0);
    run.expect("usage_prompt_tokens_diff_pct", Max, 25.0);
    run.expect("usage_completion_tokens_diff_pct", Avg, 5.0);
    run.expect("usage_reasoning_tokens_diff_pct", Avg, 0.0);
    run.expect("usage_discrepancy_count", Avg, 1.0);
    assert_eq!(run.summary()["tracemill"]["tokens"]["counted_by"], "client");
}

#[test]
fn goodput_limits_are_inclusive_ceilings_and_floors() {
    let goodput = vec![("time_to_first_token".into(), 100.0), ("output_token_throughput_per_user".into(), 50.0)];
    let chunks: [&[f64]; 5] = [&[100.0, 120.0], &[50.0, 55.0], &[101.0, 102.0], &[10.0, 31.0], &[10.0]];
    let calls = chunks.iter().map(|chunks| call(0.0, chunks)).chain([failure(0.0, "")]).collect();
    let run = run_as(RunInfo { goodput, ..info() }, calls, conclusion(4000.0, Stop::Completed));
    run.expect("good_request_count", Avg, 2.0);
    run.expect("goodput", Avg, 0.5);
    run.expect("good_request_fraction", Avg, 2.0 / 6.0);
    assert_eq!(check_goodput_tag("inter_token_latency"), Ok(()));
    assert!(check_goodput_tag("request_throughput").unwrap_err().contains("`request_throughput`"));
}

#[test]
fn each_phase_is_summarised_on_its_own() {
    let run = run(mixed_calls(), 2000.0);
    let summary = run.summary();
    assert_eq!(summary["warmup_metrics"]["request_throughput"]["avg"], 1.0);
    assert_eq!(summary["request_throughput"]["avg"], 1.0);
    assert_eq!(summary["request_count"]["avg"], 2.0);
    assert_eq!(run.report.warmup_ns, Some((at(-1000.0), T0)));
    let counts = json!({"sent": 5, "succeeded": 2, "failed": 1, "overflowed": 1, "unfinished": 1, "resent": 1});
    assert_eq!(summary["tracemill"]["requests"], counts);
    let offset = jiff::tz::Offset::from_seconds(summary["tracemill"]["utc_offset_seconds"].as_i64().unwrap() as i32);
    let end = offset.unwrap().to_timestamp(summary["end_time"].as_str().unwrap().parse().unwrap()).unwrap();
    assert_eq!(end.as_nanosecond(), i128::from(at(2000.0)));
}

#[test]
fn progress_follows_the_current_phase() {
    let dir = scratch();
    let mut recorder = Recorder::create(dir.path(), info()).unwrap();
    assert_eq!(recorder.progress(), Default::default());
    feed(&mut recorder, vec![call(-500.0, &[-400.0]).warmup()]);
    assert_eq!((recorder.progress().succeeded, recorder.progress().itl_p50_ms), (1, None));
    feed(&mut recorder, mixed_calls().split_off(1));
    let progress = recorder.progress();
    assert_eq!((progress.succeeded, progress.failed, progress.overflowed), (2, 1, 1));
    assert_eq!((progress.input_tokens, progress.output_tokens, progress.cache_read_share), (2000, 5, Some(0.8)));
    assert_eq!((progress.ttft_p50_ms, progress.itl_p50_ms), (Some(75.0), Some(17.5)));
}
