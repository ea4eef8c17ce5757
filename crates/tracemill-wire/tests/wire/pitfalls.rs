//! Faults in reading a stream that other benchmark tools have shipped. Times are in milliseconds.

use serde_json::json;
use tracemill_wire::{FailureKind, Response};

use crate::support::*;

fn timed(events: impl IntoIterator<Item = (u64, String)>) -> Response {
    let reads: Vec<_> = events.into_iter().map(|(at, event)| (at, framed(&event))).collect();
    let end = (reads[reads.len() - 1].0 + 1, LAST_CHUNK.to_owned());
    parse_reads([(1, STREAM_HEAD.to_owned())].into_iter().chain(reads).chain([end]))
}

#[test]
fn an_empty_opening_chunk_does_not_stop_the_first_token_clock() {
    let opening = (10, delta(json!({"role": "assistant", "content": ""})));
    let tokens = [500, 520, 540].map(|at| (at, text("a")));
    let response = timed([opening].into_iter().chain(tokens).chain([(545, DONE.to_owned())]));
    assert_eq!((&*response.chunks_ns, &*response.blank_chunks_ns), (&[500, 520, 540][..], &[10][..]));
    let instants = (response.ack_ns, response.first_body_ns, response.first_output_ns, response.last_event_ns);
    assert_eq!((instants, response.end_ns), ((Some(1), Some(10), Some(500), Some(545)), 546));
}

#[test]
fn reasoning_is_output_and_a_time_never_seen_is_absent() {
    for field in ["reasoning_content", "reasoning"] {
        let thoughts = (100..150).map(|at| (at, delta(json!({"content": null, field: "hm"}))));
        let response = timed(thoughts.clone().chain([(150, usage(9, 50))]));
        assert_eq!((output(&response), response.first_output_ns), ("", None));
        assert_eq!((response.chunks_ns, response.usage.unwrap().completion), ((100..150).collect(), Some(50)));
        assert_eq!(response.text.unwrap().reasoning, "hm".repeat(50));

        let answered = timed(thoughts.chain([(200, text("a")), (210, text("b")), (220, finish("stop"))]));
        assert_eq!((answered.chunks_ns[0], answered.first_output_ns), (100, Some(200)));
    }
}

#[test]
fn a_chunk_is_not_a_token() {
    let response = timed((1..=10).map(|index| (40 * index, text("a b c d "))).chain([(400, usage(9, 40))]));
    assert_eq!((response.chunks_ns.len(), response.usage.unwrap().completion), (10, Some(40)));
}

#[test]
fn an_event_cut_after_its_field_name_or_before_a_space_is_timed_when_it_is_whole() {
    let event = text("two words");
    let space = event.find(" words").unwrap();
    let pieces = [(10, &event[..5]), (20, &event[5..space]), (30, &event[space..]), (40, DONE)];
    let response = timed(pieces.map(|(at, piece)| (at, piece.to_owned())));
    assert_eq!((output(&response), &*response.chunks_ns, response.body_reads), ("two words", &[30][..], 4));
}

#[test]
fn an_error_inside_a_200_response_is_a_failure_with_the_servers_words() {
    let error = event(&json!({"error": {"message": "engine died"}}));
    let response = timed([(10, text("a").repeat(3)), (20, error), (30, DONE.to_owned())]);
    assert_eq!((kind(&response), response.end_ns), (Some(FailureKind::ErrorObject), 20));
    assert!(message(&response).contains("engine died"));
}
