//! `retire`, with and without a purge.

use tracemill_catalog::{Edit, Error, Retirement, ScenarioType};

use crate::support::*;

const FIXED: &str = "owl-fp8-h200-vllm";
const AGENTIC: &str = "owl-fp8-h200-vllm-agentic";
const DISAGG: &str = "owl-fp8-h200-dynamo-vllm";
const ARCHIVE: &str = "configs/deprecated/acme-owl-master.yaml";
const HEADING: &str = "# Archived from acme-master.yaml on 2026-01-02: Too slow\n\n";

fn of(keys: &[&str]) -> Retirement {
    let keys = keys.iter().map(|key| (*key).to_owned()).collect();
    Retirement { keys, reason: Some("Too\nslow".into()), date: "2026-01-02".into(), ..Retirement::default() }
}

fn purge(keys: &[&str]) -> Retirement {
    Retirement { purge: true, ..of(keys) }
}

fn retire(repo: &Repo, retirement: &Retirement) -> Result<Edit, Error> {
    let edit = repo.open().retire(retirement)?;
    edit.apply().map(|()| edit)
}

/// From the start of one text up to the start of another.
fn between<'a>(text: &'a str, from: &str, to: &str) -> &'a str {
    let rest = &text[text.find(from).expect("the start")..];
    &rest[..rest.find(to).expect("the end")]
}

#[test]
fn an_entry_moves_to_the_archive_with_its_comments() {
    let repo = Repo::sample();
    let (master, log) = (repo.read(MASTER), repo.read(LOG));
    let block = between(&master, "# The reference", "owl-fp8-h200-vllm-agentic");
    let edit = retire(&repo, &of(&[FIXED])).unwrap();
    assert_eq!(repo.read(MASTER), master.replace(block, ""));
    assert_eq!(repo.read(ARCHIVE), format!("{HEADING}{}\n", block.trim_end()));
    let logged = "\n- config-keys:\n    - owl-fp8-h200-vllm\n  description:\n    - \"Too slow\"\n  pr-link: https://git.test/acme/bench/pull/XXX\n  retired: true\n";
    assert_eq!(repo.read(LOG), log + logged);
    assert_eq!(edit.notes, [format!("kept {FIXED_SCRIPT}, which an active entry uses")]);
    assert_clean(&repo.check_change());
    assert_refused(retire(&repo, &of(&[FIXED])), "archived already");

    retire(&repo, &of(&["owl-*"])).unwrap();
    assert_eq!(repo.read(MASTER), master.replace(between(&master, "# The reference", "elk-fp4"), ""));
    assert!(repo.read(ARCHIVE).ends_with(between(&master, "# Three prefill", "\nelk-fp4")));
    assert!(repo.path(&FIXED_SCRIPT.replace("owl_", "deprecated/owl_")).exists() && !repo.path(FIXED_SCRIPT).exists());
    assert!(repo.path(RECIPE).exists());
    assert_clean(&repo.check_change());
}

#[test]
fn one_scenario_can_retire_alone() {
    let repo = Repo::sample();
    let master = repo.read(MASTER);
    let scenario = between(&master, "    # Offloading", "\n# Three");
    retire(&repo, &Retirement { scenario_type: Some(ScenarioType::Agentic), ..of(&[AGENTIC]) }).unwrap();
    assert_eq!(repo.read(MASTER), master.replace(scenario, ""));
    assert_eq!(repo.read(ARCHIVE), format!("{HEADING}{}{scenario}", between(&master, AGENTIC, "    fixed-seq-len")));
    assert!(!repo.path(AGENTIC_SCRIPT).exists() && repo.path(FIXED_SCRIPT).exists());
    assert_clean(&repo.check_change());
    assert_refused(
        retire(&repo, &Retirement { scenario_type: Some(ScenarioType::Agentic), ..of(&[AGENTIC]) }),
        "has no `agentic-coding`",
    );

    retire(&repo, &of(&[AGENTIC])).unwrap();
    assert!(repo.read("configs/deprecated/acme-owl-2-master.yaml").contains("tp: 2"));
    repo.commit();
    retire(&repo, &purge(&[AGENTIC])).unwrap();
    assert!(!repo.snapshot().iter().any(|(path, _)| path.contains("deprecated")));
    assert!(repo.path(FIXED_SCRIPT).exists());
    assert_clean(&repo.check_change());
}

#[test]
fn a_purge_deletes_what_nothing_else_uses_and_lists_what_still_names_it() {
    let repo = Repo::inferencex();
    repo.write("MODELS.md", format!("# Models\n{DISAGG}\n"));
    repo.write("MODELS_zh.md", format!("模型{DISAGG}。\n"));
    repo.append(FIXED_SCRIPT, "# The same flags as ../agentic/owl_fp8_h200_mtp.sh\n");
    repo.commit();
    let edit = retire(&repo, &purge(&[AGENTIC, DISAGG])).unwrap();
    assert!(!repo.path(RECIPE).exists() && !repo.path(AGENTIC_SCRIPT).exists() && repo.path(FIXED_SCRIPT).exists());
    assert!(!repo.path("configs/deprecated").exists() && !repo.path("benchmarks/single_node/agentic").exists());
    let places: Vec<String> = edit.references.iter().map(|reference| reference.place.to_string()).collect();
    assert_eq!(places, ["MODELS.md:2", "MODELS_zh.md:1", &format!("{FIXED_SCRIPT}:4")]);
    assert!(edit.notes.contains(&"record the retirement in MODELS_zh.md".to_owned()));
}

#[test]
fn a_purge_keeps_shared_sourced_and_external_files() {
    let repo = Repo::sample();
    let master = repo.read(MASTER);
    repo.append(
        MASTER,
        &between(&master, DISAGG, "elk-fp4").replace(DISAGG, "twin").replace("override_agentic", "override_spare"),
    );
    repo.append(FIXED_SCRIPT, "source \"$HERE/../agentic/owl_fp8_h200_mtp.sh\"\n");
    let (own, external) = ("benchmarks/multi_node/srt-slurm-recipes/elk/agg.yaml", "srt/recipes/elk/agg.yaml");
    repo.write(external, repo.read(own));
    repo.remove(own);
    repo.write("tracemill.toml", "[catalog]\nrecipe-roots = ['srt']\n");
    let edit = retire(&repo, &purge(&[AGENTIC, DISAGG, "elk-*"])).unwrap();
    assert!([RECIPE, AGENTIC_SCRIPT, external].iter().all(|path| repo.path(path).exists()));
    assert!(edit.notes.contains(&"the model `elk` has no active scenario left".to_owned()));
}

#[test]
fn a_file_keeps_its_encoding_and_line_ends() {
    let repo = Repo::sample();
    let master = repo.read(MASTER);
    let saved = |text: &str| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    repo.write(MASTER, saved(&master));
    retire(&repo, &of(&["elk-*"])).unwrap();
    assert!(fs_err::read(repo.path(MASTER)).unwrap() == saved(between(&master, "# Acme", "\nelk-fp4")));
}

#[test]
fn anchors_are_never_left_dangling() {
    let repo = Repo::sample();
    repo.replace(MASTER, "model: acme/Owl-70B", "model: &owl acme/Owl-70B");
    repo.replace(MASTER, "v2\n  model: acme/Owl-70B", "v2  # v3 hangs\n  model: *owl");
    assert_refused(retire(&repo, &of(&[FIXED])), "move any anchor");
    retire(&repo, &of(&[DISAGG])).unwrap();
    assert!(repo.read(ARCHIVE).contains("  model: acme/Owl-70B\n"));
    let comments = "# Three prefill workers keep two decode workers busy.\n# image: acme/dynamo:v2  # v3 hangs\n";
    assert!(repo.read(ARCHIVE).contains(&format!("{comments}{DISAGG}:")));
}

#[test]
fn a_failure_leaves_the_tree_as_it_was() {
    for retirement in [of(&["owl-*"]), purge(&["owl-*"])] {
        let repo = Repo::sample();
        // The changelog is written last, so all other steps have to be undone.
        let mut permissions = repo.path(LOG).metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs_err::set_permissions(repo.path(LOG), permissions).unwrap();
        let before = repo.snapshot();
        assert_refused(retire(&repo, &retirement), "it is read-only; no file was changed");
        assert!(repo.snapshot() == before && !repo.path("configs/deprecated").exists());
        assert_refused(retire(&repo, &of(&[FIXED, "yak"])), "no config key matches `yak`");
    }
}

#[test]
fn links_and_their_targets_stay() {
    let (link, key) = (AGENTIC_SCRIPT.replace("owl_", "cat_"), AGENTIC.replace("owl-", "cat-"));
    for (retirement, note) in [(purge(&[AGENTIC]), "is a link"), (of(&[&key]), "which is a link to")] {
        let repo = Repo::sample();
        let entry = between(&repo.read(MASTER), AGENTIC, "# Three").replace(AGENTIC, &key);
        repo.append(MASTER, &entry.replace("prefix: owl", "prefix: cat"));
        repo.link(&link, "owl_fp8_h200_mtp.sh");
        let edit = retire(&repo, &retirement).unwrap();
        assert!(repo.path(&link).is_file() && edit.notes.iter().any(|said| said.contains(note)), "{:?}", edit.notes);
    }
}

#[test]
fn whatever_runs_a_script_keeps_it() {
    let command = format!("echo \"attempt #1\"; bash {AGENTIC_SCRIPT}\n");
    for (user, is_kept) in [(".github/workflows/nightly.yml", true), ("Makefile", true), ("notes.md", false)] {
        let repo = Repo::sample();
        repo.write(user, &command);
        retire(&repo, &purge(&[AGENTIC])).unwrap();
        assert_eq!(repo.path(AGENTIC_SCRIPT).exists(), is_kept, "{user}");
    }
}

#[test]
fn a_recipe_root_among_the_catalogs_own_folders_is_left_alone() {
    let repo = Repo::sample();
    let external = "benchmarks/srt/recipes/owl/disagg.yaml";
    repo.write(external, repo.read(RECIPE));
    repo.remove(RECIPE);
    repo.write("tracemill.toml", "[catalog]\nrecipe-roots = ['benchmarks/srt']\n");
    retire(&repo, &purge(&[DISAGG])).unwrap();
    assert!(repo.path(external).exists());
}

#[test]
fn a_key_in_two_masters_is_not_half_retired() {
    let repo = Repo::sample();
    repo.write("configs/other-master.yaml", between(&repo.read(MASTER), DISAGG, "elk-fp4"));
    assert_refused(retire(&repo, &purge(&[DISAGG])), "is also in");
}
