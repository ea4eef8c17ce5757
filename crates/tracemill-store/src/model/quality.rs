//! How far a point can be believed. What its source does not say is absent.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracemill_measure::Warning;

/// The code of the warning that a fixed-length run got its lengths from its longest requests.
pub(crate) const LENGTHS_GUESSED: &str = "lengths_guessed";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Quality {
    /// 95% intervals, by the name of the metric.
    pub intervals: BTreeMap<String, Interval>,
    pub requests: Option<Requests>,
    /// The share of failures among the requests that succeeded or failed.
    pub error_rate: Option<f64>,
    /// False for a run that failed, was cut short or broke the rules of its scenario.
    pub valid: Option<bool>,
    pub invalid_reasons: Vec<String>,
    pub client_bound: Option<bool>,
    pub warnings: Vec<Warning>,
}

impl Quality {
    pub(crate) fn count(&mut self, requests: Requests) {
        self.requests = Some(requests);
        self.error_rate = (requests.completed() > 0.0).then(|| requests.failed as f64 / requests.completed());
    }

    /// Adds what `newer` knows of the same measurement.
    pub(crate) fn absorb(&mut self, newer: Self) {
        self.intervals.extend(newer.intervals);
        // A row counts fewer kinds of ending than a summary does.
        if self.requests.is_none() || newer.valid.is_some() {
            self.requests = newer.requests.or(self.requests);
            self.error_rate = newer.error_rate.or(self.error_rate);
        }
        if newer.valid.is_some() {
            (self.valid, self.invalid_reasons) = (newer.valid, newer.invalid_reasons);
        }
        self.client_bound = newer.client_bound.or(self.client_bound);
        for warning in newer.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// The interval of a quantity that rises or falls with this one.
    pub(crate) fn map(self, convert: impl Fn(f64) -> f64) -> Option<Self> {
        let (a, b) = (convert(self.low), convert(self.high));
        (a.is_finite() && b.is_finite()).then(|| Self { low: a.min(b), high: a.max(b) })
    }
}

/// Of the profiling phase.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    pub succeeded: u64,
    pub failed: u64,
    pub overflowed: Option<u64>,
    pub unfinished: Option<u64>,
}

impl Requests {
    pub(crate) fn completed(&self) -> f64 {
        self.succeeded as f64 + self.failed as f64
    }
}
