//! The journal, recovery, a full disk, and a folder that is in use.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use rand::{RngExt, SeedableRng};
use tracemill_measure::{ClientCounts, Recorder, RecoverError, RunInfo, Stop, Usage, Warning, recover};

use crate::curves::random_calls;
use crate::support::*;

const JOURNAL: &str = "run.journal";

fn files(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs_err::read_dir(dir).expect("the folder exists").flatten().filter(|entry| entry.path().is_file());
    entries.map(|e| (e.file_name().display().to_string(), fs_err::read(e.path()).expect("it can be read"))).collect()
}

fn recover_from(journal: &[u8]) -> Result<Run, RecoverError> {
    let dir = scratch();
    fs_err::write(dir.path().join(JOURNAL), journal)?;
    Ok(Run { report: recover(dir.path())?, dir })
}

fn small_run() -> Run {
    let dir = scratch();
    let mut recorder = begin(dir.path(), under_scenario(10.0));
    recorder.warn(Warning::new("preflight", "Look.")).expect("there is room");
    let counts = Some(ClientCounts { prompt: 990, output: 2, reasoning: 1 });
    feed(&mut recorder, [mixed_calls(), vec![call(1500.0, &[1600.0]).with(|_, e| e.client_counts = counts)]].concat());
    Run { report: recorder.finish(conclusion(2000.0, Stop::Completed)).expect("there is room"), dir }
}

#[test]
fn recovering_a_finished_run_gives_the_same_files() {
    for run in [small_run(), run(random_calls(3, 300, 20_000.0, 30), 25_000.0)] {
        let original = files(run.dir.path());
        assert_eq!(original.len(), 7);
        assert!(files(recover_from(&original[JOURNAL]).unwrap().dir.path()) == original);
        recover(run.dir.path()).unwrap();
        assert!(files(run.dir.path()) == original);
    }
}

#[test]
fn a_journal_of_version_1_keeps_opening() {
    let recovered = recover_from(include_bytes!("../fixtures/version-1.journal")).unwrap();
    let today = small_run();
    assert_eq!(recovered.records(), today.records());
    assert_eq!((recovered.report.requests, &recovered.report.info), (today.report.requests, &today.report.info));
    assert_eq!(recovered.warning_codes(), today.warning_codes());
}

#[test]
fn a_killed_run_is_rebuilt_and_marked_incomplete() {
    let dir = scratch();
    let mut recorder = begin(dir.path(), under_scenario(3600.0));
    feed(&mut recorder, mixed_calls());
    recorder.flush().unwrap();
    drop(recorder);
    let whole = read(&dir.path().join(RECORDS));
    fs_err::write(dir.path().join(RECORDS), &whole[..whole.len() - 40]).unwrap();
    fs_err::write(dir.path().join(".partial-abc123"), "half a summary").unwrap();

    let run = Run { report: recover(dir.path()).unwrap(), dir };
    assert_eq!(run.text(RECORDS), whole);
    assert_eq!(files(run.dir.path()).len(), 7, "the piece that the crash left is gone");
    assert_eq!((&run.report.stop, run.report.profiling_ns), (&Stop::Crashed, Some((T0, at(1400.0)))));
    assert!(!run.report.succeeded() && run.warning_codes().contains(&"incomplete_run"));
    let summary = run.summary();
    assert_eq!([&summary["was_cancelled"], &summary["tracemill"]["incomplete"]], [true; 2]);
    assert_eq!(summary["metadata"]["submission_valid"], false);
    assert_eq!(summary["tracemill"]["requests"]["unfinished"], 1);
}

#[test]
fn a_journal_cut_anywhere_gives_the_records_before_the_cut() {
    let run = small_run();
    let (journal, records) = (files(run.dir.path()).remove(JOURNAL).unwrap(), run.text(RECORDS));
    let mut lines = Vec::new();
    for length in (0..journal.len()).step_by(11) {
        match recover_from(&journal[..length]) {
            Ok(cut) => {
                assert!(cut.report.stop == Stop::Crashed && records.starts_with(&cut.text(RECORDS)), "at {length}");
                lines.push(cut.records().len());
            }
            Err(error) => assert!(lines.is_empty() && matches!(error, RecoverError::NotAJournal(_)), "{error}"),
        }
    }
    lines.dedup();
    assert_eq!(lines, [0, 1, 2, 3, 4, 5]);
}

#[test]
fn damage_is_noticed_and_never_misread() {
    let run = small_run();
    let (journal, records) = (files(run.dir.path()).remove(JOURNAL).unwrap(), run.records());
    let mut rng = rand_pcg::Pcg64::seed_from_u64(4);
    let flipped = (0..100).map(|_| {
        let mut damaged = journal.clone();
        damaged[rng.random_range(0..journal.len())] ^= 1 << rng.random_range(0..8);
        damaged
    });
    // A machine that loses power can leave zeros where the last writes should be.
    let recovered: Vec<_> =
        flipped.chain([[&journal[..], &[0; 4096]].concat()]).flat_map(|j| recover_from(&j)).collect();
    assert!(recovered.len() > 50);
    for damaged in recovered {
        assert!(damaged.warning_codes().contains(&"journal_damaged"));
        assert!(damaged.records().iter().all(|record| records.contains(record)));
        assert!(damaged.records().len() + 1 >= records.len(), "one flipped bit costs one entry at most");
    }
}

#[test]
fn records_that_the_journal_has_lost_are_kept() {
    let run = small_run();
    let original = files(run.dir.path());
    fs_err::write(run.dir.path().join(JOURNAL), &original[JOURNAL][..original[JOURNAL].len() / 2]).unwrap();
    for _ in 0..2 {
        assert!(recover(run.dir.path()).unwrap().warnings.iter().any(|warning| warning.code == "records_kept"));
        assert!(files(run.dir.path())["profile_export.jsonl.before-recovery"] == original[RECORDS]);
        let summary = "profile_export_aiperf.json";
        assert!(files(run.dir.path())[&format!("{summary}.before-recovery")] == original[summary]);
    }
}

#[test]
fn a_task_never_merges_a_later_run_that_has_taken_its_folder() {
    let run = small_run();
    let original = files(run.dir.path());
    let refusal = tracemill_measure::merge(run.dir.path(), "an earlier run").err().unwrap();
    assert!(refusal.to_string().contains("a later run has taken") && files(run.dir.path()) == original);
}

#[test]
fn absurd_times_and_counts_do_not_panic() {
    let rng = &mut rand_pcg::Pcg64::seed_from_u64(5);
    for _ in 0..60 {
        let odd_call = |_| {
            let mut time = || [0, 1, T0, at(1.0), at(1e9), u64::MAX / 2][rng.random_range(0..6)];
            let call = call(0.0, &[1.0]).with(|r, e| {
                (r.issued_ns, e.start_ns, e.end_ns, e.timing_error_ns) = (time(), time(), time(), time());
                (e.upload_start_ns, e.upload_end_ns, e.first_body_ns) = (Some(time()), Some(time()), Some(time()));
                (e.chunks_ns, e.last_event_ns) = (vec![time(), time(), time()], Some(time()));
                e.end_ns = e.end_ns.max(r.issued_ns);
            });
            let mut count =
                || [None, Some(0), Some(1), Some(2), Some(u32::MAX - 1), Some(u32::MAX)][rng.random_range(0..6)];
            let (prompt, completion, reasoning, cache_read) = (count(), count(), count(), count());
            call.usage(|usage| *usage = Usage { prompt, completion, reasoning, cache_read, ..Usage::default() })
        };
        let run = run((0..4).map(odd_call).collect(), 100.0);
        assert_eq!((run.records().len(), &run.summary()["request_count"]["avg"]), (4, &4.0.into()));
        assert!(!run.slices().is_empty() && !run.text(RECORDS).contains("null"));
    }
}

#[test]
fn what_is_not_a_journal_is_refused_by_name() {
    assert!(matches!(recover(scratch().path()), Err(RecoverError::NoJournal(_))));
    assert!(matches!(recover_from(b"{}\n"), Err(RecoverError::NotAJournal(_))));
    assert!(matches!(recover_from(b"tracemill journal 2\n"), Err(RecoverError::UnknownVersion { version: 2, .. })));
}

#[test]
fn a_live_run_is_left_alone() {
    let dir = scratch();
    let recorder = begin(dir.path(), info());
    assert!(matches!(recover(dir.path()), Err(RecoverError::Live(_))));
    assert!(Recorder::create(dir.path(), info()).err().unwrap().to_string().contains("another run is writing"));
    recorder.finish(conclusion(1.0, Stop::Completed)).unwrap();
    recover(dir.path()).unwrap();
}

#[test]
fn an_earlier_run_is_moved_two_levels_down() {
    let earlier = RunInfo { file_prefix: Some("first.json".into()), ..info() };
    let Run { dir, .. } = run_as(earlier, mixed_calls(), conclusion(2000.0, Stop::Completed));
    for name in ["scrapes.journal", "first_server_metrics.json", "server_metrics_export.csv"] {
        fs_err::write(dir.path().join(name), name).unwrap();
    }
    let original = files(dir.path());
    assert!(["first.jsonl", "first.json", "first_timeslices.csv"].iter().all(|name| original.contains_key(*name)));
    fs_err::write(dir.path().join("notes.txt"), "mine").unwrap();
    for number in ["001", "002"] {
        let recorder = begin(dir.path(), info());
        assert!(matches!(recorder.warnings(), [only] if only.message.contains(&format!("earlier-runs/{number}"))));
        assert_eq!(Vec::from_iter(files(dir.path()).into_keys()), ["notes.txt", RECORDS, JOURNAL]);
    }
    assert!(files(&dir.path().join("earlier-runs/001")) == original);
    assert!(files(&dir.path().join("earlier-runs")).is_empty());
}

#[test]
fn a_prefix_cannot_leave_the_folder() {
    let info = RunInfo { file_prefix: Some("../../escaped".into()), ..info() };
    assert_eq!(run_as(info, mixed_calls(), conclusion(1.0, Stop::Completed)).text("escaped.jsonl").lines().count(), 4);
}

#[test]
fn a_report_that_cannot_be_written_loses_nothing() {
    let dir = scratch();
    let mut recorder = begin(dir.path(), info());
    feed(&mut recorder, mixed_calls());
    let blocked = dir.path().join("profile_export_aiperf.csv");
    fs_err::create_dir(&blocked).unwrap();
    let error = recorder.finish(conclusion(2000.0, Stop::Completed)).unwrap_err().to_string();
    assert!(error.contains("profile_export_aiperf.csv") && error.contains("tracemill recover"), "{error}");
    assert_eq!(files(dir.path()).len(), 6, "the other files are there, and no partial one");
    fs_err::remove_dir(&blocked).unwrap();
    assert!(recover(dir.path()).unwrap().succeeded() && blocked.is_file());
}

/// Runs itself again under a limit on the size of files, where a write stops halfway and fails as on a full disk.
#[test]
fn a_full_disk_ends_the_run_and_keeps_whole_lines() {
    const FOLDER: &str = "TRACEMILL_TEST_FULL_FOLDER";
    if let Some(dir) = std::env::var_os(FOLDER) {
        let mut recorder = begin(dir.as_ref(), info());
        let error = (0..10_000).find_map(|n| {
            feed(&mut recorder, vec![call(f64::from(n), &[f64::from(n) + 0.5]); 3]);
            recorder.flush().err()
        });
        assert!(error.unwrap().to_string().contains("cannot write"));
        assert!(recorder.finish(conclusion(1e4, Stop::Aborted { reason: "the disk is full".into() })).is_err());
        return assert!(matches!(recover(dir.as_ref()), Err(RecoverError::Unwritable(_))));
    }
    let dir = scratch();
    let script = r#"trap '' XFSZ; ulimit -f 100; exec "$0" a_full_disk_ends_the_run"#;
    let mut command = Command::new("sh");
    let child =
        command.args(["-c", script]).arg(std::env::current_exe().unwrap()).env(FOLDER, dir.path()).output().unwrap();
    assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stdout));

    let kept = read(&dir.path().join(RECORDS));
    assert!(kept.ends_with('\n') && kept.lines().map(parse).count() > 10);
    let run = Run { report: recover(dir.path()).unwrap(), dir };
    assert_eq!(run.report.verdict(), "FAILED: the disk is full");
    assert!(run.text(RECORDS).starts_with(&kept) && run.text(RECORDS).len() > kept.len());
    assert_eq!(run.records().len() as u64, run.report.requests.succeeded);
}
