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
    Refused(&'static [&'static str]),
}

use Treatment::{NoEffect, NotWritten, Refused};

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
    (Refused(&["chat"]), "endpoint-type"),
    (Refused(&["weka_trace"]), "custom-dataset-type"),
    (Refused(&["round_robin"]), "url-strategy"),
    (Refused(&["http"]), "transport|transport-type"),
    (Refused(&["coding"]), "prompt-corpus"),
    (Refused(&["application/json"]), "request-content-type"),
    (Refused(&["1", "1.0"]), "num-profile-runs replay-speedup trace-session-sample-ratio synthesis-speedup-ratio"),
    (Refused(&["1", "1.0"]), "synthesis-prefix-len-multiplier synthesis-prefix-root-multiplier"),
    (Refused(&["1", "1.0"]), "synthesis-prompt-len-multiplier synthesis-output-len-multiplier"),
    (Refused(&["0", "0.0"]), "request-cancellation-rate request-cancellation-delay"),
    (Refused(&[]), "config hf-subset dataset-filter max-idle-gap-cap-seconds open-loop-replay force-min-tokens"),
    (Refused(&[]), "request-rate request-rate-series arrival-pattern|request-rate-mode user-centric-rate num-users"),
    (Refused(&[]), "fixed-schedule fixed-schedule-auto-offset adaptive-scale prefill-concurrency"),
    (Refused(&[]), "concurrency-ramp-duration prefill-concurrency-ramp-duration request-rate-ramp-duration"),
    (Refused(&[]), "conversation-num|num-conversations|num-sessions conversation-turn-mean|session-turns-mean"),
    (Refused(&[]), "isl|prompt-input-tokens-mean|synthetic-input-tokens-mean seq-dist|sequence-distribution"),
    (Refused(&[]), "osl|prompt-output-tokens-mean|output-tokens-mean shared-system-prompt-length"),
    (Refused(&[]), "isl-block-size|prompt-input-tokens-block-size|synthetic-input-tokens-block-size"),
    (Refused(&[]), "network-latency-automatic network-latency-mean accuracy-benchmark"),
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
                Refused([]) => found.refusals.push(format!("--{name} is not supported; leave it out")),
                Refused(harmless) if !is_among(harmless) => {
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
