//! `tracemill traces`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Ran, read_json, run, tracemill};

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(path)
}

/// Runs `tracemill traces` in a folder. The line is split at spaces.
fn traces(folder: impl AsRef<Path>, line: &str) -> Ran {
    run(tracemill().current_dir(folder).arg("traces").args(line.split(' ')))
}

#[track_caller]
fn json(ran: Ran) -> Value {
    serde_json::from_str(&ran.expect_status(0).stdout).expect("stdout is one JSON value")
}

#[test]
fn streams_prints_the_reference_format() {
    for name in ["anchors", "layout", "nested", "seams", "sidecars", "workers"] {
        let printed = json(traces(fixture("traces"), &format!("streams made_{name}.json --model a,b --json")));
        assert_eq!(printed, read_json(fixture(&format!("streams/made_{name}.json"))));
    }
}

#[test]
fn streams_follows_the_variables_of_chain_detection() {
    let mut command = tracemill();
    command.current_dir(fixture("traces")).args(["traces", "streams", "made_workers.json", "--json"]);
    let printed = json(run(command.env("AIPERF_DATASET_WEKA_SPLIT_FLATTENED_AGENTS", "false")));
    assert_eq!(printed["streams"].as_array().unwrap().len(), 1);
}

#[test]
fn streams_shows_one_trace_of_a_corpus_as_a_table() {
    let expected = "\
stream                       models  starts                      joins   turns  first prompt  longest prompt  output
made_anchors                 a                                               5           384            1152     500
made_anchors::sa:early       b       1.2 s after turn 0 is sent  turn 1      2           192             384     200
made_anchors::sa:exact       b       2.5 s after turn 0 is sent  turn 1      2           192             384     200
made_anchors::sa:late        b       0.5 s after turn 0 returns  turn 2      2           192             384     200
made_anchors::sa:unsized     b       0.2 s after turn 1 returns  turn 3      2           192             384     200
made_anchors::sa:background  b       0.0 s after turn 2 returns  never       2           192             384     200
made_anchors::sa:trailing    b       0.0 s after turn 4 returns  never       2           192             384     200
";
    assert_eq!(traces(fixture(""), "streams traces --trace made_anchors -m a,b").expect_status(0).stdout, expected);
}

#[test]
fn inspect_counts_what_the_reference_streams_hold() {
    let shape = json(traces(fixture(""), "inspect traces --json"));
    assert_eq!([&shape["traces"], &shape["streams"], &shape["requests"]], [6, 36, 94]);
    let table = traces(fixture(""), "inspect traces --num-dataset-entries 1").expect_status(0).stdout;
    let row = |name| table.lines().find_map(|line| line.strip_prefix(name)).unwrap().split_whitespace();
    assert_eq!((row("streams").next(), row("input tokens").last()), (Some("7"), Some("1152")));
}

#[test]
fn synthetic_traces_can_be_shrunk_and_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let made = traces(&folder, "synth -n 3 --seed 4 -o big.jsonl.zst").expect_status(0);
    assert_eq!((&*made.stdout, &*made.stderr), ("", "wrote 3 traces to big.jsonl.zst\n"));
    traces(&folder, "shrink big.jsonl.zst --max-context 2048 --time-scale 0.5 -o small").expect_status(0);

    let [big, small] = ["big.jsonl.zst", "small"].map(|name| json(traces(&folder, &format!("inspect {name} --json"))));
    assert_eq!((&big["requests"], &big["streams"]), (&small["requests"], &small["streams"]));
    let figure = |shape: &Value, name: &str| shape[name]["max"].as_f64().unwrap();
    assert!((1900.0..=2048.0).contains(&figure(&small, "peak_context")));
    assert!((figure(&small, "trace_seconds") / figure(&big, "trace_seconds") - 0.5).abs() < 1e-9);
}

#[test]
fn a_smaller_corpus_is_the_start_of_a_larger_one() {
    let [one, two] = [1, 2].map(|count| traces(".", &format!("synth -n {count}")).expect_status(0).stdout);
    assert!(two.starts_with(&one) && two.lines().count() == 2);
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(traces(&folder, "synth -n 1 -o -").expect_status(0).stdout, one);
}

#[test]
fn a_closed_pipe_ends_synth_quietly() {
    let mut command = tracemill();
    command.args(["traces", "synth", "-n", "1000"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    assert_eq!(Ran::from(child.wait_with_output().unwrap()).expect_status(0).stderr, "");
}

#[test]
fn a_published_corpus_is_read_from_the_cache() {
    let cache = tempfile::tempdir().unwrap();
    let repo = cache.path().join("datasets--semianalysisai--cc-traces-weka-062126");
    let line = read_json(fixture("traces/made_nested.json")).to_string();
    for (name, content) in [("refs/main", "abc"), ("snapshots/abc/traces.jsonl", &line)] {
        fs_err::create_dir_all(repo.join(name).parent().unwrap()).unwrap();
        fs_err::write(repo.join(name), content).unwrap();
    }
    let cached = |line: &str| run(tracemill().env("HF_HUB_CACHE", cache.path()).arg("traces").args(line.split(' ')));
    assert_eq!(json(cached("inspect --public-dataset semianalysis_cc_traces_weka_062126 --json"))["streams"], 8);
    let shrunk = json(cached("shrink --hf-weka-dataset semianalysisai/cc-traces-weka-062126 --max-context 512"));
    assert_eq!(shrunk["id"], "made_nested");
    assert!(cached("inspect --hf-weka-dataset a/b").expect_status(2).stderr.contains("offline mode is on"));
}

#[test]
fn bad_input_exits_with_2_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let good = read_json(fixture("traces/made_layout.json")).to_string();
    fs_err::write(folder.path().join("good.json"), &good).unwrap();
    fs_err::write(folder.path().join("bad.jsonl"), format!("{good}\n{}", good.replace(":64,", ":true,"))).unwrap();
    fs_err::write(folder.path().join("twice.jsonl"), format!("{good}\n{good}")).unwrap();
    for (line, cause) in [
        ("shrink twice.jsonl --max-context 512 -o out", "is also used at twice.jsonl:1"),
        ("inspect bad.jsonl", "error: bad.jsonl:2:"),
        ("shrink bad.jsonl --max-context 512 -o out", "block_size: invalid type: boolean"),
        ("shrink good.json --max-context 100 -o out", "must hold 4 blocks"),
        ("shrink good.json --max-context 512 -o good.json", "good.json exists"),
        ("shrink good.json --max-context 512 --time-scale nan", "from 0.0001 to 1"),
        ("streams good.json --trace other", "no trace has the id \"other\""),
        ("inspect missing", "cannot open missing"),
        ("inspect", "required"),
        ("inspect good.json --hf-weka-dataset a/b", "cannot be used with"),
        ("inspect --public-dataset sharegpt", "use an alias such as"),
        ("synth -n 1 -o out.jsonl.xz", "end its name in .jsonl"),
        ("synth -n 0", "invalid value"),
    ] {
        let ran = traces(&folder, line).expect_status(2);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(cause), "{line}: {}", ran.stderr);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 3);
}

#[test]
fn traces_in_a_subfolder_are_not_left_out_in_silence() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["a.json", "deuxième partie/b.json", ".ipynb_checkpoints/a.json", "notes/README"] {
        fs_err::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs_err::copy(fixture("traces/made_layout.json"), folder.path().join(name)).unwrap();
    }
    let ran = traces(&folder, "inspect . --json");
    assert!(ran.stderr.contains("left out 1 subfolder(s)") && ran.stderr.contains("deuxième partie"), "{ran:?}");
    assert_eq!(json(ran)["traces"], 1);
}

#[test]
fn an_interrupted_synthesis_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = tracemill();
    let mut child =
        command.current_dir(&folder).args(["traces", "synth", "-n", "3000", "-o", "a.jsonl"]).spawn().unwrap();
    let entries = || fs_err::read_dir(folder.path()).unwrap().flatten();
    let has_begun =
        || entries().any(|staging| staging.path().join("a.jsonl").metadata().is_ok_and(|file| file.len() > 0));
    while !has_begun() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id().cast_signed()), nix::sys::signal::SIGTERM).unwrap();
    assert_eq!((child.wait().unwrap().code(), entries().count()), (Some(143), 0));
}
