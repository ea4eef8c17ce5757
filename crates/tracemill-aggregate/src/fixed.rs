//! The row of a fixed-length run.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tracemill_measure::stats::population_std;

use crate::Error;
use crate::deployment::{Counting, Deployment, Topology};
use crate::input::read_json;
use crate::numbers::{count, extend, is_non_finite, number, ratio};
use crate::outcome::{Aggregate, Findings};
use crate::power::{self, Demand, PowerPackage, Window};

/// The share of failed requests above which upstream's client fails the job.
const MAX_FAILED_SHARE: f64 = 0.05;
/// A mean length is 0.9 of the nominal one by default, and never under half of it.
const PLAUSIBLE_SHARE: std::ops::Range<f64> = 0.4..1.25;

#[derive(Debug, Clone)]
pub struct FixedRun {
    /// The client's result file.
    pub result: PathBuf,
    pub deployment: Deployment,
    pub input_length: u32,
    pub output_length: u32,
    /// The power log of a single node.
    pub gpu_metrics: PathBuf,
    /// The power samples of several nodes.
    pub power_package: PowerPackage,
    pub power: Demand,
}

pub fn fixed(run: &FixedRun) -> Result<Aggregate, Error> {
    let FixedRun { deployment, result: path, .. } = run;
    let topology = &deployment.topology;
    if deployment.disaggregated && !topology.is_multinode() {
        return Err(Error(
            "a disaggregated run needs a multi-node topology; give its prefill and decode workers".into(),
        ));
    }
    let mut findings = Findings::starting_with(deployment.check()?);
    let raw: RawResult = read_json(path)?;
    let fields = &raw.fields;
    findings.adopt(&fields["tracemill"]);

    let concurrency = match &fields["max_concurrency"] {
        limit if limit.is_null() || count(limit) == Some(0) => {
            let prompts = required(path, fields, "num_prompts", count)?;
            let message =
                format!("the run had no concurrency limit, so conc is its {prompts} prompts; set --max-concurrency");
            findings.warn("no_concurrency_limit", message);
            prompts
        }
        _ => required(path, fields, "max_concurrency", count)?,
    };
    let mut row = deployment.identity_fields(concurrency, required(path, fields, "model_id", Value::as_str)?);
    extend(&mut row, json!({"isl": run.input_length, "osl": run.output_length}));
    extend(&mut row, deployment.routing_fields());
    if !topology.is_multinode() {
        extend(&mut row, topology.overall_fields());
    }
    extend(&mut row, topology.detailed_fields());
    let total_rate = required(path, fields, "total_token_throughput", number)?;
    let output_rate = required(path, fields, "output_throughput", number)?;
    extend(&mut row, json!(topology.per_gpu(total_rate, output_rate, Counting::Upstream)));
    extend(&mut row, latencies(path, fields)?);
    extend(&mut row, measure_power(run, fields, &mut findings));
    validate(run, fields, &mut findings);

    let mut corrections = json!({
        "num_gpus": topology.gpus(Counting::Actual),
        "per_gpu": topology.per_gpu(total_rate, output_rate, Counting::Actual),
        "success_rate": success_rate(fields),
    });
    if let Some(std) = raw.interactivity_std() {
        corrections["std_intvty"] = std.into();
    }
    Ok(findings.conclude(row, corrections))
}

fn required<'a, T>(path: &Path, fields: &'a Value, key: &str, read: fn(&'a Value) -> Option<T>) -> Result<T, Error> {
    read(&fields[key]).ok_or_else(|| {
        let found = fields.get(key).map_or("missing".to_owned(), |value| format!("{:.60}", value.to_string()));
        Error::reading(path, format!("{key} is {found}; name a file that `tracemill bench --save-result` wrote"))
    })
}

/// In seconds, with the inverse of each time per output token. A time of 0 has none, and a `NaN` is left out.
fn latencies(path: &Path, fields: &Value) -> Result<Value, Error> {
    let mut latencies = json!({});
    for (key, _) in
        fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && !is_non_finite(value))
    {
        let Some(name) = key.strip_suffix("_ms") else { continue };
        let milliseconds = required(path, fields, key, number)?;
        latencies[name] = (milliseconds / 1000.0).into();
        if name.contains("tpot") && milliseconds > 0.0 {
            latencies[name.replace("tpot", "intvty")] = (1000.0 / milliseconds).into();
        }
    }
    Ok(latencies)
}

fn measure_power(run: &FixedRun, fields: &Value, findings: &mut Findings) -> Value {
    if run.power == Demand::Off {
        return Value::Null;
    }
    let (window, topology) = (Window::of_result(fields), &run.deployment.topology);
    let measurement = match topology {
        Topology::SingleNode(pool) => power::from_log(&run.gpu_metrics, window, None, pool.count(Counting::Actual)),
        Topology::MultiNode { .. } => {
            power::from_package(&run.power_package, window, topology.role_gpus(Counting::Actual))
        }
    };
    let stem = run.result.file_stem().unwrap_or_default().to_string_lossy();
    let audit = run.result.with_file_name(format!("power_validation_{stem}.json"));
    measurement.report(&run.result, audit, run.power, findings)
}

fn success_rate(fields: &Value) -> Option<f64> {
    ratio(number(&fields["completed"]), number(&fields["num_prompts"]))
}

fn validate(run: &FixedRun, fields: &Value, findings: &mut Findings) {
    let Some(completed) = count(&fields["completed"]) else {
        let message = "the result does not count its completed requests, so failed ones go unseen; restore the file";
        return findings.warn("counts_missing", message);
    };
    let prompts = count(&fields["num_prompts"]).unwrap_or(completed);
    let failed = prompts.saturating_sub(completed);
    if completed == 0 {
        return findings.fail("no_success", "no request succeeded; look at the client's output and the server's log");
    }
    if failed as f64 / prompts as f64 > MAX_FAILED_SHARE {
        let message =
            format!("{failed} of {prompts} requests did not succeed, which is above 5%; look in the server's log");
        findings.fail("error_rate", message);
    }
    let is_uncounted = count(&fields["total_output_tokens"]) == Some(0);
    if is_uncounted {
        findings.warn("usage_missing", "the run counted no output token; have the server report usage in streams");
    }
    let output_tokens = number(&fields["total_output_tokens"]).filter(|_| !is_uncounted);
    let lengths = [
        ("isl", run.input_length, "prompt", number(&fields["total_input_tokens"]), "ISL"),
        ("osl", run.output_length, "output", output_tokens, "OSL, and that the run had --ignore-eos"),
    ];
    for (label, stated, what, total, advice) in lengths {
        let mean = total.map(|tokens| tokens / completed as f64);
        if let Some(mean) = mean.filter(|mean| !PLAUSIBLE_SHARE.contains(&(mean / f64::from(stated)))) {
            let message =
                format!("the row says {label} {stated}, but the mean {what} had {mean:.0} tokens; check {advice}");
            findings.warn("label_mismatch", message);
        }
    }
    if let Some(limit) = count(&fields["max_concurrency"]).filter(|&limit| limit > prompts) {
        let message = format!("the row says conc {limit}, but the run had only {prompts} prompts; raise --num-prompts");
        findings.warn("too_few_prompts", message);
    }
}

/// A detailed result holds every gap and every answer, so those are reduced or skipped while it is read.
struct RawResult {
    fields: Value,
    /// For each request, the sum of its gaps.
    decode_seconds: Vec<f64>,
}

impl RawResult {
    fn interactivity_std(&self) -> Option<f64> {
        let lengths = self.fields["output_lens"].as_array()?.iter().map(|length| number(length).unwrap_or(0.0));
        let requests = lengths.zip(&self.decode_seconds).filter(|&(tokens, &seconds)| tokens > 1.0 && seconds > 0.0);
        let rates: Vec<f64> = requests.map(|(tokens, seconds)| (tokens - 1.0) / seconds).collect();
        (!rates.is_empty()).then(|| population_std(&rates))
    }
}

#[derive(Deserialize)]
#[serde(from = "Vec<f64>")]
struct Total(f64);

impl From<Vec<f64>> for Total {
    fn from(gaps: Vec<f64>) -> Self {
        Self(gaps.iter().sum())
    }
}

impl<'de> Deserialize<'de> for RawResult {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self { fields: json!({}), decode_seconds: Vec::new() })
    }
}

impl<'de> Visitor<'de> for RawResult {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the object that `tracemill bench --save-result` writes")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            match key.as_str() {
                "itls" => {
                    self.decode_seconds = members.next_value::<Vec<Total>>()?.iter().map(|total| total.0).collect()
                }
                "ttfts" | "generated_texts" | "errors" | "input_lens" => _ = members.next_value::<IgnoredAny>()?,
                _ => self.fields[key] = members.next_value()?,
            }
        }
        Ok(self)
    }
}
