//! What the demo prints.

use std::io;
use std::path::Path;

use tracemill_store::{Axes, Point, Pricing, Target, Tokens, Workload, Y};

use crate::commands::results::show::{caveats, figure, table};
use crate::terminal;

/// Tokens a second for each user: one on either side of where the frontiers cross.
const TARGETS: [f64; 2] = [60.0, 115.0];

pub(super) fn story(points: &[Point], pricing: &Pricing, db: &Path, report: &Path) -> io::Result<()> {
    let Axes { x, stat, .. } = Axes::usual(Workload::Agentic);
    let name = |point: &Point| format!("{} {}", point.deployment.hardware, point.deployment.layout());
    let row = |point: &Point| {
        let y = |y: Y| y.of(Tokens::Total, point, pricing.of(&point.deployment.hardware));
        let figures = [point.metrics.get(&x.metric(stat)), y(Y::ThroughputPerGpu), y(Y::Cost)].map(figure);
        [name(point), caveats(point), point.concurrency.to_string()].into_iter().chain(figures).collect()
    };
    let x_title = format!("{} {}", stat.name(), x.unit());
    table(
        &["deployment", "notes", "conc", &x_title, Y::ThroughputPerGpu.unit(), Y::Cost.unit()],
        points.iter().map(row),
        2,
    )?;
    terminal::print("")?;
    for limit in TARGETS {
        let ranking = tracemill_store::best(points, &[Target { x, stat, limit }], Tokens::Total, pricing);
        let winner = ranking.choices.first().map_or("no point reaches it".to_owned(), |choice| {
            format!("{} at concurrency {}", name(choice.point), choice.point.concurrency)
        });
        terminal::print(&format!("Cheapest for {limit} {}: {winner}", x.unit()))?;
    }
    terminal::print(&format!(
        "\nThe store, for `results` and `serve`:\n{}\nThe report:\n{}",
        db.display(),
        report.display()
    ))
}
