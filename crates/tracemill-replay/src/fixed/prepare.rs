//! All that comes before the load: the checks of the server, the tokenizer and the prompts.

use std::sync::Arc;

use tracemill_measure::Warning;
use tracemill_wire::Endpoint;
use tracemill_workload::Notify;
use tracemill_workload::text::{BUILTIN, ChatTemplate, Tokenizer};

use super::destination::Destination;
use super::plan::Plan;
use super::prompts::{Frame, Prompts};
use super::settings::Settings;
use crate::error::usage;
use crate::notices::Notices;
use crate::preflight::{Contact, Preflight};
use crate::{Error, open_files};

/// A fixed-length load that is ready to start.
pub struct Bench {
    pub(super) settings: Settings,
    pub(super) endpoints: Vec<Endpoint>,
    /// The model's name in the result.
    pub(super) model: String,
    /// Its name in requests.
    pub(super) served_model: String,
    pub(super) is_simulated: bool,
    pub(super) tokenizer: Tokenizer,
    pub(super) prompts: Arc<Prompts>,
    pub(super) destination: Option<Destination>,
    pub(super) warnings: Vec<Warning>,
}

impl Bench {
    pub fn prepare(settings: Settings, notify: Notify) -> Result<Self, Error> {
        let notices = Notices::new(notify);
        let notify = &|notice| notices.handle(notice);
        open_files::reserve(settings.connections().into())?;
        let destination = Destination::check(&settings.flags.results)?;
        let contact = contact(&settings)?;
        let served_model = contact.models[0].clone();
        let model = settings.flags.server.model.clone().unwrap_or_else(|| served_model.clone());
        let tokenizer = load_tokenizer(&settings, &model, contact.is_simulated, notify)?;
        let (prompts, inexact) = Prompts::new(settings.shape, &tokenizer, &frame(&settings, &tokenizer, notify)?)?;

        let mut warnings = notices.into_warnings();
        warnings.extend(contact.warnings.iter().cloned().chain(inexact).chain(contact.compare_counts(&tokenizer)?));
        warnings.extend(contact.max_context.and_then(|limit| check_room(&prompts.plan, limit)));
        let (endpoints, is_simulated, prompts) = (contact.endpoints, contact.is_simulated, Arc::new(prompts));
        Ok(Self { settings, endpoints, model, served_model, is_simulated, tokenizer, prompts, destination, warnings })
    }

    /// One line on what is about to run.
    pub fn description(&self) -> String {
        format!(
            "sending {} prompts to {} ({}{}), tokenizer {}, seed {}",
            self.settings.shape.requests,
            self.settings.target.servers[0].name,
            self.served_model,
            if self.is_simulated { ", simulated" } else { "" },
            self.tokenizer.name(),
            self.settings.shape.seed,
        )
    }

    /// The doubts that are known before the load.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

fn contact(settings: &Settings) -> Result<Contact, Error> {
    let server = &settings.flags.server;
    let base = server.served_model_name.iter().chain(&server.model).take(1);
    let models: Vec<_> = base.chain(&server.lora_modules).cloned().collect();
    let body = |model: &str, prompt: &str, limit| settings.dialect.body(model, prompt, limit);
    Preflight { target: &settings.target, models: &models, body: (!server.no_preflight).then_some(&body as _) }.run()
}

/// No other tokenizer stands in for the model's, because the result's input lengths are this one's counts.
fn load_tokenizer(settings: &Settings, model: &str, is_simulated: bool, notify: Notify) -> Result<Tokenizer, Error> {
    let flags = &settings.flags.prompts;
    let load = |name| Tokenizer::load(name, &flags.tokenizer_revision, &settings.hub, notify);
    let cause = match &flags.tokenizer {
        Some(name) => return Ok(load(name)?),
        None if is_simulated && !model.contains('/') => return Ok(load(BUILTIN)?),
        None if std::path::Path::new(model).is_file() => "it names a file of weights".to_owned(),
        None => match load(model) {
            Ok(tokenizer) => return Ok(tokenizer),
            Err(error) => error.to_string(),
        },
    };
    Err(usage(format!(
        "found no tokenizer by the model's name ({cause}); name one with --tokenizer, or take rough lengths with \
         --tokenizer {BUILTIN}"
    )))
}

fn frame(settings: &Settings, tokenizer: &Tokenizer, notify: Notify) -> Result<Frame, Error> {
    let (flags, name) = (&settings.flags.prompts, tokenizer.name());
    if flags.dsv4 || !flags.use_chat_template {
        return Ok(if flags.dsv4 { Frame::deepseek_v4() } else { Frame::default() });
    }
    let template = ChatTemplate::load(name, &flags.tokenizer_revision, &settings.hub, notify)?.ok_or_else(|| {
        usage(format!(
            "the tokenizer {name} has no chat template; leave out --use-chat-template, or add --dsv4 for DeepSeek-V4"
        ))
    })?;
    Frame::of(&template)
}

fn check_room(plan: &Plan, limit: u64) -> Option<Warning> {
    let needs = plan.requests.iter().map(|each| u64::from(each.input_tokens + each.output_tokens));
    let excessive = needs.filter(|&tokens| tokens > limit);
    let message = format!(
        "{} of {} requests need more than the server's context of {limit} tokens, up to {}; give the server more, or \
         shorten the lengths",
        excessive.clone().count(),
        plan.requests.len(),
        excessive.max()?
    );
    Some(Warning::new("context_too_short", message))
}
