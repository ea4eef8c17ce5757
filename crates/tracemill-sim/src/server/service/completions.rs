//! The two completion routes: a request is checked, perhaps given a fault, and started.

use super::{Arrival, Service};
use crate::config::Timing;
use crate::counts::Outcome;
use crate::engine;
use crate::fault::Fault;
use crate::log::{Record, unix_ns};
use crate::reply::{Framing, Reply, Usage, engine_failure};
use crate::request::http::HttpRequest;
use crate::request::{Api, Completion, Refusal};
use crate::server::exchange::{Exchange, Generation, Source, Then};

/// The output of a request that sets no limit.
const DEFAULT_OUTPUT_TOKENS: u32 = 16;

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
    pub(super) fn begin_completion(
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
