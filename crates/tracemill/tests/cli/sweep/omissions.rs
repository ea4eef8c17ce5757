//! A sweep says what it would hide before it spends anything.

use serde_json::json;
use tracemill_sim::Server;

use super::curve::fast_server;
use super::rig::{MASTER, Rig};

fn warnings(rig: &Rig, line: &str) -> Vec<String> {
    let stderr = rig.run(line, 0).stderr;
    stderr.lines().filter_map(|line| Some(line.split_once("can hide ")?.1.split(';').next()?.to_owned())).collect()
}

#[test]
fn a_part_of_a_catalogs_curve_names_the_rest() {
    let rig = Rig::new("1, 2, 4");
    let dry_run = |flags: &str| warnings(&rig, &format!("sweep full-sweep --dry-run {flags}"));
    assert!(dry_run("").is_empty() && !rig.path("tracemill.db").exists());

    let row = |hw: &str, spec: &str, tp: u32, conc: u32| {
        json!({
            "hw": hw, "infmax_model_prefix": "owl", "framework": "vllm", "precision": "fp8", "spec_decoding": spec,
            "isl": 64, "osl": 8, "tp": tp, "conc": conc, "tput_per_gpu": 1.0,
        })
    };
    let own = [1, 2, 4].map(|conc| row("h200", "none", 2, conc));
    rig.write(
        "rows.json",
        &json!([&own[..], &[row("b200", "none", 2, 8), row("h200", "mtp", 2, 8)]].concat()).to_string(),
    );
    rig.run("results ingest rows.json", 0);
    assert!(dry_run("").is_empty());

    rig.edit(MASTER, "1, 2, 4", "2");
    assert_eq!(dry_run(""), ["2 published points of owl 64_8 h200 vllm fp8, at conc 1, 4"]);
    assert!(dry_run("--unofficial").is_empty() && dry_run("--no-ingest").is_empty());

    rig.write("rows.json", &json!([row("h200", "none", 2, 2), row("h200", "none", 4, 2)]).to_string());
    rig.run("results ingest rows.json", 0);
    assert_eq!(dry_run(""), ["1 published point of owl 64_8 h200 vllm fp8, at conc 2"]);
}

#[test]
fn a_second_sweep_of_a_server_hides_what_it_said_it_would() {
    let (rig, server) = (Rig::empty(), Server::start(fast_server()).unwrap());
    let flags = "--tokenizer builtin --num-prompts 2 --num-warmups 0 --no-preflight --isl 32 --osl 4 --idle-seconds 0";
    let sweep = |own: &str| warnings(&rig, &format!("sweep --url {} {flags} {own}", server.url()));
    assert!(sweep("--concurrency 1,2").is_empty());
    assert!(sweep("--concurrency 2 --dry-run --hardware b200").is_empty());
    assert!(sweep("--concurrency 2 --dry-run --model another").is_empty());
    let warned = sweep("--concurrency 2");
    assert!(
        warned.len() == 1 && warned[0].starts_with("1 published point") && warned[0].ends_with("conc 1"),
        "{warned:?}"
    );
    assert_eq!(rig.stored("", "conc"), [2]);
}
