//! Which points are wanted.

use jiff::civil::Date;

use crate::model::deployment::{Curve, Deployment, Workload};
use crate::model::eval::Scores;
use crate::model::names;
use crate::model::point::Measurement;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Query {
    pub scope: Scope,
    /// Runs, usually unofficial, whose points are laid over those of the scope.
    pub overlay: Vec<String>,
    pub filter: Filter,
}

impl From<Scope> for Query {
    fn from(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Scope {
    /// The latest points of every official curve.
    #[default]
    Latest,
    /// Those that were the latest at the end of a day.
    AsOf(Date),
    /// Those that were the latest once a run had been added.
    AsOfRun(String),
    /// The points of these runs, official or not: of the attempt that a URL names, or else of the last.
    Runs(Vec<String>),
    /// Every point that is not purged, of any run and attempt.
    All,
    Purged,
}

/// An empty list allows anything. Names may be spelled in any way that an ingest accepts.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    pub models: Vec<String>,
    pub workloads: Vec<Workload>,
    pub hardware: Vec<String>,
    pub frameworks: Vec<String>,
    pub precisions: Vec<String>,
    pub spec_methods: Vec<String>,
    pub concurrencies: Vec<u32>,
    pub disagg: Option<bool>,
    pub simulated: Option<bool>,
    /// Leaves out the points that are known to be invalid or client-bound.
    pub only_sound: bool,
}

impl Filter {
    pub(crate) fn allows_curve(&self, curve: &Curve) -> bool {
        self.allows_names(&curve.model, &curve.hardware, &curve.framework, &curve.precision)
            && allows(&self.workloads, &curve.workload)
            && self.simulated.is_none_or(|simulated| simulated == curve.simulated)
    }

    /// The point must be on an allowed curve.
    pub(crate) fn allows_point(&self, point: &Measurement) -> bool {
        let is_unsound = point.quality.valid == Some(false) || point.quality.client_bound == Some(true);
        self.allows_variant(&point.deployment)
            && allows(&self.concurrencies, &point.concurrency)
            && !(self.only_sound && is_unsound)
    }

    /// Upstream's API does not say the workload of an eval, which then fits any.
    pub(crate) fn allows_load(&self, eval: &Scores) -> bool {
        eval.workload.is_none_or(|workload| allows(&self.workloads, &workload))
            && eval.concurrency.map_or(self.concurrencies.is_empty(), |level| allows(&self.concurrencies, &level))
    }

    pub(crate) fn allows_deployment(&self, deployment: &Deployment) -> bool {
        self.allows_names(&deployment.model, &deployment.hardware, &deployment.framework, &deployment.precision)
            && self.allows_variant(deployment)
    }

    fn allows_names(&self, model: &str, hardware: &str, framework: &str, precision: &str) -> bool {
        allows_name(&self.models, model, names::model)
            && allows_name(&self.hardware, hardware, names::hardware)
            && allows_name(&self.frameworks, framework, names::framework)
            && allows_name(&self.precisions, precision, names::precision)
    }

    fn allows_variant(&self, deployment: &Deployment) -> bool {
        allows_name(&self.spec_methods, &deployment.spec_method, names::spec_method)
            && self.disagg.is_none_or(|disagg| disagg == deployment.disagg)
    }
}

fn allows<T: PartialEq>(wanted: &[T], value: &T) -> bool {
    wanted.is_empty() || wanted.contains(value)
}

fn allows_name(wanted: &[String], name: &str, spell: fn(&str) -> String) -> bool {
    wanted.is_empty() || wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(name) || spell(wanted) == name)
}
