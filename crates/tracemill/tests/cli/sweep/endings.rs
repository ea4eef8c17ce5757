//! Every point ends in one recorded state, whatever is killed.

use nix::sys::signal::Signal;

use super::rig::{LAUNCHER, MASTER, Rig, entry, finish, fixed, signal, wait_for};
use crate::support::read_json;

#[test]
fn the_catalog_of_init_passes_its_check_and_sweeps_into_the_store() {
    let rig = Rig::empty();
    rig.run("init", 0);
    rig.run("check", 0);
    assert!(rig.run("init", 2).stderr.contains("exists already"));
    rig.write("tracemill.toml", &rig.read("tracemill.toml").replace("duration=5", "duration=2"));
    let rows = rig.json("sweep full-sweep -o out --max-conc 4 -j 2", 0);
    for row in rows.as_array().unwrap() {
        assert!(
            (row["metrics"]["total_tput_tps"].as_f64().unwrap() / row["metrics"]["tput_per_gpu"].as_f64().unwrap()
                - 1.0)
                .abs()
                < 1e-6
        );
        assert!(row["metrics"]["tput_per_gpu"].as_f64().unwrap() > 0.0 && row["notes"][0] == "simulated", "{row}");
    }
    let name = "example_1024_128_fp8_sim_tp1-pp1-dcp1-pcp1-ep1-dpafalse_disagg-false_spec-none_conc4_h200-local";
    let row = read_json(rig.path(&format!("out/bmk_{name}/agg_{name}.json")));
    assert_eq!(row["tracemill"]["sweep"]["config_key"], "example-fp8-h200-sim");
    assert!(rig.path(&format!("out/server_logs_{name}/server.log")).exists());
    assert_eq!(read_json(rig.path("out/results_bmk/agg_bmk.json")).as_array().unwrap().len(), 2);
    assert_eq!(rig.json("results list", 0).as_array().unwrap().len(), 2);
    assert!(rig.read("out/summary.md").starts_with("## Sweep complete: 2 succeeded"));
    assert!(rig.sweep("", 2).stderr.contains("add --resume"));
    assert!(rig.sweep("--resume --max-conc 4 --seq-lens 8k1k", 2).stderr.contains("repeat the first selection"));
}

#[test]
fn failures_are_named_and_only_those_worth_it_are_retried() {
    let rig = Rig::new("1, 2, 3");
    rig.write("die-1", "torch.OutOfMemoryError: CUDA out of memory. @team ```");
    rig.write("die-2", "NCCL error");
    rig.write("bad-3", "");
    let ran = rig.sweep("--retries 1 -j 3", 1);
    assert_eq!(rig.states(), ["failed out_of_memory", "succeeded", "failed too_many_errors"]);
    assert_eq!(rig.points().iter().map(|point| point["tries"].as_u64().unwrap()).collect::<Vec<_>>(), [1, 2, 2]);
    assert!(ran.stderr.contains("error: owl_64_8_tp2_c1 failed: out of memory"), "{}", ran.stderr);
    assert!(rig.read("out/summary.md").contains("\n      torch.OutOfMemoryError"));
    assert!(rig.path(&format!("out/{}/result.json", rig.points()[2]["paths"][0].as_str().unwrap())).exists());
    assert_eq!(rig.json("results list", 0).as_array().unwrap().len(), 1);
}

#[test]
fn a_failed_canary_stops_all_and_fail_fast_only_its_scenario() {
    let master = entry("owl", "vllm", &fixed("2, 1")) + &entry("elk", "vllm", &fixed("3").replace("64", "32"));
    let rig = Rig::with(&master, LAUNCHER);
    rig.write("die-1", "");
    rig.sweep("--canary -j 3", 1);
    assert_eq!(rig.states(), ["skipped", "failed server_exited", "skipped"]);
    rig.write("die-1", "");
    rig.write("stall-2", "");
    rig.sweep("--resume --fail-fast -j 3", 1);
    assert_eq!(rig.states(), ["cancelled", "failed server_exited", "succeeded"]);
}

#[test]
fn a_killed_server_and_a_killed_job_fail_their_points_and_resume_runs_only_those() {
    let rig = Rig::new("1, 2, 3");
    ["stall-2", "stall-3"].iter().for_each(|name| rig.write(name, ""));
    let sweep = rig.spawn("");
    signal(rig.under_load(2).server, Signal::SIGKILL);
    let orphan = rig.under_load(3);
    signal(orphan.worker, Signal::SIGKILL);
    finish(sweep, 1);
    assert_eq!(rig.states(), ["succeeded", "failed server_exited", "failed job_died"]);
    assert!(!orphan.is_listening());

    ["stall-2", "stall-3"].iter().for_each(|name| rig.remove(name));
    rig.sweep("--resume", 0);
    assert_eq!(rig.started(), [1, 2, 3, 2, 3]);
    assert_eq!(rig.json("results list --all", 0).as_array().unwrap().len(), 3);
}

#[test]
fn a_resumed_sweep_reattaches_and_reuses_a_point_until_its_image_changes() {
    let rig = Rig::new("1");
    let gate = "echo >waiting; while [ -e hold ]; do sleep 0.05; done\n";
    rig.write("server.sh", &(gate.to_owned() + &rig.read("server.sh")));
    rig.write("hold", "");
    let mut first = rig.spawn("");
    wait_for("the server", || rig.path("waiting").exists() && rig.points()[0]["reason"].is_string());
    assert!(rig.sweep("--resume", 2).stderr.contains("still running"));
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(rig.run("sweep status out", 0).stdout.contains("1 running"));

    let second = rig.spawn("--resume");
    rig.remove("hold");
    finish(second, 0);
    rig.sweep("--resume", 0);
    assert_eq!(rig.started(), [1]);
    rig.write(MASTER, &rig.read(MASTER).replace("engine:v1", "engine:v2"));
    rig.sweep("--resume", 0);
    assert_eq!(rig.started(), [1, 1]);
    let stored = rig.json("results list --all", 0);
    assert!(stored.as_array().unwrap().len() == 1 && stored[0]["image"] == "acme/engine:v2", "{stored}");
}

#[test]
fn ctrl_c_leaves_no_server() {
    let rig = Rig::new("1, 2");
    rig.write("stall-1", "");
    let sweep = rig.spawn("");
    let start = rig.under_load(1);
    signal(sweep.id().cast_signed(), Signal::SIGINT);
    finish(sweep, 130);
    assert_eq!(rig.states(), ["cancelled", "cancelled"]);
    assert!(!start.is_listening());
}

#[test]
fn every_wait_has_a_bound() {
    for (limit, command, state) in [
        ("ready-seconds = 1", r#"["sleep", "600"]"#, "failed not_ready"),
        ("time-limit-seconds = 1", r#"["sleep", "600"]"#, "failed time_limit"),
        ("retries = 3", r#"["no-such-server"]"#, "failed cannot_start"),
    ] {
        let rig = Rig::with(
            &entry("owl", "vllm", &fixed("1")),
            &format!("[sweep]\n{limit}\n[[sweep.launcher]]\ncommand = {command}"),
        );
        rig.sweep("--no-ingest", 1);
        assert_eq!((rig.states(), &rig.points()[0]["tries"]), (vec![state.to_owned()], &1.into()));
    }
}

#[test]
fn a_ledger_of_version_1_opens_and_a_newer_one_is_refused() {
    let rig = Rig::new("1");
    let ledger = r#"{"version": 1, "id": "s", "started_at": "2026-01-01T00:00:00Z", "unofficial": false, "points": [{
        "name": "p", "config_key": "k", "hardware": "h200", "concurrency": 4, "is_eval": false, "digest": "0",
        "state": "failed", "cause": "node_lost", "reason": "r", "log": null, "excerpt": [], "tries": 2,
        "attempt": ".jobs/p/try-2", "paths": []}]}"#;
    rig.write("out/ledger.json", ledger);
    assert!(rig.run("sweep status out", 0).stdout.contains("p      failed  2      r"));
    rig.write("out/ledger.json", &ledger.replace("\"version\": 1", "\"version\": 2"));
    assert!(rig.sweep("--resume", 2).stderr.contains("upgrade"));
}
