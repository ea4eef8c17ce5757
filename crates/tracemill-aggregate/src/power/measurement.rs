//! Integrates each GPU's samples, and reports the result in the row and in an audit file.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use tracemill_measure::stats::mean;

use super::window::{Flaw, Window};
use crate::numbers::{extend, round};
use crate::outcome::Findings;

pub(super) const MAX_GAP_SECONDS: f64 = 3.0;

/// How much a run's power matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    Off,
    /// Samples that are not valid give a warning.
    IfLogged,
    /// The run fails without valid samples.
    Required,
}

/// Unix seconds and watts.
pub(super) type Sample = (f64, f64);

pub(super) struct Gpu {
    pub id: String,
    samples: usize,
    max_gap_seconds: Option<f64>,
    pub joules: Option<f64>,
    issue: Option<&'static str>,
}

pub(crate) struct Measurement {
    source: PathBuf,
    expected_gpus: u64,
    pub(super) window: Option<Window>,
    pub(super) gpus: Vec<Gpu>,
    flaws: Vec<Flaw>,
    /// Further figures, which count only if there is no flaw.
    pub(super) role_metrics: Vec<(String, f64)>,
    /// Further members of the audit.
    pub(super) audit: Value,
}

impl Measurement {
    pub(super) fn new(source: &Path, window: Result<Window, Flaw>, expected_gpus: u64) -> Self {
        Self {
            source: source.to_owned(),
            expected_gpus,
            flaws: window.as_ref().map_or_else(|flaw| vec![flaw.clone()], Window::flaws),
            window: window.ok(),
            gpus: Vec::new(),
            role_metrics: Vec::new(),
            audit: json!({}),
        }
    }

    /// Keeps the first of each kind.
    pub(super) fn note(&mut self, code: &'static str, detail: impl FnOnce() -> String) {
        if self.flaws.iter().all(|flaw| flaw.code != code) {
            self.flaws.push(Flaw::new(code, detail()));
        }
    }

    pub(super) fn add_gpu(&mut self, id: String, mut samples: Vec<Sample>, window: &Window) {
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Some tools stamp whole seconds but sample more often.
        let merge = |same: &[Sample]| (same[0].0, mean(&same.iter().map(|sample| sample.1).collect::<Vec<_>>()));
        let samples: Vec<Sample> = samples.chunk_by(|a, b| a.0 == b.0).map(merge).collect();
        let first = samples.partition_point(|sample| sample.0 <= window.start).checked_sub(1);
        let around =
            first.and_then(|first| samples.get(first..=samples.partition_point(|sample| sample.0 < window.end)));
        let max_gap_seconds =
            around.and_then(|around| around.windows(2).map(|pair| pair[1].0 - pair[0].0).reduce(f64::max));
        let issue = match max_gap_seconds {
            None if samples.len() < 2 => {
                Some(("insufficient_power_samples", "has under two samples near the run".into()))
            }
            None => Some(("benchmark_window_not_bracketed", "has no sample just before or just after the run".into())),
            Some(gap) if gap > MAX_GAP_SECONDS => Some(("sampling_gap_exceeded", format!("has a gap of {gap:.1} s"))),
            Some(_) => None,
        };
        if let Some((code, text)) = &issue {
            self.note(code, || format!("GPU {id} {text}; sample every second, from before the run until after it"));
        }
        let joules = around.map(|around| integrate(around, window));
        if joules == Some(0.0) && window.seconds() > 0.0 {
            self.note("zero_energy", || format!("GPU {id} reads 0 W throughout; check that its tool reports power"));
        }
        self.gpus.push(Gpu { id, samples: samples.len(), max_gap_seconds, joules, issue: issue.map(|(code, _)| code) });
    }

    fn metrics(&self) -> Vec<(String, f64)> {
        let Some(window) = self.window.filter(|_| self.flaws.is_empty()) else { return Vec::new() };
        let joules: f64 = self.gpus.iter().filter_map(|gpu| gpu.joules).sum();
        let (input, output) = (window.input_tokens as f64, window.output_tokens as f64);
        let whole = [
            ("avg_power_w", joules / window.seconds() / self.gpus.len() as f64),
            ("avg_total_gpu_power_w", joules / window.seconds()),
            ("total_gpu_energy_j", joules),
            ("joules_per_successful_query", joules / window.requests as f64),
            ("joules_per_input_token", joules / input),
            ("joules_per_output_token", joules / output),
            ("joules_per_total_token", joules / (input + output)),
        ];
        whole.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(self.role_metrics.clone()).collect()
    }

    /// Returns the row's fields. `result` is the file that states the window.
    pub(crate) fn report(self, result: &Path, audit_path: PathBuf, demand: Demand, findings: &mut Findings) -> Value {
        let metrics = self.metrics();
        let mut fields = json!({"power_metric_schema_version": 2, "power_valid": u8::from(self.flaws.is_empty())});
        for (name, value) in &metrics {
            fields[name] = round(*value, if name.ends_with("_w") || name.ends_with("_j") { 3 } else { 6 }).into();
        }
        if !self.flaws.is_empty() {
            let details: Vec<_> = self.flaws.iter().map(|flaw| flaw.detail.as_str()).collect();
            let message =
                format!("the row has no power figures: {} (see {})", details.join(". Also, "), audit_path.display());
            match demand {
                Demand::Required => findings.fail("power_invalid", message),
                _ if self.source.exists() => findings.warn("power_invalid", message),
                _ => {}
            }
        }
        findings.audit_files.push((audit_path, self.into_audit(result, metrics)));
        fields
    }

    fn into_audit(self, result: &Path, metrics: Vec<(String, f64)>) -> Value {
        let by_gpu = |of: fn(&Gpu) -> Option<Value>| -> Map<_, _> {
            self.gpus.iter().filter_map(|gpu| Some((gpu.id.clone(), of(gpu)?))).collect()
        };
        let mut audit = json!({
            "schema_version": 1,
            "power_valid": self.flaws.is_empty(),
            "reasons": self.flaws.iter().map(|flaw| flaw.code).collect::<Vec<_>>(),
            "telemetry_source": self.source.to_string_lossy(),
            "benchmark_result": result.to_string_lossy(),
            "benchmark_window": self.window.as_ref().map(Window::audit_fields),
            "integration_method": "per_device_trapezoidal_with_linear_boundary_interpolation",
            "expected_gpu_count": self.expected_gpus,
            "observed_gpu_count": self.gpus.len(),
            "observed_gpu_ids": self.gpus.iter().map(|gpu| &gpu.id).collect::<Vec<_>>(),
            "per_gpu_sample_counts": by_gpu(|gpu| Some(gpu.samples.into())),
            "per_gpu_max_sample_gap_s": by_gpu(|gpu| gpu.max_gap_seconds.map(Value::from)),
            "per_gpu_energy_j": by_gpu(|gpu| gpu.joules.map(Value::from)),
            "device_issues": by_gpu(|gpu| gpu.issue.map(|issue| json!([issue]))),
        });
        extend(&mut audit, self.audit);
        audit["metrics"] = metrics.into_iter().map(|(name, value)| (name, round(value, 6))).collect();
        audit
    }
}

/// The trapezoid rule. Only the first and the last of the samples lie on or outside the window's edges.
fn integrate(samples: &[Sample], window: &Window) -> f64 {
    let area = |pair: &[Sample]| {
        let (left, right) = (pair[0], pair[1]);
        let at = |time: f64| (time, left.1 + (time - left.0) / (right.0 - left.0) * (right.1 - left.1));
        let from = if left.0 < window.start { at(window.start) } else { left };
        trapezoid(from, if right.0 > window.end { at(window.end) } else { right })
    };
    samples.windows(2).map(area).sum()
}

pub(super) fn trapezoid(left: Sample, right: Sample) -> f64 {
    (right.0 - left.0) * (left.1 + right.1) / 2.0
}

/// Numbers in their order, and then other ids.
pub(super) fn gpu_order(id: &str) -> (u64, String) {
    (id.parse().unwrap_or(u64::MAX), id.to_owned())
}
