use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use tracemill_aggregate::{
    AgenticRun, Aggregate, Demand, Deployment, Error, FixedRun, Pool, PowerPackage, Topology, agentic, fixed,
};
use tracemill_measure::Warning;

/// 2027-01-15 08:00:00 UTC, at which every made run starts. It lasts 10 s.
pub(crate) const START: u64 = 1_800_000_000;
pub(crate) const RECORDS: &str = "aiperf_artifacts/profile_export.jsonl";
pub(crate) const SUMMARY: &str = "aiperf_artifacts/profile_export_aiperf.json";
pub(crate) const SERVER: &str = "aiperf_artifacts/server_metrics_export.json";

pub(crate) fn codes(findings: &[Warning]) -> Vec<&str> {
    findings.iter().map(|finding| finding.code.as_str()).collect()
}

/// Asserts the values at some paths, such as `a.b.0`.
#[track_caller]
pub(crate) fn assert_fields(value: &Value, expected: Value) {
    for (path, expected) in expected.as_object().unwrap() {
        assert_eq!(value.pointer(&format!("/{}", path.replace('.', "/"))), Some(expected), "{path} in {value:#}");
    }
}

/// A request with 1000 tokens in and 100 out.
pub(crate) fn record(start_ms: u64, end_ms: u64, itl_ms: f64) -> Value {
    let time = |milliseconds: f64| json!({"value": milliseconds, "unit": "ms"});
    let at = |milliseconds: u64| START * 1_000_000_000 + milliseconds * 1_000_000;
    json!({
        "metadata": {"benchmark_phase": "profiling", "request_start_ns": at(start_ms), "request_end_ns": at(end_ms)},
        "metrics": {
            "time_to_first_token": time(250.0),
            "request_latency": time((end_ms - start_ms) as f64),
            "inter_token_latency": time(itl_ms),
            "inter_chunk_latency": {"value": [1.0, 2.0], "unit": "ms"},
            "input_sequence_length": {"value": 1000, "unit": "tokens"},
            "output_sequence_length": {"value": 100, "unit": "tokens"},
        },
    })
}

pub(crate) fn one_node(pool: Pool) -> Deployment {
    Deployment {
        hardware: "b200".into(),
        image: String::new(),
        recipe_fingerprint: String::new(),
        model_prefix: "m".into(),
        framework: "vllm".into(),
        precision: "fp8".into(),
        spec_decoding: "none".into(),
        disaggregated: false,
        topology: Topology::SingleNode(pool),
        is_topology_assumed: false,
        router: None,
        kv_p2p_transfer: None,
    }
}

pub(crate) fn split(prefill: Pool, decode: Pool) -> Deployment {
    Deployment { disaggregated: true, topology: Topology::MultiNode { prefill, decode }, ..one_node(Pool::default()) }
}

pub(crate) fn workers(workers: u32, tp: u32) -> Pool {
    Pool { workers, tp, ..Pool::default() }
}

/// A sound agentic run and a sound fixed-length run on two GPUs, each of two requests and 220 tokens/s.
pub(crate) struct Made {
    _root: TempDir,
    pub agentic: AgenticRun,
    pub fixed: FixedRun,
}

impl Made {
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        // Deep enough that the search for the workers' logs stays inside.
        let dir = root.path().join("job/logs/agentic/conc_4");
        let agentic = AgenticRun {
            dir: dir.clone(),
            deployment: one_node(workers(1, 2)),
            model: None,
            concurrency: None,
            kv_offload: None,
            cpu_dram_gb: 0,
            failed_request_threshold: 0.1,
            required_metric_prefix: None,
            power: Demand::IfLogged,
            hub: None,
        };
        let fixed = FixedRun {
            result: dir.join("raw.json"),
            deployment: one_node(workers(1, 2)),
            input_length: 1024,
            output_length: 128,
            gpu_metrics: dir.join("gpu_metrics.csv"),
            power_package: PowerPackage { dir: dir.join("power"), producer_commit: Some("abc".into()) },
            power: Demand::IfLogged,
        };
        let made = Self { _root: root, agentic, fixed };
        made.write_records(&[record(0, 4000, 10.0), record(2000, 10_000, 30.0)]);
        made.write(SUMMARY, json!({
            "request_count": {"avg": 2.0},
            "start_time": "2027-01-15T08:00:00.000000",
            "end_time": "2027-01-15T08:00:10.000000",
            "input_config": {"models": {"items": [{"name": "org/m"}]}, "phases": [{"kind": "profiling", "concurrency": 4}]},
        }).to_string());
        made.write(SERVER, json!({"metrics": {"vllm:num_requests_running": {"series": []}}}).to_string());
        made.write(
            "raw.json",
            json!({
                "model_id": "org/m", "max_concurrency": 1, "num_prompts": 2, "completed": 2, "duration": 10.0,
                "benchmark_start_time_unix": START as f64, "benchmark_end_time_unix": START as f64 + 10.0,
                "total_input_tokens": 2000, "total_output_tokens": 200,
                "total_token_throughput": 220.0, "output_throughput": 20.0, "mean_tpot_ms": 20.0,
            })
            .to_string(),
        );
        made
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.fixed.result.with_file_name(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs_err::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs_err::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Value {
        serde_json::from_slice(&fs_err::read(self.path(name)).unwrap()).unwrap()
    }

    /// Sets some members of a JSON file.
    pub(crate) fn patch(&self, name: &str, members: Value) {
        let mut file = self.read(name);
        file.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
        self.write(name, file.to_string());
    }

    pub(crate) fn write_records(&self, records: &[Value]) {
        self.write(RECORDS, records.iter().map(|record| format!("{record}\n")).collect::<String>());
    }

    pub(crate) fn try_agentic(&self) -> Result<Aggregate, Error> {
        agentic(&self.agentic, &|_| {})
    }

    pub(crate) fn agentic(&self) -> Aggregate {
        self.saved(self.try_agentic())
    }

    pub(crate) fn fixed(&self) -> Aggregate {
        self.saved(fixed(&self.fixed))
    }

    fn saved(&self, aggregate: Result<Aggregate, Error>) -> Aggregate {
        let aggregate = aggregate.unwrap();
        assert_eq!(aggregate.write(&self.path("rows/row.json")).unwrap(), []);
        assert_eq!(self.read("rows/row.json"), aggregate.row);
        aggregate
    }
}

pub(crate) fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
