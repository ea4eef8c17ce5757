//! What a load costs `tracemill profile` itself. The costs in CPU are rounded up from those of `docs/performance.md`,
//! since a real network costs more than loopback.

use serde::Serialize;

/// For a body of [`BENCHMARK_BODY_BYTES`].
const CPU_SECONDS_PER_REQUEST: f64 = 0.25e-3;
const BENCHMARK_BODY_BYTES: f64 = 400e3;
const CPU_SECONDS_PER_CHUNK: f64 = 8e-6;
/// Escaped, with the built-in tokenizer.
const BYTES_PER_PROMPT_TOKEN: f64 = 4.5;
/// An event with one token, as llama-server sends it.
const BYTES_PER_CHUNK: f64 = 240.0;

/// Means over the measured phase, if each output token is a chunk.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct ClientNeed {
    pub cores: f64,
    pub upload_bytes_per_second: f64,
    pub download_bytes_per_second: f64,
}

impl ClientNeed {
    /// From rates per second.
    pub(crate) fn new(requests: f64, prompt_tokens: f64, output_tokens: f64) -> Self {
        let upload = prompt_tokens * BYTES_PER_PROMPT_TOKEN;
        // A smaller body is taken to cost as much as the benchmark's, which errs on the safe side.
        let bodies = requests.max(upload / BENCHMARK_BODY_BYTES);
        Self {
            cores: bodies * CPU_SECONDS_PER_REQUEST + output_tokens * CPU_SECONDS_PER_CHUNK,
            upload_bytes_per_second: upload,
            download_bytes_per_second: output_tokens * BYTES_PER_CHUNK,
        }
    }
}
