//! The row's `request_metrics`.

use serde_json::{Map, Value, json};
use tracemill_measure::stats::population_std;

use super::records::Records;
use crate::numbers::{block, extend, number, ratio};

pub(super) fn metrics(records: &Records, summary: &Value, gpus: u64) -> Value {
    let (itl, full_itl) = (records.values(|record| record.itl), records.values(|record| record.full_response_itl));
    let latency_per_token = records.values(|record| ratio(record.latency, record.output_tokens));
    json!({
        "qps": completions_per_second(records),
        "latency": {
            "ttft": block(records.values(|record| record.ttft)),
            "e2el": block(records.values(|record| record.latency)),
            "itl": block(itl.clone()),
            "tpot": block(itl.clone()),
            "intvty": interactivity(itl),
            "e2e_norm_intvty": interactivity(latency_per_token),
            "full_response_itl": block(full_itl.clone()),
            "full_response_intvty": interactivity(full_itl),
        },
        "tokens": {
            "input": block(records.values(|record| record.input_tokens)),
            "output_actual": block(records.values(|record| record.output_tokens)),
            "output_expected": block(records.values(|record| record.expected_tokens)),
        },
        "throughput": rates(records).map_or(json!({}), |rates| rates.fields(gpus as f64)),
        "cache": {"theoretical_cache_hit_rate": theoretical_hit_rate(&summary["theoretical_prefix_cache_hit"])},
    })
}

/// The inverse of each statistic of the time per token, so that p90 is the slow tail.
fn interactivity(seconds_per_token: Vec<f64>) -> Map<String, Value> {
    let rates: Vec<f64> = seconds_per_token.iter().map(|seconds| seconds.recip()).collect();
    let mut stats = block(seconds_per_token);
    for (name, value) in &mut stats {
        *value = if name == "std" { population_std(&rates).into() } else { json!(value.as_f64().map(f64::recip)) };
    }
    stats
}

fn completions_per_second(records: &Records) -> Value {
    // Float seconds, because upstream's rounding decides the second of a completion near an edge.
    let mut ends = records.values(|record| record.end_ns.map(|end| end as f64 / 1e9));
    ends.sort_unstable_by(f64::total_cmp);
    let Some((&first, &last)) = ends.first().zip(ends.last()).filter(|(first, last)| first < last) else {
        return json!({});
    };
    let (mut counts, mut edge, mut counted) = (Vec::new(), first + 1.0, 0);
    while edge <= last {
        let before_edge = ends.partition_point(|&end| end < edge);
        counts.push((before_edge - counted) as f64);
        (counted, edge) = (before_edge, edge + 1.0);
    }
    let mut qps = json!({"window_seconds": 1, "samples": counts.len()});
    let stats =
        if counts.is_empty() { json!({"mean": ends.len() as f64 / (last - first)}) } else { block(counts).into() };
    extend(&mut qps, stats);
    qps
}

/// Tokens per second.
pub(super) struct Rates {
    pub total: f64,
    pub output: f64,
    input: f64,
    seconds: f64,
}

pub(super) fn rates(records: &Records) -> Option<Rates> {
    let (first_ns, last_ns) = records.span_ns()?;
    let (seconds, (input, output)) = ((last_ns - first_ns) as f64 / 1e9, records.token_totals());
    let (input, output) = (input.unwrap_or(0.0), output.unwrap_or(0.0));
    Some(Rates { total: (input + output) / seconds, output: output / seconds, input: input / seconds, seconds })
}

impl Rates {
    fn fields(&self, gpus: f64) -> Value {
        json!({
            "input": {"tokens_per_second": self.input},
            "output": {"tokens_per_second": self.output},
            "total": {"tokens_per_second": self.total},
            "duration_seconds": self.seconds,
            "per_gpu": {
                "total_tput_tps": self.total / gpus,
                "output_tput_tps": self.output / gpus,
                "input_tput_tps": self.input / gpus,
            },
        })
    }
}

fn theoretical_hit_rate(metric: &Value) -> Option<f64> {
    let scale = if metric["unit"] == "%" { 100.0 } else { 1.0 };
    ratio(number(&metric["sum"]), number(&metric["count"])).or_else(|| Some(number(&metric["avg"])? / scale))
}
