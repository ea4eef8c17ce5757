//! From the files of a load to the point's row, or from those of an eval to its verdict.

use serde_json::{Value, json};

use super::context::{Context, Halt};
use crate::failure::{Cause, Failure};
use crate::job::{Measure, Point};
use crate::{eval, files};

/// Of the user's variables, these reach the aggregator. A stray `TP` or `DP_SIZE` would change every rate.
const KEPT_VARIABLES: [&str; 8] =
    ["PATH", "HOME", "TZ", "HF_", "XDG_", "AIPERF_", "REQUIRE_POWER", "POWER_PRODUCER_SHA"];

/// The outer error ends the job, and the inner one only the point.
pub(super) fn point(context: &Context, point: &Point) -> Result<Result<(), Failure>, Halt> {
    let (attempt, folder) = (context.attempt, context.attempt.files_of(point));
    if let Measure::Eval { meta, thresholds } = &point.measure {
        return Ok(eval::judge(&folder, meta.clone(), thresholds).and_then(|scores| eval::gate(&scores)));
    }
    if point.aggregate.is_empty() {
        return Ok(Ok(()));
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
    let status = context.wait(context.start(command, &log, &log)?, || Ok(()))?;
    let Ok(mut row) = files::read_json::<Value>(&made) else {
        return Ok(Err(Failure::new(Cause::NoResult, "the load's files give no row").explained_by(&[log])));
    };
    if let Some(added) = row.get_mut("tracemill").and_then(Value::as_object_mut) {
        let mut provenance = attempt.provenance.clone();
        provenance.extend([("point".to_owned(), json!(point.name)), ("digest".to_owned(), json!(point.digest))]);
        provenance.extend(std::env::var("SLURM_JOB_ID").ok().map(|id| ("slurm_job_id".to_owned(), id.into())));
        added.insert("sweep".to_owned(), provenance.into());
    }
    files::write_json(&attempt.row_of(point), &row)?;
    files::remove(&made)?;
    if status.success() {
        return Ok(Ok(()));
    }
    let first = &row["tracemill"]["failures"][0];
    let is_about_requests = matches!(first["code"].as_str(), Some("error_rate" | "no_success"));
    let cause = if is_about_requests { Cause::TooManyErrors } else { Cause::NoResult };
    Ok(Err(Failure::new(cause, first["message"].as_str().unwrap_or("the row is not valid")).explained_by(&[log])))
}
