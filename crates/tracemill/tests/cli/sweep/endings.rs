//! Every point ends in one recorded state, whatever is killed.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::rig::{LAUNCHER, Rig, entry, finish, fixed, item, multi_node, signal, wait_for};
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
    assert_eq!(rig.tries(), [1, 2, 2]);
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
fn a_process_that_leaves_its_servers_group_is_ended_too() {
    let rig = Rig::new("1");
    rig.write("stray-1", "");
    rig.sweep("--no-ingest", 0);
    assert!(kill(Pid::from_raw(rig.read("stray").trim().parse().unwrap()), None).is_err());
}

#[test]
fn the_points_after_one_that_kills_a_shared_server_get_another() {
    let master = multi_node(&format!("fixed-seq-len: [{{isl: 64, osl: 8, {}}}]", item("3, 1, 2", "")));
    let rig = Rig::with(&master.replace("mtp", "none"), &format!("[sweep]\nidle-seconds = 0\n{LAUNCHER}"));
    rig.write("stall-3", "");
    let sweep = rig.spawn("");
    let job = format!("out/.jobs/{}/try-1/conc_3/client.log", {
        wait_for("the ledger", || rig.path("out/ledger.json").exists());
        rig.points()[0]["name"].as_str().unwrap().to_owned()
    });
    wait_for("the load", || rig.path(&job).exists());
    signal(rig.starts()[0].server, Signal::SIGKILL);
    finish(sweep, 1);
    assert_eq!(rig.states(), ["failed server_exited", "succeeded", "succeeded"]);
    assert_eq!((rig.started(), rig.tries()), (vec![3, 1], vec![1, 1, 1]));
}

#[test]
fn the_files_of_a_slurm_job_may_show_after_its_end() {
    let rig = Rig::new("1");
    rig.program("sbatch", "for last; do :; done; echo \"$last\" >submitted; echo '7;cluster'");
    rig.program("squeue", "echo COMPLETED");
    let sweep = rig.spawn("--executor slurm");
    wait_for("the job's end", || rig.read("out/ledger.json").contains("waiting for its files"));
    rig.shell("sh \"$(cat submitted)\"", 0);
    finish(sweep, 0);
}

#[test]
fn a_job_that_sbatch_seemed_to_refuse_does_nothing() {
    let rig = Rig::new("1");
    rig.program("sbatch", "for last; do :; done; echo \"$last\" >submitted; echo 'Socket timed out' >&2; exit 1");
    assert!(rig.sweep("--executor slurm", 1).stderr.contains("Socket timed out"));
    rig.shell("sh \"$(cat submitted)\"", 0);
    assert!(rig.started().is_empty());
}

#[test]
fn the_jobs_of_a_killed_sweep_can_be_stopped() {
    let rig = Rig::new("1, 2");
    rig.write("stall-1", "");
    let mut sweep = rig.spawn("");
    let start = rig.under_load(1);
    assert!(rig.run("sweep stop out", 2).stderr.contains("still running"));
    sweep.kill().unwrap();
    sweep.wait().unwrap();
    assert!(rig.run("sweep status out", 0).stderr.contains("no process runs this sweep"));
    rig.run("sweep stop out", 0);
    assert!(rig.states() == ["cancelled", "cancelled"] && !start.is_listening());
    assert_eq!(read_json(rig.path("out/tracemill-sweep.json"))["jobs"][0]["state"], "cancelled");
}

#[test]
fn a_container_is_killed_by_its_id_even_if_its_worker_dies() {
    let rig = Rig::with(&entry("owl", "vllm", &fixed("1, 2")), &format!("{LAUNCHER}prefix = ['docker', 'run']"));
    let log = rig.path("killed").display().to_string();
    rig.program("docker", &format!(
        "[ $1 = kill ] && echo $2 >>\"{log}\"; [ $1 = run ] || exit; printf id$CONC >\"${{2#*=}}\"; shift 2; exec \"$@\""
    ));
    rig.write("stall-2", "");
    let sweep = rig.spawn("");
    signal(rig.under_load(2).worker, Signal::SIGKILL);
    finish(sweep, 1);
    assert_eq!(rig.read("killed"), "id1\nid2\n");
}
