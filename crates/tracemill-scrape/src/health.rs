//! How each endpoint fared, and what to tell the user about it.

use tracemill_measure::Warning;
use tracemill_wire::Fetcher;

use crate::entry::{Entry, Fault, Skipped};
use crate::registry::{MAX_COLUMNS, MAX_COLUMNS_PER_FAMILY, MAX_LABEL_NAMES, MAX_TEXT_BYTES};

const TURN_ON: &str = "turn the server's metrics on (SGLang: --enable-metrics, llama.cpp: --metrics, \
                       TensorRT-LLM: return_perf_metrics)";

#[derive(Default)]
pub(crate) struct Health {
    endpoints: Vec<Endpoint>,
}

#[derive(Default)]
struct Endpoint {
    url: String,
    named_by_user: bool,
    scrapes: u64,
    has_metrics: bool,
    failures: u64,
    last_fault: Option<Fault>,
    is_failing: bool,
    fallen: Option<String>,
    skipped: Skipped,
}

impl Health {
    pub(crate) fn observe(&mut self, entry: &Entry) {
        match entry {
            Entry::Endpoint { url, named_by_user } => {
                self.endpoints.push(Endpoint {
                    url: url.clone(),
                    named_by_user: *named_by_user,
                    ..Endpoint::default()
                });
            }
            Entry::Moved { endpoint, url } => self.update(*endpoint, |endpoint| endpoint.url.clone_from(url)),
            Entry::Scrape(scrape) => self.update(scrape.endpoint, |endpoint| {
                endpoint.scrapes += 1;
                endpoint.has_metrics |= !scrape.columns.is_empty();
                endpoint.is_failing = false;
                endpoint.fallen = endpoint.fallen.take().or_else(|| scrape.fallen.clone());
                endpoint.skipped.not_finite += scrape.skipped.not_finite;
                endpoint.skipped.malformed += scrape.skipped.malformed;
                endpoint.skipped.past_limits += scrape.skipped.past_limits;
            }),
            Entry::Failure { endpoint, fault } => self.update(*endpoint, |endpoint| {
                endpoint.failures += 1;
                endpoint.is_failing = true;
                endpoint.last_fault = Some(fault.clone());
            }),
            Entry::Finished => {}
        }
    }

    fn update(&mut self, endpoint: usize, change: impl FnOnce(&mut Endpoint)) {
        self.endpoints.get_mut(endpoint).map(change);
    }

    /// At most one for each endpoint.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let has_named = self.endpoints.iter().any(|endpoint| endpoint.named_by_user && endpoint.has_metrics);
        // A router in front of the named workers often has no page, and nothing needs to change.
        let is_router = |endpoint: &Endpoint| {
            has_named
                && !endpoint.named_by_user
                && endpoint.scrapes == 0
                && endpoint.last_fault == Some(Fault::Status(404))
        };
        self.endpoints.iter().filter(|endpoint| !is_router(endpoint)).filter_map(Endpoint::warning).collect()
    }
}

impl Endpoint {
    /// Has the code of the gravest trouble, and tells of each.
    fn warning(&self) -> Option<Warning> {
        if !self.has_metrics {
            return Some(Warning::new("server_metrics_unavailable", self.describe_absence()));
        }
        let fallen = self.fallen.as_ref().map(|name| {
            format!(
                "{name:.200} fell, so totals are too low; check whether the server restarted, \
                 and scrape each worker rather than a load balancer"
            )
        });
        let troubles = [
            ("server_metrics_reset", fallen),
            ("server_metrics_gaps", self.last_fault.as_ref().map(|fault| self.describe_gaps(fault))),
            ("server_metrics_skipped", (!self.skipped.is_nothing()).then(|| describe_skipped(&self.skipped))),
        ];
        let (codes, texts): (Vec<_>, Vec<_>) =
            troubles.into_iter().filter_map(|(code, text)| Some((code, text?))).unzip();
        Some(Warning::new(codes.first()?, format!("server metrics of {}: {}", self.url, texts.join(". Also, "))))
    }

    fn describe_absence(&self) -> String {
        let (cause, step) = match &self.last_fault {
            _ if self.scrapes > 0 => ("its page holds none".to_owned(), TURN_ON),
            Some(fault) => explain(fault),
            None => explain(&Fault::Unanswered("it did not answer".to_owned())),
        };
        let other_step = match self.named_by_user {
            true => "correct --server-metrics",
            false => "name the right page with --server-metrics, or pass --no-server-metrics",
        };
        format!("no server metrics came from {}: {cause}; {step}, or {other_step}", self.url)
    }

    fn describe_gaps(&self, fault: &Fault) -> String {
        let (cause, step) = explain(fault);
        let effect = if self.is_failing { "totals end before the run does" } else { "time slices have gaps" };
        format!("{} of {} scrapes failed ({cause}), so {effect}; {step}", self.failures, self.scrapes + self.failures)
    }
}

/// The cause and the next step.
fn explain(fault: &Fault) -> (String, &'static str) {
    match fault {
        Fault::Status(status @ (401 | 403)) => {
            (format!("it answered {status}"), "give the page's key with --api-key, --header or in its URL")
        }
        Fault::Status(status @ (404 | 405 | 501)) => (format!("it answered {status}"), TURN_ON),
        Fault::Status(status) => (format!("it answered {status}"), "look in the server's log"),
        Fault::Redirect => ("it redirects to another server, or in a circle".to_owned(), "use the page's final URL"),
        Fault::NotMetrics => ("its page is not Prometheus text".to_owned(), TURN_ON),
        Fault::TooLarge => (
            format!("its page is past the limit of {} MiB", Fetcher::MAX_PAGE_BYTES >> 20),
            "scrape each worker's own page",
        ),
        Fault::Unanswered(cause) => (cause.clone(), "check that the server is up and not overloaded"),
    }
}

fn describe_skipped(skipped: &Skipped) -> String {
    let limits = format!(
        "past the limits of {MAX_COLUMNS} lines, {MAX_COLUMNS_PER_FAMILY} lines of one metric, {MAX_LABEL_NAMES} label \
         names and {} MiB of names",
        MAX_TEXT_BYTES >> 20
    );
    let reasons =
        [(skipped.not_finite, "NaN or infinite"), (skipped.malformed, "malformed"), (skipped.past_limits, &limits)];
    let counts: Vec<_> =
        reasons.iter().filter(|(count, _)| *count > 0).map(|(count, reason)| format!("{count} {reason}")).collect();
    format!("samples were skipped ({}) and the rest kept; look at the page if a metric is missing", counts.join(", "))
}
