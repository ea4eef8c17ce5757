//! Results that come again, in another order or another package, keep their standing.

use jiff::civil::date;
use serde_json::{Value, json};
use tracemill_store::{Filter, IngestOptions, Job, JobState, Manifest, Query, Scope, read};

use crate::support::{Rig, row, rows, with};

fn eval(level: u32, score: f64) -> Value {
    with(row(level, 1.0, 1.0), json!({"task": "gsm8k", "em_strict": score}))
}

fn scores(rig: &Rig, scope: Scope) -> Vec<f64> {
    rig.store.evals(&scope.into()).expect("evals").iter().filter_map(|eval| eval.score).collect()
}

#[test]
fn unofficial_rows_never_change_an_official_run_of_their_date() {
    let mut rig = Rig::new();
    for (name, throughput) in [("base.json", 100.0), ("new.json", 50.0)] {
        rig.write(name, with(row(1, throughput, 9.0), json!({"date": "2026-03-01"})).to_string());
    }
    rig.ingest_path("base.json", &IngestOptions::default());
    let unofficial = IngestOptions { unofficial: true, ..IngestOptions::default() };
    let refusal = rig.store.ingest(read(&[rig.dir.path().join("new.json")], &unofficial).unwrap()).unwrap_err();
    assert!(refusal.to_string().contains("--run"), "{refusal}");
    assert_eq!(rig.ingest_path("base.json", &unofficial).points.unchanged, 1);
    rig.ingest_path("new.json", &IngestOptions { run: Some("new".into()), ..unofficial });
    assert_eq!(rig.shown(Scope::All), "new:1 published-2026-03-01:1");
    assert_eq!(rig.points(Scope::Latest)[0].metrics.get("tput_per_gpu"), Some(100.0));
}

#[test]
fn an_export_keeps_the_order_of_a_days_runs_and_what_they_inherit() {
    let (mut rig, mut copy) = (Rig::new(), Rig::new());
    rig.add("z", 1, &rows(&[1, 2]));
    rig.add("y", 1, &rows(&[2]));
    let append = IngestOptions { append_only: Some(true), ..IngestOptions::default() };
    rig.ingest_run("x", 1, &[row(4, 1.0, 1.0), eval(4, 0.9)], append);
    copy.write("evals.json", json!(rig.store.evals(&Scope::All.into()).unwrap()).to_string());
    copy.write("points.json", json!(rig.points(Scope::All)).to_string());
    copy.ingest_path("evals.json", &IngestOptions::default());
    copy.ingest_path("points.json", &IngestOptions::default());
    assert_eq!([rig.shown(Scope::Latest), copy.shown(Scope::Latest)], ["x:4 y:2"; 2]);
}

#[test]
fn only_the_evals_of_the_last_attempt_that_is_not_purged_count() {
    let (mut rig, attempt) = (Rig::new(), |number| format!("https://example.com/actions/runs/7/attempts/{number}"));
    rig.add(&attempt(2), 1, &[eval(1, 0.95)]);
    rig.add(&attempt(1), 1, &[eval(1, 0.5)]);
    assert_eq!((scores(&rig, Scope::Latest), scores(&rig, Scope::All).len()), (vec![0.95], 2));
    rig.store.purge(&[attempt(2)], None, "a wrong template").unwrap();
    assert_eq!((scores(&rig, Scope::Latest), scores(&rig, Scope::Purged)), (vec![0.5], vec![0.95]));
}

#[test]
fn a_purged_eval_stays_so_among_other_rows() {
    let mut rig = Rig::new();
    rig.write("a.json", json!([eval(1, 0.5), eval(2, 0.9)]).to_string());
    let run = rig.ingest_path("a.json", &IngestOptions::default()).runs.remove(0).id;
    rig.store.purge(std::slice::from_ref(&run), None, "a wrong template").unwrap();
    rig.write("a.json", json!([eval(1, 0.5), eval(2, 0.9), eval(4, 0.95)]).to_string());
    rig.ingest_path("a.json", &IngestOptions::default());
    assert_eq!(scores(&rig, Scope::Latest), [0.95]);
    rig.store.restore(&[run], None).unwrap();
    assert_eq!(scores(&rig, Scope::Purged), [0.0; 0]);
}

#[test]
fn what_a_resumed_sweep_has_lost_leaves_the_store_but_not_what_a_copy_lacks() {
    let mut rig = Rig::new();
    let mut ingest = |folder: &str, levels: &[u32], second: JobState| {
        let job = |(level, state): (u32, _)| Job {
            name: format!("c{level}"),
            state,
            paths: vec![format!("bmk_{level}")],
            ..Job::default()
        };
        for level in levels {
            rig.write(&format!("{folder}/bmk_{level}/agg.json"), rows(&[*level])[0].to_string());
        }
        let jobs = [(1, JobState::Succeeded), (2, second)].map(job).to_vec();
        Manifest { id: "s".into(), jobs, ..Manifest::default() }.write(&rig.dir.path().join(folder)).unwrap();
        rig.ingest_path(folder, &IngestOptions::default());
        rig.shown(Scope::Latest)
    };
    assert_eq!(ingest("whole", &[1, 2], JobState::Succeeded), "s:1 s:2");
    assert_eq!(ingest("part", &[1], JobState::Succeeded), "s:1 s:2");
    assert_eq!(ingest("whole", &[1], JobState::Failed), "s:1");
    assert_eq!(ingest("whole", &[1, 2], JobState::Succeeded), "s:1 s:2");
}

#[test]
fn an_earlier_copy_of_a_sweep_undoes_nothing_and_a_missing_result_is_named() {
    let mut rig = Rig::new();
    let write = |folder: &str, second: i64, jobs: u32, results: u32| {
        for level in 1..=results {
            rig.write(&format!("{folder}/bmk_{level}/agg.json"), row(level, second as f64, 1.0).to_string());
        }
        let state = JobState::Succeeded;
        let job =
            |level| Job { name: format!("c{level}"), state, paths: vec![format!("bmk_{level}")], ..Job::default() };
        let (updated_at, jobs) = (jiff::Timestamp::from_second(second).ok(), (1..=jobs).map(job).collect());
        Manifest { id: "s".into(), updated_at, jobs, ..Manifest::default() }
            .write(&rig.dir.path().join(folder))
            .unwrap();
    };
    write("early", 1, 1, 1);
    write("late", 2, 2, 2);
    write("partial", 2, 2, 1);
    rig.ingest_path("late", &IngestOptions::default());
    let before = rig.points(Scope::Latest);
    assert!(rig.ingest_path("early", &IngestOptions::default()).notes[0].contains("the store has a later state"));
    assert_eq!(rig.ingest_path("partial", &IngestOptions::default()).skipped[0].place, "job c2 in s");
    assert!(before.len() == 2 && rig.points(Scope::Latest) == before);
}

#[test]
fn simulated_points_can_be_left_out() {
    let mut rig = Rig::new();
    rig.add("r", 1, &[row(1, 1.0, 1.0), with(row(2, 1.0, 1.0), json!({"tracemill": {"simulated": true}}))]);
    let only = |simulated| Query { filter: Filter { simulated, ..Filter::default() }, ..Query::default() };
    let levels = [false, true].map(|is| rig.store.points(&only(Some(is))).unwrap().remove(0).concurrency);
    assert_eq!(levels, [1, 2]);
}

fn attempt_url(run: u32, attempt: u32) -> String {
    format!("https://example.com/o/r/actions/runs/{run}/attempts/{attempt}")
}

#[test]
fn a_new_attempt_names_the_curves_that_it_did_not_measure_again() {
    let mut rig = Rig::new();
    rig.add(&attempt_url(7, 1), 1, &rows(&[1, 2]));
    let ingested = rig.add(&attempt_url(7, 2), 1, &[with(row(4, 1.0, 1.0), json!({"hw": "h200"}))]);
    assert_eq!(ingested.hidden.iter().map(|hidden| hidden.points.len()).collect::<Vec<_>>(), [2]);
    assert_eq!(rig.shown(Scope::Runs(vec![attempt_url(7, 1)])), "7:1 7:2");
    assert_eq!(rig.shown(Scope::Runs(vec!["7".into()])), "7:4");
}

#[test]
fn an_unofficial_ingest_leaves_the_date_the_name_and_the_mode_of_an_official_run() {
    let mut rig = Rig::new();
    let before = rig.add("old", 1, &rows(&[1])).runs;
    rig.add("new", 2, &rows(&[2]));
    let (name, append_only) = (Some("trial".to_owned()), Some(true));
    let trial = IngestOptions { unofficial: true, name, append_only, ..IngestOptions::default() };
    assert_eq!(rig.ingest_run("old", 3, &rows(&[1]), trial).runs, before);
    assert_eq!(rig.shown(Scope::Latest), "new:2");
}

#[test]
fn a_purged_attempt_takes_its_date_with_it() {
    let dated = |run, attempt, day: u8| {
        with(row(attempt, 1.0, 1.0), json!({"run_url": attempt_url(run, attempt), "date": format!("2026-03-0{day}")}))
    };
    let all = [dated(7, 1, 1), dated(8, 1, 5), dated(7, 2, 9)];
    let backwards: Vec<Value> = all.iter().rev().cloned().collect();
    for ingests in [all.chunks(1), all.chunks(3), backwards.chunks(1)] {
        let mut rig = Rig::new();
        for rows in ingests {
            rig.write("rows.json", json!(rows).to_string());
            rig.ingest_path("rows.json", &IngestOptions::default());
        }
        rig.store.purge(&[attempt_url(7, 2)], None, "a bad node").unwrap();
        assert_eq!([Scope::Latest, Scope::AsOf(date(2026, 3, 2))].map(|scope| rig.shown(scope)), ["8:1", "7:1"]);
        rig.store.restore(&[attempt_url(7, 2)], None).unwrap();
        assert_eq!(rig.shown(Scope::Latest), "7:2");
    }
}

#[test]
fn a_failed_eval_gives_way_only_to_a_later_one_of_its_workload() {
    let mut rig = Rig::new();
    let of_workload = |lengths: &str, score| with(eval(1, score), json!({"source": format!("eval_m_{lengths}_fp4")}));
    rig.add("long", 1, &[of_workload("8k1k", 0.5)]);
    rig.add("short", 2, &[of_workload("1k1k", 0.95)]);
    assert_eq!(scores(&rig, Scope::Latest), [0.95, 0.5]);
}

#[test]
fn a_date_that_a_user_gives_moves_the_runs_evals() {
    let mut rig = Rig::new();
    for (run, day, score) in [(7, "2026-03-01", 0.5), (8, "2026-03-02", 0.95)] {
        rig.write("a.json", with(eval(1, score), json!({"run_url": attempt_url(run, 1), "date": day})).to_string());
        rig.ingest_path("a.json", &IngestOptions::default());
    }
    rig.store.set_official("7", true, Some(date(2026, 3, 3)), |_| true).unwrap();
    assert_eq!(scores(&rig, Scope::Latest), [0.5]);
    rig.ingest_path("a.json", &IngestOptions { date: Some(date(2026, 3, 4)), ..IngestOptions::default() });
    assert_eq!(scores(&rig, Scope::Latest), [0.95]);
}

#[test]
fn other_products_and_other_runs_are_never_merged() {
    let mut rig = Rig::new();
    let labels = ["h100-sxm", "h100-pcie-lab", "a100-sxm4-80GB", "gb200-nvl72"];
    rig.add("ci/runs/7/a", 1, &labels.map(|label| with(row(1, 1.0, 1.0), json!({"hw": label}))));
    let chips: Vec<_> = rig.points(Scope::Latest).iter().map(|point| point.deployment.hardware.clone()).collect();
    assert_eq!(chips, ["a100-80gb", "gb200", "h100", "h100-pcie"]);

    let mut rig = Rig::new();
    rig.add("ci/runs/7/a", 1, &rows(&[1]));
    rig.add("ci/runs/7/b", 1, &rows(&[1]));
    let undated =
        [(8, 1), (9, 2)].map(|(run, attempt)| with(row(2, 1.0, 1.0), json!({"run_url": attempt_url(run, attempt)})));
    rig.write("undated.json", json!(undated).to_string());
    rig.ingest_path("undated.json", &IngestOptions::default());
    assert_eq!(rig.shown(Scope::All), "8:2 9:2 ci/runs/7/a:1 ci/runs/7/b:1");
}
