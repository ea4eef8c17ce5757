//! Builds requests and runs. Times are milliseconds after `T0`, where profiling starts.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use tracemill_measure::{
    Conclusion, Ending, ErrorDetails, Exchange, Phase, Recorder, Report, Request, RunInfo, Scenario, SourceKind, Stat,
    Stop, Usage,
};
use uuid::Uuid;

pub(crate) const T0: u64 = 1_800_000_000_000_000_000;
pub(crate) const SUMMARY: &str = "profile_export_aiperf.json";
pub(crate) const RECORDS: &str = "profile_export.jsonl";

pub(crate) fn at(ms: f64) -> u64 {
    T0.strict_add_signed((ms * 1e6).round() as i64)
}

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) request: Request,
    /// Absent for a request that never ends.
    pub(crate) exchange: Option<Exchange>,
}

/// A success with a prompt of 1000 tokens, 800 of them cached, and one token a chunk. It ends with its last chunk.
pub(crate) fn call(start_ms: f64, chunks_ms: &[f64]) -> Call {
    let chunks_ns: Vec<u64> = chunks_ms.iter().map(|&ms| at(ms)).collect();
    let request = Request {
        phase: Phase::Profiling,
        number: 0,
        lane: 0,
        play: 0,
        worker: 0,
        request_id: Uuid::from_u128(1),
        correlation_id: Uuid::from_u128(2),
        root_correlation_id: Uuid::from_u128(2),
        trace_id: "trace".into(),
        conversation_id: "trace".into(),
        turn: 0,
        source_kind: SourceKind::WekaMain,
        source_outer: 0,
        source_inner: None,
        issued_ns: at(start_ms),
        max_tokens: None,
        built_tokens: 1000,
        cacheable_tokens: 800,
        hit_blocks: 12,
        total_blocks: 16,
    };
    let exchange = Exchange {
        start_ns: at(start_ms),
        first_output_ns: chunks_ns.first().copied(),
        last_event_ns: chunks_ns.last().copied(),
        end_ns: chunks_ns.last().copied().unwrap_or(at(start_ms)),
        usage: Some(Usage { prompt: Some(1000), cache_read: Some(800), ..Usage::default() }),
        chunks_ns,
        ..Exchange::default()
    };
    Call { request, exchange: Some(exchange) }.output(chunks_ms.len() as u32)
}

/// A status of 500 that arrives after a millisecond.
pub(crate) fn failure(start_ms: f64, message: &str) -> Call {
    let error = ErrorDetails { code: Some(500), kind: "Internal Server Error".into(), message: message.into() };
    call(start_ms, &[]).with(|_, e| (e.ending, e.usage, e.end_ns) = (Ending::Failed(error), None, at(start_ms + 1.0)))
}

pub(crate) fn overflow(start_ms: f64) -> Call {
    let error = ErrorDetails { code: Some(400), kind: "Bad Request".into(), message: "maximum context".into() };
    failure(start_ms, "").with(|_, e| e.ending = Ending::Overflowed(error))
}

pub(crate) fn unfinished(start_ms: f64) -> Call {
    Call { exchange: None, ..call(start_ms, &[]) }
}

impl Call {
    pub(crate) fn with(mut self, change: impl FnOnce(&mut Request, &mut Exchange)) -> Self {
        change(&mut self.request, self.exchange.as_mut().expect("the request ends"));
        self
    }

    pub(crate) fn usage(self, change: impl FnOnce(&mut Usage)) -> Self {
        self.with(|_, exchange| change(exchange.usage.get_or_insert_default()))
    }

    /// Sets the output's length and its limit.
    pub(crate) fn output(self, tokens: u32) -> Self {
        self.usage(|usage| usage.completion = Some(tokens)).with(|request, _| request.max_tokens = Some(tokens))
    }

    pub(crate) fn warmup(self) -> Self {
        self.with(|request, _| request.phase = Phase::Warmup)
    }
}

/// A call of every kind.
pub(crate) fn mixed_calls() -> Vec<Call> {
    let subagent = call(300.0, &[350.0, 360.0, 380.0]).usage(|usage| usage.reasoning = Some(1)).with(|r, e| {
        (r.correlation_id, r.conversation_id) = (Uuid::from_u128(3), "trace::sa:\"é\"".into());
        (r.source_kind, r.source_inner, r.lane, r.play, r.worker) = (SourceKind::WekaSubagent, Some(4), 5, 6, 7);
        (e.connecting_ns, e.upload_start_ns, e.upload_end_ns) = (2_000_000, Some(at(302.0)), Some(at(305.0)));
        (e.ack_ns, e.first_body_ns, e.first_output_ns) = (Some(at(309.0)), Some(at(310.0)), Some(at(360.0)));
        (e.sent_bytes, e.received_bytes, e.writes, e.reads, e.resent) = (4096, 512, 2, 3, true);
    });
    let warmup = call(-400.0, &[-300.0]).warmup();
    vec![warmup, call(0.0, &[100.0, 120.0]), subagent, failure(1200.0, "no\n"), overflow(1300.0), unfinished(1400.0)]
}

pub(crate) fn info() -> RunInfo {
    RunInfo {
        benchmark_id: "0123456789ab".into(),
        cli_command: "tracemill profile".into(),
        input_config: json!({"endpoint": {"streaming": true}}),
        duration_seconds: 10.0,
        slice_seconds: Some(1.0),
        ..RunInfo::default()
    }
}

pub(crate) fn under_scenario(duration_seconds: f64) -> RunInfo {
    let scenario = Scenario { name: "agentx".into(), overridden: false, overflow_rate_limit: 0.01 };
    RunInfo { scenario: Some(scenario), duration_seconds, ..info() }
}

/// Numbers the calls, and hands over their sends and ends in order of time.
pub(crate) fn feed(recorder: &mut Recorder, mut calls: Vec<Call>) {
    let mut events = Vec::new();
    for (index, call) in calls.iter_mut().enumerate() {
        call.request.number = index as u64;
        events.push((call.request.issued_ns, false, index));
        events.extend(call.exchange.as_ref().map(|exchange| (exchange.end_ns, true, index)));
    }
    events.sort_unstable();
    for (_, is_end, index) in events {
        let Call { request, exchange } = &mut calls[index];
        match exchange.take_if(|_| is_end) {
            Some(exchange) => recorder.ended(request.clone(), exchange),
            None => recorder.sent(request),
        }
        .expect("the disk has room");
    }
}

/// A run in which warmup has begun a second before profiling.
pub(crate) fn begin(dir: &Path, info: RunInfo) -> Recorder {
    let mut recorder = Recorder::create(dir, info).expect("the folder is free");
    recorder.phase_started(Phase::Warmup, at(-1000.0)).expect("the disk has room");
    recorder.phase_started(Phase::Profiling, T0).expect("the disk has room");
    recorder
}

pub(crate) fn conclusion(end_ms: f64, stop: Stop) -> Conclusion {
    Conclusion { end_ns: at(end_ms), stop, branch_stats: Value::Null }
}

pub(crate) struct Run {
    pub(crate) dir: TempDir,
    pub(crate) report: Report,
}

pub(crate) fn scratch() -> TempDir {
    TempDir::new().expect("there is a folder for temporary files")
}

pub(crate) fn run(calls: Vec<Call>, end_ms: f64) -> Run {
    run_as(info(), calls, conclusion(end_ms, Stop::Completed))
}

pub(crate) fn run_as(info: RunInfo, calls: Vec<Call>, conclusion: Conclusion) -> Run {
    let dir = scratch();
    let mut recorder = begin(dir.path(), info);
    feed(&mut recorder, calls);
    Run { report: recorder.finish(conclusion).expect("the files are written"), dir }
}

impl Run {
    pub(crate) fn text(&self, name: &str) -> String {
        read(&self.dir.path().join(name))
    }

    pub(crate) fn summary(&self) -> Value {
        parse(&self.text(SUMMARY))
    }

    pub(crate) fn records(&self) -> Vec<Value> {
        self.text(RECORDS).lines().map(parse).collect()
    }

    pub(crate) fn slices(&self) -> Vec<Value> {
        let file = parse(&self.text("profile_export_aiperf_timeslices.json"));
        file["timeslices"].as_array().expect("there is a list of slices").clone()
    }

    pub(crate) fn warning_codes(&self) -> Vec<&str> {
        self.report.warnings.iter().map(|warning| warning.code.as_str()).collect()
    }

    #[track_caller]
    pub(crate) fn expect(&self, tag: &str, stat: Stat, expected: f64) {
        let found = self.report.metrics.get(tag, stat);
        assert!(found.is_some_and(|found| is_near(found, expected, 1e-6)), "{tag} {stat:?}: {found:?} for {expected}");
    }
}

pub(crate) fn is_near(found: f64, expected: f64, tolerance: f64) -> bool {
    (found - expected).abs() <= tolerance * expected.abs() + 1e-9
}

#[track_caller]
pub(crate) fn read(path: &Path) -> String {
    fs_err::read_to_string(path).expect("the file exists")
}

#[track_caller]
pub(crate) fn parse(text: &str) -> Value {
    serde_json::from_str(text).expect("the text is JSON")
}
