//! Flags, variables and a scenario's defaults, resolved once into one checked value.

mod corpus;
mod results;
mod shape;
mod tasks;
#[cfg(test)]
mod tests;

use std::time::Duration;

use corpus::Corpus;
use results::Results;
pub(super) use shape::RequestShape;
use tasks::Tasks;
use tracemill_measure::Warning;
use tracemill_schedule::{Config, Pressure};
use tracemill_wire::Trust;
use tracemill_workload::hub::Hub;

use super::choices::CacheBust;
use super::flags::Flags;
use super::scenario::{self, Defaults};
use super::variables::{Lookup, Variables};
use crate::error::usage;
use crate::target::{Target, command_line, urls};
use crate::values::{self, Choice};
use crate::{Error, loops, pairs};

pub struct Settings {
    pub(super) target: Target,
    /// Empty to take the server's only model.
    pub(super) models: Vec<String>,
    pub(super) preflight: bool,
    /// How long to wait for the server, and the pause between attempts.
    pub(super) wait: (Duration, Duration),
    pub(super) hub: Hub,
    pub(super) corpus: Corpus,
    pub(super) tokenizer: Option<String>,
    pub(super) tokenizer_revision: String,
    /// That of the whole run.
    pub(super) schedule: Config,
    pub(super) tasks: Tasks,
    pub(super) shape: RequestShape,
    pub(super) wire: tracemill_wire::Options,
    pub(super) event_loops: usize,
    pub(super) overflow_texts: Vec<String>,
    pub(super) results: Results,
    pub(super) scenario: Option<tracemill_measure::Scenario>,
    /// Without credentials.
    pub(super) command_line: String,
    pub(super) warnings: Vec<Warning>,
}

impl Settings {
    /// `arguments` is the command line after the program's name, for the record.
    pub fn resolve(
        flags: &Flags,
        arguments: &[String],
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let (variables, defaults) = (Variables::read(variable)?, scenario::defaults(flags.load.scenario));
        let shape = RequestShape::resolve(flags, &variables, &defaults)?;
        let (corpus, is_known_corpus) = Corpus::resolve(&flags.corpus, &variables, &defaults)?;
        let broken = scenario::broken_locks(flags, &shape.extra_inputs, shape.is_streaming, is_known_corpus);
        let (scenario, mut warnings) = enforce(flags, &broken, variables.overflow_rate_limit)?;
        warnings.extend(variables.not_applied.iter().map(|name| {
            Warning::new("variable_ignored", format!("{name} has no effect: connections are direct and not capped"))
        }));

        let server = &flags.server;
        let headers = pairs::headers(&flags.request.header).map_err(|cause| usage(format!("--header: {cause}")))?;
        let trust = if variables.verify_tls { Trust::System } else { Trust::Any };
        let urls = server.url.iter().flat_map(|list| urls::split(list)).collect::<Vec<_>>();
        let mut target = Target::new(&urls, &server.endpoint, headers, server.api_key.as_deref(), trust)?;
        target.secrets.hide_fields(&shape.extra_inputs.clone().into());
        let models: Vec<_> = server.model.iter().map(|name| name.trim().to_owned()).collect();
        if models.iter().any(String::is_empty) {
            return Err(usage("--model holds an empty name; give one, or leave the flag out"));
        }

        let schedule = resolve_schedule(flags, &defaults)?;
        let tasks = Tasks::resolve(&flags.tasks, schedule.lanes, variable)?;
        let own_lanes = tasks.share.of(schedule.lanes.into()) as usize;
        Ok(Self {
            results: Results::resolve(flags, &target, &variables, &defaults)?,
            target,
            models,
            preflight: !server.no_preflight,
            wait: (server.wait_for_model_timeout, server.wait_for_model_interval),
            hub: Hub::from_variables(variable as Lookup),
            corpus,
            tokenizer: flags.corpus.tokenizer.clone(),
            tokenizer_revision: flags.corpus.tokenizer_revision.clone(),
            wire: tracemill_wire::Options {
                request_timeout: flags.request.request_timeout_seconds,
                idle_timeout: variables.idle_timeout,
                tcp_user_timeout: variables.tcp_user_timeout.unwrap_or(defaults.tcp_user_timeout),
                keep_text: !shape.server_token_counts,
            },
            shape,
            event_loops: flags.load.event_loops.map_or_else(|| loops::default_count(own_lanes), |count| count as usize),
            schedule,
            tasks,
            overflow_texts: variables.overflow_texts,
            scenario,
            command_line: command_line(arguments),
            warnings,
        })
    }

    /// Without markers, two lanes that play one trace would share all of it.
    pub(super) fn needs_a_trace_per_lane(&self) -> bool {
        self.shape.cache_bust == CacheBust::None && !self.corpus.may_wrap
    }

    /// The time between progress lines in a log. Zero for none.
    pub fn stats_interval(&self) -> Duration {
        self.results.stats_interval
    }
}

/// Lists all that is unsupported or forbidden together. Gives the scenario's stamp, and the warnings so far.
fn enforce(
    flags: &Flags,
    broken_locks: &[String],
    overflow_rate_limit: f64,
) -> Result<(Option<tracemill_measure::Scenario>, Vec<Warning>), Error> {
    let (mut problems, mut warnings) = (flags.foreign.refusals.clone(), flags.foreign.warnings.clone());
    if flags.load.concurrency.contains(',') {
        problems.push(
            "--concurrency takes one number; for several, use `tracemill sweep --url URL --concurrency A,B`".to_owned(),
        );
    }
    let name = flags.load.scenario.map(Choice::name);
    if let Some(name) = name.filter(|_| !broken_locks.is_empty()) {
        if flags.load.unsafe_override {
            let message = format!("the result is not a valid {name} run: {}", broken_locks.join("; "));
            warnings.push(Warning::new("unsafe_override", message));
        } else {
            problems.push(format!(
                "--scenario {name} is not kept:\n  {}\nchange these, or pass --unsafe-override for a result marked invalid",
                broken_locks.join("\n  ")
            ));
        }
    }
    if !problems.is_empty() {
        return Err(usage(problems.join("\n")));
    }
    let overridden = !broken_locks.is_empty();
    Ok((
        name.map(|name| tracemill_measure::Scenario { name: name.to_owned(), overridden, overflow_rate_limit }),
        warnings,
    ))
}

fn resolve_schedule(flags: &Flags, defaults: &Defaults) -> Result<Config, Error> {
    let Flags { load, warmup, .. } = flags;
    let start_ratios = (
        load.trajectory_start_min_ratio.unwrap_or(defaults.start_ratios.0),
        load.trajectory_start_max_ratio.unwrap_or(defaults.start_ratios.1),
    );
    if start_ratios.0 > start_ratios.1 {
        return Err(usage(format!(
            "--trajectory-start-min-ratio ({}) is above --trajectory-start-max-ratio ({}); set both",
            start_ratios.0, start_ratios.1
        )));
    }
    let per_lane = warmup.warmup_requests_per_lane.or(defaults.warmup_requests_per_lane).map(Pressure::RequestsPerLane);
    let warmup_grace = warmup.agentic_warmup_grace_period.or(warmup.warmup_grace_period).or(defaults.warmup_grace);
    Ok(Config {
        lanes: values::count(&load.concurrency)
            .map_err(|expected| usage(format!("--concurrency is {:?}: {expected}", load.concurrency)))?,
        seed: load.random_seed.or(defaults.seed).unwrap_or_else(|| rand::random::<u64>() >> 1),
        sampling: flags.corpus.dataset_sampling_strategy,
        start_ratios,
        burst_starts: load.burst_phase_starts,
        pressure: warmup.agentic_cache_warmup_duration.map(Pressure::Duration).or(per_lane),
        warmup_grace: warmup_grace.map(|grace| grace.min(values::LONGEST)),
        system_idle_cap: Some(load.system_idle_gap_cap_seconds),
        trace_idle_cap: load.trace_idle_gap_cap_seconds.or(defaults.trace_idle_cap),
        duration: load.benchmark_duration.unwrap_or(defaults.duration),
        grace: Some(load.benchmark_grace_period).filter(|&grace| grace != Duration::MAX),
        max_requests: load.request_count.map(u64::from),
        failure_threshold: load.failed_request_threshold.or(defaults.failure_threshold),
    })
}
