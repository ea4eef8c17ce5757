//! Rows, artifacts, zips, evals and sweeps.

use jiff::civil::date;
use serde_json::{Value, json};
use tracemill_store::{Filter, IngestOptions, Job, JobState, Manifest, Query, SampleQuery, Scope, collect_evals, read};

use crate::support::{Rig, assert_near, row, rows, with, zipped};

fn plain() -> IngestOptions {
    IngestOptions::default()
}

#[test]
fn each_unusable_row_is_named_with_its_reason() {
    let mut rig = Rig::new();
    let faults = [
        (json!({"conc": null}), "no `conc`"),
        (json!({"conc": 1.5}), "`conc` is 1.5"),
        (json!({"hw": ""}), "no `hw`"),
        (json!({"isl": 0}), "no `isl`"),
        (json!({"tput_per_gpu": "fast"}), "`tput_per_gpu` is \"fast\""),
        (json!({"median_ttft": -1}), "`median_ttft` is -1"),
        (json!({"num_requests_successful": 0}), "no request"),
        (json!({"error": "oom"}), "oom"),
        (json!({"tput_per_gpu": 7}), "same point as"),
    ];
    let bad = faults.iter().map(|(changes, _)| with(row(1, 1.0, 1.0), changes.clone()));
    let ingested =
        rig.add("a", 1, &[row(1, 1.0, 1.0)].into_iter().chain(bad).chain([json!(3), json!({})]).collect::<Vec<_>>());
    assert_eq!((ingested.points.added, ingested.skipped.len()), (1, faults.len() + 2));
    for (index, (_, reason)) in faults.iter().enumerate() {
        let skipped = ingested.skipped.iter().find(|row| row.place.ends_with(&format!("rows.json row {}", index + 2)));
        assert!(skipped.is_some_and(|row| row.reason.contains(reason)), "{reason}: {skipped:?}");
    }
}

#[test]
fn rows_as_people_save_them_are_the_same_run() {
    let mut rig = Rig::new();
    let rows = rows(&[1, 2]);
    rig.write("clean.json", json!(rows).to_string());
    rig.ingest_path("clean.json", &plain());
    let pretty = format!("\u{feff}{:#}\n\n", json!(rows)).replace('\n', "\r\n");
    let loose = with(rows[1].clone(), json!({"conc": 2.0, "tp": "8", "disagg": "False", "tput_per_gpu": "200"}));
    let forms = [
        pretty.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        pretty.into_bytes(),
        format!("{loose}\n\n{}\n", rows[0]).replace("\"hw\"", "\"std_intvty\":NaN,\"hw\"").into_bytes(),
    ];
    for form in forms {
        rig.write("résultats 2.json", form);
        assert_eq!(rig.ingest_path("résultats 2.json", &plain()).points.unchanged, 2);
    }
    rig.write("torn.jsonl", format!("{}\n\n{:.40}", rows[0], rows[1].to_string()));
    let skipped = rig.ingest_path("torn.jsonl", &plain()).skipped;
    assert!(matches!(&skipped[..], [row] if row.reason.contains("at line 3 column 40")), "{skipped:?}");
    let mut exported = json!(rig.points(Scope::Latest));
    exported[0]["metrics"]["avg_power_w"] = Value::Null;
    rig.write("exported.json", exported.to_string());
    let again = rig.ingest_path("exported.json", &plain());
    assert_eq!((again.points.added, again.skipped), (0, vec![]));
    for (content, reason) in
        [(&b"[{\"hw\": 1},"[..], "cut off"), (b"", "no results"), (b"\xff\x00a", "UTF-8"), (b"PK\x03", "unpacked")]
    {
        let error = read(&[rig.write("bad.json", content)], &plain()).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn an_agentic_row_is_flattened_by_upstreams_rules() {
    let mut rig = Rig::new();
    let rate = |rate: f64| json!({"tokens_per_second": rate});
    let agentic = json!({
        "hw": "cluster:GB200-nv", "conc": 4, "infmax_model_prefix": "gptoss-fp4", "framework": "dynamo-trtllm",
        "scenario_type": "agentic-coding", "is_multinode": true, "kv_offloading": "dram", "kv_offload_backend": {"name": "lmcache"},
        "prefill_num_workers": 3, "prefill_tp": 8, "num_prefill_gpu": 24, "decode_num_workers": 2, "decode_tp": 8, "num_decode_gpu": 16,
        "request_accounting": {"records_profiled": 98, "records_dropped_total": 14, "records_warmup_dropped": 12},
        "request_metrics": {
            "latency": {"ttft": {"p50": 0.5}, "itl": {"p90": 0.01}, "tpot": {"p90": 0.01}, "full_response_itl": {"p90": 0.02},
                "e2e_norm_intvty": {"p90": 25}},
            "throughput": {"input": rate(4800.0), "output": rate(160.0), "per_gpu": {"total_tput_tps": 124, "input_tput_tps": 120}},
        },
        "tracemill": {"intervals": {"inter_token_latency": {"p90": {"low": 8.0, "high": 12.5}},
            "latency_per_output_token": {"p90": {"low": 32.0, "high": 50.0}}}},
        "kv_cache_pool_tokens": 400,
    });
    rig.add("a", 1, std::slice::from_ref(&agentic));
    let mut again = with(agentic, json!({"kv_cache_pool_tokens": null}));
    again["request_metrics"]["latency"]["ttft"]["p50"] = 0.25.into();
    assert_eq!(rig.add("a", 1, &[again]).points.updated, 1);
    let point = rig.points(Scope::Latest).remove(0);
    assert_eq!(point.to_string(), "gptoss120b agentic gb200 dynamo-trt unknown P3xtp8+D2xtp8 offload-lmcache conc 4");
    let figures = ["median_ttft", "p90_intvty", "input_tput_per_gpu", "output_tput_per_gpu", "kv_cache_pool_tokens"];
    assert_eq!(figures.map(|name| point.metrics.get(name)), [0.25, 50.0, 200.0, 10.0, 400.0].map(Some));
    assert_eq!(
        (point.deployment.gpus, point.deployment.disagg, point.quality.error_rate),
        (Some(40), true, Some(0.02))
    );
    assert_near(Some(point.quality.intervals["p90_intvty"].low), 40.0);
    let normalised = point.quality.intervals["p90_e2e_norm_intvty"];
    assert_eq!((normalised.low, normalised.high), (20.0, 31.25));
}

#[test]
fn artifacts_are_one_run_as_folders_zips_or_a_list_of_paths() {
    let mut rig = Rig::new();
    let [first, second, both] =
        [json!(rows(&[1])[0]), json!(rows(&[2])[0]), json!(rows(&[2, 1]))].map(|rows| rows.to_string());
    let stats = br#"{"b200": {"n_success": 2, "total": 3}}"#;
    let files = [
        ("bmk_a/agg_a.json", first.as_bytes()),
        ("bmk_b/agg_b.json", second.as_bytes()),
        ("run-stats/run_stats.json", stats),
    ];
    files.iter().for_each(|(name, content)| _ = rig.write(&format!("folder/{name}"), content));
    rig.write("folder/results_bmk/agg_bmk.json", &both);
    rig.write("folder/power_audit_a/power_validation.json", r#"{"valid": true}"#);
    let ingested = rig.ingest_path("folder", &plain());
    assert_eq!((ingested.runs.len(), ingested.points.added, ingested.skipped.len()), (1, 2, 0));

    rig.write(
        "all.zip",
        zipped(&[("results_bmk.zip", &zipped(&[("agg_bmk.json", both.as_bytes())])), ("__MACOSX/x.json", b"\0")]),
    );
    let parts = ["bmk_a", "bmk_b", "power_audit_a"].map(|name| rig.dir.path().join("folder").join(name));
    for paths in [&parts[..], &[rig.write("flat.zip", zipped(&files)), rig.dir.path().join("all.zip")]] {
        let again = rig.store.ingest(read(paths, &plain()).unwrap()).unwrap();
        assert_eq!((again.points.unchanged, again.points.total(), again.skipped.len()), (2, 2, 0));
    }
    assert_near(rig.store.reliability(None, None).unwrap()[0].success_rate(), 2.0 / 3.0);
}

#[test]
fn a_zip_that_leads_out_or_nests_too_deeply_is_refused() {
    let rig = Rig::new();
    let error = read(&[rig.write("a.zip", zipped(&[("../escaped.json", b"{}")]))], &plain()).unwrap_err();
    assert!(error.to_string().contains("leads out"), "{error}");
    let nested = (0..4).fold(Vec::new(), |inner, _| zipped(&[("inner.zip", &inner)]));
    assert!(read(&[rig.write("b.zip", nested)], &plain()).unwrap().skipped[0].reason.contains("3 other zips"));
}

#[test]
fn two_datasets_in_one_run_are_an_error() {
    let replaying = |level, name: &str| with(row(level, 1.0, 1.0), json!({"dataset": {"hf_dataset_name": name}}));
    let rig = Rig::new();
    let path = rig.write("rows.json", json!([replaying(1, "x/a"), replaying(2, "x/b")]).to_string());
    assert!(read(&[path], &plain()).unwrap_err().to_string().contains("replayed x/b"));
}

#[test]
fn an_eval_folder_gives_scores_thresholds_and_samples() {
    let mut rig = Rig::new();
    let meta = json!({"hw": "b200", "infmax_model_prefix": "dsr1", "framework": "sglang", "tp": 8, "completed_eval_concs": [4, 8]});
    rig.write("run/eval_x/meta_env.json", meta.to_string());
    let results = |task: &str, scores: Value| json!({"lm_eval_version": "0.4", "results": {task: scores}}).to_string();
    let gsm8k = |flexible: f64| {
        let scores = json!({"exact_match,strict-match": 0.95, "exact_match_stderr,strict-match": 0.01, "exact_match,flexible-extract": flexible});
        results("gsm8k", scores)
    };
    rig.write("run/eval_x/results_2026-03-01T10-00-00_conc4.json", gsm8k(0.99));
    rig.write("run/eval_x/results_2026-03-02T10-00-00_conc4.json", gsm8k(0.905));
    rig.write(
        "run/eval_x/results_2026-03-02T11-00-00_conc8.json",
        results("gpqa_diamond_cot_n_shot", json!({"exact_match,extract_abcd": 0.4})),
    );
    let sample = |doc_id: u32, filter: &str, verdict: f64| {
        let prompt = json!({"gen_args_0": {"arg_0": ["1+1?"]}});
        json!({"doc_id": doc_id, "filter": filter, "exact_match": verdict, "arguments": prompt, "target": "2", "resps": [["3"]]})
    };
    let samples = [
        sample(0, "strict-match", 1.0),
        sample(1, "flexible-extract", 1.0),
        sample(1, "strict-match", 0.0),
        sample(2, "flexible-extract", 0.0),
        sample(2, "strict-match", 1.0),
    ];
    rig.write(
        "run/eval_x/samples_gsm8k_2026-03-02T10-00-00_conc4.jsonl",
        samples.map(|line| line.to_string()).join("\n"),
    );
    rig.write(
        "run/eval_results_all/agg_eval_all.json",
        json!(collect_evals(&rig.dir.path().join("run/eval_x")).unwrap()).to_string(),
    );
    let ingested = rig.ingest_path("run", &plain());
    assert_eq!((ingested.evals.total(), ingested.skipped), (2, vec![]));

    let mut evals = rig.store.evals(&Query::default()).unwrap();
    evals.sort_by_key(|eval| eval.scores.concurrency);
    let found: Vec<_> =
        evals.iter().map(|eval| (eval.score, eval.scores.threshold, eval.passed, eval.samples)).collect();
    assert_eq!(found, [(Some(0.95), 0.91, false, 3), (Some(0.4), 0.30, true, 0)]);
    let failed = rig.store.eval_samples(evals[0].id, SampleQuery { only_failed: true, offset: 0, limit: 9 }).unwrap();
    assert_eq!(
        failed.iter().map(|s| (s.doc_id, &*s.prompt, &*s.response)).collect::<Vec<_>>(),
        [(1, "1+1?", "3"), (2, "1+1?", "3")]
    );
    assert_eq!(rig.store.evals(&Scope::AsOf(date(2026, 3, 1)).into()).unwrap(), []);
    let filter = Filter { concurrencies: vec![8], ..Filter::default() };
    assert_eq!(rig.store.evals(&Query { filter, ..Query::default() }).unwrap(), evals[1..]);
}

#[test]
fn a_sweep_keeps_the_state_of_every_job_and_grows_when_resumed() {
    let mut rig = Rig::new();
    let job = |name: &str, state, retries| Job {
        name: name.into(),
        hardware: "b200-lab".into(),
        state,
        retries,
        paths: vec![format!("bmk_{name}")],
        ..Job::default()
    };
    let jobs = vec![job("a", JobState::Succeeded, 0), job("b", JobState::Failed, 0), job("c", JobState::Skipped, 0)];
    let mut manifest = Manifest { id: "nightly".into(), jobs, ..Manifest::default() };
    rig.write("sweep/bmk_a/agg.json", rows(&[1])[0].to_string());
    rig.write("sweep/bmk_b/agg.json", rows(&[2])[0].to_string());
    manifest.write(&rig.dir.path().join("sweep")).unwrap();
    rig.ingest_path("sweep", &plain());
    assert_eq!(rig.shown(Scope::Latest), "nightly:1");

    manifest.jobs[1] = job("b", JobState::Succeeded, 1);
    manifest.write(&rig.dir.path().join("sweep")).unwrap();
    assert_eq!(rig.ingest_path("sweep", &plain()).points.added, 1);
    let sweep = rig.store.sweep("nightly").unwrap();
    let states: Vec<_> = sweep.planned.iter().map(|planned| (planned.job.state, planned.points.len())).collect();
    assert_eq!(states, [(JobState::Succeeded, 1), (JobState::Succeeded, 1), (JobState::Skipped, 0)]);
    assert_eq!(json!(sweep.job_counts), json!([{"hardware": "b200", "succeeded": 2, "total": 3}]));

    let with_new_recipe = with(row(2, 7.0, 7.0), json!({"recipe_fingerprint": "changed"}));
    rig.write("sweep/bmk_b/agg.json", with_new_recipe.to_string());
    let remeasured = rig.ingest_path("sweep", &plain());
    assert_eq!((remeasured.points.updated, rig.shown(Scope::All).as_str()), (1, "nightly:1 nightly:2"));
    assert_eq!(rig.points(Scope::Latest)[1].metrics.get("tput_per_gpu"), Some(7.0));

    rig.write("sweep/tracemill-sweep.json", r#"{"version": 2}"#);
    assert!(read(&[rig.dir.path().join("sweep")], &plain()).unwrap_err().to_string().contains("upgrade"));
}

#[test]
fn job_counts_add_up_within_a_file_and_count_once_across_its_copies() {
    let mut rig = Rig::new();
    let counts =
        |rows: usize| json!(vec![json!({"hardware": "b200", "date": "2026-03-01", "n_success": 2, "total": 3}); rows]);
    rig.write("api/reliability.json", counts(1).to_string());
    rig.write("api/reliability (1).json", counts(2).to_string());
    rig.ingest_path("api", &plain());
    assert_eq!(
        json!(rig.store.reliability(None, None).unwrap()),
        json!([{"hardware": "b200", "succeeded": 4, "total": 6}])
    );
}

#[test]
fn two_scores_of_one_eval_are_not_merged_in_silence() {
    let eval =
        |score: f64| json!({"hw": "b200", "model": "m", "task": "gsm8k", "score": score, "source": "results_1.json"});
    let ingested = Rig::new().add("a", 1, &[eval(0.9), eval(0.9), eval(0.5)]);
    assert_eq!((ingested.evals.added, ingested.repeats, ingested.skipped.len()), (1, 1, 1));
    assert!(ingested.skipped[0].place.ends_with("row 3"), "{:?}", ingested.skipped);
}

#[test]
fn rows_with_dates_of_their_own_are_not_moved_to_one_day_or_run() {
    let rig = Rig::new();
    let dated = |day: &str| with(row(1, 1.0, 1.0), json!({"date": day}));
    let paths = [rig.write("rows.json", json!([dated("2026-03-01"), dated("2026-03-02")]).to_string())];
    let error = read(&paths, &IngestOptions { date: Some(date(2026, 4, 1)), ..plain() }).unwrap_err();
    assert!(error.to_string().contains("2 runs with dates of their own"), "{error}");
    let batch = read(&paths, &IngestOptions { run: Some("mine".into()), ..plain() }).unwrap();
    assert!(batch.notes[0].contains("id was not used"), "{:?}", batch.notes);
}

#[test]
fn stray_files_are_passed_over_unless_they_may_be_results() {
    let mut rig = Rig::new();
    let (one, two) = (row(1, 1.0, 1.0).to_string(), row(2, 1.0, 1.0).to_string());
    let windows_zip = zipped(&[("bmk_b\\RÉSULTAT.JSON", two.as_bytes()), ("bmk_b\\Thumbs.db", b"\0")]);
    let files: [(&str, &[u8]); 10] = [
        ("bmk_a/agg (copie).json", one.as_bytes()),
        ("bmk_b.ZIP", &windows_zip),
        ("bmk_a/._agg (copie).json", b"\0\x05\x16"),
        (".DS_Store", b"\0"),
        ("notes.txt", b"{"),
        ("table.csv", b"a,b"),
        ("package.json", br#"{"name": "x"}"#),
        ("run/server_metrics_export.json.gz", b"\x1f\x8b"),
        ("cut.json", &one.as_bytes()[..40]),
        ("more.json.gz", b"\x1f\x8b"),
    ];
    files.iter().for_each(|(name, content)| _ = rig.write(&format!("Mes résultats/{name}"), content));
    let ingested = rig.ingest_path("Mes résultats", &plain());
    let skipped: Vec<_> = ingested.skipped.iter().filter_map(|file| file.place.rsplit('/').next()).collect();
    assert_eq!((ingested.runs.len(), ingested.points.added, skipped), (1, 2, vec!["cut.json", "more.json.gz"]));
    let error = read(&[rig.dir.path().join("Mes résultats/table.csv")], &plain()).unwrap_err();
    assert!(error.to_string().contains("is CSV"), "{error}");
}

#[test]
fn simulated_jobs_are_no_part_of_a_chips_success_rate() {
    let mut rig = Rig::new();
    for (id, simulated, retries) in [("measured", false, 1), ("made", true, 0)] {
        let (hardware, paths) = ("b200-lab".into(), vec!["bmk_a".into()]);
        let jobs =
            vec![Job { name: "a".into(), hardware, state: JobState::Succeeded, retries, paths, ..Job::default() }];
        let made = with(row(1, 1.0, 1.0), json!({"tracemill": {"simulated": simulated}}));
        rig.write(&format!("{id}/bmk_a/agg.json"), made.to_string());
        Manifest { id: id.into(), jobs, ..Manifest::default() }.write(&rig.dir.path().join(id)).unwrap();
        rig.ingest_path(id, &plain());
    }
    assert_eq!(
        json!(rig.store.reliability(None, None).unwrap()),
        json!([
            {"hardware": "b200", "succeeded": 1, "total": 2},
            {"hardware": "b200 (simulated)", "succeeded": 1, "total": 1},
        ])
    );
}
