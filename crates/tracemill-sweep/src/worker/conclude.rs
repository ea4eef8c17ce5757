//! From the files of a load to the point's row, or from those of an eval to its verdict.

use std::time::Duration;

use serde_json::{Value, json};

use super::context::Context;
use crate::failure::{Cause, Failure};
use crate::job::{Measure, Point};
use crate::source::{Source, Use, Versions};
use crate::{eval, files};

/// Of the user's variables, these reach the aggregator. A stray `TP` or `DP_SIZE` would change every rate.
const KEPT_VARIABLES: [&str; 8] =
    ["PATH", "HOME", "TZ", "HF_", "XDG_", "AIPERF_", "REQUIRE_POWER", "POWER_PRODUCER_SHA"];
const AGGREGATION_TIME_MAX: Duration = Duration::from_secs(1800);

/// Goes on when the job is told to stop, since the load has been paid for.
pub(super) fn point(context: &Context, point: &Point, slurm_job: Option<String>) -> Result<Versions, Failure> {
    let version = |source: &Source| Some((source.name().to_owned(), source.version(Use::Last)?));
    let versions = point.sources.iter().filter_map(version).collect();
    judge(context, point, &versions, slurm_job).map(|()| versions)
}

fn judge(context: &Context, point: &Point, versions: &Versions, slurm_job: Option<String>) -> Result<(), Failure> {
    let (attempt, folder) = (context.attempt, context.attempt.files_of(point));
    if let Measure::Eval { meta, thresholds, .. } = &point.measure {
        return eval::gate(&eval::judge(&folder, meta.clone(), thresholds)?);
    }
    if point.aggregate.is_empty() {
        return Ok(());
    }
    let mut command = context.command(&point.aggregate);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if !KEPT_VARIABLES.iter().any(|start| text.starts_with(start)) && !attempt.job.variables.contains_key(&*text) {
            command.env_remove(&name);
        }
    }
    command.current_dir(&folder);
    let (log, made) = (folder.join("aggregate.log"), folder.join("agg_result.json"));
    let status = context.start(command, &log, &log)?.wait_at_most(AGGREGATION_TIME_MAX);
    let Ok(mut row) = files::read_json::<Value>(&made) else {
        return Err(Failure::new(Cause::NoResult, "the load's files give no row").explained_by(&[log]));
    };
    if let Some(added) = row.get_mut("tracemill").and_then(Value::as_object_mut) {
        let mut provenance = attempt.provenance.clone();
        provenance.extend([("point".to_owned(), json!(point.name)), ("digest".to_owned(), json!(point.digest))]);
        provenance.extend((!versions.is_empty()).then(|| ("versions".to_owned(), json!(versions))));
        let slurm_job = slurm_job.or_else(|| std::env::var("SLURM_JOB_ID").ok());
        provenance.extend(slurm_job.map(|id| ("slurm_job_id".to_owned(), id.into())));
        added.insert("sweep".to_owned(), provenance.into());
    }
    files::write_json(&attempt.row_of(point), &row)?;
    files::remove(&made)?;
    if status.is_some_and(|status| status.success()) {
        return Ok(());
    }
    let first = &row["tracemill"]["failures"][0];
    let is_about_requests = matches!(first["code"].as_str(), Some("error_rate" | "no_success"));
    let cause = if is_about_requests { Cause::TooManyErrors } else { Cause::NoResult };
    Err(Failure::new(cause, first["message"].as_str().unwrap_or("the row is not valid")).explained_by(&[log]))
}
