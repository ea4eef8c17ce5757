//! All that comes before the load: the corpus, the text, and the checks of the server.

use std::path::Path;
use std::sync::Arc;

use tracemill_measure::{RunInfo, Warning};
use tracemill_schedule::{Config, Share};
use tracemill_wire::Endpoint;
use tracemill_workload::corpus::{self, Location};
use tracemill_workload::text::{BUILTIN, ChatTemplate, Pool, Prompts, Tokenizer};
use tracemill_workload::{Notice, Notify, Trace};
use xxhash_rust::xxh3::xxh3_128;

use super::counting::Counter;
use super::identity::Identity;
use super::requests::Requests;
use super::run_info;
use super::settings::Settings;
use super::team::Team;
use crate::error::usage;
use crate::notices::Notices;
use crate::preflight::{Contact, Preflight};
use crate::{Error, folder, open_files};

/// A replay that is ready to start.
pub struct Replay {
    pub(super) settings: Settings,
    pub(super) requests: Arc<Requests>,
    pub(super) endpoints: Vec<Endpoint>,
    pub(super) counter: Option<Counter>,
    pub(super) info: RunInfo,
    pub(super) warnings: Vec<Warning>,
    /// Present when the run is split over tasks.
    pub(super) team: Option<Team>,
    description: String,
}

impl Replay {
    /// Sends no request before the traces have loaded. Warnings are kept for [`warnings`](Self::warnings), so that a
    /// run that cannot start says only why.
    pub fn prepare(settings: Settings, notify: Notify) -> Result<Self, Error> {
        folder::check_writable(&settings.results.dir, "--output-artifact-dir")?;
        let tasks = &settings.tasks;
        if tasks.share == Share::WHOLE {
            return Self::load(settings, None, notify);
        }
        let team = Team::join(&settings.results.dir, tasks.share, &tasks.host, tasks.timeout)?;
        let replay = Self::load(settings, Some(&team), notify).inspect_err(|error| team.abandon(&error.to_string()))?;
        Ok(Self { team: Some(team), ..replay })
    }

    fn load(mut settings: Settings, team: Option<&Team>, notify: Notify) -> Result<Self, Error> {
        let notices = Notices::new(notify);
        let notify = &|notice| notices.handle(notice);
        open_files::reserve(settings.tasks.share.of(settings.schedule.lanes.into()))?;
        // A download takes minutes, so a wrong URL should not wait for it.
        if matches!(settings.corpus.location, Location::Hub { .. }) && settings.wait.0.is_zero() {
            settings.target.connect()?;
        }
        let (traces, named_text) = std::thread::scope(|scope| {
            let text = settings.tokenizer.as_ref().map(|name| scope.spawn(|| load_text(&settings, name, notify)));
            let traces = load_traces(&settings, notify);
            (traces, text.map(|text| text.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        });
        let (traces, named_text) = (traces?, named_text.transpose()?);
        let contact = contact(&settings)?;
        let (tokenizer, pool) = named_text.map_or_else(|| default_text(&settings, &contact, notify), Ok)?;
        let template = load_template(&settings, &tokenizer, notify)?;

        let mut warnings = [settings.warnings.clone(), notices.into_warnings()].concat();
        let is_relevant = |warning: &&Warning| settings.shape.server_token_counts || warning.code != "usage_missing";
        warnings.extend(contact.warnings.iter().filter(is_relevant).cloned());
        warnings.extend(contact.compare_counts(&tokenizer)?);
        warnings.extend(contact.max_context.and_then(|limit| check_room(&traces, limit)));

        let provenance = run_info::provenance(&settings, &traces, &tokenizer);
        let mut entropy = rand::random();
        if let Some(team) = team {
            let load = Config { seed: 0, ..settings.schedule.clone() };
            let (shape, results) = (&settings.shape, &settings.results);
            let counting = (shape.is_streaming, shape.server_token_counts, &contact.models);
            let reporting = (&settings.scenario, &results.goodput, results.slice, &results.file_prefix);
            let digest = xxh3_128(format!("{provenance}{load:?}{counting:?}{reporting:?}").as_bytes());
            let agreement = team.agree(&format!("{digest:x}"), settings.schedule.seed)?;
            (entropy, settings.schedule.seed) = (agreement.entropy, agreement.seed);
        }
        let identity = Identity::new(entropy);
        let info = run_info::describe(&settings, &identity, &contact, &tokenizer, provenance);
        let Share { task, tasks } = settings.tasks.share;
        let description = format!(
            "{}replaying {} traces on {} lanes against {} ({}{}), tokenizer {}, seed {}",
            team.map_or_else(String::new, |_| format!("task {task} of {tasks}: ")),
            traces.len(),
            settings.tasks.share.of(settings.schedule.lanes.into()),
            settings.target.servers.iter().map(|server| server.name.as_str()).collect::<Vec<_>>().join(", "),
            contact.models.join(", "),
            if contact.is_simulated { ", simulated" } else { "" },
            tokenizer.name(),
            settings.schedule.seed,
        );
        let prompts = Prompts::new(traces.into(), pool, settings.schedule.seed);
        let (shape, servers) = (settings.shape.clone(), &settings.target.servers);
        let requests =
            Arc::new(Requests::new(prompts, shape, identity, &contact.models, servers, settings.event_loops));
        let counter = (!settings.shape.server_token_counts).then(|| Counter::new(tokenizer, template));
        Ok(Self { settings, requests, endpoints: contact.endpoints, counter, info, warnings, team: None, description })
    }

    /// One line on what is about to run.
    pub fn description(&self) -> &str {
        &self.description
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

pub(super) fn load_traces(settings: &Settings, notify: Notify) -> Result<Vec<Trace>, Error> {
    let Settings { corpus, schedule, .. } = settings;
    let mut filter = corpus.filter;
    // One more shows whether a limit that the user did not ask for leaves anything out.
    let default_limit = filter.max_traces.filter(|_| corpus.has_default_limit);
    filter.max_traces = default_limit.map(|limit| limit + 1).or(filter.max_traces);
    let mut traces = corpus::load(&corpus.location.files(&settings.hub, notify)?, &corpus.options, filter, notify)?;
    if let Some(limit) = default_limit.filter(|&limit| traces.len() > limit) {
        traces.truncate(limit);
        let message = format!("only the first {limit} traces are replayed; raise --num-dataset-entries to use more");
        notify(Notice::Warning { code: "traces_left_out", message });
    }
    if corpus.options.ignore_delays && traces.iter().all(|trace| trace.streams[0].turns.len() < 2) {
        return Err(usage("--ignore-trace-delays needs a trace with two turns or more; leave the flag out"));
    }
    if settings.needs_a_trace_per_lane() && schedule.lanes as usize > traces.len() {
        return Err(usage(format!(
            "{} lanes on {} traces with --cache-bust none would hit each other's cache entries; lower --concurrency, \
             or pass --allow-dataset-wrap",
            schedule.lanes,
            traces.len()
        )));
    }
    Ok(traces)
}

fn contact(settings: &Settings) -> Result<Contact, Error> {
    let body = |model: &str, prompt: &str, limit| settings.shape.probe(model, prompt, limit);
    let body = settings.preflight.then_some(&body as _);
    Preflight { target: &settings.target, models: &settings.models, body }.wait(settings.wait.0, settings.wait.1)
}

fn load_text(settings: &Settings, name: &str, notify: Notify) -> Result<(Tokenizer, Pool), Error> {
    let tokenizer = Tokenizer::load(name, &settings.tokenizer_revision, &settings.hub, notify)?;
    let pool = Pool::new(&tokenizer)?;
    Ok((tokenizer, pool))
}

/// The tokenizer of the model's name, or else the built-in one.
fn default_text(settings: &Settings, contact: &Contact, notify: Notify) -> Result<(Tokenizer, Pool), Error> {
    let model = &contact.models[0];
    let cause = match () {
        // The simulator counts with the built-in tokenizer unless it is told of another.
        () if contact.is_simulated && !model.contains('/') => return load_text(settings, BUILTIN, notify),
        () if Path::new(model).is_file() => format!("{model} holds weights, not a tokenizer"),
        () => match load_text(settings, model, notify) {
            Err(error) => error.to_string(),
            text => return text,
        },
    };
    let message = format!(
        "prompts are sized with the {BUILTIN} tokenizer, so their lengths will be off; name the model's own with \
         --tokenizer ({cause})"
    );
    notify(Notice::Warning { code: "tokenizer_fallback", message });
    load_text(settings, BUILTIN, notify)
}

fn load_template(settings: &Settings, tokenizer: &Tokenizer, notify: Notify) -> Result<Option<ChatTemplate>, Error> {
    if !settings.results.apply_chat_template || settings.shape.server_token_counts {
        return Ok(None);
    }
    let template = ChatTemplate::load(tokenizer.name(), &settings.tokenizer_revision, &settings.hub, notify)?;
    match &template {
        Some(template) => _ = template.render(&[("user", "text")])?,
        None => {
            let message = format!(
                "the tokenizer {} has no chat template, so prompts are counted without one; name one that has",
                tokenizer.name()
            );
            notify(Notice::Warning { code: "chat_template_missing", message });
        }
    }
    Ok(template)
}

fn check_room(traces: &[Trace], limit: u64) -> Option<Warning> {
    let peaks = || traces.iter().map(|trace| u64::from(trace.peak_context)).filter(|&peak| peak > limit);
    let message = format!(
        "{} of {} traces need more than the server's context of {limit} tokens, up to {}; give the server more, pass \
         --max-context-length a little below {limit}, or use `tracemill traces shrink`",
        peaks().count(),
        traces.len(),
        peaks().max()?
    );
    Some(Warning::new("context_too_short", message))
}
