//! Signals, crashes, a full disk and a starved client: what was measured is kept, and marked.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;
use tracemill_sim::{Config, Pace, Timing};

use super::{Outcome, Rig, is_measured};
use crate::support::{run, tracemill};

impl Rig {
    /// Returns once measured requests are on disk. The run ends by itself after a minute.
    pub(super) fn start_measuring(&self, flags: &str) -> Child {
        let mut command = self.command(&format!("--benchmark-duration 60 {flags}"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        self.await_measured("artifacts", &mut child);
        child
    }

    pub(super) fn await_measured(&self, folder: &str, child: &mut Child) {
        let (records, start) = (self.folder.path().join(folder).join("profile_export.jsonl"), Instant::now());
        while fs_err::read_to_string(&records).unwrap_or_default().matches(r#"_phase":"profiling""#).count() < 20 {
            assert!(child.try_wait().unwrap().is_none(), "the run has ended");
            assert!(start.elapsed() < Duration::from_secs(120));
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

fn paced() -> Rig {
    let gap = Duration::from_millis(5);
    let pace = Pace { ttft: gap, gap, max_chunks: Some(10), ..Pace::default() };
    Rig::new(Config { timing: Timing::Fixed(pace), ..Config::default() })
}

fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

fn assert_summary_matches_records(outcome: &Outcome) {
    let (summary, measured) = (outcome.summary(), outcome.records().into_iter().filter(is_measured).count());
    assert!(measured > 0);
    assert_eq!(summary["request_count"]["avg"], measured as f64);
    assert_eq!(summary["was_cancelled"], true);
    for name in ["profile_export_aiperf.csv", "profile_export_aiperf_timeslices.json", "server_metrics_export.json"] {
        assert!(outcome.artifact(name).exists(), "{name}");
    }
}

#[test]
fn a_signal_exports_what_is_complete_and_sets_the_exit_status() {
    for (signal, status) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let rig = paced();
        let child = rig.start_measuring("--concurrency 4 --scenario agentx --unsafe-override");
        send(&child, signal);
        let outcome = rig.finish(child.wait_with_output().unwrap().into()).expect_status(status);
        assert_summary_matches_records(&outcome);
        assert_eq!(
            outcome.summary()["metadata"]["submission_invalid_reasons"],
            json!(["unsafe_override", "run_cancelled"])
        );
    }
}

#[test]
fn after_a_kill_recover_rebuilds_every_file() {
    let rig = paced();
    let child = rig.start_measuring("--concurrency 4");
    let recover = |rig: &Rig| run(tracemill().arg("recover").arg(rig.folder.path().join("artifacts")));
    recover(&rig).expect_status(2);
    send(&child, Signal::SIGKILL);
    child.wait_with_output().unwrap();
    assert!(!rig.folder.path().join("artifacts/profile_export_aiperf.json").exists());
    let ran = recover(&rig);
    let outcome = rig.finish(ran);
    assert!(outcome.ran.stdout.to_lowercase().contains("incomplete"), "{:?}", outcome.ran);
    assert_summary_matches_records(&outcome);
}

#[test]
fn a_full_disk_ends_the_run_and_keeps_what_was_written() {
    let rig = paced();
    let replay = rig.command("--concurrency 4 --benchmark-duration 60");
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -f 400 && exec "$@""#, "sh"]).arg(replay.get_program()).args(replay.get_args());
    let ran = run(limited.current_dir(rig.folder.path()).env("HF_HUB_OFFLINE", "1")).expect_status(1);
    assert!(ran.stderr.contains("profile_export.jsonl") && ran.stderr.contains("tracemill recover"), "{ran:?}");
    assert!(super::read_lines(rig.folder.path().join("artifacts/profile_export.jsonl")).len() > 20);
    let ran = run(tracemill().arg("recover").arg(rig.folder.path().join("artifacts")));
    let outcome = rig.finish(ran);
    assert_summary_matches_records(&outcome);
    let block = outcome.summary()["tracemill"].take();
    let total = |name: &str| ["warmup_requests", "requests"].map(|phase| block[phase][name].as_u64().unwrap());
    let arrived =
        outcome.server_log().iter().filter(|line| line["headers"]["x-correlation-id"].is_string()).count() as u64;
    assert!(arrived > 20 && total("sent").iter().sum::<u64>() >= arrived, "{arrived} arrived: {block}");
}

#[test]
fn a_starved_client_says_that_it_is_the_limit() {
    let rig = paced();
    let child = rig.start_measuring("--concurrency 16");
    for _ in 0..8 {
        send(&child, Signal::SIGSTOP);
        std::thread::sleep(Duration::from_millis(270));
        send(&child, Signal::SIGCONT);
        std::thread::sleep(Duration::from_millis(30));
    }
    send(&child, Signal::SIGTERM);
    let outcome = rig.finish(child.wait_with_output().unwrap().into());
    assert_eq!(outcome.summary()["tracemill"]["client_bound"], true, "{}", outcome.summary()["tracemill"]["client"]);
}

#[test]
fn an_earlier_run_is_moved_aside_with_a_warning() {
    let rig = paced();
    run(&mut rig.command("--request-count 3")).expect_status(0);
    let first = fs_err::read(rig.folder.path().join("artifacts/profile_export.jsonl")).unwrap();
    let outcome = rig.run("--request-count 5").expect_status(0);
    assert_eq!(outcome.summary()["request_count"]["avg"], 5.0);
    assert!(outcome.ran.stderr.contains("earlier"), "{}", outcome.ran.stderr);
    assert!(super::start::all_files(outcome.folder.path()).iter().any(|(_, bytes)| *bytes == first));
}
