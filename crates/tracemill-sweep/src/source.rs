//! What a point uses by a name whose content can change.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tracemill_workload::corpus::Location;
use tracemill_workload::hub::Hub;

use crate::{files, process};

const INSPECTION_TIME_MAX: Duration = Duration::from_secs(30);

/// The digest of each source that has told one, by the source's name.
pub(crate) type Versions = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub(crate) enum Source {
    /// `runtime` is Docker or Podman.
    Image { runtime: String, name: String },
    /// A data set on the hub.
    Corpus { name: String },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Use {
    /// What a point has just run with.
    Last,
    /// What it would run with now.
    Next,
}

impl Source {
    pub(crate) fn name(&self) -> &str {
        let (Self::Image { name, .. } | Self::Corpus { name }) = self;
        name
    }

    /// `None` if this machine cannot tell.
    pub(crate) fn version(&self, which: Use) -> Option<String> {
        match self {
            Self::Image { runtime, name } => {
                let mut command = Command::new(runtime);
                command.args(["image", "inspect", "--format={{.Id}}", "--", name]);
                process::answer(command, INSPECTION_TIME_MAX).filter(|id| !id.is_empty())
            }
            Self::Corpus { name } => {
                let variable = |name: &str| match name {
                    "HF_HUB_OFFLINE" if which == Use::Last => Some("1".to_owned()),
                    _ => std::env::var(name).ok(),
                };
                let files =
                    Location::Hub { repo: name.clone() }.files(&Hub::from_variables(&variable), &|_| {}).ok()?;
                files.iter().map(|file| files::digest(file).ok()).collect::<Option<Vec<_>>>().map(|all| all.join(" "))
            }
        }
    }
}
