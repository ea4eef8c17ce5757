//! The distinct errors of a phase, in bounded memory however much a server varies its texts.

use std::fmt;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::record::ErrorDetails;
use crate::text::one_line;

/// Past this many, further texts are counted under their type, and past twice as many under one entry.
const MAX_DISTINCT: usize = 100;
const MAX_TEXT_BYTES: usize = 2000;
const OTHER_TEXTS: &str = "other messages, which are in the records";

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ErrorCount {
    #[serde(rename = "error_details")]
    pub details: ErrorDetails,
    pub count: u64,
}

impl fmt::Display for ErrorCount {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let ErrorDetails { code, kind, message } = &self.details;
        let code = code.map_or_else(String::new, |code| format!("{code} "));
        write!(out, "{} x {}", self.count, one_line(&format!("{code}{kind}: {message}")))
    }
}

#[derive(Default)]
pub(crate) struct ErrorCounts {
    /// The order of first appearance, and the count.
    counts: FxHashMap<ErrorDetails, (usize, u64)>,
}

impl ErrorCounts {
    pub(super) fn add(&mut self, error: &ErrorDetails) {
        let short = |text: &str| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
        let mut key = ErrorDetails { code: error.code, kind: short(&error.kind), message: short(&error.message) };
        let known = self.counts.len();
        if known >= MAX_DISTINCT && !self.counts.contains_key(&key) {
            key.message = OTHER_TEXTS.to_owned();
            if known >= 2 * MAX_DISTINCT && !self.counts.contains_key(&key) {
                (key.code, key.kind) = (None, "Other".to_owned());
            }
        }
        self.counts.entry(key).or_insert((known, 0)).1 += 1;
    }

    pub(crate) fn most_frequent_first(&self) -> Vec<ErrorCount> {
        let mut errors: Vec<_> = self.counts.iter().collect();
        errors.sort_by_key(|&(_, &(order, count))| (std::cmp::Reverse(count), order));
        errors.into_iter().map(|(details, &(_, count))| ErrorCount { details: details.clone(), count }).collect()
    }
}
