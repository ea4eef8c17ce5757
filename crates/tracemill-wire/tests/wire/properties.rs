//! Seeded random responses: whole, cut, and damaged.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};
use tracemill_wire::{FailureKind, Text};

use crate::captures::{NAMES, capture};
use crate::support::*;

/// Texts as they stand between quotes. The later ones are not strings, or reach beyond their own.
const TEXTS: [&str; 12] =
    ["a", " the", "é∑", "", r"\n", r#"\"q\""#, r"\\", r"\u00e9\/", "}]}", r#"\",\""#, "data: ", " "];
const INTRUDERS: [&str; 9] =
    ["\\", "\"", "\t", r"\x", r"\u12", r"\u12g4", r#"a","reasoning":"b"#, r#"","other":"b"#, r#"a"},"x":{"y":"b"#];

/// Runs of events that differ only in their text, which is what the fast scanner is for.
fn random_events(rng: &mut Pcg64) -> Vec<String> {
    let deltas = [
        json!({"content": "@"}),
        json!({"role": "assistant", "content": "@"}),
        json!({"content": null, "reasoning_content": "@"}),
        json!({"content": "same", "reasoning_content": "@"}),
        json!({"tool_calls": [{"function": {"name": "", "arguments": "@"}}]}),
        json!({"tool_calls": [{"function": {"name": "@"}}, {"function": {"arguments": "same"}}]}),
    ];
    let mut events = Vec::new();
    for _ in 0..rng.random_range(1..5) {
        let mut shape = chunk_json(deltas.choose(rng).unwrap().clone(), None);
        match rng.random_range(0..6) {
            0 => shape["usage"] = json!({"completion_tokens": rng.random_range(1..9)}),
            1 => shape = json!({"object": "text_completion", "choices": [{"text": "@"}]}),
            _ => {}
        }
        for _ in 0..rng.random_range(1..8) {
            let texts = if rng.random_bool(0.05) { &INTRUDERS[..] } else { &TEXTS[..] };
            events.push(shape.to_string().replace('@', texts.choose(rng).unwrap()));
        }
    }
    events
}

fn random_response(rng: &mut Pcg64) -> Vec<u8> {
    if rng.random_bool(0.2) {
        return capture(NAMES.choose(rng).unwrap()).into();
    }
    let separators = ["\n\n", "\n\n", "\r\n\r\n", "\r\r", "\n: ping\n\n", "\nevent: note\n\n"];
    let events = random_events(rng).into_iter().chain(["[DONE]".to_owned()]);
    let events: Vec<_> = events.map(|json| format!("data: {json}{}", separators.choose(rng).unwrap())).collect();
    match rng.random_range(0..3) {
        0 => stream(&events.iter().map(String::as_str).collect::<Vec<_>>()),
        1 => with_status("200 OK", &events.concat()),
        _ => format!("HTTP/1.0 200 OK\r\n\r\n{}", events.concat()),
    }
    .into()
}

fn assert_cuts_agree(bytes: &[u8], rng: &mut Pcg64) -> bool {
    let whole = parse_cut(bytes, || usize::MAX);
    for most in [3, 40, 700] {
        assert_eq!(parse_cut(bytes, || rng.random_range(1..most)), whole, "{}", String::from_utf8_lossy(bytes));
    }
    whole.failure.is_none()
}

#[test]
fn any_cut_gives_the_same_record() {
    let mut rng = Pcg64::seed_from_u64(1);
    let successes = (0..300).filter(|_| assert_cuts_agree(&random_response(&mut rng), &mut rng)).count();
    assert!((100..290).contains(&successes), "{successes}");
}

#[test]
fn every_single_cut_of_a_capture_gives_the_same_record() {
    for bytes in NAMES.map(capture) {
        let whole = parse(&bytes);
        for first in 1..bytes.len() {
            let mut sizes = [first].into_iter();
            assert_eq!(parse_cut(bytes.as_bytes(), || sizes.next().unwrap_or(usize::MAX)), whole, "cut at {first}");
        }
    }
}

#[test]
fn a_stream_that_is_broken_off_before_its_done_never_succeeds() {
    let bytes = capture("stream");
    for length in 0..bytes.find("[DONE]").unwrap() {
        let response = parse_cut(&bytes.as_bytes()[..length], || usize::MAX);
        assert_eq!(kind(&response), Some(FailureKind::Disconnected), "after {length} bytes");
    }
}

#[test]
fn damaged_responses_never_panic_and_any_cut_still_gives_the_same_record() {
    let mut rng = Pcg64::seed_from_u64(2);
    for _ in 0..1000 {
        let mut bytes = random_response(&mut rng);
        for _ in 0..rng.random_range(1..4) {
            let start = rng.random_range(0..bytes.len());
            let end = bytes.len().min(start + rng.random_range(0..4));
            let noise = [*b"\r\n\"\\:{}[0f ".choose(&mut rng).unwrap(), rng.random()];
            bytes.splice(start..end, noise.into_iter().take(rng.random_range(0..3)));
        }
        assert_cuts_agree(&bytes, &mut rng);
    }
}

/// What the events hold by a plain reading of each as a JSON value, up to the first that is not JSON.
fn plain_reading(events: &[String]) -> (Vec<u64>, Option<u64>, Text, bool) {
    let (mut chunks, mut first_output, mut text) = (Vec::new(), None, Text::default());
    for (at, json) in (0..).zip(events) {
        let Ok(json) = serde_json::from_str::<Value>(json) else { return (chunks, first_output, text, false) };
        let (choice, delta) = (&json["choices"][0], &json["choices"][0]["delta"]);
        let functions = delta["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]);
        let calls = functions.flat_map(|function| [&function["name"], &function["arguments"]]);
        let output: String =
            [&choice["text"], &delta["content"]].into_iter().chain(calls).filter_map(Value::as_str).collect();
        let thoughts = [&delta["reasoning_content"], &delta["reasoning"]].into_iter().filter_map(Value::as_str);
        let reasoning = thoughts.into_iter().find(|thought| !thought.is_empty()).unwrap_or_default();
        if !output.is_empty() {
            first_output.get_or_insert(at);
        }
        if !(output.is_empty() && reasoning.is_empty()) {
            chunks.push(at);
        }
        text.output += &output;
        text.reasoning += reasoning;
    }
    (chunks, first_output, text, true)
}

#[test]
fn the_fast_scanner_agrees_with_a_plain_parse() {
    let mut rng = Pcg64::seed_from_u64(3);
    for _ in 0..2000 {
        let events = random_events(&mut rng);
        let reads = (0..).zip(&events).map(|(at, json)| (at, format!("data: {json}\n\n")));
        let response = parse_reads([(0, "HTTP/1.1 200 OK\r\n\r\n".to_owned())].into_iter().chain(reads));
        let is_json = kind(&response) != Some(FailureKind::MalformedEvent);
        let read = (response.chunks_ns, response.first_output_ns, response.text.unwrap(), is_json);
        assert_eq!(read, plain_reading(&events), "{events:#?}");
    }
}
