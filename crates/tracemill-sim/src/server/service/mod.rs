//! What the server answers and what it remembers, apart from any socket.

mod completions;
mod pages;

use std::io;

use super::exchange::{Exchange, Source, Then};
use crate::config::{Config, Counting, Timing};
use crate::counts::{Counts, Outcome};
use crate::engine::Engine;
use crate::log::{LogWriter, Record, unix_ns};
use crate::metrics::Metrics;
use crate::reply::Framing;
use crate::request::http::HttpRequest;
use crate::request::{Api, Refusal};

/// Where and when a request came in.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    /// What the engine's events call the request.
    pub tag: u64,
    pub connection: u64,
    pub first_byte_unix_ns: u64,
    pub now_ns: u64,
}

pub(super) struct Service {
    pub config: Config,
    /// Absent under a fixed pace.
    pub engine: Option<Engine>,
    pub metrics: Metrics,
    pub counts: Counts,
    pub log: Option<LogWriter>,
    fault_candidates: u64,
}

impl Service {
    pub(super) fn new(config: Config) -> io::Result<Self> {
        let engine = match &config.timing {
            Timing::Engine(engine) => Some(Engine::new(engine.clone())),
            Timing::Fixed(_) => None,
        };
        let log = config.log.as_ref().map(LogWriter::create).transpose()?;
        Ok(Self { config, engine, metrics: Metrics::default(), counts: Counts::default(), log, fault_candidates: 0 })
    }

    /// Whether a prompt's length is all that is needed of it.
    pub(super) fn can_skim(&self) -> bool {
        self.engine.is_none()
            && matches!(self.config.counting, Counting::Estimate { .. })
            && !self.config.log.as_ref().is_some_and(|log| log.bodies)
    }

    /// Decides the response, and writes to `out` what can be sent of it at once.
    pub(super) fn begin(&mut self, request: HttpRequest, arrival: Arrival, out: &mut Vec<u8>) -> Exchange {
        let framing = Framing { keeps_alive: request.keeps_alive(), chunked: !request.legacy };
        let stays_open = framing.keeps_alive && !self.config.close_after_response;
        let then = if stays_open { Then::KeepAlive } else { Then::Close };
        let exchange = Exchange { record: None, outcome: Outcome::Completed, then, generation: None };
        let api = match (request.method.as_str(), request.path.as_str()) {
            ("POST", "/v1/chat/completions") => Api::Chat,
            ("POST", "/v1/completions") => Api::Text,
            (method, _) => {
                match self.page(&request) {
                    Ok((content_type, page)) => framing.whole(out, 200, content_type, &page),
                    Err(refusal) => framing.refuse(out, &refusal),
                }
                if method == "HEAD" {
                    out.truncate(memchr::memmem::find(out, b"\r\n\r\n").map_or(0, |end| end + 4));
                }
                return exchange;
            }
        };
        self.begin_completion(api, request, arrival, framing, exchange, out)
    }

    /// Counts and logs an exchange. `cut_short` is why its response was not written in full, if it was not.
    pub(super) fn end(&mut self, exchange: Exchange, cut_short: Option<Outcome>, now_ns: u64) {
        let Some(mut record) = exchange.record else { return };
        // A fault stays a fault even if the client, having seen it, leaves before the response ends.
        let is_under_way = exchange.generation.as_ref().is_some_and(|generation| !generation.is_rendered());
        let outcome = cut_short.filter(|_| is_under_way || exchange.outcome == Outcome::Completed);
        let outcome = outcome.unwrap_or(exchange.outcome);
        if let Some(generation) = exchange.generation {
            self.metrics.open -= 1;
            record.cached_tokens = generation.usage.cached_tokens;
            record.status = (generation.rendered_tokens > 0).then_some(200);
            if let (Some(engine), Source::Engine(ticket), true) = (&mut self.engine, generation.source, is_under_way) {
                engine.cancel(ticket, now_ns);
            }
            if outcome == Outcome::Completed {
                self.metrics.latency.observe(now_ns - generation.arrival_ns);
            }
        }
        record.fault = record.fault.filter(|_| outcome == Outcome::Fault);
        self.count(outcome, &record);
        if let Some(log) = &self.log {
            log.write(outcome, Record { end_ns: unix_ns(), ..record });
        }
    }

    fn count(&mut self, outcome: Outcome, record: &Record) {
        let counts = &mut self.counts;
        match outcome {
            Outcome::Completed => {
                counts.completed += 1;
                counts.prompt_tokens += u64::from(record.prompt_tokens.unwrap_or(0));
                counts.cached_tokens += u64::from(record.cached_tokens.unwrap_or(0));
                counts.output_tokens += u64::from(record.output_tokens);
                match record.max_tokens == Some(record.output_tokens) {
                    true => self.metrics.reached_limit += 1,
                    false => self.metrics.stopped_early += 1,
                }
            }
            Outcome::Fault => record.fault.into_iter().for_each(|fault| *counts.faults.entry(fault).or_default() += 1),
            Outcome::Overflowed => counts.overflowed += 1,
            Outcome::Refused => counts.refused += 1,
            Outcome::Disconnected => counts.disconnected += 1,
            Outcome::Unfinished => counts.unfinished += 1,
        }
    }

    fn first_model(&self) -> &str {
        self.config.models.first().map_or("", String::as_str)
    }

    fn authorize(&self, request: &HttpRequest) -> Result<(), Refusal> {
        let Some(key) = &self.config.api_key else { return Ok(()) };
        match request.header("authorization").and_then(|value| value.split_once(' ')) {
            Some((scheme, given)) if scheme.eq_ignore_ascii_case("bearer") && given == key => Ok(()),
            _ => Err(Refusal::new(401, "The API key is missing or wrong.")),
        }
    }
}
