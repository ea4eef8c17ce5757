//! The shape of a corpus in a few figures.

use serde::Serialize;

use crate::{StreamKind, Trace, Turn};

/// Percentiles here are values that occur, taken at the nearest rank.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Spread {
    pub mean: f64,
    pub min: f64,
    pub p10: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Spread {
    fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)? as f64;
        let [min, p10, p50, p90, p99, max] =
            [0.0, 0.1, 0.5, 0.9, 0.99, 1.0].map(|p| values[(last * p).round() as usize]);
        Some(Self { mean: values.iter().sum::<f64>() / (last + 1.0), min, p10, p50, p90, p99, max })
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Shape {
    pub traces: usize,
    pub streams: usize,
    pub subagent_streams: usize,
    pub flat_worker_streams: usize,
    pub requests: usize,
    /// Turns that keep less than half of the blocks of the turn before.
    pub compactions: usize,
    /// The share of all blocks that a cache without limit would already hold. Absent without hash ids.
    pub reused_block_fraction: Option<f64>,
    pub requests_per_trace: Option<Spread>,
    pub input_tokens: Option<Spread>,
    pub output_tokens: Option<Spread>,
    /// The pause between the end of a turn and the start of the stream's next.
    pub think_seconds: Option<Spread>,
    pub peak_context: Option<Spread>,
    pub trace_seconds: Option<Spread>,
}

pub fn shape(traces: &[Trace]) -> Shape {
    let streams = || traces.iter().flat_map(|trace| &trace.streams);
    let turns = || traces.iter().flat_map(Trace::turns);
    let pairs = || streams().flat_map(|stream| stream.turns.windows(2));
    let sum = |value: fn(&Turn) -> u32| turns().map(|turn| f64::from(value(turn))).sum::<f64>();
    let blocks = sum(|turn| turn.ids.len());
    Shape {
        traces: traces.len(),
        streams: streams().count(),
        subagent_streams: streams().filter(|stream| stream.kind == StreamKind::Subagent).count(),
        flat_worker_streams: streams().filter(|stream| stream.kind == StreamKind::FlatWorker).count(),
        requests: turns().count(),
        compactions: pairs().filter(|pair| pair[0].ids.common_prefix(&pair[1].ids) < pair[0].ids.len() / 2).count(),
        reused_block_fraction: (blocks > 0.0).then(|| sum(|turn| turn.hit_blocks) / blocks),
        requests_per_trace: Spread::of(traces.iter().map(|trace| trace.turns().count() as f64)),
        input_tokens: Spread::of(turns().map(|turn| f64::from(turn.recorded_tokens))),
        output_tokens: Spread::of(turns().map(|turn| f64::from(turn.max_tokens))),
        think_seconds: Spread::of(pairs().map(|pair| pair[1].delay_ms / 1000.0)),
        peak_context: Spread::of(traces.iter().map(|trace| f64::from(trace.peak_context))),
        trace_seconds: Spread::of(traces.iter().map(Trace::span_ms).map(|(first, last)| (last - first) / 1000.0)),
    }
}
