//! The stream shapes and error texts of each engine. Except for llama.cpp's, they are written from its source code.

use serde_json::{Value, json};
use tracemill_wire::{FailureKind, OVERFLOW_TEXTS, Response, Usage};

use crate::support::*;

fn read(events: &[&str]) -> Response {
    parse(stream(events))
}

fn with_usage(mut chunk: Value, usage: Value) -> String {
    chunk["usage"] = usage;
    event(&chunk)
}

#[test]
fn only_a_first_chunk_with_text_is_a_chunk() {
    let trailing_space = format!("data: {} \n\n", chunk_json(json!({"role": "assistant"}), None));
    let openings = [
        ("vLLM and SGLang", delta(json!({"role": "assistant", "content": ""})), "b"),
        ("TensorRT-LLM", trailing_space, "b"),
        ("llama.cpp", delta(json!({"role": "assistant", "content": null})), "b"),
        ("Dynamo", delta(json!({"role": "assistant", "content": "a"})), "ab"),
        ("null members", delta(json!({"reasoning_content": null, "tool_calls": null, "reasoning": ""})), "b"),
    ];
    for (engine, opening, expected) in openings {
        let response = read(&[&opening, &text("b"), DONE]);
        assert_eq!((output(&response), response.chunks_ns.len()), (expected, expected.len()), "{engine}");
    }
}

#[test]
fn a_token_with_empty_text_is_a_blank_chunk() {
    let response = read(&[&text("a"), &text(""), &text("b"), &usage(9, 3)]);
    assert_eq!((output(&response), response.chunks_ns.len(), response.blank_chunks_ns.len()), ("ab", 2, 1));
}

#[test]
fn any_one_of_finish_reason_usage_and_done_ends_a_stream() {
    let with_last_text = event(&chunk_json(json!({"content": "b"}), Some("length")));
    let usage_with_last_text = with_usage(chunk_json(json!({"content": "b"}), None), json!({"completion_tokens": 2}));
    for ending in [&with_last_text, &usage_with_last_text, &finish("stop"), &usage(9, 1), DONE] {
        assert_eq!(read(&[&text("a"), ending]).failure, None, "{ending}");
    }
}

#[test]
fn chunks_with_no_choices_are_passed_over() {
    let empty = event(&json!({"object": "chat.completion.chunk", "choices": [], "usage": null}));
    let response = read(&[&empty, &text("a"), &usage(9, 1), &empty, &event(&json!({"usage": {}})), DONE]);
    assert_eq!((output(&response), response.usage.unwrap().prompt), ("a", Some(9)));
    assert!(response.blank_chunks_ns.is_empty());
}

#[test]
fn running_usage_is_not_added_up_and_does_not_hide_a_cut() {
    let running = |count| with_usage(chunk_json(json!({"content": "a"}), None), json!({"completion_tokens": count}));
    let whole = read(&[&running(1), &running(2), &running(3), DONE]);
    assert_eq!((output(&whole), whole.usage.unwrap().completion), ("aaa", Some(3)));
    assert_eq!(read(&[&running(1), &running(2), &usage(9, 2)]).failure, None);
    assert_eq!(kind(&read(&[&running(1), &running(2)])), Some(FailureKind::Truncated));
}

#[test]
fn usage_is_read_under_each_name_and_a_missing_count_stays_unknown() {
    let usage_of = |usage: Value| read(&[&text("a"), &event(&json!({"usage": usage})), DONE]).usage;
    let cached = [
        json!({"prompt_tokens_details": {"cached_tokens": 64}, "cached_tokens": 1}),
        json!({"prompt_tokens_details": null, "input_tokens_details": {"cached_tokens": 64}}),
        json!({"cache_read_input_tokens": 64.0}),
        json!({"prompt_cache_hit_tokens": 64}),
        json!({"cached_tokens": 64}),
    ];
    for usage in cached {
        assert_eq!(usage_of(usage), Some(Usage { cache_read: Some(64), ..Usage::default() }));
    }
    let others = json!({
        "completion_tokens_details": {"reasoning_tokens": 1},
        "cache_creation_input_tokens": 2,
        "prompt_cache_miss_tokens": 0,
        "prompt_tokens": -1,
        "total_tokens": 1e30,
    });
    let expected = Usage { reasoning: Some(1), cache_write: Some(2), cache_miss: Some(0), ..Usage::default() };
    assert_eq!(usage_of(others), Some(expected));
    assert_eq!(usage_of(Value::Null), None);
}

#[test]
fn tool_calls_are_output() {
    let call = |function: Value| delta(json!({"tool_calls": [{"index": 0, "id": "t", "function": function}]}));
    let pieces = [json!({"name": "", "arguments": ""}), json!({"name": "ls"}), json!({"arguments": "{\"a\""})];
    let [blank, name, arguments] = pieces.map(call);
    let response = read(&[&blank, &name, &arguments, &call(json!({"arguments": ":1}"})), &finish("tool_calls")]);
    assert_eq!((output(&response), response.chunks_ns.len()), ("ls{\"a\":1}", 3));
    assert!(response.first_output_ns.is_some());
}

#[test]
fn reasoning_under_both_names_at_once_counts_once() {
    let response = read(&[&delta(json!({"reasoning": "hm", "reasoning_content": "hm"})), &text("a"), DONE]);
    assert_eq!((response.chunks_ns.len(), &*response.text.unwrap().reasoning), (2, "hm"));
}

#[test]
fn pings_and_named_events_are_passed_over() {
    let extras = [
        ": keep-alive\n\n",
        ":\n\n",
        "event: ping\ndata: alive\n\n",
        "event: tool_call_dispatch\ndata: {\"choice_index\":0,\"tool_call\":{\"id\":\"t\"}}\n\n",
        "event: reasoning_dispatch\ndata: {\"index\":0,\"reasoning_content\":\"hm\"}\n\n",
        "id: 7\nretry: 100\n\n",
    ];
    for extra in extras {
        let response = read(&[extra, &text("a"), extra, &text("b"), DONE]);
        assert_eq!((output(&response), response.chunks_ns.len()), ("ab", 2), "{extra}");
    }
}

#[test]
fn text_completions_and_whole_responses_are_read() {
    let piece = |text: &str| event(&json!({"object": "text_completion", "choices": [{"text": text}]}));
    let response =
        read(&[&piece(""), &piece("a"), &piece("\"b\n"), &event(&json!({"choices": [{"text": "c"}]})), DONE]);
    assert_eq!((output(&response), response.chunks_ns.len(), response.blank_chunks_ns.len()), ("a\"b\nc", 3, 1));

    let whole = json!({"object": "chat.completion", "choices": [{"message": {"content": "all"}}]});
    let response = parse(with_status("200 OK", &format!("\n{whole:#}\n")));
    assert_eq!((output(&response), response.chunks_ns.len()), ("all", 1));
}

#[test]
fn half_a_character_spoils_only_the_text() {
    let (before, after) = text("@").split_once('@').map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
    for half in [&b"\xe2\x82"[..], br"\ud83d"] {
        let event = [before.as_bytes(), half, after.as_bytes()].concat();
        let response = parse([b"HTTP/1.1 200 OK\r\n\r\n", &event[..], &event[..], DONE.as_bytes()].concat());
        assert_eq!((output(&response), response.chunks_ns.len()), ("\u{fffd}\u{fffd}", 2));
    }
}

#[test]
fn each_failure_after_status_200_has_its_own_type() {
    let nested = event(&json!({"error": {"message": "boom", "type": "InternalServerError", "code": 500}}));
    let cases = [
        (nested.clone() + DONE, "StreamError", "boom"),
        (nested, "StreamError", "boom"),
        (event(&json!({"object": "error", "message": "boom"})), "StreamError", "boom"),
        (event(&json!({"error": "boom"})), "StreamError", "boom"),
        ("event: error\n: boom\n\n".to_owned(), "SSEResponseError", "boom"),
        ("event: error\ndata: {\"message\":\"boom\"}\n\n".to_owned(), "SSEResponseError", "boom"),
        ("error: {\"code\":500,\"message\":\"boom\"}\n\n".to_owned() + DONE, "SSEResponseError", "boom"),
        (finish("abort") + &usage(9, 1) + DONE, "GenerationAbortedError", "\"abort\""),
        (finish("error") + DONE, "GenerationAbortedError", "\"error\""),
        ("data: {\"choices\":[{\n\n".to_owned() + DONE, "MalformedEventError", "{\"choices\":[{"),
        ("data: []\n\n".to_owned() + DONE, "MalformedEventError", "[]"),
        (event(&json!({"choices": "none"})) + DONE, "MalformedEventError", "none"),
        (text("b"), "TruncatedStreamError", "no finish reason"),
        (text("b")[..30].to_owned(), "TruncatedStreamError", "inside an event"),
    ];
    for (ending, type_name, words) in cases {
        let failure = read(&[&text("a"), &ending]).failure.unwrap();
        assert_eq!(failure.type_name(), type_name, "{ending}");
        assert!(failure.plain_message().contains(words), "{failure:?}");
    }
    let broken_off = parse(format!("{STREAM_HEAD}{}", framed(&text("a"))));
    assert_eq!(broken_off.failure.unwrap().type_name(), "ServerDisconnectedError");
}

#[test]
fn a_response_with_no_text_fails_whatever_its_usage_says() {
    let unknown_object = event(&json!({"object": "other", "choices": [{"delta": {"content": "a"}}]}));
    let responses = [
        stream(&[]),
        stream(&[DONE]),
        stream(&[&delta(json!({"role": "assistant"})), &finish("length"), &usage(9, 5), DONE]),
        stream(&[&unknown_object, DONE]),
        with_status("200 OK", "<html>\n\n</html>"),
        "HTTP/1.1 204 No Content\r\n\r\n".to_owned(),
    ];
    for bytes in responses {
        assert_eq!(parse(&bytes).failure.unwrap().type_name(), "InvalidInferenceResultError", "{bytes}");
    }
}

#[test]
fn every_overflow_text_is_recognised_in_every_wrapping() {
    let texts = [
        ("This model's maximum context length is 8192 tokens. However, you requested 9000", true),
        ("The decoder prompt (length 9000) is longer than the maximum model length of 8192", true),
        ("Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens)", true),
        ("Requested token count exceeds the model's maximum context length of 8192 tokens", true),
        ("max_completion_tokens is too large: 9000", true),
        ("The sum of prompt length (9000) and query length (0) should not exceed max_num_tokens (8192)", true),
        ("request (9000 tokens) exceeds the available context size (8192 tokens)", true),
        ("Prompt is too long: 9000 tokens > 8192 maximum", true),
        ("CONTEXT_LENGTH_EXCEEDED", true),
        ("Extra inputs are not permitted: ignore_eos", false),
    ];
    for (words, is_overflow) in texts {
        let wrappings = [
            json!({"error": {"message": words, "type": "BadRequestError", "code": 400}}),
            json!({"object": "error", "message": words, "type": "BadRequestError", "code": 400}),
            json!({"error": words}),
        ];
        let in_stream = wrappings.iter().map(|json| stream(&[&event(json), DONE]));
        let bodies = wrappings.iter().map(Value::to_string).chain([json!({"detail": words}).to_string(), words.into()]);
        for bytes in bodies.map(|body| with_status("400 Bad Request", &body)).chain(in_stream) {
            let failure = parse(&bytes).failure.unwrap();
            assert_eq!((failure.says_any(&OVERFLOW_TEXTS), &*failure.plain_message()), (is_overflow, words), "{bytes}");
        }
    }
}

#[test]
fn generated_text_that_speaks_of_overflow_is_not_one() {
    let failure = read(&["data: {\"content\": \"maximum context length\n\n"]).failure.unwrap();
    assert!(failure.message.contains("context length") && !failure.says_any(&OVERFLOW_TEXTS));
}

#[test]
fn an_error_status_is_typed_by_its_reason_or_else_by_its_code() {
    let cases = [("500 Oh No", "Oh No", 500), ("429 ", "Too Many Requests", 429), ("529", "HTTP 529", 529)];
    for (status, type_name, code) in cases.into_iter().chain([("307 Temporary Redirect", "Temporary Redirect", 307)]) {
        let failure = parse(with_status(status, "busy")).failure.unwrap();
        assert_eq!((failure.type_name(), failure.code(), &*failure.message), (type_name, Some(code), "busy"));
    }
}
