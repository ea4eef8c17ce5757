//! Splits a list of interleaved requests into a main chain and worker chains, by which prompts extend which.

use std::collections::BTreeSet;

use super::options::Detection;
use crate::weka::{EPSILON, Request};

/// A first request with an output up to this long is a title or quota check even when it shares blocks.
const PREAMBLE_MAX_OUTPUT: u32 = 64;

/// Requests by their position in the list, in the order in which they are replayed.
#[derive(Default)]
pub(super) struct Chain {
    pub requests: Vec<usize>,
    /// The request of another chain that this one shares most with.
    pub fork: Option<usize>,
    /// Blocks in common with the fork point.
    depth: u32,
    /// The last request that has hash ids.
    tail: Option<usize>,
}

pub(super) struct Chains {
    /// An opening request that stands apart from the conversation. It is not part of `main`.
    pub preamble: Option<usize>,
    pub main: Vec<usize>,
    /// In the time order of their first requests.
    pub workers: Vec<Chain>,
}

pub(super) fn sort_by_time(positions: &mut [usize], requests: &[&Request]) {
    positions.sort_by(|&a, &b| requests[a].start.total_cmp(&requests[b].start).then(a.cmp(&b)));
}

/// Gives `None` when more than `max_chains` are open before the seams are closed.
pub(super) fn detect(requests: &[&Request], settings: &Detection, max_chains: usize) -> Option<Chains> {
    let mut order: Vec<usize> = (0..requests.len()).collect();
    sort_by_time(&mut order, requests);
    let preamble = is_preamble(&order, requests).then(|| order.remove(0));
    let mut chains = extend_greedily(&order, requests, max_chains)?;
    close_seams(&mut chains, requests, settings);
    let main = chains.remove(0).requests;
    // Chains were created in time order, and merging leaves a chain's first request in place.
    chains.retain(|chain| !chain.requests.is_empty());
    Some(Chains { preamble, main, workers: chains })
}

fn is_preamble(order: &[usize], requests: &[&Request]) -> bool {
    let [first, others @ ..] = order else { return false };
    let first = requests[*first];
    let others = || others.iter().map(|&other| &requests[other].ids);
    if first.ids.is_empty() || others().len() == 0 || others().any(|ids| ids.first() == first.ids.first()) {
        return false;
    }
    first.output_tokens <= PREAMBLE_MAX_OUTPUT || {
        let own: BTreeSet<u64> = first.ids.iter().collect();
        let mut runs = others().flat_map(|ids| ids.runs());
        !runs.any(|run| own.range(run.first..run.first + u64::from(run.len)).next().is_some())
    }
}

/// Whether one agent could have sent `next` after `earlier`.
fn can_follow(earlier: &Request, next: &Request) -> bool {
    earlier.model == next.model && earlier.end() <= next.start + EPSILON
}

fn extend_greedily(order: &[usize], requests: &[&Request], max_chains: usize) -> Option<Vec<Chain>> {
    let mut chains = vec![Chain::default()];
    for &position in order {
        let request = requests[position];
        let mut extended: Option<(u32, usize)> = None;
        let mut nearest: Option<((u32, u32), usize)> = None;
        for (number, chain) in chains.iter().enumerate() {
            let Some(tail) = chain.tail else { continue };
            let (len, common) = (requests[tail].ids.len(), requests[tail].ids.common_prefix(&request.ids));
            if common == len && can_follow(requests[tail], request) && extended.is_none_or(|(best, _)| len > best) {
                extended = Some((len, number));
            }
            if nearest.is_none_or(|(best, _)| (common, len) > best) {
                nearest = Some(((common, len), tail));
            }
        }
        let number = match (extended, nearest) {
            (Some((_, number)), _) => number,
            (None, Some(((depth, _), tail))) if !request.ids.is_empty() => {
                chains.push(Chain { fork: (depth > 0).then_some(tail), depth, ..Chain::default() });
                chains.len() - 1
            }
            (None, _) => 0,
        };
        if chains.len() > max_chains {
            return None;
        }
        chains[number].requests.push(position);
        if !request.ids.is_empty() {
            chains[number].tail = Some(position);
        }
    }
    Some(chains)
}

/// Rejoins a chain to its continuation after a compaction or an edit. A chain that is merged is left empty.
fn close_seams(chains: &mut [Chain], requests: &[&Request], settings: &Detection) {
    let mut queue: BTreeSet<usize> = chains.iter().filter_map(|chain| chain.fork).collect();
    while let Some(point) = queue.pop_first() {
        let Some(holder) = chains.iter().position(|chain| chain.tail == Some(point)) else { continue };
        let tail = requests[point];
        let first_of = |chain: &Chain| requests[chain.requests[0]];
        let continuation = (chains.iter().enumerate())
            .filter(|&(number, chain)| number != holder && chain.fork == Some(point))
            .filter(|(_, chain)| {
                let is_distant = first_of(chain).start - tail.end() > settings.seam_max_gap_seconds
                    && f64::from(chain.depth) / f64::from(tail.ids.len()) < settings.seam_min_overlap_ratio;
                can_follow(tail, first_of(chain)) && !is_distant
            })
            .min_by(|(_, a), (_, b)| b.depth.cmp(&a.depth).then(first_of(a).start.total_cmp(&first_of(b).start)));
        let Some((number, _)) = continuation else { continue };

        let merged = std::mem::take(&mut chains[number]);
        let Some(new_tail) = merged.tail else { continue };
        chains[holder].requests.extend(merged.requests);
        chains[holder].tail = Some(new_tail);
        for chain in chains.iter_mut().filter(|chain| chain.fork == Some(point)) {
            let depth = requests[new_tail].ids.common_prefix(&first_of(chain).ids);
            if depth > 0 {
                (chain.fork, chain.depth) = (Some(new_tail), depth);
                queue.insert(new_tail);
            }
        }
    }
}
