//! One deployment under one load at one concurrency.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::deployment::{Curve, Deployment, Workload};
use super::metrics::{Metrics, RATES};
use super::names;
use super::quality::{LENGTHS_GUESSED, Quality};
use super::run::{Labels, Run, RunFacts, RunKind};

/// A digest of a point's run and natural key, so the same in every store. Written as 16 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(crate) i64);

impl Id {
    pub(crate) fn of(key: &impl Serialize) -> Self {
        Self(xxh3_64(&serde_json::to_vec(key).expect("plain data goes into memory")).cast_signed())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

impl std::str::FromStr for Id {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
        number.map(|number| Self(number.cast_signed())).ok_or_else(|| format!("{text:?} is not an id of 16 hex digits"))
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// What a result says, apart from the run that it belongs to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    #[serde(flatten)]
    pub deployment: Arc<Deployment>,
    pub workload: Workload,
    #[serde(rename = "conc")]
    pub concurrency: u32,
    pub simulated: bool,
    pub image: Option<String>,
    pub recipe_fingerprint: Option<String>,
    pub metrics: Metrics,
    #[serde(flatten)]
    pub quality: Arc<Quality>,
}

impl Measurement {
    pub fn curve(&self) -> Curve {
        Curve::of(&self.deployment, self.workload, self.simulated)
    }

    /// A single run has one point, whose id must outlast a change of labels.
    pub(crate) fn id(&self, run: &str, kind: RunKind, attempt: u32) -> Id {
        match kind {
            RunKind::Single => Id::of(&[run]),
            _ => Id::of(&(run, attempt, &self.deployment, self.workload, self.concurrency, &self.recipe_fingerprint)),
        }
    }

    /// Rates per GPU appear only when the labels count the GPUs.
    pub(crate) fn label(&mut self, labels: &Labels) {
        let deployment = Arc::make_mut(&mut self.deployment);
        let set = |field: &mut String, label: &Option<String>, spell: fn(&str) -> String| {
            label.iter().for_each(|label| *field = spell(label));
        };
        set(&mut deployment.model, &labels.model, names::model);
        set(&mut deployment.hardware, &labels.hardware, names::hardware);
        set(&mut deployment.framework, &labels.framework, names::framework);
        set(&mut deployment.precision, &labels.precision, names::precision);
        set(&mut deployment.spec_method, &labels.spec_method, names::spec_method);
        if let (Workload::Fixed { .. }, Some(lengths @ Workload::Fixed { .. })) = (self.workload, labels.workload) {
            self.workload = lengths;
            Arc::make_mut(&mut self.quality).warnings.retain(|warning| warning.code != LENGTHS_GUESSED);
        }
        self.image = labels.image.as_deref().map(names::image).or(self.image.take());
        let Some(gpus) = labels.gpus.filter(|&gpus| gpus > 0) else { return };
        deployment.gpus = Some(gpus);
        let share = |rate: f64| rate / f64::from(gpus);
        let intervals = &mut Arc::make_mut(&mut self.quality).intervals;
        for (whole, per_gpu) in RATES {
            self.metrics = self.metrics.with(self.metrics.get(whole).map(|rate| (per_gpu, share(rate))));
            let interval = intervals.get(whole).and_then(|interval| interval.map(share));
            intervals.extend(interval.map(|interval| (per_gpu.to_owned(), interval)));
        }
    }

    /// Whether both rows come from the same requests, so that one may complete the other.
    pub(crate) fn has_same_requests(&self, other: &Self) -> bool {
        let pair = |name| self.metrics.get(name).zip(other.metrics.get(name));
        let latency = ["median_ttft", "mean_ttft", "median_e2el"].into_iter().find_map(pair);
        latency.map_or_else(|| self.metrics.disagreement(&other.metrics).is_none(), |(ours, theirs)| ours == theirs)
    }

    /// Keeps what `newer`, a row of the same requests, does not say.
    pub(crate) fn absorb(&mut self, newer: Self) {
        if self.metrics != newer.metrics {
            self.metrics = self.metrics.with(newer.metrics.iter());
        }
        (self.deployment, self.workload) = (newer.deployment, newer.workload);
        self.recipe_fingerprint = newer.recipe_fingerprint;
        self.simulated |= newer.simulated;
        self.image = newer.image.or(self.image.take());
        Arc::make_mut(&mut self.quality).absorb(Arc::unwrap_or_clone(newer.quality));
    }
}

/// A stored measurement, whose fields it lends.
#[derive(Debug, Clone, PartialEq)]
pub struct Point {
    pub id: Id,
    pub run: Arc<Run>,
    pub attempt: u32,
    pub purged: bool,
    /// Whether [`Store::detail`](crate::Store::detail) has anything for it.
    pub has_detail: bool,
    pub measurement: Measurement,
}

impl Deref for Point {
    type Target = Measurement;

    fn deref(&self) -> &Measurement {
        &self.measurement
    }
}

impl fmt::Display for Point {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {} conc {}", self.curve(), self.deployment.layout(), self.concurrency)
    }
}

/// One flat object, with the names of upstream's API where that has the field. An ingest reads it back.
impl Serialize for Point {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Flat<'a> {
            #[serde(flatten)]
            derived: serde_json::Value,
            #[serde(flatten)]
            run_facts: RunFacts,
            #[serde(flatten)]
            measurement: &'a Measurement,
        }
        let (benchmark_type, isl, osl) = match self.workload {
            Workload::Agentic => ("agentic_traces", None, None),
            Workload::Fixed { isl, osl } => ("single_turn", Some(isl), Some(osl)),
        };
        let derived = json!({
            "id": self.id,
            "run": self.run.id,
            "attempt": self.attempt,
            "date": self.run.date,
            "official": self.run.official,
            "purged": self.purged,
            "has_detail": self.has_detail,
            "benchmark_type": benchmark_type,
            "isl": isl,
            "osl": osl,
            "layout": self.deployment.layout(),
        });
        Flat { derived, run_facts: RunFacts::from(&*self.run), measurement: &self.measurement }.serialize(serializer)
    }
}
