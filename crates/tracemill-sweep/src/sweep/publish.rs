//! Gives the files of a try InferenceX's artifact names. The try keeps them too, so this can be repeated after a crash.

use std::io;
use std::path::{Component, Path};

use crate::attempt::Attempt;
use crate::files;
use crate::job::{Job, Point};
use crate::plan::Artifacts;

/// Of a point's files, its row and its power samples.
pub(super) fn names(artifacts: &Artifacts, concurrency: u32) -> [Option<String>; 3] {
    let power = artifacts.power.as_ref().map(|power| format!("{power}/gpu_metrics.csv"));
    [Some(artifacts.files_of(concurrency)), artifacts.row_of(concurrency), power]
}

/// Returns the paths that now belong to the point. One that failed has its files, but no row.
pub(super) fn point(
    folder: &Path,
    artifacts: &Artifacts,
    attempt: &Attempt,
    point: &Point,
    has_succeeded: bool,
) -> io::Result<Vec<String>> {
    let own = attempt.files_of(point);
    let sources = [Some(own.clone()), has_succeeded.then(|| attempt.row_of(point)), Some(own.join("gpu_metrics.csv"))];
    let mut paths = Vec::new();
    for (from, to) in sources.into_iter().zip(names(artifacts, point.concurrency)).filter_map(|(from, to)| from.zip(to))
    {
        files::remove(&folder.join(&to))?;
        files::link_tree(&from, &folder.join(&to))?;
        paths.extend(folder.join(&to).exists().then_some(to));
    }
    Ok(paths)
}

pub(super) fn logs(folder: &Path, artifacts: &Artifacts, attempt: &Attempt) -> io::Result<()> {
    let Some(logs) = artifacts.logs.as_ref().map(|logs| folder.join(logs)) else { return Ok(()) };
    let all =
        files::files_under(&attempt.folder, 1).chain(files::files_under(&attempt.folder.join(Job::RESULTS_FOLDER), 1));
    let mut found = all.filter(|path| path.extension().is_some_and(|ending| ending == "log" || ending == "out"));
    found.try_for_each(|log| files::link_tree(&log, &logs.join(log.file_name().unwrap_or_default())))
}

/// Removes a point's artifacts. A ledger may have been edited, so nothing outside the folder is touched.
pub(super) fn withdraw(folder: &Path, paths: &[String]) -> io::Result<()> {
    let is_inside = |path: &&String| {
        !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
    };
    paths.iter().filter(is_inside).try_for_each(|path| files::remove(&folder.join(path)))
}
