use serde_json::json;
use tracemill_aggregate::fixed;

use crate::support::{Made, assert_fields, codes, utf16};

#[test]
fn times_become_seconds_and_a_zero_has_no_inverse() {
    let made = Made::new();
    made.patch("raw.json", json!({"std_tpot_ms": 0.0, "p99_ttft_ms": "1500", "params": "a note", "mean_itl_ms": null}));
    let aggregate = made.fixed();
    assert_eq!((aggregate.failures, aggregate.warnings), (vec![], vec![]));
    assert_fields(
        &aggregate.row,
        json!({
            "conc": 1, "model": "org/m", "isl": 1024, "mean_tpot": 0.02, "mean_intvty": 50.0, "std_tpot": 0.0, "p99_ttft": 1.5,
            "power_valid": 0,
        }),
    );
    assert_eq!((aggregate.row.get("std_intvty"), aggregate.row.get("params")), (None, None));
}

#[test]
fn a_detailed_result_gives_the_true_spread_of_interactivity() {
    let made = Made::new();
    let details = json!({"std_tpot_ms": 125.0, "output_lens": [3, 5, 0], "itls": [[0.5, 0.5], [0.25, 0.75], []]});
    made.patch("raw.json", details);
    assert_fields(&made.fixed().row, json!({"std_intvty": 8.0, "tracemill.std_intvty": 1.0}));
}

#[test]
fn failed_and_mislabelled_runs_are_found() {
    for (members, failures, warnings) in [
        (
            json!({"num_prompts": 20, "completed": 19, "total_input_tokens": 19_000, "total_output_tokens": 1900}),
            vec![],
            vec![],
        ),
        (json!({"num_prompts": 3}), vec!["error_rate"], vec![]),
        (json!({"completed": 0}), vec!["no_success"], vec![]),
        (json!({"completed": "n/a"}), vec![], vec!["counts_missing"]),
        (json!({"total_output_tokens": 0}), vec![], vec!["usage_missing"]),
        (json!({"total_input_tokens": 16_000}), vec![], vec!["label_mismatch"]),
        (json!({"total_input_tokens": 0}), vec![], vec!["label_mismatch"]),
        (json!({"total_output_tokens": 40}), vec![], vec!["label_mismatch"]),
        (json!({"max_concurrency": 64}), vec![], vec!["too_few_prompts"]),
        (json!({"max_concurrency": 0}), vec![], vec!["no_concurrency_limit"]),
        (json!({"max_concurrency": null}), vec![], vec!["no_concurrency_limit"]),
    ] {
        let made = Made::new();
        made.patch("raw.json", members.clone());
        let aggregate = made.fixed();
        assert_eq!((codes(&aggregate.failures), codes(&aggregate.warnings)), (failures, warnings), "{members}");
    }
}

#[test]
fn another_kind_of_file_is_refused() {
    let made = Made::new();
    made.patch("raw.json", json!({"output_throughput": "fast"}));
    assert!(fixed(&made.fixed).unwrap_err().to_string().contains("output_throughput is \"fast\""));
    let cases: [(&[u8], &str); _] = [
        (b"{}", "num_prompts is missing"),
        (b"[1]", "tracemill bench"),
        (b"{\"a\": NaN,\n}", "trailing comma at line 2"),
        (b"{}\n{}", "more follows the JSON value, at line 2"),
        (b"{\"model_id\": \"caf\xe9\"}", "is not UTF-8"),
        (b"{\0}\0", "UTF-16 without a byte-order mark"),
    ];
    for (content, expected) in cases {
        made.write("raw.json", content);
        let error = fixed(&made.fixed).unwrap_err().to_string();
        assert!(error.contains("raw.json") && error.contains(expected), "{error}");
    }
}

#[test]
fn a_result_reads_the_same_however_it_was_saved() {
    let made = Made::new();
    let (clean, pretty) = (made.fixed().row, format!("{:#}", made.read("raw.json")));
    let by_python = pretty.replacen('{', r#"{"burstiness": Infinity, "std_itl_ms": NaN, "note": "\\\"NaN","#, 1);
    for saved in [utf16(&pretty.replace('\n', "\r\n")), pretty.replace(": 4,", ": 4.0,").into(), utf16(&by_python)] {
        made.write("raw.json", saved);
        assert_eq!(made.fixed().row, clean);
    }
}
