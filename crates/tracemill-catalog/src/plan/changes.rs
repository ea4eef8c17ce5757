//! Plans what the new entries of the changelog ask for.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;

use serde_json::{Value, json};

use super::evals::{self, Evals};
use super::expand::{self, Filter};
use super::json::Object;
use super::point::Point;
use super::row::{Style, row};
use super::{append_only, fingerprint, json, matrix};
use crate::catalog::Catalog;
use crate::changelog::{self, LogEntry};
use crate::fault::{Error, Fault};
use crate::layout::Layout;
use crate::master::{Entry, ScenarioType};
use crate::pattern::Pattern;
use crate::source::Source;
use crate::topology::Topology;
use crate::words::suggest;

#[derive(Clone, Copy)]
pub struct ChangeOptions {
    /// Keeps only the lowest concurrency of each curve.
    pub trim: bool,
    /// Adds an eval at every point that can have one.
    pub all_evals: bool,
    pub evals_only: bool,
    pub chunk_size: NonZeroUsize,
}

impl Default for ChangeOptions {
    fn default() -> Self {
        Self { trim: false, all_evals: false, evals_only: false, chunk_size: NonZeroUsize::MIN }
    }
}

pub struct ChangePlan {
    /// Throughput points, and then evals.
    pub points: Vec<Point>,
    pub warnings: Vec<Fault>,
    layout: Layout,
    metadata: Value,
}

impl ChangePlan {
    /// InferenceX's `changelog_metadata`: the two revisions and the new entries.
    pub fn metadata(&self) -> &Value {
        &self.metadata
    }

    /// The object that InferenceX's changelog planner prints.
    pub fn to_json(&self) -> String {
        let mut plan = json!({
            "single_node": {}, "multi_node": {},
            "evals": [], "agentic_evals": [], "multinode_evals": [], "multinode_agentic_evals": [],
            "changelog_metadata": self.metadata,
        });
        for point in &self.points {
            let (workload, multinode) = (&point.setup.workload, point.setup.topology.is_multinode());
            let bucket = match (point.is_throughput(), multinode, workload.scenario_type()) {
                (true, false, _) => &mut plan["single_node"][workload.name()],
                (true, true, _) => &mut plan["multi_node"][workload.name()],
                (false, false, ScenarioType::Fixed) => &mut plan["evals"],
                (false, false, ScenarioType::Agentic) => &mut plan["agentic_evals"],
                (false, true, ScenarioType::Fixed) => &mut plan["multinode_evals"],
                (false, true, ScenarioType::Agentic) => &mut plan["multinode_agentic_evals"],
            };
            let row = row(point, Style { layout: self.layout, evals_were_chosen: false, with_defaults: true });
            match bucket {
                Value::Array(rows) => rows.push(json!(row)),
                _ => *bucket = json!([row]),
            }
        }
        json::ascii(&plan)
    }
}

impl Catalog {
    /// The changelog is compared between two revisions, or with the working tree. Configs come from the working tree.
    pub fn plan_changes(
        &self,
        base_ref: &str,
        head_ref: Option<&str>,
        options: ChangeOptions,
    ) -> Result<ChangePlan, Error> {
        let (git, path) = (self.tree.git(), self.changelog_path());
        let base = git.commit(base_ref)?;
        let at = |commit: &str| Ok::<_, Error>(git.file(commit, &path)?.map(|bytes| Source::decode(&path, &bytes)));
        let head_log = match head_ref {
            Some(head_ref) => at(&git.commit(head_ref)?)?,
            None => self.tree.source(&path),
        };
        let head_name = head_ref.unwrap_or("working tree");
        let head_log = head_log.ok_or_else(|| {
            Error::Refused(format!("there is no {path} in {head_name}; `tracemill changelog add` starts one"))
        })?;
        let added = changelog::added(&at(&base)?.unwrap_or_else(|| Source::new(&path, "")), &head_log, self.layout)?;
        if added.entries.is_empty() {
            return Err(Error::Refused(format!(
                "{path} has no new entry from {base_ref} to {head_name}, so there is nothing to plan; \
                 `tracemill changelog add` writes one"
            )));
        }
        self.require_valid()?;
        let entries: Vec<&LogEntry> = added.entries.iter().collect();
        let base_catalog = entries.iter().any(|entry| entry.append_only).then(|| self.at_commit(&base)).transpose()?;
        let (points, mut warnings) = plan_entries(self, base_catalog.as_ref().unwrap_or(self), &entries, options)?;
        warnings.extend(added.defects.into_iter().map(|defect| defect.fault));
        let entries: Vec<Object> = added.entries.iter().map(describe).collect();
        let metadata = json!({"base_ref": base_ref, "head_ref": head_name, "entries": entries});
        Ok(ChangePlan { points, warnings, layout: self.layout, metadata })
    }
}

fn describe(entry: &LogEntry) -> Object<'_> {
    let mut object = Object::default();
    object.set("config-keys", entry.keys.iter().map(|key| key.text.as_str()).collect::<Vec<_>>());
    object
        .set("description", entry.description.iter().map(String::as_str).collect::<Vec<_>>())
        .set("pr-link", entry.link.text.as_str());
    object.set("evals-only", entry.evals_only).set("all-evals", entry.all_evals).set("append-only", entry.append_only);
    object.set_flag("no-evals", entry.no_evals, false).set_flag("retired", entry.retired, false);
    object.set_some("eval-min-prefill-ep", entry.eval_min_prefill_ep);
    let scenario_types =
        entry.scenario_types.as_ref().map(|kinds| kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>());
    object.set_some("scenario-type", scenario_types);
    object
}

/// The points that changelog entries ask for, and warnings about them. Only an append-only sweep reads `base`.
pub(crate) fn plan_entries(
    catalog: &Catalog,
    base: &Catalog,
    log_entries: &[&LogEntry],
    options: ChangeOptions,
) -> Result<(Vec<Point>, Vec<Fault>), Error> {
    let mut requests = resolve(catalog, log_entries)?;
    if let Some(entry) = log_entries.iter().find(|entry| entry.append_only) {
        if options.all_evals || options.evals_only {
            let (message, fix) = ("an append-only sweep has no evals", "leave out `--all-evals` and `--evals-only`");
            return Err(Fault::new(&entry.place, message, fix).into());
        }
        append_only::check_scope(catalog, base, log_entries, &requests)?;
    }
    requests.sort_by_key(|(request, _)| !request.all_evals);
    let (mut throughput, mut eval_points) = (Vec::new(), Vec::new());
    let (mut with_throughput, mut with_evals) = (HashSet::new(), HashSet::new());
    for (request, entries) in &requests {
        let filter = |scenario_types| Filter { scenario_types, chunk_size: options.chunk_size, ..Filter::default() };
        if !(request.evals_only || request.all_evals || options.evals_only) {
            for (kinds, group) in unplanned(request, entries, &mut with_throughput) {
                let filter = filter(kinds);
                let points = fingerprint::throughput_points(catalog, &group, &filter)?;
                throughput.extend(if request.append_only {
                    append_only::delta(base, request, &group, &filter, points)?
                } else {
                    points
                });
            }
        }
        if !(request.append_only || request.no_evals) {
            let mode = if request.all_evals || options.all_evals { Evals::All } else { Evals::Only };
            for (kinds, group) in unplanned(request, entries, &mut with_evals) {
                let points =
                    evals::select(expand::points(catalog, &group, &filter(kinds), true)?, mode, catalog.layout);
                eval_points
                    .extend(points.into_iter().filter(|point| has_prefill_ep(point, request.eval_min_prefill_ep)));
            }
        }
    }
    let mut warnings =
        matrix::warnings(catalog, &requests.into_iter().flat_map(|(_, entries)| entries).collect::<Vec<_>>());
    if options.trim {
        throughput = trim(throughput, catalog.layout);
        warnings.extend(untrimmed(&throughput));
    }
    Ok(([throughput, eval_points].concat(), warnings))
}

/// Each changelog entry with the master entries that it names. One that logs a removal asks for nothing.
fn resolve<'a>(
    catalog: &'a Catalog,
    log_entries: &[&'a LogEntry],
) -> Result<Vec<(&'a LogEntry, Vec<&'a Entry>)>, Error> {
    let (mut requests, mut faults) = (Vec::new(), Vec::new());
    for request in log_entries.iter().filter(|request| !request.retired) {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        for key in &request.keys {
            let pattern = Pattern::stars(&key.text);
            let mut matches = catalog.entries.iter().filter(|entry| pattern.matches(&entry.key)).peekable();
            if matches.peek().is_none() {
                let fix = suggest(&key.text, catalog.keys(), "correct the key.")
                    + " A removal is logged with `retired: true`";
                faults.push(Fault::new(&key.place, format!("no active config key matches `{}`", key.text), fix));
            }
            entries.extend(matches.filter(|entry| seen.insert(&entry.key)));
        }
        requests.push((*request, entries));
    }
    Error::unless_empty(faults).map(|()| requests)
}

/// Groups entries by the scenario types that they still need, and counts those as planned.
fn unplanned<'a>(
    request: &LogEntry,
    entries: &[&'a Entry],
    planned: &mut HashSet<(&'a str, ScenarioType)>,
) -> Vec<(Vec<ScenarioType>, Vec<&'a Entry>)> {
    let mut groups: Vec<(Vec<ScenarioType>, Vec<&Entry>)> = Vec::new();
    for entry in entries {
        let is_needed = |kind: &ScenarioType| request.selects(*kind) && planned.insert((&entry.key, *kind));
        let kinds: Vec<ScenarioType> = ScenarioType::ALL.into_iter().filter(is_needed).collect();
        match groups.iter_mut().find(|(group_kinds, _)| *group_kinds == kinds) {
            Some((_, group)) => group.push(entry),
            None if kinds.is_empty() => {}
            None => groups.push((kinds, vec![entry])),
        }
    }
    groups
}

fn has_prefill_ep(point: &Point, least: Option<u32>) -> bool {
    match &point.setup.topology {
        Topology::MultiNode { prefill, .. } => least.is_none_or(|least| prefill.parallelism.ep >= least),
        Topology::SingleNode(_) => true,
    }
}

fn trim(points: Vec<Point>, layout: Layout) -> Vec<Point> {
    let competes = |point: &Point| layout == Layout::Later || !point.setup.topology.is_multinode();
    let mut lowest = HashMap::new();
    for (index, point) in points.iter().enumerate() {
        let best = lowest.entry(&point.setup).or_insert((point.lowest(), index));
        *best = (point.lowest(), index).min(*best);
    }
    let kept: HashSet<usize> = lowest.into_values().map(|(_, index)| index).collect();
    let points = points.into_iter().enumerate().filter(|(index, point)| !competes(point) || kept.contains(index));
    points.map(|(_, point)| Point { concurrencies: vec![point.lowest()], ..point }).collect()
}

/// In the root layout each multi-node agentic concurrency is a row of its own, which trimming keeps.
fn untrimmed(points: &[Point]) -> Option<Fault> {
    let mut seen = HashSet::new();
    let repeat = points.iter().find(|point| point.setup.workload.lengths().is_none() && !seen.insert(&point.setup))?;
    let message = format!("{}: trimming keeps every chunk of a multi-node agentic item", repeat.key);
    Some(Fault::new(&repeat.item.place, message, "to keep only its lowest concurrency, raise `--chunk-size`"))
}
