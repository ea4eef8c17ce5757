//! The flags of a sweep on a server that is already up.

use std::ffi::OsString;

use anyhow::{Result, bail};
use clap::value_parser;
use tracemill_catalog::Lengths;
use tracemill_store::Labels;
use tracemill_sweep::{Curve, Plan, Settings};

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "A server that is up (other flags go to profile or bench)")]
pub(super) struct CurveFlags {
    /// The server
    #[arg(short, long, alias = "base-url")]
    url: Option<String>,
    /// As in 4,8,16
    #[arg(long, alias = "max-concurrency", value_delimiter = ',', value_name = "LIST", value_parser = value_parser!(u32).range(1..))]
    concurrency: Vec<u32>,
    /// Send prompts of this length, in place of traces
    #[arg(long, alias = "random-input-len", requires = "osl", value_name = "TOKENS")]
    isl: Option<u32>,
    /// Ask for outputs of this length
    #[arg(long, alias = "random-output-len", requires = "isl", value_name = "TOKENS", value_parser = value_parser!(u32).range(1..))]
    osl: Option<u32>,
    /// Sent as a bearer token [default: $TRACEMILL_API_KEY]
    #[arg(long, allow_hyphen_values = true, value_name = "KEY")]
    pub(super) api_key: Option<String>,
    /// How long to wait for the server to go idle before a point; 0 does not wait [default: 600]
    #[arg(long, value_name = "SECONDS")]
    idle_seconds: Option<u32>,
    /// The server's GPUs, for figures per GPU
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    gpus: Option<u32>,
    /// A label for the store, such as b200
    #[arg(long, value_name = "NAME")]
    hardware: Option<String>,
    /// A label for the store, such as vllm
    #[arg(long, value_name = "NAME")]
    framework: Option<String>,
    /// A label for the store, such as fp8
    #[arg(long, value_name = "NAME")]
    precision: Option<String>,
}

impl CurveFlags {
    pub(super) fn plan(self, args: Vec<String>) -> Result<Plan> {
        let Self { url, concurrency: concurrencies, gpus, hardware, framework, precision, .. } = self;
        let Some(url) = url.filter(|_| !concurrencies.is_empty()) else {
            bail!("start with full-sweep, test-config or changes to sweep a catalog, or give --url and --concurrency");
        };
        let curve = Curve {
            url,
            concurrencies,
            lengths: self.isl.zip(self.osl).map(|(input, output)| Lengths { input, output }),
            args,
            idle_seconds: self.idle_seconds.unwrap_or(Settings::IDLE_SECONDS),
            labels: Labels { gpus, hardware, framework, precision, ..Labels::default() },
        };
        Ok(curve.plan()?)
    }
}

/// The parser's own flags with their values, and all other words, which may stand between them.
pub(super) fn split(mut words: impl Iterator<Item = OsString>, parser: &clap::Command) -> (Vec<OsString>, Vec<String>) {
    let (mut own, mut others) = (Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let (flag, has_value) = text.split_once('=').map_or((&*text, false), |(flag, _)| (flag, true));
        let is_named = |arg: &&clap::Arg| {
            let mut longs = arg.get_long().into_iter().chain(arg.get_all_aliases().unwrap_or_default());
            longs.any(|long| flag.strip_prefix("--") == Some(long))
                || arg.get_short().is_some_and(|short| flag == format!("-{short}"))
        };
        match parser.get_arguments().find(is_named) {
            Some(arg) => {
                own.push(word);
                own.extend((arg.get_action().takes_values() && !has_value).then(|| words.next()).flatten());
            }
            None if text == "--help" || text == "-h" => own.push(word),
            None if text == "--" => {}
            None => others.push(text),
        }
    }
    (own, others)
}
