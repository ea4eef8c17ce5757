//! What a scenario sets and what it forbids.

use std::time::Duration;

use serde_json::{Map, Value};
use tracemill_workload::datasets::{SCENARIO_ALIAS, SCENARIO_REPO};

use super::choices::{CacheBust, Scenario};
use super::flags::Flags;
use crate::values::switch;

const MIN_DURATION: Duration = Duration::from_secs(900);
const SYSTEM_IDLE_CAP: Duration = Duration::from_secs(10);

/// The values of the flags that are not given.
pub(super) struct Defaults {
    pub(super) duration: Duration,
    pub(super) start_ratios: (f64, f64),
    /// `None` draws one.
    pub(super) seed: Option<u64>,
    pub(super) warmup_requests_per_lane: Option<u32>,
    pub(super) warmup_grace: Option<Duration>,
    pub(super) trace_idle_cap: Option<Duration>,
    pub(super) failure_threshold: Option<f64>,
    pub(super) max_traces: Option<u32>,
    pub(super) server_token_counts: bool,
    pub(super) slice: Option<Duration>,
    pub(super) tcp_user_timeout: Duration,
}

pub(super) fn defaults(scenario: Option<Scenario>) -> Defaults {
    let seconds = Duration::from_secs;
    match scenario {
        None | Some(Scenario::Agentx) => Defaults {
            duration: seconds(3600),
            start_ratios: (0.25, 0.75),
            seed: Some(42),
            warmup_requests_per_lane: Some(10),
            warmup_grace: Some(seconds(1800)),
            trace_idle_cap: Some(seconds(300)),
            failure_threshold: Some(0.1),
            max_traces: Some(393),
            server_token_counts: true,
            slice: Some(seconds(1)),
            tcp_user_timeout: seconds(900),
        },
        Some(Scenario::InferencexAgentxMvp) => Defaults {
            duration: seconds(1800),
            start_ratios: (0.0, 1.0),
            seed: None,
            warmup_requests_per_lane: None,
            warmup_grace: None,
            trace_idle_cap: None,
            failure_threshold: None,
            max_traces: None,
            server_token_counts: false,
            slice: None,
            tcp_user_timeout: seconds(30),
        },
    }
}

/// The locks that the flags break, each as the rule that the scenario holds to.
pub(super) fn broken_locks(
    flags: &Flags,
    extra_inputs: &Map<String, Value>,
    is_streaming: bool,
    is_known_corpus: bool,
) -> Vec<String> {
    let Flags { corpus, load, request, .. } = flags;
    let stops_at_eos = extra_inputs.get("ignore_eos").is_some_and(|value| match value {
        Value::String(text) => switch(text) != Ok(true),
        other => *other != true && other.as_f64().is_none_or(|number| number == 0.0),
    });
    let known_corpus = format!(
        "the corpus must be --public-dataset {SCENARIO_ALIAS}, a sibling, or --hf-weka-dataset {SCENARIO_REPO}"
    );
    [
        (!is_streaming, "--streaming must be on"),
        (stops_at_eos, "--extra-inputs must not turn ignore_eos off"),
        (request.cache_bust != CacheBust::FirstTurnPrefix, "--cache-bust must be first_turn_prefix"),
        (load.system_idle_gap_cap_seconds != SYSTEM_IDLE_CAP, "--system-idle-gap-cap-seconds must be 10"),
        (load.benchmark_duration.is_some_and(|time| time < MIN_DURATION), "--benchmark-duration must be 900 or more"),
        (corpus.ignore_trace_delays, "--ignore-trace-delays must not be given"),
        (corpus.inter_turn_delay_cap_seconds.is_some(), "--inter-turn-delay-cap-seconds must not be given"),
        (corpus.synthesis_max_isl.is_some(), "--synthesis-max-isl must not be given"),
        (!is_known_corpus, &known_corpus),
    ]
    .into_iter()
    .filter(|(is_broken, _)| *is_broken)
    .map(|(_, rule)| rule.to_owned())
    .collect()
}
