use std::io;
use std::path::Path;
use std::process::ExitCode;

use tracemill_store::{Axes, Eval, Point, Price, Scope, Store, Tokens, X, Y};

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

pub(super) fn run(db: &Path, args: Args) -> Outcome {
    let (store, query) = (Store::open_read_only(db)?, args.selection.query());
    let shown = if args.evals {
        let evals = store.evals(&query)?;
        if args.json { terminal::print_json(&evals) } else { print_evals(&evals) }.map(|()| evals.len())?
    } else {
        let points = store.points(&query)?;
        if args.json { terminal::print_json(&points) } else { print_points(&points) }.map(|()| points.len())?
    };
    if shown == 0 && query.scope == Scope::Latest {
        terminal::note("no latest result matches; --all also shows older and unofficial ones");
    }
    Ok(ExitCode::SUCCESS)
}

fn print_points(points: &[Point]) -> io::Result<()> {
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
    let row = |point: &Point| {
        let stat = Axes::usual(point.workload).stat;
        let rate = |y: Y| figure(y.of(Tokens::Total, point, Price::default()));
        let latency = |x: X| figure(point.metrics.get(&x.metric(stat)));
        vec![
            point.id.to_string(),
            point.run.date.to_string(),
            point.curve().to_string(),
            point.deployment.layout(),
            show::caveats(point),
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
            percent(eval.score),
            percent(eval.score_se),
            percent(Some(scores.threshold)),
        ]
    };
    show::table(&header, evals.iter().map(row), 6)
}
