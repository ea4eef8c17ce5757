//! What the targets for the response parser share.

use tracemill_wire::{Progress, Response, ResponseParser, Text};

/// The head of a response whose body is everything up to the close.
pub const PLAIN_HEAD: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";

/// Reads a response and then a close, and leaves out of the record what counts the reads.
pub fn parse<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Response {
    let mut parser = ResponseParser::new(Response { text: Some(Text::default()), ..Response::default() });
    if reads.into_iter().all(|read| parser.feed(read, 0) == Progress::More) {
        parser.close(None, 0);
    }
    let response = parser.into_response();
    Response { body_reads: 0, body_bytes: if response.failure.is_some() { 0 } else { response.body_bytes }, ..response }
}

/// Checks that `bytes`, after `start`, give the same record in one read as in many.
pub fn assert_cuts_agree(start: &[u8], bytes: &[u8]) {
    let whole = parse([start, bytes]);
    for size in [1, 2 + bytes.len() % 61] {
        assert_eq!(parse([start].into_iter().chain(bytes.chunks(size))), whole);
    }
    if let Some(failure) = whole.failure {
        failure.says_any(&tracemill_wire::OVERFLOW_TEXTS);
    }
}
