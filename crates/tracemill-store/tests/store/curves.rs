//! Which points are the latest: replacement, append-only runs, attempts, purges and promotion.

use jiff::civil::date;
use serde_json::{Value, json};
use tracemill_store::{IngestOptions, Query, Scope};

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
    let hidden = rig.add("b", 5, &rows(&[2])).hidden;
    assert_eq!(hidden[0].to_string(), "m 8k1k b200 vllm fp4: tp8-ep8 at conc 1, 4");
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

#[test]
fn a_purged_row_stays_purged_when_it_comes_again_among_others() {
    let mut rig = Rig::new();
    let ingest = |rig: &mut Rig, levels: &[u32]| {
        rig.write("rows.json", json!(rows(levels)).to_string());
        rig.ingest_path("rows.json", &IngestOptions::default())
    };
    let levels = |rig: &Rig| rig.points(Scope::Latest).iter().map(|point| point.concurrency).collect::<Vec<_>>();
    ingest(&mut rig, &[1, 2]);
    let outlier = [rig.points(Scope::Latest)[0].id.to_string()];
    rig.store.purge(&outlier, None, "an outlier").unwrap();
    for more in [&[1, 2, 4][..], &[1, 2, 4, 8]] {
        assert_eq!((ingest(&mut rig, more).still_purged, levels(&rig)), (1, more[1..].to_vec()));
    }
    rig.store.restore(&outlier, None).unwrap();
    assert_eq!((levels(&rig), rig.points(Scope::Purged)), (vec![1, 2, 4, 8], vec![]));

    let run = [rig.points(Scope::Latest)[0].run.id.clone()];
    rig.store.purge(&run, None, "a wrong image").unwrap();
    rig.write("rows.json", json!([row(4, 400.0, 100.0), row(8, 7.0, 7.0)]).to_string());
    rig.ingest_path("rows.json", &IngestOptions::default());
    assert_eq!(levels(&rig), [8], "only the point that was measured again counts");
}

#[test]
fn an_ingest_counts_the_rows_that_it_merges_or_that_are_not_latest() {
    let mut rig = Rig::new();
    rig.add("new", 5, &rows(&[1]));
    let other_curve = changed(rows(&[8]), &json!({"hw": "h100"}));
    let old = rig.add("old", 1, &[rows(&[1, 2, 2]), other_curve].concat());
    assert_eq!((old.points.added, old.repeats, old.superseded), (3, 1, 2));
    rig.store.set_official("old", true, Some(date(2026, 3, 9)), |_| true).unwrap();
    assert_eq!(rig.shown(Scope::Latest), "old:1 old:2 old:8");
}

#[test]
fn a_run_has_the_date_of_its_last_attempt_in_any_order_of_arrival() {
    let dated = |row: Value, attempt: u32, day: &str| {
        with(row, json!({"date": day, "run_url": format!("https://example.com/actions/runs/7/attempts/{attempt}")}))
    };
    let eval = json!({"hw": "b200", "model": "m", "task": "gsm8k", "score": 0.9});
    let mut parts = [
        dated(eval, 1, "2026-03-09"),
        dated(row(1, 1.0, 1.0), 1, "2026-03-01"),
        dated(row(2, 1.0, 1.0), 2, "2026-03-02"),
    ];
    for _ in 0..parts.len() {
        parts.rotate_left(1);
        for size in [1, parts.len()] {
            let mut rig = Rig::new();
            for rows in parts.chunks(size) {
                rig.write("rows.json", json!(rows).to_string());
                rig.ingest_path("rows.json", &IngestOptions::default());
            }
            let shown = [1, 2].map(|day| rig.shown(Scope::AsOf(date(2026, 3, day))));
            assert_eq!(shown, ["", "7:2"], "{parts:?} by {size}");
        }
    }
}

#[test]
fn a_changelog_that_comes_after_its_rows_still_makes_them_append_only() {
    let mut rig = Rig::new();
    rig.add("a", 1, &rows(&[1]));
    rig.add("b", 2, &rows(&[2]));
    rig.add("b", 2, &[json!({"head_ref": "abc", "entries": [{"config-keys": ["k"], "append-only": true}]})]);
    assert_eq!(rig.shown(Scope::Latest), "a:1 b:2");
}
