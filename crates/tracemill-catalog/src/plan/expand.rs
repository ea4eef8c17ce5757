//! From one entry to its points.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::point::{Point, Setup, Workload};
use super::resources;
use crate::catalog::Catalog;
use crate::fault::{Error, Fault};
use crate::master::{Concurrency, Entry, Identity, Item, Lengths, Load, Scenario, ScenarioType, SpecDecoding};
use crate::recipe;
use crate::topology::{Pool, Topology};
use crate::words::join;

const AGENTIC_DURATION_S: u32 = 3600;

/// Narrows the points of the selected entries. An empty list keeps everything.
#[derive(Clone)]
pub struct Filter {
    pub scenario_types: Vec<ScenarioType>,
    /// Agentic points stay whatever this is.
    pub lengths: Vec<Lengths>,
    /// Plans each node whose name contains this, in place of the label.
    pub node: Option<String>,
    pub concurrencies: Vec<u32>,
    pub min_concurrency: Option<i64>,
    pub max_concurrency: Option<i64>,
    /// Skips larger single-node fixed-length items.
    pub max_tp: Option<i64>,
    /// Lowers `ep` in single-node fixed-length items.
    pub max_ep: Option<i64>,
    /// The multiplier of concurrency ranges.
    pub step: u32,
    /// How many concurrencies of a multi-node agentic item share a server.
    pub chunk_size: NonZeroUsize,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            scenario_types: Vec::new(),
            lengths: Vec::new(),
            node: None,
            concurrencies: Vec::new(),
            min_concurrency: None,
            max_concurrency: None,
            max_tp: None,
            max_ep: None,
            step: Concurrency::STEP,
            chunk_size: NonZeroUsize::MIN,
        }
    }
}

pub(super) fn allows<T: PartialEq<U>, U>(wanted: &[T], value: &U) -> bool {
    wanted.is_empty() || wanted.iter().any(|wanted| wanted == value)
}

/// The points of entries, in order. `by_key` tells that the user named them, which changes what a node filter keeps.
pub(super) fn points(
    catalog: &Catalog,
    entries: &[&Entry],
    filter: &Filter,
    by_key: bool,
) -> Result<Vec<Point>, Error> {
    let (mut points, mut faults) = (Vec::new(), Vec::new());
    for entry in entries {
        let runners = runners(catalog, entry, filter.node.as_deref(), by_key);
        let is_wanted = |scenario: &Scenario| {
            allows(&filter.scenario_types, &scenario.kind())
                && scenario.lengths().is_none_or(|l| allows(&filter.lengths, &l))
        };
        for (scenario, item) in entry.items().filter(|(scenario, _)| is_wanted(scenario) && !runners.is_empty()) {
            match setup(catalog, entry, scenario, item) {
                Ok(setup) => add_points(&mut points, entry, item, setup, &runners, filter),
                Err(fault) => faults.push(fault),
            }
        }
    }
    Error::unless_empty(faults).map(|()| points)
}

fn runners(catalog: &Catalog, entry: &Entry, node_filter: Option<&str>, by_key: bool) -> Vec<Arc<str>> {
    let Some(part) = node_filter.filter(|part| !part.is_empty()) else {
        return vec![Arc::clone(&entry.identity.runner)];
    };
    let nodes =
        catalog.runners.label(&entry.identity.runner).into_iter().flat_map(|label| &label.nodes).map(|(node, _)| node);
    let mut seen = HashSet::new();
    let names = by_key.then_some(&entry.identity.runner).into_iter().chain(nodes);
    names.filter(|name| name.contains(part) && (!by_key || seen.insert(*name))).cloned().collect()
}

fn setup(catalog: &Catalog, entry: &Entry, scenario: &Scenario, item: &Item) -> Result<Setup, Fault> {
    for reference in item.srt_recipe.iter().chain(&item.eval_srt_recipe) {
        recipe::load(catalog, entry, reference)?;
    }
    let workload = match scenario.load {
        Load::Fixed { lengths, require_power } => Workload::Fixed { lengths, require_power },
        Load::Agentic { dram_utilization } => Workload::Agentic {
            duration_s: AGENTIC_DURATION_S,
            offload: item.offload.clone(),
            dram_gb: resources::dram_gb(catalog, entry, item, dram_utilization)?,
        },
    };
    Ok(Setup {
        identity: entry.identity.clone(),
        spec_decoding: item.spec_decoding,
        disagg: entry.disagg,
        router: item.router.clone(),
        kv_transfer: item.kv_transfer.clone(),
        topology: item.topology.clone(),
        workload,
        srt_recipe: item.srt_recipe.as_ref().map(|reference| reference.text.clone()),
        eval_srt_recipe: item.eval_srt_recipe.as_ref().map(|reference| reference.text.clone()),
        node_count: resources::node_count(catalog, entry, item)?,
        power: item.power,
    })
}

fn add_points(
    points: &mut Vec<Point>,
    entry: &Entry,
    item: &Arc<Item>,
    mut setup: Setup,
    runners: &[Arc<str>],
    filter: &Filter,
) {
    let is_fixed = setup.workload.lengths().is_some();
    if let (true, Topology::SingleNode(server)) = (is_fixed, &mut setup.topology) {
        if filter.max_tp.is_some_and(|max| max <= 0 || i64::from(server.tp) > max)
            || filter.max_ep.is_some_and(|max| max <= 0)
        {
            return;
        }
        server.ep = filter.max_ep.map_or(server.ep, |max| server.ep.min(clamped(max)));
    }
    let mut values = if is_fixed { fixed_concurrencies(item, filter) } else { agentic_concurrencies(item, filter) };
    values.retain(|value| allows(&filter.concurrencies, value));
    let on_runner = |runner: &Arc<str>| {
        let identity = Identity { runner: Arc::clone(runner), ..setup.identity.clone() };
        Arc::new(Setup { identity, ..setup.clone() })
    };
    let setups: Vec<Arc<Setup>> = runners.iter().map(on_runner).collect();
    let point = |setup: &Arc<Setup>, concurrencies: &[u32]| Point {
        key: Arc::clone(&entry.key),
        name: name(setup, concurrencies),
        setup: Arc::clone(setup),
        concurrencies: concurrencies.to_vec(),
        eval: None,
        fingerprint: None,
        item: Arc::clone(item),
    };
    if item.topology.is_multinode() {
        let chunk_size = if is_fixed { usize::MAX } else { filter.chunk_size.get() };
        points.extend(setups.iter().flat_map(|setup| values.chunks(chunk_size).map(move |chunk| point(setup, chunk))));
    } else {
        points.extend(values.chunks(1).flat_map(|value| setups.iter().map(move |setup| point(setup, value))));
    }
}

fn clamped(limit: i64) -> u32 {
    limit.clamp(0, u32::MAX.into()) as u32
}

fn bounds(filter: &Filter) -> (u32, u32) {
    (filter.min_concurrency.map_or(1, clamped), filter.max_concurrency.map_or(u32::MAX, clamped))
}

fn agentic_concurrencies(item: &Item, filter: &Filter) -> Vec<u32> {
    let (min, max) = bounds(filter);
    item.concurrency.values(filter.step).into_iter().filter(|value| (min..=max).contains(value)).collect()
}

/// Unlike an agentic item, one that lies wholly above the maximum still runs, at the maximum.
fn fixed_concurrencies(item: &Item, filter: &Filter) -> Vec<u32> {
    let (min, max) = bounds(filter);
    let mut values = item.concurrency.values(filter.step);
    values.retain(|&value| value >= min);
    if min == 0 || max == 0 || values.is_empty() {
        return Vec::new();
    }
    if let (&Concurrency::Range { start, end }, false) = (&item.concurrency, item.topology.is_multinode()) {
        return Concurrency::Range { start: start.max(min).min(max), end: end.min(max) }.values(filter.step);
    }
    values.retain(|&value| value <= max);
    if values.is_empty() { vec![max] } else { values }
}

fn name(setup: &Setup, concurrencies: &[u32]) -> String {
    let prefix = &setup.identity.model_prefix;
    let offload = match &setup.workload {
        Workload::Fixed { lengths, .. } => return format!("{prefix}_{lengths}"),
        Workload::Agentic { offload, .. } => offload.as_ref().map(|backend| format!("_kvdram-{}", backend.name)),
    };
    let concurrencies = join(concurrencies, "x");
    match &setup.topology {
        Topology::SingleNode(server) => {
            let spec =
                (setup.spec_decoding != SpecDecoding::None).then(|| format!("_spec-{}", setup.spec_decoding.name()));
            let (offload, spec) = (offload.as_deref().unwrap_or("_kvnone"), spec.unwrap_or_default());
            format!("{prefix}_tp{}_conc{concurrencies}{offload}{spec}", server.tp)
        }
        Topology::MultiNode { prefill, decode } => {
            format!(
                "{prefix}_p{}_d{}_conc{concurrencies}{}",
                pool_name(prefill),
                pool_name(decode),
                offload.unwrap_or_default()
            )
        }
    }
}

fn pool_name(Pool { workers, parallelism, .. }: &Pool) -> String {
    let parts = [
        Some(format!("{workers}x{}", parallelism.tp)),
        (parallelism.ep != 1).then(|| format!("ep{}", parallelism.ep)),
        parallelism.dp_attention.then(|| "dpa".to_owned()),
        parallelism.dwdp.filter(|&dwdp| dwdp > 1).map(|dwdp| format!("dwdp{dwdp}")),
    ];
    parts.into_iter().flatten().collect()
}
