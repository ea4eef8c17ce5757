//! The requests in a run's journal, for readers that need what the records lack: lanes and possible cache hits.

use std::io::{self, BufReader};
use std::path::Path;

use crate::folder::JOURNAL;
use crate::journal::{self, Entry, Reader};
use crate::record::{Ending, Request};
use crate::sample::Sample;

/// The figures of one request, as its line of the records has them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RequestFigures {
    pub succeeded: bool,
    pub start_ns: u64,
    pub end_ns: u64,
    pub first_token_ms: Option<f64>,
    pub latency_ms: Option<f64>,
    pub full_inter_token_ms: Option<f64>,
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    /// The hits that were possible, scaled to the prompt's counted length.
    pub cacheable_tokens: Option<u32>,
}

/// Visits each request that succeeded or failed. Returns false, having visited none, unless the folder holds a
/// readable journal of the run with this id.
pub fn visit_journal(
    dir: &Path,
    benchmark_id: &str,
    mut visit: impl FnMut(&Request, RequestFigures),
) -> io::Result<bool> {
    let Ok(file) = std::fs::File::open(dir.join(JOURNAL)) else { return Ok(false) };
    let mut input = BufReader::with_capacity(256 << 10, file);
    if journal::read_opening(&mut input)? != Some(journal::VERSION) {
        return Ok(false);
    }
    let mut reader = Reader::new(input);
    let info = match reader.next_entry()? {
        Some(Entry::Opened(header)) if header.info.benchmark_id == benchmark_id => header.info,
        _ => return Ok(false),
    };
    let is_streamed = info.input_config["endpoint"]["streaming"] != false;
    while let Some(entry) = reader.next_entry()? {
        let Entry::Ended(request, exchange) = entry else { continue };
        if matches!(exchange.ending, Ending::Overflowed(_)) {
            continue;
        }
        let sample = Sample::new(&request, &exchange, is_streamed);
        let cacheable_share = (f64::from(request.cacheable_tokens) / f64::from(request.built_tokens.max(1))).min(1.0);
        let figures = RequestFigures {
            succeeded: sample.succeeded,
            start_ns: sample.start_ns,
            end_ns: sample.end_ns(),
            first_token_ms: sample.first_token_ms(),
            latency_ms: sample.latency_ms(),
            full_inter_token_ms: sample.full_inter_token_ms(),
            input_tokens: sample.input_tokens.get(),
            output_tokens: sample.output_tokens.get(),
            cached_tokens: sample.usage.cache_read.get(),
            cacheable_tokens: sample.input_tokens.get().map(|prompt| (cacheable_share * f64::from(prompt)) as u32),
        };
        visit(&request, figures);
    }
    Ok(true)
}
