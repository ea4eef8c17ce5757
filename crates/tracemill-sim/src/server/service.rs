//! What the server answers and what it remembers, apart from any socket.

use std::io;

use serde_json::json;

use super::exchange::{Exchange, Generation, Source, Then};
use crate::SERVER_NAME;
use crate::config::{Config, Counting, Timing};
use crate::counts::{Counts, Outcome};
use crate::engine::{self, Engine};
use crate::fault::Fault;
use crate::log::{LogWriter, Record, unix_ns};
use crate::metrics::Metrics;
use crate::reply::{Framing, JSON, Reply, Usage, engine_failure};
use crate::request::http::HttpRequest;
use crate::request::{Api, Completion, Refusal};

/// The output of a request that sets no limit.
const DEFAULT_OUTPUT_TOKENS: u32 = 16;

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

/// Why a request gets no output.
enum Denial {
    Refused(Refusal),
    Overflow { prompt_tokens: u32, output_tokens: u32 },
}

impl From<Refusal> for Denial {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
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

    fn page(&self, request: &HttpRequest) -> Result<(&'static str, String), Refusal> {
        let reads = matches!(request.method.as_str(), "GET" | "HEAD");
        match request.path.as_str() {
            "/health" if reads => Ok(("text/plain", String::new())),
            "/metrics" if reads => {
                let page = self.metrics.page(self.first_model(), self.engine.as_ref());
                Ok(("text/plain; version=0.0.4; charset=utf-8", page))
            }
            "/v1/models" if reads => {
                self.authorize(request)?;
                let limit = self.config.context_limit();
                let models = (self.config.models.iter())
                    .map(|id| json!({"id": id, "object": "model", "created": 0, "owned_by": SERVER_NAME, "max_model_len": limit}));
                Ok((JSON, json!({"object": "list", "data": models.collect::<Vec<_>>()}).to_string()))
            }
            "/health" | "/metrics" | "/v1/models" => Err(Refusal::new(405, "This route takes GET.")),
            "/v1/chat/completions" | "/v1/completions" => Err(Refusal::new(405, "This route takes POST.")),
            _ => {
                let routes = "/v1/chat/completions, /v1/completions, /v1/models, /health and /metrics";
                Err(Refusal::new(404, format!("There is no such route. The simulated engine serves {routes}.")))
            }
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

    fn begin_completion(
        &mut self,
        api: Api,
        request: HttpRequest,
        arrival: Arrival,
        framing: Framing,
        mut exchange: Exchange,
        out: &mut Vec<u8>,
    ) -> Exchange {
        self.counts.requests += 1;
        let mut record = Record {
            number: self.counts.requests,
            connection: arrival.connection,
            request_id: request.header("x-request-id").map(str::to_owned),
            correlation_id: request.header("x-correlation-id").map(str::to_owned),
            body_bytes: request.body_bytes,
            first_byte_ns: arrival.first_byte_unix_ns,
            arrival_ns: unix_ns(),
            ..Record::default()
        };
        let answer = self.accept(api, &request, &mut record);
        match answer.and_then(|completion| self.answer(api, completion, arrival, framing, &mut record, out)) {
            Ok(generation) => exchange.generation = generation,
            Err(denial) => {
                let (outcome, refusal) = match denial {
                    Denial::Refused(refusal) => (Outcome::Refused, refusal),
                    Denial::Overflow { prompt_tokens, output_tokens } => {
                        (Outcome::Overflowed, overflow(self.config.context_limit(), prompt_tokens, output_tokens))
                    }
                };
                framing.refuse(out, &refusal);
                (exchange.outcome, record.status) = (outcome, Some(refusal.status));
            }
        }
        if let Some(fault) = record.fault {
            exchange.outcome = Outcome::Fault;
            exchange.then = match fault {
                Fault::Hangup | Fault::Disconnect => Then::Close,
                Fault::Reset => Then::Reset,
                Fault::Stall => Then::Stall,
                _ => exchange.then,
            };
        }
        if let Some(log) = &self.config.log {
            record.headers = log.headers.then_some(request.headers);
            record.body = log.bodies.then(|| request.body.into_json());
        }
        Exchange { record: Some(Record { path: request.path, ..record }), ..exchange }
    }

    fn accept(&self, api: Api, request: &HttpRequest, record: &mut Record) -> Result<Completion, Denial> {
        self.authorize(request)?;
        let block_tokens = self.engine.as_ref().map(|engine| engine.config().block_tokens);
        let completion = Completion::parse(api, &request.body, &self.config.counting, block_tokens)
            .map_err(|cause| Refusal::new(400, format!("The request's body is not valid: {cause}.")))?;
        let prompt_tokens = completion.prompt.tokens;
        record.model.clone_from(&completion.model);
        (record.stream, record.max_tokens) = (completion.streams, completion.max_tokens);
        record.prompt_tokens = Some(prompt_tokens);
        if let Some(model) = completion.model.as_ref().filter(|model| !self.config.models.contains(model)) {
            return Err(Refusal::new(404, format!("The model `{model}` does not exist.")).into());
        }
        let output_tokens = completion.max_tokens.unwrap_or(1);
        if u64::from(prompt_tokens) + u64::from(output_tokens) > u64::from(self.config.context_limit()) {
            return Err(Denial::Overflow { prompt_tokens, output_tokens });
        }
        Ok(completion)
    }

    /// Starts the output of a valid request, unless a fault answers in its place.
    fn answer(
        &mut self,
        api: Api,
        completion: Completion,
        arrival: Arrival,
        framing: Framing,
        record: &mut Record,
        out: &mut Vec<u8>,
    ) -> Result<Option<Generation>, Denial> {
        let Completion { model, prompt, max_tokens, streams, wants_usage } = completion;
        if !(self.config.faults.spare_one_token && max_tokens == Some(1)) {
            self.fault_candidates += 1;
            record.fault = self.config.faults.pick(self.fault_candidates);
        }
        let (prompt_tokens, context_limit) = (prompt.tokens, self.config.context_limit());
        let limit = max_tokens.unwrap_or(DEFAULT_OUTPUT_TOKENS.min(context_limit - prompt_tokens));
        let output_tokens =
            if self.config.honour_ignore_eos && record.fault.is_none() { limit } else { limit.div_ceil(2) };
        let model = model.as_deref().unwrap_or(self.first_model());
        let mut reply = Reply::new(api, framing, streams, record.number, record.arrival_ns / 1_000_000_000, model)
            .ending(record.fault, max_tokens == Some(output_tokens));
        match record.fault {
            Some(Fault::ServerError) => return Err(engine_failure().into()),
            Some(Fault::RateLimit) => return Err(Refusal::new(429, "The simulated engine is overloaded.").into()),
            Some(Fault::Overflow) => {
                return Err(Denial::Overflow { prompt_tokens: context_limit, output_tokens: limit });
            }
            Some(Fault::Hangup) => return Ok(None),
            Some(Fault::Empty) => {
                reply.empty(out);
                record.status = Some(200);
                return Ok(None);
            }
            _ => {}
        }
        let source = match (&mut self.engine, &self.config.timing) {
            (None, Timing::Fixed(pace)) => {
                self.metrics.prompt_tokens += u64::from(prompt_tokens);
                Source::Pace(*pace)
            }
            (engine, _) => {
                let request = engine::Request { tag: arrival.tag, blocks: prompt.blocks, prompt_tokens, output_tokens };
                let ticket = engine.as_mut().and_then(|engine| engine.submit(request, arrival.now_ns).ok());
                Source::Engine(ticket.ok_or(Denial::Overflow { prompt_tokens, output_tokens })?)
            }
        };
        self.metrics.open += 1;
        Ok(Some(Generation {
            reply,
            source,
            arrival_ns: arrival.now_ns,
            usage: Usage { prompt_tokens, cached_tokens: None, output_tokens },
            reports_usage: self.config.report_usage && (wants_usage || !streams),
            ready_tokens: 0,
            rendered_tokens: 0,
        }))
    }
}

fn overflow(limit: u32, prompt_tokens: u32, output_tokens: u32) -> Refusal {
    let asked = format!("The request has {prompt_tokens} input tokens and asks for {output_tokens} output tokens");
    Refusal::new(400, format!("This model's maximum context length is {limit} tokens. {asked}; shorten either."))
}
