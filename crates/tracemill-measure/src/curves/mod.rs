//! Time-weighted metrics: step functions to which every request contributes.

mod chunks;
mod fixed;
mod sweep;
mod weighted;

pub(crate) use chunks::ChunkCurves;
use sweep::Levels;
pub(crate) use sweep::{Cursor, Timeline};

use crate::metrics::{Metric, Name, name};

/// A window with fewer steps, such as a time slice, is walked once and kept for all passes.
const MAX_KEPT_SEGMENTS: usize = 1 << 14;

const NAMES: [Name; 14] = [
    name("effective_concurrency", "Effective Concurrency", "requests"),
    name("effective_prefill_concurrency", "Effective Prefill Concurrency", "requests"),
    name("effective_decode_concurrency", "Effective Decode Concurrency", "requests"),
    name("effective_prefill_throughput", "Effective Prefill Throughput", "tokens/sec"),
    name("effective_decode_throughput", "Effective Decode Throughput", "tokens/sec"),
    name("effective_total_throughput", "Effective Total Throughput", "tokens/sec"),
    name("effective_prefill_throughput_per_user", "Effective Prefill Throughput Per User", "tokens/sec/user"),
    name("effective_decode_throughput_per_user", "Effective Decode Throughput Per User", "tokens/sec/user"),
    name("tokens_in_flight", "Tokens In Flight", "tokens"),
    name("active_prefill_throughput", "Active Prefill Throughput", "tokens/sec"),
    name("active_decode_throughput", "Active Decode Throughput", "tokens/sec"),
    name("active_total_throughput", "Active Total Throughput", "tokens/sec"),
    name("active_prefill_throughput_per_user", "Active Prefill Throughput Per User", "tokens/sec/user"),
    name("active_decode_throughput_per_user", "Active Decode Throughput Per User", "tokens/sec/user"),
];

/// The value of each curve, in the order of `NAMES`. A moment that does not count for a curve has none.
fn values(levels: &Levels) -> [Option<f64>; NAMES.len()] {
    let (open, prefilling, decoding) = (levels.open as f64, levels.prefilling as f64, levels.decoding as f64);
    let (prefill, decode) = (levels.prefill_rate.float(), levels.chunk_rate.float());
    let total = (levels.prefill_rate + levels.even_decode_rate).float();
    let prefill_per_user = (prefilling > 0.0).then(|| prefill / prefilling);
    let decode_per_user = (decoding > 0.0).then(|| decode / decoding);
    [
        Some(open),
        Some(prefilling),
        Some(decoding),
        Some(prefill),
        Some(decode),
        Some(total),
        prefill_per_user.or(Some(0.0)),
        decode_per_user.or(Some(0.0)),
        Some(levels.tokens.float()),
        (prefilling > 0.0).then_some(prefill),
        (decoding > 0.0).then_some(decode),
        (open > 0.0).then_some(total),
        prefill_per_user,
        decode_per_user,
    ]
}

/// The statistics of all curves from the cursor to `end_ns`.
pub(crate) fn curve_metrics(cursor: &Cursor, end_ns: u64) -> impl Iterator<Item = Metric> + use<> {
    let with_values = |(held_ns, levels): (u64, Levels)| (held_ns, values(&levels));
    let kept: Vec<_> = cursor.segments(end_ns).take(MAX_KEPT_SEGMENTS).collect();
    let figures = match kept.len() < MAX_KEPT_SEGMENTS {
        true => weighted::statistics(|| kept.iter().copied().map(with_values)),
        false => weighted::statistics(|| cursor.segments(end_ns).map(with_values)),
    };
    NAMES.into_iter().zip(figures).map(|(name, figures)| name.with(figures))
}
