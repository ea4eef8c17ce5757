//! Plans entries chosen by their fields or by their keys.

use std::collections::HashSet;

use serde::Serialize;

use super::evals::{self, Evals};
use super::expand::{self, Filter, allows};
use super::json;
use super::point::Point;
use super::row::{Style, row};
use crate::catalog::{Catalog, select_keys};
use crate::fault::{Error, Fault};
use crate::master::Entry;
use crate::words::{quoted, suggest};

/// Which entries to plan. An empty list keeps every entry.
#[derive(Clone)]
pub enum Selection {
    /// In the order of the files.
    Matching {
        key_prefixes: Vec<String>,
        precisions: Vec<String>,
        frameworks: Vec<String>,
        runners: Vec<String>,
        multinode: Option<bool>,
    },
    /// Keys or shell patterns, in this order.
    Keys(Vec<String>),
}

impl Selection {
    pub fn all() -> Self {
        Self::Matching {
            key_prefixes: Vec::new(),
            precisions: Vec::new(),
            frameworks: Vec::new(),
            runners: Vec::new(),
            multinode: None,
        }
    }
}

pub struct Matrix {
    pub points: Vec<Point>,
    /// What is wrong with the planned entries without changing their points.
    pub warnings: Vec<Fault>,
    style: Style,
}

impl Matrix {
    /// The array of rows that InferenceX's generator prints.
    pub fn to_json(&self) -> String {
        json::ascii(&Rows(self))
    }
}

/// Builds one row at a time, which is faster than holding them all.
struct Rows<'a>(&'a Matrix);

impl Serialize for Rows<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.points.iter().map(|point| row(point, self.0.style)))
    }
}

impl Catalog {
    pub fn plan(&self, selection: &Selection, filter: &Filter, evals: Evals) -> Result<Matrix, Error> {
        self.require_valid()?;
        if filter.step < 2 {
            return Err(Error::Refused("the step size must be at least 2".to_owned()));
        }
        if let Some((min, max)) = filter.min_concurrency.zip(filter.max_concurrency).filter(|(min, max)| min > max) {
            return Err(Error::Refused(format!("the minimum concurrency {min} is above the maximum {max}")));
        }
        let entries = self.select(selection)?;
        let points = expand::points(self, &entries, filter, matches!(selection, Selection::Keys(_)))?;
        let style = Style { layout: self.layout, evals_were_chosen: evals != Evals::None, with_defaults: false };
        Ok(Matrix { points: evals::select(points, evals, self.layout), warnings: warnings(self, &entries), style })
    }

    fn select(&self, selection: &Selection) -> Result<Vec<&Entry>, Error> {
        match selection {
            Selection::Keys(patterns) => {
                let keys = select_keys(patterns, &self.keys().collect::<Vec<_>>())?;
                Ok(keys.into_iter().filter_map(|key| self.entry(key)).collect())
            }
            Selection::Matching { key_prefixes, precisions, frameworks, runners, multinode } => {
                let is_known = |label: &str| match self.runners.labels {
                    Some(_) => self.runners.label(label).is_some(),
                    None => self.entries.iter().any(|entry| &*entry.identity.runner == label),
                };
                if let Some(unknown) = runners.iter().find(|label| !is_known(label)) {
                    let known = format!("the labels of runners.yaml are: {}", quoted(self.runners.label_names()));
                    let hint = suggest(unknown, self.runners.label_names(), &known);
                    return Err(Error::Refused(format!("`{unknown}` is not a runner label; {hint}")));
                }
                let matches = |entry: &&Entry| {
                    (key_prefixes.is_empty() || key_prefixes.iter().any(|prefix| entry.key.starts_with(prefix)))
                        && allows(precisions, &&*entry.identity.precision)
                        && allows(frameworks, &&*entry.identity.framework)
                        && allows(runners, &&*entry.identity.runner)
                        && multinode.is_none_or(|multinode| multinode == entry.multinode)
                };
                Ok(self.entries.iter().filter(matches).collect())
            }
        }
    }
}

pub(super) fn warnings(catalog: &Catalog, entries: &[&Entry]) -> Vec<Fault> {
    let mut seen = HashSet::new();
    let of_entries = entries.iter().filter(|entry| seen.insert(&entry.key)).flat_map(|entry| &entry.caveats);
    let of_files = catalog.defects.iter().map(|defect| &defect.fault).filter(|fault| fault.doubtful);
    of_files.chain(of_entries).cloned().collect()
}
