//! Results with known figures.

use std::path::Path;

use serde_json::{Value, json};
use tracemill_sim::{Config, Pace, Server, Timing};
use tracemill_store::{Change, Job, JobState, Manifest};

use super::Site;

/// Markup for HTML and for plotly.js, a template of the latter, and a formula. It is as the store spells it.
pub(super) const HOSTILE: &str = r#"=cmd|</script><img src=x onerror=alert(x)><a href="//x.invalid">&amp;%{x},"#;

/// A point as `results export` writes it, with `changes` laid over it.
pub(super) fn point(conc: u32, interactivity: f64, throughput: f64, changes: &Value) -> Value {
    let mut point = json!({
        "run": "january", "date": "2026-01-10", "official": true, "model": "owl", "workload": "8k1k", "conc": conc,
        "hardware": "h200", "framework": "vllm", "precision": "fp8", "spec_method": "none", "disagg": false,
        "is_multinode": false, "gpus": 8, "topology": topology(8), "simulated": false, "image": "engine:1",
        "metrics": { "median_intvty": interactivity, "tput_per_gpu": throughput, "median_ttft": f64::from(conc) / 10.0 },
    });
    point.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    point
}

pub(super) fn topology(tp: u32) -> Value {
    json!({ "kind": "server", "tp": tp, "pp": 1, "dcp": 1, "pcp": 1, "ep": 1, "dp_attention": false })
}

/// The third point is the peak, and beats the fourth.
pub(super) fn curve(speed: f64, changes: &Value) -> [Value; 4] {
    [(4, 100.0, 100.0), (8, 50.0, 200.0), (16, 25.0, 400.0), (32, 10.0, 300.0)]
        .map(|(conc, interactivity, throughput)| point(conc, interactivity, throughput * speed, changes))
}

impl Site {
    /// H200 and B200 in January, a faster H200 in February from a sweep with an eval, and an unofficial run.
    pub(super) fn made_up() -> Self {
        let site = Self::new();
        let doubts = json!({
            "run": "trial", "official": false, "date": "2026-03-01", "valid": false, "error_rate": 0.25,
            "invalid_reasons": ["too many failures"], "warnings": [{ "code": "few", "message": "few requests" }],
            "intervals": { "tput_per_gpu": { "low": 100.0, "high": 4000.0 } },
        });
        site.ingest([curve(1.0, &json!({})), curve(4.0, &json!({ "hardware": "b200" })), curve(5.0, &doubts)].concat());
        site.add_sweep("february", "h200", "owl", "vllm", "a new kernel");
        site
    }

    /// Four points, a failed job and an eval. `text` stands wherever a message can.
    pub(super) fn add_sweep(&self, id: &str, hardware: &str, model: &str, framework: &str, text: &str) {
        let mut jobs = Vec::new();
        let job = |name: &str, state| Job {
            name: format!("{name} {text}"),
            hardware: hardware.into(),
            state,
            paths: vec![name.into()],
            ..Job::default()
        };
        let identity = json!({
            "hw": hardware, "infmax_model_prefix": model, "framework": framework, "precision": "fp8", "tp": 8,
            "isl": 8192, "osl": 1024, "image": text, "conc": 4, "warnings": [text],
        });
        for point in curve(2.0, &json!({})) {
            let (mut row, name) = (identity.clone(), format!("bmk_{}", point["conc"]));
            row.as_object_mut().unwrap().extend(point["metrics"].as_object().unwrap().clone());
            row["conc"] = point["conc"].clone();
            self.write(&format!("sweep/{name}/agg.json"), row);
            jobs.push(job(&name, JobState::Succeeded));
        }
        jobs.push(Job { reason: Some(text.into()), log_excerpt: vec![text.into()], ..job("bmk_64", JobState::Failed) });
        jobs.push(Job { is_eval: true, ..job("eval_x", JobState::Succeeded) });

        let scores = json!({ "exact_match,strict-match": 0.8, "exact_match_stderr,strict-match": 0.01 });
        let sample = |doc_id: u32| {
            let (verdict, prompt) = (u8::from(doc_id != 1), json!({ "gen_args_0": { "arg_0": [text] } }));
            json!({
                "doc_id": doc_id, "filter": "strict-match", "exact_match": verdict, "arguments": prompt,
                "target": "2", "resps": [[text]],
            })
        };
        self.write("sweep/eval_x/meta_env.json", &identity);
        let results = json!({ "lm_eval_version": "0.4", "results": { "gsm8k": scores } });
        self.write("sweep/eval_x/results_2026-02-10T10-00-00.json", results);
        let samples = [0, 1, 2].map(|doc_id| sample(doc_id).to_string()).join("\n");
        self.write("sweep/eval_x/samples_gsm8k_2026-02-10T10-00-00.jsonl", samples);

        let manifest = Manifest {
            id: id.into(),
            started_at: Some("2026-02-10T09:00:00Z".parse().unwrap()),
            url: Some("javascript:alert(1)".into()),
            changelog: vec![Change { description: vec![text.into()], pr_link: Some(text.into()), ..Change::default() }],
            jobs,
            ..Manifest::default()
        };
        manifest.write(&self.dir().join("sweep")).unwrap();
        self.expect(0, "results ingest sweep");
    }

    /// A replay against the simulated engine, into the folder `run`.
    pub(super) fn replay(&self) {
        let timing = Timing::Fixed(Pace { max_chunks: Some(4), ..Pace::default() });
        let server = Server::start(Config { timing, ..Config::default() }).unwrap();
        let traces = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/traces");
        std::os::unix::fs::symlink(traces, self.dir().join("traces")).unwrap();
        let load = "--concurrency 6 --request-count 80 --system-idle-gap-cap-seconds 0 --trace-idle-gap-cap-seconds 0";
        let files = "--input-file traces --tokenizer builtin --output-artifact-dir run --warmup-requests-per-lane 1";
        self.expect(0, &format!("profile --url {} {load} {files}", server.url()));
    }
}
