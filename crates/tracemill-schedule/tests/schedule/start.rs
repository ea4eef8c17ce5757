//! Where a lane's first play starts, and its state there.

use std::collections::BTreeSet;

use tracemill_schedule::{Config, Phase, start_instant_ms};
use tracemill_workload::Trace;

use crate::replay::{from_ratio, lasting, replay};
use crate::traces::{agent, folder, plain, root, trace, try_trace};

fn assert_starts(traces: &[Trace], id: &str, lane: u32, instant_ms: f64, root_turn: u32) {
    let trace = traces.iter().find(|trace| trace.id == id).unwrap();
    let config = Config { lanes: lane + 1, start_ratios: (0.25, 0.75), ..lasting(3600.0) };
    assert!((start_instant_ms(trace, 42, lane, config.start_ratios) - instant_ms).abs() < 0.001);
    let run = replay(std::slice::from_ref(trace), Config { max_requests: Some(200), ..config });
    let roots = run.sends().filter(|dispatch| (dispatch.slot.lane, dispatch.slot.stream) == (lane, 0));
    let first_two: Vec<_> = roots.take(2).map(|dispatch| (dispatch.phase, dispatch.turn)).collect();
    assert_eq!(first_two, [(Phase::Warmup, root_turn - 1), (Phase::Profiling, root_turn)]);
}

#[test]
fn a_made_trace_starts_where_upstream_starts_it() {
    assert_starts(&folder("fixtures/traces"), "made_workers", 2, 8318.577, 2);
}

#[test]
#[ignore = "needs ../shared"]
fn real_traces_start_where_upstream_starts_them() {
    let traces = folder("../shared/data/traces");
    assert_starts(&traces, "trace_0291", 0, 955_537.176, 15);
    assert_starts(&traces, "trace_0277", 1, 313_097.768, 6);
}

#[test]
fn the_next_turn_is_the_first_at_or_after_the_instant() {
    let traces = [plain(&[0.0, 10.0, 20.0, 30.0, 40.0])];
    for (ratio, warmup, measured) in [
        (0.0, "", "0:r0 10:r1"),
        (0.5, "0:r1", "0:r2 10:r3"),
        // Turn 2 was in flight at 20.5 s, and counts as complete.
        (0.5125, "0:r2", "0:r3 10:r4 11:r0"),
        (1.0, "0:r3", "0:r4 1:r0 11:r1"),
    ] {
        let run = replay(&traces, from_ratio(ratio, lasting(15.0)));
        assert_eq!((run.warmup().as_str(), run.measured().as_str()), (warmup, measured), "{ratio}");
    }
}

#[test]
fn a_branch_is_pending_live_or_finished() {
    let traces = [trace([root(0.0), root(10.0), root(20.0), agent(23.0, 33.0, &[23.0, 30.0]), root(40.0)])];
    for (instant, warmup, measured) in [
        (20.0, "0:r1", "0:r2 1:a0 8:a1 20:r3"),
        // The root has passed the spawn turn, so the child is live at turn 0 and has no primer.
        (22.5, "0:r2", "0:a0 7:a1 17:r3 18:r0"),
        (28.0, "0:r2 3:a0", "0:a1 10:r3 11:r0"),
        (35.0, "0:r2", "0:r3 1:r0 11:r1"),
    ] {
        let run = replay(&traces, from_ratio(instant / 40.0, lasting(20.5)));
        assert_eq!((run.warmup().as_str(), run.measured().as_str()), (warmup, measured), "{instant}");
    }
}

#[test]
fn a_branch_that_began_before_the_instant_is_not_spawned_again() {
    let traces = [trace([root(0.0), root(20.0), agent(5.0, 31.0, &[5.0, 30.0]), root(40.0)])];
    let run = replay(&traces, from_ratio(0.25, lasting(20.5)));
    assert_eq!((run.warmup().as_str(), run.measured().as_str()), ("0:r0 5:a0", "0:r1 10:a1 20:r2"));
}

#[test]
fn a_gated_root_has_a_primer_but_does_not_set_the_phases_start() {
    let traces = [trace([root(0.0), agent(3.0, 4.0, &[3.0, 30.0]), root(10.0), root(40.0)])];
    let run = replay(&traces, from_ratio(0.2, lasting(10.0)));
    assert_eq!((run.warmup().as_str(), run.measured().as_str()), ("0:r0 3:a0", "0:a1 1:r1"));
}

#[test]
fn a_play_whose_root_is_finished_consists_of_its_children() {
    let run = replay(&[trace([root(0.0), agent(3.0, 41.0, &[3.0, 20.0, 40.0])])], from_ratio(0.5, lasting(21.5)));
    assert_eq!((run.warmup().as_str(), run.measured().as_str()), ("0:a0", "0:a1 20:a2 21:r0"));
}

fn untimed(turns: u32) -> Trace {
    try_trace((0..turns).map(|turn| root(f64::from(turn * 100))).collect(), true).unwrap()
}

#[test]
fn without_times_a_turn_in_the_range_is_the_primer() {
    let primers = |ratios| {
        let run = replay(&[untimed(10)], Config { lanes: 60, start_ratios: ratios, ..lasting(0.5) });
        let warmup = run.sends().filter(|dispatch| dispatch.phase == Phase::Warmup);
        Vec::from_iter(warmup.map(|dispatch| dispatch.turn).collect::<BTreeSet<_>>())
    };
    assert_eq!(primers((0.25, 0.75)), [2, 3, 4, 5, 6, 7]);
    assert_eq!(primers((0.7, 1.0)), [7, 8]);
}

#[test]
fn without_times_a_single_turn_is_skipped_only_as_a_first_play() {
    let run = replay(&[untimed(1), untimed(4)], from_ratio(0.25, lasting(4.5)));
    assert_eq!((run.warmup().as_str(), run.measured().as_str()), ("0:r1", "0:r2 1:r3 2:r0 3:r0 4:r1"));
    assert_eq!(replay(&[untimed(1)], lasting(1.5)).measured(), "0:r0 1:r0");
}
