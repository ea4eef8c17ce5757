//! From the tally of a run to its report and its files.

use std::io;
use std::path::Path;

use serde_json::Value;

use crate::audit::{self, CacheAudit, ClientLag, Coverage, Intervals, TokenAudit, Validity, Window};
use crate::curves::{Timeline, curve_metrics};
use crate::export;
use crate::figures::{Figures, Stat};
use crate::metrics::{CHUNK_GAPS, Metrics, Name, name, window_metrics};
use crate::report::Report;
use crate::run::{Conclusion, RunInfo, Stop, Warning};
use crate::sample::{Sample, milliseconds};
use crate::stats::sorted;
use crate::tally::{PhaseTally, Tally};

/// Each thread sorts a column of its own, so their number bounds the peak of memory.
const MAX_THREADS: usize = 4;
const SEND_LATENESS: Name = name("credit_to_start_latency", "Credit-to-Start Latency", "ms");

/// Writes every file but the records. One that cannot be written does not keep the others from being tried.
pub(crate) fn conclude(tally: Tally, dir: &Path) -> io::Result<Report> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other)?;
    pool.install(|| conclude_in_pool(tally, dir))
}

/// Adds doubts that arose after the summaries were written, and writes those again.
pub fn amend(report: &mut Report, mut warnings: Vec<Warning>) -> io::Result<()> {
    warnings.retain(|warning| !report.warnings.contains(warning));
    if warnings.is_empty() {
        return Ok(());
    }
    report.warnings.extend(warnings);
    export::write_summaries(report)
}

fn conclude_in_pool(tally: Tally, dir: &Path) -> io::Result<Report> {
    let Tally { header, mut warmup, mut profiling, warnings, conclusion, latest_ns, .. } = tally;
    let crashed = Conclusion { end_ns: latest_ns, stop: Stop::Crashed, branch_stats: Value::Null };
    let Conclusion { end_ns, stop, branch_stats } = conclusion.unwrap_or(crashed);
    let info = &header.info;
    let warmup_ns = warmup.start_ns.map(|start_ns| (start_ns, profiling.start_ns.unwrap_or(end_ns).max(start_ns)));
    let profiling_ns = profiling.start_ns.map(|start_ns| (start_ns, end_ns.max(start_ns)));

    let warmup_samples = take_sorted_samples(&mut warmup);
    let (warmup_metrics, _) = summarise(&warmup_samples, &mut warmup, warmup_ns, info);
    let samples = take_sorted_samples(&mut profiling);
    let bounds_ns = profiling_ns.unwrap_or_default();
    let ((metrics, timeline), intervals) =
        rayon::join(|| summarise(&samples, &mut profiling, profiling_ns, info), || Intervals::of(&samples, bounds_ns));

    let coverage = Coverage::of(&samples, bounds_ns.0, info, &stop, profiling.counts().sent);
    let client = ClientLag {
        send_lateness_ms: metrics.figures(SEND_LATENESS.tag).copied(),
        read_lag_ms: profiling.timing_errors.figures(),
    };
    let client_warning = client.warning(metrics.figures("time_to_first_token"));
    let mut report = Report {
        info: info.clone(),
        dir: dir.to_owned(),
        warmup_ns,
        profiling_ns,
        requests: profiling.counts(),
        warmup_requests: warmup.counts(),
        errors: if profiling_ns.is_some() { &profiling } else { &warmup }.errors.most_frequent_first(),
        validity: Validity::of(info, &stop, profiling.counts(), coverage.as_ref()),
        window: Window::of(&samples, bounds_ns, info.duration_seconds),
        client_bound: client_warning.is_some(),
        cache: CacheAudit::of(&profiling.prompts),
        tokens: TokenAudit::of(&samples, &profiling.prompts),
        chunk_grid_ms: timeline.grid_ns().map(milliseconds),
        warnings: client_warning.into_iter().collect(),
        producer: header.producer.clone(),
        utc_offset_seconds: header.utc_offset_seconds,
        branch_stats,
        stop,
        metrics,
        warmup_metrics,
        intervals,
        coverage,
        client,
    };
    add_warnings(&mut report, warnings);

    let summaries = export::write_summaries(&report);
    let slices =
        profiling.slice_gaps.map_or(Ok(()), |gaps| export::write_timeslices(&report, &samples, &timeline, gaps));
    summaries.and(slices).map(|()| report)
}

fn take_sorted_samples(phase: &mut PhaseTally) -> Vec<Sample> {
    let mut samples = std::mem::take(&mut phase.samples);
    samples.sort_unstable_by_key(|sample| sample.start_ns);
    samples
}

fn summarise<'a>(
    samples: &'a [Sample],
    phase: &mut PhaseTally,
    bounds_ns: Option<(u64, u64)>,
    info: &RunInfo,
) -> (Metrics, Timeline<'a>) {
    let timeline = Timeline::new(samples, std::mem::take(&mut phase.chunk_curves));
    let (start_ns, end_ns) = bounds_ns.unwrap_or_default();
    let (curves, mut metrics) = rayon::join(
        || (!samples.is_empty()).then(|| curve_metrics(&timeline.cursor(start_ns), end_ns)),
        || window_metrics(samples, end_ns - start_ns, &info.goodput),
    );
    metrics.add(curves.into_iter().flatten());
    metrics.add(phase.gaps.figures().map(|figures| CHUNK_GAPS.with(figures)));
    let mut add_queueing = |name: Name, duration_ns: fn(&Sample) -> u64| {
        let figures = Figures::of_sorted(&sorted(samples.iter().map(duration_ns).map(milliseconds)));
        metrics.add(figures.map(|figures| name.with(figures)));
    };
    add_queueing(SEND_LATENESS, |sample| sample.lateness_ns);
    add_queueing(name("effective_latency", "Effective Latency (CO-aware)", "ms"), |s| s.lateness_ns + s.span_ns);
    let (hits, blocks) = (phase.prompts.hit_blocks as f64, phase.prompts.total_blocks as f64);
    if blocks > 0.0 {
        let figures = Figures::of([(Stat::Avg, 100.0 * hits / blocks), (Stat::Count, blocks), (Stat::Sum, hits)]);
        metrics.add([name("theoretical_prefix_cache_hit", "Theoretical Prefix Cache Hit", "%").with(figures)]);
    }
    (metrics, timeline)
}

/// Adds the doubts that follow from the figures, and then those that were raised during the run.
fn add_warnings(report: &mut Report, raised: Vec<Warning>) {
    let Report { warnings, metrics, tokens, .. } = report;
    warnings.extend(report.coverage.as_ref().and_then(Coverage::warning));
    warnings.extend(tokens.count_warnings());
    // The simulated engine can be told to take no time.
    warnings.extend(tokens.not_streamed.clone().filter(|_| !report.info.simulated));
    // A server that reports no usage at all has a warning of its own.
    warnings.extend(report.cache.warning().filter(|_| tokens.requests_without_usage < report.requests.succeeded));
    // After those that nothing else in the closing summary would show.
    warnings.extend(audit::failed_requests(report.requests, report.stop == Stop::Completed));
    warnings.extend(report.window.warning(metrics.get("output_token_throughput", Stat::Avg)));
    warnings.extend(tokens.first_chunk_warning(metrics.get("inter_token_latency", Stat::P50)));
    warnings.extend(audit::warmup_failures(report.warmup_requests).filter(|_| report.profiling_ns.is_some()));
    // Where both have one code, the whole run knows better than a probe before it.
    let derived = warnings.len();
    for warning in raised {
        if warnings[..derived].iter().all(|known| known.code != warning.code) {
            warnings.push(warning);
        }
    }
}
