//! Files from the Hugging Face hub, through its standard cache.
//!
//! This is not the `hf-hub` crate because that needs an ETag, which some mirrors do not send.

mod cache;
mod repo;

use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cache::Cache;
pub(crate) use repo::{Repo, RepoKind};
use sha2::{Digest, Sha256};
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};

use crate::{Error, Notice, Notify};

type Response = ureq::http::Response<ureq::Body>;

const MAX_REDIRECTS: u32 = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Generous, because a caching mirror may fetch the whole file before it answers.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(300);

/// Where the hub and its cache are.
#[derive(Clone)]
pub struct Hub {
    endpoint: String,
    cache: PathBuf,
    token: Option<String>,
    offline: bool,
}

/// What the hub says of a file. Mirrors leave any of it out.
#[derive(Default)]
struct Metadata {
    commit: Option<String>,
    etag: Option<String>,
    size: Option<u64>,
}

impl Hub {
    /// Reads the variables that the Hugging Face libraries read.
    pub fn from_variables(variable: &dyn Fn(&str) -> Option<String>) -> Self {
        let get = |name: &str| variable(name).filter(|value| !value.is_empty());
        let user_home = PathBuf::from(get("HOME").unwrap_or_default());
        let path = |name: &str| {
            get(name).map(|path| path.strip_prefix("~/").map_or(PathBuf::from(&path), |rest| user_home.join(rest)))
        };
        let home = path("HF_HOME")
            .unwrap_or_else(|| path("XDG_CACHE_HOME").unwrap_or_else(|| user_home.join(".cache")).join("huggingface"));
        let saved_token = || std::fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok();
        let is_set = |name| get(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()));
        Self {
            endpoint: get("HF_ENDPOINT")
                .unwrap_or_else(|| "https://huggingface.co".into())
                .trim_end_matches('/')
                .into(),
            cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).unwrap_or_else(|| home.join("hub")),
            token: (get("HF_TOKEN").or_else(|| get("HUGGING_FACE_HUB_TOKEN")).or_else(saved_token))
                .map(|token| token.trim().to_owned())
                .filter(|token| !token.is_empty()),
            offline: ["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().any(is_set),
        }
    }

    /// The end of a sentence that says a repository lacks a file.
    pub(crate) fn advice_when_missing(&self) -> String {
        if self.offline {
            format!(
                "in the cache at {}, and offline mode is on; unset HF_HUB_OFFLINE to download",
                self.cache.display()
            )
        } else {
            "on the hub; check the name".to_owned()
        }
    }

    /// The local path of a file, or `None` if the repository has no such file. When the hub cannot be asked, a
    /// cached copy serves.
    pub(crate) fn fetch(&self, repo: &Repo, file: &str, notify: Notify) -> Result<Option<PathBuf>, Error> {
        if !repo::is_plain_path(file) {
            return Err(
                repo.error(format!("the file name {file:?} is not supported; download the file and name its path"))
            );
        }
        let cache = Cache::new(&self.cache, repo);
        let cached = Some(cache.snapshot(&cache.known_commit()).join(file)).filter(|path| path.is_file());
        if self.offline {
            return Ok(cached);
        }
        let prefix = if repo.kind == RepoKind::Dataset { "datasets/" } else { "" };
        let url =
            format!("{}/{prefix}{}/resolve/{}/{file}", self.endpoint, repo.name, repo.revision.replace('/', "%2F"));
        let metadata = match self.metadata(&url) {
            Ok(Some(metadata)) => metadata,
            Ok(None) => return Ok(cached),
            Err(cause) if cached.is_some() => {
                let message = format!("using the cached {file} of {}, which may be out of date: {cause}", repo.name);
                notify(Notice::Warning { code: "hub_unreachable", message });
                return Ok(cached);
            }
            Err(cause) => return Err(repo.error(cause)),
        };

        let commit = metadata.commit.clone().unwrap_or_else(|| cache.known_commit());
        let path = cache.snapshot(&commit).join(file);
        // Without a commit, the size is the only sign that the file has changed.
        let is_current = path
            .metadata()
            .is_ok_and(|local| metadata.commit.is_some() || metadata.size.is_none_or(|size| size == local.len()));
        if !is_current {
            let blob = match metadata.etag.as_ref().filter(|etag| cache.blob(etag).is_file()) {
                Some(etag) => etag.clone(),
                None => (self.download(&url, file, &metadata, &cache, notify))
                    .map_err(|cause| repo.error(format!("downloading {file} failed: {cause}")))?,
            };
            cache.link(&blob, &commit, file)?;
        }
        // Only later offline runs need the record, and a cache that is already filled may be read-only.
        let _ = cache.record_commit(&commit);
        Ok(Some(path))
    }

    /// The names of a repository's files.
    pub(crate) fn list(&self, repo: &Repo) -> Result<Vec<String>, Error> {
        #[derive(serde::Deserialize)]
        struct Listing {
            siblings: Vec<Sibling>,
        }
        #[derive(serde::Deserialize)]
        struct Sibling {
            rfilename: String,
        }
        if !self.offline {
            let url = format!("{}/api/{}/{}/revision/{}", self.endpoint, repo.kind.plural(), repo.name, repo.revision);
            if let Some(mut response) = self.call("GET", &url, MAX_REDIRECTS).map_err(|cause| repo.error(cause))? {
                let body = response.body_mut().read_to_vec().map_err(|error| repo.error(error.to_string()))?;
                let listing: Listing = serde_json::from_slice(&body)
                    .map_err(|error| repo.error(format!("the hub's list of files is unreadable: {error}")))?;
                return Ok(listing.siblings.into_iter().map(|sibling| sibling.rfilename).collect());
            }
        }
        let cache = Cache::new(&self.cache, repo);
        Ok(cache::files_under(&cache.snapshot(&cache.known_commit()), 4))
    }

    /// Follows the hub's own redirects, which a renamed repository causes, but not the one to its file storage.
    fn metadata(&self, url: &str) -> Result<Option<Metadata>, String> {
        let mut url = url.to_owned();
        for _ in 0..MAX_REDIRECTS {
            let Some(response) = self.call("HEAD", &url, 0)? else { return Ok(None) };
            let header = |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok());
            let hex = |value: &str| {
                let value = value.trim_start_matches("W/").trim_matches('"');
                (matches!(value.len(), 40 | 64) && value.bytes().all(|c| c.is_ascii_hexdigit()))
                    .then(|| value.to_owned())
            };
            if let Some(path) = header("location").filter(|location| location.starts_with('/')) {
                url = format!("{}{path}", self.endpoint.splitn(4, '/').take(3).collect::<Vec<_>>().join("/"));
                if header("x-repo-commit").is_none() {
                    continue;
                }
            }
            let own = |name: &str| header(name).filter(|_| response.status().is_success());
            return Ok(Some(Metadata {
                commit: header("x-repo-commit").and_then(hex),
                etag: header("x-linked-etag").or(own("etag")).and_then(hex),
                size: header("x-linked-size").or(own("content-length")).and_then(|size| size.parse().ok()),
            }));
        }
        Err("the hub redirects without end; check HF_ENDPOINT".to_owned())
    }

    /// Stores the file as a blob, once its size and digest are right, and returns the blob's name.
    fn download(
        &self,
        url: &str,
        file: &str,
        metadata: &Metadata,
        cache: &Cache,
        notify: Notify,
    ) -> Result<String, String> {
        let mut response = self.call("GET", url, MAX_REDIRECTS)?.ok_or("the hub no longer has it")?;
        let total_bytes = metadata.size.filter(|&size| size > 0).or(response.body().content_length());
        let unwritable = |error| format!("{error}; point HF_HUB_CACHE at a writable folder with room");
        let mut blob = cache.new_blob().map_err(unwritable)?;
        let (mut body, mut digest) = (response.body_mut().as_reader(), Sha256::new());
        let (mut buffer, mut done_bytes) = (vec![0; 1 << 20], 0);
        loop {
            let count = body.read(&mut buffer).map_err(|error| format!("{error}; run again to retry"))?;
            if count == 0 {
                break;
            }
            blob.write_all(&buffer[..count]).map_err(unwritable)?;
            digest.update(&buffer[..count]);
            done_bytes += count as u64;
            notify(Notice::Downloading { file: file.to_owned(), done_bytes, total_bytes });
        }
        let digest = hex::encode(digest.finalize());
        // An ETag of 64 digits is the content's SHA-256. A shorter one is a git object name.
        let is_damaged = metadata.etag.as_ref().is_some_and(|etag| etag.len() == 64 && *etag != digest);
        if is_damaged || total_bytes.is_some_and(|total| total != done_bytes) {
            return Err("the data differs from the size or checksum that the hub gave; run again to retry".to_owned());
        }
        let name = metadata.etag.clone().unwrap_or(digest);
        blob.persist(cache.blob(&name)).map_err(|error| unwritable(error.error))?;
        Ok(name)
    }

    /// A successful or redirecting response, or `None` for 404.
    fn call(&self, method: &str, url: &str, max_redirects: u32) -> Result<Option<Response>, String> {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but keeps the build small and portable")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(provider);
        let agent = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(max_redirects)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .user_agent(concat!("tracemill/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(SILENCE_TIMEOUT))
            .build()
            .new_agent();
        let mut request = ureq::http::Request::builder().method(method).uri(url);
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.body(()).map_err(|error| format!("{error}; check HF_ENDPOINT and HF_TOKEN"))?;
        let response = agent.run(request).map_err(|error| {
            format!(
                "the hub cannot be reached ({error}); check HF_ENDPOINT, or fill the cache and set HF_HUB_OFFLINE=1"
            )
        })?;
        match response.status().as_u16() {
            200..=399 => Ok(Some(response)),
            404 => Ok(None),
            status @ (401 | 403) => Err(format!(
                "the hub refused access ({status}); check the name, and set HF_TOKEN if it is private or gated"
            )),
            status => Err(format!("the hub answered {status}; try again later")),
        }
    }
}
