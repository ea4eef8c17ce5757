//! Under each fault the run ends by itself, and its counts are the server's.

use std::time::Duration;

use serde_json::{Value, json};
use tracemill_sim::{Config, Fault, FaultRule, Faults, Frequency, Pace, Timing};

use super::{Outcome, Rig, fast_server, is_measured};

const LOAD: &str = "--concurrency 4 --request-count 80 --no-preflight --failed-request-threshold 1";

fn faulty(fault: Fault, every: u64) -> Config {
    let rules = vec![FaultRule { fault, frequency: Frequency::Every(every) }];
    Config { faults: Faults { rules, seed: 0, spare_one_token: true }, ..fast_server() }
}

/// Sent, succeeded, failed, overflowed and unfinished.
fn counts(outcome: &Outcome) -> [u64; 5] {
    let requests = outcome.summary()["tracemill"]["requests"].take();
    ["sent", "succeeded", "failed", "overflowed", "unfinished"].map(|field| requests[field].as_u64().unwrap())
}

fn injected(outcome: &Outcome) -> u64 {
    let injected = outcome.counts.faults.values().sum();
    assert!(injected >= 5, "{:?}", outcome.counts);
    injected
}

#[test]
fn each_broken_response_is_a_failure_of_its_own_type() {
    for (fault, kind) in [
        (Fault::ServerError, "Internal Server Error"),
        (Fault::RateLimit, "Too Many Requests"),
        (Fault::Empty, "InvalidInferenceResultError"),
        (Fault::Reset, "ServerDisconnectedError"),
        (Fault::Disconnect, "ServerDisconnectedError"),
        (Fault::StreamError, "StreamError"),
        (Fault::Truncate, "TruncatedStreamError"),
        (Fault::Malformed, "MalformedEventError"),
        (Fault::Abort, "GenerationAbortedError"),
    ] {
        // A reset that overtakes the response would count as a closed idle socket on a reused connection.
        let reuse = if fault == Fault::Reset { "never" } else { "pooled" };
        let outcome = Rig::new(faulty(fault, 7)).run(&format!("{LOAD} --connection-reuse-strategy {reuse}"));
        let (outcome, mut output_tokens) = (outcome.expect_status(0), 0.0);
        assert_eq!(counts(&outcome), [80, 80 - injected(&outcome), injected(&outcome), 0, 0], "{fault:?}");
        for (record, line) in outcome.exchanges().iter().filter(|(record, _)| is_measured(record)) {
            assert_eq!(record["error"]["type"], if line["fault"].is_null() { Value::Null } else { json!(kind) });
            output_tokens += line["output_tokens"].as_f64().filter(|_| line["fault"].is_null()).unwrap_or(0.0);
        }
        assert_eq!(outcome.summary()["total_osl"]["avg"], output_tokens, "{fault:?}");
    }
}

#[test]
fn an_overflow_is_no_error_blocks_no_lane_and_invalidates_the_run() {
    let outcome = Rig::new(faulty(Fault::Overflow, 5))
        .run(&format!("{LOAD} --scenario agentx --unsafe-override --benchmark-duration 60"));
    let outcome = outcome.expect_status(0);
    assert_eq!(counts(&outcome), [80, 80 - injected(&outcome), 0, injected(&outcome), 0]);
    assert!(outcome.records().iter().all(|record| record["error"].is_null()));
    let reasons = json!(["unsafe_override", "context_overflow_rate_exceeded"]);
    assert_eq!(outcome.summary()["metadata"]["submission_invalid_reasons"], reasons);
}

#[test]
fn a_stalled_request_times_out_or_is_unfinished() {
    let outcome =
        Rig::new(faulty(Fault::Stall, 14)).run(&format!("{LOAD} --request-timeout-seconds 2")).expect_status(0);
    assert_eq!(counts(&outcome), [80, 80 - injected(&outcome), injected(&outcome), 0, 0]);
    assert_eq!(outcome.summary()["error_summary"][0]["error_details"]["type"], "TimeoutError");

    let outcome = Rig::new(faulty(Fault::Stall, 3))
        .run(&format!("{LOAD} --concurrency 8 --benchmark-duration 2 --benchmark-grace-period 2"))
        .expect_status(0);
    let [sent, succeeded, rest @ ..] = counts(&outcome);
    assert_eq!((sent - succeeded, rest), (injected(&outcome), [0, 0, injected(&outcome)]));
}

#[test]
fn a_server_that_closes_its_sockets_fails_no_request() {
    // The pauses end just as the server gives up on the idle socket.
    let idle_timeout = Some(Duration::from_millis(250));
    let pauses = "--concurrency 1 --request-count 12 --system-idle-gap-cap-seconds 0.25 --trace-idle-gap-cap-seconds 9";
    for (config, flags, sent) in [
        (Config { close_after_response: true, ..fast_server() }, "", 80),
        (Config { idle_timeout, ..fast_server() }, pauses, 12),
    ] {
        let outcome = Rig::new(config).run(&format!("{LOAD} {flags}")).expect_status(0);
        assert_eq!(counts(&outcome), [sent, sent, 0, 0, 0]);
        assert_eq!(outcome.counts.requests, outcome.records().len() as u64);
    }
}

#[test]
fn a_hangup_on_a_reused_socket_is_resent_and_counted() {
    let outcome = Rig::new(faulty(Fault::Hangup, 7)).run(LOAD).expect_status(0);
    let ([sent, succeeded, failed, ..], resent) =
        (counts(&outcome), &outcome.summary()["tracemill"]["requests"]["resent"]);
    assert_eq!((sent, succeeded + failed), (80, 80));
    assert_eq!(*resent, injected(&outcome) - failed);
    assert!(*resent != 0);
}

#[test]
fn a_server_that_fails_everything_stops_the_run_with_the_reason() {
    let outcome = Rig::new(faulty(Fault::ServerError, 1)).run("--no-preflight --concurrency 2").expect_status(1);
    assert!(outcome.ran.stdout.contains("--failed-request-threshold"), "{}", outcome.ran.stdout);
    assert_eq!(outcome.summary()["was_cancelled"], true);
    assert!((10..20).contains(&counts(&outcome)[2]));
}

#[test]
fn a_killed_server_stops_the_run() {
    let pace = Pace { ttft: Duration::from_millis(5), max_chunks: Some(4), ..Pace::default() };
    let rig = Rig::new(Config { timing: Timing::Fixed(pace), ..Config::default() });
    let child = rig.start_measuring("--concurrency 4 --no-preflight");
    let (server_counts, folder) = (rig.server.stop(), rig.folder);
    let outcome =
        Outcome { ran: child.wait_with_output().unwrap().into(), counts: server_counts, folder }.expect_status(1);
    let successes = outcome.records().iter().filter(|record| record["error"].is_null()).count();
    assert_eq!(successes as u64, outcome.counts.completed);
    assert!(counts(&outcome)[2] > 0);
}

#[test]
fn warmup_ends_the_run_when_a_root_overflows_or_nothing_returns() {
    let outcome = Rig::new(Config { max_model_len: 100, ..fast_server() }).run("--no-preflight").expect_status(1);
    assert!(outcome.ran.stdout.contains("--max-context-length"), "{}", outcome.ran.stdout);
    assert_eq!(counts(&outcome), [0; 5]);

    let mut config = faulty(Fault::Stall, 1);
    config.faults.spare_one_token = false;
    let outcome = Rig::new(config).run("--no-preflight --warmup-grace-period 0.5").expect_status(1);
    assert!(outcome.ran.stdout.contains("no warmup request returned"), "{}", outcome.ran.stdout);
}
