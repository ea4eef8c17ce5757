//! Sends the warmup and then the load, from the calling thread, while the event loops time the responses.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use tracemill_measure::{Stop, Warning};
use tracemill_wire::{Clock, Options, Reuse};

use super::doubts::{self, Tokens};
use super::flags::Connections;
use super::outgoing::{Batch, Outgoing};
use super::pacer::Pacer;
use super::prepare::Bench;
use super::report::{Phase, Report};
use super::tally::Tally;
use crate::loops::{self, Loops};

/// How often progress is shown, and how soon an interrupt is seen.
const TICK_NS: u64 = 100_000_000;
/// aiohttp's default.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// The counts are checked early on this many requests, and at the end on all.
const EARLY_REQUESTS: usize = 8;

/// A running phase.
pub struct Live {
    pub is_warmup: bool,
    pub elapsed: Duration,
    pub requests: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub in_flight: u64,
    pub new_warnings: Vec<Warning>,
}

struct Driver<'a> {
    bench: &'a Bench,
    clock: Clock,
    is_interrupted: &'a AtomicBool,
    show: &'a mut dyn FnMut(Live),
    shown_codes: Vec<String>,
}

impl Bench {
    /// However the run ends, the report holds the requests that had ended.
    pub fn run(self, is_interrupted: &AtomicBool, show: &mut dyn FnMut(Live)) -> Report {
        let mut driver = Driver { bench: &self, clock: Clock::start(), is_interrupted, show, shown_codes: Vec::new() };
        let warmup = driver.phase(true, &Stop::Completed);
        let measured = driver.phase(false, &warmup.stop);
        Report::new(self, &warmup, measured)
    }
}

impl Driver<'_> {
    /// Sends nothing unless the phase before it completed.
    fn phase(&mut self, is_warmup: bool, before: &Stop) -> Phase {
        let Bench { settings, prompts, served_model, tokenizer, .. } = self.bench;
        let flags = &settings.flags;
        let modules = &flags.server.lora_modules;
        let batch = Arc::new(Batch {
            prompts: Arc::clone(prompts),
            head: settings.target.servers[0].head(true),
            dialect: settings.dialect,
            models: if is_warmup || modules.is_empty() { vec![served_model.clone()] } else { modules.clone() },
            seed: settings.shape.seed,
            reuse: if flags.load.connection_reuse_strategy == Connections::Never {
                Reuse::Never
            } else {
                Reuse::Pooled
            },
            sent: 0.into(),
        });
        let detailed = (flags.results.save_detailed && !is_warmup).then_some(prompts.plan.requests.len());
        let (tally, now_ns) = (Tally::new(&settings.target.secrets, detailed), self.clock.now_ns());
        let mut phase = Phase { tally, start_ns: now_ns, end_ns: now_ns, stop: before.clone() };
        if *before == Stop::Completed {
            let driven = self.drive(is_warmup, &batch, &mut phase);
            phase.stop = driven.unwrap_or_else(|error| Stop::Aborted { reason: format!("the client failed: {error}") });
            if phase.stop != Stop::Completed {
                phase.end_ns = self.clock.now_ns();
            }
        }
        phase.tally.close(batch.sent.load(Ordering::Relaxed).into(), tokenizer);
        phase
    }

    fn drive(&mut self, is_warmup: bool, batch: &Arc<Batch>, phase: &mut Phase) -> io::Result<Stop> {
        let Bench { settings, prompts, endpoints, .. } = self.bench;
        let (plan, load) = (&prompts.plan, &settings.flags.load);
        let request_timeout = load.request_timeout_seconds;
        // Upstream leaves the kernel's own limit on unacknowledged data in place, which is what zero means.
        let options =
            Options { request_timeout, idle_timeout: IDLE_TIMEOUT, tcp_user_timeout: Duration::ZERO, keep_text: true };
        let loop_count = loops::default_count(settings.slots().min(settings.shape.requests) as usize);
        let (mut loops, returns) = Loops::start(loop_count, endpoints, options, self.clock)?;

        phase.start_ns = self.clock.now_ns();
        let from_start = |span_ns| phase.start_ns.saturating_add(span_ns);
        let (due_ns, end_ns): (Vec<_>, _) = match is_warmup {
            true => (vec![from_start(0); load.num_warmups as usize], from_start(0)),
            false => (plan.requests.iter().map(|each| from_start(each.due_ns)).collect(), from_start(plan.span_ns)),
        };
        let requests = due_ns.len() as u64;
        let (mut pacer, mut tick_ns) = (Pacer::new(due_ns, end_ns, settings.slots()), phase.start_ns);
        phase.end_ns = end_ns;
        let stop = loop {
            let now_ns = self.clock.now_ns();
            if pacer.is_done(now_ns) {
                break Stop::Completed;
            } else if self.is_interrupted.load(Ordering::Relaxed) {
                break Stop::Interrupted;
            }
            while let Some((number, ready_ns)) = pacer.poll_request(now_ns) {
                loops.send(number % loop_count, Outgoing::new(batch, if is_warmup { 0 } else { number }, ready_ns));
            }
            loops.wake()?;
            if now_ns >= tick_ns {
                tick_ns = now_ns + TICK_NS;
                self.show(is_warmup, phase, requests, pacer.in_flight() as u64);
            }
            let wake_ns = pacer.deadline_ns().unwrap_or(tick_ns).min(tick_ns);
            match returns.recv_timeout(Duration::from_nanos(wake_ns.saturating_sub(self.clock.now_ns()))) {
                Err(RecvTimeoutError::Timeout) => {}
                returned => {
                    for (request, response) in returned.map_err(io::Error::other)?? {
                        pacer.handle_end(response.end_ns);
                        phase.add(&request, plan, response);
                    }
                }
            }
        };
        drop(loops);
        // An interrupt may have come between a response's end and its turn here.
        returns.try_iter().flatten().flatten().for_each(|(request, response)| phase.add(&request, plan, response));
        Ok(stop)
    }

    fn show(&mut self, is_warmup: bool, phase: &Phase, requests: u64, in_flight: u64) {
        let Tally { counts, successes, .. } = &phase.tally;
        let early = Tokens::of(&successes[..successes.len().min(EARLY_REQUESTS)]);
        let mismatch = early.mismatch(self.bench.settings.dialect.is_chat, self.bench.is_simulated);
        let mut new_warnings: Vec<_> = mismatch.into_iter().chain(doubts::failures(&phase.tally, is_warmup)).collect();
        new_warnings.retain(|warning| !self.shown_codes.contains(&warning.code));
        self.shown_codes.extend(new_warnings.iter().map(|warning| warning.code.clone()));
        let elapsed = Duration::from_nanos(self.clock.now_ns() - phase.start_ns);
        let (succeeded, failed) = (counts.succeeded, counts.failed + counts.overflowed);
        (self.show)(Live { is_warmup, elapsed, requests, succeeded, failed, in_flight, new_warnings });
    }
}
