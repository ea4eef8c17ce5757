//! InferenceX's own catalog and history, against what its tools give for them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tracemill_catalog::{Catalog, ChangeOptions, Evals, Filter, Location, Proposal, Retirement, Selection};

use crate::support::*;

fn shared(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

fn json(path: &Path) -> Value {
    serde_json::from_slice(&read_unpacked(path)).expect("the file is JSON")
}

/// The tags `BASE` and `HEAD` hold the two sides, so that plans name them as the expected ones do.
fn rebuild(case: &str) -> (Repo, Value) {
    let (repo, folder) = (Repo::empty(), shared("expected/changes").join(case));
    let description = json(&folder.join("case.json"));
    repo.copy(&folder.join("before"));
    repo.commit();
    repo.git(&["tag", "BASE"]);
    repo.copy(&folder.join("after"));
    let changed = description["changed_files"].as_array().expect("a list").iter();
    let deleted = changed.filter(|file| file["status"] == "D").filter_map(|file| file["path"].as_str());
    deleted.filter(|path| repo.path(path).exists()).for_each(|path| repo.remove(path));
    repo.commit();
    (repo, description)
}

/// The whole catalog, with empty scripts, and srt-slurm as a recipe root.
fn whole_catalog() -> Repo {
    let repo = Repo::empty();
    repo.copy(&shared("data/inferencex"));
    repo.read("script-names.txt").lines().for_each(|path| repo.write(path, ""));
    repo.remove("script-names.txt");
    repo.write("tracemill.toml", "[catalog]\nrecipe-roots = ['external/srt-slurm']\n");
    repo
}

#[test]
#[ignore = "needs ../shared"]
fn changes_get_upstreams_plans_and_verdicts() {
    let cases = [
        ("pr2122", None),
        ("pr2205-four-keys", None),
        ("pr2647-append-only", None),
        ("pr2122-placeholder", Some(("changelog-link", "pull/PLACEHOLDER", 1))),
        ("pr2507-inserted-mid-file", Some(("changelog-append", "inserted before existing ones", 1))),
        ("pr2396-revert", Some(("changelog-append", "deletes the changelog entry", 1))),
        ("pr2561-removal", Some(("changelog-coverage", "the key is removed", 15))),
    ];
    let folders =
        fs_err::read_dir(shared("expected/changes")).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir());
    assert_eq!(folders.count(), cases.len());
    for (case, fault) in cases {
        let (repo, description) = rebuild(case);
        for expected in description["plans"].as_array().unwrap() {
            let has = |flag: &str| expected["flags"].as_array().unwrap().contains(&flag.into());
            let options = ChangeOptions {
                trim: has("--trim-conc"),
                all_evals: has("--all-evals"),
                evals_only: has("--evals-only"),
                ..ChangeOptions::default()
            };
            let plan = repo.open().plan_changes("BASE", Some("HEAD"), options).map(|plan| plan.to_json());
            assert_eq!(plan.is_ok(), expected["ok"], "{case} {expected}: {:?}", plan.err());
            if let Ok(plan) = plan {
                let file = shared("expected/changes").join(case).join(expected["file"].as_str().unwrap());
                assert!(serde_json::from_str::<Value>(&plan).unwrap() == json(&file), "{} differs", file.display());
            }
        }
        let mut findings = repo.findings(&pull_request("BASE", description["pr"].as_u64().unwrap()));
        findings.retain(|finding| finding.rule.starts_with("changelog-"));
        let (rule, text, count) = fault.unwrap_or_default();
        assert_eq!(rules(&findings), vec![rule; count], "{case}: {findings:#?}");
        assert!(findings.iter().all(|finding| finding.fault.message.contains(text)), "{case}: {findings:#?}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_later_sample_plans_its_points_and_has_no_finding() {
    let catalog = Catalog::open(&Location::of(shared("data/inferencex-later"))).unwrap();
    let points = catalog.plan(&Selection::all(), &Filter::default(), Evals::Some).unwrap().points;
    let planned: Vec<_> = points.iter().map(|point| (point.concurrencies[0], point.setup.node_count)).collect();
    assert_eq!(planned, [(3200, Some(12)), (6600, Some(9)), (10288, Some(15))]);
    assert_eq!(points[0].name, "dsv41flash_p5x2ep2dpa_d1x32ep32dpa_conc3200_kvdram-vllm-simple");
    assert_clean(&catalog.check(&Proposal::default()).unwrap().findings);
}

#[test]
#[ignore = "needs ../shared"]
fn the_whole_catalog_has_these_faults() {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    rules(&whole_catalog().check_tree()).into_iter().for_each(|rule| *counts.entry(rule).or_default() += 1);
    let expected = [
        ("acceptance-length", 4),
        ("changelog-link?", 2),
        ("eval-verification", 45),
        ("recipe-concurrency", 16),
        ("recipe-disagg", 2),
        ("recipe-gpus?", 21),
        ("recipe-image", 2),
        ("recipe-missing", 3),
        ("recipe-precision?", 6),
        ("recipe-workers?", 3),
        ("repeated-key", 2),
        ("runner-label", 8),
        ("script-missing", 1),
        ("stale-path?", 3),
    ];
    assert_eq!(counts, expected.map(|(rule, count)| (rule.to_owned(), count)).into());
}

#[test]
#[ignore = "needs ../shared"]
fn retiring_real_entries_keeps_the_other_rows_and_passes_the_check() {
    for purge in [false, true] {
        let repo = whole_catalog();
        repo.commit();
        let rows = || repo.try_rows(&Selection::all(), &Filter::default(), Evals::None).unwrap();
        let mut expected = rows();
        expected.retain(|row| !["dsr1", "kimik3"].contains(&row["model-prefix"].as_str().unwrap()));
        let retirement = Retirement { keys: vec!["dsr1-*".into(), "kimik3-*".into()], purge, ..Retirement::default() };
        let edit = repo.open().retire(&retirement).unwrap();
        edit.apply().unwrap();
        assert!(rows() == expected);
        let findings = repo.check_change();
        assert_eq!(findings.len(), edit.references.len(), "{findings:#?}");
        assert!(findings.iter().all(|finding| finding.rule == "dangling-reference"), "{findings:#?}");
    }
}
