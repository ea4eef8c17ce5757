//! InferenceX's scripts, as stand-ins that leave their files where the real ones do.

use tracemill_sim::Server;

use super::curve::fast_server;
use super::evals::LONG;
use super::rig::{Rig, entry, fixed};
use crate::support::read_json;

const SCRIPT: &str = "benchmarks/single_node/fixed_seq_len/owl_fp8_h200.sh";

#[test]
fn a_script_gets_its_environment_and_an_old_result_does_not_count() {
    let (rig, server) = (Rig::with(&entry("owl", "vllm", &fixed("2")), ""), Server::start(fast_server()).unwrap());
    let load = format!(
        "set -u; source \"$(dirname $0)/../../benchmark_lib.sh\"; echo port $PORT >server.log; \
         \"$TRACEMILL\" bench --url {} --tokenizer builtin --max-concurrency $CONC --random-input-len $ISL \
         --random-output-len $OSL --num-prompts $TP --result-filename $RESULT_FILENAME.json",
        server.url()
    );
    rig.write(SCRIPT, &load);
    rig.write("benchmarks/benchmark_lib.sh", "");
    rig.write("server.log", "older");
    rig.sweep("", 0);
    assert!(rig.read("out/.jobs/owl_64_8_tp2_c2/try-1/conc_2/server.log").starts_with("port "));
    let row = &read_json(rig.path("out/results_bmk/agg_bmk.json"))[0];
    assert_eq!((&row["conc"], &row["isl"], &row["tp"]), (&2.into(), &64.into(), &2.into()));

    rig.write("benchmarks/benchmark_lib.sh", "# changed");
    rig.sweep("--resume", 0);
    assert_eq!((rig.tries(), rig.read("server.log")), (vec![2], "older".to_owned()));

    let files = rig.points()[0]["paths"][0].as_str().unwrap().to_owned();
    rig.write(&format!("{}.json", files.trim_start_matches("fixed_")), &rig.read(&format!("out/{files}/result.json")));
    rig.write(SCRIPT, "true");
    rig.sweep("--resume", 1);
    assert_eq!(rig.states(), ["failed no_result"]);
    assert!(!rig.path("out/results_bmk/agg_bmk.json").exists());
}

#[test]
fn evals_that_run_at_once_keep_their_own_scores() {
    let rig = Rig::with(&entry("owl", "vllm", &LONG.replace("[16]", "[91, 97]")), "[sweep.eval]\nlimit = 7");
    // Each waits until the other has left its results, under the same name.
    let script = r#"mkdir -p "$EVAL_RESULT_DIR" && rm -r "$EVAL_RESULT_DIR"
echo "{\"lm_eval_version\": \"0\", \"n-samples\": {\"gsm8k\": {\"effective\": $EVAL_LIMIT}},
    \"results\": {\"gsm8k\": {\"exact_match,strict-match\": 0.$CONC}}}" >results_2026.json
touch configs/$CONC
for _ in $(seq 2000); do [ -e configs/91 -a -e configs/97 ] && break; sleep 0.05; done"#;
    rig.write(SCRIPT, script);
    rig.sweep("--all-evals -j 2", 0);
    let rows = read_json(rig.path("out/eval_results_all/agg_eval_all.json"));
    assert_eq!([&rows[0]["score"], &rows[1]["score"], &rows[1]["n_eff"]], [0.91, 0.97, 7.0]);
    assert!(!rig.path("results_2026.json").exists());
}

#[test]
fn the_named_result_wins_over_a_warmups_and_may_hold_a_nan() {
    let (rig, server) = (Rig::with(&entry("owl", "vllm", &fixed("2")), ""), Server::start(fast_server()).unwrap());
    let script = format!(
        r#"load() {{ "$TRACEMILL" bench --url {} --tokenizer builtin --max-concurrency $CONC --random-input-len $ISL \
    --random-output-len $OSL --num-prompts $1 --result-filename $2; }}
load 6 whole; sed '1s/{{/{{"odd": NaN, /' whole >$RESULT_FILENAME.json; rm whole
load 2 cold.json; cp cold.json warm.json"#,
        server.url()
    );
    rig.write(SCRIPT, &script);
    rig.sweep("", 0);
    let files = rig.points()[0]["paths"][0].as_str().unwrap().to_owned();
    assert!(rig.read(&format!("out/{files}/result.json")).contains("NaN"));
}

#[test]
fn a_low_score_is_kept_although_its_script_fails() {
    let rig = Rig::with(&entry("owl", "vllm", LONG), "");
    let script = r#"echo '{"lm_eval_version": "0", "n-samples": {"gsm8k": {"effective": 7}}, "results": {"gsm8k":
    {"exact_match,strict-match": 0.5, "exact_match_stderr,strict-match": NaN}}}' >results_2026.json; exit 1"#;
    rig.write(SCRIPT, script);
    rig.sweep("--all-evals", 1);
    assert_eq!(
        (rig.states(), rig.stored("--evals", "score")),
        (vec!["failed below_threshold".to_owned()], vec![0.5.into()])
    );
}
