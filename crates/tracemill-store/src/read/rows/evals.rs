//! The rows of evals, from upstream's collector or its API.

use jiff::civil::Date;

use super::api;
use super::deployment::{deployment, workload};
use crate::batch::NewEval;
use crate::model::eval::{Scores, eval_threshold};
use crate::model::metrics::Metrics;
use crate::read::fields::{Checked, Fields, required};

const FIGURES: [&str; 7] = ["em_strict", "em_strict_se", "em_flexible", "em_flexible_se", "score", "score_se", "n_eff"];

pub(super) fn eval(row: Fields) -> Checked<NewEval> {
    let (deployment, task) = (deployment(row)?, required("task", row.text("task"))?);
    let figure = |name| row.number(name).map(|number| number.map(|number| (name, number))).transpose();
    let metrics: Metrics = if row.has("metrics") {
        api::metrics(row)?
    } else {
        FIGURES.into_iter().filter_map(figure).collect::<Checked<_>>()?
    };
    let path = row.text("source")?.unwrap_or_default();
    let file_name = path.rsplit(['/', '\\']).next().filter(|name| !name.is_empty());
    // Upstream trusts a part such as `_8k1k_` in the path over the row's own lengths.
    let named_lengths =
        path.split('_').find(|part| part.ends_with('k') && part.starts_with(|c: char| c.is_ascii_digit()));
    let scores = Scores {
        workload: named_lengths.and_then(|part| part.parse().ok()).or_else(|| workload(row).ok()),
        concurrency: row.positive("conc")?,
        simulated: row.flag("simulated")?.unwrap_or(false),
        threshold: row.number("threshold")?.unwrap_or_else(|| eval_threshold(&task, &deployment.model)),
        source: file_name.map(str::to_owned).or(row.text("id")?),
        attempt: api::attempt(row)?,
        deployment,
        task,
        metrics,
    };
    match scores.score() {
        None => return Err("it has no score".to_owned()),
        Some((score, _)) if !(0.0..=1.0).contains(&score) => {
            return Err(format!("its score is {score}, not from 0 to 1"));
        }
        Some(_) => {}
    }
    let date = row.date("date")?.or(row.date("timestamp")?).or_else(|| file_name.and_then(date_in_name));
    Ok(NewEval { place: String::new(), scores, date, samples: Vec::new() })
}

fn date_in_name(name: &str) -> Option<Date> {
    name.strip_prefix("results_")?.get(..10)?.parse().ok()
}
