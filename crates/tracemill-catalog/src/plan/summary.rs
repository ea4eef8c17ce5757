//! A plan as people read it: one line for each curve of each config key.

use std::collections::HashMap;
use std::sync::Arc;

use super::point::{EvalConcurrency, Point, Setup, Workload};
use crate::master::SpecDecoding;

pub struct Line {
    pub key: Arc<str>,
    pub setup: Arc<Setup>,
    /// Those at which throughput is measured.
    pub concurrencies: Vec<u32>,
    pub eval_concurrencies: Vec<u32>,
    pub jobs: usize,
}

impl Line {
    /// The workload, with what sets the curve apart from others of the same topology.
    pub fn scenario(&self) -> String {
        let Setup { workload, spec_decoding, .. } = &*self.setup;
        let offloads = matches!(workload, Workload::Agentic { offload: Some(_), .. });
        let spec = (*spec_decoding != SpecDecoding::None).then(|| spec_decoding.name());
        [Some(&*workload.name()), spec, offloads.then_some("dram")].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Of the measured time alone, without start-up, warmup or evals. Only agentic points have a set duration.
    pub fn gpu_hours(&self) -> Option<f64> {
        let Workload::Agentic { duration_s, .. } = self.setup.workload else { return None };
        let hours = self.concurrencies.len() as f64 * f64::from(duration_s) / 3600.0;
        (hours > 0.0).then(|| hours * self.setup.topology.gpus() as f64)
    }
}

/// Keys, and the curves of a key, stay in the order of their first points.
pub fn summarise(points: &[Point]) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    let (mut line_of, mut first_line_of) = (HashMap::new(), HashMap::new());
    for point in points {
        let index = *line_of.entry((&point.key, &point.setup)).or_insert_with(|| {
            let (key, setup) = (Arc::clone(&point.key), Arc::clone(&point.setup));
            first_line_of.entry(Arc::clone(&key)).or_insert(lines.len());
            lines.push(Line { key, setup, concurrencies: Vec::new(), eval_concurrencies: Vec::new(), jobs: 0 });
            lines.len() - 1
        });
        let line = &mut lines[index];
        line.jobs += 1;
        if point.is_throughput() {
            line.concurrencies.extend(&point.concurrencies);
        }
        match point.eval.map(|eval| eval.concurrency) {
            Some(EvalConcurrency::One(concurrency)) => line.eval_concurrencies.push(concurrency),
            Some(EvalConcurrency::All) => line.eval_concurrencies.extend(&point.concurrencies),
            None => {}
        }
    }
    lines.sort_by_cached_key(|line| first_line_of.get(&line.key).copied());
    lines
}
