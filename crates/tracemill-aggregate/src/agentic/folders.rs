//! Finds a run's files, whichever of its folders was named.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::input::full_path;
use crate::outcome::Findings;

const ARTIFACTS: &str = "aiperf_artifacts";
pub(super) const RECORDS: &str = "profile_export.jsonl";

pub(super) struct Folders {
    /// Has the server's log and the power log.
    pub launcher: PathBuf,
    /// Has what the client wrote.
    pub artifacts: PathBuf,
}

impl Folders {
    pub(super) fn find(dir: &Path, findings: &mut Findings) -> Result<Self, Error> {
        let usual = dir.join(ARTIFACTS);
        let mut deeper: Vec<_> =
            std::fs::read_dir(&usual).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        deeper.sort();
        let candidates = [usual].into_iter().chain(deeper).chain([dir.to_owned()]);
        let mut runs = candidates.filter(|folder| folder.join(RECORDS).is_file());
        let artifacts = runs.next().ok_or_else(|| no_run_in(dir))?;
        if let Some(other) = runs.next() {
            let message = format!(
                "the row is of the run in {}, but there is another in {}; keep each run in a folder of its own",
                artifacts.display(),
                other.display()
            );
            findings.warn("several_runs", message);
        }
        let launcher = if artifacts == dir { launcher_of(dir) } else { None };
        Ok(Self { launcher: launcher.unwrap_or_else(|| dir.to_owned()), artifacts })
    }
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
        Ok(metadata) if !metadata.is_dir() => "it is a file, so name the run's folder instead".to_owned(),
        Ok(_) if is_packed(dir) || is_packed(&dir.join(ARTIFACTS)) => "unpack the run's files with gunzip".to_owned(),
        Ok(_) => format!("name the folder that has it or {ARTIFACTS}, of a run without --profile-export-prefix"),
    };
    Error(format!("there is no {RECORDS} in {}; {advice}", dir.display()))
}
