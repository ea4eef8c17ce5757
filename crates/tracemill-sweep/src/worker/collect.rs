//! Finds a point's files among those that a script or a recipe has left.

use std::io;
use std::path::{Path, PathBuf};

use crate::attempt::Attempt;
use crate::files::{self, name};
use crate::job::{Measure, Point};

const DEPTH_MAX: usize = 8;

/// InferenceX's scripts write `STEM.json`, or `STEM_…json` for several concurrencies, into the workspace.
pub(super) fn take_from_workspace(workspace: &Path, stem: &str, to: &Path) -> io::Result<()> {
    let is_own = |path: &PathBuf| {
        name(path).strip_prefix(stem).is_some_and(|rest| rest.starts_with(['.', '_']) && rest.ends_with(".json"))
    };
    for file in files::files_under(workspace, 1).filter(is_own) {
        files::link_tree(&file, &to.join(name(&file)))?;
        files::remove(&file)?;
    }
    Ok(())
}

/// Puts them where tracemill's own client would have. Returns whether there were any. `stem` is the name that the
/// job was told to give its result.
pub(super) fn point(attempt: &Attempt, point: &Point, results: &Path, stem: Option<&str>) -> io::Result<bool> {
    let (folder, level) = (attempt.files_of(point), point.concurrency);
    let is_of_level = |path: &PathBuf| match concurrency_in(path.strip_prefix(results).unwrap_or(path)) {
        Some(named) => named == level,
        None => attempt.job.points.len() == 1,
    };
    let mut all = files::files_under(results, DEPTH_MAX);
    let found: Vec<(PathBuf, PathBuf)> = match point.measure {
        Measure::Agentic => {
            let records = all.find(|path| name(path) == "profile_export.jsonl" && is_of_level(path));
            let artifacts = records.as_deref().and_then(Path::parent);
            Vec::from_iter(artifacts.map(|artifacts| (artifacts.to_owned(), folder.join("aiperf_artifacts"))))
        }
        Measure::Fixed => {
            let is_result = |path: &PathBuf| {
                let read = name(path).ends_with(".json").then(|| files::read_python_json(path).ok()).flatten();
                read.is_some_and(|json| json["max_concurrency"] == level && json["completed"].is_number())
            };
            // A script may also keep the result of its warmup.
            let rank = |path: &PathBuf| {
                let rest = stem.and_then(|stem| name(path).strip_prefix(stem));
                (rest == Some(".json"), rest.is_some(), path.metadata().and_then(|file| file.modified()).ok())
            };
            Vec::from_iter(all.filter(is_result).max_by_key(rank).map(|result| (result, folder.join("result.json"))))
        }
        Measure::Eval { .. } => {
            let is_evals = |path: &PathBuf| ["results", "samples"].iter().any(|start| name(path).starts_with(start));
            all.filter(|path| is_evals(path) && is_of_level(path))
                .map(|path| (path.clone(), folder.join(name(&path))))
                .collect()
        }
    };
    let beside = [("server.log", "server.log"), ("gpu_metrics.csv", "gpu_metrics.csv"), ("power", "LOGS/power")];
    let beside = beside.map(|(from, to)| (results.join(from), folder.join(to)));
    found.iter().chain(&beside).try_for_each(|(from, to)| files::link_tree(from, to))?;
    Ok(!found.is_empty())
}

/// The last `conc_N` or `concN` in a path.
fn concurrency_in(path: &Path) -> Option<u32> {
    let text = path.to_string_lossy().replace("conc_", "conc");
    text.rsplit(['/', '_', '.']).find_map(|part| part.strip_prefix("conc")?.parse().ok())
}
