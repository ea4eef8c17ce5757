//! What differs under `inferencex-e2e/`.

use serde_json::{Value, json};
use tracemill_catalog::{Catalog, ChangeOptions, Evals, Filter, Location, NewEntry, Retirement, Selection};

use crate::support::{Repo, assert_clean, assert_finds, assert_refused, rules};

const MASTER: &str = "inferencex-e2e/configs/acme-master.yaml";
const LOG: &str = "inferencex-e2e/perf-changelog.yaml";
const SINGLE: &str = "inferencex-e2e/benchmarks/single_node/srt-slurm-recipes/owl/sglang/variants.yaml";
const MULTI: &str = "inferencex-e2e/benchmarks/multi_node/srt-slurm-recipes/k3/vllm/disagg-variants.yaml";

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn rows_have_recipes_node_counts_and_suites() {
    let repo = Repo::of("later");
    assert_clean(&repo.check_tree());
    let rows = repo.rows();
    assert_eq!(column(&rows, "node-count"), json!([null, null, 6, 6, 4, 6]));
    assert_eq!(
        column(&rows, "eval-framework"),
        json!([null, "lm-eval", "kimi-vendor", "kimi-vendor", "lm-eval", "lm-eval"])
    );
    assert_eq!(column(&rows, "eval-only"), json!([null, null, null, null, null, true]));
    assert_eq!(rows[0]["srt-recipe"], "benchmarks/single_node/srt-slurm-recipes/owl/sglang/variants.yaml");
    assert_eq!(rows[2]["exp-name"], "kimik3_p2x1dwdp4_d1x1ep8dpa_conc32_kvdram-simple");
    let decode = json!({"num-worker": 0, "tp": 8, "pp": 2, "dcp-size": 1, "pcp-size": 1, "ep": 1, "dp-attn": false});
    assert_eq!((&rows[4]["prefill"]["num-worker"], &rows[4]["decode"]), (&json!(1), &decode));
    assert_eq!((&rows[4]["power"], &rows[4]["require-power"]), (&json!(true), &json!(true)));

    repo.replace(MULTI, "benchmark: {", "benchmark: { colocate_with_frontend: false,");
    repo.replace(MASTER, "power: true\n        worker", "num-nodes: 5\n        worker");
    assert_eq!(column(&repo.rows(), "node-count"), json!([null, null, 7, 7, 5, 7]));
}

#[test]
fn the_catalog_is_found_from_inside_and_takes_upstreams_paths() {
    let repo = Repo::of("later");
    for folder in ["", "inferencex-e2e"] {
        let location =
            Location { config_files: vec!["configs/acme-master.yaml".into()], ..Location::of(repo.path(folder)) };
        let matrix =
            Catalog::open(&location).unwrap().plan(&Selection::all(), &Filter::default(), Evals::None).unwrap();
        assert_eq!(matrix.points.len(), 5);
    }
}

#[test]
fn a_point_gets_its_own_variant_with_the_masters_values() {
    let repo = Repo::of("later");
    let catalog = repo.open();
    let points = catalog.plan(&Selection::all(), &Filter::default(), Evals::None).unwrap().points;
    let [recipe] = &catalog.recipes(&points[1]).unwrap()[..] else { panic!("one recipe") };
    for line in ["max-running-requests: 2", "container: acme/sglang:v3", "type: custom", "schema: 2"] {
        assert!(recipe.to_yaml().contains(line), "{}", recipe.to_yaml());
    }
}

#[test]
fn each_slip_gives_one_finding() {
    let slips = [
        (MASTER, "override_wide", "override_narrow", "recipe-variant", "no variant", true),
        (MASTER, "srt-recipe: variants.yaml", "srt-recipe: other.yaml", "recipe-missing", "does not exist", true),
        (MASTER, "override_wide", "override_*", "schema", "does not name one variant", true),
        (MASTER, "dir: owl/sglang", "dir: ../owl", "schema", "plain relative path", true),
        (MASTER, "  srt-recipe-dir: owl/sglang\n", "", "schema", "needs `srt-recipe-dir`", true),
        (MASTER, "[32, 16]", "[32, 32]", "schema", "repeats 32", true),
        (MASTER, "[32, 16]", "[32, 16]\n        num-nodes: 3", "schema", "has no `num-nodes`", true),
        (MASTER, "ep: 1, dwdp", "ep: 2, dwdp", "schema", "cannot be combined", true),
        (MASTER, "isl: 8192", "isl: 1024", "schema", "`require-power`", true),
        (
            MASTER,
            "worker: { tp: 8,",
            "decode: { num-worker: 0, tp: 8, ep: 1, dp-attn: no }\n        prefill: { num-worker: 1, tp: 8,",
            "schema",
            "one `worker`",
            false,
        ),
        (MASTER, "[1, 2]", "[1, 2, 4]", "recipe-variant", "the concurrency 4", false),
        (SINGLE, "gpus: 2", "gpus: 4", "recipe-gpus?", "has 4", false),
        (
            SINGLE,
            "name: owl",
            "model: { container: 'acme/sglang:v3' }",
            "recipe-bound-field",
            "`model.container`",
            false,
        ),
        (SINGLE, "LOG_LEVEL: warn", "SGLANG_SIMULATE_ACC_LEN: '2.50'", "acceptance-setup", "may not force", false),
        (SINGLE, "steps: 3", "steps: 4", "acceptance-missing", "no golden", false),
        (MULTI, "nodes: 4,", "nodes: 4, workers: 3,", "recipe-workers", "2 prefill workers", false),
        (
            "inferencex-e2e/configs/runners.yaml",
            "batch: [gb300-lab_0]",
            "batch: [gb300-lab_9]",
            "runner-cluster",
            "in no cluster",
            false,
        ),
    ];
    let repo = Repo::of("later");
    for (path, old, new, rule, words, stops_planning) in slips {
        let original = repo.read(path);
        repo.replace(path, old, new);
        let mut findings = repo.check_tree();
        findings.retain(|finding| finding.rule != "recipe-gpus" || rule == "recipe-gpus?");
        assert_finds(&findings, rule, words);
        assert_eq!(repo.try_rows(&Selection::all(), &Filter::default(), Evals::Some).is_err(), stops_planning, "{new}");
        repo.write(path, original);
    }
}

#[test]
fn fingerprints_cover_recipes_and_trimming_covers_chunks() {
    let repo = Repo::of("later");
    repo.log_to(LOG, "kimik3-*", "  no-evals: true\n");
    let plan = || repo.plan_changes(ChangeOptions { trim: true, ..ChangeOptions::default() }).unwrap();
    let before = plan();
    assert_eq!(column(before["multi_node"]["agentic"].as_array().unwrap(), "conc"), json!([[16]]));
    assert_eq!(before["multinode_agentic_evals"], json!([]));
    repo.replace(MULTI, "name: k3", "name: other");
    assert_eq!(plan(), before);
    repo.replace(MULTI, "type: store", "type: cache");
    assert_ne!(
        plan()["multi_node"]["agentic"][0]["recipe-fingerprint"],
        before["multi_node"]["agentic"][0]["recipe-fingerprint"]
    );
}

#[test]
fn only_a_change_of_points_needs_the_one_entry() {
    let repo = Repo::of("later");
    repo.replace(MULTI, "name: k3", "name: other");
    repo.replace(MASTER, "owl-fp8-gb300-sglang:", "owl-renamed:");
    assert_clean(&repo.check_change());
    repo.replace("inferencex-e2e/configs/srt-recipes/agentic.yaml", "custom", "other");
    repo.replace(MASTER, "owl-renamed:", "owl-fp8-gb300-sglang:");
    assert_eq!(rules(&repo.check_change()), ["changelog-coverage"; 2]);

    let add = |text: &str| {
        repo.open().add_to_changelog(None, &NewEntry { description: vec![text.into()], ..NewEntry::default() })?.apply()
    };
    add("First").unwrap();
    repo.replace(MASTER, "acme/trt:v4", "acme/trt:v5");
    let first = repo.read(LOG);
    for (edited, cause) in [
        (first.replace("- First", "- \"First\"  # keep"), "lose its comments"),
        (format!("{first}  all-evals: true\n"), "has other flags"),
    ] {
        repo.write(LOG, edited);
        assert_refused(add("Second"), cause);
    }
    repo.write(LOG, first);
    add("Second").unwrap();
    assert!(repo.read(LOG).contains("    - elk-fp4-gb300-trt\n  description:\n    - First\n    - Second\n"));
    assert_clean(&repo.check_change());
    repo.replace(LOG, "Second", "第二");
    assert_finds(&repo.check_change(), "changelog-english", "English");
    repo.replace(LOG, "第二", "Second");
    repo.log_to(LOG, "elk-*", "");
    assert_finds(&repo.check_change(), "changelog-single-entry", "only one");
    assert_refused(add("Third"), "already name");
}

#[test]
fn retired_entries_are_deleted() {
    let repo = Repo::of("later");
    let retire = |key: &str, purge| {
        repo.open().retire(&Retirement { keys: vec![key.into()], purge, ..Retirement::default() })?.apply()
    };
    retire("owl-*", false).unwrap();
    retire("kimik3-*", true).unwrap();
    assert!(repo.read(MASTER).starts_with("elk-fp4") && !repo.path("inferencex-e2e/configs/deprecated").exists());
    assert!(repo.path(SINGLE).exists() && !repo.path(MULTI).exists());
    assert_clean(&repo.check_change());
}
