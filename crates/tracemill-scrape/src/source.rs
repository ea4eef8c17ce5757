//! Gets one endpoint's page, whatever the URL answers.

use std::io::Read;
use std::time::Duration;

use tracemill_wire::{Clock, FetchError, Fetcher, Page, Trust};
use url::Url;

use crate::entry::{Fault, Scrape};
use crate::prometheus;
use crate::registry::Registry;
use crate::target::Target;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 3;
const USUAL_PATH: &str = "/metrics";
/// TensorRT-LLM serves JSON at the usual path, and Prometheus text here.
const OTHER_PATH: &str = "/prometheus/metrics";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub(crate) struct Source {
    target: Target,
    fetcher: Fetcher,
    clock: Clock,
    registry: Registry,
    has_answered: bool,
    had_samples: bool,
    bytes_read: usize,
}

impl Source {
    pub(crate) fn new(target: Target, trust: &Trust, clock: Clock) -> Self {
        let fetcher = Fetcher::new(&target.url, trust, TIMEOUT);
        Self {
            target,
            fetcher,
            clock,
            registry: Registry::default(),
            has_answered: false,
            had_samples: false,
            bytes_read: 0,
        }
    }

    /// Where the metrics were last found.
    pub(crate) fn shown(&self) -> &str {
        &self.target.shown
    }

    /// What the last scrape had to read, failed or not.
    pub(crate) fn bytes_read(&self) -> usize {
        self.bytes_read
    }

    pub(crate) fn scrape(&mut self) -> Result<Scrape, Fault> {
        self.bytes_read = 0;
        let outcome = match self.scrape_at(self.target.url.clone()) {
            Err(Fault::NotMetrics) if !self.has_answered => self.scrape_other_path().ok_or(Fault::NotMetrics),
            outcome => outcome,
        };
        self.has_answered |= outcome.is_ok();
        if matches!(outcome, Err(Fault::TooLarge)) {
            self.bytes_read = Fetcher::MAX_PAGE_BYTES;
        }
        outcome
    }

    fn scrape_other_path(&mut self) -> Option<Scrape> {
        let mut url = self.target.url.clone();
        let stem = url.path().strip_suffix(USUAL_PATH).filter(|_| !url.path().ends_with(OTHER_PATH))?;
        url.set_path(&format!("{stem}{OTHER_PATH}"));
        let scrape = self.scrape_at(url).ok()?;
        if let Some((before, after)) = self.target.shown.rsplit_once(USUAL_PATH) {
            self.target.shown = format!("{before}{OTHER_PATH}{after}");
        }
        Some(scrape)
    }

    /// On success, later scrapes go straight to where this one ended.
    fn scrape_at(&mut self, mut url: Url) -> Result<Scrape, Fault> {
        for _ in 0..=MAX_REDIRECTS {
            let sent_ns = self.clock.now_ns();
            let page = self.get(&url)?;
            match (page.status, &page.location) {
                (200..300, _) => {
                    let scrape = Scrape { sent_ns, waited_ns: page.waited.as_nanos() as u64, ..self.read(page.body)? };
                    self.target.url = url;
                    return Ok(scrape);
                }
                // The headers may hold a key, which no other server is to see.
                (300..400, Some(location)) => {
                    url =
                        url.join(location).ok().filter(|next| next.origin() == url.origin()).ok_or(Fault::Redirect)?;
                }
                (status, _) => return Err(Fault::Status(status)),
            }
        }
        Err(Fault::Redirect)
    }

    fn get(&mut self, url: &Url) -> Result<Page, Fault> {
        let get = || self.fetcher.get(url, &self.target.headers);
        let page = match get() {
            // The server may have closed the kept connection just then.
            Err(FetchError::Broken(_)) if self.has_answered => get(),
            outcome => outcome,
        };
        self.bytes_read += page.as_ref().map_or(0, |page| page.body.len());
        page.map_err(|error| match error {
            FetchError::TooLarge => Fault::TooLarge,
            other => Fault::Unanswered(other.to_string()),
        })
    }

    fn read(&mut self, mut body: Vec<u8>) -> Result<Scrape, Fault> {
        // Compression is never asked for, but some proxies apply it anyway.
        if body.starts_with(&GZIP_MAGIC) {
            let mut plain = Vec::new();
            let mut decoder = flate2::read::GzDecoder::new(body.as_slice()).take(Fetcher::MAX_PAGE_BYTES as u64 + 1);
            let outcome = decoder.read_to_end(&mut plain);
            self.bytes_read += plain.len();
            if outcome.map_err(|_| Fault::NotMetrics)? > Fetcher::MAX_PAGE_BYTES {
                return Err(Fault::TooLarge);
            }
            body = plain;
        }
        let text = String::from_utf8(body).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        let page = prometheus::parse(&text);
        if !page.looks_like_metrics() {
            return Err(Fault::NotMetrics);
        }
        if self.had_samples && page.samples.is_empty() {
            return Err(Fault::Unanswered("its page became empty".to_owned()));
        }
        self.had_samples |= !page.samples.is_empty();
        Ok(self.registry.absorb(&page))
    }
}
