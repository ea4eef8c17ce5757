//! InferenceX's published rows, which are not part of this repository.

use std::collections::BTreeMap;

use jiff::civil::date;
use serde_json::Value;
use tracemill_store::{IngestOptions, Scope, Stat, Store, read};

use crate::frontiers::check_every_pair_of_axes;
use crate::support::{Rig, shared};

#[test]
#[ignore = "needs ../shared"]
fn all_rows_ingest_twice_with_no_change() {
    let rig = Rig::new();
    let db = rig.dir.path().join("results.db");
    let ingest = || {
        Store::create(&db).unwrap().ingest(read(&[shared("data/results")], &IngestOptions::default()).unwrap()).unwrap()
    };
    let first = ingest();
    // 230 points are in both files.
    assert_eq!((first.points.added, first.evals.added, first.skipped), (435 + 1462 - 230, 531 + 66, vec![]));
    assert_eq!((first.repeats, first.listings.added), (230, 689));
    let bytes = fs_err::read(&db).unwrap();
    assert_eq!(ingest().points.unchanged, first.points.added);
    assert!(bytes == fs_err::read(&db).unwrap(), "the file changed");
}

#[test]
#[ignore = "needs ../shared"]
fn latest_points_and_frontiers_equal_a_brute_force_computation() {
    let mut rig = Rig::new();
    rig.ingest_path(shared("data/results"), &IngestOptions::default());
    let rows = |file: &str| {
        serde_json::from_slice::<Vec<Value>>(&fs_err::read(shared("data/results").join(file)).unwrap()).unwrap()
    };
    let rows = [rows("benchmarks.json"), rows("benchmarks-history.json")].concat();
    for cutoff in [date(2026, 1, 15), date(2026, 4, 1), date(2026, 12, 31)] {
        let mut newest: BTreeMap<String, BTreeMap<(String, String), Vec<u64>>> = BTreeMap::new();
        for row in rows.iter().filter(|row| row["date"].as_str() <= Some(&cutoff.to_string())) {
            let curve = ["hardware", "framework", "precision", "spec_method", "disagg", "isl", "osl"]
                .map(|key| row[key].to_string());
            let run = (row["date"].to_string(), row["run_url"].to_string());
            let rate = row["metrics"]["tput_per_gpu"].as_f64().unwrap().to_bits();
            newest.entry(curve.join(" ")).or_default().entry(run).or_default().push(rate);
        }
        let mut expected: Vec<u64> = newest.into_values().flat_map(|mut runs| runs.pop_last().unwrap().1).collect();
        let points = rig.points(Scope::AsOf(cutoff));
        let mut found: Vec<u64> =
            points.iter().map(|point| point.metrics.get("tput_per_gpu").unwrap().to_bits()).collect();
        expected.sort_unstable();
        expected.dedup();
        found.sort_unstable();
        assert_eq!(found, expected, "as of {cutoff}");
        assert!(check_every_pair_of_axes(&points, Stat::Median) > points.len());
    }
}

/// The API of that time replaced each topology on its own, so 61 of its latest rows are older than their curve's
/// newest run. The history was thinned in another way, and has further points of those newest runs.
#[test]
#[ignore = "needs ../shared"]
fn every_row_is_accounted_for_file_by_file_as_all_together() {
    let (mut by_file, mut together, plain) = (Rig::new(), Rig::new(), IngestOptions::default());
    let file = |name: &str| shared(&format!("data/results/{name}.json"));
    let counts = |rig: &Rig| [Scope::Latest, Scope::All].map(|scope| rig.points(scope).len());
    for name in ["evaluations", "supplemental-evals", "reliability", "availability"] {
        by_file.ingest_path(file(name), &plain);
    }
    assert_eq!((by_file.ingest_path(file("benchmarks"), &plain).superseded, counts(&by_file)), (61, [374, 435]));
    let history = by_file.ingest_path(file("benchmarks-history"), &plain);
    assert_eq!((history.points.total(), counts(&by_file)), (1462, [463, 1667]));
    together.ingest_path(shared("data/results"), &plain);
    assert!(
        [Scope::Latest, Scope::All].into_iter().all(|scope| by_file.points(scope.clone()) == together.points(scope))
    );

    let rows: Vec<Value> = serde_json::from_slice(&fs_err::read(file("reliability")).unwrap()).unwrap();
    let jobs: u64 = together.store.reliability(None, None).unwrap().iter().map(|count| count.total).sum();
    assert_eq!(jobs, rows.iter().map(|row| row["total"].as_u64().unwrap()).sum::<u64>());
}
