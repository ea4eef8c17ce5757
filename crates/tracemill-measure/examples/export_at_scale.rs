//! Records a made-up hour on 6,656 lanes as fast as it can, and measures the recorder's time and memory.
//!
//! Usage: `export_at_scale FOLDER [REQUESTS] [CHUNKS]`. The rate stays at 217 requests a second, so fewer requests make
//! a shorter run. CPU time and memory are read from Linux's `/proc`.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Instant;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use tracemill_measure::{Conclusion, Exchange, Phase, Recorder, Request, RunInfo, SourceKind, Stop, Usage};
use uuid::Uuid;

const START_NS: u64 = 1_800_000_000_000_000_000;
const SPACING_NS: u64 = 3_600_000_000_000 / 779_900;
const LANES: u64 = 6656;
const TURNS_IN_PLAY: u64 = 80;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let folder = arguments.next().ok_or("usage: export_at_scale FOLDER [REQUESTS] [CHUNKS]")?;
    let requests: u64 = arguments.next().map_or(Ok(779_900), |text| text.parse())?;
    let chunks: u32 = arguments.next().map_or(Ok(4), |text| text.parse())?;
    let duration_seconds = (requests * SPACING_NS) as f64 / 1e9;
    let info = RunInfo { duration_seconds, slice_seconds: Some(1.0), simulated: true, ..RunInfo::default() };
    let mut recorder = Recorder::create(folder.as_ref(), info)?;
    recorder.phase_started(Phase::Profiling, START_NS)?;

    let rng = &mut Pcg64::seed_from_u64(1);
    let mut in_flight = BTreeMap::new();
    let mut end_ns = START_NS;
    for number in 0..=requests {
        let request = request(number, rng);
        let next = (number < requests).then(|| exchange(&request, chunks, rng));
        let now_ns = if next.is_some() { request.issued_ns } else { u64::MAX };
        for (_, (request, exchange)) in in_flight.extract_if(..(now_ns, 0), |_, _| true) {
            recorder.ended(request, exchange)?;
        }
        if let Some(exchange) = next {
            recorder.sent(&request)?;
            end_ns = end_ns.max(exchange.end_ns);
            in_flight.insert((exchange.end_ns, number), (request, exchange));
        }
    }
    let (before_export, recording_cpu) = (peak_bytes()?, cpu_seconds()?);
    let began = Instant::now();
    let report = recorder.finish(Conclusion { end_ns, stop: Stop::Completed, branch_stats: Default::default() })?;
    let (export, peak) = (began.elapsed(), peak_bytes()?);
    println!("{} with {chunks} chunks each, over {duration_seconds:.0} s", report.requests);
    println!("recording: {:.1} µs of CPU a request, making it up included", recording_cpu * 1e6 / requests as f64);
    println!("export: {export:.2?}, with {:.2} s of CPU", cpu_seconds()? - recording_cpu);
    let per_request = peak / requests.max(1);
    println!(
        "peak memory: {} MB before the export, {} MB with it, {per_request} B a request",
        before_export >> 20,
        peak >> 20
    );
    Ok(())
}

fn spread(median: f64, sigma: f64, rng: &mut Pcg64) -> u64 {
    (median * (sigma * rng.sample::<f64, _>(StandardNormal)).exp()) as u64
}

fn request(number: u64, rng: &mut Pcg64) -> Request {
    let (lane, turn) = (number % LANES, number / LANES);
    let play = turn / TURNS_IN_PLAY * LANES + lane;
    let (prompt, name) = (spread(110e3, 0.7, rng) as u32, std::sync::Arc::<str>::from(format!("trace_{}", play % 393)));
    Request {
        phase: Phase::Profiling,
        number,
        lane: lane as u32,
        play,
        worker: 0,
        request_id: Uuid::from_u128(rng.random()),
        correlation_id: Uuid::from_u128(play.into()),
        root_correlation_id: Uuid::from_u128(play.into()),
        trace_id: name.clone(),
        conversation_id: name,
        turn: (turn % TURNS_IN_PLAY) as u32,
        source_kind: SourceKind::WekaMain,
        source_outer: 0,
        source_inner: None,
        issued_ns: START_NS + number * SPACING_NS,
        max_tokens: Some(2 + spread(250.0, 1.0, rng) as u32),
        built_tokens: prompt,
        cacheable_tokens: prompt / 20 * 19,
        hit_blocks: prompt / 68,
        total_blocks: prompt / 64,
    }
}

/// A response that decodes at about 25 ms a token, however many chunks it comes in.
fn exchange(request: &Request, chunks: u32, rng: &mut Pcg64) -> Exchange {
    let start_ns = request.issued_ns + spread(1e5, 0.5, rng);
    let output = request.max_tokens.unwrap_or(1);
    let gap_ns = f64::from(output) * 25e6 / f64::from(chunks);
    let first_ns = start_ns + 2_000_000 + spread(8e8, 0.8, rng);
    let later = |at_ns: &u64| Some(at_ns + spread(gap_ns, 0.2, rng));
    let chunks_ns: Vec<u64> = std::iter::successors(Some(first_ns), later).take(chunks as usize).collect();
    let end_ns = chunks_ns.last().unwrap_or(&first_ns) + spread(5e4, 0.5, rng);
    let (prompt, cache_read) = (Some(request.built_tokens), Some(request.cacheable_tokens / 64 * 64));
    let total = Some(request.built_tokens + output);
    Exchange {
        start_ns,
        upload_start_ns: Some(start_ns),
        upload_end_ns: Some(start_ns + spread(2e5, 0.3, rng)),
        ack_ns: Some(first_ns),
        first_body_ns: Some(first_ns),
        chunks_ns,
        first_output_ns: Some(first_ns),
        last_event_ns: Some(end_ns),
        end_ns,
        usage: Some(Usage { prompt, completion: Some(output), total, cache_read, ..Usage::default() }),
        sent_bytes: u64::from(request.built_tokens) * 4,
        received_bytes: u64::from(output) * 200,
        writes: 1 + request.built_tokens / 16_000,
        reads: chunks,
        reused_connection: true,
        ..Exchange::default()
    }
}

fn peak_bytes() -> Result<u64, Box<dyn Error>> {
    let status = fs_err::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("no peak of memory is reported")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? * 1024)
}

/// User and system time of all threads, which Linux gives in hundredths of a second.
fn cpu_seconds() -> Result<f64, Box<dyn Error>> {
    let stat = fs_err::read_to_string("/proc/self/stat")?;
    Ok(stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}
