use crate::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RepoKind {
    Model,
    Dataset,
}

impl RepoKind {
    pub(super) fn plural(self) -> &'static str {
        match self {
            Self::Model => "models",
            Self::Dataset => "datasets",
        }
    }
}

/// A revision of a repository, with names that are safe in a URL and in a path.
pub(crate) struct Repo {
    pub(super) kind: RepoKind,
    pub(super) name: String,
    pub(super) revision: String,
}

/// Whether every part of a name is a plain word, so that it cannot lead out of the cache.
pub(super) fn is_plain_path(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    name.split('/').all(|part| !matches!(part, "" | "." | "..") && part.chars().all(is_plain))
}

impl Repo {
    pub(crate) fn new(kind: RepoKind, name: &str, revision: &str) -> Result<Self, Error> {
        let repo = Self { kind, name: name.to_owned(), revision: revision.to_owned() };
        if !is_plain_path(name) || name.matches('/').count() > 1 {
            return Err(repo.error("is neither an existing path nor a hub name such as owner/name"));
        }
        if !is_plain_path(revision) {
            return Err(repo.error(format!("{revision:?} is not a branch, tag or commit")));
        }
        Ok(repo)
    }

    /// Where the hub serves a file, relative to its address.
    pub(super) fn file_path(&self, file: &str) -> String {
        let prefix = if self.kind == RepoKind::Dataset { "datasets/" } else { "" };
        format!("{prefix}{}/resolve/{}/{file}", self.name, self.revision.replace('/', "%2F"))
    }

    pub(super) fn listing_path(&self) -> String {
        format!("api/{}/{}/revision/{}", self.kind.plural(), self.name, self.revision.replace('/', "%2F"))
    }

    pub(crate) fn error(&self, cause: impl Into<String>) -> Error {
        Error::Hub { repo: self.name.clone(), cause: cause.into() }
    }
}
