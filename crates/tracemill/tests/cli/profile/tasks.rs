//! One run over several processes.

use std::collections::{BTreeSet, HashMap};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tracemill_sim::{Config, Fault, FaultRule, Faults, Frequency, Pace, Timing};

use super::{Outcome, Rig, fast_server, is_measured};
use crate::support::{Ran, component, run, tracemill};

const LOAD: &str = "--concurrency 8 --request-count 200 --no-preflight";

fn start(rig: &Rig, flags: &str, task: u32, tasks: u32) -> Child {
    let mut command = rig.command(&format!("{flags} --tasks {tasks} --task-index {task}"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn wait(children: impl IntoIterator<Item = Child>) -> Vec<Ran> {
    children.into_iter().map(|child| child.wait_with_output().unwrap().into()).collect()
}

fn paced(config: Config) -> Rig {
    let pace = Pace { ttft: Duration::from_millis(20), max_chunks: Some(4), ..Pace::default() };
    Rig::new(Config { timing: Timing::Fixed(pace), ..config })
}

fn assert_merged_like_the_servers_log(outcome: &Outcome) {
    let (summary, exchanges) = (outcome.summary(), outcome.exchanges());
    assert_eq!(exchanges.len() as u64, outcome.counts.requests);
    let requests = json!({"sent": 200, "succeeded": 200, "failed": 0, "overflowed": 0, "unfinished": 0, "resent": 0});
    assert_eq!(summary["tracemill"]["requests"], requests);
    let (measured, warmup): (Vec<_>, Vec<_>) = exchanges.iter().partition(|(record, _)| is_measured(record));
    let tokens: f64 = measured.iter().map(|(_, line)| line["output_tokens"].as_f64().unwrap()).sum();
    assert_eq!(summary["total_osl"]["avg"], tokens);
    let mut latencies: Vec<_> =
        measured.iter().map(|(record, _)| record["metrics"]["request_latency"]["value"].as_f64().unwrap()).collect();
    latencies.sort_by(f64::total_cmp);
    assert!(
        (summary["request_latency"]["p50"].as_f64().unwrap() - latencies[99].midpoint(latencies[100])).abs() < 1e-9
    );

    let last_warm = warmup.iter().map(|(_, line)| line["end_ns"].as_u64()).max().unwrap();
    assert!(measured.iter().all(|(_, line)| line["first_byte_ns"].as_u64() > last_warm), "all leave warmup together");
    let mut worker_of_play = HashMap::new();
    for metadata in exchanges.iter().map(|(record, _)| &record["metadata"]) {
        assert_eq!(
            *worker_of_play.entry(&metadata["root_correlation_id"]).or_insert(&metadata["worker_id"]),
            &metadata["worker_id"]
        );
    }
    assert_eq!(worker_of_play.values().map(|worker| worker.to_string()).collect::<BTreeSet<_>>().len(), 3);
    assert!(outcome.artifact("server_metrics_export.json").exists() && !outcome.artifact("run.tasks").exists());
}

#[test]
fn a_doubt_that_every_task_has_in_its_own_words_is_told_once() {
    // Each task's probes have text of their own, and so counts of their own.
    let rig =
        Rig::new(Config { counting: tracemill_sim::Counting::Estimate { bytes_per_token: 0.5 }, ..fast_server() });
    let tasks = [0, 1, 2].map(|task| start(&rig, "--concurrency 3 --request-count 6", task, 3));
    let ran = wait(tasks).into_iter().next().unwrap();
    let codes = rig.finish(ran).expect_status(0).warning_codes();
    assert_eq!(codes.iter().filter(|code| *code == "tokenizer_mismatch").count(), 1, "{codes:?}");
}

#[test]
fn three_tasks_leave_one_result_and_start_their_lanes_as_one_process_would() {
    let rig = Rig::new(fast_server());
    // The cards of a run that was killed must not be believed.
    let stale = rig.folder.path().join("artifacts/.meeting");
    fs_err::create_dir_all(&stale).unwrap();
    fs_err::write(stale.join("task-1.json"), r#"{"nonce":1,"seen":[1,1,1],"written_ns":1,"stop":"interrupted"}"#)
        .unwrap();
    let mut ran = wait([0, 2, 1].map(|task| start(&rig, LOAD, task, 3))).into_iter().map(|ran| ran.expect_status(0));
    let outcome = rig.finish(ran.next().unwrap());
    assert!(ran.all(|other| other.stdout.is_empty()) && !stale.exists());
    assert_merged_like_the_servers_log(&outcome);

    // The first turn of each stream of a lane's first play, where that is a primer.
    let primers = |outcome: &Outcome| {
        let mut first_turns = HashMap::new();
        for metadata in outcome
            .records()
            .into_iter()
            .filter(|record| !is_measured(record))
            .map(|mut record| record["metadata"].take())
        {
            let turn = (metadata["conversation_id"].to_string(), metadata["turn_index"].as_u64());
            first_turns.entry(metadata["x_correlation_id"].to_string()).or_insert(turn);
        }
        first_turns.into_values().filter(|(stream, _)| !stream.contains("::")).collect::<BTreeSet<_>>()
    };
    assert_eq!(primers(&outcome), primers(&Rig::new(fast_server()).run(LOAD).expect_status(0)));
}

#[test]
fn a_task_that_dies_is_named_and_the_others_still_write_the_result() {
    for dead in [0, 2] {
        let rig = paced(Config::default());
        let flags = "--concurrency 6 --benchmark-duration 60 --task-timeout 4 --scenario agentx --unsafe-override";
        let mut children = Vec::from([0, 1, 2].map(|task| start(&rig, flags, task, 3)));
        rig.await_measured(&format!("artifacts/run.tasks/{dead}"), &mut children[dead]);
        children.remove(dead).kill().unwrap();
        let merger = wait(children).into_iter().map(|ran| ran.expect_status(1)).find(|ran| !ran.stdout.is_empty());
        let outcome = rig.finish(merger.unwrap());
        assert!(
            outcome.ran.stdout.lines().next().unwrap().contains(&format!("task {dead} on ")),
            "{}",
            outcome.ran.stdout
        );
        let reasons = outcome.summary()["metadata"]["submission_invalid_reasons"].take();
        assert!(reasons.as_array().unwrap().contains(&Value::from("run_cancelled")));
        assert!(outcome.warning_codes().contains(&"task_died".to_owned()));
    }
}

#[test]
fn the_place_of_a_dead_task_is_taken_neither_by_its_successor_nor_by_a_new_run() {
    let rig = paced(Config::default());
    let flags = "--concurrency 4 --benchmark-duration 600 --task-timeout 600";
    let [mut dead, survivor] = [0, 1].map(|task| start(&rig, flags, task, 2));
    rig.await_measured("artifacts/run.tasks/0", &mut dead);
    dead.kill().unwrap();
    dead.wait().unwrap();
    let successor = wait([start(&rig, flags, 0, 2)]).remove(0).expect_status(2);
    assert!(successor.stderr.contains("cannot join again"), "{}", successor.stderr);
    assert!(run(&mut rig.command(LOAD)).expect_status(1).stderr.contains("another run is writing"));

    // After a signal, it does not wait out the timeout.
    kill(Pid::from_raw(survivor.id().cast_signed()), Signal::SIGTERM).unwrap();
    let ran = wait([survivor]).remove(0).expect_status(143);
    let part = run(tracemill().arg("recover").arg(rig.folder.path().join("artifacts/run.tasks/1"))).expect_status(2);
    assert!(part.stderr.contains("only one task's part"), "{}", part.stderr);
    assert!(rig.finish(ran).warning_codes().contains(&"task_died".to_owned()));
}

#[test]
fn the_last_results_of_all_tasks_are_judged_too() {
    let rules = vec![FaultRule { fault: Fault::ServerError, frequency: Frequency::Every(2) }];
    let rig = Rig::new(Config { faults: Faults { rules, seed: 0, spare_one_token: true }, ..fast_server() });
    // Only the very last result makes the ten that a judgement needs.
    let flags = "--concurrency 2 --no-preflight --request-count 10";
    let ran = wait([0, 1].map(|task| start(&rig, flags, task, 2))).remove(0).expect_status(1);
    assert!(ran.stdout.contains("5 of 10 requests failed"), "{}", ran.stdout);
}

#[test]
fn after_all_tasks_are_killed_recover_merges_their_journals_once() {
    let rig = paced(Config::default());
    let mut children = [0, 1].map(|task| start(&rig, "--concurrency 4 --benchmark-duration 60", task, 2));
    for (task, child) in children.iter_mut().enumerate() {
        rig.await_measured(&format!("artifacts/run.tasks/{task}"), child);
    }
    children.iter_mut().for_each(|child| child.kill().unwrap());
    wait(children);
    let recover = || run(tracemill().arg("recover").arg(rig.folder.path().join("artifacts"))).expect_status(0);
    let (first, second) = (recover(), recover());
    assert_eq!(first.stdout, second.stdout);
    assert!(rig.finish(second).records().into_iter().filter(is_measured).count() >= 40);
}

#[test]
fn the_failure_threshold_counts_the_errors_of_all_tasks() {
    // Neither task reaches the ten results that it would need to judge by itself.
    let rules = vec![FaultRule { fault: Fault::ServerError, frequency: Frequency::Every(1) }];
    let rig = paced(Config { faults: Faults { rules, seed: 0, spare_one_token: true }, ..Config::default() });
    let flags = "--concurrency 2 --no-preflight --request-count 18 --system-idle-gap-cap-seconds 0.3 --trace-idle-gap-cap-seconds 9";
    let ran = wait([0, 1].map(|task| start(&rig, flags, task, 2))).remove(0).expect_status(1);
    assert!(ran.stdout.contains("--failed-request-threshold"), "{}", ran.stdout);
}

#[test]
fn tasks_that_are_missing_unlike_or_broken_stop_the_others_before_the_load() {
    let rig = Rig::new(fast_server());
    let alone = wait([start(&rig, &format!("{LOAD} --task-timeout 1"), 0, 2)]).remove(0).expect_status(2);
    assert!(alone.stderr.contains("task 1 did not appear"), "{}", alone.stderr);
    for (other, said) in [
        ("--benchmark-duration 7", "has other settings"),
        ("--no-streaming", "has other settings"),
        ("--profile-export-prefix x", "has other settings"),
        ("--input-file nowhere", "nowhere"),
    ] {
        for ran in wait([start(&rig, LOAD, 0, 2), start(&rig, &format!("{LOAD} {other}"), 1, 2)]) {
            assert!(ran.stderr.contains(said), "{}", ran.stderr);
            ran.expect_status(2);
        }
    }
    assert_eq!(rig.server.stop().requests, 0);
}

#[test]
#[ignore = "needs Slurm"]
fn srun_splits_a_replay_over_three_nodes() {
    let rig = Rig::new(fast_server());
    let replay = rig.command(LOAD);
    let mut srun = Command::new("srun");
    srun.env("SLURM_CONF", component("TRACEMILL_TEST_SLURM_CONF")).current_dir(rig.folder.path());
    let ran = run(srun.args(["--nodes=3", "--time=3"]).arg(replay.get_program()).args(replay.get_args()));
    assert_merged_like_the_servers_log(&rig.finish(ran).expect_status(0));
}
