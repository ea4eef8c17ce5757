//! The statistics in `server_metrics_export.json`. Its time slices, nearly all of the file, are never held.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};
use tracemill_measure::stats::mean;

use crate::input::read_json;
use crate::numbers::{number, sum};
use crate::outcome::Findings;

/// A gauge that should be a fraction is taken for a percentage above this.
const MAX_FRACTION: f64 = 1.5;

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
pub(crate) struct Metrics {
    #[serde(rename = "metrics")]
    families: Option<BTreeMap<String, Family>>,
}

#[derive(Default, Deserialize)]
struct Family {
    series: Option<Vec<Series>>,
}

#[derive(Clone, Deserialize)]
pub(super) struct Series {
    pub endpoint_url: Option<String>,
    labels: Option<BTreeMap<String, Value>>,
    stats: Option<Stats>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Stats {
    total: Value,
    sum: Value,
    max: Value,
    avg: Value,
}

impl Series {
    pub(super) fn label(&self, name: &str) -> Option<String> {
        let value = self.labels.as_ref()?.get(name).filter(|value| !value.is_null())?;
        Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    fn first_of(&self, preferred: fn(&Stats) -> [&Value; 4]) -> Option<f64> {
        preferred(self.stats.as_ref()?).into_iter().find_map(number)
    }

    fn amount(&self) -> Option<f64> {
        self.first_of(|stats| [&stats.total, &stats.sum, &stats.max, &stats.avg])
    }
}

impl Metrics {
    /// Empty if the file is missing or damaged: the client's figures do not depend on it.
    pub(crate) fn read(path: &Path, findings: &mut Findings) -> Self {
        let outcome = if path.exists() { read_json(path) } else { Ok(Self::default()) };
        outcome.unwrap_or_else(|error| {
            let message = format!("{error}; if tracemill made the run, `tracemill recover` rebuilds it");
            findings.warn("server_metrics_unreadable", message);
            Self::default()
        })
    }

    fn families(&self) -> impl Iterator<Item = (&String, &[Series])> {
        self.families.iter().flatten().map(|(name, family)| (name, family.series.as_deref().unwrap_or_default()))
    }

    pub(super) fn len(&self) -> usize {
        self.families().count()
    }

    pub(crate) fn has_prefix(&self, prefix: &str) -> bool {
        self.families().any(|(name, _)| name.starts_with(prefix))
    }

    pub(super) fn series<'a>(&'a self, names: &'a [&str]) -> impl Iterator<Item = &'a Series> {
        let families = names.iter().filter_map(|name| self.families.as_ref()?.get(*name));
        families.flat_map(|family| family.series.iter().flatten())
    }

    /// Splits the families with this prefix by a key of their series. A series without a key is left out.
    pub(super) fn split<K: Ord>(&self, prefix: &str, key: impl Fn(&Series) -> Option<K>) -> BTreeMap<K, Self> {
        let mut parts: BTreeMap<K, Self> = BTreeMap::new();
        for (name, all) in self.families().filter(|(name, _)| name.starts_with(prefix)) {
            for (key, series) in all.iter().filter_map(|series| Some((key(series)?, series))) {
                let family = parts.entry(key).or_default().families.get_or_insert_default().entry(name.clone());
                family.or_default().series.get_or_insert_default().push(series.clone());
            }
        }
        parts
    }

    /// The metrics of the endpoints that call themselves prefill workers, if any does.
    pub(super) fn of_prefill_workers(&self) -> Option<Self> {
        let role_labels = ["dynamo_component", "component", "engine_type", "disaggregation_mode"];
        let is_prefill =
            |series: &&Series| role_labels.iter().any(|name| series.label(name).as_deref() == Some("prefill"));
        let all = self.families().flat_map(|(_, series)| series);
        let endpoints: BTreeSet<_> = all.filter(is_prefill).map(|series| &series.endpoint_url).collect();
        self.split("", |series| endpoints.contains(&series.endpoint_url).then_some(())).remove(&())
    }

    /// The increase of counters, the sum of histograms or the peak of gauges, added over the series.
    pub(super) fn total(&self, names: &[&str]) -> Option<f64> {
        sum(self.series(names).filter_map(Series::amount))
    }

    /// [`Self::total`] for each value of a label, in order of appearance.
    pub(super) fn totals_by(&self, name: &str, label: &str) -> Map<String, Value> {
        let mut totals = Map::new();
        for (key, amount) in self.series(&[name]).filter_map(|series| series.label(label).zip(series.amount())) {
            let total = totals.entry(key).or_insert(0.0.into());
            *total = (total.as_f64().unwrap_or(0.0) + amount).into();
        }
        totals
    }

    pub(super) fn peak(&self, names: &[&str]) -> Option<f64> {
        let peak = |series: &Series| series.first_of(|stats| [&stats.max, &stats.avg, &stats.total, &Value::Null]);
        self.series(names).filter_map(peak).reduce(f64::max)
    }

    pub(super) fn peak_fraction(&self, names: &[&str]) -> Option<f64> {
        self.peak(names).map(as_fraction)
    }

    /// The mean of the series' means.
    pub(super) fn mean_fraction(&self, names: &[&str]) -> Option<f64> {
        let average = |series: &Series| series.first_of(|stats| [&stats.avg, &stats.max, &stats.total, &Value::Null]);
        let averages: Vec<f64> = self.series(names).filter_map(average).collect();
        (!averages.is_empty()).then(|| as_fraction(mean(&averages)))
    }
}

fn as_fraction(value: f64) -> f64 {
    if value > MAX_FRACTION { value / 100.0 } else { value }
}
