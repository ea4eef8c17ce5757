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
