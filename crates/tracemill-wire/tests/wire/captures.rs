//! What a real llama-server sent.

use tracemill_wire::{FailureKind, OVERFLOW_TEXTS, Usage};

use crate::support::*;

pub(crate) const NAMES: [&str; 4] = ["stream", "stream-error", "overflow", "metrics"];

/// The capture as it was on the wire, with one chunk for each event.
pub(crate) fn capture(name: &str) -> String {
    let path = format!("{}/../../fixtures/wire/llama-{name}.http", env!("CARGO_MANIFEST_DIR"));
    let saved = std::fs::read_to_string(path).unwrap();
    match saved.split_once("\r\n\r\n").unwrap() {
        (head, body) if head.contains("chunked") => {
            format!("{head}\r\n\r\n{}{LAST_CHUNK}", body.split_inclusive("\n\n").map(framed).collect::<String>())
        }
        _ => saved,
    }
}

#[test]
fn a_stream_gives_its_text_and_usage() {
    let response = parse(capture("stream"));
    assert_eq!(output(&response), "The capital of France is Paris.");
    assert_eq!((response.chunks_ns.len(), response.blank_chunks_ns.len()), (7, 2));
    let usage =
        Usage { prompt: Some(37), completion: Some(7), total: Some(44), cache_read: Some(36), ..Usage::default() };
    assert_eq!(response.usage, Some(usage));
}

#[test]
fn an_error_in_a_stream_fails_it_and_a_full_cache_is_not_an_overflow() {
    let response = parse(capture("stream-error"));
    assert_eq!((kind(&response), response.chunks_ns.len()), (Some(FailureKind::ErrorObject), 6));
    let failure = response.failure.unwrap();
    assert_eq!(failure.plain_message(), "Context size has been exceeded.");
    assert!(!failure.says_any(&OVERFLOW_TEXTS));
}

#[test]
fn an_overflow_is_recognised() {
    let response = parse(capture("overflow"));
    let failure = response.failure.unwrap();
    assert_eq!((failure.type_name(), failure.code(), response.ack_ns), ("Bad Request", Some(400), None));
    assert!(failure.says_any(&OVERFLOW_TEXTS) && failure.plain_message().starts_with("request (5031 tokens)"));
}

#[test]
fn a_page_of_another_kind_holds_no_text() {
    assert_eq!(kind(&parse(capture("metrics"))), Some(FailureKind::Empty));
}
