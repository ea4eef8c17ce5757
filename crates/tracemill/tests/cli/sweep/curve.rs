//! Sweeps of a server that is already up.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;
use tracemill_sim::{Config, Counting, Log, Pace, Server, Timing};

use super::mock;
use super::rig::Rig;

pub(super) fn fast_server() -> Config {
    Config {
        timing: Timing::Fixed(Pace::default()),
        counting: Counting::Estimate { bytes_per_token: 4.0 },
        ..Config::default()
    }
}

pub(super) const SHORT_REPLAY: &str = "--tokenizer builtin --input-file small.jsonl --benchmark-duration 60 --request-count 6 \
    --warmup-requests-per-lane 1 --ignore-trace-delays";

pub(super) fn write_traces(rig: &Rig) {
    rig.run("traces synth -n 4 -o big.jsonl", 0);
    rig.run("traces shrink big.jsonl --max-context 1024 --block-size 16 --time-scale 0.001 -o small.jsonl", 0);
}

#[test]
fn points_that_share_a_server_share_no_prompt() {
    let rig = Rig::empty();
    let log = Log { path: rig.path("requests"), headers: false, bodies: true };
    let server =
        Server::start(Config { log: Some(log), api_key: Some("secret-key".to_owned()), ..fast_server() }).unwrap();
    let line = format!(
        "sweep --tokenizer builtin --url {} --num-prompts 3 --concurrency=1,2 --no-preflight --isl 32 --osl 4 \
         --num-warmups 0 --gpus 2 --api-key secret-key -o out",
        server.url()
    );
    let rows = rig.json(&line, 0);
    server.stop();
    let rate = |name: &str| rows[1]["metrics"][name].as_f64().unwrap();
    assert!((rate("total_tput_tps") / rate("tput_per_gpu") - 2.0).abs() < 1e-6);
    let requests = rig.read("requests");
    let prompts = requests
        .lines()
        .filter_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["body"]["prompt"].as_str()?.to_owned()));
    assert_eq!(prompts.collect::<std::collections::HashSet<_>>().len(), 6);
    assert!(
        !rig.read("out/.jobs/32_4/try-1/job.json").contains("secret-key")
            && rig.path("out/.jobs/32_4/try-1/job.json").exists()
    );
}

#[test]
fn a_replay_is_reused_until_its_corpus_changes() {
    let (rig, server) = (Rig::empty(), Server::start(fast_server()).unwrap());
    write_traces(&rig);
    let line = format!("sweep --url {} --concurrency 2 {SHORT_REPLAY} --idle-seconds 0 -o out", server.url());
    assert!(rig.json(&line, 0)[0]["metrics"]["total_tput_tps"].as_f64().unwrap() > 0.0);
    assert_eq!(rig.json(&format!("{line} --resume"), 0)[0]["tries"], 1);
    rig.write("small.jsonl", &(rig.read("small.jsonl") + "\n"));
    assert_eq!(rig.json(&format!("{line} --resume"), 0)[0]["tries"], 2);
}

#[test]
fn a_stray_file_among_the_traces_costs_no_point_but_a_lost_summary_does() {
    let (rig, server) = (Rig::empty(), Server::start(fast_server()).unwrap());
    write_traces(&rig);
    rig.write("traces/a.jsonl", &rig.read("small.jsonl"));
    let replay = SHORT_REPLAY.replace("small.jsonl", "traces");
    let line = format!("sweep --url {} --concurrency 2 {replay} --idle-seconds 0 -o out --no-ingest", server.url());
    rig.run(&line, 0);
    ["traces/.DS_Store", "traces/notes.txt"].into_iter().for_each(|stray| rig.write(stray, "x"));
    assert_eq!(rig.json(&format!("{line} --resume"), 0)[0]["tries"], 1);
    rig.remove("out/agentic/conc_2/aiperf_artifacts/profile_export_aiperf.json");
    assert_eq!(rig.json(&format!("{line} --resume"), 0)[0]["tries"], 2);
}

fn short_curve(server: &Server, flags: &str) -> String {
    let load = "--isl 32 --osl 4 --num-prompts 2 --num-warmups 0 --tokenizer builtin --no-preflight --idle-seconds 0";
    format!("sweep --url {} {load} {flags}", server.url())
}

#[test]
fn a_resume_continues_only_the_sweep_of_its_own_server_and_labels() {
    let (rig, [first, second]) = (Rig::empty(), [(); 2].map(|()| Server::start(fast_server()).unwrap()));
    rig.run(&short_curve(&first, "--concurrency 1 --hardware h100"), 0);
    assert!(rig.run(&short_curve(&second, "--concurrency 1 --resume"), 2).stderr.contains("the same URL"));
    rig.run(&short_curve(&first, "--concurrency 1 --hardware h200"), 0);
    rig.run(&short_curve(&second, "--concurrency 1 --hardware b200"), 0);
    rig.run(&short_curve(&first, "--concurrency 1,2 --hardware h100 --resume"), 0);
    assert_eq!(rig.stored("--all", "hardware"), ["b200", "h100", "h100", "h200"]);
}

#[test]
fn a_resume_keeps_or_corrects_labels_and_changes_no_published_point_unofficially() {
    let (rig, server) = (Rig::empty(), Server::start(fast_server()).unwrap());
    let sweep = |flags: &str, status| {
        rig.run(&short_curve(&server, &format!("--concurrency 1 -o out --db out/own.db {flags}")), status)
    };
    sweep("--hardware h100 --framework vllm", 0);
    sweep("--resume --hardware h200 --gpus 8", 0);
    sweep("--resume", 0);
    rig.run("results ingest out", 0);
    for db in ["--db out/own.db", ""] {
        let labels = ["hardware", "framework", "gpus"].map(|label| rig.stored(&format!("--all {db}"), label));
        assert_eq!(serde_json::json!(labels).to_string(), r#"[["h200"],["vllm"],[8]]"#);
        assert!(!rig.run(&format!("results runs --reliability {db}"), 0).stdout.contains("h100"));
    }
    assert!(sweep("--resume --unofficial", 2).stderr.contains("promote --undo"));
    assert_eq!(rig.tries(), [1]);

    let point = rig.stored("", "id").remove(0);
    rig.run(&format!("results purge {} --reason noisy --db out/own.db", point.as_str().unwrap()), 0);
    rig.remove("out/32_4/conc_1/result.json");
    assert!(sweep("--resume", 0).stderr.contains("stay purged"));
    assert_eq!(rig.tries(), [2]);
}

#[test]
fn a_busy_server_gets_no_load() {
    static POSTS: AtomicU32 = AtomicU32::new(0);
    let url = mock::serve(|body| {
        POSTS.fetch_add(u32::from(!body.is_empty()), Ordering::SeqCst);
        "vllm:num_requests_running 3\n".to_owned()
    });
    let rig = Rig::empty();
    rig.run(&format!("sweep --url {url} --concurrency 1 --isl 8 --osl 8 --idle-seconds 1 -o out"), 1);
    assert_eq!((rig.states(), POSTS.load(Ordering::SeqCst)), (vec!["failed not_idle".to_owned()], 0));
}

#[test]
fn slips_are_refused_before_anything_runs() {
    let rig = Rig::empty();
    for (flags, message) in [
        ("--concurrency 1,2 --tokeniser x", "unexpected argument '--tokeniser'"),
        ("--concurrency 1,2 --cache-bust None", "cache entries"),
        ("--concurrency 1,1", "given twice"),
        ("--concurrency 1 --input-file absent", "absent"),
        ("--tokenizer x", "give --url and --concurrency"),
    ] {
        let ran = rig.run(&format!("sweep --url 127.0.0.1:9 --dry-run {flags}"), 2);
        assert!(ran.stderr.contains(message), "{}", ran.stderr);
    }
}
