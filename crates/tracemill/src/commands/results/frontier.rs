//! `results frontier` and `results best`, which both weigh the points of one model and workload.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

use anyhow::bail;
use tracemill_store::{Axes, Choice, Frontier, Mark, Peak, Point, Pricing, Scope, Stat, Store, Target, Tokens, X, Y};

use super::flags::{PriceFlags, Selection, positive};
use super::show::{self, figure};
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Args {
    /// normalised-interactivity, interactivity, ttft or latency [default: the first if agentic, else the second]
    #[arg(short, long)]
    x: Option<X>,
    /// throughput, total-throughput, cost, tokens-per-dollar, throughput-per-mw, energy or measured-energy
    #[arg(short, long, default_value = "throughput")]
    y: Y,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("target").required(true).multiple(true)))]
#[command(after_help = "Exits with 1 if no point meets the targets.")]
pub(super) struct BestArgs {
    /// At least this many tokens a second for each user
    #[arg(long, group = "target", value_parser = positive, value_name = "TOK/S")]
    interactivity: Option<f64>,
    /// The same, counted over the whole latency
    #[arg(long, group = "target", value_parser = positive, value_name = "TOK/S")]
    normalised_interactivity: Option<f64>,
    /// The first token within this time
    #[arg(long, group = "target", value_parser = positive, value_name = "SECONDS")]
    ttft: Option<f64>,
    /// The whole answer within this time
    #[arg(long, group = "target", value_parser = positive, value_name = "SECONDS")]
    latency: Option<f64>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// mean, median, p75, p90, p95 or p99 [default: p90 if agentic, else median]
    #[arg(long)]
    stat: Option<Stat>,
    /// Which tokens count: total, input or output
    #[arg(long, default_value = "total")]
    tokens: Tokens,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    prices: PriceFlags,
    #[command(flatten)]
    selection: Selection,
}

impl Common {
    /// The points, their usual axes as changed by these flags, and their prices.
    fn load(self, db: &Path) -> anyhow::Result<(Vec<Point>, Axes, Pricing)> {
        let (store, query) = (Store::open_read_only(db)?, self.selection.query());
        let points = store.points(&query)?;
        let subjects: BTreeSet<_> = points.iter().map(|point| (&point.deployment.model, point.workload)).collect();
        let usual = match subjects.first() {
            None => bail!("no point matches; `tracemill results inventory` shows what there is"),
            Some(&(_, workload)) if subjects.len() == 1 => Axes::usual(workload),
            Some(_) => {
                let choices = subjects.iter().map(|(model, workload)| format!("{model} {workload}"));
                bail!("choose one --model and --workload of: {}", show::joined(choices))
            }
        };
        let is_of_one_time = matches!(query.scope, Scope::Latest | Scope::AsOf(_) | Scope::AsOfRun(_));
        let adds_official = |point: &Point| point.run.official && query.overlay.iter().any(|run| point.run.is(run));
        if (!is_of_one_time || points.iter().any(adds_official)) && tracemill_store::mixes_runs(&points) {
            terminal::warn("a series has the points of several official runs, old and new; --as-of shows one date");
        }
        if self.tokens != Tokens::Total && points.iter().any(|point| point.deployment.disagg) {
            terminal::warn(
                "as in InferenceX, a disaggregated point's input and output figures per GPU, and their cost and power, \
                count only the GPUs of that role; --tokens total counts all",
            );
        }
        let axes = Axes { stat: self.stat.unwrap_or(usual.stat), tokens: self.tokens, ..usual };
        Ok((points, axes, self.prices.pricing(&store, &query)?))
    }
}

pub(super) fn run(db: &Path, args: Args) -> Outcome {
    let json = args.common.json;
    let (points, usual, pricing) = args.common.load(db)?;
    let axes = Axes { x: args.x.unwrap_or(usual.x), y: args.y, ..usual };
    let frontiers = tracemill_store::frontiers(&points, axes, &pricing);
    let unplaced = frontiers.iter().map(|frontier| frontier.unplaced).sum();
    if unplaced > 0 {
        let (points, x) = (show::counted(unplaced, "point"), axes.x.metric(axes.stat));
        terminal::warn(&format!(
            "left out {points} with no {x}, or no figure, GPU count or price for {}",
            axes.y.name()
        ));
    }
    if json {
        terminal::print_json(&frontiers)?;
        return Ok(ExitCode::SUCCESS);
    }
    let row = |frontier: &Frontier, Mark { point, x, y, peak, .. }: &Mark| {
        let notes = [show::caveats(point), if *peak == Some(Peak::Reached) { "peak" } else { "" }.to_owned()];
        let notes = show::joined(notes.iter().filter(|note| !note.is_empty()));
        let names = [frontier.series.to_string(), point.id.to_string(), point.deployment.layout(), notes];
        names.into_iter().chain([point.concurrency.to_string(), figure(Some(*x)), figure(Some(*y))]).collect()
    };
    let x_title = format!("{} {}", axes.stat.name(), axes.x.unit());
    let rows = frontiers.iter().flat_map(|frontier| frontier.optimal().map(move |mark| row(frontier, mark)));
    show::table(&["series", "id", "topology", "notes", "conc", &x_title, axes.y.unit()], rows, 4)?;
    if let (Some(tier), Y::Cost | Y::TokensPerDollar) = (&pricing.tier, axes.y) {
        terminal::note(&format!("{tier} prices"));
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn run_best(db: &Path, args: BestArgs) -> Outcome {
    let json = args.common.json;
    let (points, Axes { stat, tokens, .. }, pricing) = args.common.load(db)?;
    let limits = [
        (X::Interactivity, args.interactivity),
        (X::NormalisedInteractivity, args.normalised_interactivity),
        (X::Ttft, args.ttft),
        (X::Latency, args.latency),
    ];
    let targets: Vec<Target> =
        limits.into_iter().filter_map(|(x, limit)| Some(Target { x, stat, limit: limit? })).collect();
    let ranking = tracemill_store::best(&points, &targets, tokens, &pricing);
    let row = |Choice { series, point, throughput_per_gpu, dollars_per_million_tokens, .. }: &Choice| {
        let names = [series.to_string(), point.id.to_string(), point.deployment.layout(), show::caveats(point)];
        let latencies = [X::Interactivity, X::Ttft].map(|x| point.metrics.get(&x.metric(stat)));
        let figures = latencies.into_iter().chain([*throughput_per_gpu, *dollars_per_million_tokens]).map(figure);
        names.into_iter().chain([point.concurrency.to_string()]).chain(figures).collect()
    };
    if json {
        terminal::print_json(&ranking)?;
    } else {
        let header = ["series", "id", "topology", "notes", "conc", "tok/s/user", "TTFT s", "tok/s/GPU", "$/M tok"];
        show::table(&header, ranking.choices.iter().map(row), 4)?;
        let (tier, missed) = (pricing.tier.as_deref().unwrap_or("no"), ranking.out_of_reach.len());
        terminal::note(&format!("{} latencies, {tier} prices; {missed} series miss the target", stat.name()));
    }
    Ok(ExitCode::from(u8::from(ranking.choices.is_empty())))
}
