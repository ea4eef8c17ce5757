//! The flags of `tracemill profile` as they are written. `settings` resolves them.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tracemill_schedule::Sampling;

use super::choices::{CacheBust, Connections, Scenario};
use super::foreign::ForeignFlags;
use crate::values::{Choice, count, positive_seconds, ratio, seconds, seconds_or_inf, seed, switch, whole, whole_in};

#[derive(Args, Clone)]
#[command(args_override_self = true, allow_negative_numbers = true)]
pub struct Flags {
    #[command(flatten, next_help_heading = "Server")]
    pub(super) server: ServerFlags,
    #[command(flatten, next_help_heading = "Traces")]
    pub(super) corpus: CorpusFlags,
    #[command(flatten, next_help_heading = "Load")]
    pub(super) load: LoadFlags,
    #[command(flatten, next_help_heading = "Warmup")]
    pub(super) warmup: WarmupFlags,
    #[command(flatten, next_help_heading = "Requests")]
    pub(super) request: RequestFlags,
    #[command(flatten, next_help_heading = "Results")]
    pub(super) results: ResultFlags,
    #[command(flatten, next_help_heading = "Several machines")]
    pub(super) tasks: TaskFlags,
    #[command(flatten)]
    pub(super) foreign: ForeignFlags,
}

#[derive(Args, Clone)]
pub(super) struct ServerFlags {
    /// The server. With several, streams take them in turn
    #[arg(short, long, num_args = 1.., default_value = "http://localhost:8000")]
    pub(super) url: Vec<String>,
    /// Model names, separated by commas [default: the server's only model]
    #[arg(short, long, alias = "model-names", value_name = "NAMES", value_delimiter = ',')]
    pub(super) model: Vec<String>,
    /// Sent as a bearer token
    #[arg(long, env = "TRACEMILL_API_KEY", hide_env_values = true, allow_hyphen_values = true, value_name = "KEY")]
    pub(super) api_key: Option<String>,
    /// The route
    #[arg(long, alias = "custom-endpoint", default_value = "/v1/chat/completions", value_name = "PATH")]
    #[arg(hide_short_help = true)]
    pub(super) endpoint: String,
    /// Skip the checks of the server before the load
    #[arg(long)]
    pub(super) no_preflight: bool,
    /// Wait this long for the server to come up
    #[arg(long, value_parser = seconds, default_value = "0", value_name = "SECONDS", hide_short_help = true)]
    pub(super) wait_for_model_timeout: Duration,
    /// The pause between two attempts of that wait
    #[arg(long, value_parser = positive_seconds, default_value = "5", value_name = "SECONDS", hide_short_help = true)]
    pub(super) wait_for_model_interval: Duration,
}

#[derive(Args, Clone)]
pub(super) struct CorpusFlags {
    /// A trace file or a folder of them: JSON or JSONL, plain, gzip or zstd
    #[arg(long, value_name = "PATH", conflicts_with_all = ["public_dataset", "hf_weka_dataset"])]
    pub(super) input_file: Option<PathBuf>,
    /// A published corpus, such as semianalysis_cc_traces_weka_062126
    #[arg(long, value_name = "ALIAS")]
    pub(super) public_dataset: Option<String>,
    /// A data set of traces on the Hugging Face hub
    #[arg(long, value_name = "REPO")]
    pub(super) hf_weka_dataset: Option<String>,
    /// A hub name, a folder, a file or `builtin` [default: the model's name]
    #[arg(long, value_name = "NAME")]
    pub(super) tokenizer: Option<String>,
    /// The tokenizer's branch, tag or commit on the hub
    #[arg(long, default_value = "main", value_name = "REVISION", hide_short_help = true)]
    pub(super) tokenizer_revision: String,
    /// Leave out traces that need a longer context
    #[arg(long, value_parser = count, value_name = "TOKENS")]
    pub(super) max_context_length: Option<u32>,
    /// Use only the first N traces [default: 393]
    #[arg(long, alias = "num-prompts", value_parser = count, value_name = "N")]
    pub(super) num_dataset_entries: Option<u32>,
    /// The order of traces: sequential, shuffle or random
    #[arg(long, value_parser = Sampling::parse, default_value = "sequential", value_name = "ORDER")]
    #[arg(hide_short_help = true)]
    pub(super) dataset_sampling_strategy: Sampling,
    /// Allow more lanes than traces with `--cache-bust none`
    #[arg(long, hide_short_help = true)]
    pub(super) allow_dataset_wrap: bool,
    #[arg(long, overrides_with = "allow_dataset_wrap", hide = true)]
    no_allow_dataset_wrap: bool,
    /// Drop the recorded timing
    #[arg(long, conflicts_with = "use_think_time_only", hide_short_help = true)]
    pub(super) ignore_trace_delays: bool,
    /// Take pauses from the recorded think time
    #[arg(long, hide_short_help = true)]
    pub(super) use_think_time_only: bool,
    /// Cap each pause between turns
    #[arg(long, value_parser = seconds, value_name = "SECONDS", hide_short_help = true)]
    pub(super) inter_turn_delay_cap_seconds: Option<Duration>,
    /// Remove top-level requests with a longer prompt
    #[arg(long, value_parser = count, value_name = "TOKENS", hide_short_help = true)]
    pub(super) synthesis_max_isl: Option<u32>,
    /// Cap the output of top-level requests
    #[arg(long, value_parser = count, value_name = "TOKENS", hide_short_help = true)]
    pub(super) synthesis_max_osl: Option<u32>,
}

#[derive(Args, Clone)]
pub(super) struct LoadFlags {
    /// agentx or inferencex-agentx-mvp: enforces the benchmark's rules and stamps the result
    #[arg(long, value_parser = Scenario::parse, value_name = "NAME")]
    pub(super) scenario: Option<Scenario>,
    /// Run although a rule of the scenario is broken, and mark the result invalid
    #[arg(long)]
    pub(super) unsafe_override: bool,
    /// Agent sessions at a time
    #[arg(long, default_value = "1", value_name = "LANES")]
    pub(super) concurrency: String,
    /// How long to measure [default: 3600]
    #[arg(long, value_parser = positive_seconds, value_name = "SECONDS")]
    pub(super) benchmark_duration: Option<Duration>,
    /// How long requests in flight may take after that, or inf
    #[arg(long, value_parser = seconds_or_inf, default_value = "30", value_name = "SECONDS")]
    pub(super) benchmark_grace_period: Duration,
    /// Also stop sending after N measured requests
    #[arg(long, alias = "num-requests", value_parser = count, value_name = "N")]
    pub(super) request_count: Option<u32>,
    /// Chooses the start points and the text [default: 42]
    #[arg(long, value_parser = seed, value_name = "N")]
    pub(super) random_seed: Option<u64>,
    /// Abort above this share of failed requests [default: 0.1]
    #[arg(long, value_parser = ratio, value_name = "RATIO")]
    pub(super) failed_request_threshold: Option<f64>,
    /// The earliest point of a trace at which a lane starts [default: 0.25]
    #[arg(long, value_parser = ratio, value_name = "RATIO", hide_short_help = true)]
    pub(super) trajectory_start_min_ratio: Option<f64>,
    /// The latest such point [default: 0.75]
    #[arg(long, value_parser = ratio, value_name = "RATIO", hide_short_help = true)]
    pub(super) trajectory_start_max_ratio: Option<f64>,
    /// Start all lanes at once instead of with their recorded spacing
    #[arg(long, hide_short_help = true)]
    pub(super) burst_phase_starts: bool,
    /// The longest that one session stays idle [default: 300]
    #[arg(long, value_parser = seconds, value_name = "SECONDS", hide_short_help = true)]
    pub(super) trace_idle_gap_cap_seconds: Option<Duration>,
    /// The longest that all sessions stay idle together
    #[arg(long, value_parser = seconds, default_value = "10", value_name = "SECONDS", hide_short_help = true)]
    pub(super) system_idle_gap_cap_seconds: Duration,
    /// Threads that own connections [default: one per 256 lanes, up to 8 and leaving a core]
    #[arg(long, value_parser = whole_in(1..=256), value_name = "N", hide_short_help = true)]
    pub(super) event_loops: Option<u32>,
}

#[derive(Args, Clone)]
pub(super) struct WarmupFlags {
    /// Requests that each lane sends without pauses to fill the cache [default: 10]
    #[arg(long, value_parser = count, value_name = "N", conflicts_with = "agentic_cache_warmup_duration")]
    pub(super) warmup_requests_per_lane: Option<u32>,
    /// Fill the cache for this long instead
    #[arg(long, value_parser = positive_seconds, value_name = "SECONDS", hide_short_help = true)]
    pub(super) agentic_cache_warmup_duration: Option<Duration>,
    /// How long warmup waits for its last requests, or for any response [default: 1800]
    #[arg(long, value_parser = seconds_or_inf, value_name = "SECONDS", hide_short_help = true)]
    pub(super) warmup_grace_period: Option<Duration>,
    /// Takes precedence over --warmup-grace-period
    #[arg(long, value_parser = seconds_or_inf, value_name = "SECONDS", hide_short_help = true)]
    pub(super) agentic_warmup_grace_period: Option<Duration>,
}

#[derive(Args, Clone)]
pub(super) struct RequestFlags {
    /// Fields to add to each body, as key:value or a JSON object
    #[arg(long, num_args = 1.., value_name = "KEY:VALUE")]
    pub(super) extra_inputs: Vec<String>,
    /// Headers to add, in the same syntax
    #[arg(short = 'H', long, num_args = 1.., value_name = "NAME:VALUE")]
    pub(super) header: Vec<String>,
    /// Stream the responses [default: true]
    #[arg(long, value_parser = switch, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    #[arg(hide_short_help = true)]
    pub(super) streaming: Option<bool>,
    #[arg(long, overrides_with = "streaming", hide = true)]
    pub(super) no_streaming: bool,
    /// Where a play's marker goes: first_turn_prefix, first_turn_suffix, system_prefix, system_suffix or none
    #[arg(long, value_parser = CacheBust::parse, default_value = "first_turn_prefix", value_name = "PLACE")]
    #[arg(hide_short_help = true)]
    pub(super) cache_bust: CacheBust,
    /// Name the output limit max_tokens instead of max_completion_tokens
    #[arg(long, hide_short_help = true)]
    pub(super) use_legacy_max_tokens: bool,
    /// The header that names a stream
    #[arg(long, default_value = "X-Correlation-ID", value_name = "NAME", hide_short_help = true)]
    pub(super) session_header: String,
    /// Bind each stream to a Dynamo worker with nvext.session_control
    #[arg(long, hide_short_help = true)]
    pub(super) use_dynamo_conv_aware_routing: bool,
    /// How long Dynamo keeps such a binding
    #[arg(long, value_parser = count, default_value = "300", value_name = "SECONDS", hide_short_help = true)]
    pub(super) dynamo_session_timeout_seconds: u32,
    /// The limit on one request
    #[arg(long, value_parser = positive_seconds, default_value = "21600", value_name = "SECONDS")]
    pub(super) request_timeout_seconds: Duration,
    /// pooled, never or sticky-user-sessions
    #[arg(long, value_parser = Connections::parse, default_value = "pooled", value_name = "STRATEGY")]
    #[arg(hide_short_help = true)]
    pub(super) connection_reuse_strategy: Connections,
}

#[derive(Args, Clone)]
pub(super) struct ResultFlags {
    /// Where the run's files go
    #[arg(long, alias = "artifact-dir", default_value = "artifacts", value_name = "DIR")]
    pub(super) output_artifact_dir: PathBuf,
    /// Replaces `profile_export` in their names, which hides them from InferenceX
    #[arg(long, alias = "profile-export-file", value_name = "NAME", hide_short_help = true)]
    pub(super) profile_export_prefix: Option<String>,
    /// Take token counts from the server's usage; with false, the client counts [default: true]
    #[arg(long, value_parser = switch, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    #[arg(hide_short_help = true)]
    pub(super) use_server_token_count: Option<bool>,
    /// Include the chat template when the client counts
    #[arg(long, hide_short_help = true)]
    pub(super) apply_chat_template: bool,
    /// Limits that a good request meets, such as time_to_first_token:2000
    #[arg(long, num_args = 1.., value_name = "TAG:LIMIT")]
    pub(super) goodput: Vec<String>,
    /// Prometheus pages to scrape besides /metrics of each server
    #[arg(long, num_args = 0.., value_name = "URL", conflicts_with = "no_server_metrics")]
    pub(super) server_metrics: Vec<String>,
    /// Scrape nothing
    #[arg(long)]
    pub(super) no_server_metrics: bool,
    /// The length of a time slice [default: 1]
    #[arg(long, value_parser = positive_seconds, value_name = "SECONDS", hide_short_help = true)]
    pub(super) slice_duration: Option<Duration>,
    /// The time between progress lines in a log; 0 for none
    #[arg(long, value_parser = seconds, default_value = "30", value_name = "SECONDS", hide_short_help = true)]
    pub(super) stats_interval: Duration,
}

#[derive(Args, Clone)]
pub(super) struct TaskFlags {
    /// Split the lanes over N processes that share the artifact folder [default: the tasks of the srun step]
    #[arg(long, value_parser = count, value_name = "N", hide_short_help = true)]
    pub(super) tasks: Option<u32>,
    /// Which of them this one is, from 0 [default: SLURM_PROCID]
    #[arg(long, value_parser = whole, value_name = "I", requires = "tasks", hide_short_help = true)]
    pub(super) task_index: Option<u32>,
    /// How long a task may be absent or silent before it counts as dead
    #[arg(long, value_parser = positive_seconds, default_value = "60", value_name = "SECONDS", hide_short_help = true)]
    pub(super) task_timeout: Duration,
}
