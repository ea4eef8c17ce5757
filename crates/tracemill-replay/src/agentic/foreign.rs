//! Upstream's flags that tracemill does not act on. Each is accepted, accepted with a warning, or refused by name.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use tracemill_measure::Warning;

use crate::values::is_same_choice;

#[derive(Clone, Copy)]
enum Treatment {
    NoEffect,
    /// It asks for output that is not written, unless all its values are among these.
    NotWritten(&'static [&'static str]),
    /// It would change the load or the figures, unless its value is among these.
    Only(&'static [&'static str]),
    /// It always would. The text is the next step.
    Refused(&'static str),
}

use Treatment::{NoEffect, NotWritten, Only, Refused};

const UNSUPPORTED: Treatment = Refused("leave it out");
const RATES: Treatment = Refused("a replay is paced by its traces, and `tracemill bench` takes a request rate");
const SYNTHETIC: Treatment =
    Refused("a replay's prompts come from its traces, and `tracemill bench` takes fixed lengths");
const MANY_RUNS: Treatment = Refused("for several runs against one server, use `tracemill sweep --url`");
const ACCURACY: Treatment = Refused("use `tracemill eval`");

/// Spaces separate flags, and `|` the names of one flag.
const FLAGS: &[(Treatment, &str)] = &[
    // The harness's processes, logs and display.
    (NoEffect, "workers-max|max-workers record-processor-service-count|record-processors ui-type|ui log-level"),
    (NoEffect, "verbose extra-verbose zmq-host zmq-ipc-path zmq-dual-bind api-host api-port show-trace-timing"),
    // No code of a model repository is ever run.
    (NoEffect, "tokenizer-trust-remote-code"),
    // These do nothing in upstream's agentic replay either.
    (NoEffect, "warmup-request-count|num-warmup-requests warmup-duration num-warmup-sessions warmup-concurrency"),
    (
        NoEffect,
        "warmup-prefill-concurrency warmup-request-rate warmup-arrival-pattern warmup-concurrency-ramp-duration",
    ),
    (NoEffect, "warmup-prefill-concurrency-ramp-duration warmup-request-rate-ramp-duration model-selection-strategy"),
    (NoEffect, "no-fixed-schedule no-gpu-telemetry no-auto-plot wait-for-model-mode"),
    (NotWritten(&[]), "gpu-telemetry auto-plot plot-required export-outputs-json export-http-trace"),
    (NotWritten(&[]), "otel-url otel-resource-attributes stream gen-ai-provider"),
    (NotWritten(&[]), "mlflow-tracking-uri mlflow-experiment mlflow-run-name mlflow-tag mlflow-parent-run-id"),
    (NotWritten(&[]), "mlflow-artifact-glob wandb-project wandb-entity wandb-run-name wandb-tag"),
    (NotWritten(&["summary", "records"]), "export-level|profile-export-level"),
    (NotWritten(&["json", "csv"]), "server-metrics-formats"),
    (Only(&["chat"]), "endpoint-type"),
    (Only(&["weka_trace"]), "custom-dataset-type"),
    (Only(&["round_robin"]), "url-strategy"),
    (Only(&["http"]), "transport|transport-type"),
    (Only(&["coding"]), "prompt-corpus"),
    (Only(&["application/json"]), "request-content-type"),
    (Only(&["1", "1.0"]), "num-profile-runs replay-speedup trace-session-sample-ratio synthesis-speedup-ratio"),
    (Only(&["1", "1.0"]), "synthesis-prefix-len-multiplier synthesis-prefix-root-multiplier"),
    (Only(&["1", "1.0"]), "synthesis-prompt-len-multiplier synthesis-output-len-multiplier"),
    (Only(&["0", "0.0"]), "request-cancellation-rate request-cancellation-delay"),
    (
        UNSUPPORTED,
        "config hf-subset dataset-filter max-idle-gap-cap-seconds open-loop-replay no-open-loop-replay \
         open-loop-strict force-min-tokens no-force-min-tokens omit-kv-hints network-latency-automatic \
         network-latency-mean network-latency-ping-interval",
    ),
    // Media and rankings.
    (
        UNSUPPORTED,
        "download-video-content uuid-and-strip rankings-passages-mean rankings-passages-stddev \
         rankings-passages-prompt-token-mean rankings-passages-prompt-token-stddev rankings-query-prompt-token-mean \
         rankings-query-prompt-token-stddev audio-batch-size|batch-size-audio audio-length-mean audio-length-stddev \
         audio-format audio-depths audio-sample-rates audio-num-channels image-width-mean image-width-stddev \
         image-height-mean image-height-stddev image-batch-size|batch-size-image image-format image-source \
         image-source-sampling video-batch-size|batch-size-video video-duration video-fps video-width video-height \
         video-synth-type video-format video-codec video-audio-sample-rate video-audio-num-channels video-audio-codec \
         video-audio-depth",
    ),
    (
        RATES,
        "request-rate request-rate-series arrival-pattern|request-rate-mode arrival-smoothness|vllm-burstiness \
         user-centric-rate num-users fixed-schedule fixed-schedule-auto-offset fixed-schedule-start-offset \
         fixed-schedule-end-offset adaptive-scale prefill-concurrency concurrency-ramp-duration \
         prefill-concurrency-ramp-duration request-rate-ramp-duration",
    ),
    (
        SYNTHETIC,
        "conversation-num|num-conversations|num-sessions conversation-turn-mean|session-turns-mean \
         conversation-turn-stddev|session-turns-stddev conversation-turn-delay-mean|session-turn-delay-mean \
         conversation-turn-delay-stddev|session-turn-delay-stddev conversation-turn-delay-ratio|session-delay-ratio \
         isl|prompt-input-tokens-mean|synthetic-input-tokens-mean seq-dist|sequence-distribution \
         isl-stddev|prompt-input-tokens-stddev|synthetic-input-tokens-stddev \
         isl-block-size|prompt-input-tokens-block-size|synthetic-input-tokens-block-size \
         osl|prompt-output-tokens-mean|output-tokens-mean osl-stddev|prompt-output-tokens-stddev|output-tokens-stddev \
         prompt-batch-size|batch-size-text|batch-size \
         prompt-prefix-pool-size|prefix-prompt-pool-size|num-prefix-prompts prompt-prefix-length|prefix-prompt-length \
         shared-system-prompt-length user-context-prompt-length",
    ),
    (
        ACCURACY,
        "accuracy-benchmark accuracy-tasks accuracy-n-shots accuracy-enable-cot accuracy-no-enable-cot \
         accuracy-grader accuracy-system-prompt accuracy-verbose",
    ),
    (
        MANY_RUNS,
        "profile-run-cooldown-seconds confidence-level profile-run-disable-warmup-after-first \
         no-profile-run-disable-warmup-after-first set-consistent-seed no-set-consistent-seed vary-seed-per-trial \
         no-vary-seed-per-trial convergence-metric convergence-stat convergence-threshold convergence-mode \
         parameter-sweep-cooldown-seconds parameter-sweep-same-seed no-parameter-sweep-same-seed parameter-sweep-mode \
         sweep-type no-sweep-table search-space search-metric search-stat search-direction search-max-iterations \
         search-initial-points search-random-seed search-planner search-percentile-pooling search-sla search-sla-tier \
         search-recipe search-style optuna-sampler optuna-acquisition optuna-terminator bo-constraint-mode \
         variant|sweep-variant ttft-sla-ms itl-sla-ms tpot-sla-ms e2e-sla-ms error-rate-sla slo-attainment-fraction \
         degradation-threshold degradation-metric-tag degradation-stat isl-osl-pairs isl-min isl-max isl-steps \
         osl-min osl-max osl-steps concurrency-min concurrency-max concurrency-steps",
    ),
];

/// Each flag's treatment and names, the first of which is its own.
fn flags() -> impl Iterator<Item = (Treatment, &'static str, std::str::Split<'static, char>)> {
    FLAGS.iter().flat_map(|&(treatment, flags)| {
        flags.split(' ').map(move |names| {
            let mut names = names.split('|');
            (treatment, names.next().unwrap_or_default(), names)
        })
    })
}

#[derive(Clone, Default)]
pub(super) struct ForeignFlags {
    pub(super) warnings: Vec<Warning>,
    pub(super) refusals: Vec<String>,
}

impl Args for ForeignFlags {
    fn augment_args(command: Command) -> Command {
        command.args(flags().map(|(_, name, aliases)| {
            let flag = Arg::new(name).long(name).aliases(aliases).hide(true);
            match name {
                "verbose" => flag.short('v').action(ArgAction::Count),
                "config" => flag.short('f'),
                "prompt-batch-size" => flag.short('b'),
                _ => flag.num_args(0..).action(ArgAction::Append),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ForeignFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut found = Self::default();
        for (treatment, name, _) in flags().filter(|(_, name, _)| matches.contains_id(name)) {
            let is_among = |harmless: &[&str]| {
                let mut values =
                    matches.get_many::<String>(name).into_iter().flatten().flat_map(|list| list.split(','));
                !harmless.is_empty() && values.all(|value| harmless.iter().any(|own| is_same_choice(value, own)))
            };
            match treatment {
                NotWritten(harmless) if !is_among(harmless) => found.warnings.push(Warning::new(
                    "flag_ignored",
                    format!("--{name} asks for output that tracemill does not write; the load is the same without it"),
                )),
                Refused(next) => found.refusals.push(format!("--{name} is not supported; {next}")),
                Only(harmless) if !is_among(harmless) => {
                    found.refusals.push(format!("--{name} is supported only as {}; leave it out", harmless[0]));
                }
                _ => {}
            }
        }
        Ok(found)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_lists_every_flag_by_its_name_or_its_family() {
        let manual = include_str!("../../../../docs/migrating.md");
        let listed: Vec<_> = manual.split('`').filter_map(|code| code.strip_prefix("--")?.split(' ').next()).collect();
        let covers = |listed: &str, name: &str| match listed.split_once('*') {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => listed == name,
        };
        let missing =
            super::flags().map(|(_, name, _)| name).filter(|name| !listed.iter().any(|one| covers(one, name)));
        assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
    }
}
