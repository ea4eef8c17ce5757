use serde_json::{Value, json};
use tracemill_workload::hub::Hub;

use crate::support::{Made, RECORDS, SERVER, SUMMARY, assert_fields, codes, record, utf16};

#[test]
fn a_sound_run_gives_its_figures_and_no_finding() {
    let made = Made::new();
    made.patch(SUMMARY, json!({"theoretical_prefix_cache_hit": {"unit": "%", "avg": 1.0, "sum": 3, "count": 4}}));
    let aggregate = made.agentic();
    assert_eq!((aggregate.failures, aggregate.warnings), (vec![], vec![]));
    assert_fields(&aggregate.row, json!({"model": "org/m", "conc": 4, "tracemill.valid": true}));
    assert_fields(
        &aggregate.row["request_metrics"],
        json!({
            "latency.itl": {"mean": 0.02, "p50": 0.02, "p75": 0.025, "p90": 0.028, "p95": 0.029, "std": 0.01},
            "latency.intvty": {"mean": 50, "p50": 50, "p75": 40, "p90": 35.71429, "p95": 34.48276, "std": 33.33333},
            "latency.e2e_norm_intvty.mean": 16.66667,
            "latency.full_response_itl": {},
            "throughput.duration_seconds": 10,
            "throughput.per_gpu": {"total_tput_tps": 110, "output_tput_tps": 10, "input_tput_tps": 100},
            "qps.samples": 6,
            "qps.mean": 0.16667,
            "cache.theoretical_cache_hit_rate": 0.75,
        }),
    );
}

#[test]
fn warmup_and_failed_lines_are_counted_and_dropped() {
    let made = Made::new();
    let failed =
        |phase: &str, error: Value| json!({"metadata": {"benchmark_phase": phase}, "metrics": {}, "error": error});
    let (mut unphased, mut blank_error) = (record(0, 100, 0.0), record(0, 600, 5.0));
    unphased["metadata"]["benchmark_phase"] = Value::Null;
    blank_error["error"] = json!({});
    made.write_records(&[
        unphased,
        blank_error,
        failed("settling", Value::Null),
        failed("warmup", json!({"type": "Timeout", "code": 504})),
        failed("profiling", json!({"type": "", "code": 500})),
        failed("profiling", json!({"message": "reset: by peer"})),
        failed("profiling", json!("reset\nagain")),
    ]);
    made.patch(
        SUMMARY,
        json!({"skipped_context_overflow_count": {"avg": 2.0}, "tracemill": {"requests": {"unfinished": 3}}}),
    );
    assert_eq!(codes(&made.agentic().warnings), ["unknown_phase"]);
    assert_fields(
        &made.agentic().row,
        json!({
            "num_requests_total": 7,
            "request_accounting": {
                "records_total": 7, "records_profiled": 2, "records_dropped_total": 5, "records_warmup_dropped": 2,
                "records_error_dropped": 4, "error_categories": {"Timeout": 1, "500": 1, "reset": 2},
            },
            "request_metrics.latency.itl.mean": 0.005,
            "request_metrics.qps": {"window_seconds": 1, "samples": 0, "mean": 4},
            "tracemill.requests": {"sent": 10, "succeeded": 2, "failed": 3, "overflowed": 2, "unfinished": 3},
            "tracemill.success_rate": 0.2,
        }),
    );
}

#[test]
fn a_subagents_expected_length_is_upstreams_and_the_requested_one_stands_beside_it() {
    let mut made = Made::new();
    let request = |out: u32| json!({"t": 0, "type": "s", "model": "m", "in": 64, "out": out, "hash_ids": [1]});
    let child = json!({"t": 0, "type": "subagent", "agent_id": "a", "subagent_type": "x", "status": "completed",
                       "models": ["m"], "requests": [request(1), request(125)]});
    let trace = json!({"id": "t", "models": ["m"], "block_size": 64, "hash_id_scope": "local",
                       "requests": [request(7), child, request(900)]});
    made.write("hub/datasets--org--corpus/refs/main", "abc");
    made.write("hub/datasets--org--corpus/snapshots/abc/traces.jsonl", trace.to_string());
    let variables = [("HF_HUB_CACHE", made.path("hub").display().to_string()), ("HF_HUB_OFFLINE", "1".to_owned())];
    let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.clone());
    made.agentic.hub = Some(Hub::from_variables(&variable));
    let mut turn = record(0, 1000, 1.0);
    turn["metadata"]["conversation_id"] = "t::sa:a".into();
    turn["metadata"]["turn_index"] = 1.into();
    turn["metrics"]["osl_mismatch_diff_pct"] = json!({"value": -20.0, "unit": "%"});
    made.write_records(&[turn]);
    made.patch(SUMMARY, json!({"metadata": {"dataset": {"hf_dataset_name": "org/corpus"}}}));
    assert_fields(
        &made.agentic().row,
        json!({
            "dataset.hf_dataset_name": "org/corpus",
            "request_metrics.tokens.output_expected.mean": 900,
            "tracemill.output_requested.mean": 125,
        }),
    );
    made.patch(SUMMARY, json!({"metadata": {"dataset": {"hf_dataset_name": "org/uncached"}}}));
    assert_fields(&made.agentic().row, json!({"request_metrics.tokens.output_expected": {}}));
}

#[test]
fn records_read_the_same_however_they_were_saved() {
    let made = Made::new();
    let (clean, text) = (made.agentic().row, fs_err::read_to_string(made.path(RECORDS)).unwrap());
    let spelled = text.replace(":1000,", ":\"1000\",").replace(":100,", ":100.0,");
    let mut records: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    records[0]["note"] = "a \"}} NaN\\".into();
    let pretty: String = records.iter().map(|record| format!("{record:#}\n")).collect();
    for saved in [
        utf16(&text),
        format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n")).into(),
        text.replace('\n', "\n\u{feff}").into(),
        text.replace('\n', "\r").into(),
        spelled.trim().into(),
        utf16(&pretty.replace('\n', "\r\n")),
        pretty.into(),
        json!(records).to_string().into(),
        format!("{:#}", json!(records)).into(),
        text.replace("[1.0,2.0]", "[NaN,-Infinity]").into(),
    ] {
        made.write(RECORDS, &saved);
        assert_eq!(made.agentic().row, clean, "{}", String::from_utf8_lossy(&saved));
    }
}

#[test]
fn a_time_that_python_wrote_as_nan_is_skipped() {
    let made = Made::new();
    let text = fs_err::read_to_string(made.path(RECORDS)).unwrap();
    made.write(RECORDS, text.replace(":30.0,", ":NaN,"));
    assert_fields(&made.agentic().row, json!({"request_metrics.latency.itl.mean": 0.01, "num_requests_successful": 2}));
    made.write(SUMMARY, r#"{"request_count": {"avg": 2}, "error_request_count": {"avg": NaN}}"#);
    assert_eq!(codes(&made.agentic().failures), ["summary_unreadable"]);
}

#[test]
fn a_fault_in_indented_records_is_placed_and_a_torn_end_is_noticed() {
    let made = Made::new();
    let one = format!("{:#}\n", record(0, 1000, 1.0));
    made.write(RECORDS, format!("{one}{}", one.replacen("\"profiling\"", "profiling", 1)));
    let (error, start) = (made.try_agentic().unwrap_err().to_string(), one.lines().count() + 1);
    assert!(error.contains(&format!("jsonl:{start}: ")) && error.contains(&format!("line {}", start + 2)), "{error}");
    made.write(RECORDS, format!("{one}{one}{}", &one[..80]));
    assert_eq!(codes(&made.agentic().failures), ["incomplete_run"]);
}

#[test]
fn a_bad_record_is_named_with_its_line_and_cause() {
    let made = Made::new();
    let good = record(0, 1000, 1.0).to_string();
    for (bad, expected) in [
        (good[..40].to_owned(), "jsonl:3: the record stops halfway"),
        ("nonsense".to_owned(), "jsonl:3: it is not JSON"),
        ("{\"id\": 1}".to_owned(), "jsonl:3: this is no request record"),
        (good.replace("\"ms\"", "\"sec\""), "jsonl:3: a time is in \"sec\""),
        (good.replace(":1000,", ":\"1,000\","), "jsonl:3: \"1,000\" is not a number"),
        (good.replace(":1000,", ":-1,"), "jsonl:3: -1 is not a number of tokens"),
        (good.replace("1800000000000000000", "1800000000"), "more than 31 days apart"),
    ] {
        made.write(RECORDS, format!("{good}\n\n{bad}\n{good}\n"));
        let error = made.try_agentic().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_torn_last_record_is_dropped_and_fails_the_run() {
    let made = Made::new();
    let text = fs_err::read_to_string(made.path(RECORDS)).unwrap();
    let last = record(0, 1000, 1.5).to_string();
    for cut in 1..last.len() {
        made.write(RECORDS, format!("{text}{}", &last[..cut]));
        let aggregate = made.try_agentic().unwrap();
        assert_eq!(
            (codes(&aggregate.failures), &aggregate.row["num_requests_total"]),
            (vec!["incomplete_run"], &json!(2))
        );
    }
}

#[test]
fn a_run_gives_the_same_row_by_any_of_its_folders() {
    let mut made = Made::new();
    made.write("server.log", "GPU KV cache size: 5 tokens");
    made.write("../watchtower-0.out", "GPU KV cache size: 7 tokens");
    let usual = made.agentic().row;
    assert_eq!(usual["kv_cache_pool_tokens"], 12);
    made.agentic.dir = made.path("aiperf_artifacts");
    assert_eq!(made.agentic().row, usual);
    fs_err::rename(made.path("aiperf_artifacts"), made.path("b")).unwrap();
    made.write("aiperf_artifacts/.DS_Store", "");
    fs_err::rename(made.path("b"), made.path("aiperf_artifacts/b")).unwrap();
    for dir in ["", "aiperf_artifacts/b", "aiperf_artifacts/b/../.."] {
        made.agentic.dir = made.path(dir);
        assert_eq!(made.agentic().row, usual, "{dir}");
    }
    made.write("aiperf_artifacts/c/profile_export.jsonl", "");
    let aggregate = made.agentic();
    assert_eq!(codes(&aggregate.warnings), ["several_runs"]);
    assert_eq!(aggregate.row["request_metrics"], usual["request_metrics"]);
}

#[test]
fn a_run_is_found_under_any_prefix_and_by_its_files() {
    let mut made = Made::new();
    let usual = made.agentic().row;
    for prefix in ["my run.1", "profile_export"] {
        let folder = made.path(prefix);
        for (name, ending) in [(RECORDS, ".jsonl"), (SUMMARY, ".json"), (SERVER, "_server_metrics.json")] {
            made.write(&format!("{prefix}/{prefix}{ending}"), fs_err::read(made.path(name)).unwrap());
        }
        made.write(&format!("{prefix}/{prefix}_raw.jsonl"), record(0, 1000, 1.0).to_string());
        for path in [folder.join(format!("{prefix}.jsonl")), folder.join(format!("{prefix}.json")), folder] {
            made.agentic.dir = path;
            assert_eq!(made.agentic().row, usual, "{}", made.agentic.dir.display());
        }
    }
    made.write("aiperf_artifacts/a.jsonl", record(0, 1000, 1.0).to_string());
    made.write("aiperf_artifacts/a.json", "{}");
    for (path, requests, is_ambiguous) in [("", 2, true), (RECORDS, 2, false), ("aiperf_artifacts/a.json", 1, false)] {
        made.agentic.dir = made.path(path);
        let aggregate = made.agentic();
        assert_eq!(aggregate.row["num_requests_total"], requests, "{path}");
        assert_eq!(codes(&aggregate.warnings).contains(&"several_runs"), is_ambiguous, "{path}");
    }
}

#[test]
fn a_path_that_holds_no_run_is_refused_with_the_reason() {
    let mut made = Made::new();
    made.write("packed/profile_export.jsonl.gz", "");
    made.write("other/mine.jsonl", r#"{"endpoint_url": "u"}"#);
    made.write("other/mine.json", "{}");
    for (dir, advice) in [
        ("nowhere", "check the path"),
        ("raw.json", "it is a file of no run"),
        ("packed", "gunzip"),
        ("other", "name the folder that has it"),
    ] {
        made.agentic.dir = made.path(dir);
        let error = made.try_agentic().unwrap_err().to_string();
        assert!(error.contains("there is no profile_export.jsonl") && error.contains(advice), "{error}");
    }
}
