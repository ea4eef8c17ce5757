//! The gate on scores, with a stand-in for lm-eval, and the measuring of acceptance lengths.

use std::sync::atomic::{AtomicU32, Ordering};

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
    >"$2/owl/results_2026-01-01T00-00-00.json""#,
    );
    rig
}

fn scores(strict: f64, flexible: f64) -> String {
    format!(r#""exact_match,strict-match": {strict}, "exact_match,flexible-extract": {flexible}"#)
}

#[test]
fn every_score_must_reach_the_threshold_and_none_is_a_failure() {
    let rig = with_lm_eval(Rig::empty());
    let cases = [
        (scores(0.9, 0.95), "", 0, "passed"),
        (scores(0.95, 0.89), "", 1, "gsm8k has em_flexible 0.8900, below 0.9"),
        (scores(0.92, 0.95), "--model-prefix qwen3.5", 1, "below 0.94"),
        (scores(0.5, 0.5), "--threshold 0.5", 0, "passed"),
        (String::new(), "", 1, "no score"),
        (String::new(), "--program absent", 2, "pip install"),
    ];
    for (index, (scores, flags, status, message)) in cases.iter().enumerate() {
        rig.write("scores", scores);
        let ran = rig.run(&format!("eval --url 127.0.0.1:9 --model owl -o e{index} {flags}"), *status);
        assert!((ran.stdout + &ran.stderr).contains(message), "{index}: {}", ran.stderr);
    }
    assert!(rig.read("arguments").contains(
        "max_tokens=12288,temperature=0,top_p=1 --model_args model=owl,base_url=http://127.0.0.1:9/v1/chat/completions,"
    ));
    assert!(rig.run("eval --url 127.0.0.1:9 --model owl -o e0", 2).stderr.contains("not empty"));
    assert_eq!(rig.json("results ingest e0", 0)["evals"]["added"], 1);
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
}

#[test]
fn the_acceptance_length_is_the_change_in_the_counters() {
    static ASKED: AtomicU32 = AtomicU32::new(0);
    let url = mock::serve(|body| {
        let asked = ASKED.fetch_add(u32::from(body.contains("\"seed\":1")), Ordering::SeqCst);
        let drafts = ["0", "1"]
            .map(|engine| format!("vllm:spec_decode_num_drafts_total{{engine=\"{engine}\"}} {}\n", 900 + 50 * asked));
        format!("{}vllm:spec_decode_num_accepted_tokens_total {}\n", drafts.concat(), 7 + 149 * asked)
    });
    let rig = Rig::empty();
    rig.write("prompts", "\u{feff}{\"prompt\": \"a\"}\r\n\r\n{\"turns\": [\"b\"], \"category\": \"coding\"}\r\n{\"prompt\": \"c\", \"category\": \"math\"}");
    rig.write("golden.yaml", "# Ours.\nowl:\n  thinking_on: {4: 3}\n");
    let line = format!("acceptance --url {url} --model acme/Owl --prompts prompts -o golden.yaml --draft-length 3");
    assert_eq!(rig.json(&format!("{line} --extra-body {{\"seed\":1}}"), 0)["drafts"], 200.0);
    assert_eq!(rig.read("golden.yaml"), "# Ours.\nowl:\n  thinking_on:\n    3: 2.49\n    4: 3.0\n");
    assert!(rig.run(&line, 1).stderr.contains("drafted nothing"));
    rig.run(&format!("{} --extra-body {{\"seed\":1}}", line.replace("golden", "new")), 0);
    assert_eq!(rig.read("new.yaml"), "owl:\n  thinking_on:\n    3: 2.49\n");
}
