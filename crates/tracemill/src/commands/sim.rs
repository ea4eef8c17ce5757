//! `tracemill sim`: serves the simulated engine until a signal ends it.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::anyhow;
use clap::builder::NonEmptyStringValueParser;
use clap::value_parser;
use signal_hook::consts::{SIGINT, SIGTERM};
use tracemill_sim::engine::EngineConfig;
use tracemill_sim::{Config, Counting, FaultRule, Faults, Log, Pace, Server, Timing};
use tracemill_workload::hub::Hub;
use tracemill_workload::text::{BUILTIN, Pool, Tokenizer};

use crate::exit::{Failure, Outcome};
use crate::terminal::{self, Loading};

const SIGNAL_CHECK: Duration = Duration::from_millis(50);
const DAY_SECONDS: f64 = 86_400.0;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1", value_parser = host)]
    host: IpAddr,
    /// 0 takes a free port. The URL is the first line of stdout
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// The names to serve, separated by commas
    #[arg(long, short, alias = "served-model-name", value_name = "NAMES", value_delimiter = ',')]
    #[arg(default_values_t = Config::default().models, value_parser = NonEmptyStringValueParser::new())]
    model: Vec<String>,
    /// The most tokens of prompt and output together
    #[arg(long, value_name = "TOKENS", default_value_t = Config::default().max_model_len)]
    #[arg(value_parser = value_parser!(u32).range(2..))]
    max_model_len: u32,
    /// Ask for this bearer token on the /v1 routes
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    api_key: Option<String>,
    #[command(flatten)]
    tokens: TokenArgs,
    #[command(flatten)]
    engine: EngineArgs,
    #[command(flatten)]
    pace: PaceArgs,
    #[command(flatten)]
    log: LogArgs,
    #[command(flatten)]
    faults: FaultArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Counting tokens")]
struct TokenArgs {
    /// The client's tokenizer: a hub name, a folder, a file or `builtin`
    #[arg(long, value_name = "NAME", default_value = BUILTIN)]
    tokenizer: String,
    /// The tokenizer's revision on the hub
    #[arg(long, value_name = "REVISION", default_value = "main")]
    tokenizer_revision: String,
    /// Tokenize every prompt, which is slow, instead of estimating from its bytes
    #[arg(long)]
    exact_tokens: bool,
    /// Estimate with this ratio, and load no tokenizer
    #[arg(long, value_name = "RATIO", value_parser = at_least_one, conflicts_with_all = ["tokenizer", "exact_tokens"])]
    bytes_per_token: Option<f64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Engine")]
pub(super) struct EngineArgs {
    /// The size of the KV cache
    #[arg(long, value_name = "TOKENS", default_value_t = EngineConfig::default().cache_tokens)]
    cache_tokens: u64,
    /// The size of a second cache in host memory, which copies the first
    #[arg(long, value_name = "TOKENS", default_value_t = EngineConfig::default().host_cache_tokens)]
    host_cache_tokens: u64,
    /// The unit in which prefixes are cached
    #[arg(long, value_name = "TOKENS", default_value_t = EngineConfig::default().block_tokens)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    block_tokens: u32,
    /// The most requests in a batch
    #[arg(long, value_name = "N", default_value_t = EngineConfig::default().max_running)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    max_running: u32,
    /// The most prompt tokens that one step computes
    #[arg(long, value_name = "TOKENS", default_value_t = EngineConfig::default().prefill_chunk_tokens)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    prefill_chunk: u32,
    /// Prompt tokens computed per second
    #[arg(long, value_name = "RATE", default_value_t = EngineConfig::default().prefill_tokens_per_second)]
    #[arg(value_parser = at_least_one)]
    prefill_rate: f64,
    /// Tokens loaded from host memory per second
    #[arg(long, value_name = "RATE", default_value_t = EngineConfig::default().host_tokens_per_second)]
    #[arg(value_parser = at_least_one)]
    host_rate: f64,
    /// What every step costs
    #[arg(long, value_name = "MS", default_value_t = Millis(EngineConfig::default().step))]
    step_ms: Millis,
    /// What a step costs for each request that it decodes
    #[arg(long, value_name = "MS", default_value_t = Millis(EngineConfig::default().decode_per_request))]
    decode_ms: Millis,
    /// What a step costs for each million prompt tokens of those requests
    #[arg(long, value_name = "MS", default_value_t = Millis(EngineConfig::default().decode_per_million_tokens))]
    context_ms: Millis,
    /// What a step costs for each billion pairs of a prompt token that it computes and one before that
    #[arg(long, value_name = "MS", default_value_t = Millis(EngineConfig::default().attention_per_billion_pairs))]
    attention_ms: Millis,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Fixed pace (any of these replaces the engine)")]
#[group(conflicts_with = "EngineArgs")]
struct PaceArgs {
    /// Give every request the same timing, whatever the load
    #[arg(long)]
    fixed_pace: bool,
    /// From the request's last byte to the first chunk [default: 0]
    #[arg(long, value_name = "MS")]
    ttft_ms: Option<Millis>,
    /// Between chunks [default: 0]
    #[arg(long, value_name = "MS")]
    gap_ms: Option<Millis>,
    /// Output tokens in each chunk [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    tokens_per_chunk: Option<u32>,
    /// Make chunks larger where an output would need more than this
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    max_chunks: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Request log")]
struct LogArgs {
    /// Write a JSON line for each request, with the time at which each chunk was sent
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Include every header, with credentials redacted
    #[arg(long, requires = "log")]
    log_headers: bool,
    /// Include the whole body
    #[arg(long, requires = "log")]
    log_bodies: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Faults")]
struct FaultArgs {
    /// KIND, KIND:RATE or KIND:every=N; repeatable. Kinds: 500, 429, overflow, hangup, empty, reset, disconnect, stall,
    /// stream-error, truncate, malformed, abort
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    fault: Vec<FaultRule>,
    /// Decides which requests a rate picks
    #[arg(long, value_name = "N", default_value_t = 0)]
    fault_seed: u64,
    /// Spare requests for one token, such as a replay's warmup
    #[arg(long)]
    spare_warmup: bool,
    /// Close a connection that has been idle this long
    #[arg(long, value_name = "MS", value_parser = positive_millis)]
    close_idle_ms: Option<Duration>,
    /// Close each connection after one response, without announcing it
    #[arg(long)]
    close_after_response: bool,
    /// Report no usage
    #[arg(long)]
    no_usage: bool,
    /// Disregard ignore_eos, and stop every output at half its limit
    #[arg(long)]
    no_ignore_eos: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Millis(pub(super) Duration);

impl std::str::FromStr for Millis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds = text.parse().ok().map(|ms: f64| ms / 1e3).filter(|seconds| (0.0..=DAY_SECONDS).contains(seconds));
        seconds.map(|seconds| Self(Duration::from_secs_f64(seconds))).ok_or("give milliseconds, from 0 to a day")
    }
}

impl std::fmt::Display for Millis {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.0.as_nanos() as f64 / 1e6).fmt(f)
    }
}

fn positive_millis(text: &str) -> Result<Duration, &'static str> {
    Some(text.parse::<Millis>()?.0).filter(|time| !time.is_zero()).ok_or("give more than 0")
}

fn at_least_one(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (1.0..f64::INFINITY).contains(number)).ok_or("give a number of at least 1")
}

fn host(text: &str) -> Result<IpAddr, &'static str> {
    let text = if text == "localhost" { "127.0.0.1" } else { text };
    text.parse().map_err(|_| "give an IP address of this machine, such as 127.0.0.1, or 0.0.0.0 for all")
}

impl TokenArgs {
    fn counting(&self) -> anyhow::Result<Counting> {
        if let Some(bytes_per_token) = self.bytes_per_token {
            return Ok(Counting::Estimate { bytes_per_token });
        }
        let hub = Hub::from_variables(&|name| std::env::var(name).ok());
        let loading = Loading::new();
        let notify = |notice| loading.show(notice);
        let tokenizer = Tokenizer::load(&self.tokenizer, &self.tokenizer_revision, &hub, &notify)?;
        Ok(match self.exact_tokens {
            true => Counting::Exact(Arc::new(move |text| tokenizer.encode(text).map_err(|error| error.to_string()))),
            false => Counting::Estimate { bytes_per_token: Pool::new(&tokenizer)?.bytes_per_token() },
        })
    }
}

impl EngineArgs {
    pub(super) fn config(&self) -> anyhow::Result<EngineConfig> {
        let least = u64::from(self.block_tokens) * 2;
        anyhow::ensure!(self.cache_tokens >= least, "--cache-tokens must be at least two blocks, which is {least}");
        Ok(EngineConfig {
            cache_tokens: self.cache_tokens,
            host_cache_tokens: self.host_cache_tokens,
            block_tokens: self.block_tokens,
            max_running: self.max_running,
            prefill_chunk_tokens: self.prefill_chunk,
            prefill_tokens_per_second: self.prefill_rate,
            host_tokens_per_second: self.host_rate,
            step: self.step_ms.0,
            decode_per_request: self.decode_ms.0,
            decode_per_million_tokens: self.context_ms.0,
            attention_per_billion_pairs: self.attention_ms.0,
        })
    }
}

impl PaceArgs {
    fn pace(&self) -> Option<Pace> {
        let Self { fixed_pace, ttft_ms, gap_ms, tokens_per_chunk, max_chunks } = *self;
        let default = Pace::default();
        (fixed_pace || ttft_ms.or(gap_ms).is_some() || tokens_per_chunk.or(max_chunks).is_some()).then(|| Pace {
            ttft: ttft_ms.map_or(default.ttft, |time| time.0),
            gap: gap_ms.map_or(default.gap, |time| time.0),
            tokens_per_chunk: tokens_per_chunk.unwrap_or(default.tokens_per_chunk),
            max_chunks,
        })
    }
}

impl Args {
    fn config(self) -> anyhow::Result<Config> {
        let (log, faults) = (self.log, self.faults);
        Ok(Config {
            address: SocketAddr::new(self.host, self.port),
            models: self.model,
            max_model_len: self.max_model_len,
            api_key: self.api_key,
            timing: match self.pace.pace() {
                Some(pace) => Timing::Fixed(pace),
                None => Timing::Engine(self.engine.config()?),
            },
            counting: self.tokens.counting()?,
            log: log.log.map(|path| Log { path, headers: log.log_headers, bodies: log.log_bodies }),
            faults: Faults { rules: faults.fault, seed: faults.fault_seed, spare_one_token: faults.spare_warmup },
            idle_timeout: faults.close_idle_ms,
            close_after_response: faults.close_after_response,
            report_usage: !faults.no_usage,
            honour_ignore_eos: !faults.no_ignore_eos,
        })
    }
}

pub(crate) fn run(args: Args) -> Outcome {
    let config = args.config()?;
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize).map_err(Failure::of_run)?;
    }
    let kind = if matches!(config.timing, Timing::Fixed(_)) { "fixed pace" } else { "engine" };
    let (models, limit, host) = (config.models.join(", "), config.context_limit(), config.address.ip());
    let server = Server::start(config).map_err(|error| match error.kind() {
        std::io::ErrorKind::AddrInUse => anyhow!("{error}; choose another --port, or 0 for a free one"),
        _ => error.into(),
    })?;
    terminal::print(&server.url())?;
    terminal::note(&format!(
        "simulated {kind} on {host}: model {models}, contexts up to {limit} tokens; Ctrl-C stops it"
    ));
    while signal.load(Ordering::Relaxed) == 0 && !server.has_failed() {
        std::thread::sleep(SIGNAL_CHECK);
    }
    let counts = server.stop();
    if let Some(failure) = counts.failure {
        return Err(Failure::of_run(anyhow!(failure)));
    }
    let mut summary = serde_json::to_value(counts)?;
    summary["simulated"] = true.into();
    terminal::print(&summary.to_string())?;
    Ok(ExitCode::from(128 + signal.load(Ordering::Relaxed) as u8))
}
