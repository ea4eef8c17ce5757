//! Flags, variables and a scenario's defaults, resolved once into one checked value.

mod tasks;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value};
use tasks::Tasks;
use tracemill_measure::Warning;
use tracemill_schedule::{Config, Pressure};
use tracemill_wire::Trust;
use tracemill_workload::corpus::{Filter, Location};
use tracemill_workload::datasets::{self, SCENARIO_ALIAS, SCENARIO_REPO};
use tracemill_workload::hub::Hub;

use super::flags::{CorpusFlags, Flags};
use super::scenario::{self, Defaults};
use super::values::{self, CacheBust, Choice, Connections};
use super::variables::{DYNAMO_SESSION_HEADER, Lookup, Variables};
use crate::error::usage;
use crate::target::{self, Target, command_line, urls};
use crate::{Error, loops, pairs};

/// The alias that stands for any repository.
const ANY_REPO_ALIAS: &str = "weka_hf";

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

pub(super) struct Corpus {
    pub(super) location: Location,
    /// Upstream's name for a corpus from the hub.
    pub(super) alias: Option<String>,
    pub(super) options: tracemill_workload::build::Options,
    pub(super) filter: Filter,
    /// The user did not ask for the limit on traces, so reaching it earns a warning.
    pub(super) has_default_limit: bool,
    pub(super) may_wrap: bool,
}

/// What every request has in common.
#[derive(Clone)]
pub(super) struct RequestShape {
    pub(super) is_streaming: bool,
    /// The name of the output limit.
    pub(super) limit_field: &'static str,
    pub(super) extra_inputs: Map<String, Value>,
    pub(super) server_token_counts: bool,
    pub(super) cache_bust: CacheBust,
    pub(super) connections: Connections,
    /// The headers that hold a stream's correlation id.
    pub(super) session_headers: Vec<String>,
    pub(super) names_dynamo_parent: bool,
    /// Set when requests carry Dynamo's session control.
    pub(super) dynamo_timeout_seconds: Option<u32>,
}

pub(super) struct Results {
    pub(super) dir: PathBuf,
    pub(super) file_prefix: Option<String>,
    pub(super) apply_chat_template: bool,
    pub(super) goodput: Vec<(String, f64)>,
    pub(super) metrics_pages: Vec<tracemill_scrape::Target>,
    pub(super) scrape_interval: Duration,
    pub(super) slice: Option<Duration>,
    pub(super) stats_interval: Duration,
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
            event_loops: flags.load.event_loops.map_or_else(|| loops::default_count(own_lanes), usize::from),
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
        problems.push("--concurrency takes one number; run once for each".to_owned());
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

impl Corpus {
    /// Also says whether the scenarios accept the corpus.
    fn resolve(flags: &CorpusFlags, variables: &Variables, defaults: &Defaults) -> Result<(Self, bool), Error> {
        let alias = flags.public_dataset.as_ref().map(|alias| alias.to_ascii_lowercase().replace('-', "_"));
        let (location, alias, is_known) = match (&flags.input_file, alias.as_deref(), &flags.hf_weka_dataset) {
            (Some(path), ..) => (Location::Local(path.clone()), None, false),
            (_, None | Some(ANY_REPO_ALIAS), Some(repo)) => {
                (Location::Hub { repo: repo.clone() }, Some(ANY_REPO_ALIAS.to_owned()), repo == SCENARIO_REPO)
            }
            (_, Some(_), Some(_)) => {
                return Err(usage("--public-dataset and --hf-weka-dataset both name a corpus; keep one"));
            }
            (_, Some(ANY_REPO_ALIAS), None) => {
                return Err(usage("--public-dataset weka_hf needs --hf-weka-dataset REPO"));
            }
            (_, Some(name), None) => {
                let dataset = datasets::by_alias(name).ok_or_else(|| {
                    usage(format!(
                        "--public-dataset {name} is unknown; use {SCENARIO_ALIAS}, or --hf-weka-dataset REPO"
                    ))
                })?;
                (Location::Hub { repo: dataset.repo }, alias.clone(), dataset.accepted_by_scenarios)
            }
            (None, None, None) => {
                return Err(usage(format!(
                    "no traces are given; pass --input-file PATH or --public-dataset {SCENARIO_ALIAS}"
                )));
            }
        };
        let options = tracemill_workload::build::Options {
            detection: variables.detection.clone(),
            max_input_tokens: flags.synthesis_max_isl,
            max_output_tokens: flags.synthesis_max_osl,
            ignore_delays: flags.ignore_trace_delays,
            use_think_time: flags.use_think_time_only,
            delay_cap_seconds: flags.inter_turn_delay_cap_seconds.map(|cap| cap.as_secs_f64()),
            tool_shaped: variables.tool_shaped,
        };
        let max_traces = flags.num_dataset_entries.or(defaults.max_traces).map(|count| count as usize);
        let filter = Filter { max_context: flags.max_context_length, max_traces };
        let has_default_limit = flags.num_dataset_entries.is_none();
        Ok((Self { location, alias, options, filter, has_default_limit, may_wrap: flags.allow_dataset_wrap }, is_known))
    }
}

impl RequestShape {
    fn resolve(flags: &Flags, variables: &Variables, defaults: &Defaults) -> Result<Self, Error> {
        let request = &flags.request;
        let invalid = |cause: &str| usage(format!("--extra-inputs: {cause}"));
        let extra_inputs = pairs::parse(&request.extra_inputs, pairs::typed).map_err(|cause| invalid(&cause))?;
        if extra_inputs.contains_key("messages") {
            return Err(invalid("messages would replace the traces' prompts; leave it out"));
        }
        for field in ["stream_options", "nvext"] {
            if extra_inputs.get(field).is_some_and(|value| !value.is_object()) {
                return Err(invalid(&format!("{field} must be an object; write it as JSON: {{\"{field}\":{{...}}}}")));
            }
        }
        target::check_header(&request.session_header, "")?;
        let mut session_headers = vec![request.session_header.clone()];
        let affinity =
            variables.affinity_headers.iter().filter(|name| !name.eq_ignore_ascii_case(&request.session_header));
        session_headers.extend(affinity.map(|&name| name.to_owned()));
        let is_streaming = !request.no_streaming && request.streaming != Some(false);
        Ok(Self {
            is_streaming: extra_inputs.get("stream").map_or(is_streaming, |value| *value == true),
            limit_field: if request.use_legacy_max_tokens { "max_tokens" } else { "max_completion_tokens" },
            extra_inputs,
            server_token_counts: flags.results.use_server_token_count.unwrap_or(defaults.server_token_counts),
            cache_bust: request.cache_bust,
            connections: if variables.force_close { Connections::Never } else { request.connection_reuse_strategy },
            session_headers,
            names_dynamo_parent: variables.affinity_headers.contains(&DYNAMO_SESSION_HEADER),
            dynamo_timeout_seconds: request
                .use_dynamo_conv_aware_routing
                .then_some(request.dynamo_session_timeout_seconds),
        })
    }
}

impl Results {
    fn resolve(flags: &Flags, target: &Target, variables: &Variables, defaults: &Defaults) -> Result<Self, Error> {
        let results = &flags.results;
        let limits =
            results.goodput.iter().flat_map(|limits| limits.split([' ', ','])).filter(|limit| !limit.is_empty());
        let goodput =
            limits.map(|limit| goodput_limit(limit).map_err(|cause| usage(format!("--goodput {limit}: {cause}"))));
        Ok(Self {
            dir: results.output_artifact_dir.clone(),
            file_prefix: results.profile_export_prefix.as_deref().map(file_prefix).transpose()?,
            apply_chat_template: results.apply_chat_template,
            goodput: goodput.collect::<Result<_, _>>()?,
            metrics_pages: if results.no_server_metrics {
                Vec::new()
            } else {
                target.metrics_pages(&results.server_metrics)?
            },
            scrape_interval: variables.scrape_interval,
            slice: results.slice_duration.or(defaults.slice),
            stats_interval: results.stats_interval,
        })
    }
}

fn goodput_limit(text: &str) -> Result<(String, f64), String> {
    let (tag, limit) = text.split_once(':').ok_or("expected TAG:LIMIT, such as time_to_first_token:2000")?;
    tracemill_measure::check_goodput_tag(tag)?;
    Ok((tag.to_owned(), values::non_negative(limit)?))
}

fn file_prefix(name: &str) -> Result<String, Error> {
    if Path::new(name).file_name().is_none_or(|file| file != name) {
        return Err(usage(
            "--profile-export-prefix must be a plain name; choose the folder with --output-artifact-dir",
        ));
    }
    let stem = [".jsonl", ".json", ".csv"].iter().find_map(|extension| name.strip_suffix(extension));
    Ok(stem.unwrap_or(name).to_owned())
}
