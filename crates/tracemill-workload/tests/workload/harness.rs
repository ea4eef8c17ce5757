//! Builds many traces both here and with the loader of `agentx-harness`, under many settings, and compares them.

use std::path::Path;
use std::process::Command;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};
use tracemill_workload::build::{self, Detection, Options};
use tracemill_workload::shrink::{Target, shrink};
use tracemill_workload::{Message, Trace, describe, synth};

use crate::random;
use crate::support::{difference, fixture, folder, recording, recordings, shared};

fn random_options(rng: &mut Pcg64) -> Options {
    let mut pick = |values: &[u32]| *values.choose(rng).expect("there are values");
    let some = |value: u32| (value > 0).then_some(value);
    Options {
        detection: Detection {
            split_flattened_agents: pick(&[0, 1, 1, 1, 1]) == 1,
            seam_max_gap_seconds: pick(&[2, 3600]).into(),
            seam_min_overlap_ratio: f64::from(pick(&[1, 5, 9])) / 10.0,
            aux_max_requests: pick(&[0, 1, 1, 3]),
            aux_isl_floor: pick(&[0, 300, 16384]),
            aux_isl_ratio: f64::from(pick(&[1, 5])) / 10.0,
            aux_cross_model: pick(&[0, 1]) == 1,
            aux_reduction_osl_max: pick(&[0, 65, 4000]),
            aux_reduction_ratio: pick(&[2, 20]).into(),
            worker_group_min: pick(&[0, 1, 2, 3]),
        },
        max_input_tokens: some(pick(&[0, 0, 0, 600])),
        max_output_tokens: some(pick(&[0, 0, 70])),
        ignore_delays: false,
        use_think_time: pick(&[0, 1]) == 1,
        delay_cap_seconds: some(pick(&[0, 3])).map(f64::from),
        tool_shaped: pick(&[0, 1]) == 1,
    }
}

fn options_json(options: &Options) -> Value {
    let detection = &options.detection;
    json!({
        "variables": {
            "SPLIT_FLATTENED_AGENTS": detection.split_flattened_agents,
            "SEAM_MAX_GAP_SECONDS": detection.seam_max_gap_seconds,
            "SEAM_MIN_OVERLAP_RATIO": detection.seam_min_overlap_ratio,
            "AUX_MAX_REQUESTS": detection.aux_max_requests,
            "AUX_ISL_FLOOR": detection.aux_isl_floor,
            "AUX_ISL_RATIO": detection.aux_isl_ratio,
            "AUX_CROSS_MODEL": detection.aux_cross_model,
            "AUX_REDUCTION_OSL_MAX": detection.aux_reduction_osl_max,
            "AUX_REDUCTION_RATIO": detection.aux_reduction_ratio,
            "WORKER_GROUP_MIN": detection.worker_group_min,
        },
        "max_isl": options.max_input_tokens,
        "max_osl": options.max_output_tokens,
        "think_time": options.use_think_time,
        "delay_cap": options.delay_cap_seconds,
        "tool_shaped": options.tool_shaped,
    })
}

/// The streams with the fields that the harness's loader has, and every turn's messages in full.
fn comparable(trace: &Trace) -> Value {
    let remove = |value: &mut Value, keys: &[&str]| {
        value.as_object_mut().expect("an object").retain(|key, _| !keys.contains(&key.as_str()));
    };
    let message = |message: &&Message| {
        let role = if message.answers_tool_call { json!("tool") } else { json!(message.role) };
        json!([role, message.tokens(trace.block_size)])
    };
    // For a later turn of no tokens the harness sends no message at all, which servers refuse.
    let has_counterpart = |message: &&&Message| message.turn == 0 || message.tokens(trace.block_size) > 0;
    let mut streams = describe::streams(trace, 2)["streams"].take();
    for (at, stream) in trace.streams.iter().enumerate() {
        remove(&mut streams[at], &["spawn_on", "offset_ms"]);
        for number in 0..stream.turns.len() {
            let turn = &mut streams[at]["turns"][number];
            remove(turn, &["in", "tokens", "keep", "append"]);
            turn["messages"] = stream.messages(number).iter().filter(has_counterpart).map(message).collect();
        }
    }
    streams
}

fn harness_streams(cases: &[(Value, Options)]) -> Vec<Value> {
    let venv = std::env::var("TRACEMILL_TEST_HARNESS").expect("TRACEMILL_TEST_HARNESS names the harness's venv");
    let line = |(trace, options): &(Value, Options)| json!({ "trace": trace, "options": options_json(options) });
    let lines: String = cases.iter().map(|case| format!("{}\n", line(case))).collect();
    let folder = folder(&[("cases.jsonl", lines.as_bytes())]);
    let output = Command::new(Path::new(&venv).join("bin/python"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/workload/harness_streams.py"))
        .stdin(std::fs::File::open(folder.path().join("cases.jsonl")).expect("it was written"))
        .current_dir(folder.path())
        .output()
        .expect("Python starts");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let streams = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    streams.collect::<Result<_, _>>().expect("it prints JSON")
}

/// Both must build the same streams or both refuse, and most cases must build.
fn compare(cases: &[(Value, Options)]) {
    let theirs = harness_streams(cases);
    assert_eq!(theirs.len(), cases.len());
    let (mut same, mut differences) = (0, Vec::new());
    for ((trace, options), theirs) in cases.iter().zip(theirs) {
        let found = match build::build(recording(trace), options) {
            Ok(Some(ours)) => difference(&comparable(&ours), &theirs).or_else(|| {
                same += 1;
                None
            }),
            // The harness keeps a trace with no top-level request as a root with no turn.
            _ if theirs.get("error").is_some() || theirs[0]["turns"] == json!([]) => None,
            refusal => Some(format!(": only the harness builds it: {refusal:?}")),
        };
        differences.extend(found.map(|found| format!("{}{found}", trace["id"])));
    }
    println!("{same} of {} cases gave the same streams", cases.len());
    let shown = differences[..differences.len().min(12)].join("\n");
    assert!(differences.is_empty(), "{} differences:\n{shown}", differences.len());
    assert!(same > cases.len() * 2 / 3);
}

#[test]
#[ignore = "needs agentx-harness"]
fn tangled_traces_give_the_streams_of_the_harness() {
    let mut rng = Pcg64::seed_from_u64(0);
    let mut options = |seed| if seed % 2 == 0 { Options::default() } else { random_options(&mut rng) };
    compare(&(0..3000).map(|seed| (random::trace(seed), options(seed))).collect::<Vec<_>>());
}

/// Drops, swaps or retimes an entry, or changes its model.
fn mutate(trace: &mut Value, rng: &mut Pcg64) {
    let entries = trace["requests"].as_array_mut().expect("a list");
    let [at, other] = [(); 2].map(|()| rng.random_range(0..entries.len()));
    match rng.random_range(0..5) {
        0 if entries.len() > 1 => drop(entries.remove(at)),
        1 => entries.swap(at, at.saturating_sub(1)),
        2 => entries[at]["t"] = entries[other]["t"].clone(),
        3 if entries[at]["type"] != "subagent" => entries[at]["model"] = "another".into(),
        _ if entries[at]["type"] != "subagent" => entries[at]["api_time"] = rng.random_range(0.0..100.0).into(),
        _ => entries[at]["duration_ms"] = Value::Null,
    }
}

#[test]
#[ignore = "needs agentx-harness and ../shared"]
fn mutated_made_real_and_synthetic_traces_give_the_streams_of_the_harness() {
    let mut originals = [recordings(&fixture("traces")), recordings(&shared("data/traces"))].concat();
    originals.extend((0..20).map(|index| synth::recording(5, index)));
    let mut rng = Pcg64::seed_from_u64(0);
    let mut cases = Vec::new();
    for original in originals {
        let small = shrink(original, Target { max_context: 16_384, block_size: None, time_scale: 1.0 }).unwrap();
        for mutations in 0..8 {
            let mut trace = json!(small);
            (0..mutations).for_each(|_| mutate(&mut trace, &mut rng));
            cases.push((trace, Options::default()));
        }
    }
    compare(&cases);
}
