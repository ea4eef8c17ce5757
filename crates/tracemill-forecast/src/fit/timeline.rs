//! Turns a run's records into equations: each measured interval, beside the work that its worker did in it.
//!
//! Between a request's first and last token its worker takes one step for each further token, and also computes the
//! prefills that fall into that time. A request that finds no prefill ahead of it waits only for its own.

use tracemill_sim::engine::attended_pairs;

use super::records::Record;
use super::regression::{Equation, Interval};
use super::speed::{PerSpeed, Speed};
use crate::Deployment;

const SHORTEST_PREFILL_SECONDS: f64 = 1e-4;
/// A longer run gives equations for an even sample of its requests. All of them count as work.
const MAX_SAMPLE: usize = 50_000;

/// A sum of levels that each hold for a while.
struct Levels {
    /// Each time at which the sum changes, its integral until then, and its new value.
    changes: Vec<(f64, f64, f64)>,
}

impl Levels {
    /// From each level's start, end and height.
    fn new(levels: impl Iterator<Item = (f64, f64, f64)>) -> Self {
        let mut steps: Vec<_> = levels.flat_map(|(from, to, level)| [(from, level), (to, -level)]).collect();
        steps.sort_by(|a, b| a.0.total_cmp(&b.0));
        let changes = steps.into_iter().scan((0.0, 0.0, 0.0), |last, (at, by)| {
            *last = (at, last.1 + last.2 * (at - last.0), last.2 + by);
            Some(*last)
        });
        Self { changes: changes.collect() }
    }

    /// The integral until a time, and the sum then.
    fn at(&self, time: f64) -> (f64, f64) {
        let before = self.changes[..self.changes.partition_point(|change| change.0 <= time)].last();
        before.map_or((0.0, 0.0), |&(at, integral, sum)| (integral + sum * (time - at), sum))
    }

    fn integral(&self, from: f64, to: f64) -> f64 {
        (self.at(to).0 - self.at(from).0).max(0.0)
    }
}

/// The prompt tokens that a request had computed, and their attended pairs. Both are 0 if that is not known.
fn prefill(record: &Record) -> (f64, f64) {
    let Some(cached_tokens) = record.cached_tokens else { return (0.0, 0.0) };
    let tokens = (record.prompt_tokens - cached_tokens).max(1.0);
    (tokens, attended_pairs(cached_tokens, tokens))
}

/// The most requests that were between their first and last token at once.
pub(super) fn peak_batch(records: &[Record]) -> f64 {
    decoding(records, |_| 1.0).changes.iter().map(|change| change.2).fold(0.0, f64::max)
}

fn decoding(records: &[Record], level: fn(&Record) -> f64) -> Levels {
    let decoding = records.iter().filter(|record| record.end > record.first_token);
    Levels::new(decoding.map(|record| (record.first_token, record.end, level(record))))
}

/// `costs` say how long before its first token each prefill began. Records do not say which worker served a request,
/// so each worker is taken to have an equal share of the other requests.
pub(super) fn equations(records: &[Record], deployment: &Deployment, costs: &PerSpeed) -> Vec<Equation> {
    let (workers, chunk) = (f64::from(deployment.workers), f64::from(deployment.engine.prefill_chunk_tokens));
    let chunks = |tokens: f64| (tokens / chunk).ceil().max(1.0);
    let cost = |speed: Speed| costs[speed as usize];
    let computing = |amount: fn((f64, f64)) -> f64| {
        Levels::new(records.iter().map(|record| {
            let (tokens, pairs) = prefill(record);
            let seconds =
                tokens * cost(Speed::Prefill) + pairs * cost(Speed::Attention) + chunks(tokens) * cost(Speed::Step);
            let from =
                (record.first_token - seconds).max(record.start).min(record.first_token - SHORTEST_PREFILL_SECONDS);
            (from, record.first_token, amount((tokens, pairs)) / (record.first_token - from))
        }))
    };
    let (computed_tokens, computed_pairs) = (computing(|work| work.0), computing(|work| work.1));
    let (batch, context) = (decoding(records, |_| 1.0), decoding(records, |record| record.prompt_tokens));
    let awaited = Levels::new(records.iter().map(|record| (record.start, record.first_token, 1.0)));
    let peak_batch = peak_batch(records).max(1.0);

    let decode = |record: &Record| {
        let (from, to, steps) = (record.first_token, record.end, record.output_tokens - 1.0);
        let on_worker = |levels: &Levels, own: f64| own + (levels.integral(from, to) / (to - from) - own) / workers;
        let work = Speed::ALL.map(|speed| match speed {
            Speed::Step => steps,
            Speed::Decode => steps * on_worker(&batch, 1.0),
            Speed::Context => steps * on_worker(&context, record.prompt_tokens),
            Speed::Prefill => computed_tokens.integral(from, to) / workers,
            Speed::Attention => computed_pairs.integral(from, to) / workers,
            Speed::Request | Speed::Tokenize => 0.0,
        });
        (steps > 0.0).then_some(Equation { interval: Interval::Decode, work, seconds: to - from })
    };
    let first_token = |record: &Record| {
        let (from, to, (tokens, pairs)) = (record.start, record.first_token, prefill(record));
        let (ahead, decoding) = (awaited.at(from).1 - 1.0, batch.at(from).1);
        // On a busy worker, half a step passes before the request can join.
        let steps = chunks(tokens) + 0.5 * (decoding / workers).min(1.0);
        let work = Speed::ALL.map(|speed| match speed {
            Speed::Step => steps,
            Speed::Decode => steps * decoding / workers,
            Speed::Context => steps * context.at(from).1 / workers,
            Speed::Prefill => tokens,
            Speed::Attention => pairs,
            Speed::Request => 1.0,
            Speed::Tokenize => record.prompt_tokens,
        });
        // A batch that is as large as it ever gets may have no place.
        let is_unhindered = ahead < workers / 2.0 && decoding < peak_batch;
        (is_unhindered && record.cached_tokens.is_some()).then_some(Equation {
            interval: Interval::FirstToken,
            work,
            seconds: to - from,
        })
    };
    let sample = records.iter().step_by(records.len().div_ceil(MAX_SAMPLE).max(1));
    let all = sample.flat_map(|record| [decode(record), first_token(record)]).flatten();
    all.filter(|equation| equation.seconds > 0.0 && equation.work.iter().all(|work| work.is_finite())).collect()
}
