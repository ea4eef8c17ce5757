//! What a point's page shows, computed once at ingest. Its size has a bound that no run's length changes.

mod distribution;
mod over_time;
mod requests;
mod server;
mod timeline;

pub use distribution::{Bin, Distribution};
pub use over_time::OverTime;
pub(crate) use requests::RunFiles;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use server::{ServerOverTime, WorkerSeries};
pub use timeline::{Lane, Span, Timeline, Track};

use self::requests::{Request, Requests};

/// A part that the run's files cannot give is absent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    pub distributions: Distributions,
    pub over_time: Option<OverTime>,
    pub server: Option<ServerOverTime>,
    pub cache: Option<CacheHits>,
    pub timeline: Option<Timeline>,
}

/// Over the successful requests of the profiling phase.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Distributions {
    pub ttft_seconds: Option<Distribution>,
    pub latency_seconds: Option<Distribution>,
    pub itl_seconds: Option<Distribution>,
    pub input_tokens: Option<Distribution>,
    pub output_tokens: Option<Distribution>,
}

/// Shares of the profiling phase's prompt tokens, from 0 to 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CacheHits {
    /// What a cache without limit would have held, given what this run had sent.
    pub possible: Option<f64>,
    /// What the traces mark as reusable, which counts prefixes that this run never sent.
    pub theoretical: Option<f64>,
    /// What the server's responses reported.
    pub achieved: Option<f64>,
}

impl Detail {
    /// A server's metrics that cannot be read cost only their own series, and the reason is returned beside it.
    pub(crate) fn of_agentic_run(files: &RunFiles) -> Result<(Self, Option<String>), String> {
        let requests = Requests::read(files)?;
        let measured = || requests.all.iter().filter(|request| request.succeeded && !request.is_warmup);
        let of = |value: fn(&Request) -> f32| Distribution::of(measured().map(|request| f64::from(value(request))));
        let over_time = OverTime::of(&requests.all);
        let server = over_time.as_ref().map(|grid| ServerOverTime::read(files, requests.origin_ns, grid)).transpose();
        let (server, server_fault) = server.map_or_else(|fault| (None, Some(fault)), |server| (server.flatten(), None));
        let theoretical = files.summary["theoretical_prefix_cache_hit"]["avg"].as_f64().map(|percent| percent / 100.0);
        let cache = CacheHits {
            possible: requests::share_of_prompts(measured(), |request| request.cacheable_tokens),
            theoretical,
            achieved: requests::share_of_prompts(measured(), |request| request.cached_tokens),
        };
        let distributions = Distributions {
            ttft_seconds: of(|request| request.ttft),
            latency_seconds: of(|request| request.latency),
            itl_seconds: of(|request| request.itl),
            input_tokens: of(|request| request.input_tokens),
            output_tokens: of(|request| request.output_tokens),
        };
        let timeline = Timeline::of(&requests);
        Ok((Self { distributions, over_time, server, cache: Some(cache), timeline }, server_fault))
    }

    /// A fixed-length result has each request's times only if it was saved in detail, and never when it started.
    pub(crate) fn of_fixed_run(result: &Value) -> Self {
        let column = |name: &str| result[name].as_array().map_or(&[][..], Vec::as_slice);
        let positive =
            |name: &str| Distribution::of(column(name).iter().filter_map(Value::as_f64).filter(|&n| n > 0.0));
        let number = |value: &Value| value.as_f64().filter(|&number| number > 0.0);
        let decode = |gaps: &Value| gaps.as_array().into_iter().flatten().filter_map(Value::as_f64).sum::<f64>();
        let latencies =
            column("ttfts").iter().zip(column("itls")).filter_map(|(t, gaps)| Some(number(t)? + decode(gaps)));
        let per_token = |(tokens, gaps)| Some(decode(gaps) / (number(tokens).filter(|&n| n > 1.0)? - 1.0));
        let distributions = Distributions {
            ttft_seconds: positive("ttfts"),
            latency_seconds: Distribution::of(latencies),
            itl_seconds: Distribution::of(column("output_lens").iter().zip(column("itls")).filter_map(per_token)),
            input_tokens: positive("input_lens"),
            output_tokens: positive("output_lens"),
        };
        Self { distributions, ..Self::default() }
    }
}
