//! `changelog add`, `link` and `resolve`.

use tracemill_catalog::{ChangeOptions, Error, NewEntry, ScenarioType};

use crate::support::*;

fn described(text: &str) -> NewEntry {
    NewEntry { description: vec![text.to_owned()], ..NewEntry::default() }
}

fn add(repo: &Repo, entry: &NewEntry) -> Result<(), Error> {
    repo.open().add_to_changelog(None, entry)?.apply()
}

fn entry(key: &str, link: &str) -> String {
    format!("\n- config-keys:\n    - {key}\n  description:\n    - XXX stays  # and so does this\n  pr-link: {link}\n")
}

#[test]
fn add_names_the_touched_keys_and_scenarios() {
    let repo = Repo::sample();
    let before = repo.read(LOG);
    assert_refused(add(&repo, &described("Nothing")), "no entry, recipe or script has changed since main");
    repo.git(&["switch", "--create", "topic"]);
    repo.replace(MASTER, "conc-list: [1, 2]", "conc-list: [1, 2, 4]");
    repo.commit();
    repo.replace(MASTER, "[8, 16, 32]", "[8, 16]");
    add(&repo, &described("Tune: \"more\" points # 中文")).unwrap();
    let expected = r#"
- config-keys:
    - owl-fp8-h200-vllm-agentic
    - owl-fp8-h200-dynamo-vllm
  scenario-type:
    - agentic-coding
  description:
    - "Tune: \"more\" points # 中文"
  pr-link: https://git.test/acme/bench/pull/XXX
"#;
    assert_eq!(repo.read(LOG), before + expected);
    assert_clean(&repo.findings(&pull_request("main", 7)));
    assert_refused(add(&repo, &described("Again")), "already name every key");
}

#[test]
fn add_logs_removals_apart() {
    let repo = Repo::sample();
    repo.replace(MASTER, "elk-fp4-h200-dynamo-sglang:", "elk-renamed:");
    repo.replace(
        MASTER,
        "    fixed-seq-len:\n    - { isl: 1024, osl: 1024, search-space: [{ tp: 2, conc-list: [2] }] }\n",
        "",
    );
    add(&repo, &NewEntry { pr: Some(7), ..described("Tidy") }).unwrap();
    assert_eq!((repo.read(LOG).matches("retired: true").count(), repo.read(LOG).matches("/pull/7").count()), (2, 3));
    assert_clean(&repo.check_change());
    assert_eq!(repo.plan_changes(ChangeOptions::default()).unwrap()["single_node"], serde_json::json!({}));
}

#[test]
fn add_writes_nothing_that_would_not_plan() {
    let repo = Repo::sample();
    repo.replace(MASTER, "conc-end: 48", "conc-end: 32");
    let before = repo.snapshot();
    assert_refused(add(&repo, &NewEntry { append_only: true, ..described("Less") }), "removes published points");
    assert_refused(add(&repo, &NewEntry { keys: vec!["yak".into()], ..described("Yak") }), "no active config key");
    assert_refused(add(&repo, &NewEntry { no_evals: true, ..described("Quick") }), "only the later layout");
    let (keys, scenario_types) = (vec!["elk-*".into()], vec![ScenarioType::Agentic]);
    assert_refused(add(&repo, &NewEntry { keys, scenario_types, ..described("None") }), "select no point");
    assert_refused(add(&repo, &described(" ")), "needs a description");
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn add_continues_any_start_of_a_changelog() {
    let sample = Repo::sample().read(LOG);
    for start in [
        None,
        Some(""),
        Some("# Our log.\n[]\n"),
        Some(sample.trim_end()),
        Some(&format!("{sample}\n")),
        Some(&sample.replace('\n', "\r\n")),
    ] {
        let repo = Repo::sample();
        start.map_or_else(|| repo.remove(LOG), |start| repo.write(LOG, start));
        repo.commit();
        add(&repo, &NewEntry { keys: vec!["*-sglang".into()], ..described("Again") }).unwrap();
        assert_clean(&repo.check_change());
        assert!(repo.plan_changes(ChangeOptions::default()).is_ok(), "{start:?}");
    }
}

#[test]
fn link_touches_only_the_placeholders_of_new_entries() {
    let repo = Repo::sample();
    repo.append(LOG, &entry("owl-*", "XXX"));
    repo.commit();
    let (history, real) = (repo.read(LOG), "https://git.test/acme/bench/pull/7");
    let with_links = |first: &str, second: &str| {
        format!("{history}{}{}", entry("elk-*", first), entry("owl-f*", &format!("'{second}'  # XXX")))
    };
    repo.write(LOG, with_links("XXX", "https://git.test/acme/bench/pull/XXX"));
    repo.open().link_changelog(7, None).unwrap().apply().unwrap();
    assert_eq!(repo.read(LOG), with_links(real, real));
    assert!(repo.open().link_changelog(7, Some("HEAD")).unwrap().actions.is_empty());
    assert_refused(repo.open().link_changelog(8, Some("HEAD")), "neither the link to pull request 8");
    repo.write(LOG, with_links("XXX", "PLACEHOLDER"));
    assert_refused(repo.open().link_changelog(7, None), "`PLACEHOLDER` is neither");
}

#[test]
fn a_first_link_follows_the_remote() {
    let repo = Repo::sample();
    repo.write(LOG, entry("owl-*", "XXX"));
    assert_refused(repo.open().link_changelog(7, None), "set `repository`");
    repo.git(&["remote", "add", "origin", "git@git.test:acme/other.git"]);
    repo.open().link_changelog(7, None).unwrap().apply().unwrap();
    assert_eq!(repo.read(LOG), entry("owl-*", "https://git.test/acme/other/pull/7"));
}

/// Main and a branch, each with a change to the changelog. The branch is checked out.
fn diverged(on_main: impl Fn(&Repo), on_branch: impl Fn(&Repo)) -> (Repo, String) {
    let repo = Repo::sample();
    repo.git(&["branch", "topic"]);
    on_main(&repo);
    repo.commit();
    let main = repo.read(LOG);
    repo.git(&["switch", "topic"]);
    on_branch(&repo);
    repo.commit();
    (repo, main)
}

#[test]
fn resolve_appends_the_branchs_entries_to_mains_bytes() {
    let link = |number: u32| format!("https://git.test/acme/bench/pull/{number}");
    let ways: [&[&[&str]]; 4] =
        [&[], &[&["merge", "main"]], &[&["rebase", "main"]], &[&["switch", "main"], &["merge", "topic"]]];
    for commands in ways {
        let (repo, main) = diverged(
            |repo| repo.append(LOG, &(entry("owl-*", &link(5)) + &entry("owl-f*", &link(6)))),
            |repo| repo.append(LOG, &(entry("owl-*", "XXX") + &entry("elk-*", "XXX"))),
        );
        assert_eq!(commands.iter().all(|command| repo.try_git(command)), commands.is_empty());
        let edit = repo.open().resolve_changelog(Some(7), None).unwrap();
        edit.apply().unwrap();
        assert!(edit.notes[0].starts_with("left out the entry for `owl-*`") && edit.notes[0].contains(&link(5)));
        assert_eq!(repo.read(LOG), main + &entry("elk-*", &link(7)), "{commands:?}");
        assert_clean(&repo.findings(&pull_request("main", 7)));
    }
}

#[test]
fn resolve_replays_a_correction_and_loses_nothing() {
    let append = |repo: &Repo| repo.append(LOG, &entry("owl-*", "https://git.test/acme/bench/pull/5"));
    let correct = |repo: &Repo| repo.replace(LOG, "pull/2", "pull/22");
    let (repo, main) = diverged(append, correct);
    repo.open().resolve_changelog(Some(7), Some("main")).unwrap().apply().unwrap();
    assert_eq!(repo.read(LOG), main.replace("pull/2", "pull/22"));

    let resolve = |(repo, _): (Repo, String)| repo.open().resolve_changelog(Some(7), None);
    assert_refused(resolve(diverged(|repo| repo.replace(LOG, "pull/2", "pull/23"), correct)), "in another way");
    assert_refused(resolve(diverged(append, |repo| repo.append(LOG, &entry("owl-*", "XXX")))), "none remains");
    assert_refused(resolve(diverged(append, |repo| repo.append(LOG, &entry("'a\tb'", "XXX")))), "holds a tab");
    assert_refused(resolve(diverged(append, |repo| repo.replace(LOG, "Add Owl", "Add Owls"))), "cannot be replayed");
}

#[test]
fn a_main_branch_that_is_ahead_of_its_remote_stays_first() {
    let own = entry("elk-*", "https://git.test/acme/bench/pull/7");
    let (repo, main) = diverged(
        |repo| repo.append(LOG, &entry("owl-*", "https://git.test/acme/bench/pull/5")),
        |repo| repo.append(LOG, &own),
    );
    repo.git(&["update-ref", "refs/remotes/origin/main", "main~1"]);
    repo.git(&["switch", "main"]);
    assert!(!repo.try_git(&["merge", "topic"]));
    repo.open().resolve_changelog(None, None).unwrap().apply().unwrap();
    assert_eq!(repo.read(LOG), main + &own);
}

#[test]
fn a_merged_placeholder_is_linked_only_on_the_main_branch() {
    let repo = Repo::sample();
    repo.append(LOG, &entry("owl-*", "XXX"));
    repo.commit();
    assert_eq!(repo.open().link_changelog(7, None).unwrap().logged.len(), 1);
    repo.git(&["switch", "--create", "topic"]);
    assert_refused(repo.open().link_changelog(7, None), "no new entry to link");
}
