//! The row of an agentic run.

mod energy;
mod expected;
mod folders;
mod record;
mod records;
mod requests;
mod run;
mod validate;

use serde_json::{Value, json};
use tracemill_measure::RunFile;
use tracemill_workload::Notify;

use self::expected::Corpus;
use self::folders::Folders;
use self::records::Records;
pub use self::run::{AgenticRun, KvOffload};
use crate::Error;
use crate::deployment::{Counting, Deployment};
use crate::numbers::{block, count, extend, ratio, round_all};
use crate::outcome::{Aggregate, Findings};
use crate::server::{self, ClientTotals, Metrics};

pub fn agentic(run: &AgenticRun, notify: Notify) -> Result<Aggregate, Error> {
    let deployment = &run.deployment;
    let mut findings = Findings::starting_with(deployment.check()?);
    let Folders { launcher, artifacts } = Folders::find(&run.dir, &mut findings)?;
    let files = [RunFile::SummaryJson, RunFile::TimeslicesJson, RunFile::ServerMetricsJson];
    findings.files_of_run = files.map(|file| artifacts.of(file)).into();
    let summary = validate::read_summary(&artifacts.of(RunFile::SummaryJson), &mut findings);
    let dataset = &summary["metadata"]["dataset"];
    let corpus = Corpus::load(run.hub.as_ref(), dataset, notify, &mut findings);
    let records = Records::read(&artifacts.of(RunFile::Records), &corpus)?;
    let metrics = Metrics::read(&artifacts.of(RunFile::ServerMetricsJson), &mut findings);
    validate::judge(run, &summary, &records, &metrics, &mut findings);

    let mut row = identity(run, &summary, &mut findings);
    extend(&mut row, records.accounting_fields());
    extend(&mut row, deployment.topology.detailed_fields());
    extend(&mut row, deployment.routing_fields());
    if dataset.is_object() {
        row["dataset"] = dataset.clone();
    }
    row["request_metrics"] = requests::metrics(&records, &summary, deployment.topology.gpus(Counting::Upstream));
    let (input_tokens, output_tokens) = records.token_totals();
    let totals = ClientTotals { requests: records.kept.len() as u64, input_tokens, output_tokens };
    let server = server::report(&metrics, &deployment.framework, &launcher, &totals, &mut findings);
    extend(&mut row, server.fields);

    let mut corrections = corrections(deployment, &summary, &records);
    extend(&mut corrections, server.corrections);
    round_all(&mut row);
    round_all(&mut corrections);
    extend(&mut row, energy::measure(run, &launcher, &summary, &records, &mut findings));
    Ok(findings.conclude(row, corrections))
}

fn identity(run: &AgenticRun, summary: &Value, findings: &mut Findings) -> Value {
    let settings = &summary["input_config"];
    let mut phases = settings["phases"].as_array().into_iter().flatten();
    let used = phases.rfind(|phase| phase["kind"] != "warmup").and_then(|phase| count(&phase["concurrency"]));
    let declared = run.concurrency.map(u64::from);
    if let Some((declared, used)) = declared.zip(used).filter(|(declared, used)| declared != used) {
        findings.warn("label_mismatch", format!("the row says conc {declared}, but the run had {used}; check CONC"));
    }
    if declared.or(used).is_none() {
        findings.warn("concurrency_unknown", "the run does not tell its concurrency, so conc is 0; give CONC (--conc)");
    }
    let model = run.model.as_deref().or(settings["models"]["items"][0]["name"].as_str()).unwrap_or_default();
    let mut row = run.deployment.identity_fields(declared.or(used).unwrap_or(0), model);
    row["scenario_type"] = "agentic-coding".into();
    extend(&mut row, run.deployment.topology.overall_fields());
    row["kv_offloading"] = run.kv_offload.as_ref().map_or("none", |offload| &offload.tier).into();
    row["kv_offload_backend"] = json!(run.kv_offload.as_ref().map(|offload| &offload.backend));
    row["allocated_cpu_dram_gb"] = run.cpu_dram_gb.into();
    row
}

fn corrections(deployment: &Deployment, summary: &Value, records: &Records) -> Value {
    let topology = &deployment.topology;
    let per_gpu = requests::rates(records).map(|rates| topology.per_gpu(rates.total, rates.output, Counting::Actual));
    let counts = validate::Counts::of(summary, records);
    json!({
        "num_gpus": topology.gpus(Counting::Actual),
        "per_gpu": per_gpu,
        "success_rate": ratio(Some(counts.succeeded as f64), Some(counts.sent as f64)),
        "requests": counts,
        "output_requested": block(records.values(|record| record.requested_tokens)),
    })
}
