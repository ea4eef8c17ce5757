//! What a replay puts on the wire.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};
use tracemill_sim::engine::EngineConfig;
use tracemill_sim::{Config, Counting, Timing};
use tracemill_workload::text::Tokenizer;

use super::{Rig, fast_server, fixture, is_measured};
use crate::support::{read_json, run};

/// Enough for several plays of each made trace.
const ALL_TURNS: &str = "--concurrency 6 --request-count 400 --no-preflight";

fn contents(line: &Value) -> Vec<&str> {
    line["body"]["messages"].as_array().unwrap().iter().map(|message| message["content"].as_str().unwrap()).collect()
}

/// The reference's turn for a record, and the role and length of each of its messages.
pub(super) fn expected_turn(streams: &Value, record: &Value) -> (Value, Vec<Value>) {
    let streams = streams["streams"].as_array().unwrap();
    let stream = streams.iter().find(|stream| stream["id"] == record["metadata"]["conversation_id"]).unwrap();
    let turns = &stream["turns"].as_array().unwrap()[..=record["metadata"]["turn_index"].as_u64().unwrap() as usize];
    let mut messages = Vec::new();
    for turn in turns {
        messages.truncate(turn["keep"].as_u64().unwrap() as usize);
        messages.extend(turn["append"].as_array().unwrap().iter().cloned());
    }
    (turns.last().unwrap().clone(), messages)
}

#[test]
fn every_body_has_the_references_roles_lengths_model_and_limit() {
    let config = Config { models: vec!["a".into(), "b".into()], ..fast_server() };
    let outcome = Rig::new(config).run(&format!("{ALL_TURNS} --model a,b")).expect_status(0);
    let tokenizer = Tokenizer::builtin().unwrap();
    let (mut seen, mut markers) = (HashSet::new(), HashMap::new());
    for (record, line) in outcome.exchanges() {
        let (metadata, body) = (&record["metadata"], &line["body"]);
        let streams = read_json(fixture(&format!("streams/{}.json", metadata["source_trace_id"].as_str().unwrap())));
        let (turn, expected) = expected_turn(&streams, &record);
        let keys: Vec<_> = body.as_object().unwrap().keys().collect();
        assert_eq!(keys, ["messages", "model", "stream", "max_completion_tokens", "ignore_eos", "stream_options"]);
        assert_eq!(body["model"], ["a", "b"][turn["model"].as_u64().unwrap() as usize]);
        assert_eq!(
            body["max_completion_tokens"],
            if is_measured(&record) { turn["max_tokens"].clone() } else { json!(1) }
        );
        assert_eq!(
            (&line["correlation_id"], &turn["src"][0]),
            (&metadata["x_correlation_id"], &metadata["source_outer_idx"])
        );
        let roles: Vec<_> = body["messages"].as_array().unwrap().iter().map(|message| &message["role"]).collect();
        assert_eq!(roles, expected.iter().map(|message| &message[0]).collect::<Vec<_>>());

        let mut contents = contents(&line);
        if let Some(first_user) = roles.iter().position(|role| *role == "user") {
            let (marker, rest) = contents[first_user].split_at("[rid:0123456789ab]\n\n".len());
            assert!(marker.starts_with("[rid:") && marker.ends_with("]\n\n"), "{marker}");
            // One marker for all streams and both phases of a play.
            assert_eq!(markers.entry(metadata["root_correlation_id"].clone()).or_insert(marker.to_owned()), marker);
            contents[first_user] = rest;
        }
        if seen.insert((metadata["conversation_id"].clone(), metadata["turn_index"].clone())) {
            for (content, message) in contents.iter().zip(&expected) {
                let (found, wanted) = (tokenizer.encode(content).unwrap().len() as u64, message[1].as_u64().unwrap());
                assert!(found.abs_diff(wanted) <= 4.max(wanted / 200), "{metadata}: {found} tokens for {wanted}");
            }
        }
    }
    assert_eq!(seen.len(), 17 + 14 + 20 + 15 + 11 + 17, "every turn of the made traces is sent");
    assert_eq!(markers.values().collect::<HashSet<_>>().len(), markers.len(), "each play has a marker of its own");
}

#[test]
fn each_cache_bust_mode_puts_its_marker_in_its_place() {
    for mode in ["system_prefix", "system_suffix", "first_turn_suffix", "none"] {
        let outcome = Rig::new(fast_server()).run(&format!("{ALL_TURNS} --request-count 60 --cache-bust {mode}"));
        for (record, line) in outcome.expect_status(0).exchanges() {
            let (contents, messages) = (contents(&line), line["body"]["messages"].as_array().unwrap());
            let marked: Vec<_> = (0..contents.len()).filter(|&at| contents[at].contains("[rid:")).collect();
            let place = match mode {
                "none" => None,
                "first_turn_suffix" => messages.iter().position(|message| message["role"] == "user"),
                _ => Some(0),
            };
            assert_eq!(marked, Vec::from_iter(place), "{mode}");
            if let Some(content) = place.map(|at| contents[at]) {
                let at = if mode == "system_prefix" { 0 } else { content.len() - "[rid:0123456789ab]".len() };
                assert_eq!(content.find("[rid:"), Some(at), "{mode}");
            }
            let has_warmup_line = messages[0]["role"] == "system" && contents[0].lines().next() == Some("warmup");
            assert_eq!(has_warmup_line, mode == "none" && !is_measured(&record));
        }
    }
}

#[test]
fn affinity_headers_and_session_control_name_the_stream_and_its_root() {
    let rig = Rig::new(fast_server());
    let mut command = rig.command(&format!(
        "{ALL_TURNS} --session-header X-Stream -H X-Team:a --use-dynamo-conv-aware-routing \
         --dynamo-session-timeout-seconds 3600 --connection-reuse-strategy sticky-user-sessions --event-loops 3"
    ));
    for header in ["SESSION_ID", "SMG_ROUTING_KEY", "DYNAMO_SESSION_ID"] {
        command.env(format!("AIPERF_HTTP_X_{header}_FROM_CORRELATION_ID"), "true");
    }
    let outcome = rig.finish(run(&mut command)).expect_status(0);
    let (mut stream_of_connection, mut workers) = (HashMap::new(), HashSet::new());
    for (record, line) in outcome.exchanges() {
        let (metadata, headers) = (&record["metadata"], &line["headers"]);
        let id = &metadata["x_correlation_id"];
        for name in ["x-stream", "x-session-id", "x-smg-routing-key", "x-dynamo-session-id"] {
            assert_eq!(&headers[name], id);
        }
        assert_eq!(headers["x-dynamo-parent-session-id"], metadata["parent_correlation_id"]);
        assert_eq!((&headers["x-team"], &headers["x-correlation-id"]), (&json!("a"), &Value::Null));

        let streams = read_json(fixture(&format!("streams/{}.json", metadata["source_trace_id"].as_str().unwrap())));
        let stream = streams["streams"].as_array().unwrap().iter().find(|s| s["id"] == metadata["conversation_id"]);
        let control = match metadata["turn_index"] == stream.unwrap()["turns"].as_array().unwrap().len() - 1 {
            true => json!({"session_id": id, "action": "close"}),
            false => json!({"session_id": id, "action": "bind", "timeout": 3600}),
        };
        assert_eq!(line["body"]["nvext"], json!({"session_control": control}));
        assert_eq!(stream_of_connection.entry(line["connection"].clone()).or_insert(id.clone()), id);
        workers.insert(metadata["worker_id"].clone());
    }
    assert_eq!(stream_of_connection.values().collect::<HashSet<_>>().len(), stream_of_connection.len());
    assert_eq!(workers.len(), 3);
}

#[test]
fn a_stream_stays_with_one_of_several_servers() {
    let (first, second) = (Rig::new(fast_server()), Rig::new(fast_server()));
    let ran = run(&mut first.command(&format!("{ALL_TURNS} --url {} {}/v1", first.server.url(), second.server.url())));
    let none = crate::support::Ran { status: None, stdout: String::new(), stderr: String::new() };
    let [first, second] = [first.finish(ran).expect_status(0), second.finish(none)]
        .map(|outcome| outcome.server_log().iter().map(|line| line["correlation_id"].clone()).collect::<HashSet<_>>());
    assert!(first.len() > 20 && first.len().abs_diff(second.len()) <= 1 && first.is_disjoint(&second));
}

#[test]
fn tool_results_answer_a_call_of_the_message_before() {
    let rig = Rig::new(fast_server());
    let ran = run(rig.command(ALL_TURNS).env("AIPERF_DATASET_WEKA_TOOL_SHAPED_MESSAGES", "1"));
    let mut results = 0;
    for line in rig.finish(ran).expect_status(0).server_log() {
        for pair in line["body"]["messages"].as_array().unwrap().windows(2) {
            let id = &pair[1]["tool_call_id"];
            let call =
                json!([{"id": id, "type": "function", "function": {"name": "recorded_tool", "arguments": "{}"}}]);
            assert_eq!(pair[0]["tool_calls"], if pair[1]["role"] == "tool" { call } else { Value::Null });
            results += usize::from(id.as_str().is_some_and(|id| id.starts_with("call_turn_")));
        }
    }
    assert!(results > 0);
}

#[test]
fn the_clients_own_count_matches_a_tokenization_of_the_whole_prompt() {
    let outcome =
        Rig::new(fast_server()).run(&format!("{ALL_TURNS} --request-count 120 --use-server-token-count false"));
    let tokenizer = Tokenizer::builtin().unwrap();
    let (mut total, mut total_error) = (0, 0);
    for (record, line) in outcome.expect_status(0).exchanges() {
        assert_eq!(line["body"]["stream_options"], Value::Null);
        let whole = tokenizer.encode(&contents(&line).join(" ")).unwrap().len() as u64;
        let error = whole.abs_diff(record["metrics"]["input_sequence_length"]["value"].as_u64().unwrap());
        assert!(error <= 3, "off by {error}: {}", record["metadata"]);
        assert!(record["metrics"]["output_sequence_length"]["value"].as_u64().unwrap() > 0);
        (total, total_error) = (total + whole, total_error + error);
    }
    assert!(total_error * 1000 < total, "{total_error} of {total}");
}

/// The engine finds its hits from the text on the wire, and the audit from the traces, so each checks the other.
#[test]
fn the_cache_audit_agrees_with_an_engine_that_forgets_nothing_and_exposes_one_that_does() {
    let tokenizer = Arc::new(Tokenizer::builtin().unwrap());
    let audit = |cache_tokens, flags: &str| {
        let tokenizer = Arc::clone(&tokenizer);
        let engine = EngineConfig {
            cache_tokens,
            block_tokens: 4,
            step: std::time::Duration::from_micros(5),
            decode_per_request: std::time::Duration::ZERO,
            prefill_tokens_per_second: 1e9,
            ..EngineConfig::default()
        };
        let counting = Counting::Exact(Arc::new(move |text| tokenizer.encode(text).map_err(|error| error.to_string())));
        let rig = Rig::new(Config { timing: Timing::Engine(engine), counting, ..Config::default() });
        let flags = format!("{ALL_TURNS} --request-count 150 --max-context-length 4000 {flags}");
        let cache = rig.run(&flags).expect_status(0).summary()["tracemill"]["cache"].take();
        ["possible_percent", "reported_percent"].map(|field| cache[field].as_f64().unwrap_or_else(|| panic!("{cache}")))
    };
    let mut earlier = 0.0;
    for mode in ["system_prefix", "first_turn_prefix", "none"] {
        let flags = format!("--cache-bust {mode} --allow-dataset-wrap");
        let [possible, reported] = audit(1 << 30, &flags);
        assert!((possible - reported).abs() < 2.0, "{mode}: {possible} and {reported}");
        // Lanes race for the requests, so only on one do the modes send the same plays and compare.
        let [possible, reported] = audit(1 << 30, &format!("{flags} --concurrency 1"));
        assert!((possible - reported).abs() < 2.0 && possible > earlier, "{mode}: {possible} and {reported}");
        earlier = possible;
    }
    let [possible, reported] = audit(4200, "--concurrency 16");
    assert!(reported < possible - 10.0, "{possible} and {reported}");
}
