//! What a fixed-length run came to.

use tracemill_measure::lengths::{multi_token_chunks, not_streamed};
use tracemill_measure::{RequestCounts, Stop, Warning, stats};
use tracemill_wire::Response;

use super::doubts::{self, Tokens};
use super::flags::Metric;
use super::outgoing::Outgoing;
use super::plan::Plan;
use super::prepare::Bench;
use super::summary::Summary;
use super::tally::{Success, Tally};

/// Upstream fails a run in which more requests than this did not succeed.
const MAX_FAILED_PERCENT: u64 = 5;
const LAG_PERCENTILES: [f64; 3] = [90.0, 99.0, 100.0];

pub(super) struct Phase {
    pub(super) tally: Tally,
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    pub(super) stop: Stop,
}

impl Phase {
    pub(super) fn add(&mut self, request: &Outgoing, plan: &Plan, response: Response) {
        self.end_ns = self.end_ns.max(response.end_ns);
        self.tally.add(request.index, plan.requests[request.index], request.ready_ns, response);
    }
}

/// It serializes as the result file.
pub struct Report {
    pub(super) bench: Bench,
    pub(super) measured: Phase,
    pub(super) warmup_requests: RequestCounts,
    /// Local time, as `YYYYMMDD-HHMMSS`.
    pub(super) date: String,
    pub(super) tokens: Tokens,
    pub(super) first_text_ms: Summary,
    pub(super) even_chunk_tpot_ms: Summary,
    pub(super) send_lateness_ms: Summary,
    pub(super) read_lag_ms: Summary,
    pub(super) is_client_bound: bool,
    /// The metrics that the flags ask for, in milliseconds.
    pub metrics: Vec<(&'static str, Summary)>,
    pub warnings: Vec<Warning>,
}

/// Per second, over the successful requests.
pub struct Rates {
    pub requests: f64,
    /// Of the requests that kept the limits of `--goodput`, if there are any limits.
    pub goodput: Option<f64>,
    pub output_tokens: f64,
    pub total_tokens: f64,
}

impl Report {
    pub(super) fn new(bench: Bench, warmup: &Phase, mut measured: Phase) -> Self {
        let settings = &bench.settings;
        let (results, is_chat) = (&settings.flags.results, settings.dialect.is_chat);
        let itl = Summary::of_durations(&mut measured.tally.gaps, &results.metric_percentiles);
        let tally = &measured.tally;
        let sorted = |value: fn(&Success) -> Option<f64>| stats::sorted(tally.successes.iter().filter_map(value));
        let summary = |value| Summary::of_sorted(&sorted(value), &results.metric_percentiles);
        let (ttft, tpot) = (summary(|each| Some(each.ttft_ms)), summary(Success::tpot_ms));
        let e2el = summary(|each| Some(each.e2el_ms));
        let (first_text_ms, even_chunk_tpot_ms) =
            (summary(|each| each.first_text_ms), summary(Success::even_chunk_tpot_ms));
        let (read_lags, first_tokens) = (sorted(|each| Some(each.read_lag_ms)), sorted(|each| Some(each.ttft_ms)));
        let latenesses = stats::sorted(tally.lateness_ms.iter().copied());
        let tokens = Tokens::of(&tally.successes);
        // Warmup sends the first prompt, so the server has that one whole.
        let repeated_tokens = tally.counts.succeeded * u64::from(bench.prompts.shared_tokens)
            + warmup.tally.counts.sent.min(1) * u64::from(bench.prompts.plan.requests[0].input_tokens);
        let client_bound = tracemill_measure::client_bound(|percentile| {
            [&read_lags, &latenesses, &first_tokens]
                .map(|values| if values.is_empty() { 0.0 } else { stats::percentile(values, percentile.into()) })
        });
        let is_client_bound = client_bound.is_some();
        let decodes = tally.successes.iter().map(|each| (each.decode_ms(), each.output_tokens));
        let warnings = (client_bound.into_iter())
            .chain(doubts::failures(tally, false))
            .chain(doubts::failures(&warmup.tally, true))
            .chain(tokens.mismatch(is_chat, bench.is_simulated))
            .chain(tokens.unplanned_hits(repeated_tokens, is_chat))
            .chain(tokens.output_warnings(settings.flags.load.ignore_eos))
            .chain(not_streamed(decodes).filter(|_| !bench.is_simulated))
            .chain(doubts::blank_first_event(&ttft, &first_text_ms))
            .chain(multi_token_chunks("TPOT", tpot.median, "tracemill.even_chunk_tpot_ms", even_chunk_tpot_ms.median))
            .chain(bench.warnings.iter().cloned())
            .collect();

        let all = [(Metric::Ttft, ttft), (Metric::Tpot, tpot), (Metric::Itl, itl), (Metric::E2el, e2el)];
        let asked = all.into_iter().filter(|(metric, _)| results.percentile_metrics.contains(metric));
        Self {
            metrics: asked.map(|(metric, summary)| (metric.name(), summary)).collect(),
            warmup_requests: warmup.tally.counts,
            date: jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S").to_string(),
            send_lateness_ms: Summary::of_sorted(&latenesses, &LAG_PERCENTILES),
            read_lag_ms: Summary::of_sorted(&read_lags, &LAG_PERCENTILES),
            tokens,
            first_text_ms,
            even_chunk_tpot_ms,
            is_client_bound,
            warnings,
            bench,
            measured,
        }
    }

    pub fn requests(&self) -> RequestCounts {
        self.measured.tally.counts
    }

    /// From the first request to the last response, ramp-up and drain included.
    pub fn duration_seconds(&self) -> f64 {
        (self.measured.end_ns - self.measured.start_ns) as f64 / 1e9
    }

    pub fn rates(&self) -> Rates {
        let (successes, limits) = (&self.measured.tally.successes, &self.bench.settings.flags.results.goodput);
        let is_good = |success: &&Success| {
            let values = [(Metric::Ttft, success.ttft_ms), (Metric::Tpot, success.tpot_ms().unwrap_or(0.0))];
            values.into_iter().chain([(Metric::E2el, success.e2el_ms)]).all(|(metric, value)| {
                limits.iter().rfind(|limit| limit.0 == metric).is_none_or(|&(_, limit_ms)| value <= limit_ms)
            })
        };
        let rate = |count: u64| if count == 0 { 0.0 } else { count as f64 / self.duration_seconds() };
        Rates {
            requests: rate(successes.len() as u64),
            goodput: (!limits.is_empty()).then(|| rate(successes.iter().filter(is_good).count() as u64)),
            output_tokens: rate(self.tokens.output),
            total_tokens: rate(self.tokens.input_by_client + self.tokens.output),
        }
    }

    /// Whether the run went to its end, with no more failures than upstream allows.
    pub fn succeeded(&self) -> bool {
        let RequestCounts { sent, succeeded, .. } = self.requests();
        self.measured.stop == Stop::Completed && 100 * (sent - succeeded) <= MAX_FAILED_PERCENT * sent
    }

    /// How the run ended and whether its figures stand, in one sentence.
    pub fn verdict(&self) -> String {
        let RequestCounts { sent, succeeded, .. } = self.requests();
        let failed = sent - succeeded;
        let verdict = match &self.measured.stop {
            Stop::Aborted { reason } => format!("FAILED: {reason}"),
            Stop::Interrupted | Stop::Crashed => {
                "INTERRUPTED: the figures cover only the requests that ended".to_owned()
            }
            _ if !self.succeeded() => {
                format!("FAILED: {failed} of {sent} requests failed, more than {MAX_FAILED_PERCENT}%")
            }
            _ if self.is_client_bound => "CLIENT-BOUND: the client's delays distort the figures".to_owned(),
            _ if failed > 0 => "COMPLETED with failed requests".to_owned(),
            _ => "COMPLETED".to_owned(),
        };
        verdict + if self.bench.is_simulated { " (simulated server)" } else { "" }
    }

    /// A line for each type of error, the most frequent first.
    pub fn errors(&self) -> impl Iterator<Item = String> {
        self.measured.tally.errors.iter().map(|group| format!("{} x {}: {}", group.count, group.kind, group.message))
    }
}
