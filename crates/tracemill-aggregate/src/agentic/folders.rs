//! Finds a run's files, whichever of its folders or files was named.

use std::path::{Path, PathBuf};

use tracemill_measure::{RunFile, RunPaths};

use crate::Error;
use crate::input::full_path;
use crate::outcome::Findings;

const ARTIFACTS: &str = "aiperf_artifacts";
const RECORDS: &str = "profile_export.jsonl";

pub(super) struct Folders {
    /// Has the server's log and the power log.
    pub launcher: PathBuf,
    /// What the client wrote.
    pub artifacts: RunPaths,
}

impl Folders {
    pub(super) fn find(dir: &Path, findings: &mut Findings) -> Result<Self, Error> {
        let mut runs = runs_at(dir).into_iter();
        let artifacts = runs.next().ok_or_else(|| no_run_in(dir))?;
        if let Some(other) = runs.next() {
            let message = format!(
                "the row is of the run in {}, but there is another in {}; name the file of the one that you mean",
                artifacts.of(RunFile::Records).display(),
                other.of(RunFile::Records).display()
            );
            findings.warn("several_runs", message);
        }
        let named = if dir.is_file() { artifacts.folder() } else { dir };
        let launcher = if artifacts.folder() == named { launcher_of(named) } else { None };
        Ok(Self { launcher: launcher.unwrap_or_else(|| named.to_owned()), artifacts })
    }
}

/// Those that InferenceX would find come first.
fn runs_at(path: &Path) -> Vec<RunPaths> {
    if path.is_file() {
        let run = RunPaths::of_file(path);
        let is_named = [RunFile::Records, RunFile::SummaryJson].iter().any(|&file| run.of(file) == path);
        return Vec::from_iter((is_named && run.of(RunFile::Records).is_file()).then_some(run));
    }
    let usual = path.join(ARTIFACTS);
    let mut deeper: Vec<_> = usual.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    deeper.sort();
    let folders = [usual].into_iter().chain(deeper).chain([path.to_owned()]);
    let mut runs: Vec<_> = folders.flat_map(|folder| RunPaths::all_in(&folder)).collect();
    runs.sort_by_key(|run| !run.of(RunFile::Records).ends_with(RECORDS));
    runs
}

/// The folder above `aiperf_artifacts`, if the artifacts are in that or one folder deeper.
fn launcher_of(artifacts: &Path) -> Option<PathBuf> {
    let artifacts = full_path(artifacts);
    artifacts.ancestors().take(2).find(|folder| folder.ends_with(ARTIFACTS))?.parent().map(Path::to_owned)
}

fn no_run_in(dir: &Path) -> Error {
    let is_packed = |folder: &Path| folder.join(format!("{RECORDS}.gz")).exists();
    let advice = match dir.metadata() {
        Err(error) => format!("it cannot be opened ({error}), so check the path"),
        Ok(metadata) if !metadata.is_dir() => "it is a file of no run, so name the run's folder instead".to_owned(),
        Ok(_) if is_packed(dir) || is_packed(&dir.join(ARTIFACTS)) => "unpack the run's files with gunzip".to_owned(),
        Ok(_) => format!("name the folder that has it or {ARTIFACTS}"),
    };
    Error(format!("there is no {RECORDS} in {}; {advice}", dir.display()))
}
