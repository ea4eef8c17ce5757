//! Seeded runs with random settings, latencies, errors, overflows and stalls, all judged by the checker.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tracemill_schedule::{Abort, Action, Config, Dispatch, End, Outcome, Phase, Pressure, Sampling};
use tracemill_workload::build::{Options, build};
use tracemill_workload::{Trace, synth};

use crate::checker::{Rule, check};
use crate::replay::{Answer, Event, after, drive, lasting, secs};
use crate::traces::{agent, folder, request, try_trace};

/// `scale` is about the length of a pause in the traces, in seconds.
fn random_config(rng: &mut Pcg64, scale: f64) -> Config {
    let mut sometimes =
        |chance: f64, most: f64| rng.random_bool(chance).then(|| secs(rng.random_range(0.0..most * scale)));
    let [warmup_grace, system_idle_cap, trace_idle_cap, pressure_time] =
        [(0.2, 20.0), (0.5, 2.0), (0.5, 3.0), (0.3, 8.0)].map(|(chance, most)| sometimes(chance, most));
    let quota = rng.random_bool(0.5).then(|| Pressure::RequestsPerLane(rng.random_range(1..25)));
    Config {
        lanes: rng.random_range(1..7),
        seed: rng.random(),
        sampling: Sampling::Sequential,
        start_ratios: *[(0.0, 1.0), (0.25, 0.75), (0.0, 0.0), (1.0, 1.0)].choose(rng).unwrap(),
        burst_starts: rng.random_bool(0.2),
        pressure: pressure_time.map(Pressure::Duration).or(quota),
        warmup_grace,
        system_idle_cap: system_idle_cap.map(|cap| cap * u32::from(rng.random_bool(0.9))),
        trace_idle_cap: trace_idle_cap.map(|cap| cap * u32::from(rng.random_bool(0.9))),
        duration: secs(rng.random_range(5.0..60.0) * scale),
        grace: Some(secs(rng.random_range(0.0..3.0) * scale)),
        max_requests: rng.random_bool(0.15).then(|| rng.random_range(1..100)),
        failure_threshold: rng.random_bool(0.2).then_some(0.15),
    }
}

fn random_server(mut rng: Pcg64, scale: f64) -> impl FnMut(&Dispatch) -> Answer {
    let trouble = *[0.0, 0.02, 0.1].choose(&mut rng).unwrap();
    let slowest = scale * [0.2, 1.0, 4.0].choose(&mut rng).unwrap();
    move |dispatch| {
        // A root's failure ends warmup, and most runs should get further than that.
        let trouble =
            if (dispatch.phase, dispatch.slot.stream) == (Phase::Warmup, 0) { trouble / 20.0 } else { trouble };
        let failure =
            [Outcome::Failed, Outcome::Overflowed, Outcome::Empty].into_iter().find(|_| rng.random_bool(trouble));
        let answer = (secs(rng.random_range(0.01..1.0) * slowest), failure.unwrap_or(Outcome::Succeeded));
        (!rng.random_bool(trouble / 30.0)).then_some(answer)
    }
}

/// Counts what the runs came across, so that a test can require that they were not trivial.
fn simulate(seeds: u64, scale: f64, mut corpus: impl FnMut(&mut Pcg64) -> Vec<Trace>) -> BTreeMap<&'static str, u64> {
    let mut seen = BTreeMap::new();
    for seed in 0..seeds {
        let mut rng = Pcg64::seed_from_u64(seed);
        let (traces, config) = (corpus(&mut rng), random_config(&mut rng, scale));
        let run = drive(&traces, &config, random_server(rng, scale));
        assert_eq!(check(&traces, &config, &run.events), Ok(run.order_conflicts), "seed {seed}: {config:?}");

        let stats = run.stats;
        assert_eq!(
            stats.children_spawned,
            stats.children_completed + stats.children_errored + stats.children_truncated
        );
        assert_eq!(stats.parents_suspended, stats.parents_resumed + stats.joins_suppressed);
        let end = match run.end().1 {
            End::Aborted(Abort::WarmupFailed(_)) => "warmup failed",
            End::Aborted(Abort::WarmupSilent(_)) => "warmup silent",
            End::Aborted(Abort::WarmupNotDrained(_)) => "warmup not drained",
            End::Aborted(Abort::TooManyErrors { .. }) => "too many errors",
            End::Completed | End::Interrupted => "completed",
        };
        let recycled =
            run.sends().map(|dispatch| dispatch.play + 1).max().unwrap_or(0).saturating_sub(config.lanes.into());
        let counts =
            [("requests", run.sends().count() as u64), ("recycled", recycled), ("joins", stats.parents_resumed)];
        for (what, count) in counts.into_iter().chain([("conflicts", run.order_conflicts), (end, 1)]) {
            *seen.entry(what).or_default() += count;
        }
    }
    println!("{seen:?}");
    assert!(seen["completed"] > seeds / 2 && seen["recycled"] > seeds && seen["joins"] > seeds / 2, "{seen:?}");
    seen
}

fn sample(traces: &[Trace], rng: &mut Pcg64) -> Vec<Trace> {
    (0..rng.random_range(1..5)).map(|_| traces.choose(rng).unwrap().clone()).collect()
}

#[test]
fn made_traces_keep_every_rule() {
    let traces = folder("fixtures/traces");
    let seen = simulate(300, 1.0, |rng| sample(&traces, rng));
    assert_eq!(seen.len(), 9, "every way to end should occur: {seen:?}");
}

fn synthetic(count: u64) -> Vec<Trace> {
    (0..count).map(|index| build(synth::recording(1, index), &Options::default()).unwrap().unwrap()).collect()
}

#[test]
fn synthetic_traces_keep_every_rule() {
    // Few have subagents, and a run covers only a part of a long one, so most of the sample is short ones with joins.
    let (mut traces, mut others): (Vec<_>, Vec<_>) =
        synthetic(400).into_iter().partition(|trace| !trace.branches.is_empty() && trace.streams[0].turns.len() < 40);
    others.truncate(5);
    traces.extend(others);
    assert_eq!(simulate(120, 20.0, |rng| sample(&traces, rng))["conflicts"], 0);
}

#[test]
#[ignore = "needs ../shared"]
fn real_traces_keep_every_rule() {
    let traces = folder("../shared/data/traces");
    assert_eq!(simulate(200, 30.0, |rng| sample(&traces, rng))["conflicts"], 0);
}

/// Interleaved workers and subagents, some empty, with times that may tie, be dropped or contradict the file's order.
fn tangled_trace(rng: &mut Pcg64) -> Option<Trace> {
    let (mut now, disorder) = (0.0, *[0, 0, 12].choose(rng).unwrap());
    let mut entries = vec![request("root", 0.0, 1.0)];
    for _ in 0..rng.random_range(0..14) {
        now += f64::from(rng.random_range(0..4));
        let start = (now - f64::from(rng.random_range(0..=disorder))).max(0.0);
        entries.push(match *["root", "root", "one", "two", "agent"].choose(rng).unwrap() {
            "agent" => {
                let turns =
                    Vec::from_iter((0..rng.random_range(0..4)).map(|_| start + f64::from(rng.random_range(0..9))));
                agent(start, start + f64::from(rng.random_range(0..9)), &turns)
            }
            chain => request(chain, start, f64::from(rng.random_range(0..3))),
        });
    }
    try_trace(entries, rng.random_bool(0.1))
}

#[test]
fn tangled_traces_keep_every_rule() {
    let seen = simulate(400, 1.0, |rng| std::iter::repeat_with(|| tangled_trace(rng)).flatten().take(3).collect());
    assert!(seen["conflicts"] > 0);
}

#[test]
fn ten_thousand_lanes_run_to_the_end() {
    let pressure = Some(Pressure::RequestsPerLane(2));
    let guards = Config { system_idle_cap: Some(secs(10.0)), trace_idle_cap: Some(secs(30.0)), ..lasting(100.0) };
    let config = Config { lanes: 10_288, start_ratios: (0.25, 0.75), sampling: Sampling::Shuffle, pressure, ..guards };
    let run = drive(&synthetic(20), &config, |_| after(5.0));
    let mut measured = vec![0; config.lanes as usize];
    run.sends()
        .for_each(|dispatch| measured[dispatch.slot.lane as usize] += u32::from(dispatch.phase == Phase::Profiling));
    assert!(measured.iter().all(|&requests| requests >= 2), "the trace guard lets no lane rest for more than 30 s");
    assert_eq!(run.end().1, End::Completed);
}

/// Gives the scheduler other traces or settings than the checker, which stands for a scheduler that ignores a rule.
#[test]
fn the_checker_catches_a_scheduler_that_breaks_a_rule() {
    let traces = folder("fixtures/traces");
    let config = Config { lanes: 6, ..lasting(60.0) };
    let verdict = |change_trace: fn(&mut Trace), changed: Config| {
        let mut others = traces.clone();
        others.iter_mut().for_each(change_trace);
        let slow_children = |dispatch: &Dispatch| after(if dispatch.slot.stream == 0 { 0.1 } else { 3.0 });
        check(&traces, &config, &drive(&others, &changed, slow_children).events).map_err(|(rule, _)| rule)
    };
    let with_traces = |change| verdict(change, config.clone());
    let with_settings = |changed| verdict(|_| (), changed);
    assert!(with_traces(|_| ()).is_ok());
    assert_eq!(with_traces(|trace| trace.streams[0].turns[1].delay_ms *= 0.999), Err(Rule::Delay));
    assert_eq!(with_traces(|trace| trace.streams[0].turns[1].delay_ms += 0.001), Err(Rule::Promptness));
    assert_eq!(
        with_traces(|trace| trace.branches.iter_mut().for_each(|branch| branch.join_turn = None)),
        Err(Rule::Join)
    );
    let without_barriers = |trace: &mut Trace| {
        trace.streams.iter_mut().flat_map(|stream| &mut stream.turns).for_each(|turn| turn.after.clear());
    };
    assert_eq!(with_traces(without_barriers), Err(Rule::Barrier));
    assert_eq!(with_settings(Config { lanes: 7, ..config.clone() }), Err(Rule::Lanes));
    assert_eq!(with_settings(Config { lanes: 5, ..config.clone() }), Err(Rule::Promptness));
    assert_eq!(with_settings(Config { trace_idle_cap: Some(secs(0.5)), ..config.clone() }), Err(Rule::Delay));
    assert_eq!(with_settings(Config { duration: secs(70.0), ..config.clone() }), Err(Rule::Phases));
    assert_eq!(with_settings(Config { grace: Some(Duration::ZERO), ..config.clone() }), Err(Rule::Phases));
}

#[test]
fn the_checker_catches_a_request_that_ends_twice_and_a_run_that_never_ends() {
    let (traces, config) = (folder("fixtures/traces"), lasting(20.0));
    let events = drive(&traces, &config, |_| after(1.0)).events;
    let verdict = |events: &[Event]| check(&traces, &config, events).map_err(|(rule, _)| rule);
    let first_return = events.iter().position(|event| matches!(event, Event::Returned { .. })).unwrap();
    assert_eq!(verdict(&[&events[..=first_return], &events[first_return..]].concat()), Err(Rule::Once));

    let Event::Acted(Action::Send(first)) = events[1] else { panic!("{:?}", events[1]) };
    let again = Event::Acted(Action::Send(Dispatch { number: 1, ..first }));
    assert_eq!(verdict(&[events[0], events[1], again]), Err(Rule::Once));
    assert_eq!(verdict(&events[..events.len() - 1]), Err(Rule::Phases));
}
