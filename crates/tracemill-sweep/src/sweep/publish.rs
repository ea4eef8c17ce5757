//! Gives the files of a try InferenceX's artifact names. The try keeps them too, so this can be repeated after a crash.

use std::io;
use std::path::{Component, Path};

use crate::attempt::Attempt;
use crate::files;
use crate::job::Point;
use crate::plan::Artifacts;

/// Returns the paths that now belong to the point. One that failed has its files, but no row.
pub(super) fn point(
    folder: &Path,
    artifacts: &Artifacts,
    attempt: &Attempt,
    point: &Point,
    has_succeeded: bool,
) -> io::Result<Vec<String>> {
    let (own, level) = (attempt.files_of(point), point.concurrency);
    let sources = [
        (own.clone(), Some(artifacts.files_of(level))),
        (attempt.row_of(point), artifacts.row_of(level).filter(|_| has_succeeded)),
        (own.join("gpu_metrics.csv"), artifacts.power.as_ref().map(|power| format!("{power}/gpu_metrics.csv"))),
    ];
    let mut paths = Vec::new();
    for (from, to) in sources.into_iter().filter_map(|(from, to)| Some((from, to?))) {
        files::remove(&folder.join(&to))?;
        files::link_tree(&from, &folder.join(&to))?;
        paths.extend(folder.join(&to).exists().then_some(to));
    }
    Ok(paths)
}

pub(super) fn logs(folder: &Path, artifacts: &Artifacts, attempt: &Attempt) -> io::Result<()> {
    let Some(logs) = artifacts.logs.as_ref().map(|logs| folder.join(logs)) else { return Ok(()) };
    let all = files::files_under(&attempt.folder, 1).chain(files::files_under(&attempt.folder.join("results"), 1));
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
