//! What a resumed sweep reuses, runs again, and leaves in the store.

use super::curve::{SHORT_REPLAY, fast_server, write_traces};
use super::rig::{LAUNCHER, MASTER, Rig, entry, finish, fixed, wait_for};
use crate::support::read_json;

#[test]
fn a_resumed_sweep_reattaches_and_reuses_a_point_until_its_image_changes() {
    let rig = Rig::new("1");
    let gate = "echo >waiting; while [ -e hold ]; do sleep 0.05; done\n";
    rig.write("server.sh", &(gate.to_owned() + &rig.read("server.sh")));
    rig.write("hold", "");
    let mut first = rig.spawn("");
    wait_for("the server", || rig.path("waiting").exists() && rig.points()[0]["reason"].is_string());
    assert!(rig.sweep("--resume", 2).stderr.contains("still running"));
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(rig.run("sweep status out", 0).stdout.contains("1 running"));

    let second = rig.spawn("--resume");
    rig.remove("hold");
    finish(second, 0);
    rig.sweep("--resume", 0);
    assert_eq!(rig.started(), [1]);
    rig.write(MASTER, &rig.read(MASTER).replace("engine:v1", "engine:v2"));
    rig.sweep("--resume", 0);
    assert_eq!(rig.started(), [1, 1]);
    let stored = rig.json("results list --all", 0);
    assert!(stored.as_array().unwrap().len() == 1 && stored[0]["image"] == "acme/engine:v2", "{stored}");
}

#[test]
fn a_job_that_slurm_has_forgotten_is_run_again() {
    let rig = Rig::new("1");
    rig.program("sbatch", "echo 7");
    rig.program("squeue", "echo PENDING");
    rig.program("sacct", "exit 1");
    let mut first = rig.spawn("--executor slurm");
    wait_for("the job", || rig.read("out/ledger.json").contains("is PENDING"));
    first.kill().unwrap();
    first.wait().unwrap();
    rig.program("squeue", "echo Invalid job id >&2; exit 1");
    rig.sweep("--resume", 0);
    assert_eq!(rig.tries(), [2]);
}

#[test]
fn a_point_that_has_changed_and_failed_leaves_the_store_until_it_succeeds() {
    let rig = Rig::new("1, 2");
    rig.sweep("-j 2", 0);
    rig.edit("server.sh", "exec", "  exec");
    rig.write("die-2", "");
    rig.sweep("--resume -j 2", 1);
    assert_eq!(rig.tries(), [2, 2]);
    assert_eq!(rig.stored("--all", "conc"), [1]);
    rig.sweep("--resume", 0);
    assert_eq!(rig.stored("", "conc"), [1, 2]);

    rig.edit(MASTER, "[1, 2]", "[2]");
    assert!(rig.sweep("--resume", 2).stderr.contains("add --prune"));
    assert!(rig.run("sweep full-sweep --resume --prune", 2).stderr.contains("--output"));
    rig.sweep("--resume --prune", 0);
    assert_eq!((rig.tries(), rig.stored("--all", "conc")), (vec![3], vec![2.into()]));
}

#[test]
fn a_slip_that_is_undone_costs_no_point_but_removing_its_artifacts_does() {
    let rig = Rig::new("1");
    rig.sweep("", 0);
    rig.edit("tracemill.toml", "{tracemill}", "{tracemil}");
    assert!(rig.sweep("--resume", 2).stderr.contains("cannot be launched now"));
    rig.edit("tracemill.toml", "{tracemil}", "false");
    rig.sweep("--resume", 1);
    assert!(rig.stored("", "conc").is_empty());
    rig.edit("tracemill.toml", "false", "{tracemill}");
    rig.sweep("--resume", 0);
    assert_eq!((rig.started(), rig.stored("", "conc")), (vec![1, 1], vec![1.into()]));

    rig.shell("rm -r out/bmk_*", 0);
    rig.write("die-1", "");
    rig.sweep("--resume", 1);
    rig.write("die-1", "");
    rig.sweep("--resume", 1);
}

#[test]
fn a_point_that_joins_takes_no_artifact_from_a_finished_one() {
    let master = entry("elk", "vllm", &fixed("1")).replace(":v1", ":v0") + &entry("owl", "vllm", &fixed("1"));
    let rig = Rig::with(&master, LAUNCHER);
    rig.run("sweep test-config --config-keys owl -o out", 0);
    rig.sweep("--resume", 0);
    let rows = read_json(rig.path("out/results_bmk/agg_bmk.json"));
    assert_eq!([&rows[0]["image"], &rows[1]["image"]], ["acme/engine:v0", "acme/engine:v1"]);
    assert_eq!((rig.tries(), rig.stored("", "conc").len()), (vec![1, 1], 2));
}

#[test]
fn an_image_counts_by_its_content_where_that_is_known() {
    let rig = Rig::with(&entry("owl", "vllm", &fixed("1")), &format!("{LAUNCHER}prefix = ['docker', 'run']"));
    // It has the image only once it has run it.
    rig.program("docker", "[ $1 = image ] && exec cat pulled; cp published pulled; shift 2; exec \"$@\"");
    rig.write("published", "sha256:1");
    rig.sweep("--no-ingest", 0);
    rig.sweep("--no-ingest --resume", 0);
    rig.remove("pulled");
    rig.sweep("--no-ingest --resume", 0);
    assert_eq!((rig.tries(), &rig.points()[0]["versions"]["acme/engine:v1"]), (vec![1], &"sha256:1".into()));
    assert!(rig.read("out/results_bmk/agg_bmk.json").contains("sha256:1"));
    rig.write("pulled", "sha256:2");
    assert!(rig.sweep("--no-ingest --resume", 0).stderr.contains("acme/engine:v1 has other content now"));
    assert_eq!(rig.tries(), [2]);
}

#[test]
fn a_corpus_on_the_hub_counts_by_its_content() {
    let (mut rig, server) = (Rig::empty(), tracemill_sim::Server::start(fast_server()).unwrap());
    rig.variables.push(("HF_HUB_CACHE", rig.path("hub").display().to_string()));
    write_traces(&rig);
    let publish = |commit: &str, ending: &str| {
        rig.write(&format!("hub/datasets--a--b/snapshots/{commit}/traces.jsonl"), &(rig.read("small.jsonl") + ending));
        rig.write("hub/datasets--a--b/refs/main", commit);
    };
    let replay = SHORT_REPLAY.replace("--input-file small.jsonl", "--hf-weka-dataset a/b");
    let line = format!("sweep --url {} --concurrency 2 {replay} --idle-seconds 0 -o out --no-ingest", server.url());
    for (commit, ending, flag, tries) in [("1", "", "", 1), ("2", "", "--resume", 1), ("3", "\n", "--resume", 2)] {
        publish(commit, ending);
        assert_eq!(rig.json(&format!("{line} {flag}"), 0)[0]["tries"], tries);
    }
}

/// The fixture is a catalog and its sweep, killed while its third point ran. It must resume so for good.
#[test]
fn a_sweep_of_version_1_resumes_and_a_newer_one_is_refused() {
    let rig = Rig::empty();
    rig.shell(concat!("cp -R '", env!("CARGO_MANIFEST_DIR"), "/../../fixtures/sweep-1/.' ."), 0);
    assert!(rig.run("sweep status out", 0).stdout.contains("1 pending, 1 running, 1 succeeded, 1 failed"));
    rig.sweep("--resume -j 3", 0);
    assert_eq!(rig.tries(), [1, 2, 2, 1]);
    assert_eq!(rig.stored("", "conc"), [1, 2, 3, 4]);
    rig.edit("out/ledger.json", "\"version\": 1", "\"version\": 2");
    assert!(rig.sweep("--resume", 2).stderr.contains("upgrade"));
}
