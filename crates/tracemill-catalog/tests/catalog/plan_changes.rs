//! Plans of what a change's changelog entries ask for.

use serde_json::{Value, json};
use tracemill_catalog::ChangeOptions;

use crate::support::*;

const FIXED: &str = "owl-fp8-h200-vllm";
const AGENTIC: &str = "owl-fp8-h200-vllm-agentic";
const APPEND_ONLY: &str = "  append-only: true\n";

/// The concurrencies of each bucket that has rows.
fn buckets(repo: &Repo, options: ChangeOptions) -> Value {
    let plan = repo.plan_changes(options).expect("the change plans");
    let nested = ["single_node", "multi_node"].into_iter().flat_map(|name| {
        plan[name].as_object().expect("an object").iter().map(move |(bucket, rows)| (format!("{name}.{bucket}"), rows))
    });
    let evals = ["evals", "agentic_evals", "multinode_evals", "multinode_agentic_evals"]
        .map(|name| (name.to_owned(), &plan[name]));
    let filled =
        nested.chain(evals).filter_map(|(name, rows)| Some((name, rows.as_array().filter(|rows| !rows.is_empty())?)));
    filled.map(|(name, rows)| (name, rows.iter().map(|row| row["conc"].clone()).collect::<Value>())).collect()
}

#[test]
fn keys_are_planned_once_into_their_buckets() {
    let repo = Repo::sample();
    repo.log(AGENTIC, "  scenario-type: [agentic-coding]\n");
    repo.log("'*'", "");
    let expected = json!({
        "single_node.agentic": [1, 2, 8], "single_node.1k1k": [4, 8, 2], "single_node.8k1k": [4, 8, 16, 32, 48],
        "multi_node.agentic": [[8], [16], [32]], "multi_node.8k1k": [[4, 64, 16]],
        "evals": [32, 48], "agentic_evals": [8], "multinode_evals": [[4, 64, 16]], "multinode_agentic_evals": [[32]],
    });
    assert_eq!(buckets(&repo, ChangeOptions::default()), expected);

    let trim = ChangeOptions { trim: true, ..ChangeOptions::default() };
    let trimmed = buckets(&repo, trim);
    assert_eq!((&trimmed["single_node.agentic"], &trimmed["multi_node.8k1k"]), (&json!([1, 8]), &json!([[4]])));
    assert_eq!(
        (&trimmed["multi_node.agentic"], &trimmed["evals"]),
        (&expected["multi_node.agentic"], &expected["evals"])
    );
    assert!(repo.open().plan_changes("HEAD", None, trim).unwrap().warnings[0].message.contains("trimming keeps"));
}

#[test]
fn the_fingerprint_is_the_hash_of_the_row() {
    let repo = Repo::sample();
    repo.replace(MASTER, "acme/Owl-70B", "acme/Öwl");
    repo.log(FIXED, "");
    let plan = repo.plan_changes(ChangeOptions::default()).unwrap();
    // From Python's hashlib and json.dumps(row, sort_keys=True, separators=(",", ":")).
    assert_eq!(
        plan["single_node"]["1k1k"][1]["recipe-fingerprint"],
        "de54a14c74645feb2cadfbecd730397ba985c5ed619c34a77d146d5ac8118604"
    );
    assert_eq!(
        (&plan["single_node"]["1k1k"][1]["eval-only"], plan["evals"][0].get("recipe-fingerprint")),
        (&json!(false), None)
    );
}

#[test]
fn eval_fields_and_flags_choose_what_runs() {
    let all_evals = ChangeOptions { all_evals: true, ..ChangeOptions::default() };
    let evals_only = ChangeOptions { evals_only: true, ..ChangeOptions::default() };
    let cases = [
        ("  evals-only: true\n", ChangeOptions::default(), json!({"multinode_evals": [[4, 64, 16]]})),
        ("  all-evals: true\n", ChangeOptions::default(), json!({"multinode_evals": [[4, 16, 64]]})),
        ("  eval-min-prefill-ep: 17\n", ChangeOptions::default(), json!({"multi_node.8k1k": [[4, 64, 16]]})),
        ("", all_evals, json!({"multi_node.8k1k": [[4, 64, 16]], "multinode_evals": [[4, 16, 64]]})),
        ("  eval-min-prefill-ep: 16\n", evals_only, json!({"multinode_evals": [[4, 64, 16]]})),
        ("  retired: true\n", ChangeOptions::default(), json!({})),
    ];
    for (fields, options, expected) in cases {
        let repo = Repo::sample();
        repo.log("elk-*", fields);
        assert_eq!(buckets(&repo, options), expected, "{fields}");
    }
    let repo = Repo::sample();
    repo.log(FIXED, "  evals-only: true\n");
    repo.log(FIXED, "  all-evals: true\n");
    assert_eq!(buckets(&repo, ChangeOptions::default()), json!({"evals": [4, 8, 16, 32, 48]}));
}

#[test]
fn planning_does_not_need_a_tidy_changelog() {
    let repo = Repo::sample();
    repo.replace(LOG, "\"Add Owl\"", "\"never closed");
    repo.commit();
    let entry = "- description: [Tuned]\n  config-keys: [elk-*]\n  pr-link: TODO\n";
    repo.write(LOG, format!("\u{feff}{}", repo.read(LOG).replace("\n\n", &format!("\n{entry}")).replace('\n', "\r\n")));
    assert_eq!(buckets(&repo, ChangeOptions::default())["multi_node.8k1k"], json!([[4, 64, 16]]));
}

#[test]
fn a_change_must_add_entries_and_remove_nothing() {
    let repo = Repo::sample();
    let plan = || repo.plan_changes(ChangeOptions::default());
    assert_refused(plan(), "no new entry");
    repo.log("owl-fp8-h200-vlm", "");
    assert_refused(plan(), "did you mean `owl-fp8-h200-vllm`");
    repo.replace(LOG, "  description: [Tuned]\n", "");
    assert_refused(plan(), "perf-changelog.yaml:13");
    repo.replace(LOG, "Add Owl", "Add Owls");
    assert_refused(plan(), "removes or edits");
    assert_refused(
        repo.open().plan_changes("HEAD", Some("nowhere"), ChangeOptions::default()),
        "no revision `nowhere`",
    );
}

#[test]
fn an_append_only_sweep_has_only_the_new_points() {
    let repo = Repo::sample();
    repo.replace(MASTER, "[4, 8]", "[4, 8, 16, 16]");
    repo.replace(MASTER, "      - { tp: 8, ep: 8,", "      - { tp: 2, conc-list: [1] }\n      - { tp: 8, ep: 8,");
    repo.replace(MASTER, "[4, 64, 16]", "[2, 4, 64, 16, 128]");
    repo.log("owl-fp8-h200-vllm, elk-*", APPEND_ONLY);
    let expected = json!({"single_node.1k1k": [16], "single_node.8k1k": [1], "multi_node.8k1k": [[2, 128]]});
    assert_eq!(buckets(&repo, ChangeOptions::default()), expected);
    assert_refused(repo.plan_changes(ChangeOptions { all_evals: true, ..ChangeOptions::default() }), "has no evals");
    repo.log(AGENTIC, "");
    assert_refused(repo.plan_changes(ChangeOptions::default()), "only some");
}

#[test]
fn an_append_only_change_may_do_nothing_else() {
    let cases = [
        ("conc-list: [1, 2]", "conc-list: [1, 2]", "adds no point"),
        ("conc-list: [1, 2]", "conc-list: [1, 4]", "removes published points: TP8 at 2"),
        ("conc-list: [2]", "conc-list: [2, 4]", "affects `fixed-seq-len`"),
        ("agentic:\n  image: acme/vllm:v1", "agentic:\n  image: acme/vllm:v2", "affects `fixed-seq-len`"),
        ("conc-end: 48", "conc-end: 64", "edits this key without naming it"),
        ("elk-fp4-h200-dynamo-sglang:", "elk-renamed:", "adds this key"),
        (
            "    fixed-seq-len:\n    - { isl: 1024, osl: 1024, search-space: [{ tp: 2, conc-list: [2] }] }\n",
            "",
            "removes a scenario type",
        ),
    ];
    for (old, new, words) in cases {
        let repo = Repo::sample();
        repo.replace(MASTER, old, new);
        repo.log(AGENTIC, &format!("{APPEND_ONLY}  scenario-type: [agentic-coding]\n"));
        assert_refused(repo.plan_changes(ChangeOptions::default()), words);
        assert!(
            repo.check_change()
                .iter()
                .any(|finding| finding.rule == "changelog-plan" && finding.fault.message.contains(words))
        );
    }
    let repo = Repo::sample();
    repo.replace(
        MASTER,
        "      - { tp: 8, ep: 8,",
        "      - { tp: 8, spec-decoding: mtp, conc-list: [1] }\n      - { tp: 8, ep: 8,",
    );
    repo.log(FIXED, APPEND_ONLY);
    assert_refused(repo.plan_changes(ChangeOptions::default()), "starts a new series");
}
