//! Which points get an accuracy check.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use super::point::{Eval, EvalConcurrency, Point, Setup, Suite};
use crate::layout::Layout;
use crate::master::Lengths;
use crate::topology::Topology;

/// Below this an eval takes too long.
const CONCURRENCY_MIN: u32 = 16;
const LM_EVAL: Suite = Suite { framework: "lm-eval", name: "" };
/// In the later layout, these models also run their maker's suite at every agentic point.
const VENDOR_SUITES: [(&str, Suite); 2] = [
    ("kimik3", Suite { framework: "kimi-vendor", name: "kimi_tool_call_schema_full" }),
    ("minimaxm3", Suite { framework: "minimax-vendor", name: "minimax_m3_full" }),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Evals {
    /// Throughput alone.
    None,
    /// Throughput, with a few points marked for an eval.
    #[default]
    Some,
    /// Those few evals alone.
    Only,
    /// An eval at every point that can have one, and no throughput.
    All,
}

pub(super) fn select(points: Vec<Point>, evals: Evals, layout: Layout) -> Vec<Point> {
    let only = evals != Evals::Some;
    let picks = match evals {
        Evals::None => return points,
        Evals::All => return all(points, layout),
        Evals::Some | Evals::Only => picks(&points, only || layout == Layout::Later, layout),
    };
    let (mut selected, mut extra) = (Vec::new(), Vec::new());
    for (index, mut point) in points.into_iter().enumerate() {
        point.eval = picks.get(&index).map(|&at| Eval { suite: LM_EVAL, concurrency: EvalConcurrency::One(at), only });
        if let Some(vendor) = vendor_eval(&point, layout, only) {
            // One job runs one suite, so the usual eval becomes a job of its own.
            extra.extend(point.eval.map(|eval| Point { eval: Some(Eval { only: true, ..eval }), ..point.clone() }));
            point.eval = Some(vendor);
        }
        selected.extend((!only || point.eval.is_some()).then_some(point));
    }
    selected.extend(extra);
    selected
}

fn vendor_eval(point: &Point, layout: Layout, only: bool) -> Option<Eval> {
    let (_, suite) = VENDOR_SUITES.into_iter().find(|(prefix, _)| **prefix == *point.setup.identity.model_prefix)?;
    let applies = layout == Layout::Later && point.setup.workload.lengths().is_none();
    applies.then(|| Eval { suite, concurrency: EvalConcurrency::One(point.highest()), only })
}

fn can_have_eval(setup: &Setup) -> bool {
    setup.workload.lengths().is_none_or(|lengths| lengths == Lengths::LONG)
}

/// The indices of the chosen points, each with the concurrency of its eval.
fn picks(points: &[Point], with_agentic: bool, layout: Layout) -> HashMap<usize, u32> {
    let is_agentic = |point: &Point| point.setup.workload.lengths().is_none();
    let candidates = || {
        let indexed = points.iter().enumerate().filter(|(_, point)| can_have_eval(&point.setup));
        indexed.filter(|(_, point)| with_agentic || !is_agentic(point))
    };
    let single_node = || candidates().filter(|(_, point)| !point.setup.topology.is_multinode());
    let is_eligible = |(_, point): &(usize, &Point)| point.highest() >= CONCURRENCY_MIN;
    let first_highest = |group: Vec<(usize, u32)>| group.into_iter().rev().max_by_key(|&(_, concurrency)| concurrency);
    let mut picks = HashMap::new();

    let fixed = single_node().filter(|(_, point)| !is_agentic(point)).filter(is_eligible);
    for group in groups(fixed, |setup| (family(setup), variety(setup))) {
        let mut values: Vec<u32> = group.iter().map(|&(_, concurrency)| concurrency).collect();
        values.sort_unstable();
        values.dedup();
        let chosen = [values[values.len() / 2], values[values.len() - 1]];
        picks.extend(group.into_iter().filter(|(_, concurrency)| chosen.contains(concurrency)));
    }

    let agentic = single_node().filter(|(_, point)| is_agentic(point));
    let finer = |setup: &Setup| (layout == Layout::Later).then(|| (variety(setup), Arc::clone(&setup.identity.image)));
    picks.extend(groups(agentic, |setup| (family(setup), finer(setup))).filter_map(first_highest));

    let multinode = candidates().filter(|(_, point)| point.setup.topology.is_multinode()).filter(is_eligible);
    picks.extend(groups(multinode, |setup| setup).filter_map(first_highest));
    picks
}

fn family(setup: &Setup) -> [&str; 4] {
    [&setup.identity.model, &setup.identity.runner, &setup.identity.framework, &setup.identity.precision]
}

fn variety(setup: &Setup) -> impl Eq + Hash + use<> {
    (setup.spec_decoding, matches!(setup.topology, Topology::SingleNode(server) if server.dp_attention))
}

/// Each group holds its points' indices, in order, with their highest concurrencies.
fn groups<'a, K: Eq + Hash>(
    points: impl Iterator<Item = (usize, &'a Point)>,
    key: impl Fn(&'a Setup) -> K,
) -> impl Iterator<Item = Vec<(usize, u32)>> {
    let mut groups: HashMap<K, Vec<_>> = HashMap::new();
    points.for_each(|(index, point)| groups.entry(key(&point.setup)).or_default().push((index, point.highest())));
    groups.into_values()
}

/// Multi-node points of one setup merge, so that one server serves all of their evals.
fn all(points: Vec<Point>, layout: Layout) -> Vec<Point> {
    let mut selected: Vec<Point> = Vec::new();
    let mut first_of_setup: HashMap<Arc<Setup>, usize> = HashMap::new();
    for point in points.into_iter().filter(|point| can_have_eval(&point.setup)) {
        selected.extend(vendor_eval(&point, layout, true).map(|eval| Point { eval: Some(eval), ..point.clone() }));
        let index = match point.setup.topology.is_multinode() {
            true => *first_of_setup.entry(Arc::clone(&point.setup)).or_insert(selected.len()),
            false => selected.len(),
        };
        match selected.get_mut(index) {
            Some(first) => first.concurrencies.extend(point.concurrencies),
            None => selected.push(point),
        }
    }
    for point in selected.iter_mut().filter(|point| point.eval.is_none()) {
        point.concurrencies.sort_unstable();
        point.concurrencies.dedup();
        let each = point.setup.topology.is_multinode() && point.setup.workload.lengths().is_some();
        let concurrency = if each { EvalConcurrency::All } else { EvalConcurrency::One(point.highest()) };
        point.eval = Some(Eval { suite: LM_EVAL, concurrency, only: true });
    }
    selected
}
