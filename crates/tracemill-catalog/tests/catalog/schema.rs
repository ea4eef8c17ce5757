//! Each slip in a config gives one finding at its line, and most stop planning.

use tracemill_catalog::{Evals, Filter, Selection};

use crate::support::*;

/// The text to replace, its replacement, the rule, and words of the finding.
const SLIPS: &[(&str, &str, &str, &str)] = &[
    ("conc-start: 4", "conc-start: [4]", "schema", "remove the brackets: `conc-start: 4`"),
    ("conc-start: 4", "conc-start: [4, 8]", "schema", "use `conc-list`"),
    ("conc-start: 4", "conc-start: 64", "schema", "above `conc-end`"),
    ("conc-start: 4,", "conc-list: [1], conc-start: 4,", "schema", "both a concurrency list and a range"),
    ("conc-start: 4,", "", "schema", "no whole range"),
    ("conc-list: [4, 8]", "conc-list: 4", "schema", "must be a list"),
    ("conc-list: [4, 8]", "conc-list: [4, 0]", "schema", "from 1 to"),
    ("conc-list: [4, 8]", "conc-list: [4 8]", "schema", "the text \"4 8\""),
    ("conc-end: 48", "conc-end: 99999999999999999999", "schema", "from 1 to"),
    ("tp: 4, conc", "tp: '4', conc", "schema", "unquoted"),
    ("tp: 4, conc", "tp: 4.5, conc", "schema", "one whole number"),
    ("tp: 4, conc", "tp: -4, conc", "schema", "from 1 to"),
    ("tp: 4, conc", "tp: true, conc", "schema", "the boolean true"),
    ("tp: 4, conc", "tp: 4, dcp-size: 3, conc", "schema", "does not divide"),
    ("tp: 4, conc", "tp: 4, pp: 0, conc", "schema", "from 1 to"),
    ("tp: 4, conc", "tp: 4, tp: 2, conc", "repeated-key", "`tp` is repeated"),
    ("tp: 4, conc", "tp: 4, kv-p2p-transfer: nixl, conc", "schema", "single-node item"),
    ("tp: 4, conc", "tp: 4, duration: 60, conc", "unknown-field", "the fields are"),
    ("tp: 4, conc", "tp: 4, srt-recipe: a.yaml, conc", "unknown-field", "`srt-recipe`"),
    ("tp: 4, conc", "tp: 4, spec-decoding: MTP, conc", "schema", "did you mean `mtp`"),
    ("num-worker: 3", "num_worker: 3", "unknown-field", "did you mean `num-worker`"),
    ("  image: acme/vllm:v1", "  imgae: acme/vllm:v1", "unknown-field", "did you mean `image`"),
    ("  model: acme/Owl-70B\n", "", "schema", "`model` is missing"),
    ("  multinode: false", "  multinode: 'false'", "schema", "true or false"),
    ("  multinode: false", "  multinode: false\n  disagg: true", "schema", "needs `multinode: true`"),
    ("    fixed-seq-len:", "    fixed_seq_len:", "unknown-field", "did you mean `fixed-seq-len`"),
    ("version: \"1.6\"", "version: 1.6", "schema", "put it in quotes"),
    ("version: \"1.6\"", "version: 2026-08-22", "schema", "the date"),
    ("version: \"1.6\"", "version: 'image:v2'", "schema", "names an image"),
    ("  kv-p2p-transfer: nixl\n", "", "schema", "needs `kv-p2p-transfer`"),
    ("        spec-decoding: mtp", "        kv-p2p-transfer: nixl", "schema", "both the entry and an item"),
    ("        spec-decoding: mtp", "        tp: 8", "unknown-field", "`tp`"),
    ("{ num-worker: 2,", "{ hardware: h200, num-worker: 2,", "schema", "not for `prefill`"),
    ("dram-utilization: 0.80", "dram-utilization: 80", "schema", "at most 1"),
    ("- dram-utilization: 0.80\n      search", "- search", "schema", "needs `dram-utilization`"),
    (", kv-offload-backend: { name: native }", "", "schema", "needs `kv-offload-backend`"),
    ("kv-offloading: dram", "kv-offloading: none", "schema", "needs `kv-offloading: dram`"),
    (", kv-offloading: none", "", "schema", "`kv-offloading` is missing"),
    (
        "lab\n  precision: fp8\n  framework: dynamo-vllm",
        "lab\n  precision: [fp8]\n  framework: dynamo-vllm",
        "schema",
        "must be text",
    ),
    (
        "runner: cluster:h200-lab\n  precision: fp8\n  framework: dyn",
        "runner: h200\n  precision: fp8\n  framework: dyn",
        "schema",
        "one cluster",
    ),
    (
        "      - conc-list: [8, 16, 32]",
        "      - { tp: 8, kv-offloading: none, conc-list: [1] }\n      - conc-list: [8]",
        "schema",
        "`multinode: true`",
    ),
    ("elk-fp4-h200-dynamo-sglang:", "elk-*:", "schema", "may not contain `*`"),
    ("  model-prefix: elk", "\tmodel-prefix: elk", "yaml-syntax", "not tabs"),
    (
        "tp: 4, spec-decoding: mtp, kv-offloading: dram",
        "tp: 4, spec-decoding: mtp, kv-offloading: disk",
        "schema",
        "one of",
    ),
];

#[test]
fn a_slip_is_found_and_stops_planning() {
    let repo = Repo::sample();
    let original = repo.read(MASTER);
    assert_clean(&repo.check_tree());
    for (old, new, rule, words) in SLIPS {
        repo.replace(MASTER, old, new);
        assert_finds(&repo.check_tree(), rule, words);
        assert_refused(repo.try_rows(&Selection::all(), &Filter::default(), Evals::Some), words);
        repo.write(MASTER, &original);
    }
}

#[test]
fn all_slips_of_a_file_are_found_at_once_with_their_lines() {
    let repo = Repo::sample();
    repo.replace(MASTER, "  model: acme/Owl-70B", "  modle: acme/Owl-70B");
    repo.replace(MASTER, "conc-start: 4", "conc-start: [4]");
    repo.replace(MASTER, "acme/dynamo:v2", "acme/dynamo:v3");
    repo.replace(MASTER, "  multinode: true", "  multinode: true\n  extra: 1");
    let findings = repo.check_tree();
    let found: Vec<_> = findings.iter().map(|finding| (finding.rule, finding.fault.place.line)).collect();
    assert_eq!(found, [("unknown-field", 6), ("schema", 21), ("unknown-field", 50), ("recipe-image", 65)]);
    assert_eq!(findings[0].fault.place.excerpt(), "modle: acme/Owl-70B");
}

#[test]
fn values_out_of_range_are_found_but_still_planned() {
    let cases = [
        ("tp: 4, conc", "tp: 0, conc", "`tp` is 0", 1),
        ("isl: 1024", "isl: 0", "`isl` is 0", 1),
        (
            "- SYNTHETIC_ACCEPTANCE=true",
            "- SYNTHETIC_ACCEPTANCE=true\n          - NODES = 2",
            "does not set a variable",
            1,
        ),
        ("tp: 4, conc", "tp: 16, conc", "a node of `h200` has 8", 0),
        ("tp: 4, conc", "tp: 4, ep: 8, conc", "counted as 4 GPUs", 0),
    ];
    for (old, new, words, warnings) in cases {
        let repo = Repo::sample();
        repo.replace(MASTER, old, new);
        assert_finds(&repo.check_tree(), "value-range", words);
        let matrix = repo.open().plan(&Selection::all(), &Filter::default(), Evals::Some).unwrap();
        assert_eq!((matrix.points.len(), matrix.warnings.len()), (15, warnings));
    }
}

#[test]
fn other_files_have_schemas_too() {
    let cases = [
        (
            "configs/runners.yaml",
            "labels:\n  h200: []\n  cluster:h200-lab: [h200-lab_0]\nhardware:\n  cluster:h200-lab: {gpus-per-node: 8, available-cpu-dram-mib: 9}",
            "schema",
            "empty list",
        ),
        ("configs/zeta-master.yaml", "", "value-range?", "is empty"),
        ("configs/zeta-master.yaml", "- a list\n", "schema", "maps config keys to entries"),
        (
            "golden_al_distribution/yak.yaml",
            "yak: {thinking_on: {2: 3.5}}",
            "schema",
            "cannot be the acceptance length",
        ),
        ("utils/evals/thresholds.yaml", "models: {owl: {gsm8k: 91}}", "schema", "not from 0 to 1"),
        ("utils/evals/thresholds.yaml", "models: {owl: {gsm8k: }}", "schema", "not from 0 to 1"),
        ("benchmarks/multi_node/srt-slurm-recipes/unused.yaml", "a: 1\na: 2\n", "repeated-key", "unused.yaml:2"),
    ];
    for (path, content, rule, words) in cases {
        let repo = Repo::sample();
        repo.write(path, content);
        assert_finds(&repo.check_tree(), rule, words);
    }
}

#[test]
fn a_key_may_be_in_only_one_active_file() {
    let repo = Repo::sample();
    let master = repo.read(MASTER);
    let last_entry = &master[master.find("elk-fp4").unwrap()..];
    repo.write("configs/deprecated/old-master.yaml", last_entry.replace("scenarios", "seq-len-configs"));
    assert_clean(&repo.check_tree());
    repo.write("configs/zeta-master.yaml", last_entry);
    assert_finds(&repo.check_tree(), "repeated-key", "is also in configs/acme-master.yaml");
}

/// Every line of every YAML file is deleted, doubled, dedented and cut in turn.
#[test]
fn no_damaged_file_causes_a_panic() {
    let later = ["configs/acme-master.yaml", "benchmarks/multi_node/srt-slurm-recipes/k3/vllm/disagg-variants.yaml"]
        .map(|path| format!("inferencex-e2e/{path}"));
    let files = [
        ("root", MASTER),
        ("root", RECIPE),
        ("root", LOG),
        ("root", "configs/runners.yaml"),
        ("later", &later[0]),
        ("later", &later[1]),
    ];
    let mut with_findings = 0;
    for (fixture, path) in files {
        let repo = Repo::of(fixture);
        let original = repo.read(path);
        for (index, line) in original.lines().enumerate() {
            for damaged in [
                String::new(),
                format!("{line}\n{line}"),
                line.trim_start().to_owned(),
                line[..line.rfind(' ').unwrap_or(0)].to_owned(),
            ] {
                let lines = original.lines().enumerate().map(|(at, line)| if at == index { &damaged } else { line });
                repo.write(path, lines.collect::<Vec<_>>().join("\n") + "\n");
                let is_refused = repo.try_rows(&Selection::all(), &Filter::default(), Evals::All).is_err();
                let findings = repo.check_tree();
                assert!(
                    !is_refused || !findings.is_empty(),
                    "{path}: planning refuses {damaged:?}, but the check passes"
                );
                with_findings += usize::from(!findings.is_empty());
            }
        }
    }
    assert!(with_findings > 300);
}
