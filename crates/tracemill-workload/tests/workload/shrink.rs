//! Shrunk traces fit, and keep their sharing and shape.

use serde_json::{Value, json};
use tracemill_workload::build::{self, Options};
use tracemill_workload::shrink::{Target, shrink};
use tracemill_workload::weka::Recording;
use tracemill_workload::{Role, Source, Trace, inspect, synth};

use crate::random;
use crate::support::*;

fn target(max_context: u32) -> Target {
    Target { max_context, block_size: None, time_scale: 1.0 }
}

fn assert_fits(trace: &Trace, max_context: u32) {
    assert!(trace.peak_context <= max_context, "{}", trace.id);
    assert!(trace.turns().all(|turn| turn.prompt_tokens + turn.max_tokens <= max_context), "{}", trace.id);
}

/// Which requests each stream has, and where it is spawned and joined.
fn structure(trace: &Trace) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let streams = trace.streams.iter().map(|stream| {
        let branch = stream.anchor.map(|anchor| &trace.branches[anchor.branch as usize]);
        let sources: Vec<Source> = stream.turns.iter().map(|turn| turn.source).collect();
        (sources, branch.map(|branch| (branch.spawn_turn, branch.join_turn)))
    });
    streams.collect()
}

fn assert_shape_is_kept(recordings: &[Recording], target: Target) {
    let before: Vec<Trace> = recordings.iter().cloned().map(built).collect();
    let after: Vec<Trace> =
        recordings.iter().map(|old| built(shrink(old.clone(), target).expect("it shrinks"))).collect();
    for (old, new) in before.iter().zip(&after) {
        assert_fits(new, target.max_context);
        assert!(structure(old) == structure(new), "{} has other streams with {target:?}", old.id);
        let block = f64::from(new.block_size);
        let factor = ((f64::from(target.max_context) - block - 1.0) / f64::from(old.peak_context)).min(1.0);
        let is_scaled = |old: u32, new: u32, slack: f64| (f64::from(old) * factor - f64::from(new)).abs() <= slack;
        for (old, new) in old.turns().zip(new.turns()) {
            assert!(is_scaled(old.prompt_tokens, new.prompt_tokens, block.max(64.0 * factor) + 1.0));
            assert!(is_scaled(old.max_tokens, new.max_tokens, 1.0));
            assert!((old.start_ms * target.time_scale - new.start_ms).abs() < 1e-3);
        }
        let opens_with_system = |trace: &Trace| trace.streams[0].messages(0)[0].role == Role::System;
        assert_eq!(opens_with_system(old), opens_with_system(new));
        // What a turn shares with the one before it is scaled too.
        let pairs = |trace: &Trace| -> Vec<u32> {
            let pairs = trace.streams.iter().flat_map(|stream| stream.turns.windows(2));
            pairs.map(|pair| pair[0].ids.common_prefix(&pair[1].ids) * trace.block_size).collect()
        };
        assert!(pairs(old).into_iter().zip(pairs(new)).all(|(old, new)| is_scaled(old, new, block + 1.0)));
    }
    let [old, new] =
        [before, after].map(|traces| inspect::shape(&traces).reused_block_fraction.expect("there are ids"));
    println!("{target:?}: {old:.4} of blocks were reused, and now {new:.4}");
    assert!((old - new).abs() < 0.02);
}

#[test]
fn synthetic_traces_keep_their_shape() {
    let recordings: Vec<Recording> = (0..12).map(|index| synth::recording(2, index)).collect();
    assert_shape_is_kept(&recordings, target(4096));
    assert_shape_is_kept(&recordings, Target { max_context: 1000, block_size: Some(16), time_scale: 0.01 });
}

#[test]
#[ignore = "needs ../shared"]
fn real_traces_keep_their_shape() {
    let recordings = recordings(&shared("data/traces"));
    for max_context in [2048, 4096, 8192, 32_768, 131_072] {
        assert_shape_is_kept(&recordings, target(max_context));
    }
    assert_shape_is_kept(&recordings, Target { max_context: 2048, block_size: Some(16), time_scale: 0.01 });
}

#[test]
fn any_trace_that_loads_shrinks_to_fit_or_is_refused_with_the_cause() {
    let mut shrunk = 0;
    for seed in 0..400 {
        let json = random::trace(seed);
        let original = recording(&json);
        let target = Target { block_size: Some([64, 64, 16, 5][seed as usize % 4]), ..target(256 + seed as u32 * 7) };
        match (build::build(original.clone(), &Options::default()), shrink(original, target)) {
            (Ok(_), Ok(small)) => {
                assert_fits(&built(small), target.max_context);
                shrunk += 1;
            }
            // Entries that are out of time order or lack ids can change places once a worker appears among them.
            (Ok(_), Err(fault)) => {
                assert_says(fault.cause, &["once shrunk", "list the requests in the order of their times"]);
                let entries = json["requests"].as_array().unwrap();
                let lacks_ids =
                    |entry: &Value| entry["hash_ids"] == json!([]) || entry["in"].as_u64().is_some_and(|n| n < 64);
                assert!(entries.iter().any(lacks_ids) || !entries.is_sorted_by_key(|entry| entry["t"].as_f64()));
            }
            (loaded, small) => assert!(loaded.is_err() && small.is_err(), "seed {seed}: {small:?}"),
        }
    }
    assert!(shrunk > 300);
}

#[test]
fn a_trace_that_fits_is_left_alone() {
    let original = synth::recording(0, 0);
    assert!(shrink(original.clone(), target(original.peak_context(None))).unwrap() == original);
}

#[test]
fn a_target_that_cannot_be_met_is_refused() {
    let cause = |target| shrink(synth::recording(0, 0), target).unwrap_err().cause;
    assert_says(cause(target(255)), &["must hold 4 blocks of 64 tokens"]);
    assert_says(cause(Target { block_size: Some(65), ..target(4096) }), &["from 1 to the trace's own 64"]);
}
