//! The thread that turns what happened into records. It alone touches the disk, so a slow disk delays no request.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tracemill_measure::{
    self as measure, Ending, ErrorDetails, Exchange, Progress, Recorder, Request, SourceKind, Warning,
};
use tracemill_schedule::{Dispatch, Outcome, Phase, Slot};
use tracemill_wire::{Failure, Response};
use tracemill_workload::StreamKind;

use super::backlog::Backlog;
use super::cacheable::SentPrefixes;
use super::counting::Counter;
use super::requests::Requests;
use super::settings::Settings;
use crate::open_files;

/// Events are collected in batches, which spares the scheduler a system call for each.
const BATCH_INTERVAL: Duration = Duration::from_millis(25);
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);

pub(super) enum Event {
    PhaseStarted(Phase, Duration),
    Sent(Dispatch),
    Warned(Warning),
    Ended { dispatch: Dispatch, body_bytes: u64, response: Box<Response>, outcome: Outcome },
}

/// What the recorder has to show while the run lasts.
#[derive(Default, Clone)]
pub(super) struct Recorded {
    /// Until the recorder has caught up, `progress` is still that of the warmup.
    pub(super) is_profiling: bool,
    pub(super) progress: Progress,
    pub(super) warnings: Vec<Warning>,
}

pub(super) struct Recording<'a> {
    recorder: &'a mut Recorder,
    requests: &'a Requests,
    settings: &'a Settings,
    counter: Option<Counter>,
    prefixes: SentPrefixes,
    /// By lane and stream.
    in_flight: FxHashMap<Slot, Request>,
    /// Each trace's id, and those of its streams.
    names: Vec<(Arc<str>, Vec<Arc<str>>)>,
    first_error: Option<io::Error>,
}

impl<'a> Recording<'a> {
    pub(super) fn new(
        recorder: &'a mut Recorder,
        requests: &'a Requests,
        settings: &'a Settings,
        counter: Option<Counter>,
    ) -> Self {
        let names = (requests.prompts.traces().iter())
            .map(|trace| {
                (trace.id.as_str().into(), trace.streams.iter().map(|stream| stream.id.as_str().into()).collect())
            })
            .collect();
        Self {
            recorder,
            requests,
            settings,
            counter,
            prefixes: SentPrefixes::default(),
            in_flight: Default::default(),
            names,
            first_error: None,
        }
    }

    /// Records until the sender hangs up. An error sets `has_failed`, which ends the run, but the recording goes on,
    /// so that the requests that were sent or had ended by then still count.
    pub(super) fn run(
        mut self,
        events: Receiver<Event>,
        backlog: &Backlog,
        has_failed: &AtomicBool,
        shown: &Mutex<Recorded>,
    ) -> io::Result<()> {
        let (mut flushed, mut is_profiling) = (Instant::now(), false);
        loop {
            match events.try_recv() {
                Ok(event) => {
                    is_profiling |= matches!(event, Event::PhaseStarted(Phase::Profiling, _));
                    if matches!(event, Event::Ended { .. }) {
                        backlog.shrink();
                    }
                    self.handle(event);
                }
                Err(TryRecvError::Empty) => std::thread::sleep(BATCH_INTERVAL),
                Err(TryRecvError::Disconnected) => {
                    self.write(Recorder::flush);
                    return self.first_error.map_or(Ok(()), Err);
                }
            }
            if flushed.elapsed() >= FLUSH_INTERVAL {
                self.write(Recorder::flush);
                flushed = Instant::now();
                let now = Recorded {
                    is_profiling,
                    progress: self.recorder.progress(),
                    warnings: self.recorder.warnings().to_vec(),
                };
                *shown.lock().unwrap_or_else(PoisonError::into_inner) = now;
            }
            if self.first_error.is_some() {
                has_failed.store(true, Ordering::Relaxed);
            }
        }
    }

    fn write(&mut self, entry: impl FnOnce(&mut Recorder) -> io::Result<()>) {
        if let Err(error) = entry(self.recorder) {
            self.first_error.get_or_insert(error);
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::PhaseStarted(phase, at) => {
                self.write(|recorder| recorder.phase_started(measured_phase(phase), at.as_nanos() as u64))
            }
            Event::Warned(warning) => self.write(|recorder| recorder.warn(warning)),
            Event::Sent(dispatch) => {
                let request = self.describe(&dispatch);
                self.write(|recorder| recorder.sent(&request));
                self.in_flight.insert(dispatch.slot, request);
            }
            Event::Ended { dispatch, body_bytes, response, outcome } => {
                let Some(request) = self.in_flight.remove(&dispatch.slot) else { return };
                if response.chunks_ns.is_empty() && outcome != Outcome::Empty {
                    self.prefixes.retract(self.requests, &dispatch);
                }
                let exchange = self.exchange(&dispatch, body_bytes, *response, outcome);
                self.write(|recorder| recorder.ended(request, exchange));
            }
        }
    }

    fn describe(&mut self, dispatch: &Dispatch) -> Request {
        let Requests { identity, shape, .. } = self.requests;
        let (_, stream, turn) = self.requests.locate(dispatch);
        let (trace_id, stream_ids) = &self.names[dispatch.trace as usize];
        Request {
            phase: measured_phase(dispatch.phase),
            number: dispatch.number,
            lane: dispatch.slot.lane,
            play: dispatch.play,
            worker: self.settings.tasks.share.number(self.requests.event_loop(dispatch) as u64) as u32,
            request_id: identity.request_id(dispatch),
            correlation_id: identity.correlation_id(dispatch.play, dispatch.slot.stream),
            root_correlation_id: identity.correlation_id(dispatch.play, 0),
            trace_id: Arc::clone(trace_id),
            conversation_id: Arc::clone(&stream_ids[dispatch.slot.stream as usize]),
            turn: dispatch.turn,
            source_kind: match stream.kind {
                StreamKind::Root => SourceKind::WekaMain,
                StreamKind::Subagent => SourceKind::WekaSubagent,
                StreamKind::FlatWorker => SourceKind::WekaFlat,
            },
            source_outer: turn.source.outer,
            source_inner: turn.source.inner,
            issued_ns: dispatch.due.as_nanos() as u64,
            max_tokens: shape.stated_limit(self.requests.output_limit(dispatch)),
            built_tokens: turn.prompt_tokens,
            cacheable_tokens: self.prefixes.send(self.requests, dispatch),
            hit_blocks: turn.hit_blocks,
            total_blocks: turn.ids.len(),
        }
    }

    fn exchange(&mut self, dispatch: &Dispatch, body_bytes: u64, response: Response, outcome: Outcome) -> Exchange {
        let counted = self.counter.as_mut().map(|counter| {
            counter.count(self.requests, dispatch, response.text.as_ref().unwrap_or(&Default::default()))
        });
        if let Some(Err(error)) = &counted {
            self.warn_once("count_failed", || format!("{error}; those requests carry the server's token counts"));
        }
        let ending = match &response.failure {
            None => Ending::Succeeded,
            Some(failure) if outcome == Outcome::Overflowed => Ending::Overflowed(self.details(failure)),
            Some(failure) => Ending::Failed(self.details(failure)),
        };
        Exchange {
            start_ns: response.start_ns,
            connecting_ns: response.connecting_ns,
            upload_start_ns: response.upload_start_ns,
            upload_end_ns: response.upload_end_ns,
            ack_ns: response.ack_ns,
            first_body_ns: response.first_body_ns,
            chunks_ns: response.chunks_ns,
            first_output_ns: response.first_output_ns,
            last_event_ns: response.last_event_ns,
            end_ns: response.end_ns,
            usage: response.usage.map(|usage| measure::Usage {
                prompt: usage.prompt,
                completion: usage.completion,
                total: usage.total,
                reasoning: usage.reasoning,
                cache_read: usage.cache_read,
                cache_write: usage.cache_write,
                cache_miss: usage.cache_miss,
            }),
            client_counts: counted.and_then(Result::ok),
            sent_bytes: body_bytes,
            received_bytes: response.body_bytes,
            writes: response.writes,
            reads: response.body_reads,
            reused_connection: response.reused_connection,
            resent: response.resent,
            timing_error_ns: response.timing_error_ns,
            ending,
        }
    }

    fn details(&mut self, failure: &Failure) -> ErrorDetails {
        if failure.code().is_none() && open_files::is_exhaustion(&failure.message) {
            self.warn_once("client_out_of_sockets", || {
                format!("requests failed in the client, not the server ({}); {}", failure.message, open_files::ADVICE)
            });
        }
        let [kind, message] =
            [failure.type_name(), &failure.message].map(|text| self.settings.target.secrets.scrub(text));
        ErrorDetails { code: failure.code(), kind, message }
    }

    fn warn_once(&mut self, code: &str, message: impl FnOnce() -> String) {
        if self.recorder.warnings().iter().all(|warning| warning.code != code) {
            self.write(|recorder| recorder.warn(Warning::new(code, message())));
        }
    }
}

fn measured_phase(phase: Phase) -> measure::Phase {
    match phase {
        Phase::Warmup => measure::Phase::Warmup,
        Phase::Profiling => measure::Phase::Profiling,
    }
}
