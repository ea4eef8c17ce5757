//! Plain requests to the server under test, outside the measured load.

use std::io::Read;
use std::time::{Duration, Instant};

use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::Url;

use crate::Trust;
use crate::endpoint::crypto_provider;

const READ_BYTES: usize = 64 << 10;
/// A pause after this many reads lets bytes queue up, so that a body sent in crumbs cannot keep a core busy.
const READS_PER_PAUSE: u32 = 8;
const PAUSE: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    /// The `Server` header.
    pub server: String,
    /// The `Location` header.
    pub location: Option<String>,
    /// How long the head of the response took.
    pub waited: Duration,
    pub body: Vec<u8>,
}

/// No message holds the URL, which may have a credential in it.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("the page is past the limit of {} MiB", Fetcher::MAX_PAGE_BYTES >> 20)]
    TooLarge,
    #[error("no whole answer came within {} s", .0.as_secs_f64())]
    TimedOut(Duration),
    #[error("{0}")]
    Broken(String),
}

/// Keeps its connection between requests. Like the load itself, it ignores proxy variables and follows no redirect.
pub struct Fetcher {
    agent: ureq::Agent,
    timeout: Duration,
}

impl Fetcher {
    pub const MAX_PAGE_BYTES: usize = 16 << 20;

    /// For pages of the same origin as `url`. `timeout` covers a whole request, with its body.
    pub fn new(url: &Url, trust: &Trust, timeout: Duration) -> Self {
        let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crypto_provider());
        if url.scheme() == "https" {
            let authorities = trust.authorities();
            let roots: Vec<_> = authorities.iter().flatten().map(|der| Certificate::from_der(der).to_owned()).collect();
            tls = tls.root_certs(RootCerts::new_with_certs(&roots)).disable_verification(authorities.is_none());
        }
        let config = ureq::Agent::config_builder().tls_config(tls.build()).proxy(None).max_redirects(0);
        Self { agent: config.http_status_as_error(false).timeout_global(Some(timeout)).build().new_agent(), timeout }
    }

    pub fn get(&self, url: &Url, headers: &[(String, String)]) -> Result<Page, FetchError> {
        let started = Instant::now();
        let request = self.agent.get(url.as_str());
        let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        self.read_page(request.call(), started)
    }

    pub fn post_json(&self, url: &Url, headers: &[(String, String)], body: &str) -> Result<Page, FetchError> {
        let started = Instant::now();
        let request = self.agent.post(url.as_str()).content_type("application/json");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        self.read_page(request.send(body), started)
    }

    fn read_page(
        &self,
        response: Result<ureq::http::Response<ureq::Body>, ureq::Error>,
        started: Instant,
    ) -> Result<Page, FetchError> {
        let mut response = response.map_err(|error| self.explain(error))?;
        let waited = started.elapsed();
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let (server, location) = (header("server").unwrap_or_default(), header("location"));
        if response.body().content_length().is_some_and(|length| length > Self::MAX_PAGE_BYTES as u64) {
            return Err(FetchError::TooLarge);
        }
        let body = self.read_body(response.body_mut().as_reader(), started)?;
        Ok(Page { status: response.status().as_u16(), server, location, waited, body })
    }

    fn read_body(&self, mut reader: impl Read, started: Instant) -> Result<Vec<u8>, FetchError> {
        let (mut body, mut buffer) = (Vec::new(), vec![0; READ_BYTES]);
        loop {
            for _ in 0..READS_PER_PAUSE {
                match reader.read(&mut buffer).map_err(|error| self.explain(error.into()))? {
                    0 => return Ok(body),
                    count if body.len() + count > Self::MAX_PAGE_BYTES => return Err(FetchError::TooLarge),
                    count => body.extend_from_slice(&buffer[..count]),
                }
            }
            // The library only notices its time limit when it has to wait for bytes.
            if started.elapsed() > self.timeout {
                return Err(FetchError::TimedOut(self.timeout));
            }
            std::thread::sleep(PAUSE);
        }
    }

    fn explain(&self, error: ureq::Error) -> FetchError {
        match error {
            ureq::Error::Timeout(_) => FetchError::TimedOut(self.timeout),
            ureq::Error::BadUri(_) => FetchError::Broken("the URL is not valid".to_owned()),
            ureq::Error::Io(error) => FetchError::Broken(error.to_string()),
            other => FetchError::Broken(other.to_string()),
        }
    }
}
