//! `tracemill plan`.

use std::io::Write;
use std::process::ExitCode;

use tracemill_catalog::{Line, summarise};

use super::selection::{Command, Planned, select};
use crate::exit::Outcome;
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print InferenceX's JSON in place of a table
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

pub(super) fn run(args: Args) -> Outcome {
    let planned = select(args.command)?.planned;
    if planned.points().is_empty() {
        terminal::note("no point is selected");
    }
    match &planned {
        // Escaped already, so it needs no second pass for control characters.
        Planned::Matrix(matrix) if args.json => writeln!(std::io::stdout().lock(), "{}", matrix.to_json())?,
        Planned::Change(change) if args.json => writeln!(std::io::stdout().lock(), "{}", change.to_json())?,
        _ if planned.points().is_empty() => {}
        _ => terminal::print(&table(&summarise(planned.points())))?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Keys are headings, since they are too long for a column.
fn table(lines: &[Line]) -> String {
    let list = |values: &[u32]| {
        if values.is_empty() { "-".to_owned() } else { values.iter().map(u32::to_string).collect::<Vec<_>>().join(",") }
    };
    let or_dash = |figure: Option<String>| figure.unwrap_or_else(|| "-".to_owned());
    let has_nodes = lines.iter().any(|line| line.setup.node_count.is_some());
    let header = ["SCENARIO", "RUNNER", "TOPOLOGY", "GPUS", "NODES", "GPU-HOURS", "EVALS AT", "CONCURRENCIES"]
        .map(str::to_owned);
    let cells = lines.iter().map(|line| {
        [
            line.scenario(),
            line.setup.identity.runner.to_string(),
            line.setup.topology.to_string(),
            format!("{:>4}", line.setup.topology.gpus()),
            format!("{:>5}", or_dash(line.setup.node_count.map(|nodes| nodes.to_string()))),
            format!("{:>9}", or_dash(line.gpu_hours().map(|hours| format!("{hours:.0}")))),
            list(&line.eval_concurrencies),
            list(&line.concurrencies),
        ]
    });
    let shown = |row: [String; 8]| {
        row.into_iter()
            .enumerate()
            .filter(|(column, _)| has_nodes || *column != 4)
            .map(|(_, cell)| fitted(&cell))
            .collect()
    };
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(cells).map(shown).collect();
    let aligned = terminal::table(&rows, usize::MAX);
    let mut aligned = aligned.lines().map(|row| format!("  {row}\n"));
    let mut text = aligned.next().unwrap_or_default();
    let by_key = lines.chunk_by(|a, b| a.key == b.key);
    for lines in by_key.clone() {
        text += &format!("{}\n", lines[0].key);
        text.extend(aligned.by_ref().take(lines.len()));
    }
    let jobs: usize = lines.iter().map(|line| line.jobs).sum();
    text += &format!("\nkeys: {}  jobs: {jobs}", by_key.count());
    if let Some(hours) = lines.iter().filter_map(Line::gpu_hours).reduce(|a, b| a + b) {
        text += &format!("  GPU-hours: {hours:.0} (agentic measuring time only)");
    }
    text
}

/// A cell on one line, cut where it would push the other columns out of sight. `--json` has it whole.
fn fitted(cell: &str) -> String {
    const CHARS_MAX: usize = 200;
    let start: String = cell.chars().take(CHARS_MAX).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if cell.chars().nth(CHARS_MAX).is_some() { start + "..." } else { start }
}
