//! Tells what each file is, and collects what it holds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::civil::Date;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tracemill_measure::holds_records;

use super::fields::Checked;
use super::files::FoundFile;
use super::lm_eval;
use super::raw::{self, RawRun};
use super::rows::{self, Item, Part};
use crate::batch::{Listing, NewRun, Skipped};
use crate::model::manifest::Manifest;
use crate::model::run::JobCount;
use crate::text;

/// Files of a run that are large, and hold no row.
const BULK_ENDINGS: [&str; 7] = [
    raw::RECORDS,
    "_timeslices.json",
    "server_metrics_export.json",
    "server_metrics_export.jsonl",
    "_server_metrics.json",
    "gpu_telemetry_export.jsonl",
    "inputs.json",
];
/// Collected rows that belong with their neighbours, also outside their artifact.
const COLLECTED_NAMES: [&str; 2] = ["agg_bmk.json", "agg_eval_all.json"];

/// What the parts of one file have in common.
#[derive(Debug)]
pub(super) struct Origin {
    pub(super) location: PathBuf,
    /// Parts that name no run, and share this, are of one run.
    pub(super) home: PathBuf,
}

pub(super) struct Found {
    pub(super) part: Part,
    pub(super) origin: Arc<Origin>,
    /// The run that the row names, which holds nothing yet.
    pub(super) run: Option<Box<NewRun>>,
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) parts: Vec<Found>,
    pub(super) raw_runs: Vec<RawRun>,
    /// Each with its folder.
    pub(super) manifests: Vec<(PathBuf, Manifest)>,
    /// Each with its file.
    pub(super) job_counts: Vec<(PathBuf, Date, JobCount)>,
    pub(super) listings: Vec<Listing>,
    pub(super) skipped: Vec<Skipped>,
    read_already: FxHashSet<PathBuf>,
    repeats: usize,
    metric_names: FxHashSet<Arc<[String]>>,
}

impl Findings {
    /// Grows with whatever is found.
    pub(super) fn len(&self) -> usize {
        let others = self.manifests.len() + self.job_counts.len() + self.listings.len() + self.skipped.len();
        self.parts.len() + self.raw_runs.len() + self.repeats + others
    }

    pub(super) fn skip(&mut self, place: &str, reason: String) {
        self.skipped.push(Skipped { place: place.to_owned(), reason });
    }

    pub(super) fn read_file(&mut self, file: &FoundFile) -> Checked<()> {
        let name = file.name();
        if !self.read_already.insert(file.location.clone()) {
            self.repeats += 1;
            return Ok(());
        }
        if name == Manifest::FILE_NAME {
            if file.is_given {
                return Err("only describes a sweep; give its folder".to_owned());
            }
            let manifest = Manifest::of_json(&text::read_json(&file.path)?)?;
            self.manifests.push((file.location.parent().unwrap_or(Path::new("")).to_owned(), manifest));
        } else if name == lm_eval::META {
            for (row, samples) in lm_eval::rows_with_samples(file.path.parent().unwrap_or(Path::new("")))? {
                let added =
                    rows::eval_with_samples(&row, samples, &file.place).map(|item| self.add(item, &origin(file, 1)));
                added.unwrap_or_else(|reason| self.skip(&file.place, reason));
            }
        } else if name.ends_with(".journal") || name == raw::RECORDS || holds_records(&file.path) {
            raw::check_has_summary(file)?;
        } else if name.to_lowercase().ends_with(".csv") {
            return Err("is CSV, which cannot be ingested; give JSON, as `results export --json` writes it".to_owned());
        } else if file.is_given || !is_bulk(name.trim_end_matches(".gz")) {
            self.read_rows(file)?;
        }
        Ok(())
    }

    fn read_rows(&mut self, file: &FoundFile) -> Checked<()> {
        let text = text::read(&file.path)?;
        let text = text::without_non_finite(&text);
        let texts = text::rows(&text)?;
        let (origin, is_lone) = (origin(file, texts.len()), texts.len() == 1);
        let in_result_artifact = file.artifact().and_then(Path::file_name).is_some_and(|artifact| {
            ["bmk_", "results_bmk"].iter().any(|prefix| artifact.to_string_lossy().starts_with(prefix))
        });
        let (mut strangers, mut has_results) = (Vec::new(), file.is_given || in_result_artifact);
        let parse = |(index, row): (usize, Checked<&RawValue>)| {
            let place = if is_lone { file.place.clone() } else { format!("{} row {}", file.place, index + 1) };
            (row.map_or_else(Parsed::Stranger, |row| Parsed::of(row, &place)), place)
        };
        for (parsed, place) in texts.into_par_iter().enumerate().with_min_len(64).map(parse).collect::<Vec<_>>() {
            has_results |= matches!(parsed, Parsed::Result(_));
            match parsed {
                Parsed::Run(summary) => self.raw_runs.push(RawRun::new(file, &origin.home, summary.into())),
                Parsed::Result(Ok(item)) => self.add(item, &origin),
                Parsed::Result(Err(reason)) => self.skip(&place, reason),
                Parsed::Stranger(reason) => strangers.push((place, reason)),
            }
        }
        // Folders hold much JSON that is no result, and is not worth a word.
        strangers.into_iter().filter(|_| has_results).for_each(|(place, reason)| self.skip(&place, reason));
        Ok(())
    }

    fn add(&mut self, item: Item, origin: &Arc<Origin>) {
        match item {
            Item::JobCount(date, count) => self.job_counts.push((origin.location.clone(), date, count)),
            Item::Listing(listing) => self.listings.push(listing),
            Item::OfRun(mut part, run) => {
                if let Part::Point(point) = &mut part {
                    let names = &mut point.measurement.metrics.names;
                    match self.metric_names.get(names) {
                        Some(shared) => *names = Arc::clone(shared),
                        None => _ = self.metric_names.insert(Arc::clone(names)),
                    }
                }
                self.parts.push(Found { part, origin: Arc::clone(origin), run });
            }
        }
    }
}

/// What one JSON value of a file is.
enum Parsed {
    Run(Map<String, Value>),
    Result(Checked<Item>),
    /// With the reason why it is neither.
    Stranger(String),
}

impl Parsed {
    fn of(row: &RawValue, place: &str) -> Self {
        match serde_json::from_str::<Map<String, Value>>(row.get()) {
            Ok(row) if raw::is_run(&row) => Self::Run(row),
            Ok(row) => rows::read(&row, place)
                .map_or_else(|| Self::Stranger("is no result: it has no `hw` or `hardware`".to_owned()), Self::Result),
            Err(error) if row.get().starts_with('{') => Self::Stranger(format!("cannot be parsed ({error})")),
            Err(_) => Self::Stranger("is not a JSON object".to_owned()),
        }
    }
}

/// Artifacts that lie side by side are one run, and so are the lone rows under one path. A list of rows is its own.
fn origin(file: &FoundFile, rows: usize) -> Arc<Origin> {
    let home = match file.artifact().and_then(Path::parent) {
        Some(folder) => folder,
        None if rows > 1 && !COLLECTED_NAMES.contains(&file.name()) => &file.location,
        None => &file.root,
    };
    Arc::new(Origin { location: file.location.clone(), home: home.to_owned() })
}

fn is_bulk(name: &str) -> bool {
    (name.starts_with("sample") && name.ends_with(".jsonl")) || BULK_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
