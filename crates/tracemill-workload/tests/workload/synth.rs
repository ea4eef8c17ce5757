//! Synthetic traces have the figures of the real corpus.

use rayon::prelude::*;
use tracemill_workload::{Trace, inspect, synth};

use crate::support::*;

#[test]
fn a_large_corpus_has_the_shape_of_the_real_one() {
    for seed in [0, 1] {
        let traces: Vec<Trace> = (0..3000).into_par_iter().map(|index| built(synth::recording(seed, index))).collect();
        let shape = inspect::shape(&traces);
        let [requests, input, output, think] =
            [shape.requests_per_trace, shape.input_tokens, shape.output_tokens, shape.think_seconds]
                .map(Option::unwrap);
        for (name, found, real) in [
            ("median requests", requests.p50, 48.0),
            ("mean requests", requests.mean, 80.0),
            ("input p10", input.p10, 43_000.0),
            ("input p50", input.p50, 110_000.0),
            ("input p90", input.p90, 300_000.0),
            ("output p10", output.p10, 103.0),
            ("output p50", output.p50, 218.0),
            ("output p90", output.p90, 937.0),
            ("median think time", think.p50, 10.0),
        ] {
            assert!((found / real - 1.0).abs() < 0.06, "seed {seed}: {name} is {found}, not {real}");
        }
        assert!(think.p99 > 30.0 * think.p50);
        assert!((0.94..0.96).contains(&shape.reused_block_fraction.unwrap()), "{shape:?}");
        assert!(shape.subagent_streams > 1000 && shape.compactions > 300, "{shape:?}");
        // A compaction continues its stream, unless the pause before it is over an hour.
        assert!(shape.flat_worker_streams < shape.compactions / 100);
        let mut spawns = traces.iter().flat_map(|trace| &trace.branches).filter(|branch| branch.id.contains(":spawn:"));
        assert!(spawns.all(|branch| branch.join_turn.is_some()));
        assert!(traces.iter().flat_map(Trace::turns).all(|turn| turn.prompt_tokens == turn.recorded_tokens));
    }
}

#[test]
fn a_trace_depends_on_its_seed_and_number_alone() {
    let entries = |seed, index| synth::recording(seed, index).entries;
    assert!(entries(1, 2) == entries(1, 2) && entries(1, 2) != entries(2, 1) && entries(1, 2) != entries(1, 3));
}

#[test]
fn a_trace_survives_its_file_format() {
    let original =
        (0..).map(|index| synth::recording(0, index)).find(|made| made.requests().count() > made.entries.len());
    assert!(original.as_ref() == Some(&recording(&serde_json::json!(original))));
}
