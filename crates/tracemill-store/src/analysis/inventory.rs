//! What has results, set against what a catalog can run.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use serde::Serialize;

use crate::batch::Listing;
use crate::model::deployment::Workload;
use crate::model::names;
use crate::model::point::Point;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Combination {
    pub model: String,
    pub hardware: String,
    pub framework: String,
    pub precision: String,
    pub spec_method: String,
}

impl Combination {
    /// Takes the names as a catalog spells them.
    pub fn new(model_prefix: &str, runner: &str, framework: &str, precision: &str, spec_decoding: &str) -> Self {
        Self {
            model: names::model(model_prefix),
            hardware: names::hardware(runner),
            framework: names::framework(framework),
            precision: names::precision(precision),
            spec_method: names::spec_method(spec_decoding),
        }
    }
}

/// One thing that a key of a catalog runs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct CatalogKey {
    pub key: String,
    #[serde(flatten)]
    pub combination: Combination,
    pub workload: Workload,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Inventory {
    pub results: Vec<Holding>,
    /// Absent without a catalog.
    pub keys_without_results: Option<Vec<BareKey>>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Holding {
    #[serde(flatten)]
    pub combination: Combination,
    pub workloads: BTreeSet<Workload>,
    pub points: usize,
    pub last_date: Date,
    pub simulated: bool,
    /// The keys that run it with one of these workloads. Absent without a catalog.
    pub keys: Option<BTreeSet<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BareKey {
    pub key: String,
    /// The last date on which upstream's listings, if they were ingested, have results for it.
    pub listed_upstream: Option<Date>,
}

/// Takes the latest points.
pub fn inventory(points: &[Point], catalog: Option<&[CatalogKey]>, listings: &[Listing]) -> Inventory {
    let mut holdings: BTreeMap<(Combination, bool), Holding> = BTreeMap::new();
    for point in points {
        let d = &point.deployment;
        let combination = Combination {
            model: d.model.clone(),
            ..Combination::new("", &d.hardware, &d.framework, &d.precision, &d.spec_method)
        };
        let holding = holdings.entry((combination.clone(), point.simulated)).or_insert(Holding {
            combination,
            workloads: BTreeSet::new(),
            points: 0,
            last_date: point.run.date,
            simulated: point.simulated,
            keys: catalog.map(|_| BTreeSet::new()),
        });
        holding.workloads.insert(point.workload);
        (holding.points, holding.last_date) = (holding.points + 1, holding.last_date.max(point.run.date));
    }
    let mut listed: BTreeMap<(Combination, Workload), Date> = BTreeMap::new();
    for l in listings {
        let combination = Combination::new(&l.model, &l.hardware, &l.framework, &l.precision, &l.spec_method);
        listed.entry((combination, l.workload)).and_modify(|date| *date = l.date.max(*date)).or_insert(l.date);
    }
    let (mut bare, mut covered) = (BTreeMap::<&str, Option<Date>>::new(), BTreeSet::new());
    for CatalogKey { key, combination, workload } in catalog.into_iter().flatten() {
        for simulated in [false, true] {
            let holding = holdings.get_mut(&(combination.clone(), simulated));
            if let Some(holding) = holding.filter(|holding| holding.workloads.contains(workload)) {
                holding.keys.get_or_insert_default().insert(key.clone());
                covered.insert(key.as_str());
            }
        }
        let date = bare.entry(key).or_default();
        *date = listed.get(&(combination.clone(), *workload)).copied().max(*date);
    }
    bare.retain(|key, _| !covered.contains(key));
    let bare = bare.into_iter().map(|(key, listed_upstream)| BareKey { key: key.to_owned(), listed_upstream });
    Inventory { results: holdings.into_values().collect(), keys_without_results: catalog.map(|_| bare.collect()) }
}

/// A model that has measured results.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct SupportedModel {
    pub model: String,
    pub workloads: BTreeSet<Workload>,
    pub hardware: BTreeSet<String>,
    pub frameworks: BTreeSet<String>,
    pub precisions: BTreeSet<String>,
    pub last_date: Date,
    /// Whether the catalog still runs any of its results. Absent without a catalog.
    pub active: Option<bool>,
}

impl Inventory {
    pub fn supported_models(&self) -> Vec<SupportedModel> {
        let mut models: BTreeMap<&str, SupportedModel> = BTreeMap::new();
        for Holding { combination, workloads, last_date, keys, .. } in self.results.iter().filter(|h| !h.simulated) {
            let model = models.entry(&combination.model).or_default();
            model.model.clone_from(&combination.model);
            model.workloads.extend(workloads);
            model.hardware.insert(combination.hardware.clone());
            model.frameworks.insert(combination.framework.clone());
            model.precisions.insert(combination.precision.clone());
            model.last_date = model.last_date.max(*last_date);
            model.active = model.active.max(keys.as_ref().map(|keys| !keys.is_empty()));
        }
        models.into_values().collect()
    }
}
