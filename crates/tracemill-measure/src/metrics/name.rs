//! A metric: its name and its figures.

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::figures::{Figures, Stat};

/// How the files name a metric: by tag in JSON and by title in tables.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Name {
    pub(crate) tag: &'static str,
    pub(crate) title: &'static str,
    pub(crate) unit: &'static str,
}

pub(crate) const fn name(tag: &'static str, title: &'static str, unit: &'static str) -> Name {
    Name { tag, title, unit }
}

impl Name {
    pub(crate) fn with(self, figures: Figures) -> Metric {
        Metric { name: self, figures }
    }

    pub(crate) fn scalar(self, value: f64) -> Metric {
        self.with(Figures::scalar(value))
    }

    pub(crate) fn title_with_unit(&self) -> String {
        match self.unit {
            "count" | "requests" => self.title.to_owned(),
            unit => format!("{} ({unit})", self.title),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Metric {
    pub(crate) name: Name,
    pub(crate) figures: Figures,
}

impl Serialize for Metric {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("unit", self.name.unit)?;
        self.figures.serialize_into(&mut map)?;
        map.end()
    }
}

/// The metrics of a phase or a time slice, sorted by tag.
#[derive(Debug, Clone, Default)]
pub struct Metrics(Vec<Metric>);

impl Metrics {
    pub fn get(&self, tag: &str, stat: Stat) -> Option<f64> {
        self.figures(tag)?.get(stat)
    }

    pub(crate) fn figures(&self, tag: &str) -> Option<&Figures> {
        self.iter().find(|metric| metric.name.tag == tag).map(|metric| &metric.figures)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Metric> {
        self.0.iter()
    }

    /// A metric replaces an earlier one with its tag.
    pub(crate) fn add(&mut self, metrics: impl IntoIterator<Item = Metric>) {
        for metric in metrics {
            match self.0.binary_search_by_key(&metric.name.tag, |known| known.name.tag) {
                Ok(index) => self.0[index] = metric,
                Err(index) => self.0.insert(index, metric),
            }
        }
    }
}

impl Serialize for Metrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|metric| (metric.name.tag, metric)))
    }
}
