//! Append-only sweeps run just the points that a change adds to a published curve.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use super::expand::Filter;
use super::fingerprint::throughput_points;
use super::point::{Point, Setup, Workload};
use crate::catalog::Catalog;
use crate::changelog::LogEntry;
use crate::fault::{Error, Fault};
use crate::master::{Entry, ScenarioType};
use crate::source::Place;
use crate::topology::Topology;
use crate::words::{join, quoted};

const FIX: &str = "undo that, or drop `append-only` and sweep the whole curve";

fn fault(place: &Place, key: &str, what: &str) -> Fault {
    Fault::new(place, format!("{key}: an append-only change {what}"), FIX)
}

/// Nothing but the selected scenarios may differ from the base.
pub(super) fn check_scope(
    head: &Catalog,
    base: &Catalog,
    log_entries: &[&LogEntry],
    requests: &[(&LogEntry, Vec<&Entry>)],
) -> Result<(), Error> {
    let mut faults: Vec<Fault> = (log_entries.iter().filter(|entry| !entry.append_only))
        .map(|entry| {
            Fault::new(
                &entry.place,
                "only some of the new entries are `append-only`",
                "make them all so, or split the change",
            )
        })
        .collect();
    let mut selected: HashMap<&str, HashSet<ScenarioType>> = HashMap::new();
    for (request, entry) in
        requests.iter().flat_map(|(request, entries)| entries.iter().map(move |entry| (request, entry)))
    {
        selected
            .entry(&entry.key)
            .or_default()
            .extend(ScenarioType::ALL.into_iter().filter(|&kind| request.selects(kind)));
    }
    for entry in &head.entries {
        let what = match (base.entry(&entry.key), selected.get(&*entry.key)) {
            (None, _) => Some("adds this key".to_owned()),
            (Some(old), None) => (old.node != entry.node).then(|| "edits this key without naming it".to_owned()),
            (Some(old), Some(kinds)) => edit_out_of_scope(old, entry, kinds),
        };
        faults.extend(what.map(|what| fault(&entry.place, &entry.key, &what)));
    }
    if let Some(first) = log_entries.first() {
        let removed = base.keys().filter(|key| head.entry(key).is_none());
        faults.extend(removed.map(|key| fault(&first.place, key, "removes this key")));
    }
    Error::unless_empty(faults)
}

fn edit_out_of_scope(old: &Entry, new: &Entry, selected: &HashSet<ScenarioType>) -> Option<String> {
    if !old.is_whole {
        return Some("extends an entry that is invalid in the base".to_owned());
    }
    if old.scenario_types() != new.scenario_types() {
        return Some("adds or removes a scenario type".to_owned());
    }
    let other = new.scenario_types().into_iter().find(|kind| !selected.contains(kind))?;
    let is_same = old.scenario_node(other) == new.scenario_node(other) && old.own_fields() == new.own_fields();
    (!is_same).then(|| format!("affects `{other}`, which it does not select"))
}

/// Of the head's points, those that the base lacks.
pub(super) fn delta(
    base: &Catalog,
    request: &LogEntry,
    entries: &[&Entry],
    filter: &Filter,
    head: Vec<Point>,
) -> Result<Vec<Point>, Error> {
    let old_entries: Vec<&Entry> = entries.iter().filter_map(|entry| base.entry(&entry.key)).collect();
    let old = throughput_points(base, &old_entries, filter)?;
    let keys = join(entries.iter().map(|entry| &entry.key), ", ");
    if old.is_empty() {
        return Err(fault(&request.place, &keys, "has no curve in the base to extend").into());
    }
    let measurements = |points: &[Point]| -> HashSet<(Option<String>, u32)> {
        points
            .iter()
            .flat_map(|point| point.concurrencies.iter().map(|&value| (point.fingerprint.clone(), value)))
            .collect()
    };
    let (mut seen, kept) = (measurements(&old), measurements(&head));
    let mut faults = Vec::new();
    for entry in entries {
        let of_entry = old.iter().filter(|point| point.key == entry.key);
        let lost = of_entry.flat_map(|point| {
            let lost = point.concurrencies.iter().filter(|&&value| !kept.contains(&(point.fingerprint.clone(), value)));
            lost.map(|value| format!("{} at {value}", point.setup.topology))
        });
        let lost: Vec<String> = lost.collect();
        faults.extend((!lost.is_empty()).then(|| {
            fault(&entry.place, &entry.key, &format!("alters or removes published points: {}", lost.join(", ")))
        }));
    }
    Error::unless_empty(faults)?;

    let mut added = Vec::new();
    for mut point in head {
        point.concurrencies.retain(|&value| seen.insert((point.fingerprint.clone(), value)));
        added.extend((!point.concurrencies.is_empty()).then_some(point));
    }
    if added.is_empty() {
        return Err(Fault::new(
            &request.place,
            format!("{keys}: an append-only change adds no point"),
            "add one, or drop `append-only`",
        )
        .into());
    }
    let mut reported = HashSet::new();
    Error::unless_empty(
        added.iter().filter(|point| reported.insert(&point.setup)).filter_map(|point| outside_series(point, &old)),
    )?;
    Ok(added)
}

fn outside_series(point: &Point, old: &[Point]) -> Option<Fault> {
    let same_series = old.iter().filter(|old| series(&old.setup) == series(&point.setup));
    let images: std::collections::BTreeSet<&str> = same_series.map(|old| &*old.setup.identity.image).collect();
    let what = match images.len() {
        0 => "starts a new series".to_owned(),
        1 if images.contains(&*point.setup.identity.image) => return None,
        _ => format!("runs `{}` in a series that has {}", point.setup.identity.image, quoted(images)),
    };
    Some(fault(&point.item.place, &point.key, &what))
}

/// What the dashboard draws as one line.
fn series(setup: &Setup) -> impl Eq + Hash {
    let hardware = match &setup.topology {
        Topology::MultiNode { prefill, decode } => (prefill.hardware.as_ref(), decode.hardware.as_ref()),
        Topology::SingleNode(_) => (None, None),
    };
    let (offloads, fixed) = match &setup.workload {
        Workload::Agentic { offload, .. } => (offload.is_some(), None),
        Workload::Fixed { lengths, .. } => (false, Some((lengths, setup.spec_decoding))),
    };
    (
        [
            &setup.identity.model,
            &setup.identity.model_prefix,
            &setup.identity.precision,
            &setup.identity.framework,
            &setup.identity.runner,
        ],
        setup.disagg,
        hardware,
        offloads,
        fixed,
    )
}
