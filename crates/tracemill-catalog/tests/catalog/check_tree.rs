//! The rules that look at one revision, and the settings.

use tracemill_catalog::{Proposal, RULES};

use crate::support::*;

const AGG: &str = "benchmarks/multi_node/srt-slurm-recipes/elk/agg.yaml";
const SGLANG_FORCED: &str = "SGLANG_SIMULATE_ACC_LEN: '3.10'\n    SGLANG_SIMULATE_ACC_METHOD: match-expected\n    SGLANG_SIMULATE_ACC_TOKEN_MODE: real-draft-token";

/// The file, the text to replace, its replacement, the rule, and words of the finding.
const SLIPS: &[(&str, &str, &str, &str, &str)] = &[
    (MASTER, "runner: h200", "runner: h200-lab", "runner-label", "did you mean `cluster:h200-lab`"),
    ("configs/runners.yaml", "hardware:\n  cluster:h200-lab", "hardware:\n  h200", "runner-hardware", "not recorded"),
    ("configs/runners.yaml", "h200-lab_1]", "h200-new_1]", "launcher-missing", "runners/launch_h200-new.sh"),
    (
        MASTER,
        "ep: 1, dp-attn: false",
        "ep: 1, dp-attn: false, additional-settings: [A=1, A=2]",
        "setting-repeated?",
        "`A=2` replaces",
    ),
    (MASTER, "recipes/elk/agg.yaml", "recipes/elk/other.yaml", "recipe-external?", "--recipe-root"),
    (
        MASTER,
        "recipes/elk/agg.yaml",
        "benchmarks/multi_node/srt-slurm-recipes/elk/ag.yaml",
        "recipe-missing",
        "did you mean `agg.yaml`",
    ),
    (MASTER, "recipes/elk/agg.yaml", "recipes/../../outside.yaml", "recipe-missing", "outside the recipe folders"),
    (MASTER, "recipes/elk/agg.yaml", "recipes/elk/agg.yaml:base", "recipe-variant", "has no `base`"),
    (MASTER, ":override_agentic", ":override_agentc", "recipe-variant", "did you mean `override_agentic`"),
    ("configs/runners.yaml", "labels:", "```yaml\nlabels:", "yaml-syntax", "Markdown fence"),
    (MASTER, "image: acme", "image:\u{a0}acme", "yaml-syntax", "non-breaking"),
    (AGG, "name: elk", "name: elk: x", "yaml-syntax", "agg.yaml:1"),
    (AGG, "sglang:v3", "sglang:v4", "recipe-image", "agg.yaml:3"),
    (AGG, "mxfp4", "fp8", "recipe-precision?", "the precision `fp4`"),
    (AGG, "agg_workers: 1", "agg_workers: 2", "recipe-workers", "1 aggregated workers"),
    (AGG, "agg_nodes: 2", "agg_nodes: 4", "recipe-gpus?", "16 aggregated GPUs, but agg.yaml has 32"),
    (AGG, "4x16x64", "[4, 16]", "recipe-concurrency", "4, 16, 64"),
    (AGG, "osl: 1024", "osl: 512", "recipe-lengths", "an `osl` of 1024"),
    (RECIPE, "decode_workers: 2", "decode_workers: 1", "recipe-workers", "2 decode workers"),
    (MASTER, "  disagg: true\n", "", "recipe-disagg", "prefill and decode workers"),
    (MASTER, "LENGTH=2.25", "LENGTH=2.50", "acceptance-length", "set 2.25"),
    (MASTER, "LENGTH=2.25", "LENGTH=2.60", "acceptance-length", "thinking_on"),
    (MASTER, "LENGTH=2.25", "LENGTH=2.25\n          - THINKING_MODE=thinking_off", "acceptance-length", "set 2.60"),
    (MASTER, "LENGTH=2.25", "LENGTH=high", "acceptance-length", "not a number"),
    (RECIPE, "tokens\":2", "tokens\":5", "acceptance-length", "no golden length for the draft length 5"),
    (
        MASTER,
        "          - SYNTHETIC_ACCEPTANCE=true\n          - SYNTHETIC_ACCEPTANCE_LENGTH=2.25\n",
        "",
        "acceptance-missing",
        "real acceptance",
    ),
    (MASTER, "          - SYNTHETIC_ACCEPTANCE_LENGTH=2.25\n", "", "acceptance-setup", "not given"),
    (MASTER, "framework: dynamo-vllm", "framework: dynamo-trt", "acceptance-setup", "works only for"),
    (RECIPE, "speculative-config", "other-config", "acceptance-setup", "no speculative decoding"),
    (
        RECIPE,
        "tokens\":2",
        "tokens\":2,\"rejection_sample_method\":\"synthetic\"",
        "eval-verification",
        "EVAL_CONFIG_FILE",
    ),
    (AGENTIC_SCRIPT, "2.50", "2.25", "acceptance-length", "owl_fp8_h200_mtp.sh:5"),
    (AGENTIC_SCRIPT, "DRAFT=3", "DRAFT=1", "acceptance-length", "set 1.75"),
    (AGENTIC_SCRIPT, "EVAL_ONLY", "OTHER", "eval-verification", "this script"),
    (AGENTIC_SCRIPT, "synthetic_acceptance_length", "other", "acceptance-missing?", "does not seem"),
    (
        AGENTIC_SCRIPT,
        "DRAFT=3",
        "DRAFT=3\nrun_benchmark_serving  # --use-chat-template",
        "script-chat-template",
        "_mtp.sh:3",
    ),
    (MASTER, "tp: 4, conc", "tp: 4, spec-decoding: mtp, conc", "script-missing", "fixed_seq_len/owl_fp8_h200_mtp.sh"),
    (MASTER, ", additional-settings: [CONFIG_FILE=recipes/elk/agg.yaml]", "", "script-missing?", "names no recipe"),
    (
        MASTER,
        "# The reference curve.",
        "# As in benchmarks/single_node/owl.sh.",
        "stale-path?",
        "`benchmarks/single_node/owl.sh`",
    ),
    (LOG, "pull/2", "pull/PLACEHOLDER", "changelog-link", "PLACEHOLDER"),
    (LOG, "pull/1", "pull/PLACEHOLDER", "changelog-link?", "perf-changelog.yaml:5"),
    (LOG, "pull/2\n", "pull/2", "changelog-format", "does not end in a newline"),
    (LOG, "Add Owl", "Add\tOwl", "changelog-format", "a tab"),
    (
        LOG,
        "- config-keys:\n    - owl-*",
        "- evals-only: true\n  config-keys:\n    - owl-*",
        "changelog-format",
        "first field",
    ),
    (LOG, "pull/2\n", "pull/2\n  append-only: true\n  all-evals: true\n", "schema", "cannot be combined"),
    (LOG, "pull/2\n", "pull/2\n  no-evals: true\n", "unknown-field", "`no-evals`"),
    (LOG, "\"Add Owl\"", "Add Owl: the first curve", "schema", "put it in quotes"),
];

#[test]
fn each_slip_gives_one_finding() {
    let repo = Repo::sample();
    for (path, old, new, rule, words) in SLIPS {
        let original = repo.read(path);
        repo.replace(path, old, new);
        assert_finds(&repo.check_tree(), rule, words);
        repo.write(path, original);
    }
}

#[test]
fn a_written_length_needs_an_eval_recipe_without_it() {
    let repo = Repo::sample();
    repo.replace(AGG, "tp-size: 16", "speculative-num-steps: 3");
    let (real, eval_path) = (repo.read(AGG), AGG.replace("agg", "eval"));
    repo.replace(AGG, "LOG_LEVEL: warn", SGLANG_FORCED);
    assert_finds(&repo.check_tree(), "eval-verification", "add an `EVAL_CONFIG_FILE`");
    repo.replace(MASTER, "agg.yaml]", "agg.yaml, EVAL_CONFIG_FILE=recipes/elk/eval.yaml]");
    repo.write(&eval_path, repo.read(AGG));
    assert_finds(&repo.check_tree(), "eval-verification", "from the eval recipe");
    repo.write(&eval_path, real);
    assert_clean(&repo.check_tree());
    repo.replace(AGG, "match-expected", "multinomial");
    assert_finds(&repo.check_tree(), "acceptance-setup", "match-expected");
}

#[test]
fn injection_for_sglang_needs_a_free_environment_block() {
    let repo = Repo::sample();
    repo.replace(MASTER, "agg.yaml]", "agg.yaml, SYNTHETIC_ACCEPTANCE=true, SYNTHETIC_ACCEPTANCE_LENGTH=3.1]");
    repo.replace(AGG, "tp-size: 16", "speculative-num-steps: 3");
    assert_clean(&repo.check_tree());
    repo.replace(AGG, "LOG_LEVEL: warn", SGLANG_FORCED);
    assert_eq!(rules(&repo.check_tree()), ["acceptance-setup", "eval-verification"]);
    repo.replace(AGG, "aggregated_environment", "unused");
    assert_finds(&repo.check_tree(), "acceptance-setup", "environment block");
}

#[test]
fn tensorrt_counts_one_token_less_and_any_golden_file_will_do() {
    let repo = Repo::sample();
    repo.replace(
        AGG,
        "sglang_config:\n    aggregated:\n      tp-size: 16",
        "trtllm_config:\n    aggregated:\n      speculative_config: { max_draft_len: 3 }",
    );
    repo.replace(AGG, "LOG_LEVEL: warn", "TLLM_SPEC_DECODE_FORCE_NUM_ACCEPTED_TOKENS: '3.10'");
    assert_finds(&repo.check_tree(), "acceptance-length", "set 2.10");
    repo.replace(AGG, "3.10", "2.10");
    assert_clean(&repo.check_tree());
    repo.replace(AGG, "2.10", "2.40");
    repo.write("golden_al_distribution/elk2_mtp.yaml", "elk2: {thinking_on: {3: 3.40}}");
    assert_finds(&repo.check_tree(), "acceptance-length", "set 2.10");
    repo.write("golden_al_distribution/elk-other-head.yaml", "elk: {thinking_on: {3: 3.40}}");
    assert_clean(&repo.check_tree());
}

#[test]
fn launchers_have_their_own_script_names() {
    let repo = Repo::sample();
    fs_err::rename(repo.path(FIXED_SCRIPT), repo.path(&FIXED_SCRIPT.replace(".sh", "_vllm.sh"))).unwrap();
    assert_clean(&repo.check_tree());
    repo.write("runners/launch_h200-cw.sh", "");
    repo.replace("configs/runners.yaml", "h200-lab_1]", "h200-cw_1]");
    assert_finds(&repo.check_tree(), "script-missing", "`h200-cw` finds no");
}

#[test]
fn a_catalog_of_one_file_is_enough() {
    let (sample, repo) = (Repo::sample(), Repo::empty());
    assert_refused(repo.try_open(), "there is no catalog");
    let master = sample.read(MASTER);
    repo.write(MASTER, &master[..master.find("owl-fp8-h200-vllm-agentic").unwrap()]);
    repo.commit();
    repo.replace(MASTER, "isl: 1024", "isl: 128");
    assert_eq!(repo.rows()[0]["exp-name"], "owl_128_1024");
    assert_clean(&repo.findings(&Proposal { title: Some("English only".into()), ..pull_request("HEAD", 1) }));
}

#[test]
fn a_recipe_root_settles_whether_a_recipe_exists() {
    let repo = Repo::sample();
    repo.write("srt/recipes/elk/agg.yaml", repo.read(AGG));
    repo.remove(AGG);
    repo.write("tracemill.toml", "[catalog]\nrecipe-roots = ['srt']\n");
    assert_clean(&repo.check_tree());
    assert_clean(&repo.check_change());
    repo.git(&["commit", "--all", "--message", "Use the untracked copy"]);
    assert_clean(&repo.check_change());
    repo.remove("srt/recipes/elk/agg.yaml");
    assert_finds(&repo.check_tree(), "recipe-missing", "does not exist");
}

#[test]
fn settings_choose_house_rules_and_severities() {
    let repo = Repo::inferencex();
    repo.replace(MASTER, "isl: 1024", "isl: 128");
    let check = |settings: &str| {
        repo.write("tracemill.toml", settings);
        rules(&repo.findings(&Proposal { title: Some("English only".into()), ..Proposal::default() }))
    };
    assert_eq!(check(""), ["bilingual-title", "sequence-length?"]);
    assert_eq!(
        check("\u{feff}[rules]\r\nbilingual-title = 'warning'\r\nsequence-length = 'error'\r\n"),
        ["bilingual-title?", "sequence-length"]
    );
    assert_eq!(check("[catalog]\nbilingual = false\n[rules]\nsequence-length = 'off'"), [""; 0]);
    assert_eq!(check("[catalog]\nhouse-rules = 'none'"), [""; 0]);
    assert_eq!(check("[catalog]\nrepository = 'https://git.test/a/b'\n[rules]\nchangelog-link = 'off'"), [""; 0]);
    assert_eq!(
        check("[catalog]\nhouse-rules = 'none'\nbilingual = true\nrepository = 'https://git.test/a/b/'").len(),
        3
    );
}

#[test]
fn bad_settings_name_their_line() {
    let repo = Repo::sample();
    let cases = [
        ("[catalog]\n\nrecipe_roots = []", "tracemill.toml:3"),
        ("[catalog]\nrecipe-roots = ['nowhere']", "no `recipes` folder"),
        ("[catalog]\nrepository = 'acme/bench'", "web address"),
        ("[catalog]\nbilingual = yes", "invalid TOML"),
        ("[rule]", "did you mean `rules`"),
        ("bilingual = true", "under `[catalog]`"),
        ("[rules]\nrecipe-images = 'off'", "did you mean `recipe-image`"),
        ("[rules]\nrecipe-image = 'warn'", "did you mean `warning`"),
    ];
    for (settings, words) in cases {
        repo.write("tracemill.toml", settings);
        assert_refused(repo.try_open().and_then(|catalog| catalog.check(&Proposal::default())), words);
    }
}

#[test]
fn titles_and_texts_need_both_languages() {
    let repo = Repo::inferencex();
    let title = |title: &str| repo.findings(&Proposal { title: Some(title.into()), ..Proposal::default() });
    assert_clean(&title("Tune TP4 / TP8 / 调整"));
    assert_finds(&title("Tune TP4 / TP8"), "bilingual-title", "no Chinese half");
    assert_finds(&title("调整 / Tune"), "bilingual-title", "English, then");
    assert_finds(&title("Tune/调整"), "bilingual-title", "English, then");

    let body =
        |text: &str| repo.findings(&Proposal { body: Some(("body.md".into(), text.into())), ..Proposal::default() });
    assert_clean(&body("Tunes it.\r\n\r\n## 中文说明\r\n调整。"));
    assert_clean(&body("Tunes it.\n<details>\n<summary>中文</summary>\n调整。\n</details>"));
    assert_finds(&body("Tunes it. 调整。"), "bilingual-body", "no Chinese section");
    assert_finds(&body("Tunes it.\n## 中文说明\n<!-- 请填写 -->"), "bilingual-body", "no Chinese text");
    assert_finds(&body("## 中文说明\n调整 TP8。"), "bilingual-body", "no English part");
}

#[test]
fn the_docs_list_every_rule_with_its_severity() {
    let page = fs_err::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/catalog-rules.md")).unwrap();
    let cells =
        page.lines().filter_map(|line| line.strip_prefix("| `")).map(|row| row.split(" | ").collect::<Vec<_>>());
    let rows = cells.filter(|cells| matches!(cells.get(1), Some(&"error" | &"warning")));
    let documented: Vec<_> = rows.map(|cells| (cells[0].trim_end_matches('`'), cells[1])).collect();
    assert_eq!(documented, RULES.iter().map(|rule| (rule.name, rule.severity.name())).collect::<Vec<_>>());
}

#[test]
fn a_script_is_judged_for_each_of_its_items_and_not_only_the_first() {
    let repo = Repo::sample();
    repo.append(FIXED_SCRIPT, "export SGLANG_SIMULATE_ACC_LEN=2.5\n");
    assert_finds(&repo.check_tree(), "eval-verification", "evals run this script");

    let repo = Repo::sample();
    repo.write(&AGENTIC_SCRIPT.replace("_mtp", ""), "serve --speculative-config '{\"num_speculative_tokens\": 3}'\n");
    repo.replace(MASTER, "tp: 8, spec-decoding: mtp", "tp: 8, spec-decoding: none");
    assert_clean(&repo.check_tree());
    repo.replace(MASTER, "tp: 4, spec-decoding: mtp", "tp: 4, spec-decoding: draft_model");
    assert_finds(&repo.check_tree(), "acceptance-missing?", "does not seem to force");
}

#[test]
fn a_master_with_the_wrong_ending_is_named() {
    let repo = Repo::sample();
    repo.write("configs/other-master.yml", "");
    assert_finds(&repo.check_tree(), "master-name?", "other-master.yml");
}
