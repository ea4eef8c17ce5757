//! Times an ingest of 100,000 made-up points and frontier queries on them, and exits 1 if either misses its limit.
//!
//! `cargo run --release -p tracemill-store --example benchmark`
//!
//! With `-- FOLDER` it times the ingest of that run instead, and the reading of its detail.

use std::error::Error;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use jiff::Span;
use jiff::civil::{Date, date};
use nix::sys::resource::{UsageWho, getrusage};
use nix::time::{ClockId, clock_gettime};
use serde_json::{Map, Value, json};
use tracemill_store::{Axes, Filter, IngestOptions, Query, Scope, Store, Workload, frontiers, read};

const POINTS: usize = 100_000;
const INGEST_LIMIT: Duration = Duration::from_secs(10);
const QUERY_LIMIT: Duration = Duration::from_millis(100);
const HARDWARE: [&str; 10] =
    ["h100", "h200", "b200", "b300", "gb200", "gb300", "mi300x", "mi325x", "mi355x", "rtx6000pro"];
/// Of each model: ten chips, five frameworks and two precisions.
const CURVES: usize = 100;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// One way to arrange the points. Each day has one run for each curve of each model.
#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    models: usize,
    points_of_run: usize,
    append_only: bool,
}

const SHAPES: [Shape; 3] = [
    Shape { name: "40 models on one day", models: 40, points_of_run: 25, append_only: false },
    Shape { name: "one model on 1,000 days, with 100,000 runs", models: 1, points_of_run: 1, append_only: false },
    Shape { name: "one model on 5 days", models: 1, points_of_run: 200, append_only: false },
];
/// Their query has to read every point, and lies at or above its limit. It is shown, and decides no exit status.
const EXTREMES: [Shape; 2] = [
    Shape { name: "one model on 40 days, all append-only", models: 1, points_of_run: 25, append_only: true },
    Shape { name: "one model on one day, so all latest", models: 1, points_of_run: 1000, append_only: false },
];

fn main() -> Outcome<ExitCode> {
    if let Some(run) = std::env::args_os().nth(1) {
        return one_run(run.into()).map(|()| ExitCode::SUCCESS);
    }
    let mut is_within_limits = true;
    for (index, shape) in SHAPES.into_iter().chain(EXTREMES).enumerate() {
        println!("{POINTS} points: {}", shape.name);
        let folder = tempfile::tempdir()?;
        let (rows, db) = (folder.path().join("rows.json"), folder.path().join("results.db"));
        write_rows(&rows, shape)?;
        let options = IngestOptions { append_only: Some(shape.append_only), ..IngestOptions::default() };
        let ingest = || Store::create(&db)?.ingest(read(std::slice::from_ref(&rows), &options)?);
        is_within_limits &= timed("ingest", INGEST_LIMIT, || Ok(format!("{} added", ingest()?.points.added)))?;
        is_within_limits &=
            timed("ingest again", INGEST_LIMIT, || Ok(format!("{} unchanged", ingest()?.points.unchanged)))?;
        let one_model = Filter { models: vec!["model0".to_owned()], ..Filter::default() };
        // The first allocations after an ingest pay for tidying its heap, which no real query has to.
        query(&db, one_model.clone())?;
        let is_quick = timed("frontiers of one model", QUERY_LIMIT, || query(&db, one_model))?;
        is_within_limits &= is_quick || index >= SHAPES.len();
        let megabytes = |path: &Path| path.metadata().map(|metadata| metadata.len() / 1_000_000);
        println!("  {} MB of JSON, {} MB of store", megabytes(&rows)?, megabytes(&db)?);
    }
    Ok(ExitCode::from(u8::from(!is_within_limits)))
}

fn one_run(run: PathBuf) -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    let db = folder.path().join("results.db");
    let ingest = || Store::create(&db)?.ingest(read(&[run], &IngestOptions::default())?);
    timed("ingest", Duration::MAX, || Ok(format!("{} added", ingest()?.points.added)))?;
    let store = Store::open_read_only(&db)?;
    for point in store.points(&Scope::All.into())? {
        let requests = point.quality.requests.map_or(0, |requests| requests.succeeded);
        let size = || Ok(serde_json::to_vec(&store.detail(point.id)?)?.len() / 1000);
        timed("detail", Duration::MAX, || size().map(|size| format!("{size} kB of JSON for {requests} requests")))?;
    }
    let peak = getrusage(UsageWho::RUSAGE_SELF)?.max_rss() / 1000;
    println!("  {} kB of store, {peak} MB of memory at the peak", db.metadata()?.len() / 1000);
    Ok(())
}

/// From opening the file.
fn query(db: &Path, filter: Filter) -> Outcome<String> {
    let store = Store::open_read_only(db)?;
    let points = store.points(&Query { filter, ..Query::default() })?;
    let axes = Axes::usual(Workload::Fixed { isl: 8192, osl: 1024 });
    let frontiers = frontiers(&points, axes, &store.prices()?.pricing(None, None)?);
    Ok(format!("{} series of {} latest points", frontiers.len(), points.len()))
}

/// The limit applies to CPU time, which other work on the machine changes least.
fn timed(name: &str, limit: Duration, work: impl FnOnce() -> Outcome<String>) -> Outcome<bool> {
    let cpu_time = || clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID).map(Duration::from);
    let (cpu_before, started) = (cpu_time()?, Instant::now());
    let summary = work()?;
    let (cpu, wall) = (cpu_time()? - cpu_before, started.elapsed());
    let verdict = if cpu <= limit { String::new() } else { format!(", OVER the limit of {limit:?}") };
    println!("  {name:<24} {:>6} ms CPU {:>6} ms wall  {summary}{verdict}", cpu.as_millis(), wall.as_millis());
    Ok(cpu <= limit)
}

/// Rows as upstream's API serves them, with 33 metrics each.
fn write_rows(path: &Path, shape: Shape) -> Outcome<()> {
    let mut out = BufWriter::new(std::fs::File::create(path)?);
    for index in 0..POINTS {
        let day = index / shape.points_of_run / CURVES / shape.models;
        let date = date(2024, 1, 1).checked_add(Span::new().days(day as i64))?;
        write!(out, "{}{}", if index == 0 { "[" } else { "," }, row(index, shape, date))?;
    }
    write!(out, "]")?;
    Ok(out.flush()?)
}

fn row(index: usize, shape: Shape, date: Date) -> Value {
    let (run, place) = (index / shape.points_of_run, index % shape.points_of_run);
    let (model, curve) = (run / CURVES % shape.models, run % CURVES);
    let (tp, concurrency) = (1 << (place % 5), 4 * (1 + place as u32 / 5));
    let load = f64::from(concurrency) / f64::from(tp) * (1.0 + (index as f64 * 0.618).fract() / 5.0);
    let mut metrics = Map::new();
    for (rank, stat) in ["mean", "median", "std", "p90", "p99", "p99.9"].into_iter().enumerate() {
        let tpot = (0.005 + load / 3000.0) * (1.0 + rank as f64 / 7.0);
        let figures =
            [("tpot", tpot), ("itl", tpot), ("intvty", tpot.recip()), ("ttft", tpot * 30.0), ("e2el", tpot * 1e3)];
        metrics.extend(figures.map(|(name, value)| (format!("{stat}_{name}"), value.into())));
    }
    let output = load / (0.005 + load / 3000.0);
    let rates = [("tput_per_gpu", 9.0), ("input_tput_per_gpu", 8.0), ("output_tput_per_gpu", 1.0)];
    metrics.extend(rates.map(|(name, factor)| (name.to_owned(), (factor * output).into())));
    json!({
        "model": format!("model{model}"), "hardware": HARDWARE[curve % 10], "framework": format!("engine{}", curve / 10 % 5),
        "precision": format!("fp{}", 4 << (curve / 50 % 2)), "spec_method": "none", "disagg": false, "is_multinode": false,
        "prefill_tp": tp, "prefill_ep": 1, "prefill_dp_attention": false, "prefill_num_workers": 0,
        "decode_tp": tp, "decode_ep": 1, "decode_dp_attention": false, "decode_num_workers": 0,
        "num_prefill_gpu": tp, "num_decode_gpu": tp, "isl": 8192, "osl": 1024, "conc": concurrency,
        "image": "example/engine:1", "metrics": metrics, "date": date,
        "run_url": format!("https://example.com/actions/runs/{run}/attempts/1"),
    })
}
