//! Plans of whole catalogs and of chosen keys.

use std::num::NonZeroUsize;

use serde_json::{Value, json};
use tracemill_catalog::{Evals, Filter, ScenarioType, Selection, Thinking, summarise};

use crate::support::*;

const FIXED: &str = "owl-fp8-h200-vllm";
const AGENTIC: &str = "owl-fp8-h200-vllm-agentic";
const DISAGG: &str = "owl-fp8-h200-dynamo-vllm";
const AGG: &str = "elk-fp4-h200-dynamo-sglang";

fn keys(keys: &[&str]) -> Selection {
    Selection::Keys(keys.iter().map(|key| (*key).to_owned()).collect())
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn each_shape_has_its_row() {
    let rows = Repo::sample().rows();
    assert_eq!(column(&rows, "conc"), json!([4, 8, 4, 8, 16, 32, 48, 2, 1, 2, 8, [8], [16], [32], [4, 64, 16]]));
    let single_fixed = json!({
        "image": "acme/vllm:v1", "model": "acme/Owl-70B", "model-prefix": "owl", "precision": "fp8", "framework": "vllm",
        "runner": "h200", "spec-decoding": "none", "tp": 8, "pp": 1, "dcp-size": 1, "pcp-size": 1, "ep": 8, "dp-attn": false,
        "conc": 48, "isl": 8192, "osl": 1024, "max-model-len": 9472, "exp-name": "owl_8k1k", "disagg": false, "run-eval": true,
    });
    assert_eq!(rows[6], single_fixed);
    let single_agentic = json!({
        "image": "acme/vllm:v1", "model": "acme/Owl-70B", "model-prefix": "owl", "precision": "fp8", "framework": "vllm",
        "runner": "cluster:h200-lab", "spec-decoding": "mtp", "tp": 4, "pp": 1, "dcp-size": 1, "pcp-size": 1, "ep": 1,
        "dp-attn": false, "conc": 8, "kv-offloading": "dram", "kv-offload-backend": {"name": "native"}, "total-cpu-dram-gb": 819,
        "duration": 3600, "scenario-type": "agentic-coding", "exp-name": "owl_tp4_conc8_kvdram-native_spec-mtp", "run-eval": false,
    });
    assert_eq!(rows[10], single_agentic);
    assert_eq!(rows[11]["exp-name"], "owl_p3x8ep8_d2x8_conc8");
    assert_eq!(rows[11]["router"], json!({"name": "dynamo-router", "version": "1.6"}));
    assert_eq!(
        rows[11]["decode"],
        json!({"num-worker": 2, "tp": 8, "pp": 1, "dcp-size": 1, "pcp-size": 1, "ep": 1, "dp-attn": false})
    );
    assert_eq!((&rows[14]["eval-conc"], &rows[14]["disagg"]), (&json!(64), &json!(false)));
}

#[test]
fn limits_treat_lists_ranges_and_agentic_items_differently() {
    let repo = Repo::sample();
    let concurrencies =
        |filter: Filter| column(&repo.try_rows(&Selection::all(), &filter, Evals::None).unwrap(), "conc");
    let within = |min, max| Filter { min_concurrency: min, max_concurrency: max, ..Filter::default() };
    assert_eq!(concurrencies(within(Some(6), Some(20))), json!([8, 6, 12, 20, 8, [8], [16], [16]]));
    assert_eq!(concurrencies(within(None, Some(3))), json!([3, 3, 2, 1, 2, [3]]));
    assert_eq!(concurrencies(within(Some(0), None)), json!([1, 2, 8, [8], [16], [32]]));
    assert_eq!(concurrencies(within(None, Some(-1))), json!([]));
    assert_eq!(
        concurrencies(Filter { step: 4, max_tp: Some(8), ..within(Some(17), None) }),
        json!([17, 48, [32], [64]])
    );

    let fixed = |filter: Filter| repo.try_rows(&keys(&[FIXED]), &filter, Evals::None).unwrap();
    assert_eq!(column(&fixed(Filter { max_tp: Some(4), ..Filter::default() }), "tp"), json!([4, 4]));
    assert_eq!(fixed(Filter { max_ep: Some(2), ..Filter::default() })[2]["ep"], 2);
    assert_refused(repo.try_rows(&Selection::all(), &within(Some(9), Some(8)), Evals::None), "above the maximum");
    assert_refused(
        repo.try_rows(&Selection::all(), &Filter { step: 1, ..Filter::default() }, Evals::None),
        "at least 2",
    );
}

#[test]
fn keys_come_in_argument_order_and_once() {
    let repo = Repo::sample();
    let filter = Filter { concurrencies: vec![4, 16], lengths: vec!["8k1k".parse().unwrap()], ..Filter::default() };
    let rows = repo.try_rows(&keys(&[AGG, "*-h?00-*"]), &filter, Evals::None).unwrap();
    assert_eq!(column(&rows, "conc"), json!([[4, 16], 4, 16, [16]]));
    assert_refused(
        repo.try_rows(&keys(&["owl-fp8-h200-vlm"]), &filter, Evals::None),
        "did you mean `owl-fp8-h200-vllm`",
    );
    assert_refused(repo.try_rows(&keys(&["yak-*"]), &filter, Evals::None), "no config key matches `yak-*`");
}

#[test]
fn a_node_filter_expands_labels() {
    let repo = Repo::sample();
    let runners = |selection: &Selection, part: &str| {
        let filter = Filter {
            node: Some(part.to_owned()),
            scenario_types: vec![ScenarioType::Agentic],
            concurrencies: vec![1],
            ..Filter::default()
        };
        column(&repo.try_rows(selection, &filter, Evals::None).unwrap(), "runner")
    };
    assert_eq!(runners(&Selection::all(), "lab"), json!(["h200-lab_0", "h200-lab_1"]));
    assert_eq!(runners(&keys(&[AGENTIC]), "lab"), json!(["cluster:h200-lab", "h200-lab_0", "h200-lab_1"]));
    assert_eq!(runners(&Selection::all(), "b200"), json!([]));
}

#[test]
fn evals_take_the_highest_and_the_median() {
    let repo = Repo::sample();
    let rows = |evals| repo.try_rows(&Selection::all(), &Filter::default(), evals).unwrap();
    let marked: Vec<Value> = rows(Evals::Some).into_iter().filter(|row| row["run-eval"] == true).collect();
    assert_eq!(column(&marked, "conc"), json!([32, 48, [4, 64, 16]]));
    assert_eq!(column(&rows(Evals::Only), "conc"), json!([32, 48, 8, [32], [4, 64, 16]]));
    assert_eq!(rows(Evals::None)[8].get("run-eval"), None);

    let all = rows(Evals::All);
    assert_eq!(column(&all, "conc"), json!([4, 8, 16, 32, 48, 1, 2, 8, [8, 16, 32], [4, 16, 64]]));
    assert_eq!((&all[8]["eval-conc"], &all[8]["exp-name"]), (&json!(32), &json!("owl_p3x8ep8_d2x8_conc8")));
    assert_eq!((all[9].get("eval-conc"), &all[9]["eval-all-concs"]), (None, &json!(true)));
}

#[test]
fn chunks_share_a_server() {
    let filter = Filter { chunk_size: NonZeroUsize::new(2).unwrap(), ..Filter::default() };
    let rows = Repo::sample().try_rows(&keys(&[DISAGG]), &filter, Evals::None).unwrap();
    assert_eq!(column(&rows, "exp-name"), json!(["owl_p3x8ep8_d2x8_conc8x16", "owl_p3x8ep8_d2x8_conc32"]));
}

#[test]
fn the_summary_counts_gpus_and_hours() {
    let matrix = Repo::sample().open().plan(&keys(&[DISAGG, AGG]), &Filter::default(), Evals::Some).unwrap();
    let lines = summarise(&matrix.points);
    let shown: Vec<_> = lines
        .iter()
        .map(|line| (line.setup.topology.to_string(), line.setup.topology.gpus(), line.gpu_hours()))
        .collect();
    assert_eq!(shown, [("3P2D TEP8/TP8".to_owned(), 40, Some(120.0)), ("1xDEP16".to_owned(), 16, None)]);
}

#[test]
fn a_point_gives_its_resolved_recipe_and_its_golden_length() {
    let repo = Repo::sample();
    let catalog = repo.open();
    let point = catalog.plan(&keys(&[DISAGG]), &Filter::default(), Evals::None).unwrap().points.remove(0);
    let [recipe] = &catalog.recipes(&point).unwrap()[..] else { panic!("one recipe") };
    assert_eq!((recipe.file(), recipe.selector.as_deref()), (RECIPE, Some("override_agentic")));
    assert!(recipe.to_yaml().starts_with("name: owl_agentic\n") && recipe.to_yaml().contains("  prefill_nodes: 3\n"));
    let golden = catalog.golden().unwrap();
    assert_eq!(golden.lengths("owl", Thinking::On, recipe.draft_length())[0].0, 2.25);
    assert!(golden.lengths("ow", Thinking::On, None).is_empty());
}

#[test]
fn a_catalog_saved_on_windows_plans_the_same_rows() {
    let expected = Repo::sample().rows();
    let forms: [fn(String) -> Vec<u8>; 3] = [
        String::into_bytes,
        |text| format!("\u{feff}{text}").into_bytes(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for form in forms {
        let repo = Repo::sample();
        for path in [MASTER, "configs/runners.yaml", RECIPE] {
            repo.write(path, form(repo.read(path).replace('\n', "\r\n")));
        }
        repo.write("configs/._acme-master.yaml", [0, 5, 22, 7]);
        assert_eq!(repo.rows(), expected);
        assert_clean(&repo.check_change());
    }
}

#[test]
fn anchors_and_whole_floats_mean_what_they_say() {
    let repo = Repo::sample();
    let expected = repo.rows();
    repo.replace(MASTER, "owl-fp8-h200-vllm:\n", "owl-fp8-h200-vllm: &first\n");
    repo.replace(MASTER, "agentic:\n  image: acme/vllm:v1\n  model: acme/Owl-70B\n", "agentic:\n  <<: *first\n");
    repo.replace(MASTER, "conc-end: 48", "conc-end: 48.0");
    repo.replace(MASTER, "multinode: false", "multinode: no");
    assert_eq!(repo.rows(), expected);
}
