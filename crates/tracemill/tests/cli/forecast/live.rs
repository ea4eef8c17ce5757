//! Forecasts beside live replays. With `--nocapture`, these print the tables of `docs/forecast.md`.

use std::process::Command;

use serde_json::Value;
use tracemill_workload::text::{Pool, Tokenizer};

use super::{Folder, assert_near, number};
use crate::sim::Sim;
use crate::support::{component, read_json, run, shared};

/// A figure's name, where a forecast's point has it, where a run's summary has it, and the latter's scale.
const FIGURES: [(&str, &str, &str, f64); 7] = [
    ("Requests", "/requests/succeeded", "/request_count/avg", 1.0),
    ("Total tokens/s", "/throughput/total_tokens_per_second", "/total_token_throughput/avg", 1.0),
    ("Output tokens/s", "/throughput/output_tokens_per_second", "/output_token_throughput/avg", 1.0),
    ("Hit rate", "/cache/hit_rate", "/overall_usage_prompt_cache_read_pct/avg", 0.01),
    ("TTFT p50, ms", "/ttft_ms/p50", "/time_to_first_token/p50", 1.0),
    ("TTFT p90, ms", "/ttft_ms/p90", "/time_to_first_token/p90", 1.0),
    ("Interactivity p50", "/interactivity/p50", "/output_token_throughput_per_user/p50", 1.0),
];
/// Those before the latencies.
const TOTALS: usize = 4;

fn summary(folder: &Folder, run: &str) -> Value {
    read_json(folder.0.path().join(run).join("profile_export_aiperf.json"))
}

/// Prints each figure as forecast and as the mean of the runs, and returns those pairs for the totals.
fn compare(case: &str, point: &Value, summaries: &[Value]) -> Vec<(f64, f64)> {
    let pairs = FIGURES.map(|(name, in_point, in_summary, scale)| {
        let measured =
            summaries.iter().map(|own| number(own, in_summary)).sum::<f64>() * scale / summaries.len() as f64;
        let forecast = number(point, in_point);
        println!(
            "{case}, {name}: {forecast:.3} forecast, {measured:.3} live, {:+.1}%",
            (forecast / measured - 1.0) * 100.0
        );
        (forecast, measured)
    });
    pairs[..TOTALS].to_vec()
}

/// The load and the engine are slow, so that the delays of a debug build's client and server are small beside them.
#[test]
#[ignore = "needs 100 s of real time on a quiet machine"]
fn it_agrees_with_three_live_replays_against_the_simulator() {
    let folder = &Folder::with_traces_at(0.06);
    let load = "--input-file traces.jsonl --concurrency 48 --benchmark-duration 75 --benchmark-grace-period 3 \
        --warmup-requests-per-lane 1 --trace-idle-gap-cap-seconds 6 --system-idle-gap-cap-seconds 1.5";
    let engine = "--block-tokens 16 --prefill-rate 100000 --step-ms 24 --decode-ms 0.3 --context-ms 3";
    let cases = [
        ("fits", 1, "--cache-tokens 8000000", 0.99..1.01),
        ("thrashes", 1, "--cache-tokens 250000", 0.5..0.8),
        ("offloads", 2, "--cache-tokens 80000 --host-cache-tokens 400000", 0.99..1.01),
    ];
    let bytes_per_token = Pool::new(&Tokenizer::builtin().unwrap()).unwrap().bytes_per_token();
    let replay = move |workers: usize, cache: &str, run: String| {
        let start = |_| Sim::start(&format!("{engine} {cache} --bytes-per-token {bytes_per_token}"));
        let servers: Vec<_> = (0..workers).map(start).collect();
        let urls: String = servers.iter().map(|server| format!(" http://{}", server.address)).collect();
        folder.run(&format!("profile {load} --no-server-metrics --artifact-dir {run} --url{urls}")).expect_status(0);
        summary(folder, &run)
    };
    let summaries = std::thread::scope(|scope| {
        let runs = cases.each_ref().map(|&(case, workers, cache, _)| {
            [1, 2, 3].map(|run| scope.spawn(move || replay(workers, cache, format!("{case}-{run}"))))
        });
        runs.map(|of_case| of_case.map(|run| run.join().unwrap()))
    });
    let mut totals = Vec::new();
    for ((case, workers, cache, share_of_possible_hits), summaries) in cases.into_iter().zip(summaries) {
        let point = folder.forecast(&format!("{load} {engine} {cache} --workers {workers}"))["points"][0].take();
        let hits = number(&point, "/cache/hit_rate") / number(&point, "/cache/possible_hit_rate");
        assert!(share_of_possible_hits.contains(&hits), "{case}: {hits}");
        totals.extend(compare(case, &point, &summaries));
    }
    let fitted = folder.forecast(&format!("{load} --fit thrashes-1"));
    println!("fitted to a run that thrashes: {}", fitted["fit"]);
    totals.into_iter().for_each(|(forecast, measured)| assert_near(forecast, measured, 0.03));
    assert_near(number(&fitted, "/deployment/prefill-rate"), 100_000.0, 0.15);
    assert_near(number(&fitted, "/deployment/step-ms"), 24.0, 0.15);
}

#[test]
#[ignore = "needs ../shared, the hub and llama-server"]
fn fitted_on_llama_server_at_one_concurrency_it_predicts_two_others() {
    let folder = Folder::new();
    let shrink = "--max-context 2048 --block-size 16 --time-scale 0.02 --output traces";
    folder.run(&format!("traces shrink {} {shrink}", shared("data/traces").display())).expect_status(0);
    let load = "--input-file traces --benchmark-duration 40 --warmup-requests-per-lane 1 --trace-idle-gap-cap-seconds 2 \
        --system-idle-gap-cap-seconds 0.5";
    let url = component("TRACEMILL_TEST_LLAMA_URL");
    let summaries = [2, 4, 8].map(|lanes| {
        let line = format!(
            "profile {load} --url {url} --tokenizer HuggingFaceTB/SmolLM2-135M-Instruct --no-server-metrics \
             --concurrency {lanes} --artifact-dir run-{lanes}"
        );
        // With the user's variables, so that it can reach the hub.
        let mut profile = Command::new(env!("CARGO_BIN_EXE_tracemill"));
        run(profile.current_dir(folder.0.path()).args(line.split_whitespace())).expect_status(0);
        summary(&folder, &format!("run-{lanes}"))
    });
    // The server's four slots, its default batch, and its cache of single tokens.
    let server = "--max-running 4 --prefill-chunk 2048 --block-tokens 1";
    let forecast = folder.forecast(&format!("{load} {server} --concurrency 2,4,8 --fit run-4"));
    println!("{}", forecast["fit"]);
    let points = forecast["points"].as_array().unwrap().iter().zip(summaries);
    let compared = points.flat_map(|(point, own)| compare(&format!("{} lanes", point["concurrency"]), point, &[own]));
    // The server shares its cores with whatever else runs, so only a gross error fails.
    for (forecast, measured) in compared.collect::<Vec<_>>() {
        assert!((0.2..5.0).contains(&(forecast / measured)), "{forecast} for {measured}");
    }
}
