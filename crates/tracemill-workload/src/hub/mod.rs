//! Files from the Hugging Face hub, through its standard cache.
//!
//! This is not the `hf-hub` crate because that needs an ETag, which some mirrors do not send.

mod cache;
mod http;
mod repo;

use std::path::PathBuf;

use cache::Cache;
use http::{Client, Metadata, Patience, unwritable};
pub(crate) use repo::{Repo, RepoKind};

use crate::{Error, Notice, Notify};

/// Where the hub and its cache are.
#[derive(Clone)]
pub struct Hub {
    client: Client,
    cache: PathBuf,
    offline: bool,
    datasets_offline: bool,
}

impl Hub {
    /// Reads the variables that the Hugging Face libraries read.
    pub fn from_variables(variable: &dyn Fn(&str) -> Option<String>) -> Self {
        // A file of variables with CRLF line ends leaves a carriage return in each.
        let get = |name: &str| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let user_home = PathBuf::from(get("HOME").unwrap_or_default());
        let path = |name: &str| {
            get(name).map(|path| path.strip_prefix("~/").map_or(PathBuf::from(&path), |rest| user_home.join(rest)))
        };
        let home = path("HF_HOME")
            .unwrap_or_else(|| path("XDG_CACHE_HOME").unwrap_or_else(|| user_home.join(".cache")).join("huggingface"));
        let saved_token = || std::fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"))).ok();
        let is_set = |name| get(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()));
        let token = (get("HF_TOKEN").or_else(|| get("HUGGING_FACE_HUB_TOKEN")).or_else(saved_token))
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty());
        Self {
            client: Client::new(get("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co"), token),
            cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).unwrap_or_else(|| home.join("hub")),
            offline: is_set("HF_HUB_OFFLINE") || is_set("TRANSFORMERS_OFFLINE"),
            datasets_offline: is_set("HF_DATASETS_OFFLINE"),
        }
    }

    fn is_offline(&self, repo: &Repo) -> bool {
        self.offline || self.datasets_offline && repo.kind == RepoKind::Dataset
    }

    /// The end of a sentence that says a repository lacks a file.
    pub(crate) fn advice_when_missing(&self, repo: &Repo) -> String {
        if !self.is_offline(repo) {
            return "on the hub; check the name".to_owned();
        }
        let variable = if self.offline { "HF_HUB_OFFLINE" } else { "HF_DATASETS_OFFLINE" };
        format!("in the cache at {}, and offline mode is on; unset {variable} to download", self.cache.display())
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
        if self.is_offline(repo) {
            return Ok(cached);
        }
        let patience = if cached.is_some() { Patience::Short } else { Patience::Long };
        let metadata = match self.client.metadata(&repo.file_path(file), patience) {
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
        // Without a commit, the ETag or else the size is the only sign that the file has changed.
        let is_current = || match (path.metadata(), &metadata) {
            (Err(_), _) => false,
            (_, Metadata { commit: Some(_), .. }) => true,
            (_, Metadata { etag: Some(etag), .. }) if path.is_symlink() => {
                path.read_link().is_ok_and(|blob| blob.ends_with(etag))
            }
            (Ok(local), Metadata { size, .. }) => size.is_none_or(|size| size == local.len()),
        };
        if !is_current() {
            // The tasks of one job all start at once. One of them downloads, and the others then find the file.
            let _lock = cache.lock();
            if !is_current() {
                (self.store(repo, file, &metadata, &cache, notify))
                    .and_then(|blob| cache.link(&blob, &commit, file).map_err(unwritable))
                    .map_err(|cause| repo.error(format!("downloading {file} failed: {cause}")))?;
            }
        }
        // Only later offline runs need the record, and a cache that is already filled may be read-only.
        let _ = cache.record_commit(&commit);
        Ok(Some(path))
    }

    /// Downloads a file unless the cache has its content, and returns the blob's name.
    fn store(
        &self,
        repo: &Repo,
        file: &str,
        metadata: &Metadata,
        cache: &Cache,
        notify: Notify,
    ) -> Result<String, String> {
        if let Some(etag) = metadata.etag.as_ref().filter(|etag| cache.blob(etag).is_file()) {
            return Ok(etag.clone());
        }
        let mut blob = cache.new_blob().map_err(unwritable)?;
        let progress =
            |done_bytes, total_bytes| notify(Notice::Downloading { file: file.to_owned(), done_bytes, total_bytes });
        let digest = self.client.download(&repo.file_path(file), metadata, blob.as_file_mut(), &progress)?;
        let name = metadata.etag.clone().unwrap_or(digest);
        blob.persist(cache.blob(&name)).map_err(|error| unwritable(error.error))?;
        Ok(name)
    }

    /// The names of a repository's files, or `None` if the hub does not tell.
    pub(crate) fn list(&self, repo: &Repo) -> Result<Option<Vec<String>>, Error> {
        #[derive(serde::Deserialize)]
        struct Listing {
            siblings: Vec<Sibling>,
        }
        #[derive(serde::Deserialize)]
        struct Sibling {
            rfilename: String,
        }
        if self.is_offline(repo) {
            return Ok(None);
        }
        let Some(body) = self.client.get(&repo.listing_path()).map_err(|cause| repo.error(cause))? else {
            return Ok(None);
        };
        let listing: Listing = serde_json::from_slice(&body).map_err(|error| {
            repo.error(format!("the hub's list of files is unreadable: {error}; check HF_ENDPOINT"))
        })?;
        Ok(Some(listing.siblings.into_iter().map(|sibling| sibling.rfilename).collect()))
    }

    /// The folder of a repository's cached files, and their names.
    pub(crate) fn cached(&self, repo: &Repo) -> (PathBuf, Vec<String>) {
        let cache = Cache::new(&self.cache, repo);
        let folder = cache.snapshot(&cache.known_commit());
        let files = cache::files_under(&folder);
        (folder, files)
    }
}
