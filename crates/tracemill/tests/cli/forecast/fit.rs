//! `--fit`, mostly on records that the engine model makes in virtual time, so that the true speeds are known.

use std::time::Duration;

use serde_json::{Value, json};
use tracemill_sim::engine::{BlockRun, Engine, EngineConfig, EventKind, Request};

use super::{Folder, LOAD, assert_near, number, warning_codes};
use crate::support::shared;

const MS: u64 = 1_000_000;
const TRUE_SPEEDS: [(&str, f64); 7] = [
    ("step-ms", 20.0),
    ("decode-ms", 0.8),
    ("context-ms", 6.0),
    ("prefill-rate", 20_000.0),
    ("attention-ms", 500.0),
    ("request-ms", 30.0),
    ("tokenize-ms", 1000.0),
];

/// The records of requests that start about `gap_ms` apart and share a prefix of any length.
fn records(gap_ms: u64) -> Vec<Value> {
    let mut engine = Engine::new(EngineConfig {
        step: Duration::from_millis(20),
        decode_per_request: Duration::from_micros(800),
        decode_per_million_tokens: Duration::from_millis(6),
        prefill_tokens_per_second: 20_000.0,
        attention_per_billion_pairs: Duration::from_millis(500),
        ..EngineConfig::default()
    });
    let mut state = 1u64;
    let mut draw = |below: u32| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as u32 % below
    };
    let (mut records, mut arrival_ns) = (Vec::new(), 1000 * MS);
    let metric = |value: f64, unit: &str| json!({"value": value, "unit": unit});
    for tag in 0..1000 {
        let (shared, own, output_tokens) = (draw(3000), 1 + draw(10).pow(2), 2 + draw(400));
        let prompt_tokens = (shared + own) * 64;
        arrival_ns += gap_ms * MS * u64::from(20 + draw(160)) / 100;
        let blocks = vec![BlockRun { first: 0, len: shared }, BlockRun { first: (tag + 1) << 32, len: own }];
        engine.submit(Request { tag, blocks, prompt_tokens, output_tokens }, arrival_ns).unwrap();
        records.push(json!({
            "metadata": {"request_start_ns": arrival_ns - 30 * MS - u64::from(prompt_tokens) * 1000},
            "metrics": {
                "input_sequence_length": metric(prompt_tokens.into(), "tokens"),
                "output_sequence_length": metric(output_tokens.into(), "tokens"),
            },
        }));
    }
    engine.advance(u64::MAX);
    while let Some(event) = engine.poll_event() {
        let record = &mut records[event.tag as usize];
        let elapsed = metric((event.at_ns as f64 - number(record, "/metadata/request_start_ns")) / 1e6, "ms");
        let (tag, value) = match event.kind {
            EventKind::Admitted { cached_tokens, .. } => {
                ("usage_prompt_cache_read_tokens", metric(cached_tokens.into(), "tokens"))
            }
            EventKind::FirstToken => ("time_to_first_token", elapsed),
            EventKind::Finished => ("request_latency", elapsed),
        };
        record["metrics"][tag] = value;
    }
    records
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

fn fitted(folder: &Folder, records: impl AsRef<[u8]>, flags: &str) -> Value {
    folder.write("profile_export.jsonl", records);
    folder.forecast(&format!("{LOAD} --concurrency 4 --fit . {flags}"))
}

fn speed<'a>(forecast: &'a Value, flag: &str) -> &'a Value {
    forecast["fit"]["speeds"].as_array().unwrap().iter().find(|speed| speed["flag"] == flag).unwrap()
}

#[test]
fn it_finds_the_speeds_of_a_busy_engine_and_its_flags_repeat_the_forecast() {
    let folder = Folder::with_traces();
    let forecast = fitted(&folder, lines(&records(1000)), "");
    for (flag, wanted) in TRUE_SPEEDS {
        assert_eq!(speed(&forecast, flag)["source"], "estimated", "{flag}");
        assert_near(number(&forecast["deployment"], &format!("/{flag}")), wanted, 0.1);
    }
    assert!(number(&forecast, "/fit/decode/median_error") < 0.02 && warning_codes(&forecast).is_empty());

    let table = folder.run(&format!("forecast {LOAD} --concurrency 4 --fit profile_export.jsonl")).stdout;
    let flags: String = table.lines().skip(1).take_while(|line| !line.is_empty()).collect();
    assert_eq!(folder.forecast(&format!("{LOAD} --concurrency 4 {flags}"))["points"], forecast["points"]);
}

#[test]
fn stalls_of_the_server_count_towards_its_speeds() {
    let mut records = records(200_000);
    for record in records.iter_mut().step_by(10) {
        let [first, last] =
            ["time_to_first_token", "request_latency"].map(|tag| number(&record["metrics"][tag], "/value"));
        record["metrics"]["request_latency"]["value"] = (first + 4.0 * (last - first)).into();
    }
    // A tenth of the responses take four times as long, so the mean step is 30% longer than most.
    let forecast = fitted(&Folder::with_traces(), lines(&records), "");
    assert_near(number(&forecast, "/deployment/step-ms"), 20.7 * 1.3, 0.05);
}

#[test]
fn a_flag_wins_even_if_it_has_the_default_value() {
    let forecast = fitted(&Folder::with_traces(), lines(&records(1000)), "--step-ms 8");
    assert_eq!(*speed(&forecast, "step-ms"), json!({"flag": "step-ms", "value": 8.0, "source": "given"}));
    assert!(number(&forecast, "/deployment/decode-ms") > 1.0, "the others make up for it");
    let too_slow = fitted(&Folder::with_traces(), lines(&records(200_000)), "--step-ms 25");
    assert_near(number(&too_slow, "/deployment/prefill-rate"), 20_000.0, 0.3);
}

#[test]
fn what_a_run_cannot_show_keeps_its_default_and_says_why() {
    let folder = Folder::with_traces();
    let mut records = records(200_000);
    let alone = fitted(&folder, lines(&records), "");
    assert_eq!(speed(&alone, "decode-ms")["reason"], "the size of the batch varies too little");
    assert_eq!(alone["deployment"]["decode-ms"], 0.1);
    assert_near(number(&alone, "/deployment/step-ms"), 20.7, 0.01);

    records.iter_mut().for_each(|record| record["metrics"]["usage_prompt_cache_read_tokens"] = Value::Null);
    let blind = fitted(&folder, lines(&records), "");
    assert_eq!(speed(&blind, "prefill-rate")["reason"], "the run does not say which tokens were cached");
    assert_eq!(warning_codes(&blind), ["fit_without_hits"]);
}

#[test]
fn a_run_without_counts_of_cached_tokens_gets_them_from_its_traces() {
    let folder = Folder::with_traces();
    // Each request is the first turn of a trace, which has no hit, and takes 10 µs a token.
    let record = |number: u64| {
        let (tokens, ms) = (1000 + 100 * number, 10 + number);
        json!({
            "metadata": {"request_start_ns": number * 1000 * MS, "conversation_id": "synth_0_000000", "turn_index": 0},
            "metrics": {
                "input_sequence_length": {"value": tokens, "unit": "tokens"},
                "output_sequence_length": {"value": 1, "unit": "tokens"},
                "time_to_first_token": {"value": ms, "unit": "ms"},
                "request_latency": {"value": ms, "unit": "ms"},
            },
        })
    };
    let forecast = fitted(&folder, lines(&(0..40).map(record).collect::<Vec<_>>()), "--step-ms 0");
    assert_eq!(forecast["fit"]["cached_tokens"], "assumed");
    assert_near(number(&forecast, "/deployment/prefill-rate"), 100_000.0, 0.001);
    assert_eq!(warning_codes(&forecast), ["fit_without_hits"]);
}

#[test]
fn a_run_with_a_prefix_is_found_but_not_chosen_among_several() {
    let folder = Folder::with_traces();
    let write_run = |prefix: &str| {
        folder.write(&format!("{prefix}.jsonl"), lines(&records(1000)[..60]));
        folder.write(&format!("{prefix}.json"), "{}");
    };
    write_run("a");
    assert_eq!(folder.forecast(&format!("{LOAD} --concurrency 4 --fit ."))["fit"]["records"], "./a.jsonl");
    write_run("b");
    assert!(folder.refusal(&format!("{LOAD} --fit .")).contains("./a.jsonl and ./b.jsonl are of different runs"));
}

#[test]
fn records_are_read_as_people_save_them_or_refused_with_the_line() {
    let folder = Folder::with_traces();
    let clean = lines(&records(1000)[..60]);
    let failure = r#"{"metadata":{"request_start_ns":5},"metrics":{},"error":{"code":500}}"#;
    let saved = format!("\u{feff}{failure}\n\n{clean}{{\"metadata\":{{\"req").replace('\n', "\r\n");
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let wanted = fitted(&folder, &clean, "");
    assert!(fitted(&folder, saved, "") == wanted && fitted(&folder, utf16, "") == wanted);
    let list = Value::from(&records(1000)[..60]);
    let indented: String = list.as_array().unwrap().iter().map(|record| format!("{record:#}\n")).collect();
    for layout in [format!("{indented}{{\n \"a\": 1."), indented, list.to_string(), format!("{list:#}")] {
        assert!(fitted(&folder, &layout, "") == wanted, "{layout:.60}");
    }

    for (content, said) in [
        (format!("{clean}{{\"metadata\n{clean}"), "profile_export.jsonl:61: "),
        (clean.replacen("\"ms\"", "\"s\"", 1), ":1: a value is in \"s\" instead of \"ms\""),
        (clean.replacen("\"value\":", "\"value\":-", 1), "out of range"),
        (clean.replace("time_to_first_token", "other"), "0 streamed successes"),
        ("[1]".to_owned(), "needs the profile_export.jsonl of a run"),
        (String::new(), "too few for --fit"),
    ] {
        folder.write("profile_export.jsonl", content);
        let message = folder.refusal(&format!("{LOAD} --fit ."));
        assert!(message.contains(said), "{message}");
    }
    assert!(folder.refusal(&format!("{LOAD} --fit nowhere")).contains("there is no profile_export.jsonl in nowhere"));
}

#[test]
#[ignore = "needs ../shared"]
fn it_reads_a_run_of_the_harness() {
    let run = shared("expected/run/agentic");
    let forecast = Folder::with_traces().forecast(&format!("{LOAD} --concurrency 4 --fit {}", run.display()));
    assert_eq!(forecast["fit"]["requests"], 114);
    // That run's server took about 1 ms for a token.
    assert_near(1000.0 / number(&forecast, "/points/0/interactivity/p50"), 1.0, 0.15);
    assert!(number(&forecast, "/fit/decode/median_error") < 0.05);
}
