//! `profile_export.jsonl`, reduced to the few figures of each request that a row needs.

use std::io;
use std::path::Path;

use rayon::prelude::*;
use serde_json::{Map, Value, json};
use tracemill_measure::{RecordText, record_texts};

use super::expected::Corpus;
use super::record::{Fault, Parsed, Record, parse};
use crate::Error;
use crate::numbers::sum;

/// A longer span comes from a wrong timestamp, and would need a count for each of its seconds.
const MAX_SPAN_DAYS: u64 = 31;
/// Records are parsed on all cores, in batches of about this size.
const BATCH_BYTES: usize = 8 << 20;
const BATCH_RECORDS: usize = 16_384;

#[derive(Default)]
pub(super) struct Records {
    pub kept: Vec<Record>,
    /// Failed requests of the profiling phase.
    pub failed: u64,
    /// The file ends in part of a line.
    pub is_torn: bool,
    /// The first phase that is neither warmup nor profiling. Upstream takes it for warmup.
    pub unknown_phase: Option<String>,
    lines: u64,
    warmup_lines: u64,
    error_lines: u64,
    error_categories: Map<String, Value>,
}

impl Records {
    pub(super) fn read(path: &Path, corpus: &Corpus) -> Result<Self, Error> {
        let unreadable = |error| Error::reading(path, error);
        let (mut texts, mut records) = (record_texts(path).map_err(unreadable)?, Self::default());
        loop {
            let batch = next_batch(&mut texts).map_err(unreadable)?;
            if batch.is_empty() {
                return records.check_span(path);
            }
            let parsed: Vec<_> = batch.par_iter().map(|text| parse(text, corpus)).collect();
            for (text, outcome) in batch.iter().zip(parsed) {
                match outcome {
                    Ok(line) => records.add(line),
                    Err(Fault::Cut) if text.ends_file && records.lines > 0 => records.is_torn = true,
                    Err(fault) => return Err(Error(format!("{}:{}: {fault}", path.display(), text.line))),
                }
            }
        }
    }

    fn add(&mut self, line: Parsed) {
        self.lines += 1;
        let is_warmup = line.other_phase.is_some();
        self.warmup_lines += u64::from(is_warmup);
        self.unknown_phase = self.unknown_phase.take().or(line.other_phase.filter(|phase| phase != "warmup"));
        if let Some(category) = line.error_category {
            self.error_lines += 1;
            self.failed += u64::from(!is_warmup);
            let seen = self.error_categories.entry(category).or_insert(0.into());
            *seen = (seen.as_u64().unwrap_or(0) + 1).into();
        }
        self.kept.extend(line.record);
    }

    fn check_span(self, path: &Path) -> Result<Self, Error> {
        let times = || self.kept.iter().flat_map(|record| [record.start_ns, record.end_ns]).flatten();
        match times().min().zip(times().max()) {
            Some((first, last)) if last - first > MAX_SPAN_DAYS * 86_400 * 1_000_000_000 => Err(Error(format!(
                "{}: the times {first} and {last} are more than {MAX_SPAN_DAYS} days apart; \
                 keep the records of one run, in Unix nanoseconds",
                path.display()
            ))),
            _ => Ok(self),
        }
    }

    pub(super) fn values(&self, of: impl Fn(&Record) -> Option<f64>) -> Vec<f64> {
        self.kept.iter().filter_map(of).collect()
    }

    /// Input and output. `None` if no record has the count.
    pub(super) fn token_totals(&self) -> (Option<f64>, Option<f64>) {
        (sum(self.values(|record| record.input_tokens)), sum(self.values(|record| record.output_tokens)))
    }

    pub(super) fn without_token_counts(&self) -> usize {
        self.kept.iter().filter(|record| record.input_tokens.is_none() || record.output_tokens.is_none()).count()
    }

    /// From the first start to the last end.
    pub(super) fn span_ns(&self) -> Option<(u64, u64)> {
        let first = self.kept.iter().filter_map(|record| record.start_ns).min()?;
        Some((first, self.kept.iter().filter_map(|record| record.end_ns).max().filter(|&last| last > first)?))
    }

    pub(super) fn accounting_fields(&self) -> Value {
        json!({
            "num_requests_total": self.lines,
            "num_requests_successful": self.kept.len(),
            "request_accounting": {
                "records_total": self.lines,
                "records_profiled": self.kept.len(),
                "records_dropped_total": self.lines - self.kept.len() as u64,
                "records_warmup_dropped": self.warmup_lines,
                "records_error_dropped": self.error_lines,
                "error_categories": self.error_categories,
            },
        })
    }
}

/// Empty at the end of the file.
fn next_batch(texts: &mut impl Iterator<Item = io::Result<RecordText>>) -> io::Result<Vec<RecordText>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES && batch.len() < BATCH_RECORDS {
        let Some(text) = texts.next().transpose()? else { break };
        bytes += text.json().len();
        batch.push(text);
    }
    Ok(batch)
}
