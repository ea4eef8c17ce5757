//! Where a catalog keeps its files.

use std::path::{Path, PathBuf};

const LATER_FOLDER: &str = "inferencex-e2e";
pub(crate) const SETTINGS_FILE: &str = "tracemill.toml";
pub(crate) const MASTER_ENDING: &str = "-master.yaml";
/// The name of the folders that hold archived entries and scripts.
pub(crate) const ARCHIVE: &str = "deprecated";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Layout {
    /// `configs/` is at the root.
    Root,
    /// Everything is under `inferencex-e2e/`, with the schema that came with that move.
    Later,
}

impl Layout {
    /// The root of the catalog that holds `folder`, which is absolute.
    pub(crate) fn find_root(folder: &Path) -> Option<PathBuf> {
        let holds_masters = |root: &Path| {
            let mut files = std::fs::read_dir(root.join("configs")).into_iter().flatten().flatten();
            files.any(|file| file.file_name().to_string_lossy().ends_with(MASTER_ENDING))
        };
        let is_root = |root: &&Path| {
            Self::of(root) == Self::Later
                || (!root.ends_with(LATER_FOLDER) && (holds_masters(root) || root.join(SETTINGS_FILE).is_file()))
        };
        folder.ancestors().find(is_root).map(Path::to_owned)
    }

    pub(crate) fn of(root: &Path) -> Self {
        if root.join(LATER_FOLDER).join("configs").is_dir() { Self::Later } else { Self::Root }
    }

    /// From the catalog's root to a path as the catalog's own files write it.
    pub(crate) fn path(self, path: &str) -> String {
        match self {
            Self::Root => path.to_owned(),
            Self::Later => format!("{LATER_FOLDER}/{path}"),
        }
    }

    pub(crate) fn configs(self) -> String {
        self.path("configs")
    }

    pub(crate) fn archives(self) -> String {
        self.path(&format!("configs/{ARCHIVE}"))
    }

    pub(crate) fn runners(self) -> String {
        self.path("configs/runners.yaml")
    }

    pub(crate) fn changelog(self) -> String {
        self.path("perf-changelog.yaml")
    }

    pub(crate) fn golden(self) -> String {
        self.path(self.pick("golden_al_distribution", "infx/golden_al_distribution"))
    }

    pub(crate) fn thresholds(self) -> String {
        self.path(self.pick("utils/evals/thresholds.yaml", "infx/evals/thresholds.yaml"))
    }

    /// The page that records which models are benchmarked, without its `.md`.
    pub(crate) fn models_page(self) -> String {
        self.path(self.pick("MODELS", "docs/MODELS"))
    }

    fn pick(self, root: &'static str, later: &'static str) -> &'static str {
        if self == Self::Root { root } else { later }
    }
}

/// As the catalog's own files write it.
pub(crate) fn recipe_folder(multinode: bool) -> &'static str {
    if multinode { "benchmarks/multi_node/srt-slurm-recipes" } else { "benchmarks/single_node/srt-slurm-recipes" }
}

pub(crate) fn is_archived(path: &str) -> bool {
    path.split('/').any(|part| part == ARCHIVE)
}
