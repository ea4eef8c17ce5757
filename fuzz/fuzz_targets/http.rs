//! Any bytes as a response.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tracemill_fuzz::assert_cuts_agree(b"", bytes));
