//! The server's settings.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::EngineConfig;
use crate::fault::Faults;

#[derive(Clone)]
pub struct Config {
    /// By default a free port on loopback.
    pub address: SocketAddr,
    /// The names that the model answers to.
    pub models: Vec<String>,
    /// The most tokens of prompt and output together. An engine's cache can lower it.
    pub max_model_len: u32,
    /// The bearer token that the `/v1` routes ask for.
    pub api_key: Option<String>,
    pub timing: Timing,
    pub counting: Counting,
    pub log: Option<Log>,
    pub faults: Faults,
    /// How long a connection may sit between requests before it is closed.
    pub idle_timeout: Option<Duration>,
    /// Closes each connection after one response, without announcing it.
    pub close_after_response: bool,
    pub report_usage: bool,
    /// When false, every output stops at half its limit.
    pub honour_ignore_eos: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            models: vec!["sim".to_owned()],
            max_model_len: 2_000_000,
            api_key: None,
            timing: Timing::Engine(EngineConfig::default()),
            counting: Counting::Estimate { bytes_per_token: 4.0 },
            log: None,
            faults: Faults::default(),
            idle_timeout: None,
            close_after_response: false,
            report_usage: true,
            honour_ignore_eos: true,
        }
    }
}

impl Config {
    /// The most tokens that one request can have.
    pub fn context_limit(&self) -> u32 {
        match &self.timing {
            Timing::Engine(engine) => u64::from(self.max_model_len).min(engine.usable_cache_tokens()) as u32,
            Timing::Fixed(_) => self.max_model_len,
        }
    }
}

/// What decides when tokens are sent.
#[derive(Debug, Clone)]
pub enum Timing {
    Engine(EngineConfig),
    Fixed(Pace),
}

/// The same timing for every request, whatever the load. The default answers at once, one token a chunk.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    /// From the request's last byte to the first chunk.
    pub ttft: Duration,
    pub gap: Duration,
    pub tokens_per_chunk: u32,
    /// A longer output gets larger chunks.
    pub max_chunks: Option<u32>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { ttft: Duration::ZERO, gap: Duration::ZERO, tokens_per_chunk: 1, max_chunks: None }
    }
}

impl Pace {
    pub(crate) fn chunk_tokens(&self, output_tokens: u32) -> u32 {
        let to_fit = self.max_chunks.map_or(1, |chunks| output_tokens.div_ceil(chunks.max(1)));
        self.tokens_per_chunk.max(to_fit).max(1)
    }
}

/// Turns a text into token ids, or says why it cannot.
pub type Encode = Arc<dyn Fn(&str) -> Result<Vec<u32>, String> + Send + Sync>;

/// How a prompt's text becomes a number of tokens.
#[derive(Clone)]
pub enum Counting {
    /// From its length as it stands in the JSON, escapes included.
    Estimate { bytes_per_token: f64 },
    /// By a tokenizer. It runs on the server's only thread, so it delays every other response.
    Exact(Encode),
}

/// A JSONL file with one line for each request to a completion route.
#[derive(Debug, Clone)]
pub struct Log {
    pub path: PathBuf,
    pub headers: bool,
    pub bodies: bool,
}

impl Log {
    /// A log without headers and bodies.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), headers: false, bodies: false }
    }
}
