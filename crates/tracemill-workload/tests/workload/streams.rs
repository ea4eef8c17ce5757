//! Recordings to streams.

use std::path::Path;

use serde_json::json;
use tracemill_workload::build::{self, Options};
use tracemill_workload::corpus::{self, Filter};
use tracemill_workload::{Role, Trace, Trigger, describe};

use crate::random;
use crate::support::*;

fn assert_reproduced(traces: &Path, streams: &Path, count: usize) {
    let traces = load(traces);
    assert_eq!(traces.len(), count);
    for trace in traces {
        let expected = read_json(streams.join(format!("{}.json", trace.id)));
        assert_eq!(difference(&describe::streams(&trace, 2), &expected), None, "{}", trace.id);
    }
}

#[test]
fn made_traces_give_the_reference_streams() {
    assert_reproduced(&fixture("traces"), &fixture("streams"), 6);
}

#[test]
#[ignore = "needs ../shared"]
fn real_traces_give_the_reference_streams() {
    assert_reproduced(&shared("data/traces"), &shared("expected/streams"), 14);
}

fn made(name: &str, options: &Options) -> Trace {
    let recording = recording(&read_json(fixture(&format!("traces/made_{name}.json"))));
    build::build(recording, options).expect("it builds").expect("it has requests")
}

#[test]
fn tangled_traces_give_streams_that_can_be_replayed() {
    let build = |seed| build::build(recording(&random::trace(seed)), &Options::default()).ok().flatten();
    let traces: Vec<Trace> = (0..400).filter_map(build).collect();
    assert!(traces.len() > 300);
    for trace in traces {
        assert!(!trace.streams[0].turns.is_empty());
        for stream in &trace.streams {
            for (number, turn) in stream.turns.iter().enumerate() {
                let tokens: u32 = stream.messages(number).iter().map(|message| message.tokens(64)).sum();
                assert_eq!(tokens, turn.prompt_tokens);
                let earlier = turn.after.iter().map(|at| &trace.streams[at.stream as usize].turns[at.turn as usize]);
                earlier.for_each(|earlier| assert!(earlier.start_ms < turn.start_ms));
            }
        }
        assert!(trace.branches.iter().all(|branch| branch.join_turn.is_none_or(|join| join > branch.spawn_turn)));
    }
}

#[test]
fn a_negative_duration_counts_as_none_except_in_the_next_delay() {
    let mut first = request_json(0.0, 1..3);
    first["api_time"] = json!(-1.5);
    let trace = built(recording(&trace_json("a", [first, request_json(2.0, 1..4)])));
    let turns = &trace.streams[0].turns;
    assert_eq!((turns[0].api_ms, turns[1].delay_ms), (Some(0.0), 3500.0));
}

#[test]
fn removing_long_requests_leaves_the_order_of_models() {
    let mut short = request_json(1.0, 1..3);
    short["model"] = json!("second");
    let recording = recording(&trace_json("a", [request_json(0.0, 1..9), short]));
    let with_limit =
        |max| build::build(recording.clone(), &Options { max_input_tokens: Some(max), ..Options::default() });
    let trace = with_limit(128).unwrap().unwrap();
    assert_eq!(trace.turns().map(|turn| (turn.source.outer, turn.model)).collect::<Vec<_>>(), [(1, 1)]);
    assert!(with_limit(127).unwrap().is_none());
}

#[test]
fn the_output_cap_spares_subagents() {
    let trace = made("anchors", &Options { max_output_tokens: Some(7), ..Options::default() });
    assert!(trace.turns().all(|turn| (turn.max_tokens == 7) == turn.source.inner.is_none()));
}

#[test]
fn ignoring_delays_drops_every_time_and_barrier() {
    assert!(made("workers", &Options::default()).turns().any(|turn| !turn.after.is_empty()));
    for name in ["workers", "anchors"] {
        let trace = made(name, &Options { ignore_delays: true, ..Options::default() });
        assert!(trace.turns().all(|turn| turn.after.is_empty() && turn.delay_ms == 0.0 && turn.start_ms == 0.0));
        assert!(trace.streams.iter().filter_map(|stream| stream.anchor).all(|anchor| anchor.offset_ms == 0.0));
        assert!(trace.branches.iter().all(|branch| branch.trigger == Trigger::Return));
    }
}

#[test]
fn a_tool_result_follows_the_answer_that_called_for_it() {
    let mut requests = [request_json(0.0, 1..3), request_json(1.0, 1..8), request_json(2.0, 1..12)];
    requests[0]["stop"] = json!("tool_use");
    let options = Options { tool_shaped: true, ..Options::default() };
    let trace = build::build(recording(&trace_json("a", requests)), &options).unwrap().unwrap();
    let shape: Vec<_> = trace.streams[0].messages(2).iter().map(|m| (m.role, m.answers_tool_call)).collect();
    let [user, assistant] = [Role::User, Role::Assistant].map(|role| (role, false));
    assert_eq!(shape, [user, assistant, (Role::User, true), assistant, user]);
}

#[test]
fn a_trace_keeps_its_own_block_size() {
    let mut trace = trace_json("a", [request_json(0.0, 1..5)]);
    (trace["block_size"], trace["system_tokens"], trace["requests"][0]["in"]) = (json!(16), json!(17), json!(70));
    let turn = &describe::streams(&built(recording(&trace)), 1)["streams"][0]["turns"][0];
    assert_eq!(turn["append"], json!([["system", 32], ["user", 38]]));
}

#[test]
fn long_traces_are_removed_before_the_first_ones_are_taken() {
    let peaks = |traces: &[Trace]| traces.iter().map(|trace| trace.peak_context).collect::<Vec<_>>();
    let all = peaks(&load(fixture("traces")));
    let limit = all[0] - 1;
    let (kept, warnings) = try_load(&fixture("traces"), Filter { max_context: Some(limit), max_traces: Some(2) });
    let expected: Vec<u32> = all.iter().copied().filter(|&peak| peak <= limit).take(2).collect();
    assert_ne!(expected, all[..2]);
    assert_eq!(peaks(&kept.unwrap()), expected);
    assert_says(&warnings[0], &["--max-context-length removed"]);

    let (none, _) = try_load(&fixture("traces"), Filter { max_context: Some(10), max_traces: None });
    assert_says(none.unwrap_err(), &[&format!("the smallest needs {}", all.iter().min().unwrap()), "traces shrink"]);
}

#[test]
fn the_digest_follows_content_and_not_numbering() {
    let digest = |trace: &serde_json::Value| corpus::digest(&[built(recording(trace))]);
    let with_ids = |ids: [u64; 3]| trace_json("a", [request_json(0.0, ids[..2].to_vec()), request_json(1.0, ids)]);
    let original = with_ids([1, 2, 3]);
    assert_eq!(digest(&original), digest(&with_ids([u64::MAX, 7, 1 << 40])));
    assert_ne!(digest(&original), digest(&with_ids([1, 2, 1])));
    for (place, value) in [
        ("/id", json!("b")),
        ("/block_size", json!(32)),
        ("/requests/1/t", json!(1.001)),
        ("/requests/1/in", json!(193)),
        ("/requests/1/out", json!(101)),
    ] {
        let mut changed = original.clone();
        *changed.pointer_mut(place).unwrap() = value;
        assert_ne!(digest(&original), digest(&changed), "{place}");
    }
}
