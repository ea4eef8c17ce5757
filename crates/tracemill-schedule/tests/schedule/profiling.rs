//! Delays, spawns, joins, barriers, recycling and the end of the phase.

use std::time::Duration;

use tracemill_schedule::{Action, BranchStats, Config, End, Outcome, Scheduler, Slot};

use crate::replay::{after, lasting, replay, replay_with, secs};
use crate::traces::{agent, folder, plain, request, root, trace, worker};

const ROOT: Slot = Slot { lane: 0, stream: 0 };

#[test]
fn a_delay_runs_from_the_return_of_the_turn_before() {
    let run = replay_with(&[plain(&[0.0, 4.0, 5.0, 15.0])], lasting(20.5), &[("r0", after(7.0)), ("r2", after(0.25))]);
    assert_eq!(run.measured(), "0:r0 10:r1 11:r2 20.25:r3");
}

#[test]
fn a_child_is_timed_from_the_send_or_the_return_of_its_spawn_turn() {
    let measured = |start: f64| {
        let traces = [trace([request("root", 0.0, 10.0), agent(start, 99.0, &[start + 2.0])])];
        replay_with(&traces, lasting(23.0), &[("r0", after(19.5)), ("a0", None)]).measured()
    };
    assert_eq!(measured(4.0), "0:r0 6:a0");
    // The recorded 40 s between the turn's end and the branch's start are not replayed.
    assert_eq!(measured(50.0), "0:r0 21.5:a0");
    assert_eq!(measured(10.0), "0:r0 21.5:a0");
}

#[test]
fn a_join_turn_goes_at_the_later_of_its_delay_and_its_childrens_ends() {
    let traces = [trace([root(0.0), agent(2.0, 5.0, &[2.0, 4.0]), agent(2.0, 4.0, &[3.0]), root(10.0)])];
    let measured = |seconds| replay_with(&traces, lasting(20.0), &[("b0", after(seconds)), ("r1", None)]).measured();
    assert_eq!(measured(1.0), "0:r0 1:a0 2:b0 3:a1 10:r1");
    assert_eq!(measured(15.0), "0:r0 1:a0 2:b0 3:a1 17:r1");
}

#[test]
fn turns_before_the_join_do_not_wait() {
    let traces = [trace([root(0.0), agent(1.0, 5.0, &[1.0]), root(2.0), root(4.0), root(6.0)])];
    let run = replay_with(&traces, lasting(11.5), &[("a0", after(10.0))]);
    assert_eq!(run.measured(), "0:r0 1:a0 2:r1 4:r2 11:r3");
    let stats = BranchStats {
        children_spawned: 1,
        children_completed: 1,
        parents_suspended: 1,
        parents_resumed: 1,
        ..BranchStats::default()
    };
    assert_eq!(run.stats, stats);
}

#[test]
fn barriers_keep_the_recorded_order_in_both_directions() {
    let traces = [trace([root(0.0), worker(2.0), root(4.0), worker(6.0)])];
    let measured = |slow| replay_with(&traces, lasting(15.0), &[(slow, after(10.0)), ("a1", None)]).measured();
    assert_eq!(measured("none"), "0:r0 1:a0 4:r1 5:a1");
    assert_eq!(measured("a0"), "0:r0 1:a0 11:r1 14:a1");
    assert_eq!(measured("r1"), "0:r0 1:a0 4:r1 14:a1");
}

#[test]
fn streams_that_wait_for_each_other_do_not_lose_the_lane() {
    // The worker is spawned by root turn 1, which the recorded times put after it.
    let run = replay(&[trace([root(0.0), root(10.0), worker(5.0), root(20.0)])], lasting(21.5));
    assert_eq!((run.measured().as_str(), run.order_conflicts), ("0:r0 10:r1 10:a0 20:r2 21:r0", 1));
}

#[test]
fn of_the_made_traces_only_one_contradicts_itself() {
    // Its root turn 2 must follow a sidecar that only that turn spawns.
    let mut traces = folder("fixtures/traces");
    traces.retain(|trace| replay(std::slice::from_ref(trace), lasting(60.0)).order_conflicts > 0);
    assert_eq!(Vec::from_iter(traces.iter().map(|trace| &trace.id)), ["made_seams"]);
    assert_eq!(replay(&traces, lasting(10.0)).measured(), "0:r0 2:r1 4:r2 4:a0 6:b0 7.5:b1 9:r3");
}

#[test]
fn a_made_trace_plays_as_its_anchors_say() {
    let traces = &folder("fixtures/traces")[..1];
    assert_eq!(traces[0].id, "made_anchors");
    // Root turn 1 joins a and b, turn 2 joins c, turn 3 joins d, and e and f run in the background.
    let expected = "0:r0 1.25:a0 1.5:c0 2.5:b0 2.75:a1 4:b1 5:c1 5:r1 6.25:d0 7:r2 7.75:d1 8:e0 10:r3 12:r4 13:f0 \
        14.5:e1 14.5:f1 15.5:r0 16.75:a0 17:c0";
    assert_eq!(replay(traces, lasting(17.5)).measured(), expected);
}

#[test]
fn a_lane_recycles_when_its_background_children_have_ended_too() {
    let traces = [trace([root(0.0), agent(1.0, 99.0, &[1.0, 9.0]), root(2.0)]), plain(&[700.0, 703.0])];
    let run = replay(&traces, lasting(14.5));
    assert_eq!(run.measured(), "0:r0 1:a0 2:r1 9:a1 10:r0 13:r1 14:r0");
    let plays = run.sends().filter(|dispatch| (dispatch.slot, dispatch.turn) == (ROOT, 0));
    let plays: Vec<_> = plays.map(|dispatch| (dispatch.play, dispatch.trace, dispatch.pass)).collect();
    assert_eq!(plays, [(0, 0, 0), (1, 1, 0), (2, 0, 1)]);
}

#[test]
fn a_subagent_without_requests_counts_as_ended() {
    let run = replay(&[trace([root(0.0), agent(2.0, 3.0, &[]), root(5.0), agent(7.0, 8.0, &[])])], lasting(6.5));
    assert_eq!(run.measured(), "0:r0 5:r1 6:r0");
}

#[test]
fn one_long_session_does_not_leave_the_other_lanes_empty() {
    let turns = |count: u32| plain(&Vec::from_iter((0..count).map(f64::from)));
    let traces = Vec::from_iter((0..16).map(|at| turns(if at == 0 { 100 } else { 2 })));
    let run = replay(&traces, Config { lanes: 16, ..lasting(50.0) });
    assert_eq!((run.sends().count(), run.end()), (16 * 50, (50.0, End::Completed)));
}

#[test]
fn at_the_duration_sending_stops_and_the_rest_drains() {
    let traces = [trace([root(0.0), agent(1.0, 99.0, &[1.0, 5.0]), root(2.0), root(3.0)])];
    let run = |answer, grace| replay_with(&traces, Config { grace, ..lasting(5.0) }, &[("r1", answer)]);
    let drained = run(after(9.0), Some(secs(30.0)));
    assert_eq!((drained.measured().as_str(), drained.end()), ("0:r0 1:a0 2:r1", (11.0, End::Completed)));
    assert_eq!((drained.stats.children_spawned, drained.stats.children_truncated), (1, 1));
    assert_eq!(run(None, Some(secs(30.0))).end(), (35.0, End::Completed));
    assert_eq!(run(after(9.0), Some(Duration::ZERO)).end(), (5.0, End::Completed));
    assert_eq!(run(after(9000.0), None).end(), (9002.0, End::Completed));
}

#[test]
fn the_phase_lasts_its_duration_even_if_nothing_more_is_due() {
    assert_eq!(replay(&[plain(&[0.0, 500.0])], lasting(60.0)).end(), (60.0, End::Completed));
}

#[test]
fn a_join_turn_that_is_never_sent_counts_as_suppressed() {
    let traces = [trace([root(0.0), agent(1.0, 3.0, &[2.0]), root(8.0)])];
    for child_seconds in [1.0, 9.0] {
        let run = replay_with(&traces, lasting(5.0), &[("a0", after(child_seconds))]);
        let BranchStats { children_delayed, parents_suspended, parents_resumed, joins_suppressed, .. } = run.stats;
        assert_eq!((children_delayed, parents_suspended, parents_resumed, joins_suppressed), (1, 1, 0, 1));
    }
}

#[test]
fn the_request_count_covers_all_streams_and_lanes() {
    let traces = [trace([root(0.0), agent(1.0, 3.0, &[1.0, 2.0]), root(4.0)])];
    let run = |limit| replay(&traces, Config { lanes: 2, max_requests: Some(limit), ..lasting(60.0) });
    assert_eq!((run(3).measured().as_str(), run(3).end()), ("0:r0 0:r0/1 1:a0", (2.0, End::Completed)));
    assert_eq!((run(1).measured().as_str(), run(1).end()), ("0:r0", (1.0, End::Completed)));
}

fn started(config: Config) -> Scheduler {
    let mut scheduler = Scheduler::new([plain(&[0.0, 3.0, 6.0])].into(), config, Duration::ZERO);
    assert_eq!(actions(&mut scheduler).len(), 2);
    scheduler
}

fn actions(scheduler: &mut Scheduler) -> Vec<Action> {
    std::iter::from_fn(|| scheduler.poll_action()).collect()
}

#[test]
fn a_late_caller_learns_when_each_thing_was_due() {
    let mut scheduler = started(lasting(10.0));
    scheduler.handle_return(secs(1.0), ROOT, Outcome::Succeeded);
    assert!(!scheduler.handle_return(secs(99.0), ROOT, Outcome::Succeeded), "it came after the grace period");
    let [Action::Send(dispatch), finish] = actions(&mut scheduler)[..] else { panic!("one send and the end") };
    assert_eq!((dispatch.due, finish), (secs(3.0), Action::Finish { at: secs(40.0), end: End::Completed }));
}

#[test]
fn an_interrupt_ends_the_run_at_once_and_once() {
    let mut scheduler = started(lasting(10.0));
    scheduler.handle_interrupt(secs(0.5));
    scheduler.handle_interrupt(secs(0.6));
    assert!(!scheduler.handle_return(secs(1.0), ROOT, Outcome::Succeeded));
    assert_eq!(actions(&mut scheduler), [Action::Finish { at: secs(0.5), end: End::Interrupted }]);
    assert_eq!(scheduler.poll_timeout(), None);
}

#[test]
fn endless_limits_do_not_overflow() {
    let forever = Some(Duration::MAX);
    let limits = Config {
        grace: forever,
        warmup_grace: forever,
        system_idle_cap: forever,
        trace_idle_cap: forever,
        ..lasting(0.0)
    };
    let mut scheduler = started(Config { duration: Duration::MAX, max_requests: Some(2), ..limits });
    scheduler.handle_return(secs(1.0), ROOT, Outcome::Succeeded);
    assert_eq!(scheduler.poll_timeout(), Some(secs(3.0)));
    scheduler.handle_return(secs(4.0), ROOT, Outcome::Succeeded);
    assert_eq!(actions(&mut scheduler).pop(), Some(Action::Finish { at: secs(4.0), end: End::Completed }));
}
