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
    let mut rig = Rig::new();
    for (file, rows) in [("benchmarks.json", 435), ("benchmarks-history.json", 1462)] {
        assert_eq!(
            rig.ingest_path(shared(&format!("data/results/{file}")), &IngestOptions::default()).points.total(),
            rows
        );
    }
    let db = rig.dir.path().join("results.db");
    let ingest = || {
        Store::create(&db).unwrap().ingest(read(&[shared("data/results")], &IngestOptions::default()).unwrap()).unwrap()
    };
    let first = ingest();
    // 230 points are in both files.
    assert_eq!((first.points.added, first.evals.added, first.skipped), (435 + 1462 - 230, 531 + 66, vec![]));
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
