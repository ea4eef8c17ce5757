//! The two idle guards.

use tracemill_schedule::Config;

use crate::replay::{after, lasting, replay, replay_with, secs};
use crate::traces::{agent, plain, root, trace, worker};

fn system_cap(config: Config) -> Config {
    Config { system_idle_cap: Some(secs(10.0)), ..config }
}

fn trace_cap(config: Config) -> Config {
    Config { trace_idle_cap: Some(secs(10.0)), ..config }
}

#[test]
fn the_system_guard_moves_all_timers_and_keeps_their_spacing() {
    let traces = [plain(&[0.0, 100.0, 900.0]), plain(&[0.0, 100.5, 105.0, 900.0])];
    let run = replay(&traces, Config { lanes: 2, ..system_cap(lasting(20.0)) });
    assert_eq!(run.measured(), "0:r0 0:r0/1 11:r1 11.5:r1/1 16:r2/1");
}

#[test]
fn the_system_guard_waits_while_any_lane_has_a_request_in_flight() {
    let traces = [plain(&[0.0, 100.0]), plain(&[0.0, 900.0])];
    let run = replay_with(&traces, Config { lanes: 2, ..system_cap(lasting(60.5)) }, &[("r0/1", after(50.0))]);
    assert_eq!(run.measured(), "0:r0 0:r0/1 60:r1");
}

#[test]
fn neither_guard_touches_a_short_pause() {
    assert_eq!(
        replay(&[plain(&[0.0, 10.0, 21.0])], trace_cap(system_cap(lasting(21.5)))).measured(),
        "0:r0 10:r1 21:r2"
    );
}

#[test]
fn the_trace_guard_moves_only_its_own_play() {
    let traces = [trace([root(0.0), agent(1.0, 999.0, &[103.0]), root(100.0), root(900.0)]), plain(&[0.0, 500.0])];
    let run = replay_with(&traces, Config { lanes: 2, ..trace_cap(lasting(20.0)) }, &[("r0/1", after(8.0))]);
    assert_eq!(run.measured(), "0:r0 0:r0/1 11:r1 14:a0 18:r1/1 19:r0/1");
}

#[test]
fn a_childs_request_keeps_its_play_from_being_idle() {
    let traces = [trace([root(0.0), agent(1.0, 999.0, &[1.0]), root(100.0)])];
    assert_eq!(replay_with(&traces, trace_cap(lasting(41.5)), &[("a0", after(30.0))]).measured(), "0:r0 1:a0 41:r1");
}

#[test]
fn the_trace_guard_counts_from_the_start_of_the_phase() {
    let config = Config { lanes: 2, start_ratios: (0.5, 0.5), ..trace_cap(lasting(10.5)) };
    let run = replay(&[plain(&[0.0, 21.0, 40.0]), plain(&[0.0, 400.0])], config);
    assert_eq!((run.warmup_seconds(), run.measured().as_str()), (Some(181.0), "0:r1 10:r1/1"));
}

#[test]
fn after_a_turn_that_a_join_holds_the_next_timer_follows_at_once() {
    let traces = [trace([root(0.0), agent(1.0, 2.0, &[1.0, 500.0]), root(100.0)])];
    for config in [system_cap(lasting(13.5)), trace_cap(lasting(13.5))] {
        assert_eq!(replay(&traces, config).measured(), "0:r0 1:a0 12:a1 13:r1");
    }
}

#[test]
fn after_a_turn_that_a_barrier_holds_the_next_timer_follows_at_once() {
    // The worker's start is not replayed, so its turn 1 is due long before root turn 1, which it must follow.
    let traces = [trace([root(0.0), worker(400.0), root(450.0), worker(500.0)])];
    for config in [system_cap(lasting(13.5)), trace_cap(lasting(13.5))] {
        assert_eq!(replay(&traces, config).measured(), "0:r0 1:a0 12:r1 13:a1");
    }
}
