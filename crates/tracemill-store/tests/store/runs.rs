//! The files of one run: its point and its detail.

use std::fmt::Write;

use serde_json::{Value, json};
use tracemill_store::{Detail, IngestOptions, Labels, Scope, Topology, Workload};

use crate::support::{Rig, assert_near, row, rows, shared, with};

const START_NS: u64 = 1_772_323_200_000_000_000;

/// As upstream's harness writes one. Each lane sends a request of 1,000 and 100 tokens each second, which waits 0.1 s
/// for its first token and ends after 0.5 s. Every fifth is a subagent's.
fn write_run(rig: &Rig, name: &str, lanes: u64, seconds: u64) {
    let mut records = String::new();
    for (second, lane) in (0..seconds).flat_map(|second| (0..lanes).map(move |lane| (second, lane))) {
        let (start, depth) = (START_NS + second * 1_000_000_000, u8::from(second % 5 == 4));
        let end = start + 500_000_000;
        let _ = writeln!(
            records,
            r#"{{"metadata":{{"request_start_ns":{start},"request_end_ns":{end},"conversation_id":"t{lane}:{depth}","root_correlation_id":"{lane}","agent_depth":{depth}}},"metrics":{{"time_to_first_token":{{"value":100}},"request_latency":{{"value":500}},"inter_token_latency":{{"value":4}},"input_sequence_length":{{"value":1000}},"output_sequence_length":{{"value":100}},"usage_prompt_cache_read_tokens":{{"value":750}}}}}}"#
        );
    }
    let config =
        json!({"models": {"items": [{"name": "org/Model"}]}, "phases": [{"kind": "profiling", "concurrency": lanes}]});
    let summary = json!({
        "benchmark_id": name, "aiperf_version": "1", "was_cancelled": false, "request_count": {"avg": lanes * seconds},
        "input_config": config, "start_time": "2026-03-01T00:00:00",
    });
    let slices = json!([{"start_ns": START_NS, "end_ns": START_NS + seconds * 1_000_000_000, "avg": 0.25}]);
    let series = ["0", "1"].map(|rank| json!({"endpoint_url": "u", "labels": {"engine": rank}, "timeslices": slices}));
    let metrics =
        json!({"vllm:kv_cache_usage_perc": {"series": series}, "vllm:num_requests_waiting": {"series": series}});
    rig.write(&format!("{name}/profile_export.jsonl"), records);
    rig.write(&format!("{name}/profile_export_aiperf.json"), summary.to_string());
    rig.write(&format!("{name}/server_metrics_export.json"), json!({"metrics": metrics}).to_string());
}

#[test]
fn single_runs_add_up_to_a_curve_and_have_no_gpus_until_they_are_told() {
    let mut rig = Rig::new();
    write_run(&rig, "runs/two", 2, 10);
    write_run(&rig, "runs/four", 4, 10);
    let ingested = rig.ingest_path("runs", &IngestOptions::default());
    assert_eq!((rig.shown(Scope::Latest).as_str(), ingested.skipped), ("runs/four:4 runs/two:2", vec![]));
    let point = rig.points(Scope::Latest).remove(0);
    assert_eq!(
        (&point.deployment.topology, point.deployment.gpus, &*point.deployment.model),
        (&Topology::Unknown, None, "org/Model")
    );
    assert!(
        point.metrics.iter().all(|(name, _)| !name.contains("gpu") || name.contains("cache")),
        "{:?}",
        point.metrics
    );
    assert_near(point.metrics.get("total_tput_tps"), 22_000.0 / 9.5);

    let labels = Labels { gpus: Some(8), hardware: Some("H200".into()), ..Labels::default() };
    let labelled = rig.ingest_path("runs", &IngestOptions { labels, ..IngestOptions::default() });
    assert_eq!((labelled.points.updated, labelled.hidden), (2, vec![]));
    assert_eq!(rig.ingest_path("runs", &IngestOptions::default()).points.unchanged, 2);
    let after = rig.store.point(point.id).unwrap();
    assert_eq!((after.deployment.hardware.as_str(), rig.points(Scope::All).len()), ("h200", 2));
    assert_near(after.metrics.get("tput_per_gpu"), 22_000.0 / 9.5 / 8.0);
}

#[test]
fn new_labels_move_the_points_of_a_named_run_with_their_purges() {
    let mut rig = Rig::new();
    write_run(&rig, "runs/two", 2, 10);
    write_run(&rig, "runs/four", 4, 10);
    let options = |labels| IngestOptions { run: Some("mine".into()), labels, ..IngestOptions::default() };
    rig.ingest_path("runs", &options(Labels::default()));
    rig.store.purge(&[rig.points(Scope::Latest)[0].id.to_string()], None, "an outlier").unwrap();
    for labels in
        [Labels { gpus: Some(8), ..Labels::default() }, Labels { hardware: Some("h200".into()), ..Labels::default() }]
    {
        let ingested = rig.ingest_path("runs", &options(labels));
        assert_eq!((ingested.points.updated, ingested.still_purged, ingested.hidden), (2, 1, vec![]));
        assert_eq!([rig.shown(Scope::All), rig.shown(Scope::Purged)], ["mine:4", "mine:2"]);
    }
    let deployment = rig.points(Scope::Latest).remove(0).measurement.deployment;
    assert_eq!((deployment.hardware.as_str(), deployment.gpus), ("h200", Some(8)));
}

#[test]
fn single_runs_with_ids_still_add_up_and_numbered_ones_go_by_their_number() {
    let (mut rig, named) = (Rig::new(), |id: &str| IngestOptions { run: Some(id.into()), ..IngestOptions::default() });
    write_run(&rig, "two", 2, 10);
    write_run(&rig, "four", 4, 10);
    rig.ingest_path("two", &named("100"));
    rig.ingest_path("four", &named("101"));
    assert_eq!(rig.shown(Scope::Latest), "100:2 101:4");
    rig.add("200", 1, &rows(&[1]));
    assert_eq!(rig.store.runs().unwrap()[0].run.id, "200");
}

#[test]
fn a_purged_run_stays_so_once_it_has_an_aggregate_row() {
    let mut rig = Rig::new();
    write_run(&rig, "two", 2, 10);
    rig.ingest_path("two", &IngestOptions::default());
    rig.store.purge(&["two".to_owned()], None, "a noisy neighbour").unwrap();
    let ttft = rig.points(Scope::Purged)[0].metrics.get("median_ttft");
    rig.write(
        "rows.json",
        json!([2, 4].map(|level| with(row(level, 1.0, 1.0), json!({"median_ttft": ttft})))).to_string(),
    );
    assert_eq!(rig.ingest_path("rows.json", &IngestOptions::default()).still_purged, 1);
}

fn detail_of(lanes: u64, seconds: u64) -> Detail {
    let mut rig = Rig::new();
    write_run(&rig, "run", lanes, seconds);
    rig.ingest_path("run", &IngestOptions::default());
    rig.store.detail(rig.points(Scope::Latest)[0].id).expect("a point").expect("its detail")
}

#[test]
fn a_detail_accounts_for_every_request_and_token() {
    let detail = detail_of(3, 20);
    let (ttft, over_time, server) =
        (detail.distributions.ttft_seconds.unwrap(), detail.over_time.unwrap(), detail.server.unwrap());
    assert_eq!((ttft.bins.iter().map(|bin| bin.count).sum::<usize>(), ttft.mean), (60, 0.1));
    let area = |series: &[f32]| Some(f64::from(series.iter().sum::<f32>()) * over_time.step_seconds);
    assert_near(area(&over_time.input_tokens_per_second), 60_000.0);
    assert_near(area(&over_time.output_tokens_per_second), 6_000.0);
    assert_near(area(&over_time.in_flight), 30.0);
    assert_near(area(&over_time.awaiting_first_token), 6.0);
    assert_eq!((server.kv_use[3], server.waiting[3], server.kv_use_by_worker.len()), (Some(0.25), Some(0.5), 2));
    assert_eq!(detail.cache.map(|cache| (cache.achieved, cache.possible)), Some((Some(0.75), None)));
    let timeline = detail.timeline.unwrap();
    let tracks: Vec<_> = timeline.lanes[2].tracks.iter().map(|track| (track.is_subagent, track.spans.len())).collect();
    assert_eq!((timeline.lanes_in_run, tracks), (3, vec![(false, 16), (true, 4)]));
}

#[test]
fn records_in_any_layout_and_under_any_prefix_give_the_same_point_and_detail() {
    let mut rig = Rig::new();
    write_run(&rig, "run", 3, 20);
    let read = |name: &str| fs_err::read_to_string(rig.dir.path().join("run").join(name)).unwrap();
    let [lines, summary, server] =
        ["profile_export.jsonl", "profile_export_aiperf.json", "server_metrics_export.json"].map(read);
    rig.ingest_path("run", &IngestOptions::default());
    let point_and_detail = |rig: &Rig| {
        let point = rig.points(Scope::Latest).remove(0);
        json!([point.metrics, point.quality, rig.store.detail(point.id).unwrap().unwrap()])
    };
    let records: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let indented: String = records.iter().map(|record| format!("{record:#}\n")).collect();
    let joined = lines.replace("\n{", "\n\u{feff}{");
    for layout in [indented, json!(records).to_string(), lines.replace('\n', "\r"), joined] {
        let mut other = Rig::new();
        other.write("run/mine.jsonl", &layout);
        other.write("run/mine.json", &summary);
        other.write("run/mine_server_metrics.json", &server);
        assert_eq!(other.ingest_path("run", &IngestOptions::default()).skipped, []);
        assert!(point_and_detail(&other) == point_and_detail(&rig), "{layout:.60}");
    }
}

#[test]
fn a_detail_stays_small_however_long_the_run() {
    let detail = detail_of(96, 200);
    assert!(json!(detail).to_string().len() < 2_000_000);
    let timeline = detail.timeline.unwrap();
    let spans: Vec<_> = timeline.lanes.iter().flat_map(|lane| &lane.tracks).flat_map(|track| &track.spans).collect();
    assert!(spans.len() <= 8000 && timeline.merged_seconds > 0.0 && detail.over_time.unwrap().steps() <= 600);
    assert_eq!((timeline.lanes.len(), spans.iter().map(|span| span.requests).sum::<u32>()), (48, 48 * 200));
}

#[test]
#[ignore = "needs ../shared"]
fn upstreams_runs_give_the_figures_of_their_aggregates() {
    let (mut rig, plain) = (Rig::new(), IngestOptions::default());
    let ingested = rig.ingest_path(shared("expected/run"), &plain);
    assert_eq!((ingested.points.total(), ingested.skipped), (3, vec![]));
    assert!(rig.points(Scope::All).iter().all(|point| point.has_detail && point.quality.error_rate.is_some()));

    let mut alone = Rig::new();
    alone.ingest_path(shared("expected/run/agentic/results"), &plain);
    let labels = Labels { workload: Some(Workload::Fixed { isl: 1024, osl: 128 }), ..Labels::default() };
    alone.ingest_path(shared("expected/run/fixed/raw.json"), &IngestOptions { labels, ..plain });
    for point in alone.points(Scope::All) {
        let row = rig
            .points(Scope::All)
            .into_iter()
            .find(|row| row.workload == point.workload && row.deployment.gpus == Some(2))
            .unwrap();
        assert_near(point.metrics.get("total_tput_tps"), 2.0 * row.metrics.get("tput_per_gpu").unwrap());
        assert_near(point.metrics.get("p90_intvty"), row.metrics.get("p90_intvty").unwrap());
        assert_eq!((point.quality.error_rate, point.quality.valid), (row.quality.error_rate, row.quality.valid));
    }
}
