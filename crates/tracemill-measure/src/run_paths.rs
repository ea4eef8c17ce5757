//! Finds the files of a finished run, whatever `--profile-export-prefix` named them.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::folder::RunFile;
use crate::record_texts::record_texts;

#[derive(Debug, Clone)]
pub struct RunPaths {
    folder: PathBuf,
    prefix: Option<String>,
}

impl RunPaths {
    /// The run whose summary or records these are.
    pub fn of_file(file: &Path) -> Self {
        let folder = file.parent().unwrap_or(Path::new("")).to_owned();
        let usual = Self { folder, prefix: None };
        let prefixed = Self { prefix: file.file_name().map(|name| name.to_string_lossy().into()), ..usual.clone() };
        // The prefix `profile_export` changes the name of the summary, but not that of the records.
        let only_prefixed_has_summary =
            || prefixed.of(RunFile::SummaryJson).exists() && !usual.of(RunFile::SummaryJson).exists();
        let is_usual = file.ends_with(RunFile::SummaryJson.name(None))
            || (file.ends_with(RunFile::Records.name(None)) && !only_prefixed_has_summary());
        if is_usual { usual } else { prefixed }
    }

    /// The runs that have their records in the folder: that with the usual names, and then the others by name. Those
    /// are known by the summary of the same name, which a copy or a raw export of records lacks.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let usual = folder.join(RunFile::Records.name(None));
        let mut prefixed: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|file| file.path()).collect();
        prefixed.retain(|file| *file != usual && file.with_extension("json").is_file() && holds_records(file));
        prefixed.sort();
        usual.is_file().then_some(usual).into_iter().chain(prefixed).map(|file| Self::of_file(&file)).collect()
    }

    pub fn folder(&self) -> &Path {
        if self.folder.as_os_str().is_empty() { Path::new(".") } else { &self.folder }
    }

    pub fn of(&self, file: RunFile) -> PathBuf {
        self.folder.join(file.name(self.prefix.as_deref()))
    }
}

/// Whether it is a `.jsonl` file that starts with the record of a request.
pub fn holds_records(file: &Path) -> bool {
    #[derive(Deserialize)]
    struct Record {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        request_start_ns: Option<IgnoredAny>,
    }
    let first = || serde_json::from_slice::<Record>(record_texts(file).ok()?.next()?.ok()?.json()).ok();
    file.extension().is_some_and(|extension| extension == "jsonl")
        && file.is_file()
        && first().is_some_and(|record| record.metadata.request_start_ns.is_some())
}
