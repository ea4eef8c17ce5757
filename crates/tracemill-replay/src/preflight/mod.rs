//! Checks a server in seconds, before the load. Only an unreachable server, a refused key or an unknown model is an
//! error; every other doubt is a warning.

mod listing;
mod probe;

use std::time::{Duration, Instant};

use listing::{Listing, Verdict};
pub(crate) use probe::Body;
use tracemill_measure::Warning;
use tracemill_wire::{Endpoint, Failure, FailureKind, Response};
use tracemill_workload::text::Tokenizer;

use crate::Error;
use crate::target::{Server, Target};

/// The random starts of the two probes differ by a few tokens, which is about 1% of their difference.
const COUNT_TOLERANCE: f64 = 0.05;

/// What to ask of the servers.
pub(crate) struct Preflight<'a> {
    pub(crate) target: &'a Target,
    /// Empty to take the server's only model.
    pub(crate) models: &'a [String],
    /// `None` sends no probe and judges nothing.
    pub(crate) body: Option<Body<'a>>,
}

/// Servers that are ready for the load.
pub(crate) struct Contact {
    pub(crate) endpoints: Vec<Endpoint>,
    /// At least one.
    pub(crate) models: Vec<String>,
    pub(crate) is_simulated: bool,
    /// The smallest context limit that a server told.
    pub(crate) max_context: Option<u64>,
    pub(crate) warnings: Vec<Warning>,
    prompts: [String; 2],
    /// How many more tokens the server counted in the longer probe.
    counted_difference: Option<u32>,
    is_answering: bool,
}

impl Preflight<'_> {
    /// Tries until the servers answer or the time is up, and gives the last attempt.
    pub(crate) fn wait(&self, limit: Duration, interval: Duration) -> Result<Contact, Error> {
        let start = Instant::now();
        loop {
            match self.run() {
                Ok(contact) if contact.is_answering => return Ok(contact),
                last if start.elapsed() >= limit => return last,
                _ => std::thread::sleep(interval.min(limit.saturating_sub(start.elapsed()))),
            }
        }
    }

    pub(crate) fn run(&self) -> Result<Contact, Error> {
        let endpoints = self.target.connect()?;
        let listings: Vec<_> = self.target.servers.iter().map(|server| Listing::fetch(self.target, server)).collect();
        let models = if self.models.is_empty() { vec![self.only_model(&listings[0])?] } else { self.models.to_vec() };
        let mut contact = Contact {
            endpoints,
            models,
            is_simulated: listings.iter().any(|listing| listing.is_simulated),
            max_context: None,
            warnings: Vec::new(),
            prompts: probe::prompts(),
            counted_difference: None,
            is_answering: listings.iter().all(|listing| listing.status.is_some_and(|status| status < 500)),
        };
        let Some(body) = self.body else { return Ok(contact) };

        for (server, listing) in self.target.servers.iter().zip(&listings) {
            if let Some(name) = contact.models.iter().find(|name| listing.judge(name) == Verdict::Missing) {
                return Err(unknown_model(server, name, listing));
            }
            let used =
                listing.models.iter().filter(|model| listing.models.len() == 1 || contact.models.contains(&model.id));
            contact.max_context = used.filter_map(|model| model.max_context).chain(contact.max_context).min();
        }
        let bodies = contact.prompts.each_ref().map(|prompt| body(&contact.models[0], prompt, probe::OUTPUT_TOKENS));
        let responses = probe::send(self.target, &contact.endpoints, &bodies)?;
        contact.is_answering = true;
        for ((server, listing), responses) in self.target.servers.iter().zip(&listings).zip(&responses) {
            match responses.iter().find_map(|response| response.failure.as_ref()) {
                Some(failure) => {
                    contact.warnings.push(self.judge_failure(server, listing, &contact.models[0], failure)?);
                    contact.is_answering = false;
                }
                None => contact.judge_usage(server, &bodies[0], responses),
            }
        }
        Ok(contact)
    }

    fn only_model(&self, listing: &Listing) -> Result<String, Error> {
        let server = &self.target.servers[0];
        match (&listing.models[..], listing.status) {
            ([only], _) => Ok(only.id.clone()),
            (_, Some(status @ (401 | 403))) => Err(refused_key(server, status)),
            ([], _) => Err(Error::Refused(format!("{} lists no model; name one with --model", server.name))),
            _ => Err(Error::Refused(format!("{} serves {}; choose with --model", server.name, listing.names()))),
        }
    }

    fn judge_failure(
        &self,
        server: &Server,
        listing: &Listing,
        model: &str,
        failure: &Failure,
    ) -> Result<Warning, Error> {
        let said = self.target.secrets.quote(&failure.plain_message());
        let is_about_model = said.to_lowercase().contains("model")
            && ["not exist", "not found", "unknown model", "invalid model"]
                .iter()
                .any(|text| said.to_lowercase().contains(text));
        match failure.kind {
            FailureKind::Status { code: status @ (401 | 403), .. } => Err(refused_key(server, status)),
            FailureKind::Status { code: 400 | 404, .. } if is_about_model => Err(unknown_model(server, model, listing)),
            FailureKind::Connect | FailureKind::Disconnected | FailureKind::Protocol | FailureKind::Timeout
                if listing.status.is_none() =>
            {
                Err(Error::Refused(format!(
                    "{} accepts connections but does not answer ({said}); check --url, its scheme and the server's log",
                    server.name
                )))
            }
            _ => {
                let next = match failure.code() {
                    Some(404 | 405) => "check the URL's path and --endpoint",
                    Some(400 | 422) => "check that the server accepts every field of the request",
                    _ => "check the server's log, and that it has finished starting",
                };
                let kind = self.target.secrets.quote(failure.type_name());
                let message = format!("a probe of {} failed ({kind}: {said}); {next}", server.name);
                Ok(Warning::new("probe_failed", message))
            }
        }
    }
}

impl Contact {
    fn judge_usage(&mut self, server: &Server, body: &serde_json::Value, responses: &[Response]) {
        let counts = |response: &Response| response.usage.and_then(|usage| usage.prompt.zip(usage.completion));
        let Some((short, long)) = counts(&responses[0]).zip(counts(&responses[1])) else {
            let message = format!(
                "{} reports no token usage; turn that on in the server, or count on the client with a tokenizer that \
                 matches the model",
                server.name
            );
            return self.warnings.push(Warning::new("usage_missing", message));
        };
        let generated = short.1.min(long.1);
        if body["ignore_eos"] == true && generated < probe::OUTPUT_TOKENS {
            let message = format!(
                "{} does not honour ignore_eos: it stopped after {generated} of {} tokens, so outputs will be too \
                 short; use an engine or gateway that passes ignore_eos on",
                server.name,
                probe::OUTPUT_TOKENS
            );
            self.warnings.push(Warning::new("ignore_eos_not_honoured", message));
        }
        self.counted_difference.get_or_insert(long.0.saturating_sub(short.0));
    }

    /// A warning if the server counted the probes otherwise than this tokenizer does.
    pub(crate) fn compare_counts(&self, tokenizer: &Tokenizer) -> Result<Option<Warning>, Error> {
        let Some(server) = self.counted_difference else { return Ok(None) };
        let [short, long] = self.prompts.each_ref().map(|prompt| tokenizer.encode(prompt));
        let client = long?.len().saturating_sub(short?.len());
        let ratio = f64::from(server) / client as f64;
        let message = format!(
            "the server counts {server} tokens where the tokenizer {} counts {client}, so prompts will be about \
             {ratio:.2} times their intended length; pass the model's own with --tokenizer",
            tokenizer.name()
        );
        // The simulator estimates from bytes, which is rough for so short a text.
        let differs = (ratio - 1.0).abs() > if self.is_simulated { 5.0 * COUNT_TOLERANCE } else { COUNT_TOLERANCE };
        Ok(differs.then(|| Warning::new("tokenizer_mismatch", message)))
    }
}

fn refused_key(server: &Server, status: u16) -> Error {
    Error::Refused(match server.has_header("authorization") {
        true => format!("{} refuses the API key (HTTP {status}); check --api-key", server.name),
        false => format!("{} wants an API key (HTTP {status}); pass one with --api-key", server.name),
    })
}

fn unknown_model(server: &Server, name: &str, listing: &Listing) -> Error {
    let served = if listing.models.is_empty() { String::new() } else { format!(", only {}", listing.names()) };
    Error::Refused(format!("{} does not serve the model {name:?}{served}; check --model", server.name))
}
