//! `tracemill results`, on made-up rows and on a run against the simulated engine.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Ran, read_json, run, simulated_run, tracemill};

fn results(dir: &Path, args: &str) -> Command {
    let mut command = tracemill();
    command.current_dir(dir).arg("results").args(args.split(' ')).args(["--db", "r.db"]);
    command
}

#[track_caller]
fn expect(status: i32, dir: &Path, args: &str) -> Ran {
    run(&mut results(dir, args)).expect_status(status)
}

#[track_caller]
fn listed(dir: &Path, args: &str) -> Vec<Value> {
    serde_json::from_str(&expect(0, dir, &format!("{args} --json")).stdout).expect("an array")
}

fn write_rows(dir: &Path, name: &str, levels: impl IntoIterator<Item = u32>, speed: f64) -> PathBuf {
    let row = |level: u32| {
        json!({
            "hw": "b200", "conc": level, "infmax_model_prefix": "m", "framework": "vllm", "precision": "fp8", "tp": 8,
            "isl": 1024, "osl": 1024, "tput_per_gpu": speed * f64::from(level), "median_intvty": 400.0 / f64::from(level),
        })
    };
    fs_err::write(dir.join(name), levels.into_iter().map(row).collect::<Value>().to_string()).expect("written");
    dir.join(name)
}

#[test]
fn a_pull_request_is_compared_promoted_purged_and_restored() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    write_rows(dir, "main.json", [4, 8, 16], 100.0);
    write_rows(dir, "pr.json", [4, 8], 80.0);
    assert!(expect(2, dir, "list").stderr.contains("there is no store"));
    expect(0, dir, "ingest main.json --dry-run");
    assert!(!dir.join("r.db").exists());
    assert!(expect(0, dir, "ingest main.json --run main").stdout.contains("3 points: 3 added"));
    assert!(expect(1, dir, "ingest pr.json --strict").stderr.contains("hides 1 published point"));
    expect(0, dir, "ingest pr.json --run pr --unofficial");
    assert_eq!((listed(dir, "list").len(), listed(dir, "list --all").len()), (3, 5));

    assert!(expect(1, dir, "compare latest pr").stdout.contains("2 points matched, 2 regressed"));
    expect(0, dir, "compare pr.json main.json");
    expect(0, dir, "compare main pr --assumed-noise 25");
    expect(1, dir, "compare main pr --assumed-noise 25 --require-all");
    expect(2, dir, "compare main pr --hardware h100");
    expect(2, dir, "compare main pr --metric typo");

    assert!(expect(0, dir, "promote pr").stderr.contains("tp8 at conc 16"));
    let latest = listed(dir, "list --all").into_iter().map(|point| point["latest"] == true);
    assert_eq!(latest.collect::<Vec<_>>(), [true, true, false, false, false]);
    assert!(expect(0, dir, "list").stderr.contains("2 of 5 shown"));
    assert!(expect(0, dir, "ingest main.json --run main").stdout.contains("not latest: 3 points"));
    expect(2, dir, "purge pr");
    expect(0, dir, "purge pr --reason slow");
    assert!(expect(0, dir, "ingest pr.json --run pr").stdout.contains("still purged: 2 points"));
    assert_eq!(listed(dir, "list").len(), 3);
    expect(0, dir, "restore pr");
    assert_eq!(listed(dir, "list")[0]["metrics"]["tput_per_gpu"], 320.0);

    assert!(expect(0, dir, "best --interactivity 60").stdout.contains("1.502"));
    expect(1, dir, "best --interactivity 600");
    let costs = expect(0, dir, "frontier -y cost");
    assert_eq!((costs.stdout.lines().count(), costs.stderr.trim()), (3, "hyperscaler prices"));
    assert_eq!(expect(0, dir, "export --all").stdout.lines().count(), 6);
    assert!(expect(0, dir, "inventory --models").stdout.contains("| m | 1k1k | b200 | vllm | fp8 |"));
    fs_err::copy(dir.join("r.db"), dir.join("other.db")).unwrap();
    for store in ["r.db", "other.db"] {
        assert!(expect(2, dir, &format!("export -o {store}")).stderr.contains("is a database"));
    }
}

#[test]
fn the_gate_never_passes_on_the_candidate_itself_or_on_what_it_lacks() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    write_rows(dir, "base.json", [4, 8], 100.0);
    write_rows(dir, "slow.json", [4, 8], 50.0);
    expect(0, dir, "ingest base.json --run base --date 2026-03-01");
    expect(2, dir, "compare latest base");
    expect(0, dir, "ingest slow.json --run slow --date 2026-03-02");
    assert!(expect(1, dir, "compare latest slow").stdout.contains("2 regressed"));
    for mixed in ["frontier --all", "frontier --overlay base", "best --run base,slow --interactivity 1"] {
        assert!(expect(0, dir, mixed).stderr.contains("several official runs"), "{mixed}");
    }
    assert!(!expect(0, dir, "frontier --overlay slow").stderr.contains("several official runs"));

    let changed = |name: &str, key: &str, value: Value| {
        let mut rows = read_json(dir.join("base.json"));
        rows[0][key] = value;
        fs_err::write(dir.join(name), rows.to_string()).unwrap();
    };
    changed("broken.json", "conc", json!(0));
    assert!(expect(1, dir, "compare base.json broken.json").stderr.contains("B has 1 unusable row"));
    for (key, a, b, status, said) in [
        ("median_ttft", json!(2), json!(0), 1, "has no median_ttft in B"),
        ("median_ttft", json!(2), Value::Null, 1, "has no median_ttft in B"),
        ("std_intvty", json!(1), json!(10), 1, ""),
        ("std_intvty", json!(10), json!(1), 0, ""),
        ("num_requests_successful", json!(1000), json!(500), 1, ""),
    ] {
        changed("a.json", key, a);
        changed("b.json", key, b);
        let metrics = if said.is_empty() { format!(" --metric {key}") } else { String::new() };
        assert!(expect(status, dir, &format!("compare a.json b.json --require-all{metrics}")).stderr.contains(said));
    }
}

#[test]
fn unusable_rows_are_named_and_an_unusable_path_stores_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    write_rows(dir, "rows.json", [4, 0], 100.0);
    assert!(expect(2, dir, "ingest rows.json missing.json").stderr.contains("missing.json"));
    assert!(!dir.join("r.db").exists());
    assert!(expect(1, dir, "ingest rows.json").stderr.contains("skipped rows.json row 2: it has no `conc` above 0"));
    assert_eq!(listed(dir, "list").len(), 1);
}

/// The ingest warns of more hidden points than a pipe holds, and nobody reads that pipe. So it stops with all of its
/// rows written and none committed.
#[test]
fn a_killed_ingest_leaves_the_store_as_it_was_and_never_blocks_a_reader() {
    use std::io::Read;
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    let old = write_rows(dir, "old.json", 1..=2, 100.0);
    let long_name = format!("\"{}\"", "m".repeat(2 << 20));
    for path in [old, write_rows(dir, "new.json", [3], 50.0)] {
        fs_err::write(&path, fs_err::read_to_string(&path).unwrap().replace("\"m\"", &long_name)).unwrap();
    }
    expect(0, dir, "ingest old.json");
    let before = listed(dir, "list --all");
    let mut ingest = results(dir, "ingest new.json").stderr(Stdio::piped()).spawn().unwrap();
    ingest.stderr.as_mut().unwrap().read_exact(&mut [0; 1]).unwrap();
    std::thread::sleep(Duration::from_millis(50));
    assert!(listed(dir, "list --all") == before && ingest.try_wait().unwrap().is_none());
    ingest.kill().unwrap();
    ingest.wait().unwrap();
    assert!(listed(dir, "list --all") == before && listed(dir, "runs").len() == 1);
    assert!(expect(0, dir, "ingest new.json").stdout.contains("1 added"));
}

#[test]
fn a_run_of_profile_keeps_its_doubts_and_gets_a_detail() {
    let folder = tempfile::tempdir().unwrap();
    let dir = folder.path();
    simulated_run(tracemill(), &dir.join("run"));
    assert!(expect(0, dir, "ingest run").stdout.contains("--gpus"));
    assert!(expect(0, dir, "ingest run").stdout.contains("1 unchanged"));
    let (point, block) =
        (listed(dir, "list").remove(0), read_json(dir.join("run/profile_export_aiperf.json"))["tracemill"].take());
    assert_eq!(
        [&point["simulated"], &point["gpus"], &point["metrics"]["tput_per_gpu"]],
        [&json!(true), &Value::Null, &Value::Null]
    );
    assert_eq!(
        [&point["requests"]["succeeded"], &point["client_bound"]],
        [&block["requests"]["succeeded"], &block["client_bound"]]
    );

    let store = tracemill_store::Store::open_read_only(&dir.join("r.db")).unwrap();
    let detail = store.detail(point["id"].as_str().unwrap().parse().unwrap()).unwrap().unwrap();
    let cache = detail.cache.unwrap();
    for (share, key) in [(cache.possible, "possible_percent"), (cache.achieved, "reported_percent")] {
        assert!((100.0 * share.unwrap() - block["cache"][key].as_f64().unwrap()).abs() < 0.1, "{key}: {share:?}");
    }
    assert!(!detail.timeline.unwrap().lanes_inferred && detail.server.unwrap().kv_use.iter().any(Option::is_some));
}
