//! The hub's HTTP interface.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::config::RedirectAuthHeaders;
use ureq::http::{Method, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

type Response = ureq::http::Response<ureq::Body>;

const MAX_REDIRECTS: u32 = 10;
/// A download is given up after this many attempts in a row that got no further.
const MAX_FRUITLESS_ATTEMPTS: u32 = 3;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the hub may stay silent.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    /// There is a cached copy to fall back on.
    Short,
    /// A caching mirror may fetch the whole file before it answers.
    Long,
}

/// What the hub says of a file. Mirrors leave any of it out.
pub(super) struct Metadata {
    pub commit: Option<String>,
    pub etag: Option<String>,
    pub size: Option<u64>,
}

/// Errors are sentences that end with the next step.
#[derive(Clone)]
pub(super) struct Client {
    endpoint: String,
    token: Option<String>,
    /// Why the hub could not be reached, so that the next file does not wait for the same timeout.
    unreachable: Arc<OnceLock<String>>,
}

impl Client {
    pub(super) fn new(endpoint: &str, token: Option<String>) -> Self {
        Self { endpoint: endpoint.trim_end_matches('/').to_owned(), token, unreachable: Arc::default() }
    }

    /// A small document, or `None` if there is none at that path.
    pub(super) fn get(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        let response = self.call(Method::GET, &format!("{}/{path}", self.endpoint), Patience::Long, 0)?;
        response.map(|response| response.into_body().read_to_vec().map_err(retry)).transpose()
    }

    /// Follows the hub's own redirects, which a renamed repository causes, but not the one to its file storage.
    pub(super) fn metadata(&self, path: &str, patience: Patience) -> Result<Option<Metadata>, String> {
        if let Some(cause) = self.unreachable.get() {
            return Err(cause.clone());
        }
        let origin = self.endpoint.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
        let mut url = format!("{}/{path}", self.endpoint);
        for _ in 0..MAX_REDIRECTS {
            let Some(response) = self.call(Method::HEAD, &url, patience, 0)? else { return Ok(None) };
            let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
            let hex = |value: &str| {
                let value = value.trim_start_matches("W/").trim_matches('"');
                (matches!(value.len(), 40 | 64) && value.bytes().all(|c| c.is_ascii_hexdigit()))
                    .then(|| value.to_ascii_lowercase())
            };
            let moved_to = header("location").map(|location| location.strip_prefix(&origin).unwrap_or(location));
            if let Some(path) = moved_to.filter(|path| path.starts_with('/') && header("x-repo-commit").is_none()) {
                url = format!("{origin}{path}");
                continue;
            }
            let own = |name: &str| header(name).filter(|_| response.status().is_success());
            let size = header("x-linked-size").or(own("content-length")).and_then(|size| size.parse().ok());
            return Ok(Some(Metadata {
                commit: header("x-repo-commit").and_then(hex),
                etag: header("x-linked-etag").or(own("etag")).and_then(hex),
                // Some servers give the length of the answer to HEAD itself.
                size: size.filter(|&size| size > 0),
            }));
        }
        Err("the hub redirects without end; check HF_ENDPOINT".to_owned())
    }

    /// Fills the file, picking up where a cut connection ended, and checks it. Returns its SHA-256.
    pub(super) fn download(
        &self,
        path: &str,
        metadata: &Metadata,
        file: &mut File,
        progress: &dyn Fn(u64, Option<u64>),
    ) -> Result<String, String> {
        let url = format!("{}/{path}", self.endpoint);
        let mut received = Received { file, digest: Sha256::new(), bytes: 0, total_bytes: metadata.size };
        let (mut furthest, mut fruitless) = (0, 0);
        loop {
            let response =
                self.call(Method::GET, &url, Patience::Long, received.bytes)?.ok_or("the hub no longer has it")?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                received.start_over(response.body().content_length()).map_err(unwritable)?;
            }
            let Some(cut) = received.append(response.into_body().into_reader(), progress).map_err(unwritable)? else {
                break;
            };
            fruitless = if received.bytes > furthest { 0 } else { fruitless + 1 };
            furthest = furthest.max(received.bytes);
            if fruitless == MAX_FRUITLESS_ATTEMPTS {
                return Err(retry(cut));
            }
        }
        let digest = hex::encode(received.digest.finalize());
        // An ETag of 64 digits is the content's SHA-256. A shorter one is a git object name.
        let is_damaged = metadata.etag.as_ref().is_some_and(|etag| etag.len() == 64 && *etag != digest);
        if is_damaged || received.total_bytes.is_some_and(|total| total != received.bytes) {
            return Err(retry("the data differs from the size or checksum that the hub gave"));
        }
        Ok(digest)
    }

    /// A successful response, or `None` for 404. Only `HEAD` hands redirects to the caller.
    fn call(&self, method: Method, url: &str, patience: Patience, from_byte: u64) -> Result<Option<Response>, String> {
        let is_head = method == Method::HEAD;
        let mut request = ureq::http::Request::builder().method(method).uri(url);
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if from_byte > 0 {
            request = request.header("Range", format!("bytes={from_byte}-"));
        }
        let request = request.body(()).map_err(|error| format!("{error}; check HF_ENDPOINT and HF_TOKEN"))?;
        let response = agent(if is_head { 0 } else { MAX_REDIRECTS }, patience).run(request).map_err(|error| {
            let advice = "check HF_ENDPOINT, or fill the cache and set HF_HUB_OFFLINE=1";
            let cause = format!("the hub cannot be reached ({error}); {advice}");
            if matches!(error, ureq::Error::Timeout(ureq::Timeout::Resolve | ureq::Timeout::Connect)) {
                self.unreachable.get_or_init(|| cause.clone());
            }
            cause
        })?;
        match response.status().as_u16() {
            200 | 206 => Ok(Some(response)),
            300..=399 if is_head => Ok(Some(response)),
            404 => Ok(None),
            status @ (401 | 403) => Err(format!(
                "the hub refused access ({status}); check the name, and set HF_TOKEN if it is private or gated"
            )),
            status => Err(format!("the hub answered {status}; try again later")),
        }
    }
}

/// What a download has so far, over all its attempts.
struct Received<'a> {
    file: &'a mut File,
    digest: Sha256,
    bytes: u64,
    total_bytes: Option<u64>,
}

impl Received<'_> {
    fn start_over(&mut self, announced_bytes: Option<u64>) -> io::Result<()> {
        self.digest = Sha256::new();
        self.bytes = 0;
        self.total_bytes = self.total_bytes.or(announced_bytes);
        self.file.set_len(0)?;
        self.file.rewind()
    }

    /// Says why the body ended early, if it did. An error is the file's.
    fn append(&mut self, mut body: impl Read, progress: &dyn Fn(u64, Option<u64>)) -> io::Result<Option<String>> {
        let mut buffer = vec![0; 1 << 20];
        // A body that is too long is not read to its end.
        while self.total_bytes.is_none_or(|total| self.bytes <= total) {
            let piece = match body.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => &buffer[..count],
                Err(error) => return Ok(Some(error.to_string())),
            };
            self.file.write_all(piece)?;
            self.digest.update(piece);
            self.bytes += piece.len() as u64;
            progress(self.bytes, self.total_bytes);
        }
        Ok(self.total_bytes.is_some_and(|total| self.bytes < total).then(|| "the connection closed early".to_owned()))
    }
}

fn agent(max_redirects: u32, patience: Patience) -> ureq::Agent {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but keeps the build small and portable")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(provider);
    let silence = Duration::from_secs(match patience {
        Patience::Short => 10,
        Patience::Long => 300,
    });
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(max_redirects)
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .user_agent(concat!("tracemill/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(CONNECT_TIMEOUT))
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(silence))
        .build()
        .new_agent()
}

fn retry(cause: impl std::fmt::Display) -> String {
    format!("{cause}; run again to retry")
}

pub(super) fn unwritable(error: io::Error) -> String {
    format!("{error}; point HF_HUB_CACHE at a writable folder with room")
}
