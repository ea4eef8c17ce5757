//! Questions to a server outside the measured load, such as whether it is ready or idle.

use std::time::Duration;

use tracemill_replay::urls;
use tracemill_scrape::prometheus;
use tracemill_wire::{Fetcher, Trust};
use url::Url;

/// SGLang generates a token for each health check.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
/// How the gauges of requests in a server end: vLLM and TensorRT-LLM, SGLang, Dynamo, llama.cpp.
const LOAD_GAUGES: [&str; 9] = [
    "num_requests_running",
    "num_requests_waiting",
    "num_running_reqs",
    "num_queue_reqs",
    "frontend_active_requests",
    "frontend_inflight_requests",
    "frontend_queued_requests",
    "requests_processing",
    "requests_deferred",
];

pub(crate) struct Probe {
    base: Url,
    fetcher: Fetcher,
    headers: Vec<(String, String)>,
}

impl Probe {
    pub(crate) fn new(url: &str, api_key: Option<String>, timeout: Duration) -> Result<Self, String> {
        let base = root(url)?;
        let key = api_key.filter(|key| !key.is_empty());
        let headers = Vec::from_iter(key.map(|key| ("Authorization".to_owned(), format!("Bearer {key}"))));
        Ok(Self { fetcher: Fetcher::new(&base, &Trust::System, timeout), base, headers })
    }

    /// Any answer will do.
    pub(crate) fn reach(&self) -> Result<(), String> {
        let answer = self.fetcher.get(&urls::join(&self.base, "/v1/models"), &self.headers);
        answer.map(drop).map_err(|error| format!("the server does not answer: {error}"))
    }

    pub(crate) fn get(&self, route: &str) -> Option<String> {
        let page = self.fetcher.get(&urls::join(&self.base, route), &self.headers).ok()?;
        (page.status == 200).then(|| String::from_utf8_lossy(&page.body).into_owned())
    }

    pub(crate) fn post(&self, route: &str, body: &str) -> Result<(), String> {
        let page = self
            .fetcher
            .post_json(&urls::join(&self.base, route), &self.headers, body)
            .map_err(|error| error.to_string())?;
        let refusal = || format!("status {}: {:.300}", page.status, String::from_utf8_lossy(&page.body));
        if page.status == 200 { Ok(()) } else { Err(refusal()) }
    }

    /// The requests that run or wait, or `None` if the server does not tell.
    pub(crate) fn load(&self) -> Option<f64> {
        ["/metrics", "/prometheus/metrics"].iter().find_map(|route| load_in(&self.get(route)?))
    }
}

/// The server's address without an OpenAI route.
pub(crate) fn root(url: &str) -> Result<Url, String> {
    let mut url = urls::parse(url)?;
    if let Some((before, _)) = format!("{}/", url.path()).split_once("/v1/") {
        url.set_path(before);
    }
    Ok(url)
}

fn load_in(page: &str) -> Option<f64> {
    let samples = prometheus::parse(page).samples.into_iter().filter(|sample| sample.value.is_finite());
    let gauges = samples.filter(|sample| LOAD_GAUGES.iter().any(|name| sample.name().ends_with(name)));
    gauges.map(|sample| sample.value).reduce(|a, b| a + b)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_load_is_the_sum_of_known_gauges() {
        let page = "vllm:num_requests_running{engine=\"0\"} 2\nsglang:num_queue_reqs 1\nllamacpp:requests_deferred NaN\nother 9\n";
        assert_eq!(super::load_in(page), Some(3.0));
        assert_eq!(super::load_in("other 9\n"), None);
    }
}
