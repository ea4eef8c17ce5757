//! The gate on scores, with stand-ins for lm-eval and the SWE-bench tools.

use serde_json::json;

use super::mock;
use super::rig::{LAUNCHER, Rig, entry};
use crate::support::read_json;

pub(super) const LONG: &str = "fixed-seq-len: [{isl: 8192, osl: 1024, search-space: [{tp: 2, conc-list: [16]}]}]";

/// It writes the file `scores` as the scores of gsm8k.
fn with_lm_eval(rig: Rig) -> Rig {
    rig.program(
        "lm_eval",
        r#"echo "$@" >arguments
while [ "$1" != --output_path ]; do shift; done
mkdir -p "$2/owl"
echo "{\"lm_eval_version\": \"0\", \"n-samples\": {\"gsm8k\": {\"effective\": 100}}, \"results\": {\"gsm8k\": {$(cat scores)}}}" \
    >"$2/owl/results_$$.json""#,
    );
    rig
}

fn scores(strict: f64, flexible: f64) -> String {
    format!(r#""exact_match,strict-match": {strict}, "exact_match,flexible-extract": {flexible}"#)
}

#[test]
fn every_score_must_reach_the_threshold_and_none_is_a_failure() {
    let (rig, url) = (with_lm_eval(Rig::empty()), mock::serve(|_| String::new()));
    let cases = [
        (scores(0.9, 0.95), "", 0, "passed"),
        (scores(0.95, 0.89), "", 1, "gsm8k has exact_match,flexible-extract 0.8900, below 0.9"),
        (scores(0.92, 0.95), "--model-prefix qwen3.5", 1, "below 0.94"),
        (scores(0.5, 0.5), "--threshold 0.5", 0, "passed"),
        (scores(0.9, 0.9) + r#", "exact_match,vote": 0.8"#, "", 1, "exact_match,vote 0.8000"),
        (scores(0.9, 0.9).replacen("0.9", "null", 1), "", 1, "no score"),
        (String::new(), "", 1, "no score"),
        (String::new(), "--program absent", 2, "pip install"),
    ];
    for (index, (scores, flags, status, message)) in cases.iter().enumerate() {
        rig.write("scores", scores);
        let ran = rig.run(&format!("eval --url {url} --model owl -o e{index} {flags}"), *status);
        assert!((ran.stdout + &ran.stderr).contains(message), "{index}: {}", ran.stderr);
    }
    assert!(rig.read("arguments").contains(&format!(
        "max_tokens=12288,temperature=0,top_p=1 --model_args model=owl,base_url={url}/v1/chat/completions,"
    )));
    assert!(rig.run(&format!("eval --url {url} --model owl -o e0"), 2).stderr.contains("not empty"));
    assert_eq!(rig.json("results ingest e0", 0)["evals"]["added"], 1);

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("eval --url {} --model owl", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    assert!(rig.run(&line, 1).stderr.contains("the server does not answer"));
}

#[test]
fn a_sweep_gates_on_the_catalogs_threshold_and_keeps_the_low_score() {
    let rig = with_lm_eval(Rig::with(&entry("owl", "vllm", LONG), LAUNCHER));
    rig.write("utils/evals/thresholds.yaml", "default: {gsm8k: 0.5}\nmodels: {owl: {gsm8k: 0.97}}\n");
    rig.write("scores", &scores(0.96, 0.98));
    rig.sweep("--evals-only --retries 2", 1);
    assert_eq!((rig.states(), rig.started()), (vec!["failed below_threshold".to_owned()], vec![16]));
    let rows = read_json(rig.path("out/eval_results_all/agg_eval_all.json"));
    assert_eq!((&rows[0]["score"], &rows[0]["tp"], &rows[0]["conc"]), (&0.96.into(), &2.into(), &16.into()));
    let stored = rig.json("results list --evals", 0);
    assert!(stored.as_array().unwrap().len() == 1 && stored[0]["passed"] == false, "{stored}");

    let row = rows[0].as_object().unwrap();
    let upstreams = "is_multinode model_prefix model hw framework precision spec_decoding isl osl conc tp ep dp_attention \
        prefill_tp prefill_ep prefill_num_workers prefill_dp_attention decode_tp decode_ep decode_num_workers \
        decode_dp_attention task em_strict em_strict_se em_flexible em_flexible_se n_eff source score score_name score_se";
    assert_eq!(upstreams.split(' ').find(|name| !row.contains_key(*name)), None);

    rig.write("scores", &scores(0.98, 0.98));
    rig.sweep("--evals-only --resume", 0);
    assert_eq!(rig.stored("--evals --all", "score"), [0.98]);
}

/// The agent has one instance for each word of `outcomes`, and the harness resolves those that are `good`.
fn with_swebench(rig: Rig) -> Rig {
    rig.program(
        "mini-extra",
        r#"echo "$@" >arguments
for word; do case $word in --output=*) out=${word#*=} ;; esac; done
n=0 all=
for outcome in $(cat outcomes); do
    n=$((n + 1)) patch= info='"exit_status": "LimitsExceeded"'
    case $outcome in
        good | bad | unpulled | misfit) patch=diff info='"exit_status": "Submitted"' ;;
        refused) info='"exit_status": "APIConnectionError", "exception_str": "refused"' ;;
    esac
    mkdir -p "$out/$outcome-$n"
    [ $outcome = unstarted ] || echo "{\"info\": {$info}}" >"$out/$outcome-$n/$outcome-$n.traj.json"
    all="$all${all:+,}\"$outcome-$n\": {\"model_name_or_path\": \"openai/owl\", \"model_patch\": \"$patch\"}"
    echo "{$all}" >"$out/preds.json"
done"#,
    );
    rig.program(
        "python3",
        r#"[ "$1" = -c ] && exit
[ "$2 $7 $8" = 'swebench.harness.run_evaluation --predictions_path agent/preds.json' ] || exit 2
echo "${10}" >>../../run-ids
for id in $(grep -o 'misfit-[0-9]*' "$8"); do
    mkdir -p "logs/run_evaluation/${10}/openai__owl/$id"
    echo '>>>>> Patch Apply Failed:' >"logs/run_evaluation/${10}/openai__owl/$id/run_instance.log"
done
echo "{\"total_instances\": 300, \"completed_instances\": $(grep -o diff "$8" | wc -l),
    \"error_ids\": [$(grep -oE '"(unpulled|misfit)-[0-9]*"' "$8" | paste -s -d , -)],
    \"resolved_ids\": [$(grep -o '"good-[0-9]*"' "$8" | paste -s -d , -)]}" >"openai__owl.${10}.json""#,
    );
    rig
}

#[test]
fn swebench_scores_the_instances_asked_and_a_broken_sandbox_is_no_score() {
    let (rig, url) = (with_swebench(Rig::empty()), mock::serve(|_| String::new()));
    rig.program("bare-python", "exit 1");
    let cases = [
        ("good good good bad none", "--limit 5", 0, "passed   0.6000  0.2191"),
        ("good bad bad bad", "", 1, "swebench_lite has exact_match,resolved 0.2500, below 0.5"),
        ("none none", "", 1, "0.0000, below 0.5"),
        ("good good unstarted", "", 1, "broke on 1 of 3 instances: the sandbox of unstarted-3 did not start"),
        ("good refused", "", 1, "refused-2 ended with APIConnectionError"),
        ("good good unpulled", "", 1, "could not run the tests"),
        ("good good misfit", "", 0, "passed   0.6667"),
        ("", "", 1, "no prediction"),
        ("good", "--program absent", 2, "pip install mini-swe-agent swebench"),
        ("good", "--python bare-python", 2, "pip install mini-swe-agent swebench"),
    ];
    for (index, (outcomes, flags, status, message)) in cases.iter().enumerate() {
        rig.write("outcomes", outcomes);
        let line = format!("eval --task swebench --url {url}/v1 --model owl -o e{index} {flags}");
        let ran = rig.run(&line, *status);
        assert!([&ran.stdout, &ran.stderr].iter().any(|text| text.contains(message)), "{index}: {ran:?}");
    }
    assert!(rig.read("arguments").contains(&format!("api_base={url}/v1 --model=openai/owl")));
    let ids = rig.read("run-ids");
    assert_eq!(ids.lines().collect::<std::collections::BTreeSet<_>>().len(), 4, "their containers must not clash");
}

#[test]
fn swebench_is_a_sweeps_eval_and_a_missing_tool_starts_no_server() {
    let agentic = "agentic-coding: [{search-space: [{tp: 1, kv-offloading: none, conc-list: [2]}]}]";
    let settings = "[sweep.eval]\nagentic-task = 'swebench'\nswebench.program = 'bin/mini-extra'";
    let rig = Rig::with(&entry("owl", "vllm", agentic), &format!("{settings}\n{LAUNCHER}"));
    assert!(rig.sweep("--evals-only", 1).stderr.contains("pip install mini-swe-agent"));
    assert!(rig.states() == ["failed cannot_start"] && rig.started().is_empty());

    let rig = with_swebench(rig);
    rig.write("outcomes", "good bad good good");
    assert!(!rig.sweep("--evals-only --resume", 0).stderr.contains("warning"));
    let row = &read_json(rig.path("out/eval_results_all/agg_eval_all.json"))[0];
    assert_eq!([&row["score"], &row["em_strict"], &row["n_eff"]], [0.75, 0.75, 4.0]);
    assert_eq!(
        [rig.stored("--evals", "task"), rig.stored("--evals", "samples")],
        [[json!("swebench_lite")], [json!(4)]]
    );
}
