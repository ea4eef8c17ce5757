//! What there is to choose from.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use serde::Serialize;
use tracemill_store::{Axes, Eval, Point, Price, Prices, Series, Stat, Tokens, Workload, X, Y};

/// Of one subject, from the newest.
const MAX_UNOFFICIAL_RUNS: usize = 200;

#[derive(Serialize)]
pub(crate) struct Overview {
    pub(crate) subjects: Vec<Subject>,
    evals: Vec<EvalSubject>,
    prices: Prices,
    quantities: BTreeMap<&'static str, Quantity>,
}

/// One model under one workload, which is what a chart shows.
#[derive(Serialize)]
pub(crate) struct Subject {
    model: String,
    workload: Workload,
    points: usize,
    /// The days with official results, from the newest.
    pub(crate) dates: Vec<Date>,
    unofficial_runs: Vec<RunName>,
    /// Each without a run, whether its points are official or not.
    series: BTreeSet<Series>,
    /// The statistics that some point has for each x.
    stats: BTreeMap<&'static str, Vec<Stat>>,
    /// The usual chart, or the nearest one that the points have figures for.
    axes: Axes,
}

#[derive(Serialize)]
struct EvalSubject {
    model: String,
    task: String,
    has_official: bool,
    unofficial_runs: Vec<RunName>,
}

#[derive(Serialize)]
struct RunName {
    id: String,
    name: Option<String>,
    date: Date,
}

#[derive(Serialize)]
struct Quantity {
    unit: &'static str,
    higher_is_better: bool,
}

impl Overview {
    pub(crate) fn of<'a>(points: impl IntoIterator<Item = &'a Point>, evals: &[Eval], prices: Prices) -> Self {
        let mut by_subject: BTreeMap<(&str, Workload), Vec<&Point>> = BTreeMap::new();
        for point in points {
            by_subject.entry((&point.deployment.model, point.workload)).or_default().push(point);
        }
        let mut by_task: BTreeMap<(&str, &str), Vec<&Eval>> = BTreeMap::new();
        for eval in evals {
            by_task.entry((&eval.scores.deployment.model, &eval.scores.task)).or_default().push(eval);
        }
        let eval_subject = |((model, task), evals): ((&str, &str), Vec<&Eval>)| EvalSubject {
            model: model.to_owned(),
            task: task.to_owned(),
            has_official: evals.iter().any(|eval| eval.official),
            unofficial_runs: newest(
                evals.iter().filter(|eval| !eval.official).map(|eval| (eval.date, eval.run.as_str(), None)),
            ),
        };
        let xs = X::ALL.iter().map(|x| (x.name(), Quantity { unit: x.unit(), higher_is_better: x.higher_is_better() }));
        let ys = Y::ALL.iter().map(|y| (y.name(), Quantity { unit: y.unit(), higher_is_better: y.higher_is_better() }));
        Self {
            subjects: by_subject.values().map(|points| Subject::of(points)).collect(),
            evals: by_task.into_iter().map(eval_subject).collect(),
            prices,
            quantities: xs.chain(ys).collect(),
        }
    }
}

impl Subject {
    fn of(points: &[&Point]) -> Self {
        let (model, workload) = (points[0].deployment.model.clone(), points[0].workload);
        let has = |x: X, stat: Stat| {
            let metric = x.metric(stat);
            points.iter().any(|point| point.metrics.get(&metric).is_some_and(|value| value > 0.0))
        };
        let stats_of = |x: X| Stat::ALL.iter().copied().filter(|&stat| has(x, stat)).collect::<Vec<_>>();
        let stats: BTreeMap<_, _> = X::ALL.iter().map(|&x| (x.name(), stats_of(x))).collect();

        let mut axes = Axes::usual(workload);
        let mut xs = std::iter::once(axes.x).chain(X::ALL.iter().copied());
        axes.x = xs.find(|x| !stats[x.name()].is_empty()).unwrap_or(axes.x);
        if !stats[axes.x.name()].contains(&axes.stat) {
            axes.stat = stats[axes.x.name()].first().copied().unwrap_or(axes.stat);
        }
        if points.iter().all(|point| axes.y.of(Tokens::Total, point, Price::default()).is_none()) {
            axes.y = Y::Throughput;
        }
        let dates: BTreeSet<Date> = points.iter().filter(|p| p.run.official).map(|point| point.run.date).collect();
        let unofficial = points.iter().map(|point| &point.run).filter(|run| !run.official);
        // Points of one deployment come together, which spares making a key for each.
        let alike = points.chunk_by(|a, b| a.deployment == b.deployment && a.simulated == b.simulated);
        Self {
            model,
            workload,
            points: points.len(),
            dates: dates.into_iter().rev().collect(),
            unofficial_runs: newest(unofficial.map(|run| (run.date, run.id.as_str(), run.name.as_deref()))),
            series: alike.map(|points| Series { unofficial_run: None, ..Series::of(points[0]) }).collect(),
            stats,
            axes,
        }
    }
}

/// Takes the date, id and name of runs, with repeats.
fn newest<'a>(runs: impl Iterator<Item = (Date, &'a str, Option<&'a str>)>) -> Vec<RunName> {
    let named =
        |(date, id, name): (Date, &str, Option<&str>)| RunName { id: id.into(), name: name.map(Into::into), date };
    runs.collect::<BTreeSet<_>>().into_iter().rev().take(MAX_UNOFFICIAL_RUNS).map(named).collect()
}
