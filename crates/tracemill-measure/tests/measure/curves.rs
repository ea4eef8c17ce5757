//! The time-weighted metrics, by hand and against a plain version that asks every request at every step.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tracemill_measure::Stat::{self, *};

use crate::support::*;

#[test]
fn curves_weigh_each_value_by_how_long_it_holds() {
    // A prefill of 100 ms, gaps of 100 and 200 ms with 10 tokens each, and a second request in the longer gap.
    let run = run(vec![call(0.0, &[100.0, 200.0, 400.0]).output(21), call(300.0, &[350.0])], 1000.0);
    for (tag, stat, value) in [
        ("effective_concurrency", Avg, 0.45),
        ("effective_concurrency", P50, 0.0),
        ("effective_concurrency", P95, 1.0),
        ("effective_concurrency", P99, 2.0),
        ("effective_concurrency", Std, (0.55_f64 - 0.45 * 0.45).sqrt()),
        ("effective_prefill_concurrency", Avg, 0.15),
        ("effective_decode_concurrency", Avg, 0.3),
        ("effective_prefill_throughput", Avg, 2000.0),
        ("effective_decode_throughput", Avg, 20.0),
        ("effective_decode_throughput", P90, 50.0),
        ("effective_total_throughput", Avg, 2020.0),
        ("effective_total_throughput", Max, 20_000.0 + 20.0 / 0.3),
        ("tokens_in_flight", Max, 2011.0),
        ("tokens_in_flight", Avg, 100.0 + 100.1 + 202.2 + 50.0),
        ("active_prefill_throughput", Min, 10_000.0),
        ("active_decode_throughput_per_user", Avg, 20.0 / 0.3),
        ("active_total_throughput", Avg, 2020.0 / 0.4),
    ] {
        run.expect(tag, stat, value);
    }
}

/// Requests of up to `max_chunks` chunks, some of which arrive together, with a tail after the last.
pub(crate) fn random_calls(seed: u64, count: usize, within_ms: f64, max_chunks: usize) -> Vec<Call> {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let random_call = |_| {
        let start = rng.random_range(0.0..within_ms);
        let mut chunks = vec![start + rng.random_range(1.0..300.0)];
        for index in 0..rng.random_range(0..max_chunks) {
            chunks.push(chunks[index] + if rng.random_ratio(1, 10) { 0.0 } else { rng.random_range(5.0..40.0) });
        }
        let (tail_ns, prompt) = (rng.random_range(0..5_000_000), rng.random_range(1..200_000));
        let call = call(start, &chunks).output(chunks.len() as u32 * rng.random_range(1..4));
        call.usage(|usage| usage.prompt = Some(prompt)).with(|_, e| {
            e.end_ns += tail_ns;
            e.last_event_ns = Some(e.end_ns);
        })
    };
    (0..count).map(random_call).collect()
}

/// What one request adds at a moment: open, prefilling, decoding, the three rates, and tokens.
fn contribution(call: &Call, at_ns: u64) -> [f64; 7] {
    let exchange = call.exchange.as_ref().expect("it ended");
    let (chunks, usage) = (&exchange.chunks_ns, exchange.usage.unwrap_or_default());
    let (input, later) = (f64::from(usage.prompt.unwrap_or(0)), f64::from(usage.completion.unwrap_or(1) - 1));
    let rate = |tokens: f64, from_ns: u64, to_ns: u64| tokens * 1e9 / (to_ns - from_ns) as f64;
    if !(exchange.start_ns..exchange.end_ns).contains(&at_ns) {
        return [0.0; 7];
    }
    let arrived = chunks.partition_point(|&chunk_ns| chunk_ns <= at_ns);
    if arrived == 0 {
        let prefill = rate(input, exchange.start_ns, chunks[0]);
        return [1.0, 1.0, 0.0, prefill, 0.0, prefill, input];
    }
    let gaps = chunks.windows(2).filter(|pair| pair[1] > pair[0]).count() as f64;
    let decode = chunks.get(arrived).map_or(0.0, |&next_ns| rate(later / gaps, chunks[arrived - 1], next_ns));
    let generated =
        if chunks.len() == 1 { 0.0 } else { 1.0 + later * (arrived - 1) as f64 / (chunks.len() - 1) as f64 };
    [1.0, 0.0, 1.0, 0.0, decode, rate(later, chunks[0], exchange.end_ns), input + generated]
}

/// The statistics of every curve between two moments. The calls must be successes.
pub(crate) fn plain_curves(calls: &[Call], from_ns: u64, to_ns: u64) -> Vec<(&'static str, Stat, f64)> {
    let exchanges = calls.iter().flat_map(|call| &call.exchange);
    let mut times: Vec<u64> = exchanges.flat_map(|e| [&e.chunks_ns[..], &[e.start_ns, e.end_ns]].concat()).collect();
    times.retain(|at_ns| (from_ns..to_ns).contains(at_ns));
    times.extend([from_ns, to_ns]);
    times.sort_unstable();
    times.dedup();
    let mut curves: std::collections::BTreeMap<&str, Vec<(f64, u64)>> = Default::default();
    for pair in times.windows(2) {
        let add = |sums: [f64; 7], parts: [f64; 7]| std::array::from_fn(|index| sums[index] + parts[index]);
        let sums = calls.iter().map(|call| contribution(call, pair[0])).fold([0.0; 7], add);
        let [open, prefilling, decoding, prefill, decode, total, tokens] = sums;
        for (tag, value, counts) in [
            ("effective_concurrency", open, true),
            ("effective_prefill_concurrency", prefilling, true),
            ("effective_decode_concurrency", decoding, true),
            ("effective_prefill_throughput", prefill, true),
            ("effective_decode_throughput", decode, true),
            ("effective_total_throughput", total, true),
            ("effective_prefill_throughput_per_user", prefill / prefilling.max(1.0), true),
            ("effective_decode_throughput_per_user", decode / decoding.max(1.0), true),
            ("tokens_in_flight", tokens, true),
            ("active_prefill_throughput", prefill, prefilling > 0.0),
            ("active_decode_throughput", decode, decoding > 0.0),
            ("active_total_throughput", total, open > 0.0),
            ("active_prefill_throughput_per_user", prefill / prefilling, prefilling > 0.0),
            ("active_decode_throughput_per_user", decode / decoding, decoding > 0.0),
        ] {
            curves.entry(tag).or_default().extend(counts.then_some((value, pair[1] - pair[0])));
        }
    }
    let labelled = |(tag, steps)| plain_statistics(steps).map(|(stat, value)| (tag, stat, value));
    curves.into_iter().flat_map(labelled).collect()
}

fn plain_statistics(mut steps: Vec<(f64, u64)>) -> [(Stat, f64); 8] {
    steps.sort_by(|a, b| a.0.total_cmp(&b.0));
    let total_ns: u64 = steps.iter().map(|step| step.1).sum();
    let mean_of = |f: &dyn Fn(f64) -> f64| steps.iter().map(|&(v, ns)| f(v) * ns as f64 / total_ns as f64).sum::<f64>();
    let reaching = |percent: u64| {
        let mut so_far_ns = 0;
        let step = steps.iter().find(|step| {
            so_far_ns += step.1;
            so_far_ns * 100 >= total_ns * percent
        });
        step.map_or(0.0, |step| step.0)
    };
    let mean = mean_of(&|value| value);
    let [min, p50, p90, p95, p99, max] = [0, 50, 90, 95, 99, 100].map(reaching);
    let std = mean_of(&|value| (value - mean).powi(2)).sqrt();
    [(Avg, mean), (Std, std), (Min, min), (P50, p50), (P90, p90), (P95, p95), (P99, p99), (Max, max)]
}

#[test]
fn curves_equal_the_plain_version() {
    for seed in 0..20 {
        let calls = random_calls(seed, 1 + seed as usize * 3, 3000.0, 12);
        let run = run(calls.clone(), 3200.0);
        assert_eq!(run.report.chunk_grid_ms, None);
        for (tag, stat, value) in plain_curves(&calls, T0, at(3200.0)) {
            run.expect(tag, stat, value);
        }
    }
}

/// The run repeats one pattern, which gives it the statistics of the pattern and too many chunks to keep.
fn repeated_pattern(repeats: u64, period_ms: f64) -> (Run, Vec<(&'static str, Stat, f64)>) {
    let pattern = random_calls(7, 40, 3000.0, 120);
    let shifted = |(repeat, call): (u64, &Call)| {
        let shift_ns = repeat * (at(period_ms) - T0);
        call.clone().with(|request, e| {
            (request.issued_ns, e.start_ns, e.end_ns) =
                (e.start_ns + shift_ns, e.start_ns + shift_ns, e.end_ns + shift_ns);
            e.last_event_ns = Some(e.end_ns);
            e.chunks_ns.iter_mut().for_each(|chunk_ns| *chunk_ns += shift_ns);
        })
    };
    let calls = (0..repeats).flat_map(|repeat| pattern.iter().map(move |call| (repeat, call))).map(shifted).collect();
    let info = tracemill_measure::RunInfo { slice_seconds: None, ..info() };
    let run = run_as(info, calls, conclusion(period_ms * repeats as f64, tracemill_measure::Stop::Completed));
    (run, plain_curves(&pattern, T0, at(period_ms)))
}

#[test]
fn the_grid_of_a_large_run_stays_within_one_percent() {
    let (run, expected) = repeated_pattern(70, 6000.37);
    assert_eq!(run.report.chunk_grid_ms, Some(1.0));
    for (tag, stat, value) in expected {
        let tolerance = match (tag.contains("decode_throughput") || tag == "tokens_in_flight", stat) {
            (false, _) => 1e-6,
            (true, Avg) if tag == "effective_decode_throughput" || tag == "tokens_in_flight" => 1e-6,
            // The grid lowers the peaks.
            (true, Min | Max | Std) => continue,
            (true, _) => 0.01,
        };
        let found = run.report.metrics.get(tag, stat).unwrap();
        assert!(is_near(found, value, tolerance), "{tag} {stat:?}: {found} for {value}");
    }
}
