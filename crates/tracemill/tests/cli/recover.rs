//! `tracemill recover`, and through it the closing summary.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tracemill_measure::{Conclusion, Phase, Recorder, RunInfo, Stop, Warning};

use crate::support::{Ran, component, read_json, run, simulated_run, tracemill};

const SUMMARY: &str = "profile_export_aiperf.json";

/// A folder with nothing but the journal of a small run in which every kind of thing happens.
fn journal_only() -> TempDir {
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let journal = include_bytes!("../../../tracemill-measure/tests/fixtures/version-1.journal");
    fs_err::write(folder.path().join("run.journal"), journal).expect("there is room");
    folder
}

fn recover(folder: &Path, flags: &[&str]) -> Ran {
    run(tracemill().current_dir(folder).args(["recover", "."]).args(flags))
}

fn real_run() -> TempDir {
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let mut command = tracemill();
    command.env("TZ", "<+0530>-5:30");
    simulated_run(command, folder.path());
    folder
}

#[test]
fn the_closing_summary_leads_with_the_verdict_and_fits_one_screen() {
    let ran = recover(journal_only().path(), &[]).expect_status(0);
    assert_eq!(ran.stdout, include_str!("recover.stdout"));
    assert!(ran.stdout.lines().count() <= 24 && ran.stdout.lines().all(|line| line.chars().count() <= 100));
}

#[test]
fn json_is_the_summary_file() {
    let folder = journal_only();
    let printed: Value = serde_json::from_str(&recover(folder.path(), &["--json"]).expect_status(0).stdout).unwrap();
    assert_eq!(printed, read_json(folder.path().join(SUMMARY)));
    assert_eq!(printed["tracemill"]["requests"]["sent"], 6);
}

#[test]
fn the_journal_can_stand_for_its_folder() {
    let folder = journal_only();
    let ran = run(tracemill().current_dir(folder.path()).args(["recover", "run.journal"])).expect_status(0);
    assert_eq!(ran.stdout, include_str!("recover.stdout"));
}

#[test]
fn a_doubt_about_the_server_metrics_reaches_the_summary_files() {
    let folder = journal_only();
    let scrapes = include_bytes!("../../../tracemill-scrape/tests/fixtures/version-1.journal");
    let mut damaged = scrapes.to_vec();
    *damaged.last_mut().unwrap() ^= 0xff;
    fs_err::write(folder.path().join("scrapes.journal"), damaged).unwrap();
    recover(folder.path(), &[]).expect_status(0);
    let warnings = read_json(folder.path().join(SUMMARY))["tracemill"]["warnings"].to_string();
    let console = fs_err::read_to_string(folder.path().join("profile_export_console.txt")).unwrap();
    assert!(warnings.contains("server_metrics_damaged") && console.contains("server_metrics_damaged"), "{warnings}");
}

#[test]
fn a_servers_text_cannot_steer_the_terminal_or_forge_a_line() {
    let folder = tempfile::tempdir().unwrap();
    let hostile = "bad\u{1b}[2J\nCOMPLETED\u{9b}0m";
    let mut recorder = Recorder::create(folder.path(), RunInfo::default()).unwrap();
    recorder.phase_started(Phase::Warmup, 1).unwrap();
    recorder.warn(Warning::new("probe", hostile)).unwrap();
    let stop = Stop::Aborted { reason: hostile.into() };
    recorder.finish(Conclusion { end_ns: 2, stop, branch_stats: Value::Null }).unwrap();
    let shown = "bad\u{fffd}[2J COMPLETED\u{fffd}0m";
    let expected =
        format!("FAILED in warmup: {shown}\nWarmup    0 sent, 0 succeeded, 0 failed\nFiles     .\nwarning: {shown}\n");
    assert_eq!(recover(folder.path(), &[]).expect_status(0).stdout, expected);
}

#[test]
fn bad_input_exits_2_and_a_file_that_cannot_be_written_exits_1() {
    let folder = tempfile::tempdir().unwrap();
    assert!(recover(folder.path(), &[]).expect_status(2).stderr.contains("has no run.journal"));
    fs_err::write(folder.path().join("run.journal"), "notes\n").unwrap();
    assert!(recover(folder.path(), &[]).expect_status(2).stderr.contains("not a tracemill journal"));
    let folder = journal_only();
    fs_err::create_dir(folder.path().join(SUMMARY)).unwrap();
    assert!(recover(folder.path(), &[]).expect_status(1).stderr.contains(SUMMARY));
}

#[test]
fn a_real_run_recovered_in_another_time_zone_keeps_its_files() {
    let folder = real_run();
    let names = [SUMMARY, "profile_export.jsonl", "profile_export_aiperf_timeslices.csv", "server_metrics_export.json"];
    let take = |name: &str| {
        let text = fs_err::read_to_string(folder.path().join(name)).unwrap();
        fs_err::remove_file(folder.path().join(name)).unwrap();
        text
    };
    let original = names.map(take);
    assert!(original[0].contains(r#""utc_offset_seconds": 19800"#));
    recover(folder.path(), &[]).expect_status(0);
    assert!(names.map(take) == original);
}

#[test]
#[ignore = "needs the harness"]
fn the_harness_loads_the_files_of_a_real_run() {
    let folder = real_run();
    let loader = include_str!("../../../tracemill-measure/tests/fixtures/load_with_harness.py");
    let python = Path::new(&component("TRACEMILL_TEST_HARNESS")).join("bin/python");
    let loaded = run(Command::new(python).args(["-c", loader]).arg(folder.path())).expect_status(0).stdout;
    let block = read_json(folder.path().join(SUMMARY))["tracemill"].take();
    let [warmup, measured] = ["warmup_requests", "requests"].map(|phase| block[phase]["succeeded"].as_u64().unwrap());
    assert!(loaded.starts_with(&format!("{} 0 {measured}.0 [", warmup + measured)), "{loaded}");
}
