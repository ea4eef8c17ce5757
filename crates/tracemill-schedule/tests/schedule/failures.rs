//! What a failed request does in each phase, and the failure threshold.

use tracemill_schedule::Outcome::{Empty, Failed, Overflowed, Succeeded};
use tracemill_schedule::{Abort, Config, End, Outcome, Pressure, Slot};
use tracemill_workload::Trace;

use crate::replay::{drive, ends, from_ratio, lasting, replay_with};
use crate::traces::{agent, plain, request, root, trace, worker};

fn with_child() -> [Trace; 1] {
    [trace([root(0.0), agent(1.0, 8.0, &[1.0, 4.0, 7.0]), root(10.0), root(20.0)])]
}

fn under_pressure(config: Config) -> Config {
    Config { pressure: Some(Pressure::RequestsPerLane(5)), ..config }
}

#[test]
fn a_roots_failure_in_warmup_aborts_at_once() {
    let aborted = End::Aborted(Abort::WarmupFailed(Slot { lane: 0, stream: 0 }));
    for outcome in [Failed, Overflowed] {
        let primer = replay_with(&with_child(), from_ratio(0.25, lasting(9.0)), &[("r0", ends(outcome))]);
        assert_eq!((primer.warmup().as_str(), primer.end()), ("0:r0", (1.0, aborted)));
        let pressure = replay_with(&with_child(), under_pressure(lasting(9.0)), &[("r1", ends(outcome))]);
        assert_eq!((pressure.warmup_seconds(), pressure.end()), (None, (5.0, aborted)));
    }
}

#[test]
fn an_empty_response_does_not_abort_warmup() {
    assert_eq!(replay_with(&with_child(), under_pressure(lasting(0.5)), &[("r0", ends(Empty))]).measured(), "0:r2");
}

#[test]
fn a_child_that_fails_in_warmup_goes_on_to_its_end_and_releases_its_join() {
    for outcome in [Failed, Overflowed] {
        let failing = ["a0", "a1", "a2"].map(|name| (name, ends(outcome)));
        let run = replay_with(&with_child(), under_pressure(lasting(0.5)), &failing);
        assert_eq!((run.warmup().as_str(), run.measured().as_str()), ("0:r0 1:a0 2:a1 3:a2 4:r1", "0:r2"));
        let primed = replay_with(&with_child(), from_ratio(0.25, lasting(3.5)), &failing);
        assert_eq!((primed.warmup().as_str(), primed.measured().as_str()), ("0:r0 4:a1", "0:a2 3:r1"));
    }
}

#[test]
fn an_ordinary_failure_in_profiling_changes_no_time() {
    for (name, errored) in [("r0", 0), ("a0", 0), ("a2", 1), ("r2", 0)] {
        let run = replay_with(&with_child(), lasting(21.5), &[(name, ends(Failed))]);
        assert_eq!(run.measured(), "0:r0 1:a0 4:a1 7:a2 10:r1 20:r2 21:r0", "{name}");
        assert_eq!((run.stats.children_errored, run.stats.children_completed), (errored, 1 - errored), "{name}");
    }
}

#[test]
fn a_failed_turn_still_lifts_its_barrier() {
    let traces = [trace([root(0.0), worker(2.0), root(4.0), worker(6.0)])];
    assert_eq!(
        replay_with(&traces, lasting(5.5), &[("a0", ends(Failed)), ("r1", ends(Failed))]).measured(),
        "0:r0 1:a0 4:r1 5:a1"
    );
}

#[test]
fn an_overflow_ends_a_child_and_satisfies_its_join() {
    let run = replay_with(&with_child(), lasting(10.5), &[("a0", ends(Overflowed))]);
    assert_eq!((run.measured().as_str(), run.stats.children_truncated), ("0:r0 1:a0 10:r1", 1));
}

#[test]
fn an_overflow_ends_a_root_whose_spawned_children_go_on() {
    // The first child starts when turn 1 is sent, and the second would start when it returns.
    let [first, second] = [agent(6.0, 999.0, &[6.0, 12.0]), agent(9.0, 10.0, &[9.0])];
    let traces = [trace([root(0.0), request("root", 5.0, 3.0), first, second, root(30.0), agent(31.0, 32.0, &[31.0])])];
    let run = replay_with(&traces, lasting(13.5), &[("r1", ends(Overflowed))]);
    assert_eq!(run.measured(), "0:r0 5:r1 6:a0 12:a1 13:r0");
}

#[test]
fn an_overflow_on_the_roots_last_turn_still_spawns() {
    let traces = [trace([root(0.0), root(2.0), agent(4.0, 5.0, &[4.0])])];
    assert_eq!(replay_with(&traces, lasting(4.5), &[("r1", ends(Overflowed))]).measured(), "0:r0 2:r1 3:a0 4:r0");
}

#[test]
fn the_unsent_turns_of_an_ended_stream_hold_nobody_back() {
    let traces = [trace([root(0.0), worker(2.0), root(4.0), worker(6.0), root(8.0), worker(10.0), root(12.0)])];
    let run = |name| replay_with(&traces, lasting(13.5), &[(name, ends(Overflowed))]);
    assert_eq!((run("a0").measured().as_str(), run("a0").order_conflicts), ("0:r0 1:a0 4:r1 8:r2 12:r3 13:r0", 0));
    assert_eq!((run("r1").measured().as_str(), run("r1").order_conflicts), ("0:r0 1:a0 4:r1 5:a1 9:a2 10:r0 11:a0", 0));
}

/// How a run ends whose requests, which take 1 s each, have these outcomes and then succeed.
fn end_after(lanes: u32, outcomes: &[Outcome]) -> (f64, End) {
    let config = Config { lanes, failure_threshold: Some(0.2), ..lasting(100.0) };
    let outcome = |number: u64| outcomes.get(number as usize).copied().unwrap_or(Succeeded);
    drive(&[plain(&[0.0])], &config, |dispatch| ends(outcome(dispatch.number))).end()
}

fn too_many(at: f64, errors: u64, results: u64) -> (f64, End) {
    (at, End::Aborted(Abort::TooManyErrors { errors, results }))
}

#[test]
fn the_threshold_applies_from_ten_results_or_one_per_lane() {
    assert_eq!(end_after(1, &[Failed; 99]), too_many(10.0, 10, 10));
    assert_eq!(end_after(25, &[Failed; 99]), too_many(1.0, 25, 25));
    assert_eq!(end_after(1, &[Failed, Empty, Failed]), too_many(10.0, 3, 10));
    assert_eq!(end_after(1, &[Failed, Failed]), (100.0, End::Completed), "the share must be above the threshold");
}

#[test]
fn overflows_count_as_results_but_not_as_errors() {
    assert_eq!(end_after(1, &[Overflowed; 99]), (100.0, End::Completed));
    assert_eq!(end_after(1, &[&[Overflowed; 12][..], &[Failed; 9]].concat()), too_many(16.0, 4, 16));
}

#[test]
fn a_server_that_starts_to_fail_does_not_use_up_the_run() {
    assert_eq!(end_after(4, &[&[Succeeded; 40][..], &[Failed; 400]].concat()), too_many(13.0, 11, 51));
}
