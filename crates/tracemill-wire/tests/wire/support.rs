//! Builds the bytes of responses, and reads them with the parser.

use serde_json::{Value, json};
use tracemill_wire::{FailureKind, Progress, Response, ResponseParser, Text};

pub(crate) const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
pub(crate) const DONE: &str = "data: [DONE]\n\n";
pub(crate) const LAST_CHUNK: &str = "0\r\n\r\n";

pub(crate) fn event(json: &Value) -> String {
    format!("data: {json}\n\n")
}

pub(crate) fn chunk_json(delta: Value, finish_reason: Option<&str>) -> Value {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    json!({"id": "c1", "object": "chat.completion.chunk", "choices": [choice]})
}

pub(crate) fn delta(delta: Value) -> String {
    event(&chunk_json(delta, None))
}

pub(crate) fn text(content: &str) -> String {
    delta(json!({"content": content}))
}

pub(crate) fn finish(reason: &str) -> String {
    event(&chunk_json(json!({}), Some(reason)))
}

pub(crate) fn usage(prompt: u32, completion: u32) -> String {
    let usage = json!({"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion});
    event(&json!({"object": "chat.completion.chunk", "choices": [], "usage": usage}))
}

/// One chunk of a chunked body.
pub(crate) fn framed(data: &str) -> String {
    format!("{:x}\r\n{data}\r\n", data.len())
}

/// A whole response with one chunk for each event.
pub(crate) fn stream(events: &[&str]) -> String {
    format!("{STREAM_HEAD}{}{LAST_CHUNK}", events.iter().copied().map(framed).collect::<String>())
}

pub(crate) fn answer(content: &str) -> String {
    stream(&[&text(content), &finish("length"), &usage(5, 1), DONE])
}

pub(crate) fn with_status(status: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

pub(crate) fn kind(response: &Response) -> Option<FailureKind> {
    response.failure.as_ref().map(|failure| failure.kind.clone())
}

pub(crate) fn message(response: &Response) -> &str {
    &response.failure.as_ref().unwrap().message
}

/// The text of a response that succeeded.
pub(crate) fn output(response: &Response) -> &str {
    assert_eq!(response.failure, None);
    &response.text.as_ref().unwrap().output
}

/// Reads a response from reads that arrive at the given times. The connection closes after the last.
pub(crate) fn parse_reads<B: AsRef<[u8]>>(reads: impl IntoIterator<Item = (u64, B)>) -> Response {
    let mut parser = ResponseParser::new(Response { text: Some(Text::default()), ..Response::default() });
    let mut last_ns = 0;
    for (at_ns, bytes) in reads {
        if let Progress::Done { .. } = parser.feed(bytes.as_ref(), at_ns) {
            return parser.into_response();
        }
        last_ns = at_ns;
    }
    parser.close(None, last_ns);
    parser.into_response()
}

/// Reads a response in pieces of the given sizes, and leaves out what counts the reads.
pub(crate) fn parse_cut(mut bytes: &[u8], mut next_size: impl FnMut() -> usize) -> Response {
    let reads = std::iter::from_fn(|| bytes.split_off(..next_size().min(bytes.len())).filter(|read| !read.is_empty()));
    let response = parse_reads(reads.map(|read| (0, read)));
    // Reading stops at a failure, so what came after it is counted only if it was in the same read.
    Response { body_reads: 0, body_bytes: if response.failure.is_some() { 0 } else { response.body_bytes }, ..response }
}

/// Reads a response whole, and checks that reading it byte by byte gives the same.
pub(crate) fn parse(bytes: impl AsRef<[u8]>) -> Response {
    let whole = parse_cut(bytes.as_ref(), || usize::MAX);
    assert_eq!(parse_cut(bytes.as_ref(), || 1), whole);
    whole
}
