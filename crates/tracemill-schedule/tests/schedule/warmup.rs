//! Primers, cache pressure, the hand-off, and the bounds on warmup.

use std::time::Duration;

use tracemill_schedule::{Abort, Config, End, Outcome, Pressure, Scheduler, Slot, Stage};

use crate::replay::{after, from_ratio, lasting, replay, replay_with, secs};
use crate::traces::{agent, plain, root, trace, worker};

fn quota(requests: u32, config: Config) -> Config {
    Config { pressure: Some(Pressure::RequestsPerLane(requests)), ..config }
}

fn timed(seconds: f64, config: Config) -> Config {
    Config { pressure: Some(Pressure::Duration(secs(seconds))), ..config }
}

#[test]
fn primers_keep_their_leads_up_to_the_idle_cap() {
    // The leads are 3, 48 and 1 s, and the offsets 20, 50 and 2 s.
    let traces = [plain(&[0.0, 17.0, 40.0]), plain(&[0.0, 2.0, 100.0]), plain(&[0.0, 19.0, 22.0, 40.0])];
    let config = Config { lanes: 3, ..from_ratio(0.5, lasting(0.5)) };
    let run = replay(&traces, config.clone());
    assert_eq!((run.warmup().as_str(), run.warmup_seconds()), ("0:r1/1 45:r1 47:r1/2", Some(48.0)));
    assert_eq!(run.measured(), "0:r2/2");

    let capped = replay(&traces, Config { system_idle_cap: Some(secs(10.0)), ..config.clone() });
    assert_eq!(capped.warmup(), "0:r1/1 7:r1 9:r1/2");

    let burst = replay(&traces, Config { burst_starts: true, ..config });
    assert_eq!((burst.warmup().as_str(), burst.measured().as_str()), ("0:r1 0:r1/1 0:r1/2", "0:r2 0:r2/1 0:r2/2"));
}

#[test]
fn offsets_count_from_the_smallest_of_all_lanes_or_of_each() {
    // At 20 s, lane 0 has the offsets 4 and 7 s, and lane 1 has 1 s.
    let with_child = trace([root(0.0), agent(2.0, 100.0, &[2.0, 27.0]), root(24.0), root(40.0)]);
    let (traces, config) =
        ([with_child, plain(&[0.0, 21.0, 40.0])], Config { lanes: 2, ..from_ratio(0.5, lasting(9.0)) });
    assert_eq!(replay(&traces, config.clone()).measured(), "0:r1/1 3:r1 6:a1");
    assert_eq!(replay(&traces, Config { burst_starts: true, ..config }).measured(), "0:r1 0:r1/1 3:a1");
}

#[test]
fn primers_ignore_barriers() {
    let traces = [trace([root(0.0), worker(2.0), root(4.0), worker(18.0), root(20.0)])];
    assert!(!traces[0].streams[0].turns[1].after.is_empty());
    let run = replay_with(&traces, from_ratio(0.5, lasting(0.5)), &[("a0", after(9.0))]);
    assert_eq!((run.warmup().as_str(), run.warmup_seconds()), ("0:a0 2:r1", Some(9.0)));
}

#[test]
fn pressure_starts_when_every_primer_is_back_and_each_lane_sends_its_quota() {
    let traces = [plain(&[0.0, 10.0, 20.0, 30.0, 40.0])];
    let config = Config { lanes: 2, ..quota(2, from_ratio(0.25, lasting(0.5))) };
    let run = replay_with(&traces, config, &[("r0/1", after(5.0)), ("r1/1", after(3.0))]);
    assert_eq!(run.warmup(), "0:r0 0:r0/1 5:r1 5:r1/1 6:r2 8:r2/1");
    assert_eq!((run.warmup_seconds(), run.measured().as_str()), (Some(9.0), "0:r3 0:r3/1"));
}

#[test]
fn the_quota_counts_children_and_carries_across_recycling() {
    let traces = [trace([root(0.0), agent(50.0, 90.0, &[60.0, 80.0]), root(100.0)]), plain(&[500.0, 530.0, 590.0])];
    let run = replay(&traces, quota(6, lasting(0.5)));
    assert_eq!((run.warmup().as_str(), run.measured().as_str()), ("0:r0 1:a0 2:a1 3:r1 4:r0 5:r1", "0:r2"));
}

#[test]
fn pressure_keeps_barriers() {
    let traces = [trace([root(0.0), worker(10.0), root(20.0), worker(30.0), root(40.0)])];
    assert_eq!(replay(&traces, quota(5, lasting(0.5))).warmup(), "0:r0 1:a0 2:r1 3:a1 4:r2");
}

#[test]
fn timed_pressure_counts_from_its_own_start_and_then_drains() {
    let traces = [plain(&[0.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 80.0])];
    let run = replay_with(&traces, timed(2.5, from_ratio(0.125, lasting(0.5))), &[("r0", after(4.0))]);
    assert_eq!((run.warmup().as_str(), run.warmup_seconds()), ("0:r0 4:r1 5:r2 6:r3", Some(7.0)));
    assert_eq!(run.measured(), "0:r4");
}

#[test]
fn the_hand_off_waits_out_the_time_that_pressure_skipped() {
    let traces = [
        // From the instant 20 s, turn 4 is 20 s away.
        plain(&[0.0, 10.0, 20.0, 30.0, 40.0]),
        // Recycles to the last trace, whose turn 1 is 7 s after its first.
        plain(&[0.0, 40.0]),
        // Ends with its quota, and takes the first trace at offset 0.
        plain(&[0.0, 30.0, 40.0]),
        plain(&[500.0, 507.0, 600.0]),
    ];
    let run = replay(&traces, Config { lanes: 3, ..quota(2, from_ratio(0.5, lasting(20.5))) });
    assert_eq!(run.measured(), "0:r0/2 7:r1/1 10:r1/2 20:r4 20:r2/2");
}

#[test]
fn the_hand_off_keeps_held_children_and_open_joins() {
    let traces = [trace([root(0.0), agent(2.0, 4.0, &[5.0, 25.0]), root(8.0)])];
    let run = replay(&traces, quota(1, lasting(21.5)));
    assert_eq!((run.warmup().as_str(), run.measured().as_str()), ("0:r0", "0:a0 20:a1 21:r1"));
    let stats = run.stats;
    assert_eq!((stats.children_spawned, stats.children_completed, stats.parents_resumed), (1, 1, 1));
}

/// The cache-bust marker and the correlation ids are made from these, so warmup primes the prefix that is measured.
#[test]
fn a_stream_keeps_its_identity_from_warmup_into_profiling() {
    let traces = [trace([root(0.0), agent(1.0, 31.0, &[1.0, 15.0, 30.0]), root(40.0)])];
    let run = replay(&traces, quota(1, from_ratio(0.25, lasting(12.5))));
    assert_eq!((run.warmup().as_str(), run.measured().as_str()), ("0:r0 1:a0 2:a1", "0:a2 10:r1 11:r0 12:a0"));
    let identities: Vec<_> = run.sends().map(|dispatch| (dispatch.play, dispatch.pass, dispatch.session)).collect();
    assert_eq!(identities, [(0, 0, 0), (0, 0, 1), (0, 0, 1), (0, 0, 1), (0, 0, 0), (1, 1, 2), (1, 1, 3)]);
}

#[test]
fn the_grace_period_starts_when_pressure_stops() {
    // Lane 0 keeps answering, so that warmup is never silent.
    let (traces, config) = ([plain(&[0.0, 10.0, 20.0])], Config { lanes: 2, ..lasting(1.0) });
    let end = |config| replay_with(&traces, config, &[("r0/1", None)]).end();
    let late = |at, grace| (at, End::Aborted(Abort::WarmupNotDrained(secs(grace))));
    assert_eq!(end(Config { warmup_grace: Some(secs(5.0)), ..timed(20.0, config.clone()) }), late(25.0, 5.0));
    assert_eq!(end(Config { warmup_grace: Some(secs(5.0)), ..quota(1, config.clone()) }), late(5.0, 5.0));
    // Unset, it is the stage's length, but at most 300 s and at least the benchmark's own.
    assert_eq!(end(timed(10.0, config.clone())), late(40.0, 30.0));
    assert_eq!(end(timed(100.0, config.clone())), late(200.0, 100.0));
    assert_eq!(end(timed(400.0, config)), late(700.0, 300.0));
}

#[test]
fn a_warmup_that_is_slow_but_moving_is_not_cut_off() {
    let config = Config { warmup_grace: Some(secs(1.5)), lanes: 2, ..quota(9, from_ratio(0.5, lasting(0.5))) };
    let run = replay(&[plain(&[0.0, 10.0]), plain(&[0.0, 100.0])], config);
    assert_eq!((run.warmup_seconds(), run.end().1), (Some(55.0), End::Completed));
}

#[test]
fn a_stalled_primer_or_quota_ends_the_run() {
    let traces = [plain(&[0.0, 10.0, 20.0])];
    let silent = |at, limit| (at, End::Aborted(Abort::WarmupSilent(secs(limit))));
    let stalled = |config| replay_with(&traces, config, &[("r0", None)]).end();
    assert_eq!(stalled(from_ratio(0.5, lasting(1.0))), silent(1800.0, 1800.0));
    let two_lanes = Config { lanes: 2, warmup_grace: Some(secs(60.0)), ..quota(3, lasting(1.0)) };
    assert_eq!(stalled(two_lanes), silent(63.0, 60.0));
}

#[test]
fn the_status_says_what_the_run_waits_for() {
    let traces = [plain(&[0.0, 10.0]), plain(&[0.0, 16.0])];
    let config = Config { lanes: 2, ..quota(4, from_ratio(0.5, lasting(60.0))) };
    let mut scheduler = Scheduler::new(traces.into(), config, secs(100.0));
    let waits = |scheduler: &Scheduler| {
        let status = scheduler.status();
        assert_eq!((status.stage, status.warmup_requests), (Stage::Priming, Some(10)));
        let oldest = status.oldest_request.map(|dispatch| (dispatch.slot.lane, dispatch.due));
        let seconds = |time: Option<Duration>| time.map(|time| time.as_secs());
        (
            status.in_flight,
            oldest,
            status.quiet_since.as_secs(),
            seconds(status.silence_deadline),
            seconds(status.next_due),
        )
    };
    assert_eq!(waits(&scheduler), (1, Some((1, secs(100.0))), 100, Some(1900), Some(103)));
    scheduler.handle_timeout(secs(150.0));
    assert_eq!(waits(&scheduler), (2, Some((1, secs(100.0))), 100, Some(1900), None));
    scheduler.handle_return(secs(200.0), Slot { lane: 1, stream: 0 }, Outcome::Succeeded);
    assert_eq!(waits(&scheduler), (1, Some((0, secs(103.0))), 200, Some(2000), None));
}
