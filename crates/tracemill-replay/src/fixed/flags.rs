//! The flags of `tracemill bench` as they are written, which are those of InferenceX's `benchmark_serving.py`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::values::{non_negative, number_in, positive_seconds, ratio, whole, whole_in};

/// For lengths and for the number of requests. It bounds the memory that a slip of the finger can take.
const MAX_COUNT: u32 = 16_000_000;

#[derive(Args, Clone)]
#[command(args_override_self = true, allow_negative_numbers = true)]
pub struct Flags {
    #[command(flatten, next_help_heading = "Server")]
    pub(super) server: ServerFlags,
    #[command(flatten, next_help_heading = "Prompts")]
    pub(super) prompts: PromptFlags,
    #[command(flatten, next_help_heading = "Load")]
    pub(super) load: LoadFlags,
    #[command(flatten, next_help_heading = "Results")]
    pub(super) results: ResultFlags,
    #[command(flatten)]
    pub(super) foreign: ForeignFlags,
}

#[derive(Args, Clone)]
pub(super) struct ServerFlags {
    /// The server [default: http://HOST:PORT]
    #[arg(long, alias = "url", value_name = "URL")]
    pub(super) base_url: Option<String>,
    /// The server's host
    #[arg(long, default_value = "127.0.0.1", hide_short_help = true)]
    pub(super) host: String,
    /// The server's port
    #[arg(long, default_value_t = 8000, hide_short_help = true)]
    pub(super) port: u16,
    /// openai-chat for chat; vllm, sglang, openai, lmdeploy or scalellm for completions
    #[arg(long, default_value = "vllm", value_name = "NAME")]
    pub(super) backend: String,
    /// The route [default: the backend's, under /v1]
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    pub(super) endpoint: Option<String>,
    /// The model [default: the server's only model]
    #[arg(long, value_name = "NAME")]
    pub(super) model: Option<String>,
    /// The name to put in requests, if that differs
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    pub(super) served_model_name: Option<String>,
    /// Names from which each request takes its model at random
    #[arg(long, num_args = 1.., value_name = "NAME", hide_short_help = true)]
    pub(super) lora_modules: Vec<String>,
    /// Sent as a bearer token [default: $TRACEMILL_API_KEY or $OPENAI_API_KEY]
    #[arg(long, allow_hyphen_values = true, value_name = "KEY")]
    pub(super) api_key: Option<String>,
    /// Headers for every request
    #[arg(short = 'H', long, num_args = 1.., value_name = "NAME:VALUE", hide_short_help = true)]
    pub(super) header: Vec<String>,
    /// Skip the checks of the server before the load
    #[arg(long)]
    pub(super) no_preflight: bool,
}

#[derive(Args, Clone)]
pub(super) struct PromptFlags {
    /// The longest prompt
    #[arg(long, value_parser = whole_in(0..=MAX_COUNT), default_value = "1024", value_name = "TOKENS")]
    pub(super) random_input_len: u32,
    /// The longest output
    #[arg(long, value_parser = whole_in(1..=MAX_COUNT), default_value = "128", value_name = "TOKENS")]
    pub(super) random_output_len: u32,
    /// The shortest length as a share of the longest
    #[arg(long, value_parser = ratio, default_value = "1", value_name = "RATIO")]
    pub(super) random_range_ratio: f64,
    /// A prefix that all prompts share, on top of their length
    #[arg(long, value_parser = whole_in(0..=MAX_COUNT), default_value = "0", value_name = "TOKENS")]
    pub(super) random_prefix_len: u32,
    /// Decides the lengths, the text and the arrival times
    #[arg(long, value_parser = whole, default_value = "0", value_name = "N")]
    pub(super) seed: u32,
    /// A hub name, a folder, a file or `builtin` [default: the model's name]
    #[arg(long, value_name = "NAME")]
    pub(super) tokenizer: Option<String>,
    /// The tokenizer's branch, tag or commit on the hub
    #[arg(long, default_value = "main", value_name = "REVISION", hide_short_help = true)]
    pub(super) tokenizer_revision: String,
    /// Wrap each prompt in the tokenizer's chat template
    #[arg(long)]
    pub(super) use_chat_template: bool,
    /// Use DeepSeek-V4's template for that
    #[arg(long, requires = "use_chat_template", hide_short_help = true)]
    pub(super) dsv4: bool,
}

#[derive(Args, Clone)]
pub(super) struct LoadFlags {
    /// How many requests to measure
    #[arg(long, value_parser = whole_in(1..=MAX_COUNT), default_value = "1000", value_name = "N")]
    pub(super) num_prompts: u32,
    /// The most requests in flight [default: no limit]
    #[arg(long, value_parser = whole, value_name = "N")]
    pub(super) max_concurrency: Option<u32>,
    /// Requests per second
    #[arg(long, value_parser = number_in(0.001..=f64::INFINITY), default_value = "inf", value_name = "RATE")]
    pub(super) request_rate: f64,
    /// The shape of the gaps between requests: 1 is Poisson, and less is burstier
    #[arg(long, value_parser = number_in(0.001..=1e9), default_value = "1", value_name = "SHAPE")]
    pub(super) burstiness: f64,
    /// Send the first prompt this many times before measuring
    #[arg(long, value_parser = whole_in(0..=MAX_COUNT), default_value = "0", value_name = "N")]
    pub(super) num_warmups: u32,
    /// Make the server generate the whole output length
    #[arg(long)]
    pub(super) ignore_eos: bool,
    /// The best_of of a completion request
    #[arg(long, value_parser = whole_in(1..=MAX_COUNT), default_value = "1", value_name = "N", hide_short_help = true)]
    pub(super) best_of: u32,
    /// The logprobs of a completion request
    #[arg(long, value_parser = whole, value_name = "N", hide_short_help = true)]
    pub(super) logprobs: Option<u32>,
    /// Fail a request that takes longer
    #[arg(long, value_parser = positive_seconds, default_value = "21600", value_name = "SECONDS")]
    #[arg(hide_short_help = true)]
    pub(super) request_timeout_seconds: Duration,
    /// Whether a connection serves more than one request
    #[arg(long, value_enum, default_value = "never", value_name = "STRATEGY", hide_short_help = true)]
    pub(super) connection_reuse_strategy: Connections,
}

#[derive(Args, Clone)]
pub(super) struct ResultFlags {
    /// Write the result as JSON
    #[arg(long)]
    pub(super) save_result: bool,
    /// The folder of that file
    #[arg(long, value_name = "DIR")]
    pub(super) result_dir: Option<PathBuf>,
    /// The name of that file [default: made of the settings and the date]
    #[arg(long, value_name = "NAME")]
    pub(super) result_filename: Option<PathBuf>,
    /// Add each request's times, text and error
    #[arg(long)]
    pub(super) save_detailed: bool,
    /// Fields to add to the result
    #[arg(long, num_args = 0.., value_name = "KEY=VALUE", hide_short_help = true)]
    pub(super) metadata: Vec<String>,
    /// The metrics to report
    #[arg(long, value_parser = list(Metric::parse), default_value = "ttft,tpot,itl,e2el", value_name = "NAMES")]
    #[arg(hide_short_help = true)]
    pub(super) percentile_metrics: List<Metric>,
    /// The percentiles to report
    #[arg(long, value_parser = list(number_in(0.0..=100.0)), default_value = "90,99,99.9", value_name = "LIST")]
    #[arg(hide_short_help = true)]
    pub(super) metric_percentiles: List<f64>,
    /// Limits on ttft, tpot or e2el that a request must keep to count for goodput
    #[arg(long, num_args = 1.., value_parser = objective, value_name = "METRIC:MS", hide_short_help = true)]
    pub(super) goodput: Vec<(Metric, f64)>,
    /// Show no progress
    #[arg(long, hide_short_help = true)]
    pub(super) disable_tqdm: bool,
}

/// Upstream's flags that are refused or have no effect.
#[derive(Args, Clone)]
pub(super) struct ForeignFlags {
    #[arg(long, hide = true, default_value = "random")]
    pub(super) dataset_name: String,
    #[arg(long, hide = true)]
    pub(super) dataset_path: Option<String>,
    #[arg(long, hide = true)]
    pub(super) profile: bool,
    #[arg(long = "trust-remote-code", hide = true, alias = "use-beam-search")]
    _switches: bool,
    #[arg(long = "tokenizer-mode", hide = true, aliases = [
        "random-num-workers", "sonnet-input-len", "sonnet-output-len", "sonnet-prefix-len", "sharegpt-output-len",
        "hf-subset", "hf-split", "hf-output-len",
    ])]
    _values: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Connections {
    Never,
    Pooled,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Metric {
    Ttft,
    Tpot,
    Itl,
    E2el,
}

impl Metric {
    const ALL: [Self; 4] = [Self::Ttft, Self::Tpot, Self::Itl, Self::E2el];

    pub(super) fn name(self) -> &'static str {
        ["ttft", "tpot", "itl", "e2el"][self as usize]
    }

    fn parse(text: &str) -> Result<Self, String> {
        let found = Self::ALL.into_iter().find(|metric| metric.name().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| "expected ttft, tpot, itl or e2el".to_owned())
    }
}

/// One value of a flag, so that a repeated flag replaces it. clap would add to a `Vec`.
type List<T> = Box<[T]>;

fn list<T>(item: impl Fn(&str) -> Result<T, String> + Clone) -> impl Fn(&str) -> Result<List<T>, String> + Clone {
    move |text| text.split(',').filter(|part| !part.trim().is_empty()).map(&item).collect()
}

fn objective(text: &str) -> Result<(Metric, f64), String> {
    let parsed = text.split_once(':').and_then(|(name, ms)| Metric::parse(name).ok().zip(non_negative(ms).ok()));
    let parsed = parsed.filter(|&(metric, _)| metric != Metric::Itl);
    parsed.ok_or("expected ttft, tpot or e2el and a limit in milliseconds, as in ttft:500".to_owned())
}
