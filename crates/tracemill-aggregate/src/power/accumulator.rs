//! Checks a whole power log against AMD's energy counters, read before and after it. It never affects validity.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::measurement::{Sample, gpu_order, trapezoid};
use super::table::Table;

const TOLERANCE: f64 = 0.05;
const ENERGY_COLUMN: &str = "total_energy_consumption";

/// Each GPU's energy from its first sample to its last.
#[derive(Default)]
pub(super) struct Streams(BTreeMap<String, Stream>);

struct Stream {
    first_time: f64,
    last: Sample,
    joules: f64,
}

impl Streams {
    pub(super) fn add(&mut self, gpu: &str, sample: Sample) {
        let stream = self.0.entry(gpu.to_owned()).or_insert(Stream { first_time: sample.0, last: sample, joules: 0.0 });
        stream.joules += trapezoid(stream.last, sample);
        stream.last = sample;
    }
}

/// Null where the counters were not read.
pub(super) fn check(log: &Path, streams: &Streams) -> Value {
    let stem = log.file_stem().unwrap_or_default().to_string_lossy();
    let [start, end] = ["start", "end"].map(|edge| {
        let path = log.with_file_name(format!("{stem}_energy_{edge}.csv"));
        path.exists().then(|| read_counters(&path))
    });
    let reason = match (start, end) {
        (None, None) => return Value::Null,
        (Some(Some(start)), Some(Some(end))) => return compare(&start, &end, streams),
        (None, _) => "missing_start_snapshot",
        (_, None) => "missing_end_snapshot",
        (Some(None), _) => "unparseable_start_snapshot",
        (_, Some(None)) => "unparseable_end_snapshot",
    };
    json!({"available": false, "reason": reason})
}

type Counters = BTreeMap<(u64, String), f64>;

fn read_counters(path: &Path) -> Option<Counters> {
    let mut table = Table::open(path, |name| name == ENERGY_COLUMN).ok()?;
    let (gpu, energy) = (table.column(|name| name == "gpu")?, table.column(|name| name == ENERGY_COLUMN)?);
    let mut counters = Counters::new();
    while let Some(row) = table.next_row().ok()? {
        counters.extend(row.get(gpu).map(|id| gpu_order(id)).zip(row.get(energy).and_then(|cell| table.number(cell))));
    }
    Some(counters).filter(|counters| !counters.is_empty())
}

fn compare(start: &Counters, end: &Counters, streams: &Streams) -> Value {
    let deltas: Vec<(&String, f64)> =
        start.iter().filter_map(|(gpu, joules)| Some((&gpu.1, end.get(gpu)? - joules))).collect();
    let mut unmatched: Vec<_> = start.keys().chain(end.keys()).collect();
    unmatched.retain(|gpu| !start.contains_key(gpu) || !end.contains_key(gpu));
    unmatched.sort();
    let negative: Vec<_> = deltas.iter().filter(|(_, delta)| *delta < 0.0).map(|(id, _)| id).collect();
    let (ids, logged): (Vec<_>, Vec<_>) = deltas.iter().filter_map(|(id, _)| streams.0.get_key_value(*id)).unzip();
    let counted: f64 = deltas.iter().map(|(_, delta)| delta).sum();
    let integrated: f64 = logged.iter().map(|stream| stream.joules).sum();
    let error = (counted > 0.0).then(|| (counted - integrated).abs() / counted);
    let first = logged.iter().map(|stream| stream.first_time).reduce(f64::min);
    let last = logged.iter().map(|stream| stream.last.0).reduce(f64::max);
    json!({
        "available": true,
        "accumulator_delta_j": counted,
        "integrated_stream_j": integrated,
        "relative_error": error,
        "within_tolerance": negative.is_empty() && error.is_some_and(|error| error <= TOLERANCE),
        "tolerance": TOLERANCE,
        "per_gpu_delta_j": deltas.iter().map(|&(id, delta)| (id.clone(), delta.into())).collect::<Map<_, _>>(),
        "integrated_gpu_ids": ids,
        "unmatched_gpus": unmatched.iter().map(|gpu| &gpu.1).collect::<Vec<_>>(),
        "negative_delta_gpus": negative,
        "stream_span_s": first.zip(last).map_or(0.0, |(first, last)| last - first),
    })
}
