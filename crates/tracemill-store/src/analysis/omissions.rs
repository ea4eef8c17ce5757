//! The latest points that a sweep would hide, as far as can be told before it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::inventory::Combination;
use crate::model::deployment::{Curve, Workload};
use crate::model::point::Point;

/// A point that is going to be measured.
#[derive(Debug, Clone)]
pub struct Intent {
    /// An empty model is one that only the server can name, and fits any.
    pub combination: Combination,
    pub workload: Workload,
    pub disagg: bool,
    /// Absent if only the server can tell.
    pub simulated: Option<bool>,
    pub concurrency: u32,
}

impl Intent {
    fn is_on(&self, curve: &Curve) -> bool {
        let Combination { model, hardware, framework, precision, spec_method } = &self.combination;
        (model.is_empty() || *model == curve.model)
            && (hardware, framework, precision) == (&curve.hardware, &curve.framework, &curve.precision)
            && self.workload == curve.workload
            && self.simulated.is_none_or(|simulated| simulated == curve.simulated)
            && curve.spec_method.as_ref().is_none_or(|method| method == spec_method)
            && curve.disagg.is_none_or(|disagg| disagg == self.disagg)
            // Only agentic points are planned with offloading.
            && curve.kv_offload != Some(true)
    }
}

/// The points of one curve that a sweep of that curve leaves out.
#[derive(Debug, Clone, PartialEq)]
pub struct Omission {
    curve: Curve,
    /// How many, by concurrency.
    points: BTreeMap<u32, usize>,
}

impl fmt::Display for Omission {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let count: usize = self.points.values().sum();
        let levels: Vec<String> = self.points.keys().map(u32::to_string).collect();
        let plural = if count == 1 { "" } else { "s" };
        write!(out, "{count} published point{plural} of {}, at conc {}", self.curve, levels.join(", "))
    }
}

/// Goes by the number of deployments at each concurrency, so one that gives way to another is not named.
pub fn omissions(latest: &[Point], intents: &[Intent]) -> Vec<Omission> {
    let mut published: BTreeMap<Curve, BTreeMap<u32, BTreeSet<_>>> = BTreeMap::new();
    for point in latest {
        published.entry(point.curve()).or_default().entry(point.concurrency).or_default().insert(&point.deployment);
    }
    let omission = |(curve, levels): (Curve, BTreeMap<u32, BTreeSet<_>>)| {
        let planned: Vec<u32> = intents.iter().filter(|each| each.is_on(&curve)).map(|each| each.concurrency).collect();
        let left_out = |(level, deployments): (u32, BTreeSet<_>)| {
            (level, deployments.len().saturating_sub(planned.iter().filter(|&&other| other == level).count()))
        };
        let points: BTreeMap<u32, usize> = levels.into_iter().map(left_out).filter(|&(_, count)| count > 0).collect();
        (!planned.is_empty() && !points.is_empty()).then_some(Omission { curve, points })
    };
    published.into_iter().filter_map(omission).collect()
}
