//! The files of one run of `profile` or `bench`, or of upstream's tools in their place.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde_json::{Map, Value};
use tracemill_aggregate::{AgenticRun, Demand, FixedRun, PowerPackage};
use tracemill_measure::{RunFile, RunPaths, Warning};

use super::fields::{Checked, Fields, count, number};
use super::files::FoundFile;
use super::rows::{aggregate_point, quality_of_summary};
use crate::batch::NewPoint;
use crate::detail::{Detail, RunFiles};
use crate::model::deployment::{Deployment, UNKNOWN, Workload};
use crate::model::metrics::{Metrics, RATES};
use crate::model::point::Id;
use crate::model::quality::LENGTHS_GUESSED;

pub(super) const RECORDS: &str = "profile_export.jsonl";
const SUMMARY: &str = "profile_export_aiperf.json";
/// The lists of a fixed-length result that grow with its requests.
const COLUMNS: [&str; 6] = ["input_lens", "output_lens", "ttfts", "itls", "generated_texts", "errors"];
/// Upstream's default, which the scenario also sets.
const FAILED_REQUEST_THRESHOLD: f64 = 0.10;

pub(super) fn is_run(object: &Map<String, Value>) -> bool {
    let has_all = |keys: &[&str]| keys.iter().all(|key| object.contains_key(*key));
    has_all(&["benchmark_id", "aiperf_version", "was_cancelled"]) || has_all(&["model_id", "total_token_throughput"])
}

/// Takes a run's records or journal, which are read by way of its summary.
pub(super) fn check_has_summary(file: &FoundFile) -> Checked<()> {
    let has_summary = || {
        let has_own_summary = |records: PathBuf| records.with_extension("json").exists();
        let siblings = file.path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let mut records =
            siblings.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|e| e == "jsonl"));
        file.path.with_file_name(SUMMARY).exists() || records.any(has_own_summary)
    };
    let has_journal = file.path.with_file_name("run.journal").exists();
    match file.name() {
        _ if file.is_given => Err("is only one file of a run; give the run's folder".to_owned()),
        "run.journal" if !has_summary() => {
            Err("is of a run that has no summary; if the run has ended, `tracemill recover` writes one".to_owned())
        }
        RECORDS if !has_journal && !has_summary() => Err(format!("has no {SUMMARY} beside it; fetch that too")),
        _ => Ok(()),
    }
}

pub(super) struct RawRun {
    pub(super) file: FoundFile,
    pub(super) home: PathBuf,
    /// The summary of an agentic run, or the result of a fixed-length one without its columns.
    summary: Value,
    is_agentic: bool,
    /// The longest prompt and answer of a fixed-length run.
    longest: Option<(u32, u32)>,
    detail: Option<(Option<Detail>, Option<String>)>,
}

impl RawRun {
    pub(super) fn new(file: &FoundFile, home: &Path, mut summary: Value) -> Self {
        let is_agentic = summary.get("aiperf_version").is_some();
        let longest = |column: &str| summary[column].as_array()?.iter().filter_map(count).max();
        let longest = longest("input_lens").zip(longest("output_lens"));
        let detail = (!is_agentic).then(|| (Some(Detail::of_fixed_run(&summary)), None));
        summary.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| !COLUMNS.contains(&key.as_str())));
        Self { file: file.clone(), home: home.to_owned(), summary, is_agentic, longest, detail }
    }

    pub(super) fn id(&self) -> String {
        match self.summary["benchmark_id"].as_str().filter(|id| self.is_agentic && !id.is_empty()) {
            Some(id) => id.to_owned(),
            None => {
                let figures = ["benchmark_start_time_unix", "duration", "total_token_throughput"];
                format!("bench-{:.12}", Id::of(&figures.map(|key| number(&self.summary[key]))).to_string())
            }
        }
    }

    /// That of its folder or its file.
    pub(super) fn name(&self) -> Option<String> {
        let is_usual = |name: &str| [SUMMARY, "aiperf_artifacts"].contains(&name);
        let name = self.file.location.iter().rev().filter_map(|name| name.to_str()).find(|name| !is_usual(name))?;
        Some(name.trim_end_matches(".json").trim_end_matches(".zip").to_owned())
    }

    /// Upstream's summary has a local time with no offset, which is taken as UTC.
    pub(super) fn started_at(&self) -> Option<Timestamp> {
        let exact = self.summary["tracemill"]["phases"]["profiling"]["start_ns"].as_f64().map(|at_ns| at_ns / 1e9);
        let local = || Offset::UTC.to_timestamp(self.summary["start_time"].as_str()?.parse::<DateTime>().ok()?).ok();
        match exact.or_else(|| number(&self.summary["benchmark_start_time_unix"])) {
            Some(seconds) => Timestamp::from_millisecond((seconds * 1e3) as i64).ok(),
            None => local(),
        }
    }

    /// Whether a row was made from this run. Figures decide, since names do not outlast every download.
    pub(super) fn gave(&self, point: &NewPoint) -> bool {
        let mean_ms =
            |tag: &str, key: &str| number(if self.is_agentic { &self.summary[tag]["avg"] } else { &self.summary[key] });
        // An agentic row is rounded to five decimals.
        let tolerance = if self.is_agentic { 1e-5 } else { 1e-9 };
        let agrees = |name: &str, mean_ms: Option<f64>| {
            Some((point.measurement.metrics.get(name)? - mean_ms? / 1000.0).abs() < tolerance)
        };
        let ttft = || agrees("mean_ttft", mean_ms("time_to_first_token", "mean_ttft_ms"));
        let latency = || agrees("mean_e2el", mean_ms("request_latency", "mean_e2el_ms"));
        (point.measurement.workload == Workload::Agentic) == self.is_agentic
            && matches!((ttft(), latency()), (Some(true), Some(true) | None) | (None, Some(true)))
    }

    /// Adds what only the run's files know to a point that was made from them.
    pub(super) fn complete(&mut self, point: &mut NewPoint) {
        let measurement = &mut point.measurement;
        let mut quality = quality_of_summary(&self.summary, &measurement.metrics);
        quality.absorb(Arc::unwrap_or_clone(std::mem::take(&mut measurement.quality)));
        measurement.simulated |= self.summary["tracemill"]["simulated"] == true;
        if self.detail.is_none() {
            self.detail = Some(self.agentic_detail());
        }
        let (detail, fault) = self.detail.clone().unwrap_or_default();
        quality.warnings.extend(fault.map(|fault| Warning::new("detail_incomplete", fault)));
        (measurement.quality, point.detail) = (Arc::new(quality), detail.map(Box::new));

        let block = &self.summary["tracemill"];
        let facts = [
            ("benchmark_id", &self.summary["benchmark_id"]),
            ("produced_by", block.get("producer").unwrap_or(&self.summary["aiperf_version"])),
            ("command", &self.summary["run_info"]["cli_command"]),
            ("verdict", &block["verdict"]),
            ("input_config", &self.summary["input_config"]),
            ("client", &block["client"]),
            ("cache", &block["cache"]),
            ("errors", block.get("errors").unwrap_or(&self.summary["error_summary"])),
        ];
        let facts =
            facts.into_iter().filter(|(_, fact)| !fact.is_null()).map(|(name, fact)| (name.to_owned(), fact.clone()));
        point.provenance.extend(facts.chain(block["provenance"].as_object().cloned().unwrap_or_default()));
    }

    fn agentic_detail(&self) -> (Option<Detail>, Option<String>) {
        let files = RunFiles { paths: RunPaths::of_file(&self.file.path), summary: &self.summary };
        match Detail::of_agentic_run(&files) {
            Ok((detail, fault)) => {
                (Some(detail), fault.map(|fault| format!("the server's metrics are unusable: {fault}")))
            }
            Err(fault) => (None, Some(format!("the point has no charts, because {fault}"))),
        }
    }

    /// The point of a run that has no aggregate row. Nothing is known of its hardware, so it has no figure per GPU.
    pub(super) fn point(&mut self, stated_lengths: Option<Workload>) -> Checked<NewPoint> {
        let (row, guess) = if self.is_agentic { (self.agentic_row()?, None) } else { self.fixed_row(stated_lengths)? };
        let mut point = aggregate_point(Fields(row.as_object().ok_or("it gives no row")?))?;
        let measurement = &mut point.measurement;
        measurement.deployment = Arc::new(Deployment::of_model(row["model"].as_str().unwrap_or(UNKNOWN)));
        // The row was made for one GPU, so its rates per GPU are those of the whole server.
        let rename =
            |name: &str| RATES.iter().find(|(_, per_gpu)| *per_gpu == name).map_or(name, |(whole, _)| whole).to_owned();
        let figures = measurement.metrics.iter().filter(|(name, _)| *name != "allocated_cpu_dram_gb");
        measurement.metrics = figures.map(|(name, value)| (rename(name), value)).collect::<Metrics>();
        let quality = Arc::make_mut(&mut measurement.quality);
        quality.intervals.retain(|name, _| measurement.metrics.get(name).is_some());
        quality.warnings.extend(guess);
        point.provenance.retain(|key, _| ["model", "dataset", "request_accounting"].contains(&key.as_str()));
        point.provenance.insert("source".to_owned(), self.file.place.as_str().into());
        (point.place, point.takes_labels) = (self.file.place.clone(), true);
        self.complete(&mut point);
        Ok(point)
    }

    fn agentic_row(&self) -> Checked<Value> {
        if !RunPaths::of_file(&self.file.path).of(RunFile::Records).is_file() {
            return Err(format!("has no {RECORDS} beside it, from which the figures come; fetch that too"));
        }
        let mut phases = self.summary["input_config"]["phases"].as_array().into_iter().flatten();
        let threshold = phases.find_map(|phase| number(&phase["failed_request_threshold"]));
        let run = AgenticRun {
            dir: self.file.path.clone(),
            deployment: one_unknown_gpu(),
            model: None,
            concurrency: None,
            kv_offload: None,
            cpu_dram_gb: 0,
            failed_request_threshold: threshold.unwrap_or(FAILED_REQUEST_THRESHOLD),
            required_metric_prefix: None,
            power: Demand::Off,
            hub: None,
        };
        Ok(tracemill_aggregate::agentic(&run, &|_| {}).map_err(|error| error.to_string())?.row)
    }

    /// With a warning if the lengths had to be guessed.
    fn fixed_row(&self, stated: Option<Workload>) -> Checked<(Value, Option<Warning>)> {
        let load = &self.summary["tracemill"]["provenance"]["load"];
        let known = match stated {
            Some(Workload::Fixed { isl, osl }) => Some((isl, osl)),
            _ => count(&load["input_tokens"]).zip(count(&load["output_tokens"])),
        };
        let lengths = known.or(self.longest).ok_or("does not say its lengths; give them with --workload")?;
        let guess = "the result does not say its nominal lengths, so the longest stand for them; give --workload";
        let run = FixedRun {
            result: self.file.path.clone(),
            deployment: one_unknown_gpu(),
            input_length: lengths.0,
            output_length: lengths.1,
            gpu_metrics: PathBuf::new(),
            power_package: PowerPackage { dir: PathBuf::new(), producer_commit: None },
            power: Demand::Off,
        };
        let row = tracemill_aggregate::fixed(&run).map_err(|error| error.to_string())?.row;
        Ok((row, known.is_none().then(|| Warning::new(LENGTHS_GUESSED, guess))))
    }
}

fn one_unknown_gpu() -> tracemill_aggregate::Deployment {
    tracemill_aggregate::Deployment {
        hardware: UNKNOWN.to_owned(),
        image: String::new(),
        recipe_fingerprint: String::new(),
        model_prefix: UNKNOWN.to_owned(),
        framework: String::new(),
        precision: String::new(),
        spec_decoding: String::new(),
        disaggregated: false,
        topology: tracemill_aggregate::Topology::SingleNode(tracemill_aggregate::Pool::default()),
        is_topology_assumed: false,
        router: None,
        kv_p2p_transfer: None,
    }
}
