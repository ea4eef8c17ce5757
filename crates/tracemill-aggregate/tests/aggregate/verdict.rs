use serde_json::{Value, json};

use crate::support::{Made, RECORDS, SERVER, SUMMARY, assert_fields, codes, record};

#[test]
fn the_validators_rules_decide_and_the_row_is_made_all_the_same() {
    let avg = |count: f64| json!({"avg": count});
    for (members, expected) in [
        (json!({"request_count": avg(9.0), "error_request_count": avg(1.0)}), vec![]),
        (json!({"request_count": avg(8.0), "error_request_count": avg(1.0)}), vec!["error_rate"]),
        (json!({"error_request_count": avg(1.0), "completed_request_count": avg(10.0)}), vec![]),
        (json!({"completed_request_count": avg(0.0)}), vec!["no_success"]),
        (json!({"request_count": null, "error_request_count": avg(5.0)}), vec!["no_success"]),
        (json!({"error_request_count": avg(-1.0)}), vec!["summary_unreadable"]),
        (json!({"request_count": {"avg": "many"}}), vec!["summary_unreadable"]),
        (json!({"was_cancelled": true}), vec!["incomplete_run"]),
        (json!({"tracemill": {"succeeded": false, "verdict": "stalled"}}), vec!["run_failed"]),
    ] {
        let made = Made::new();
        made.patch(SUMMARY, members.clone());
        let aggregate = made.agentic();
        assert_eq!(codes(&aggregate.failures), expected, "{members}");
        assert_fields(&aggregate.row, json!({"tracemill.valid": expected.is_empty(), "num_requests_successful": 2}));
    }
}

#[test]
fn a_run_without_a_usable_summary_or_any_record_fails() {
    let made = Made::new();
    made.write(RECORDS, "");
    let aggregate = made.agentic();
    assert_eq!(codes(&aggregate.failures), ["records_mismatch"]);
    assert_fields(&aggregate.row, json!({"request_metrics.throughput": {}, "request_metrics.qps": {}}));
    made.write(SUMMARY, "[]");
    assert_eq!(codes(&made.agentic().failures), ["summary_unreadable", "incomplete_run"]);
    fs_err::remove_file(made.path(SUMMARY)).unwrap();
    assert_eq!(codes(&made.agentic().failures), ["summary_unreadable", "incomplete_run"]);
}

#[test]
fn a_required_metric_must_be_there() {
    let mut made = Made::new();
    for (prefix, expected) in [("vllm:", vec![]), ("sglang:", vec!["required_metric_missing"])] {
        made.agentic.required_metric_prefix = Some(prefix.to_owned());
        assert_eq!(codes(&made.agentic().failures), expected);
    }
}

#[test]
fn a_simulated_client_bound_or_incomplete_run_says_so_to_every_reader() {
    let block = json!({"tracemill": {
        "simulated": true, "client_bound": true, "incomplete": true, "stop_reason": "too many errors",
        "intervals": {"x": [1, 2]},
        "warnings": [{"code": "client_bound", "message": "own words"}, {"code": "other", "message": "kept"}],
    }});
    let made = Made::new();
    made.patch(SUMMARY, block.clone());
    made.patch("raw.json", block);
    for aggregate in [made.agentic(), made.fixed()] {
        assert_eq!(codes(&aggregate.warnings), ["other", "simulated", "client_bound"]);
        assert_eq!(codes(&aggregate.failures), ["incomplete_run"]);
        assert_fields(
            &aggregate.row["tracemill"],
            json!({
                "simulated": true, "client_bound": true, "incomplete": true, "valid": false, "intervals.x": [1, 2],
            }),
        );
        let upstreams: Vec<_> =
            aggregate.row["warnings"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        assert!(
            matches!(upstreams[..], [a, "own words", c] if a.contains("simulated") && c.contains("too many errors"))
        );
    }
}

#[test]
fn the_harnesss_runs_are_doubted_by_what_they_leave_behind() {
    let mut made = Made::new();
    made.agentic.concurrency = Some(8);
    made.patch(SERVER, json!({"metrics": {"tracemill:simulated": {}, "vllm:x": {}}}));
    made.patch(
        SUMMARY,
        json!({
            "credit_to_start_latency": {"p99": 1300.0},
            "metadata": {"submission_valid": false, "submission_invalid_reasons": ["context_overflow_rate_exceeded"]},
        }),
    );
    let mut uncounted = record(0, 1000, 1.0);
    uncounted["metrics"]["output_sequence_length"] = Value::Null;
    made.write_records(&[uncounted]);
    let expected =
        ["records_mismatch", "scenario_invalid", "client_lag", "usage_missing", "label_mismatch", "simulated"];
    assert_eq!(codes(&made.agentic().warnings), expected);
}

#[test]
fn a_concurrency_that_nobody_states_is_not_taken_for_zero_in_silence() {
    let made = Made::new();
    made.patch(SUMMARY, json!({"input_config": null}));
    assert_eq!(codes(&made.agentic().warnings), ["concurrency_unknown"]);
}
