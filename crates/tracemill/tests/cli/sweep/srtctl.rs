//! Recipes, with stand-ins for srtctl and Slurm's commands.

use nix::sys::signal::Signal;
use tracemill_sim::Server;

use super::curve::{SHORT_REPLAY, fast_server, write_traces};
use super::rig::{GOLDEN, Rig, finish, item, multi_node, signal, wait_for};
use crate::support::read_json;

const FLAGS: &str = "--no-evals --chunk-size 2";
const RECIPE: &str = r#"
base:
  name: r
  resources: {agg_nodes: 1, agg_workers: 1}
  backend: {vllm_config: {aggregated: {speculative-config: '{"num_speculative_tokens": 3}'}}}
  benchmark: {type: custom, concurrencies: 1x2x4}
override_big: {resources: {agg_nodes: 2}}
"#;

/// The job measures its first concurrency only, and is then in the state that the file `state` names.
fn rig_with(server: &Server, state: &str) -> Rig {
    let scenario = format!("agentic-coding: [{{{}}}]", item("1, 2", "CONFIG_FILE=recipes/r.yaml:override_big"));
    let mut rig = Rig::with(&multi_node(&scenario), "");
    rig.write("benchmarks/multi_node/srt-slurm-recipes/r.yaml", RECIPE);
    rig.write(GOLDEN.0, GOLDEN.1);
    write_traces(&rig);
    rig.variables.push(("SRT_FRONTEND_PORT", server.address().port().to_string()));
    let srtctl = format!(
        r#"cp "$3" submitted.yaml
echo $PPID >>workers
mkdir -p "$5/7/logs"
echo "the orchestrator's last words" >"$5/7/logs/sweep_7.log"
SRT_FRONTEND_HOST=127.0.0.1 SERVED_MODEL_NAME={} CONC_LIST=$CONC RESULT_DIR="$5/7/logs/agentic" \
    INFMAX_CONTAINER_WORKSPACE=$INFMAX_WORKSPACE "$TRACEMILL" sweep point {SHORT_REPLAY} >&2
echo "{{\"status\": \"submitted\", \"slurm_job_id\": \"7\", \"output_dir\": \"$5/7\"}}""#,
        fast_server().models[0]
    );
    rig.program("srtctl", &srtctl);
    let forgotten = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1";
    rig.program("squeue", &format!("touch asked; grep RUNNING state && exit; {forgotten}"));
    rig.program("sacct", "cat state");
    rig.program("scancel", "echo CANCELLED by 0 >state");
    rig.write("state", state);
    rig
}

#[test]
fn a_recipe_goes_through_srtctl_and_the_jobs_final_state_is_read() {
    let server = Server::start(fast_server()).unwrap();
    let rig = rig_with(&server, "NODE_FAIL");
    rig.sweep(FLAGS, 1);
    assert_eq!(rig.states(), ["succeeded", "failed node_lost"]);
    assert_eq!(rig.points()[1]["excerpt"][0], "the orchestrator's last words");
    let submitted = rig.read("submitted.yaml");
    let signs = ["name: r_big", "agg_nodes: 2", "concurrencies: 1x2\n", "2.49"];
    assert!(signs.iter().all(|text| submitted.contains(text)), "{submitted}");

    rig.write("state", "COMPLETED");
    rig.sweep(&format!("{FLAGS} --resume"), 0);
    assert!(rig.read("submitted.yaml").contains("concurrencies: \"2\"\n"));
    let rows = read_json(rig.path("out/results_bmk/agg_bmk.json"));
    assert_eq!([&rows[0]["conc"], &rows[1]["conc"], &rows[1]["num_prefill_gpu"]], [1, 2, 8]);
    assert_eq!(rows[0]["tracemill"]["sweep"]["slurm_job_id"], "7");
}

#[test]
fn a_job_outlives_its_worker_and_when_cancelled_keeps_only_the_replays_that_ended() {
    let server = Server::start(fast_server()).unwrap();
    let rig = rig_with(&server, "RUNNING");
    let mut first = rig.spawn(FLAGS);
    wait_for("the submission", || rig.path("asked").exists());
    first.kill().unwrap();
    first.wait().unwrap();
    signal(rig.read("workers").trim().parse().unwrap(), Signal::SIGKILL);

    // The second replay is as the harness leaves one that is interrupted.
    let logs = "out/.jobs/*/try-1/outputs/7/logs/agentic";
    let interrupt = format!(
        "cd {logs} && cp -R conc_1 conc_2 && cd conc_2/aiperf_artifacts && \
         sed -i.old 's/\"was_cancelled\": *false/\"was_cancelled\": true/' profile_export_aiperf.json"
    );
    rig.shell(&interrupt, 0);
    rig.remove("asked");
    let second = rig.spawn(&format!("{FLAGS} --resume"));
    wait_for("a new worker", || rig.path("asked").exists());
    signal(second.id().cast_signed(), Signal::SIGINT);
    finish(second, 130);
    assert_eq!(rig.states(), ["succeeded", "cancelled"]);
    assert_eq!((rig.read("workers").lines().count(), &*rig.read("state")), (1, "CANCELLED by 0\n"));
}
