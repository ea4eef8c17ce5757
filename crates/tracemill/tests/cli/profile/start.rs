//! What comes before the load: bad input, preflight, defaults, and upstream's own command line.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use serde_json::json;
use tracemill_sim::{Config, Counting};

use super::{Outcome, Rig, fast_server, fixture};
use crate::support::{read_json, run, tracemill};

pub(super) fn all_files(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs_err::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(
            |path| if path.is_dir() { all_files(&path) } else { vec![(path.clone(), fs_err::read(path).unwrap())] },
        )
        .collect()
}

#[track_caller]
fn assert_one_line(outcome: Outcome, words: &[&str]) -> Outcome {
    let outcome = outcome.expect_status(2);
    let stderr = &outcome.ran.stderr;
    assert!(stderr.lines().count() == 1 && words.iter().all(|word| stderr.contains(word)), "{stderr}");
    assert!(!outcome.artifact("").exists());
    outcome
}

/// A server that answers by the request's first line, for as long as the tests run.
fn scripted(answer: fn(&str) -> (u16, String)) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten().take(1000) {
            std::thread::spawn(move || {
                let mut request = vec![0; 1 << 16];
                let length = socket.read(&mut request).unwrap_or(0);
                let (status, body) = answer(&String::from_utf8_lossy(&request[..length]));
                let head =
                    format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
                let _ = socket.write_all((head + &body).as_bytes());
                let _ = std::io::copy(&mut socket, &mut std::io::sink());
            });
        }
    });
    url
}

#[test]
fn a_dead_port_a_wrong_model_and_a_missing_key_each_get_one_line() {
    // Bound but not listening, so no other test can take the port.
    let dead = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    dead.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let address = dead.local_addr().unwrap().as_socket().unwrap().to_string();
    assert_one_line(Rig::new(fast_server()).run(&format!("--url {address}")), &["cannot connect", &address, "--url"]);
    assert_one_line(Rig::new(fast_server()).run("--model other"), &["\"other\"", "\"sim\"", "--model"]);
    let two = Config { models: vec!["a".into(), "b".into()], ..fast_server() };
    assert_one_line(Rig::new(two).run(""), &["\"a\", \"b\"", "--model"]);
    for (flags, words) in [("", "wants an API key"), ("--model sim", "wants an API key"), ("--api-key no", "refuses")] {
        assert_one_line(
            Rig::new(Config { api_key: Some("yes".into()), ..fast_server() }).run(flags),
            &[words, "--api-key"],
        );
    }
}

#[test]
fn a_server_without_a_model_list_is_judged_by_its_answer_to_a_probe() {
    let url = scripted(|request| match request.starts_with("POST") {
        true => (404, json!({"error": {"message": "The model `m` does not exist."}}).to_string()),
        false => (404, String::new()),
    });
    assert_one_line(Rig::new(fast_server()).run(&format!("--url {url} --model m")), &["does not serve", "\"m\""]);
    assert_one_line(Rig::new(fast_server()).run(&format!("--url {url}")), &["lists no model", "--model"]);
}

#[test]
fn a_folder_that_cannot_be_written_is_refused_before_any_request() {
    let rig = Rig::new(fast_server());
    fs_err::write(rig.folder.path().join("taken"), "").unwrap();
    let outcome = assert_one_line(rig.run("--output-artifact-dir taken/run"), &["taken/run", "--output-artifact-dir"]);
    assert_eq!(outcome.counts.requests, 0);
}

#[test]
fn a_broken_trace_is_named_before_any_request() {
    let rig = Rig::new(fast_server());
    let mut trace = read_json(fixture("traces/made_layout.json"));
    trace["requests"][3]["in"] = json!("many");
    fs_err::write(rig.folder.path().join("bad.json"), serde_json::to_string_pretty(&trace).unwrap()).unwrap();
    let outcome = assert_one_line(rig.run("--input-file bad.json"), &["bad.json", "requests[3]", "many"]);
    assert_eq!(outcome.counts.connections, 0);
}

#[test]
fn a_concurrency_that_the_file_limit_cannot_cover_is_refused_and_a_low_soft_limit_is_raised() {
    for (limit, status) in [("-n", 2), ("-Sn", 0)] {
        let rig = Rig::new(fast_server());
        let replay = rig.command("--concurrency 100 --request-count 100 --burst-phase-starts");
        let mut limited = std::process::Command::new("sh");
        limited.args(["-c", &format!(r#"ulimit {limit} 40 && exec "$@""#), "sh"]).arg(replay.get_program());
        let ran = run(limited.args(replay.get_args()).current_dir(rig.folder.path()).env("HF_HUB_OFFLINE", "1"));
        assert_eq!(ran.expect_status(status).stderr.contains("ulimit"), status == 2);
    }
}

#[test]
fn preflight_warns_of_each_doubt_and_its_probes_stay_out_of_the_results() {
    let counting = Counting::Estimate { bytes_per_token: 1.0 };
    for (config, code) in [
        (Config { report_usage: false, ..fast_server() }, "usage_missing"),
        (Config { honour_ignore_eos: false, ..fast_server() }, "ignore_eos_not_honoured"),
        (Config { counting, ..fast_server() }, "tokenizer_mismatch"),
        (Config { max_model_len: 9000, ..fast_server() }, "context_too_short"),
    ] {
        let outcome = Rig::new(config).run("--request-count 5").expect_status(0);
        assert!(outcome.warning_codes().contains(&code.to_owned()), "{code}: {}", outcome.ran.stderr);
        assert_eq!(outcome.counts.requests, outcome.records().len() as u64 + 2);
    }
    let outcome = Rig::new(fast_server()).run("--request-count 5").expect_status(0);
    assert!(!outcome.ran.stderr.contains("warning"), "{}", outcome.ran.stderr);
    assert!(!outcome.warning_codes().contains(&"server_stalled".to_owned()), "the request count ended the run");
    let scraped = read_json(outcome.artifact("server_metrics_export.json"));
    let generated = |phase: &str| scraped[phase]["vllm:generation_tokens"]["series"][0]["stats"]["total"].as_f64();
    let recorded =
        outcome.records().into_iter().map(|record| record["metrics"]["output_sequence_length"]["value"].as_f64());
    assert_eq!(
        ["warmup_metrics", "metrics"].map(generated).into_iter().flatten().sum::<f64>(),
        recorded.flatten().sum::<f64>()
    );
}

#[test]
fn a_default_tokenizer_falls_back_but_a_named_one_must_load() {
    let config = Config { models: vec!["org/unknown".into()], ..fast_server() };
    let outcome = Rig::new(config.clone()).run("--request-count 2").expect_status(0);
    assert!(outcome.warning_codes().contains(&"tokenizer_fallback".to_owned()));
    let summary = outcome.summary();
    assert_eq!(summary["input_config"]["models"]["items"], json!([{"name": "org/unknown"}]));
    assert_eq!(
        (&summary["input_config"]["tokenizer"]["name"], &summary["metadata"]["submission_valid"]),
        (&json!("builtin"), &json!(null))
    );
    assert_one_line(Rig::new(config).run("--tokenizer org/unknown"), &["org/unknown"]);
}

#[test]
fn no_credential_reaches_a_file_or_the_terminal_even_when_the_server_echoes_it() {
    let secrets = "--api-key secret-one -H X-Pass:secret-two --extra-inputs api_key:secret-three --tokenizer builtin";
    let echoing = scripted(|request| (500, request.to_owned()));
    let rig = Rig::new(Config { api_key: Some("secret-one".into()), ..fast_server() });
    let pages = format!("--server-metrics {}", echoing.replace("//", "//me:secret-five@"));
    for (url, status) in [(rig.server.url(), 0), (echoing, 1)] {
        let flags = format!("--url {url}?key=secret-four --model sim {secrets} {pages} --request-count 3");
        let ran = run(&mut rig.command(&flags)).expect_status(status);
        let mut texts = all_files(&rig.folder.path().join("artifacts"));
        texts.push(("terminal".into(), (ran.stdout + &ran.stderr).into()));
        for (path, bytes) in texts {
            assert!(!String::from_utf8_lossy(&bytes).contains("secret-"), "{}", path.display());
        }
    }
}

#[test]
fn an_inferencex_command_line_runs_on_a_corpus_in_the_hubs_cache() {
    let rig = Rig::new(fast_server());
    let repo = rig.folder.path().join("hub/datasets--semianalysisai--cc-traces-weka-062126");
    let commit = "0123456789012345678901234567890123456789";
    let traces =
        ["made_anchors", "made_workers"].map(|name| read_json(fixture(&format!("traces/{name}.json"))).to_string());
    for (file, text) in
        [("refs/main".to_owned(), commit.to_owned()), (format!("snapshots/{commit}/traces.jsonl"), traces.join("\n"))]
    {
        fs_err::create_dir_all(repo.join(&file).parent().unwrap()).unwrap();
        fs_err::write(repo.join(file), text).unwrap();
    }
    let url = rig.server.url();
    let line = format!(
        "profile --scenario inferencex-agentx-mvp --url {url} --endpoint /v1/chat/completions --endpoint-type chat \
         --streaming --model sim --tokenizer builtin --concurrency 8 --benchmark-duration 2 --stats-interval 30 \
         --random-seed 42 --failed-request-threshold 0.10 --trajectory-start-min-ratio 0.25 \
         --trajectory-start-max-ratio 0.75 --warmup-requests-per-lane 1 --trace-idle-gap-cap-seconds 300 \
         --warmup-grace-period 1800 --use-server-token-count --extra-inputs thinking:true \
         --use-dynamo-conv-aware-routing --dynamo-session-timeout-seconds 3600 --no-gpu-telemetry \
         --tokenizer-trust-remote-code --max-context-length 262144 --num-dataset-entries 393 --slice-duration 1.0 \
         --server-metrics {url}/metrics --output-artifact-dir artifacts --unsafe-override --apply-chat-template \
         --public-dataset semianalysis_cc_traces_weka_with_subagents"
    );
    let mut command = tracemill();
    command.current_dir(rig.folder.path()).args(line.split_whitespace()).env("HF_HUB_CACHE", "hub");
    command.envs([("AIPERF_DATASET_CONFIGURATION_TIMEOUT", "1800"), ("AIPERF_UI_REALTIME_METRICS_ENABLED", "true")]);
    let outcome = rig.finish(run(&mut command)).expect_status(0);
    let metadata = outcome.summary()["metadata"].take();
    let dataset = json!({
        "source_type": "public_dataset", "loader": "semianalysis_cc_traces_weka_with_subagents",
        "hf_dataset_name": "semianalysisai/cc-traces-weka-062126", "hf_split": "train", "num_dataset_entries": 393,
    });
    assert_eq!(
        (&metadata["dataset"], &metadata["submission_invalid_reasons"]),
        (&dataset, &json!(["unsafe_override"]))
    );
    assert!(outcome.ran.stdout.lines().count() <= 24, "{}", outcome.ran.stdout);
}
