//! Replays beside upstream's harness, of real traces, and against a real server.

use std::collections::{BTreeMap, HashSet};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tracemill_sim::{Config, Pace, Timing};
use tracemill_workload::text::Tokenizer;

use super::bodies::expected_turn;
use super::{Outcome, Rig, fast_server, fixture, is_measured};
use crate::support::{component, read_json, run, shared, tracemill};

/// A command that can reach the hub and its cache as the user's own would.
fn with_hub(program: impl AsRef<std::ffi::OsStr>, rig: &Rig, line: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(rig.folder.path()).args(line.split_whitespace());
    command
}

fn roles(line: &Value) -> Vec<Value> {
    line["body"]["messages"].as_array().unwrap().iter().map(|message| message["role"].clone()).collect()
}

/// The plays that primed or began warmup, as the stream, turn, limit and roles of each request that they sent.
fn first_plays(outcome: &Outcome) -> Vec<BTreeMap<String, Value>> {
    let mut exchanges = outcome.exchanges();
    exchanges.sort_by_key(|(record, _)| record["metadata"]["request_start_ns"].as_u64());
    let mut plays: BTreeMap<String, BTreeMap<String, Value>> = BTreeMap::new();
    for (record, line) in &exchanges {
        let metadata = &record["metadata"];
        let play = metadata["root_correlation_id"].to_string();
        if !is_measured(record) || plays.contains_key(&play) {
            let turn = format!("{} {:03}", metadata["conversation_id"], metadata["turn_index"].as_u64().unwrap());
            plays.entry(play).or_default().insert(turn, json!([line["max_tokens"], roles(line)]));
        }
    }
    let mut plays: Vec<_> = plays.into_values().collect();
    plays.sort_by_key(|play| format!("{play:?}"));
    plays
}

#[test]
#[ignore = "needs agentx-harness and the hub"]
fn beside_the_harness_the_lanes_start_alike_and_the_totals_agree() {
    // In `made_seams` a turn waits for a child that it has yet to spawn, where the harness loses the lane for good.
    let traces = tempfile::tempdir().unwrap();
    for name in ["anchors", "layout", "nested", "sidecars", "workers"].map(|name| format!("made_{name}.json")) {
        fs_err::copy(fixture("traces").join(&name), traces.path().join(name)).unwrap();
    }
    // The older scenario has no cache pressure, whose turns depend on timing. So warmup is the primers alone.
    let line = format!(
        "profile --scenario inferencex-agentx-mvp --unsafe-override --model sim --tokenizer openai-community/gpt2 \
         --input-file {} --concurrency 36 --random-seed 7 --benchmark-duration 70 --request-count 1000000 \
         --trajectory-start-min-ratio 0.25 --trajectory-start-max-ratio 0.75 --trace-idle-gap-cap-seconds 2 \
         --use-server-token-count --no-gpu-telemetry --no-server-metrics --workers-max 1 --record-processors 1 \
         --ui-type none --output-artifact-dir artifacts",
        traces.path().display()
    );
    let harness = format!("{}/bin/aiperf", component("TRACEMILL_TEST_HARNESS"));
    let replay = |program: &str| {
        let (ttft, gap) = (Duration::from_millis(300), Duration::from_millis(50));
        let timing = Timing::Fixed(Pace { ttft, gap, max_chunks: Some(4), ..Pace::default() });
        let rig = Rig::new(Config { timing, ..Config::default() });
        let ran = run(with_hub(program, &rig, &line).args(["--url", &rig.server.url()]));
        rig.finish(ran).expect_status(0)
    };
    let (theirs, ours) = std::thread::scope(|scope| {
        let ours = scope.spawn(|| replay(env!("CARGO_BIN_EXE_tracemill")));
        (replay(&harness), ours.join().unwrap())
    });
    let (their_plays, our_plays) = (first_plays(&theirs), first_plays(&ours));
    assert!(our_plays.len() >= 30);
    assert_eq!(their_plays, our_plays);
    for tag in ["request_count", "total_osl"] {
        let [theirs, ours] = [&theirs, &ours].map(|outcome| outcome.summary()[tag]["avg"].as_f64().unwrap());
        println!("{tag}: {theirs} by the harness, {ours} by tracemill, over {} first plays", our_plays.len());
        assert!(theirs >= 2000.0 && (ours / theirs - 1.0).abs() <= 0.02, "{tag}: {theirs} and {ours}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_bodies_of_the_real_traces_have_the_references_roles_and_lengths() {
    let flags = "--concurrency 14 --request-count 250 --no-preflight --trajectory-start-min-ratio 0";
    let outcome = Rig::new(fast_server()).run(&format!("{flags} --input-file {}", shared("data/traces").display()));
    let (tokenizer, mut counted, mut traces) = (Tokenizer::builtin().unwrap(), HashSet::new(), HashSet::new());
    for (record, line) in outcome.expect_status(0).exchanges() {
        let trace = record["metadata"]["source_trace_id"].as_str().unwrap().to_owned();
        let (_, expected) = expected_turn(&read_json(shared(&format!("expected/streams/{trace}.json"))), &record);
        assert_eq!(roles(&line), expected.iter().map(|message| message[0].clone()).collect::<Vec<_>>());
        for (message, wanted) in line["body"]["messages"].as_array().unwrap().iter().zip(&expected) {
            let content = message["content"].as_str().unwrap();
            let content = content.strip_prefix("[rid:").map_or(content, |marked| &marked["0123456789ab]\n\n".len()..]);
            if counted.insert(content.to_owned()) {
                let (found, wanted) = (tokenizer.encode(content).unwrap().len() as u64, wanted[1].as_u64().unwrap());
                assert!(found.abs_diff(wanted) <= 4.max(wanted / 200), "{trace}: {found} tokens for {wanted}");
            }
        }
        traces.insert(trace);
    }
    assert_eq!(traces.len(), 14);
}

#[test]
#[ignore = "needs ../shared, the hub and llama-server"]
fn shrunk_real_traces_replay_against_llama_server_without_an_error() {
    let rig = Rig::new(fast_server());
    let mut shrink = tracemill();
    shrink.current_dir(rig.folder.path()).args(["traces", "shrink"]).arg(shared("data/traces"));
    run(shrink.args(["--max-context", "2048", "--block-size", "16", "--output", "small"])).expect_status(0);
    let line = format!(
        "profile --url {} --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --input-file small --concurrency 3 \
         --benchmark-duration 30 --benchmark-grace-period 120 --warmup-requests-per-lane 1 \
         --trace-idle-gap-cap-seconds 0.5",
        component("TRACEMILL_TEST_LLAMA_URL")
    );
    let own_counts = r#"--request-count 10 --use-server-token-count false --apply-chat-template
        --extra-inputs {"stream_options":{"include_usage":true}}"#;
    run(&mut with_hub(env!("CARGO_BIN_EXE_tracemill"), &rig, &format!("{line} {own_counts}"))).expect_status(0);
    let counted = read_json(rig.folder.path().join("artifacts/profile_export_aiperf.json"));
    assert!(
        counted["usage_prompt_tokens_diff_pct"]["max"].as_f64().unwrap() < 1.0,
        "the client counts as the server does"
    );

    let ran = run(&mut with_hub(env!("CARGO_BIN_EXE_tracemill"), &rig, &line));
    let outcome = rig.finish(ran).expect_status(0);
    let summary = outcome.summary();
    let requests = &summary["tracemill"]["requests"];
    println!("{}{}", outcome.ran.stderr, outcome.ran.stdout);
    assert!(requests["sent"].as_u64().unwrap() >= 20 && requests["sent"] == requests["succeeded"], "{requests}");
    assert!(summary["overall_usage_prompt_cache_read_pct"]["avg"].as_f64().unwrap() > 30.0);
    assert_eq!(summary["osl_mismatch_diff_pct"]["min"], 0.0);
    for doubt in ["tokenizer_mismatch", "ignore_eos_not_honoured", "probe_failed", "context_too_short"] {
        assert!(!outcome.warning_codes().contains(&doubt.to_owned()), "{doubt}");
    }
}

#[test]
#[ignore = "needs the harness"]
fn every_flag_of_the_harness_is_known_by_name() {
    let harness = std::path::Path::new(&component("TRACEMILL_TEST_HARNESS")).join("bin/aiperf");
    let help = run(Command::new(harness).args(["profile", "--help"]).env("COLUMNS", "400")).expect_status(0).stdout;
    // Each entry is a row of a box that starts with the flag's names.
    let entries = help.lines().filter_map(|line| line.strip_prefix("│ ")).filter(|row| row.starts_with('-'));
    let flags: Vec<_> = entries.flat_map(|row| row.split(' ').take_while(|word| word.starts_with('-'))).collect();
    assert!(flags.len() > 300, "{help}");
    let is_unknown = |flag: &str| {
        let command = <tracemill_replay::agentic::Flags as clap::Args>::augment_args(clap::Command::new("profile"));
        let error = command.try_get_matches_from(["profile", flag]).err();
        error.is_some_and(|error| error.kind() == clap::error::ErrorKind::UnknownArgument)
    };
    assert_eq!(flags.into_iter().filter(|flag| is_unknown(flag)).collect::<Vec<_>>(), [""; 0]);
}
