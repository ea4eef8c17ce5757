//! The server's queue and KV cache, on the grid of the client's series.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tracemill_measure::{RunFile, RunInfo, open_text};

use super::over_time::OverTime;
use super::requests::RunFiles;
use crate::error::unreadable;
use crate::text;

/// Each engine's name for a gauge. The first that a run has is used.
const RUNNING: &[&str] = &[
    "vllm:num_requests_running",
    "sglang:num_running_reqs",
    "trtllm_num_requests_running",
    "llamacpp:requests_processing",
    "dynamo_frontend_inflight_requests",
];
const WAITING: &[&str] = &[
    "vllm:num_requests_waiting",
    "sglang:num_queue_reqs",
    "trtllm_num_requests_waiting",
    "llamacpp:requests_deferred",
    "dynamo_frontend_queued_requests",
];
const KV_USE: &[&str] = &[
    "vllm:kv_cache_usage_perc",
    "vllm:gpu_cache_usage_perc",
    "sglang:token_usage",
    "trtllm_kv_cache_utilization",
    "atom:kv_cache_usage_ratio",
    "atom_kv_cache_usage_ratio",
    "llamacpp:kv_cache_usage_ratio",
    "dynamo_component_gpu_cache_usage_percent",
];
/// The labels that tell the engines behind one endpoint apart.
const WORKER_LABELS: [&str; 4] = ["dynamo_component", "worker_id", "dp_rank", "engine"];
const MAX_WORKERS: usize = 16;
const SCRAPES: &str = "scrapes.journal";

/// One value for each step of [`OverTime`]. A list is empty if the server has no such gauge.
type Steps = Vec<Option<f32>>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerOverTime {
    /// Requests, summed over workers.
    pub running: Steps,
    pub waiting: Steps,
    /// From 0 to 1: the mean over workers, and the fullest.
    pub kv_use: Steps,
    pub kv_use_max: Steps,
    /// The first 16, if there are several.
    pub kv_use_by_worker: Vec<WorkerSeries>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerSeries {
    pub worker: String,
    pub values: Steps,
}

impl ServerOverTime {
    pub(super) fn read(files: &RunFiles, origin_ns: u64, grid: &OverTime) -> Result<Option<Self>, String> {
        let path = files.paths.of(RunFile::ServerMetricsJson);
        if !path.is_file() {
            return Ok(None);
        }
        let mut export = Export::read(&path)?;
        if !export.has_slices() && files.paths.folder().join(SCRAPES).is_file() {
            export = sliced_again(files, grid.step_seconds)?;
        }
        let workers = |names| export.by_worker(names, origin_ns, grid);
        let mut kv_use = workers(KV_USE);
        // Some engines give a percentage.
        if kv_use.values().flatten().flatten().any(|&value| value > 1.5) {
            kv_use.values_mut().flatten().flatten().for_each(|value| *value /= 100.0);
        }
        let sum = |values: &[f32]| values.iter().sum();
        let shown = kv_use.iter().take(if kv_use.len() > 1 { MAX_WORKERS } else { 0 });
        let server = Self {
            running: combine(&workers(RUNNING), sum),
            waiting: combine(&workers(WAITING), sum),
            kv_use: combine(&kv_use, |values| sum(values) / values.len() as f32),
            kv_use_max: combine(&kv_use, |values| values.iter().copied().fold(0.0, f32::max)),
            kv_use_by_worker: shown
                .map(|(worker, values)| WorkerSeries { worker: text::clipped(worker, 200), values: values.clone() })
                .collect(),
        };
        Ok((server != Self::default()).then_some(server))
    }
}

fn combine(workers: &BTreeMap<String, Steps>, reduce: impl Fn(&[f32]) -> f32) -> Steps {
    let at = |index: usize| {
        let values: Vec<f32> = workers.values().filter_map(|steps| steps[index]).collect();
        (!values.is_empty()).then(|| reduce(&values))
    };
    (0..workers.values().next().map_or(0, Vec::len)).map(at).collect()
}

/// A run without `--slice-duration` exports no series, but its journal of scrapes has them.
fn sliced_again(files: &RunFiles, step_seconds: f64) -> Result<Export, String> {
    let scratch = tempfile::tempdir().map_err(unreadable)?;
    let journal = std::path::absolute(files.paths.folder().join(SCRAPES)).map_err(unreadable)?;
    std::os::unix::fs::symlink(journal, scratch.path().join(SCRAPES)).map_err(unreadable)?;
    let info = RunInfo { slice_seconds: Some(step_seconds.max(0.5)), ..RunInfo::default() };
    let bounds = |phase: &str| {
        let phase = &files.summary["tracemill"]["phases"][phase];
        phase["start_ns"].as_u64().zip(phase["end_ns"].as_u64())
    };
    tracemill_scrape::export(scratch.path(), &info, bounds("warmup"), bounds("profiling"), 0)
        .map_err(|e| e.to_string())?;
    let path = RunFile::ServerMetricsJson.path(scratch.path(), &info);
    if path.exists() { Export::read(&path) } else { Ok(Export::default()) }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Export {
    metrics: Option<Gauges>,
    warmup_metrics: Option<Gauges>,
}

impl Export {
    fn read(path: &Path) -> Result<Self, String> {
        serde_json::from_reader(open_text(path).map_err(unreadable)?).map_err(|error| error.to_string())
    }

    fn phases(&self) -> impl Iterator<Item = &Gauges> {
        self.warmup_metrics.iter().chain(&self.metrics)
    }

    fn has_slices(&self) -> bool {
        let mut series = self.phases().flat_map(|gauges| gauges.0.values()).flat_map(|family| &family.series);
        series.any(|series| series.timeslices.as_ref().is_some_and(|slices| !slices.is_empty()))
    }

    /// The mean of each worker's gauge in each step, weighted by how much of the step each slice covers.
    fn by_worker(&self, names: &[&str], origin_ns: u64, grid: &OverTime) -> BTreeMap<String, Steps> {
        let name = names.iter().find(|name| self.phases().any(|gauges| gauges.0.contains_key(**name)));
        let families = self.phases().filter_map(|gauges| gauges.0.get(*name?));
        let mut sums: BTreeMap<String, Vec<(f64, f64)>> = BTreeMap::new();
        for series in families.flat_map(|family| &family.series) {
            for slice in series.timeslices.iter().flatten() {
                let Some(value) = slice.avg else { continue };
                let position = |at_ns: f64| (at_ns - origin_ns as f64) / 1e9 / grid.step_seconds;
                let (start, end) = (position(slice.start_ns), position(slice.end_ns));
                let steps = sums.entry(series.worker()).or_insert_with(|| vec![(0.0, 0.0); grid.steps()]);
                for (index, sum) in steps.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize) {
                    let weight = (end.min(index as f64 + 1.0) - start.max(index as f64)).max(0.0);
                    *sum = (sum.0 + weight * value, sum.1 + weight);
                }
            }
        }
        let mean = |(sum, weight): (f64, f64)| Some((sum / weight) as f32).filter(|mean| mean.is_finite());
        sums.into_iter().map(|(worker, steps)| (worker, steps.into_iter().map(mean).collect())).collect()
    }
}

/// Only the families named above, since the whole file can have gigabytes.
#[derive(Default)]
struct Gauges(BTreeMap<String, Family>);

#[derive(Deserialize)]
struct Family {
    #[serde(default)]
    series: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    #[serde(default)]
    endpoint_url: String,
    #[serde(default)]
    labels: Value,
    timeslices: Option<Vec<Slice>>,
}

impl Series {
    /// Tensor-parallel ranks that repeat one engine's gauge get one name, and so count once.
    fn worker(&self) -> String {
        let labels = WORKER_LABELS.iter().filter_map(|name| Some(format!(" {name}={}", self.labels[name].as_str()?)));
        self.endpoint_url.clone() + &labels.collect::<String>()
    }
}

#[derive(Deserialize)]
struct Slice {
    start_ns: f64,
    end_ns: f64,
    avg: Option<f64>,
}

impl<'de> Deserialize<'de> for Gauges {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Gauges {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("metrics by name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut families: A) -> Result<Self, A::Error> {
        while let Some(name) = families.next_key::<String>()? {
            match [RUNNING, WAITING, KV_USE].iter().any(|names| names.contains(&name.as_str())) {
                true => _ = self.0.insert(name, families.next_value()?),
                false => _ = families.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}
