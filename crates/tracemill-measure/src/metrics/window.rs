//! The metrics that a phase and a time slice both have: distributions, totals, counts and rates.

use rayon::prelude::*;

use super::name::{Metric, Metrics, Name, name};
use super::per_request::{ERROR_ISL, REQUEST_METRICS, RequestMetric, goodput_test, usage_differences};
use crate::figures::{Figures, Stat};
use crate::sample::{Sample, seconds};
use crate::stats::sorted;

pub(crate) const OVERFLOWS: Name = name("context_overflow_count", "Context Overflow Count", "requests");
pub(crate) const SKIPPED_OVERFLOWS: Name =
    name("skipped_context_overflow_count", "Skipped Context Overflow Count", "requests");
/// The difference between the two token counts, in percent, above which a request is a discrepancy.
const USAGE_TOLERANCE_PERCENT: f64 = 10.0;

/// The metrics of the requests that belong to a window of the given length.
pub(crate) fn window_metrics(samples: &[Sample], window_ns: u64, goodput: &[(String, f64)]) -> Metrics {
    let successes = || samples.iter().filter(|sample| sample.succeeded);
    let succeeded = successes().count() as u64;
    let failed = samples.len() as u64 - succeeded;
    let mut metrics = Metrics::default();
    let groups: Vec<_> = REQUEST_METRICS.par_iter().map(|metric| distribution(metric, samples, failed)).collect();
    metrics.add(groups.into_iter().flatten().flatten());
    metrics.add([name("request_count", "Request Count", "requests").scalar(succeeded as f64)]);
    metrics.add(success_metrics(successes()).into_iter().flatten());
    if failed > 0 {
        metrics.add(error_metrics(samples, failed));
    }
    let per_second = |amount: f64| (window_ns > 0).then(|| amount / seconds(window_ns));
    metrics.add(derived_metrics(&metrics, per_second));
    if !goodput.is_empty() && !samples.is_empty() {
        let is_good = goodput_test(goodput);
        let good = successes().filter(|sample| is_good(sample)).count() as f64;
        metrics.add([
            name("good_request_count", "Good Request Count", "requests").scalar(good),
            name("good_request_fraction", "GoodRequestFraction", "ratio").scalar(good / samples.len() as f64),
        ]);
        metrics.add(per_second(good).map(|rate| name("goodput", "Goodput", "requests/sec").scalar(rate)));
    }
    metrics
}

/// A metric over the successes, with its total and its error-adjusted form where it has them.
fn distribution(metric: &RequestMetric, samples: &[Sample], failed: u64) -> [Option<Metric>; 3] {
    let values = sorted(samples.iter().filter(|sample| sample.succeeded).filter_map(metric.value));
    let figures = Figures::of_sorted(&values);
    let adjusted = metric.adjusted.filter(|_| failed > 0);
    [
        figures.map(|figures| metric.name.with(figures)),
        metric.total.and_then(|total| Some(total.scalar(figures?.get(Stat::Sum)?))),
        adjusted.and_then(|adjusted| Some(adjusted.with(Figures::adjusted_for_errors(&values, failed)?))),
    ]
}

fn success_metrics<'a>(successes: impl Iterator<Item = &'a Sample> + Clone) -> [Option<Metric>; 3] {
    let first_start_ns = successes.clone().map(|sample| sample.start_ns).min();
    let last_chunk_ns = successes.clone().map(|sample| sample.start_ns + sample.latency_ns).max();
    let duration = first_start_ns.zip(last_chunk_ns).map(|(first, last)| seconds(last - first));
    // Absent where no request could be judged.
    let count = |judge: fn(&Sample) -> Option<bool>| {
        successes.clone().filter_map(judge).map(f64::from).reduce(|count, one| count + one)
    };
    let discrepancies = count(|sample| {
        let greatest = usage_differences(sample).into_iter().flatten().reduce(f64::max)?;
        Some(greatest > USAGE_TOLERANCE_PERCENT)
    });
    [
        (name("benchmark_duration", "Benchmark Duration", "sec"), duration),
        (name("osl_mismatch_count", "OSL Mismatch Count", "requests"), count(Sample::misses_output_limit)),
        (name("usage_discrepancy_count", "Usage Discrepancy Count", "requests"), discrepancies),
    ]
    .map(|(name, value)| Some(name.scalar(value?)))
}

fn error_metrics(samples: &[Sample], failed: u64) -> Vec<Metric> {
    let (failed, completed) = (failed as f64, samples.len() as f64);
    let mut metrics = vec![
        name("error_request_count", "Error Request Count", "requests").scalar(failed),
        name("completed_request_count", "Completed Requests (Success + Error)", "requests").scalar(completed),
        name("request_error_rate", "Request Error Rate", "%").scalar(100.0 * failed / completed),
        // An overflow is never among the errors.
        OVERFLOWS.scalar(0.0),
    ];
    let failures = samples.iter().filter(|sample| !sample.succeeded);
    let lengths = sorted(failures.filter_map(|sample| sample.input_tokens.float()));
    if let Some(figures) = Figures::of_sorted(&lengths) {
        let total = name("total_error_isl", "Total Error Input Sequence Length", "tokens");
        metrics.extend([ERROR_ISL.with(figures), total.scalar(lengths.iter().sum())]);
    }
    metrics
}

fn derived_metrics(metrics: &Metrics, per_second: impl Fn(f64) -> Option<f64>) -> Vec<Metric> {
    let value = |tag: &str| metrics.get(tag, Stat::Avg);
    let (input, output) = (value("total_isl"), value("total_osl"));
    let total = input.zip(output).map(|(input, output)| input + output);
    let prompt = value("total_usage_prompt_tokens").filter(|&tokens| tokens > 0.0);
    let cached = value("total_usage_prompt_cache_read_tokens").zip(prompt).map(|(read, all)| 100.0 * read / all);
    let rates = [
        (name("request_throughput", "Request Throughput", "requests/sec"), value("request_count")),
        (name("input_token_throughput", "Input Token Throughput", "tokens/sec"), input),
        (name("output_token_throughput", "Output Token Throughput", "tokens/sec"), output),
        (name("total_token_throughput", "Total Token Throughput", "tokens/sec"), total),
    ];
    let rates = rates.into_iter().map(|(name, amount)| (name, amount.and_then(&per_second)));
    let share = (name("overall_usage_prompt_cache_read_pct", "Overall Usage Prompt Cache Read %", "%"), cached);
    rates.chain([share]).filter_map(|(name, value)| Some(name.scalar(value?))).collect()
}
