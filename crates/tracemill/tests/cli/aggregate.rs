//! `tracemill aggregate`: its variables and flags, upstream's own rows, and runs against the simulated engine.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tracemill_sim::engine::EngineConfig;
use tracemill_sim::{Config, Faults, Log, Server, Timing};

use crate::support::{Ran, component, read_json, run, shared, tracemill};

const NAMES: &str = "RUNNER_TYPE=b200 MODEL_PREFIX=m FRAMEWORK=vllm PRECISION=fp8";

/// Words of the form `NAME=value` are variables, and later ones win. The others are arguments.
fn aggregate(dir: &TempDir, words: &str) -> Ran {
    let mut command = tracemill();
    command.current_dir(dir).arg("aggregate");
    for word in words.split_whitespace() {
        match word.split_once('=') {
            Some((name, value)) => command.env(name, value),
            None => command.arg(word),
        };
    }
    run(&mut command)
}

fn agentic(dir: &TempDir, words: &str) -> Ran {
    aggregate(dir, &format!("agentic RESULT_FILENAME=row KV_OFFLOADING=none {NAMES} {words}"))
}

fn row(dir: &TempDir) -> Value {
    read_json(dir.path().join("row.json"))
}

/// One request, of 800 tokens in one second.
fn made_run() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let artifacts = dir.path().join("results/aiperf_artifacts");
    fs_err::create_dir_all(&artifacts).unwrap();
    let record = json!({
        "metadata": {"request_start_ns": 1_000_000_000, "request_end_ns": 2_000_000_000},
        "metrics": {"input_sequence_length": 700, "output_sequence_length": 100},
    });
    fs_err::write(artifacts.join("profile_export.jsonl"), record.to_string()).unwrap();
    fs_err::write(artifacts.join("profile_export_aiperf.json"), r#"{"request_count": {"avg": 1}}"#).unwrap();
    dir
}

#[test]
fn flags_and_variables_give_the_same_row() {
    let dir = made_run();
    let variables = "TP=1.0 NUM_GPUS=72 DP_SIZE=8 DP_ATTENTION=True PP_SIZE= ROUTER_METADATA=null KV_OFFLOADING=dram \
                     KV_OFFLOAD_BACKEND=lmcache";
    let ran = agentic(&dir, variables).expect_status(0);
    assert!(ran.stdout.contains("tokens/s per GPU") && ran.stderr.contains("wrote row.json"), "{ran:?}");
    let expected = row(&dir);
    assert_eq!(expected["request_metrics"]["throughput"]["per_gpu"]["total_tput_tps"], 100);
    assert_eq!(expected["kv_offload_backend"], json!({"name": "lmcache"}));
    let flags =
        "results TP=4 --tp 1 --dp-size 8 --dp-attention --kv-offloading dram --kv-offload-backend lmcache --json";
    let ran = agentic(&dir, flags).expect_status(0);
    assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap(), expected);
}

#[test]
fn a_topology_that_is_left_out_never_counts_as_one_gpu_in_silence() {
    let dir = made_run();
    for (words, expected) in [
        ("IS_MULTINODE=true TP=8", "needs PREFILL_NUM_WORKERS (--prefill-num-workers), PREFILL_TP"),
        ("IS_MULTINODE=true DISAGG=true PREFILL_NUM_WORKERS=1 PREFILL_TP=8", "needs DECODE_NUM_WORKERS"),
        ("IS_MULTINODE=true PREFILL_NUM_WORKERS=1 PREFILL_TP=8 DECODE_NUM_WORKERS=2", "needs DECODE_TP"),
        ("PREFILL_NUM_WORKERS=2 PREFILL_TP=8", "only with IS_MULTINODE"),
        ("TP=8 PREFILL_NUM_WORKERS=2 PREFILL_TP=8", "only with IS_MULTINODE"),
        ("TP=8 DECODE_NUM_WORKERS=2 DECODE_TP=8", "only with IS_MULTINODE"),
        ("IS_MULTINODE=true PREFILL_NUM_WORKERS=1 PREFILL_TP=8 --num-gpus 32", "counts a single node"),
        ("DISAGG=true", "only with IS_MULTINODE"),
    ] {
        let ran = agentic(&dir, words).expect_status(2);
        assert!(ran.stderr.contains(expected), "{ran:?}");
    }
    assert!(!dir.path().join("row.json").exists());
    assert!(agentic(&dir, "").expect_status(0).stderr.contains("assume one GPU"));
    assert!(row(&dir)["tracemill"]["warnings"].to_string().contains("assume one GPU"));
}

#[test]
fn a_row_never_replaces_a_file_of_its_run() {
    let dir = made_run();
    let ran = agentic(&dir, "TP=1 AGENTIC_OUTPUT_DIR=./results/aiperf_artifacts RESULT_FILENAME=profile_export_aiperf");
    assert!(ran.expect_status(2).stderr.contains("is a file of the run"));
    let summary = read_json(dir.path().join("results/aiperf_artifacts/profile_export_aiperf.json"));
    assert_eq!(summary, json!({"request_count": {"avg": 1}}));
}

#[test]
fn a_bad_setting_is_named() {
    let dir = made_run();
    for (words, expected) in [
        ("KV_OFFLOADING= RESULT_FILENAME=", "needs RESULT_FILENAME (--result-filename), KV_OFFLOADING"),
        ("TP=2.5", "TP (--tp) is \"2.5\"; give a whole number"),
        ("DISAGG=ture", "give true or false"),
        ("AIPERF_FAILED_REQUEST_THRESHOLD=10", "(--failed-request-threshold) is \"10\"; give a share from 0 to 1"),
        ("KV_OFFLOADING=dram", "name its backend"),
        ("KV_OFFLOAD_BACKEND=lmcache", "KV_OFFLOADING is none"),
        (r#"KV_OFFLOADING=dram KV_OFFLOAD_BACKEND=a KV_OFFLOAD_BACKEND_METADATA={"name":"b"}"#, "make them agree"),
        (r#"ROUTER_METADATA={"name":"r"}"#, "ROUTER_METADATA (--router-metadata) is"),
        ("RESULT_DIR=elsewhere", "no profile_export.jsonl in elsewhere"),
    ] {
        let ran = agentic(&dir, words).expect_status(2);
        assert!(ran.stderr.contains(expected), "{ran:?}");
    }
    let ran = aggregate(&dir, &format!("fixed {NAMES} OSL=1")).expect_status(2);
    assert!(ran.stderr.contains("needs ISL (--isl), RESULT_FILENAME (--result-filename), TP (--tp)"), "{ran:?}");
}

#[test]
fn a_run_that_fails_a_check_still_gets_its_row() {
    let dir = made_run();
    let ran = agentic(&dir, "TP=1 REQUIRE_POWER=1 AGENTIC_OUTPUT_DIR=new/folder").expect_status(1);
    assert!(ran.stdout.contains("(failed)") && ran.stderr.contains("error: the row has no power"), "{ran:?}");
    assert_eq!(read_json(dir.path().join("new/folder/row.json"))["power_valid"], 0);
}

#[test]
fn a_run_is_the_same_from_inside_its_folder() {
    let dir = made_run();
    fs_err::write(dir.path().join("results/server.log"), "GPU KV cache size: 5 tokens").unwrap();
    fs_err::write(dir.path().join("watchtower-0.out"), "GPU KV cache size: 7 tokens").unwrap();
    for inside in ["results", "results/aiperf_artifacts"] {
        let flags = "aggregate agentic . --result-filename row --kv-offloading none --framework vllm --json";
        let ran = run(tracemill().current_dir(dir.path().join(inside)).args(flags.split(' '))).expect_status(0);
        assert_eq!(serde_json::from_str::<Value>(&ran.stdout).unwrap()["kv_cache_pool_tokens"], 12, "{inside}");
    }
}

#[test]
fn a_named_power_log_is_never_passed_over_in_silence() {
    let dir = tempfile::tempdir().unwrap();
    let result = json!({"model_id": "m", "max_concurrency": 1, "total_token_throughput": 2, "output_throughput": 1});
    fs_err::write(dir.path().join("raw.json"), result.to_string()).unwrap();
    fs_err::write(dir.path().join("gpu_metrics.csv"), "").unwrap();
    let ran = aggregate(&dir, &format!("fixed raw.json {NAMES} ISL=1 OSL=1 TP=1 --gpu-metrics-csv typo.csv"));
    assert!(ran.expect_status(0).stderr.contains("there is no typo.csv, so gpu_metrics.csv is read instead"));
}

/// A server whose log says what was really served.
fn simulate(dir: &TempDir, faults: Faults) -> Server {
    let engine =
        EngineConfig { step: Duration::from_micros(100), prefill_tokens_per_second: 1e6, ..EngineConfig::default() };
    let log = Some(Log::at(dir.path().join("server.jsonl")));
    Server::start(Config { timing: Timing::Engine(engine), faults, log, ..Config::default() }).unwrap()
}

fn lines(path: &Path) -> Vec<Value> {
    fs_err::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn replay(mut client: Command, dir: &TempDir, server: &Server, flags: &str) -> Ran {
    let traces = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/traces");
    client.current_dir(dir).args(["profile", "--url", &server.url(), "--input-file"]).arg(traces);
    let usual = "--model sim --concurrency 2 --benchmark-duration 3 --warmup-requests-per-lane 1 \
                 --system-idle-gap-cap-seconds 0.01 --trace-idle-gap-cap-seconds 0.01 \
                 --output-artifact-dir results/aiperf_artifacts";
    run(client.args(usual.split_whitespace().chain(flags.split_whitespace())))
}

fn total(lines: &[Value], key: &str) -> f64 {
    lines.iter().map(|line| line[key].as_f64().unwrap()).sum()
}

/// Compares the row with the server's own log, and returns its lines for warmup and for the measured requests.
fn assert_row_matches_log(dir: &TempDir) -> (Vec<Value>, Vec<Value>) {
    let artifacts = dir.path().join("results/aiperf_artifacts");
    let records = lines(&artifacts.join("profile_export.jsonl"));
    let is_warmup = |line: &Value| {
        let metadata = records.iter().map(|record| &record["metadata"]);
        metadata.filter(|of| of["x_request_id"] == line["request_id"]).any(|of| of["benchmark_phase"] == "warmup")
    };
    let (warmup, measured): (Vec<_>, Vec<_>) = lines(&dir.path().join("server.jsonl")).into_iter().partition(is_warmup);

    let (row, near) = (row(dir), |figure: &Value, truth: f64| (figure.as_f64().unwrap() / truth - 1.0).abs() < 1e-4);
    assert_eq!(
        (&row["num_requests_successful"], &row["tracemill"]["simulated"]),
        (&json!(measured.len()), &json!(true))
    );
    let throughput = &row["request_metrics"]["throughput"];
    let gpu_seconds = 4.0 * throughput["duration_seconds"].as_f64().unwrap();
    assert!(near(&throughput["per_gpu"]["input_tput_tps"], total(&measured, "prompt_tokens") / gpu_seconds), "{row:#}");
    assert!(
        near(&throughput["per_gpu"]["output_tput_tps"], total(&measured, "output_tokens") / gpu_seconds),
        "{row:#}"
    );
    assert_eq!(row["server_metrics"]["adapter"], "vllm");
    (warmup, measured)
}

#[test]
fn a_replay_aggregates_to_what_the_simulated_engine_served() {
    let dir = tempfile::tempdir().unwrap();
    let server = simulate(&dir, Faults::default());
    replay(tracemill(), &dir, &server, "--no-preflight").expect_status(0);
    server.stop();
    let ran = agentic(&dir, "TP=4").expect_status(0);
    assert!(ran.stdout.starts_with("sim at concurrency 2 (simulated)") && ran.stderr.contains("simulated"), "{ran:?}");
    let (warmup, measured) = assert_row_matches_log(&dir);

    // A request can beat the scrape at the boundary, so only the two phases together are exact.
    let (server, export) = (
        &row(&dir)["server_metrics"],
        read_json(dir.path().join("results/aiperf_artifacts/server_metrics_export.json")),
    );
    for (figure, metric, key) in [
        (&server["tokens"]["prompt_total"], "vllm:prompt_tokens", "prompt_tokens"),
        (&server["tokens"]["generation_total"], "vllm:generation_tokens", "output_tokens"),
        (&server["cache"]["prefix_cache_hits"], "vllm:prefix_cache_hits", "cached_tokens"),
    ] {
        let in_warmup = export["warmup_metrics"][metric]["series"][0]["stats"]["total"].as_f64().unwrap();
        assert!(in_warmup >= total(&warmup, key), "{metric}: warmup leaked into profiling");
        assert_eq!(figure.as_f64().unwrap() + in_warmup, total(&measured, key) + total(&warmup, key), "{metric}");
    }
}

#[test]
fn an_aborted_replay_gives_a_row_and_fails() {
    let dir = tempfile::tempdir().unwrap();
    let faults = Faults { rules: vec!["500:every=2".parse().unwrap()], spare_one_token: true, ..Faults::default() };
    let server = simulate(&dir, faults);
    replay(tracemill(), &dir, &server, "--no-preflight --benchmark-duration 120 --failed-request-threshold 0.1")
        .expect_status(1);
    agentic(&dir, "TP=4").expect_status(1);
    let verdict = &row(&dir)["tracemill"];
    assert_eq!([&verdict["failures"][0]["code"], &verdict["failures"][1]["code"]], ["error_rate", "incomplete_run"]);
    let summary = read_json(dir.path().join("results/aiperf_artifacts/profile_export_aiperf.json"));
    assert_eq!(verdict["requests"]["sent"], summary["tracemill"]["requests"]["sent"]);
}

#[test]
fn a_fixed_length_run_aggregates_to_what_the_simulated_engine_served() {
    let dir = tempfile::tempdir().unwrap();
    let server = simulate(&dir, Faults::default());
    let flags = "--model sim --random-input-len 200 --random-output-len 16 --num-prompts 12 --max-concurrency 3 \
                 --ignore-eos --no-preflight --save-result --result-filename raw.json";
    run(tracemill().current_dir(&dir).args(["bench", "--base-url", &server.url()]).args(flags.split_whitespace()))
        .expect_status(0);
    let served = server.stop();
    aggregate(&dir, &format!("fixed raw.json {NAMES} ISL=200 OSL=16 TP=2")).expect_status(0);
    let (row, raw) = (read_json(dir.path().join("agg_raw.json")), read_json(dir.path().join("raw.json")));
    let tokens = |key: &str| (row[key].as_f64().unwrap() * 2.0 * raw["duration"].as_f64().unwrap()).round() as u64;
    assert_eq!((tokens("output_tput_per_gpu"), tokens("input_tput_per_gpu")), (served.output_tokens, 12 * 200));
    assert_eq!((&row["conc"], &row["tracemill"]["simulated"]), (&json!(3), &json!(true)));
}

#[test]
#[ignore = "needs the harness, and a tokenizer from the hub"]
fn the_harnesss_replay_aggregates_to_what_the_simulated_engine_served() {
    let dir = tempfile::tempdir().unwrap();
    let server = simulate(&dir, Faults::default());
    let harness = Command::new(Path::new(&component("TRACEMILL_TEST_HARNESS")).join("bin/aiperf"));
    let flags = "--scenario agentx --unsafe-override --tokenizer openai-community/gpt2 --custom-dataset-type weka_trace \
                 --no-gpu-telemetry --workers-max 1 --record-processors 1 --ui-type none";
    replay(harness, &dir, &server, flags).expect_status(0);
    server.stop();
    agentic(&dir, "TP=4").expect_status(0);
    assert_row_matches_log(&dir);
}

/// Runs on a copy, and compares each file that is written with upstream's.
fn assert_reproduces(kind: &str, variables: &str, more: &str, files: &[(&str, &str)]) {
    let (reference, dir) = (shared("expected/run").join(kind), tempfile::tempdir().unwrap());
    let inputs: &[&str] = match kind {
        "fixed" => &["raw.json", "gpu_metrics.csv"],
        _ => &[
            "results/gpu_metrics.csv",
            "results/server.log",
            "results/agentic_power_timezone_offset.txt",
            "results/aiperf_artifacts/profile_export.jsonl",
            "results/aiperf_artifacts/profile_export_aiperf.json",
            "results/aiperf_artifacts/server_metrics_export.json",
        ],
    };
    fs_err::create_dir_all(dir.path().join("results/aiperf_artifacts")).unwrap();
    inputs.iter().for_each(|name| _ = fs_err::copy(reference.join(name), dir.path().join(name)).unwrap());
    let variables = fs_err::read_to_string(reference.join(variables)).unwrap();
    aggregate(&dir, &format!("{kind} {variables} {more}")).expect_status(0);
    for (written, expected) in files {
        let mut written = read_json(dir.path().join(written));
        written.as_object_mut().unwrap().remove("tracemill");
        assert_eq!(written, read_json(reference.join(expected)), "{expected}");
    }
    if kind == "agentic" {
        aggregate(&dir, &format!("{kind} {variables} --failed-request-threshold 0.01")).expect_status(1);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn upstreams_rows_and_audits_are_reproduced_field_for_field() {
    let same = |name| (name, name);
    assert_reproduces("agentic", "single.env", "ENABLE_AGENTX_POWER=0", &[same("agg_single.json")]);
    assert_reproduces("agentic", "disagg.env", "", &[same("agg_disagg.json")]);
    let with_power = [
        ("agg_single.json", "agg_single_power.json"),
        same("results/agentic_power_window.json"),
        same("results/power_validation.json"),
    ];
    // Upstream's own adapter would misread the log here, in another zone than the run's.
    assert_reproduces("agentic", "single.env", "TZ=JST-9", &with_power);
    assert_reproduces("fixed", "single.env", "", &[same("agg_raw.json"), same("power_validation_raw.json")]);
}
