//! Any bytes as the body of a response with status 200.
#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| tracemill_fuzz::assert_cuts_agree(tracemill_fuzz::PLAIN_HEAD, body));
