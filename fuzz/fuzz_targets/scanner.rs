//! Any bytes as the text of an event, read once by the fast scanner and once by the JSON parser.
#![no_main]

use tracemill_fuzz::{PLAIN_HEAD, parse};

fn event(id: &str, text: &[u8]) -> Vec<u8> {
    let start = format!(r#"data: {{"id":"{id}","object":"chat.completion.chunk","choices":[{{"delta":{{"content":""#);
    [start.as_bytes(), text, b"\"}}]}\n\n"].concat()
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    // The scanner takes an event only if it is like the one before.
    let after = |id| parse([PLAIN_HEAD, &event(id, b"first"), &event("a", text), b"data: [DONE]\n\n"]);
    assert_eq!(after("a"), after("b"));
});
