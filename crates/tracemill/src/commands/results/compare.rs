use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{anyhow, bail};
use jiff::civil::Date;
use tracemill_store::{
    CompareOptions, Comparison, Delta, Difference, Error, Filter, IngestOptions, Pair, Point, Query, Scope, Store,
    Verdict,
};

use super::flags::{FilterFlags, percent};
use super::ingest;
use super::show::{self, counted, figure};
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The baseline: a run in the store, `latest`, a date, or a path that could be ingested
    a: String,
    /// The candidate, in the same forms
    b: String,
    /// Changes below this never count
    #[arg(long, default_value = "1", value_parser = percent, value_name = "PERCENT")]
    tolerance: f64,
    /// The noise of points that have no interval
    #[arg(long, default_value = "5", value_parser = percent, value_name = "PERCENT")]
    assumed_noise: f64,
    /// Metrics to compare [default: throughput, interactivity, TTFT and latency]
    #[arg(long, value_delimiter = ',')]
    metric: Vec<String>,
    /// Match points although they differ in these
    #[arg(long, value_delimiter = ',')]
    across: Vec<Across>,
    /// Also exit with 1 if B lacks a point or a figure of A
    #[arg(long)]
    require_all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: FilterFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Across {
    Model,
    Hardware,
    Framework,
    Precision,
    SpecMethod,
    Topology,
}

#[derive(serde::Serialize)]
struct Report<'a> {
    /// How many of the pairs.
    regressed: usize,
    #[serde(flatten)]
    comparison: &'a Comparison<'a>,
}

pub(super) fn run(db: &Path, args: Args) -> Outcome {
    let filter = args.filter.into();
    let (source_a, source_b) = (Source::of(&args.a), Source::of(&args.b));
    // An official candidate is among the latest points itself, and would pass any gate beside them.
    let left_out = match (&source_a, &source_b) {
        (Source::Store(Scope::Latest | Scope::AsOf(_)), Source::Store(Scope::Runs(runs))) => runs.clone(),
        _ => Vec::new(),
    };
    let candidate = source_b.read(db, &args.b, &filter, &[])?;
    let baseline = source_a.read(db, &args.a, &filter, &left_out)?;
    let (a, b) = (baseline.points, candidate.points);
    let difference = |across: &Across| match across {
        Across::Model => Difference::Model,
        Across::Hardware => Difference::Hardware,
        Across::Framework => Difference::Framework,
        Across::Precision => Difference::Precision,
        Across::SpecMethod => Difference::SpecMethod,
        Across::Topology => Difference::Topology,
    };
    let across = args.across.iter().map(difference).collect();
    let options =
        CompareOptions { tolerance: args.tolerance, assumed_noise: args.assumed_noise, metrics: args.metric, across };
    let comparison = tracemill_store::compare(&a, &b, &options);
    // A gate must not pass on nothing.
    if comparison.pairs.is_empty() {
        let first = |points: &[Point]| points.first().map_or("no point".to_owned(), Point::to_string);
        let (a, b) = (first(&a), first(&b));
        return Err(anyhow!("no points match, as A has {a} and B has {b}; --across lets them differ").into());
    }
    let deltas = || comparison.pairs.iter().flat_map(|pair| &pair.changes);
    if let Some(metric) = options.metrics.iter().find(|&metric| deltas().all(|delta| delta.metric != *metric)) {
        return Err(anyhow!("no matched points have {metric:?}; `results list --json` shows their metrics").into());
    }
    let regressed = comparison.pairs.iter().filter(|pair| pair.has_regressed()).count();
    if args.json {
        terminal::print_json(&Report { regressed, comparison: &comparison })?;
    } else {
        print(&comparison)?;
        terminal::print(&format!("{} matched, {regressed} regressed", counted(comparison.pairs.len(), "point")))?;
    }
    let is_partial = !comparison.only_in_a.is_empty()
        || comparison.pairs.iter().any(|pair| !pair.lacking.is_empty())
        || baseline.superseded + candidate.superseded > 0;
    if candidate.unusable > 0 {
        terminal::note(&format!("the gate fails, since B has {}", counted(candidate.unusable, "unusable row")));
    }
    Ok(ExitCode::from(u8::from(regressed > 0 || candidate.unusable > 0 || (args.require_all && is_partial))))
}

enum Source {
    Path,
    Store(Scope),
}

/// One side's points, and how many of its rows are not among them.
struct Side {
    points: Vec<Point>,
    unusable: usize,
    superseded: usize,
}

impl Source {
    /// A path wins over a run of the same name.
    fn of(side: &str) -> Self {
        match side.parse::<Date>() {
            _ if Path::new(side).exists() => Self::Path,
            _ if side == "latest" => Self::Store(Scope::Latest),
            Ok(date) if side.contains('-') => Self::Store(Scope::AsOf(date)),
            _ => Self::Store(Scope::Runs(vec![side.to_owned()])),
        }
    }

    fn read(self, db: &Path, side: &str, filter: &Filter, left_out: &[String]) -> anyhow::Result<Side> {
        let query = |scope| Query { scope, overlay: Vec::new(), filter: filter.clone() };
        if let Self::Store(scope) = self {
            return match Store::open_read_only(db).and_then(|store| store.points_without(&query(scope), left_out)) {
                Ok(points) => Ok(Side { points, unusable: 0, superseded: 0 }),
                Err(error @ (Error::NoStore(_) | Error::NoRun(_))) => bail!("there is no path {side:?}, and {error}"),
                Err(other) => Err(other.into()),
            };
        }
        let mut store = Store::in_memory()?;
        let ingested = store.ingest(ingest::read(&[PathBuf::from(side)], &IngestOptions::default())?)?;
        if ingested.superseded > 0 {
            terminal::warn(&format!(
                "{} in {side} cannot be compared, since a newer run there has the same curve; compare each run on its own",
                counted(ingested.superseded, "point")
            ));
        }
        let overlay = ingested.runs.into_iter().filter(|run| !run.official).map(|run| run.id).collect();
        let points = store.points(&Query { overlay, ..query(Scope::Latest) })?;
        Ok(Side { points, unusable: ingested.skipped.len(), superseded: ingested.superseded })
    }
}

fn print(comparison: &Comparison) -> std::io::Result<()> {
    let row = |pair: &Pair, delta: &Delta| {
        let verdict = match delta.verdict {
            Verdict::Better => "better",
            Verdict::WithinNoise => "within noise",
            Verdict::Worse => "WORSE",
        };
        let noise =
            format!("{}{}", if delta.noise_measured { "" } else { "assumed " }, show::percent(Some(delta.noise)));
        let figures = [figure(Some(delta.a)), figure(Some(delta.b)), format!("{:+.1}%", delta.change * 100.0), noise];
        [pair.b.to_string(), delta.metric.clone(), verdict.to_owned()].into_iter().chain(figures).collect()
    };
    let rows = comparison.pairs.iter().flat_map(|pair| pair.changes.iter().map(move |delta| row(pair, delta)));
    show::table(&["point", "metric", "verdict", "A", "B", "change", "noise"], rows, 3)?;
    for pair in comparison.pairs.iter().filter(|pair| pair.became_invalid) {
        terminal::print(&format!("{} is INVALID in B: {}", pair.b, show::joined(&pair.b.quality.invalid_reasons)))?;
    }
    for pair in comparison.pairs.iter().filter(|pair| !pair.lacking.is_empty()) {
        terminal::warn(&format!("{} has no {} in B", pair.b, show::joined(&pair.lacking)));
    }
    for (side, points) in [("A", &comparison.only_in_a), ("B", &comparison.only_in_b)] {
        if !points.is_empty() {
            terminal::note(&format!("{} only in {side}:", counted(points.len(), "point")));
            show::note_some(points);
        }
    }
    Ok(())
}
