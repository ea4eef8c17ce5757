use serde_json::json;
use tracemill_aggregate::{Deployment, Pool, fixed};

use crate::support::{Made, assert_fields, codes, one_node, split, workers};

fn deployed(deployment: Deployment) -> Made {
    let mut made = Made::new();
    (made.agentic.deployment, made.fixed.deployment) = (deployment.clone(), deployment);
    made
}

#[test]
fn rates_are_divided_by_the_gpus_of_each_shape() {
    for (pool, gpus) in [
        (Pool { dp: 8, ..workers(1, 1) }, 8),
        (Pool { dp: 4, ..workers(1, 2) }, 8),
        (Pool { dp: 8, dp_attention: true, ..workers(1, 1) }, 8),
        (Pool { dp: 8, dp_attention: true, ep: 8, ..workers(1, 8) }, 8),
        (Pool { pp: 2, pcp: 2, dcp: 2, ep: 2, ..workers(1, 2) }, 8),
        (Pool { gpus: Some(4), ..workers(1, 1) }, 4),
    ] {
        let (made, rate) = (deployed(one_node(pool)), 220.0 / f64::from(gpus));
        let (agentic, fixed) = (made.agentic(), made.fixed());
        assert_eq!(agentic.row["request_metrics"]["throughput"]["per_gpu"]["total_tput_tps"], rate);
        assert_fields(&fixed.row, json!({"tput_per_gpu": rate, "tracemill.num_gpus": gpus}));
        assert_eq!((agentic.warnings, fixed.warnings), (vec![], vec![]));
    }
}

#[test]
fn expert_ranks_beyond_tp_keep_upstreams_rate_beside_the_right_one() {
    let aggregate = deployed(one_node(Pool { ep: 8, dp_attention: true, ..workers(1, 1) })).fixed();
    assert_fields(&aggregate.row, json!({"tput_per_gpu": 220.0, "tracemill.per_gpu.tput_per_gpu": 27.5}));
    assert_eq!(codes(&aggregate.warnings), ["gpu_count"]);
}

#[test]
fn a_disaggregated_deployment_divides_by_role() {
    let prefill = Pool { hardware: Some("b200".into()), ..workers(2, 2) };
    let made =
        deployed(split(prefill, Pool { ep: 4, dp_attention: true, hardware: Some("h200".into()), ..workers(4, 4) }));
    assert_fields(
        &made.agentic().row,
        json!({
            "tp": 6, "ep": 4, "dp_attention": "true", "num_prefill_gpu": 4, "num_decode_gpu": 16, "decode_hw": "h200",
            "request_metrics.throughput.per_gpu": {"total_tput_tps": 11, "output_tput_tps": 1, "input_tput_tps": 10},
            "tracemill.per_gpu": {"tput_per_gpu": 11, "output_tput_per_gpu": 1.25, "input_tput_per_gpu": 50},
        }),
    );
    let row = made.fixed().row;
    assert_fields(&row, json!({"tput_per_gpu": 11.0, "output_tput_per_gpu": 1.25, "input_tput_per_gpu": 50.0}));
    assert_eq!((row.get("tp"), row.get("ep")), (None, None));
}

#[test]
fn without_decode_workers_their_shape_is_ignored() {
    let made = deployed(split(workers(1, 4), Pool { ep: 8, pp: 2, ..workers(0, 8) }));
    assert_fields(&made.agentic().row, json!({"tp": 4, "ep": 1, "decode_tp": 0, "decode_ep": 0, "decode_pp": 1}));
    assert_fields(&made.fixed().row, json!({"output_tput_per_gpu": 5.0, "num_decode_gpu": 0}));
}

#[test]
fn an_impossible_topology_is_refused() {
    for (deployment, expected) in [
        (one_node(workers(1, 0)), "TP size is 0"),
        (split(workers(0, 8), workers(0, 8)), "prefill role has no GPU"),
        (split(workers(1, 8), Pool { pp: 0, ..workers(1, 8) }), "decode role's PP size is 0"),
        (split(Pool { hardware: Some("b200".into()), ..workers(1, 8) }, workers(1, 8)), "both or for neither"),
    ] {
        let error = deployed(deployment).try_agentic().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let made = deployed(Deployment { disaggregated: true, ..one_node(workers(1, 8)) });
    assert!(fixed(&made.fixed).unwrap_err().to_string().contains("multi-node"));
}
