use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use tracemill_store::{Axes, Eval, Id, Point, Price, Query, Scope, Store, Tokens, X, Y};

use super::flags::Selection;
use super::show::{self, figure, percent};
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Show evals in place of points
    #[arg(long)]
    evals: bool,
    /// Print an array with one object for each
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
struct Listed<'a> {
    /// Whether it is one of today's latest points.
    latest: bool,
    #[serde(flatten)]
    point: &'a Point,
}

pub(super) fn run(db: &Path, args: Args) -> Outcome {
    let (store, query) = (Store::open_read_only(db)?, args.selection.query());
    let shown = if args.evals {
        let evals = store.evals(&query)?;
        if args.json { terminal::print_json(&evals) } else { print_evals(&evals) }.map(|()| evals.len())?
    } else {
        let points = store.points(&query)?;
        let ids = |points: &[Point]| points.iter().map(|point| point.id).collect::<HashSet<Id>>();
        let of_latest = Query { filter: query.filter.clone(), ..Query::default() };
        let latest = if query == of_latest { ids(&points) } else { ids(&store.points(&of_latest)?) };
        let listed: Vec<_> = points.iter().map(|point| Listed { latest: latest.contains(&point.id), point }).collect();
        if args.json { terminal::print_json(&listed) } else { print_points(&listed) }.map(|()| points.len())?
    };
    if query.scope == Scope::Latest && (shown == 0 || !args.json) {
        let all = Query { scope: Scope::All, ..query };
        let stored = if args.evals { store.evals(&all)?.len() } else { store.points(&all)?.len() };
        if stored > shown {
            terminal::note(&format!("{shown} of {stored} shown; --all adds the older and the unofficial ones"));
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_points(points: &[Listed]) -> io::Result<()> {
    let header = [
        "id",
        "date",
        "curve",
        "topology",
        "notes",
        "conc",
        "tok/s",
        "tok/s/GPU",
        "stat",
        "tok/s/user",
        "TTFT s",
        "errors",
    ];
    let row = |&Listed { latest, point }: &Listed| {
        let is_superseded = !latest && point.run.official && !point.purged;
        let notes = [if is_superseded { "superseded" } else { "" }.to_owned(), show::caveats(point)];
        let stat = Axes::usual(point.workload).stat;
        let rate = |y: Y| figure(y.of(Tokens::Total, point, Price::default()));
        let latency = |x: X| figure(point.metrics.get(&x.metric(stat)));
        vec![
            point.id.to_string(),
            point.run.date.to_string(),
            point.curve().to_string(),
            point.deployment.layout(),
            show::joined(notes.iter().filter(|note| !note.is_empty())),
            point.concurrency.to_string(),
            rate(Y::Throughput),
            rate(Y::ThroughputPerGpu),
            stat.name().to_owned(),
            latency(X::Interactivity),
            latency(X::Ttft),
            percent(point.quality.error_rate),
        ]
    };
    show::table(&header, points.iter().map(row), 5)
}

/// A score below the threshold must not read as equal to it.
fn score_percent(score: Option<f64>, threshold: f64) -> String {
    match score.filter(|&score| score < threshold && percent(Some(score)) == percent(Some(threshold))) {
        Some(score) => format!("{:.2}%", (score * 1e4).floor() / 100.0),
        None => percent(score),
    }
}

fn print_evals(evals: &[Eval]) -> io::Result<()> {
    let header = ["id", "date", "deployment", "topology", "task", "verdict", "conc", "score", "error", "threshold"];
    let row = |eval: &Eval| {
        let (scores, d) = (&eval.scores, &eval.scores.deployment);
        vec![
            eval.id.to_string(),
            eval.date.to_string(),
            format!("{} {} {} {} {}", d.model, d.hardware, d.framework, d.precision, d.spec_method),
            d.layout(),
            scores.task.clone(),
            format!(
                "{}{}",
                if eval.passed { "passed" } else { "FAILED" },
                if scores.simulated { ", simulated" } else { "" }
            ),
            scores.concurrency.map_or("-".to_owned(), |level| level.to_string()),
            score_percent(eval.score, scores.threshold),
            percent(eval.score_se),
            percent(Some(scores.threshold)),
        ]
    };
    show::table(&header, evals.iter().map(row), 6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_score_that_just_fails_is_not_rounded_up_to_its_threshold() {
        assert_eq!(
            [1200.0 / 1319.0, 0.91, 0.8].map(|score| score_percent(Some(score), 0.91)),
            ["90.97%", "91.0%", "80.0%"]
        );
    }
}
