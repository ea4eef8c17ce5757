//! Which points are the latest: replacement, append-only runs, attempts, purges and promotion.

use jiff::civil::date;
use serde_json::{Value, json};
use tracemill_store::{IngestOptions, Planned, Query, Scope};

use crate::support::{Rig, row, rows, with};

fn append_only() -> IngestOptions {
    IngestOptions { append_only: Some(true), ..IngestOptions::default() }
}

fn changed(rows: Vec<Value>, changes: &Value) -> Vec<Value> {
    rows.into_iter().map(|row| with(row, changes.clone())).collect()
}

#[test]
fn the_newest_run_replaces_its_curve_and_says_what_that_hides() {
    let mut rig = Rig::new();
    rig.add("a", 1, &[rows(&[1, 2, 4]), changed(rows(&[8]), &json!({"spec_decoding": "mtp"}))].concat());
    let kept = rig.points(Scope::Latest).into_iter().find(|point| point.concurrency == 2).unwrap();
    let planned =
        Planned { deployment: (*kept.deployment).clone(), workload: kept.workload, concurrency: 2, simulated: false };
    let foreseen = rig.store.would_hide(&[planned]).unwrap();
    let hidden = rig.add("b", 5, &rows(&[2])).hidden;
    assert_eq!(hidden[0].to_string(), "m 8k1k b200 vllm fp4: tp8-ep8 at conc 1, 4");
    assert_eq!(foreseen, hidden);
    assert!(rig.add("old", 3, &rows(&[1, 2, 4])).hidden.is_empty());
    assert_eq!(rig.shown(Scope::Latest), "a:8 b:2");
    assert_eq!(rig.shown(Scope::AsOf(date(2026, 3, 4))), "a:8 old:1 old:2 old:4");
    assert_eq!(rig.shown(Scope::AsOfRun("a".into())), "a:1 a:2 a:4 a:8");
    assert_eq!(rig.shown(Scope::AsOf(date(2026, 2, 28))), "");
}

#[test]
fn an_agentic_curve_spans_its_variants_and_a_simulated_one_stands_apart() {
    let mut rig = Rig::new();
    let agentic =
        |level, changes| changed(changed(rows(&[level]), &json!({"scenario_type": "agentic-coding"})), &changes);
    rig.add("a", 1, &agentic(1, json!({"spec_decoding": "mtp", "kv_offloading": "dram"})));
    rig.add("b", 2, &agentic(2, json!({})));
    rig.add("sim", 3, &agentic(4, json!({"tracemill": {"simulated": true}})));
    assert_eq!(rig.shown(Scope::Latest), "b:2 sim:4");
}

#[test]
fn append_only_runs_inherit_down_a_chain_of_one_image() {
    let mut rig = Rig::new();
    rig.add("first", 1, &rows(&[64]));
    rig.add("base", 2, &rows(&[1, 2]));
    assert!(rig.ingest_run("c", 3, &rows(&[2, 4]), append_only()).hidden.is_empty());
    rig.ingest_run("d", 4, &rows(&[8]), append_only());
    assert_eq!(rig.shown(Scope::Latest), "base:1 c:2 c:4 d:8");
    let other_image = changed(rows(&[16]), &json!({"image": "example/engine:2"}));
    assert_eq!(rig.ingest_run("e", 5, &other_image, append_only()).hidden[0].points.len(), 4);
    assert_eq!(rig.shown(Scope::Latest), "e:16");
}

#[test]
fn only_the_highest_attempt_counts_and_ids_order_the_runs_of_a_day() {
    let mut rig = Rig::new();
    let url = |id: u32, attempt: u32| format!("https://example.com/actions/runs/{id}/attempts/{attempt}");
    rig.add(&url(100, 2), 1, &rows(&[2]));
    rig.add(&url(100, 1), 1, &[row(1, 1.0, 1.0), with(row(8, 1.0, 1.0), json!({"hw": "h100"}))]);
    rig.add(&url(99, 1), 1, &rows(&[4]));
    assert_eq!(rig.shown(Scope::Latest), "100:2");
    rig.store.purge(&[url(100, 2)], None, "bad node").unwrap();
    assert_eq!(rig.shown(Scope::Latest), "100:1 100:8");
}

#[test]
fn a_purge_needs_a_reason_outlasts_an_ingest_and_is_undone() {
    let mut rig = Rig::new();
    rig.add("a", 1, &rows(&[1]));
    rig.add("b", 2, &rows(&[2, 4]));
    let (run, point) = (["b".to_owned()], [rig.points(Scope::Latest)[0].id.to_string()]);
    assert!(rig.store.purge(&run, None, " ").is_err());
    assert!(rig.store.purge(&["b".to_owned(), "typo".to_owned()], None, "half of it").is_err());
    assert_eq!(rig.shown(Scope::Latest), "b:2 b:4");

    rig.store.purge(&point, None, "an outlier").unwrap();
    assert_eq!(rig.shown(Scope::Latest), "b:4");
    rig.store.purge(&run, None, "a wrong image").unwrap();
    assert_eq!(rig.add("b", 2, &rows(&[2, 4, 8])).still_purged, 3);
    assert_eq!([Scope::Latest, Scope::All, Scope::Purged].map(|scope| rig.shown(scope)), ["a:1", "a:1", "b:2 b:4 b:8"]);

    rig.store.restore(&run, None).unwrap();
    assert_eq!(rig.shown(Scope::Latest), "b:4 b:8");
    rig.store.restore(&point, None).unwrap();
    assert_eq!(rig.shown(Scope::Latest), "b:2 b:4 b:8");
    assert!(rig.store.restore(&point, None).is_err());
    assert_eq!(rig.store.purges().unwrap()[1].reason, "a wrong image");
}

#[test]
fn an_unofficial_run_is_only_an_overlay_until_it_is_promoted() {
    let mut rig = Rig::new();
    let unofficial = || IngestOptions { unofficial: true, ..IngestOptions::default() };
    rig.add("a", 1, &rows(&[1, 2]));
    assert!(rig.ingest_run("pr", 2, &rows(&[2]), unofficial()).hidden.is_empty());
    rig.add("pr", 2, &rows(&[2]));
    assert_eq!(rig.shown(Scope::Latest), "a:1 a:2");
    assert_eq!(rig.store.points(&Query { overlay: vec!["pr".into()], ..Query::default() }).unwrap().len(), 3);

    let refused = rig.store.set_official("pr", true, None, |_| false).unwrap();
    assert_eq!((refused.latest_points, refused.hidden.len(), rig.shown(Scope::Latest).as_str()), (1, 1, "a:1 a:2"));
    rig.store.set_official("pr", true, None, |_| true).unwrap();
    rig.ingest_run("pr", 2, &rows(&[2]), unofficial());
    assert_eq!(rig.shown(Scope::Latest), "pr:2");
}
