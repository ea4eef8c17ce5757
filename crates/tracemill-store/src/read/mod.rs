//! Files to a batch. Nothing here touches a store, so a slow or failed read holds no lock and changes nothing.

mod assemble;
mod fields;
mod files;
mod findings;
mod lm_eval;
mod raw;
mod rows;

use std::path::PathBuf;

pub use lm_eval::collect_evals;

use self::findings::Findings;
use crate::batch::{Batch, IngestOptions};
use crate::error::{Error, Result};
use crate::model::manifest::Manifest;
use crate::model::run::{Labels, id_in};

/// Reads sweeps, single runs, rows, and folders or zips of them. A path that cannot be used at all is an error. A row,
/// or a file inside a folder, that cannot be used is listed as skipped.
pub fn read(paths: &[PathBuf], options: &IngestOptions) -> Result<Batch> {
    if options.run.as_ref().is_some_and(|run| run.trim().is_empty()) {
        return Err(Error::Refused("the run's id is empty; give one, or leave it out".to_owned()));
    }
    let mut findings = Findings::default();
    // The files of zips last as long as their listing.
    let listings = paths.iter().map(|path| files::list(path)).collect::<Result<Vec<_>>>()?;
    for (path, listing) in paths.iter().zip(&listings) {
        let before = findings.len();
        findings.skipped.extend(listing.skipped.iter().cloned());
        for file in &listing.files {
            match findings.read_file(file) {
                Err(reason) if file.is_given || file.name() == Manifest::FILE_NAME => {
                    return Err(Error::input(&file.place, reason));
                }
                Err(reason) => findings.skip(&file.place, reason),
                Ok(()) => {}
            }
        }
        if findings.len() == before && !listing.is_artifact {
            let reason =
                "holds no results; give a sweep, a run's folder, result rows in JSON, or a folder or zip of them";
            return Err(Error::input(path.display(), reason));
        }
    }
    let mut batch = assemble::batch(findings, options)?;
    let dated = batch.runs.iter().filter(|run| run.date.is_some()).count();
    if options.date.is_some() && dated > 1 {
        return Err(Error::Refused(format!(
            "the rows name {dated} runs with dates of their own, and one date for all would reorder them; \
            leave it out, or move one run with `results promote --date`"
        )));
    }
    let given = options.run.as_deref().map(id_in);
    if given.is_some_and(|id| batch.runs.iter().all(|run| run.id != id)) {
        batch
            .notes
            .push("the run's id was not used: it is for results that name no run, and at most one date".to_owned());
    }
    let takes_labels = batch.runs.iter().flat_map(|run| &run.points).any(|point| point.takes_labels);
    if options.labels != Labels::default() && !takes_labels {
        batch.notes.push("the labels were not used: they are for runs that have no aggregate row".to_owned());
    }
    Ok(batch)
}
