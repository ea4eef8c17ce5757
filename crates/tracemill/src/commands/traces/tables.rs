//! A corpus and its streams, for people to read.

use tracemill_workload::inspect::{Shape, Spread};
use tracemill_workload::{Trace, Trigger};

use crate::terminal;

pub(super) fn streams(traces: &[Trace], models: &[String]) -> String {
    let heading = ["stream", "models", "starts", "joins", "turns", "first prompt", "longest prompt", "output"];
    let mut rows = vec![heading.map(str::to_owned).to_vec()];
    rows.extend(traces.iter().flat_map(|trace| stream_rows(trace, models)));
    terminal::table(&rows, 4)
}

fn stream_rows(trace: &Trace, models: &[String]) -> impl Iterator<Item = Vec<String>> {
    trace.streams.iter().map(move |stream| {
        let turns = || stream.turns.iter();
        let is_used = |number: &usize| turns().any(|turn| turn.model as usize % models.len() == *number);
        let used: Vec<&str> = (0..models.len()).filter(is_used).map(|number| &*models[number]).collect();
        let (starts, joins) = stream.anchor.map_or_else(Default::default, |anchor| {
            let branch = &trace.branches[anchor.branch as usize];
            let event = if branch.trigger == Trigger::Send { "is sent" } else { "returns" };
            let starts = format!("{:.1} s after turn {} {event}", anchor.offset_ms / 1000.0, branch.spawn_turn);
            (starts, branch.join_turn.map_or("never".to_owned(), |turn| format!("turn {turn}")))
        });
        let prompts = || turns().map(|turn| u64::from(turn.prompt_tokens));
        let output = turns().map(|turn| u64::from(turn.max_tokens)).sum();
        let figures = [turns().len() as u64, prompts().next().unwrap_or(0), prompts().max().unwrap_or(0), output];
        [stream.id.clone(), used.join(","), starts, joins].into_iter().chain(figures.map(|n| n.to_string())).collect()
    })
}

pub(super) fn shape(shape: &Shape) -> String {
    let reused = shape.reused_block_fraction.map_or("-".to_owned(), |fraction| format!("{:.1}%", fraction * 100.0));
    let totals = [
        ("traces", shape.traces.to_string()),
        ("requests", shape.requests.to_string()),
        ("streams", shape.streams.to_string()),
        ("  of subagents", shape.subagent_streams.to_string()),
        ("  of flat workers", shape.flat_worker_streams.to_string()),
        ("compactions", shape.compactions.to_string()),
        ("blocks reused", reused),
    ];
    let spreads = [
        ("requests per trace", shape.requests_per_trace, 0),
        ("input tokens", shape.input_tokens, 0),
        ("output tokens", shape.output_tokens, 0),
        ("peak context", shape.peak_context, 0),
        ("think time (s)", shape.think_seconds, 1),
        ("trace length (s)", shape.trace_seconds, 1),
    ];
    let mut rows = vec![["", "mean", "min", "p10", "p50", "p90", "p99", "max"].map(str::to_owned).to_vec()];
    for (name, spread, decimals) in spreads {
        if let Some(Spread { mean, min, p10, p50, p90, p99, max }) = spread {
            let figures = [mean, min, p10, p50, p90, p99, max].map(|value| format!("{value:.decimals$}"));
            rows.push(std::iter::once(name.to_owned()).chain(figures).collect());
        }
    }
    let totals = totals.map(|(name, value)| vec![name.to_owned(), value]);
    format!("{}\n{}", terminal::table(&totals, 1), terminal::table(&rows, 1))
}
