//! What a forecast says, and what it refuses.

use serde_json::{Value, json};

use super::{ENGINE, Folder, LOAD, assert_near, number, warning_codes};

/// Three turns of 640, 1,280 and 1,920 tokens, the first 128 of them a system prompt, with 11 tokens of output and a
/// pause of 1 s each.
fn with_one_trace() -> Folder {
    let request = |turn: u32| {
        let ids: Vec<_> = (1..=10 * (turn + 1)).collect();
        json!({"t": 2 * turn, "type": "s", "model": "m", "in": 64 * ids.len(), "out": 11, "hash_ids": ids, "api_time": 1})
    };
    let requests = [0, 1, 2].map(request);
    let trace = json!({
        "id": "one", "models": ["m"], "block_size": 64, "hash_id_scope": "local", "system_tokens": 128,
        "requests": requests,
    });
    let folder = Folder::new();
    folder.write("one.json", trace.to_string());
    folder
}

/// Warmup is the first play of [`with_one_trace`], and the next two are measured.
const TWO_PLAYS: &str = "--input-file one.json --concurrency 1 --warmup-requests-per-lane 2 --request-count 6 \
    --trajectory-start-min-ratio 0.25 --trajectory-start-max-ratio 0.25 --step-ms 10 --decode-ms 2 --context-ms 0 \
    --prefill-rate 6400";

fn point(folder: &Folder, flags: &str) -> Value {
    folder.forecast(&format!("{LOAD} {ENGINE} --concurrency 48 {flags}"))["points"][0].take()
}

#[test]
fn a_small_case_has_the_figures_that_can_be_worked_out_by_hand() {
    let folder = with_one_trace();
    let point = folder.forecast(&format!("{TWO_PLAYS} --request-ms 4 --tokenize-ms 12500"))["points"][0].take();
    // A play's prompts take 12, 20 and 28 ms to arrive, and 90, 110 and 110 ms to compute. Each output takes 120 ms.
    let (ttft_ms, seconds) = (102.0 + 130.0 + 138.0, 2.0 * (0.370 + 0.360 + 2.0));
    let cached_tokens = 128.0 + 640.0 + 1280.0;
    for (pointer, wanted) in [
        ("/requests/succeeded", 6.0),
        ("/warmup/requests", 3.0),
        ("/seconds", seconds),
        ("/ttft_ms/mean", ttft_ms / 3.0),
        ("/ttft_ms/p50", 130.0),
        ("/interactivity/p90", 1000.0 / 12.0),
        ("/throughput/input_tokens_per_second", 2.0 * 3840.0 / seconds),
        ("/throughput/output_tokens_per_second", 66.0 / seconds),
        ("/in_flight/mean", 2.0 * 0.730 / seconds),
        ("/waiting/mean", 2.0 * 0.060 / seconds),
        ("/cache/hit_rate", cached_tokens / 3840.0),
        ("/cache/possible_hit_rate", cached_tokens / 3840.0),
        // The uncontended server differs only in that each play's first turn misses the system prompt.
        ("/offered/requests_per_second", 6.0 / (seconds + 0.040)),
    ] {
        assert_near(number(&point, pointer), wanted, 1e-6);
    }
}

#[test]
fn plays_share_what_lies_before_their_markers() {
    let folder = with_one_trace();
    // Without markers the first measured play finds nothing from warmup, and the second all but each last block.
    for (place, cached_tokens) in [
        ("system_prefix", 2.0 * 1920.0),
        ("system_suffix", 2.0 * (128.0 + 1920.0)),
        ("first_turn_suffix", 2.0 * (576.0 + 1920.0)),
        ("none", 1920.0 + 3840.0 - 3.0 * 64.0),
    ] {
        let forecast = folder.forecast(&format!("{TWO_PLAYS} --cache-bust {place}"));
        assert_near(number(&forecast, "/points/0/cache/hit_rate"), cached_tokens / 7680.0, 1e-9);
    }
}

#[test]
fn the_same_seed_gives_the_same_forecast() {
    let folder = Folder::with_traces();
    let line =
        format!("forecast {LOAD} --concurrency 48,8,24 --workers 3 --cache-tokens 60000 --host-cache-tokens 90000");
    let output = |flags: &str| folder.run(&format!("{line} {flags}")).expect_status(0).stdout;
    assert_eq!(output("--json --random-seed 7"), output("--json --random-seed 7"));
    let points = |flags: &str| serde_json::from_str::<Value>(&output(flags)).unwrap()["points"].take();
    assert_ne!(points("--json --random-seed 7"), points("--json --random-seed 8"));
    let table = output("");
    assert!(table.starts_with("Forecast from a model, not a measurement") && table == output(""), "{table}");
}

#[test]
fn the_curve_and_the_working_set_foretell_other_caches() {
    let folder = Folder::with_traces();
    // With prefills that cost nothing, the cache does not change the order of the requests.
    let with_cache = |tokens: f64| point(&folder, &format!("--prefill-rate 1e9 --cache-tokens {tokens}"));
    let roomy = with_cache(1e7);
    let curve = roomy["cache"]["curve"].as_array().unwrap();
    for rate in [0.3, 0.7] {
        let step = curve.iter().find(|step| number(step, "/1") > rate).unwrap();
        assert_near(number(&with_cache(number(step, "/0")), "/cache/hit_rate"), number(step, "/1"), 0.05);
    }
    let just_enough = with_cache(number(&roomy, "/cache/working_set_tokens"));
    assert_near(number(&just_enough, "/cache/hit_rate"), 0.99 * number(&roomy, "/cache/possible_hit_rate"), 0.005);
}

#[test]
fn affinity_and_a_host_cache_keep_the_hits() {
    let folder = Folder::with_traces();
    let hit_rate = |flags: &str| number(&point(&folder, flags), "/cache/hit_rate");
    let ideal = hit_rate("");
    assert_near(hit_rate("--workers 8"), ideal, 0.01);
    assert!(hit_rate("--workers 8 --routing round-robin") < ideal - 0.15);
    assert!(hit_rate("--cache-tokens 150000") < 0.2);
    let offloaded = point(&folder, "--cache-tokens 150000 --host-cache-tokens 2000000");
    assert_near(number(&offloaded, "/cache/hit_rate"), ideal, 0.01);
    assert!(number(&offloaded, "/cache/host_hit_rate") > 0.4);
}

#[test]
fn without_a_list_it_finds_the_peak_before_the_cache_thrashes() {
    let folder = Folder::with_traces();
    let flags = format!("{LOAD} {ENGINE} --cache-tokens 150000");
    let forecast = folder.forecast(&flags);
    let (peak, points) = (&forecast["peak"], forecast["points"].as_array().unwrap());
    let last = points.last().unwrap();
    assert!((16.0..=32.0).contains(&number(peak, "/concurrency")) && peak["is_bracketed"] == true, "{peak}");
    assert!(peak["conc_list"].as_array().unwrap().contains(&peak["concurrency"]));
    assert!(number(last, "/throughput/total_tokens_per_second") < number(peak, "/total_tokens_per_second"));
    assert!(number(last, "/offered/requests_per_second") > 1.5 * number(last, "/throughput/requests_per_second"));
    assert_eq!(warning_codes(&forecast), ["cache_too_small"]);

    let rising = folder.forecast(&format!("{flags} --concurrency [8,2,4,4]"));
    assert_eq!((&rising["peak"]["concurrency"], &rising["peak"]["is_bracketed"]), (&json!(8), &json!(false)));
    assert_eq!(rising["points"].as_array().unwrap().len(), 3);
}

#[test]
fn chance_on_an_idle_server_or_in_a_short_run_is_no_peak() {
    let folder = Folder::with_traces();
    let idle =
        folder.forecast(&format!("{LOAD} --concurrency 8,9,10,11,12 --random-seed 6 --step-ms 0.1 --prefill-rate 1e8"));
    assert!(number(&idle, "/peak/concurrency") < 12.0 && idle["peak"]["is_bracketed"] == false, "{}", idle["peak"]);

    let short = folder.forecast("--input-file traces.jsonl --benchmark-duration 0.01 --warmup-grace-period 5");
    assert!(warning_codes(&short).contains(&"too_short_for_a_peak") && short["peak"]["is_bracketed"] == false);
    assert!(number(short["points"].as_array().unwrap().last().unwrap(), "/concurrency") <= 4096.0);
}

#[test]
fn a_warmup_that_a_live_run_would_abort_is_forecast_with_a_warning() {
    let folder = with_one_trace();
    let (patient, hasty) =
        (folder.forecast(TWO_PLAYS), folder.forecast(&format!("{TWO_PLAYS} --warmup-grace-period 0.05")));
    assert_eq!((warning_codes(&patient), warning_codes(&hasty)), (vec![], vec!["warmup_would_abort"]));
    assert_eq!(patient["points"][0]["throughput"], hasty["points"][0]["throughput"]);
}

#[test]
fn a_command_line_of_profile_is_taken_as_it_is() {
    let folder = with_one_trace();
    let live = "--url http://127.0.0.1:9 --model m --tokenizer no/such --streaming --output-artifact-dir out --ui none";
    assert_eq!(folder.forecast(&format!("{TWO_PLAYS} {live}")), folder.forecast(TWO_PLAYS));
    assert_eq!(fs_err::read_dir(folder.0.path()).unwrap().count(), 1);
    let two = folder.forecast(&format!("{TWO_PLAYS} --url http://127.0.0.1:8,http://127.0.0.1:9"));
    assert_eq!(warning_codes(&two), ["one_worker_assumed"]);
    let capped = folder.forecast(&format!("{TWO_PLAYS} --extra-inputs max_completion_tokens:1"));
    assert_eq!(capped["points"][0]["interactivity"], Value::Null);
}

#[test]
fn impossible_settings_get_their_cause_and_a_way_out() {
    let folder = with_one_trace();
    for (flags, said) in [
        ("--cache-tokens 1930", "a worker's cache of 1920 tokens, up to 1931 in \"one\"; raise --cache-tokens"),
        ("--max-model-len 1930", "the model's context of 1930 tokens"),
        ("--cache-tokens 64", "at least two blocks"),
        ("--concurrency 4,x", "--concurrency is \"4,x\""),
        ("--concurrency 0", "a whole number from 1"),
        ("--concurrency 4000000000", "none above 131072"),
        ("--concurrency 1,2 --cache-bust none", "--allow-dataset-wrap"),
        ("--workers 0", "--workers"),
        ("--prefill-rate 0", "at least 1"),
        ("--step-ms 86400000 --prefill-chunk 1", "more than a year"),
        ("--scenario agentx", "--scenario agentx is not kept"),
    ] {
        let message = folder.refusal(&format!("{TWO_PLAYS} {flags}"));
        assert!(message.contains(said), "{flags}: {message}");
    }
    folder.forecast(&format!("{TWO_PLAYS} --cache-tokens 1984 --max-model-len 1931"));
}

#[test]
fn the_report_holds_the_forecast_and_a_bad_path_costs_no_figures() {
    let folder = with_one_trace();
    let forecast = folder.forecast(&format!("{TWO_PLAYS} --report plots.html"));
    let page = fs_err::read_to_string(folder.0.path().join("plots.html")).unwrap();
    assert!(page.contains(&forecast.to_string()) && page.contains("Not a measurement"));
    let ran = folder.run(&format!("forecast {TWO_PLAYS} --report nowhere/plots.html")).expect_status(2);
    assert!(ran.stdout.contains("Served") && ran.stderr.contains("cannot write nowhere/plots.html"), "{ran:?}");
    folder.write("kept.jsonl", "{}");
    assert!(folder.refusal(&format!("{TWO_PLAYS} --report kept.jsonl")).contains("is no HTML file"));
}

#[test]
fn a_count_of_requests_bounds_the_search_and_is_named_as_a_doubt() {
    let forecast = Folder::with_traces().forecast(&format!("{LOAD} --request-count 5"));
    let lanes = forecast["points"].as_array().unwrap().iter().map(|point| point["concurrency"].as_u64().unwrap());
    assert_eq!((lanes.max(), warning_codes(&forecast)), (Some(5), vec!["request_count_reached"]));
}

#[test]
fn the_store_refuses_a_forecast() {
    let folder = with_one_trace();
    folder.write("result.json", folder.forecast(TWO_PLAYS).to_string());
    let ran = folder.run("results ingest result.json --hardware b200 --gpus 8").expect_status(2);
    assert!(ran.stderr.contains("result.json"), "{}", ran.stderr);
}
