//! The rules that look at a change.

use tracemill_catalog::Proposal;

use crate::support::*;

const FIXED: &str = "owl-fp8-h200-vllm";
const DISAGG: &str = "owl-fp8-h200-dynamo-vllm";
const ENTRY: &str = "- config-keys: [owl-fp8-h200-vllm]\n  description: [Tuned]\n  pr-link: XXX\n";

fn remove_last_entry(repo: &Repo) {
    let master = repo.read(MASTER);
    repo.write(MASTER, &master[..master.find("\nelk-fp4").expect("the entry")]);
}

#[test]
fn a_new_point_needs_a_changelog_entry() {
    let repo = Repo::sample();
    repo.replace(MASTER, "# The reference curve.", "# Comments and order do not count.");
    repo.replace(MASTER, "{ tp: 4, conc-list: [4, 8] }", "{ conc-list: [4, 8], tp: 4 }");
    assert_clean(&repo.check_change());
    repo.replace(MASTER, "[4, 8]", "[4, 8, 16]");
    assert_finds(&repo.check_change(), "changelog-coverage", "owl-fp8-h200-vllm: the entry changes");
    repo.log(DISAGG, "");
    assert_finds(&repo.check_change(), "changelog-coverage", "acme-master.yaml:4");
    repo.log("owl-*-vllm", "");
    assert_clean(&repo.check_change());
}

#[test]
fn an_entry_must_select_the_scenario_that_changes() {
    let repo = Repo::sample();
    repo.replace(MASTER, "conc-list: [1, 2]", "conc-list: [1, 2, 4]");
    repo.log("owl-fp8-h200-vllm-agentic", "  scenario-type: [fixed-seq-len]\n");
    assert_finds(&repo.check_change(), "changelog-coverage", "selects its `agentic-coding`");
}

#[test]
fn recipes_and_scripts_count_for_the_keys_that_run_them() {
    let repo = Repo::sample();
    repo.replace(RECIPE, "decode_nodes: 4 }", "decode_nodes: 6 }  # an unused variant");
    assert_clean(&repo.check_change());
    repo.replace(RECIPE, "max-num-seqs: 32", "max-num-seqs: 64");
    assert_eq!(rules(&repo.check_change()), ["changelog-coverage", "recipe-fingerprint?"]);
    repo.log(DISAGG, "");
    assert_finds(&repo.check_change(), "recipe-fingerprint?", "cover only its path");

    repo.commit();
    repo.append(FIXED_SCRIPT, "# A remark.\n");
    assert_eq!(rules(&repo.check_change()), ["changelog-coverage?"; 2]);
    repo.append(FIXED_SCRIPT, "sleep 1\n");
    assert_eq!(rules(&repo.check_change()), ["changelog-coverage"; 2]);
}

#[test]
fn an_untracked_script_that_takes_over_counts() {
    let repo = Repo::sample();
    repo.write(&AGENTIC_SCRIPT.replace("_mtp", "_vllm_mtp"), "serve\n");
    assert_finds(&repo.check_change(), "changelog-coverage", "owl_fp8_h200_vllm_mtp.sh changes");
}

#[test]
fn a_removal_is_logged_as_retired() {
    let repo = Repo::sample();
    remove_last_entry(&repo);
    assert_finds(&repo.check_change(), "changelog-coverage", "the key is removed");
    repo.log("elk-fp4-h200-dynamo-sglang", "");
    assert_finds(&repo.check_change(), "changelog-plan", "`retired: true`");
    repo.append(LOG, "  retired: true\n");
    assert_clean(&repo.check_change());
    repo.log(FIXED, "  retired: true\n");
    assert_finds(&repo.check_change(), "changelog-retired", "removes no such key");
}

#[test]
fn links_must_be_the_pull_requests_own() {
    let repo = Repo::inferencex();
    let original = repo.read(LOG);
    let with_link = |link: &str, pr: Option<u64>| {
        repo.write(LOG, format!("{original}\n{}", ENTRY.replace("XXX", &link.replace('~', INFERENCEX))));
        repo.findings(&Proposal { pr, ..pull_request("HEAD", 0) })
    };
    ["XXX", "~/pull/XXX", "~/pull/7"].iter().for_each(|link| assert_clean(&with_link(link, Some(7))));
    assert_finds(&with_link("~/pull/PLACEHOLDER", Some(7)), "changelog-link", "perf-changelog.yaml:15");
    assert_finds(&with_link("~/pull/8", Some(7)), "changelog-link", "links to pull request 8");
    assert_finds(&with_link("https://github.com/fork/InferenceX/pull/7", Some(7)), "changelog-link", "neither");
    assert_clean(&with_link("~/pull/8", None));
    assert_finds(&with_link("XXX", None), "changelog-link", "main branch");
    repo.git(&["switch", "--create", "topic"]);
    assert_finds(&with_link("XXX", None), "changelog-link?", "main branch");
}

#[test]
fn a_change_only_appends_or_only_corrects_links() {
    let repo = Repo::sample();
    let old = repo.read(LOG);
    let (first, second) = old.split_once("\n\n").unwrap();
    let check = |text: String| {
        repo.write(LOG, text);
        repo.check_change()
    };
    assert_clean(&check(format!("{old}\n{ENTRY}\n{ENTRY}")));
    assert_clean(&check(format!("{old}\n{ENTRY}  \n\n{ENTRY}  \n")));
    assert_clean(&check(old.replace("pull/1", "pull/11")));
    let cases = [
        (format!("{first}\n\n{ENTRY}\n{second}"), "inserted before existing ones"),
        (format!("{first}\n"), "deletes the changelog entry for https://git.test/acme/bench/pull/2"),
        (String::new(), "and the 1 after it"),
        (format!("{second}\n{first}\n"), "reorders"),
        (old.replace("Add Owl", "Add Owls"), "edits an existing entry"),
        (old.replace("\"Add Owl\"", "Add Owl"), "spacing, quotes or comments"),
        (format!("{first}\n{second}\n{ENTRY}"), "spacing, quotes or comments"),
        (format!("{old}\n"), "spacing, quotes or comments"),
        (format!("{old}{ENTRY}"), "exactly one empty line"),
        (format!("{old}\n\n{ENTRY}"), "exactly one empty line"),
        (format!("{old}  \n{ENTRY}"), "exactly one empty line"),
        (format!("{old}\n# Why.\n{ENTRY}"), "exactly one empty line"),
        (format!("{old}\n{ENTRY}\n\n{ENTRY}"), "exactly one empty line"),
        (format!("{old}\n{ENTRY}\n"), "ends in an empty line"),
        (old.replace("pull/1", "pull/XXX"), "which is not a pull request"),
        (format!("{}\n{ENTRY}", old.replace("pull/1", "pull/11")), "both corrects"),
        (old.replace("pull/1\n", "pull/11\n\n"), "more than its"),
    ];
    for (text, words) in cases {
        assert_finds(&check(text), "changelog-append", words);
    }
    assert_finds(&check(old.replace('\n', "\r\n")), "changelog-format", "carriage return");
    assert_finds(&check(format!("\u{feff}{old}")), "changelog-format", "byte-order mark");
    assert_finds(&check(format!("{old}\n{ENTRY}  description: [Again]\n")), "repeated-key", "`description`");
}

#[test]
fn faults_of_the_base_do_not_count() {
    let repo = Repo::sample();
    repo.replace(MASTER, "acme/dynamo:v2", "acme/dynamo:v3");
    repo.replace(MASTER, "conc-start: 4", "conc-start: [4]");
    repo.replace(LOG, "Add Owl", "Add\tOwl");
    repo.replace(LOG, "pull/1", "pull/TODO");
    repo.commit();
    repo.replace(MASTER, "# Acme", "# Every line moves down.\n# Acme");
    repo.log(DISAGG, "");
    let report = repo.open().check(&pull_request("HEAD", 7)).unwrap();
    assert_clean(&report.findings);
    assert_eq!(report.inherited, 3);

    repo.replace(MASTER, "tp: 4, conc-list: [4, 8]", "tp: 4, conc-start: [4], conc-end: 8");
    repo.log(FIXED, "");
    assert_finds(&repo.check_change(), "schema", "acme-master.yaml:18");
}

#[test]
fn a_broken_master_gives_one_error_and_its_repair_none() {
    let repo = Repo::sample();
    repo.replace(MASTER, "conc-list: [4, 8] }", "conc-list: [4, 8 }");
    repo.log(FIXED, "");
    assert_finds(&repo.check_change(), "yaml-syntax", "acme-master.yaml:17");
    repo.commit();
    repo.replace(MASTER, "[4, 8 }", "[4, 8] }");
    assert_eq!(rules(&repo.check_change()), ["base-unreadable?"]);
}

#[test]
fn a_branch_is_compared_with_where_it_left_the_base() {
    let repo = Repo::sample();
    repo.git(&["branch", "topic"]);
    repo.replace(MASTER, "conc-end: 48", "conc-end: 64");
    repo.log(FIXED, "");
    repo.commit();
    repo.git(&["switch", "topic"]);
    assert_clean(&repo.findings(&pull_request("main", 7)));
    repo.log(DISAGG, "");
    assert_finds(&repo.findings(&pull_request("main", 7)), "changelog-behind?", "changelog resolve");
    assert_refused(repo.open().check(&pull_request("mian", 7)), "no revision `mian`");
    assert_refused(repo.open().check(&pull_request("--output=x", 7)), "no revision");
}

#[test]
fn a_comment_may_not_name_a_deleted_file() {
    let deleted = "benchmarks/single_node/agentic/owl_old.sh";
    let mentions = [
        (AGENTIC_SCRIPT, "# Like owl_old.sh, but with MTP.", true),
        (AGENTIC_SCRIPT, "source \"$(dirname \"$0\")/owl_old.sh\"", true),
        (AGENTIC_SCRIPT, "bash \"${OTHER:-owl_old.sh}\"", true),
        (FIXED_SCRIPT, "# See ../agentic/owl_old.sh.", true),
        ("docs/guide.md", "见agentic/owl_old.sh。", true),
        ("ci.yml", "run: bash /workspace/benchmarks/single_node/agentic/owl_old.sh", true),
        ("benchmarks/single_node/speed/notes.txt", "owl_old.sh is the namesake beside this file", false),
        ("docs/guide.md", "owl_old.sh may be the namesake, as is speed/owl_old.sh", false),
        (AGENTIC_SCRIPT, "# big_owl_old.sh, owl_old.sh.bak and v1.owl_old.sh are other names", false),
        (
            "docs/guide.md",
            "https://git.test/a/b/blob/0123456789abcdef0123456789abcdef01234567/benchmarks/single_node/agentic/owl_old.sh",
            false,
        ),
        ("configs/deprecated/old-master.yaml", "# benchmarks/single_node/agentic/owl_old.sh", false),
    ];
    for (path, text, is_dangling) in mentions {
        let repo = Repo::sample();
        repo.write(deleted, "");
        repo.write("benchmarks/single_node/speed/owl_old.sh", "");
        repo.write(path, format!("#!/bin/bash\n{text}\n"));
        repo.commit();
        repo.remove(deleted);
        match is_dangling {
            true => assert_finds(&repo.check_change(), "dangling-reference", &format!("{path}:2")),
            false => assert_clean(&repo.check_change()),
        }
    }
}

#[test]
fn a_deleted_recipe_or_key_may_not_stay_in_use() {
    let repo = Repo::sample();
    repo.remove(RECIPE);
    repo.log(DISAGG, "");
    assert_finds(&repo.check_change(), "dangling-reference", "CONFIG_FILE=recipes/owl/disagg.yaml");

    let repo = Repo::inferencex();
    repo.write("MODELS.md", "elk-fp4-h200-dynamo-sglang-mtp\n");
    repo.write("ci.yml", "keys: [elk-fp4-h200-dynamo-sglang]\n");
    repo.commit();
    remove_last_entry(&repo);
    repo.log("elk-*", "  retired: true\n");
    let text = "Removes elk-fp4-h200-dynamo-sglang.\n## 中文说明\n删除。";
    repo.write("body.md", text);
    let body = Some((repo.path("body.md").display().to_string(), text.into()));
    assert_eq!(
        rules(&repo.findings(&Proposal { body, ..pull_request("HEAD", 7) })),
        ["models-page?", "dangling-reference"]
    );
}

#[test]
fn twins_change_together_where_that_is_the_rule() {
    for (repo, expected) in [(Repo::inferencex(), &["paired-documents"][..]), (Repo::sample(), &[])] {
        ["MODELS.md", "MODELS_zh.md", "docs/alone.md"].iter().for_each(|path| repo.write(path, "one\n"));
        repo.commit();
        ["MODELS.md", "docs/alone.md"].iter().for_each(|path| repo.append(path, "two\n"));
        assert_eq!(rules(&repo.check_change()), expected);
        repo.append("MODELS_zh.md", "二\n");
        assert_clean(&repo.check_change());
    }
}

#[test]
fn an_append_only_change_may_not_edit_a_published_recipe() {
    let repo = Repo::sample();
    let agg = "benchmarks/multi_node/srt-slurm-recipes/elk/agg.yaml";
    repo.replace(MASTER, "[4, 64, 16]", "[4, 64, 16, 128]");
    repo.replace(agg, "4x16x64", "4x16x64x128");
    repo.log("elk-*", "  append-only: true\n");
    assert_clean(&repo.check_change());
    repo.replace(agg, "LOG_LEVEL: warn", "FAST: '1'");
    assert_finds(&repo.check_change(), "changelog-plan", "which published points ran");
}

#[test]
fn an_entry_that_selects_nothing_is_doubted() {
    let repo = Repo::sample();
    repo.log(FIXED, "  scenario-type: [agentic-coding]\n");
    assert_finds(&repo.check_change(), "changelog-plan?", "selects no point");
}

#[test]
fn a_base_that_cannot_be_read_does_not_pass_a_change_in_silence() {
    for path in [LOG, MASTER] {
        let repo = Repo::sample();
        let sound = repo.read(path);
        repo.append(path, "  broken: [\n");
        repo.commit();
        repo.write(path, sound);
        assert_finds(&repo.check_change(), "base-unreadable?", &format!("{path} cannot be read in the base"));
    }
}

#[test]
fn a_new_entry_may_not_lean_on_an_old_one() {
    let repo = Repo::sample();
    repo.replace(LOG, "config-keys:\n    - owl-*", "config-keys: &owls\n    - owl-*");
    repo.commit();
    repo.append(LOG, "\n- config-keys: *owls\n  description: [Again]\n  pr-link: XXX\n");
    assert_finds(&repo.check_change(), "changelog-plan", "no alias of an older one");
}

#[test]
fn a_linked_script_changes_and_goes_with_its_target() {
    let repo = Repo::sample();
    let target = "benchmarks/single_node/common.sh";
    repo.write(target, repo.read(AGENTIC_SCRIPT));
    repo.remove(AGENTIC_SCRIPT);
    repo.link(AGENTIC_SCRIPT, "../common.sh");
    repo.commit();
    assert_clean(&repo.check_change());
    repo.append(target, "sleep 1\n");
    assert_finds(&repo.check_change(), "changelog-coverage", "owl_fp8_h200_mtp.sh changes");
    repo.remove(target);
    assert!(rules(&repo.check_change()).contains(&"script-missing".to_owned()));
}

#[test]
fn a_shallow_clone_is_refused_unless_it_shows_where_the_branch_began() {
    let (origin, clone) = (Repo::sample(), Repo::empty());
    origin.git(&["switch", "--create", "topic"]);
    origin.log(FIXED, "");
    origin.commit();
    let url = format!("file://{}", origin.path("").display());
    let fetch = || clone.git(&["fetch", "--depth", "1", &url, "+refs/heads/*:refs/remotes/origin/*"]);
    fetch();
    clone.git(&["checkout", "origin/topic"]);
    assert_clean(&clone.findings(&pull_request("origin/main", 7)));

    origin.git(&["switch", "main"]);
    origin.log(DISAGG, "");
    origin.commit();
    fetch();
    assert_refused(clone.open().check(&pull_request("origin/main", 7)), "git fetch --unshallow");
}
