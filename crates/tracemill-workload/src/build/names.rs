//! Names each worker by what it looks like: a one-off helper, a member of a parallel group, or an agent.

use std::collections::HashMap;

use super::chains::{Chain, Chains};
use super::options::Detection;
use crate::weka::Request;

/// The ending of each worker's stream id.
pub(super) fn suffixes(chains: &Chains, requests: &[&Request], settings: &Detection) -> Vec<String> {
    let main = || chains.main.iter().map(|&position| requests[position]);
    let main_model = main().next().map(|request| &request.model);
    let main_peak = main().map(|request| request.input_tokens).max().unwrap_or(0);
    let small = settings.aux_isl_floor.max((settings.aux_isl_ratio * f64::from(main_peak)) as u32);
    let memberships = group_memberships(&chains.workers, requests, settings.worker_group_min);

    let suffix = |(number, worker): (usize, &Chain)| {
        let first = requests[worker.requests[0]];
        let is_sidecar = worker.requests.len() <= settings.aux_max_requests as usize
            && (first.input_tokens < small || settings.aux_cross_model && Some(&first.model) != main_model);
        let is_reduction = worker.requests.len() == 1
            && (1..settings.aux_reduction_osl_max).contains(&first.output_tokens)
            && first.input_tokens >= settings.aux_isl_floor
            && f64::from(first.input_tokens) > settings.aux_reduction_ratio * f64::from(first.output_tokens);
        match memberships.get(&number) {
            _ if is_sidecar || is_reduction => format!("aux:{number:03}"),
            Some((group, member)) => format!("wg:{group:03}_{member:03}"),
            None => format!("fa:{number:03}"),
        }
    };
    chains.workers.iter().enumerate().map(suffix).collect()
}

/// Group and member numbers of the workers that forked from one request and ran at the same time.
fn group_memberships(workers: &[Chain], requests: &[&Request], min_size: u32) -> HashMap<usize, (usize, usize)> {
    let mut clusters: Vec<Vec<usize>> = Vec::new();
    let mut open: HashMap<usize, (usize, f64)> = HashMap::new();
    for (number, worker) in workers.iter().enumerate() {
        let Some(fork) = worker.fork else { continue };
        let end = worker.requests.iter().map(|&position| requests[position].end()).fold(f64::MIN, f64::max);
        match open.get_mut(&fork) {
            Some((cluster, latest_end)) if requests[worker.requests[0]].start < *latest_end => {
                clusters[*cluster].push(number);
                *latest_end = latest_end.max(end);
            }
            _ => {
                open.insert(fork, (clusters.len(), end));
                clusters.push(vec![number]);
            }
        }
    }
    let groups = clusters.iter().filter(|cluster| min_size > 0 && cluster.len() >= min_size as usize).enumerate();
    groups
        .flat_map(|(group, members)| members.iter().enumerate().map(move |(member, &worker)| (worker, (group, member))))
        .collect()
}
