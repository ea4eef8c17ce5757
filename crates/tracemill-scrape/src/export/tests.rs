//! Pages with chosen times go through the real registry and journal, so that every figure is known exactly.

use std::fmt::Write;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::time::ClockId;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::entry::{Entry, Fault, Scrape};
use crate::journal::{FILE_NAME, Writer};
use crate::prometheus;
use crate::registry::{MAX_COLUMNS_PER_FAMILY, Registry};

const MS: u64 = 1_000_000;

struct Run {
    dir: TempDir,
    writer: Writer,
    registries: Vec<Registry>,
}

impl Run {
    fn new(endpoints: usize) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut writer = Writer::create(dir.path()).unwrap();
        for endpoint in 0..endpoints {
            let url = format!("http://w{endpoint}/metrics");
            writer.append(&Entry::Endpoint { url, named_by_user: true }).unwrap();
        }
        Self { dir, writer, registries: (0..endpoints).map(|_| Registry::default()).collect() }
    }

    fn scrape(&mut self, endpoint: usize, at_ms: u64, page: &str) {
        let scrape = self.registries[endpoint].absorb(&prometheus::parse(page));
        self.writer.append(&Entry::Scrape(Scrape { endpoint, sent_ns: at_ms * MS, ..scrape })).unwrap();
    }

    fn write(&self, warmup_ms: Option<(u64, u64)>, profiling_ms: Option<(u64, u64)>) -> Vec<Warning> {
        let in_ns = |(start, end): (u64, u64)| (start * MS, end * MS);
        let info = RunInfo { slice_seconds: Some(1.0), ..RunInfo::default() };
        export(self.dir.path(), &info, warmup_ms.map(in_ns), profiling_ms.map(in_ns), 0).unwrap()
    }

    fn text(&self, extension: &str) -> String {
        fs_err::read_to_string(self.dir.path().join(format!("server_metrics_export.{extension}"))).unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.text("json")).unwrap()
    }
}

fn counter(value: u64) -> String {
    format!("# TYPE c_total counter\nc_total {value}\n")
}

fn codes(warnings: &[Warning]) -> Vec<&str> {
    warnings.iter().map(|warning| warning.code.as_str()).collect()
}

#[test]
fn totals_that_miss_an_edge_of_profiling_get_a_warning() {
    let cases: [(&[u64], _); _] = [
        (&[0, 2005, 9000, 12_005], None),
        (&[0, 1900, 2900, 11_950], None),
        (&[0, 5000, 12_005], Some("include 2.0 s of warmup")),
        (&[6000, 12_005], Some("leave out 4.0 of the 10.0 s")),
        (&[0, 2005, 9000], Some("leave out 3.0 of the 10.0 s")),
        (&[0, 1990], Some("leave out 10.0 of the 10.0 s")),
    ];
    for (times_ms, expected) in cases {
        let mut run = Run::new(1);
        times_ms.iter().for_each(|&at_ms| run.scrape(0, at_ms, &counter(at_ms)));
        let warnings = run.write(Some((0, 2000)), Some((2000, 12_000)));
        assert_eq!(codes(&warnings), Vec::from_iter(expected.map(|_| "server_metrics_partial")), "{times_ms:?}");
        assert!(expected.is_none_or(|text| warnings[0].message.contains(text)), "{warnings:?}");
    }
}

#[test]
fn a_counter_is_split_between_the_phases_and_sliced() {
    let mut run = Run::new(1);
    for (at_ms, value) in [(1, 5), (700, 6), (1000, 100), (1900, 110), (2500, 130), (3500, 170), (4000, 999)] {
        run.scrape(0, at_ms, &counter(value));
    }
    assert_eq!(run.write(Some((2, 999)), Some((999, 3499))), []);
    let file = run.json();
    assert_eq!(file["warmup_metrics"]["c"]["series"][0]["stats"]["total"], 95.0);
    let expected = json!({"type": "counter", "description": "", "series": [{
        "endpoint_url": "http://w0/metrics",
        "stats": {"total": 70.0, "rate": 28.0, "rate_avg": 15.0, "rate_min": 10.0, "rate_max": 20.0, "rate_std": 50f64.sqrt()},
        "timeslices": [
            {"start_ns": 1000 * MS, "end_ns": 2000 * MS, "total": 10.0, "rate": 10.0},
            {"start_ns": 2000 * MS, "end_ns": 3000 * MS, "total": 20.0, "rate": 20.0},
            {"start_ns": 3000 * MS, "end_ns": 3500 * MS, "is_complete": false, "total": 40.0, "rate": 80.0},
        ],
    }]});
    assert_eq!(file["metrics"]["c"], expected);
}

#[test]
fn a_page_that_two_endpoints_end_up_at_is_counted_once() {
    let mut run = Run::new(3);
    run.writer.append(&Entry::Moved { endpoint: 1, url: "http://w0/metrics".to_owned() }).unwrap();
    for (at_ms, value) in [(1000, 5), (2000, 12)] {
        (0..3).for_each(|endpoint| run.scrape(endpoint, at_ms, &counter(value)));
    }
    run.write(None, Some((1000, 2000)));
    let (file, urls) = (run.json(), json!(["http://w0/metrics", "http://w2/metrics"]));
    let series = file["metrics"]["c"]["series"].as_array().unwrap();
    assert_eq!(series.iter().map(|series| series["endpoint_url"].clone()).collect::<Value>(), urls);
    assert_eq!(file["summary"]["endpoints_successful"], urls);
}

#[test]
fn one_odd_sample_is_skipped_and_counted() {
    let mut run = Run::new(1);
    for (at_ms, usage) in [(1000, "0.25"), (1500, "0.75"), (2500, "NaN"), (3000, "+Inf"), (4000, "0.5")] {
        run.scrape(0, at_ms, &format!("# TYPE kv_perc gauge\nkv_perc{{e=\"0\"}} {usage}\n{}", counter(at_ms)));
    }
    let warnings = run.write(None, Some((1000, 4000)));
    assert_eq!(codes(&warnings), ["server_metrics_skipped"]);
    assert!(warnings[0].message.contains("2 NaN or infinite"), "{warnings:?}");
    let metrics = &run.json()["metrics"];
    assert_eq!(metrics["c"]["series"][0]["stats"]["total"], 3000.0);
    assert_eq!(metrics["kv_perc"]["unit"], "percent");
    let gauge = &metrics["kv_perc"]["series"][0];
    assert_eq!(gauge["labels"], json!({"e": "0"}));
    assert_eq!(
        ["avg", "std", "p25", "max"].map(|stat| gauge["stats"][stat].as_f64().unwrap()),
        [0.5, 0.25, 0.375, 0.75]
    );
    let slices = json!([
        {"start_ns": 1000 * MS, "end_ns": 2000 * MS, "avg": 0.5, "min": 0.25, "max": 0.75},
        {"start_ns": 3000 * MS, "end_ns": 4000 * MS, "avg": 0.5, "min": 0.5, "max": 0.5},
    ]);
    assert_eq!(gauge["timeslices"], slices);
}

#[test]
fn a_histogram_gives_increases_and_estimates() {
    let mut run = Run::new(1);
    for (at_ms, [small, medium, all], sum) in [(500, [1, 1, 1], 0.5), (1000, [1, 1, 1], 0.5), (2000, [3, 10, 11], 60.5)]
    {
        let page = format!(
            "# TYPE h histogram\nh_bucket{{le=\"+Inf\"}} {all}\nh_bucket{{le=\"9.0\"}} {medium}\nh_bucket{{le=\"2\"}} {small}\n\
             h_sum {sum}\nh_count {all}\nh_created 1.7e9\n# TYPE idle histogram\nidle_bucket{{le=\"+Inf\"}} 4\n"
        );
        run.scrape(0, at_ms, &page);
    }
    run.write(None, Some((1000, 2000)));
    let metrics = &run.json()["metrics"];
    let series = &metrics["h"]["series"][0];
    let stats = ["count", "sum", "avg", "sum_rate", "p10_estimate", "p50_estimate", "p99_estimate"];
    assert_eq!(stats.map(|stat| series["stats"][stat].as_f64().unwrap()), [10.0, 60.0, 6.0, 40.0, 1.0, 5.0, 9.0]);
    assert_eq!(series["buckets"].to_string(), r#"{"2":2,"9.0":9,"+Inf":10}"#);
    let slice = json!({"start_ns": 1000 * MS, "end_ns": 2000 * MS, "count": 10, "sum": 60.0, "avg": 6.0, "buckets": series["buckets"]});
    assert_eq!(series["timeslices"], json!([slice]));
    assert_eq!(metrics["idle"]["series"][0]["stats"], json!({"count": 0}));
    assert!(run.text("csv").contains("w0,histogram,h,,10,6.6667,60.0000,40.0000,6.0000,"), "{}", run.text("csv"));
}

#[test]
fn names_follow_upstream_and_none_is_lost_to_a_clash() {
    let mut run = Run::new(2);
    let page = "# TYPE a_total counter\na_total 1\n# TYPE a_created gauge\na_created 1\n# TYPE a gauge\na 1\n\
                # TYPE b counter\nb_total 1\nbare_total 1\nx_uptime_seconds 1\n\
                # TYPE s summary\ns{quantile=\"0.5\"} NaN\ns_sum 1\n";
    run.scrape(1, 1, &format!("{page}l{{x=\"1\",y=\"2\"}} 1"));
    run.scrape(1, 2, &format!("{page}l{{y=\"2\",x=\"1\"}} 3"));
    run.scrape(0, 2, page);
    assert_eq!(run.write(None, Some((1, 2))), []);
    let metrics = &run.json()["metrics"];
    let shapes = metrics.as_object().unwrap().iter().map(|(name, metric)| {
        format!("{name} {} {}", metric["type"].as_str().unwrap(), metric["series"].as_array().unwrap().len())
    });
    let expected = ["a counter 2", "a_gauge gauge 2", "b counter 2", "bare_total unknown 2", "l unknown 1"];
    assert_eq!(shapes.collect::<Vec<_>>(), expected);
    assert_eq!(metrics["l"]["series"][0]["stats"]["avg"], 2.0);
}

#[test]
fn a_restarted_server_is_reported() {
    let mut run = Run::new(1);
    for (at_ms, page) in
        [(1000, counter(50)), (2000, counter(80)), (2500, String::new()), (3000, counter(10)), (4000, counter(60))]
    {
        run.scrape(0, at_ms, &page);
    }
    assert_eq!(codes(&run.write(None, Some((1000, 4000)))), ["server_metrics_reset"]);
    let series = &run.json()["metrics"]["c"]["series"][0];
    assert_eq!((&series["stats"]["total"], &series["timeslices"][1]["total"]), (&json!(10.0), &json!(0.0)));
}

#[test]
fn a_metric_with_ever_new_labels_leaves_room_for_the_others() {
    let mut run = Run::new(1);
    let flood: String = (0..MAX_COLUMNS_PER_FAMILY + 7).map(|id| format!("flood{{id=\"{id}\"}} 1\n")).collect();
    run.scrape(0, 1, &flood);
    run.scrape(0, 2, &format!("flood{{id=\"new\"}} 1\n{}", counter(1)));
    run.scrape(0, 3, &counter(4));
    let warnings = run.write(None, Some((3, 3)));
    assert!(warnings[0].message.contains("8 past the limits"), "{warnings:?}");
    assert_eq!(run.json()["metrics"]["c"]["series"][0]["stats"]["total"], 3.0);
}

#[test]
fn a_histogram_with_too_many_buckets_keeps_its_count() {
    let mut run = Run::new(1);
    for count in [1, 3] {
        let buckets: String = (0..1025).map(|bound| format!("h_bucket{{le=\"{bound}\"}} {count}\n")).collect();
        run.scrape(0, count, &format!("# TYPE h histogram\n{buckets}"));
    }
    run.write(None, Some((1, 3)));
    let series = &run.json()["metrics"]["h"]["series"][0];
    assert_eq!((&series["stats"]["count"], series.get("buckets")), (&json!(2), None));
}

#[test]
fn the_servers_text_stays_text() {
    let mut run = Run::new(1);
    run.scrape(
        0,
        1,
        "# HELP g @x, \"y\"\n# TYPE g gauge\ng{a=\"=1+1\",b=\"-1\"} 2\n# TYPE c_info gauge\nc_info{k=\"\\\"\"} 1",
    );
    run.write(None, Some((1, 1)));
    assert_eq!(run.json()["metrics"]["c_info"]["series"][0]["labels"]["k"], "\"");
    let csv = run.text("csv");
    assert!(csv.contains(",2.0000,'=1+1,-1,\"'@x, \"\"y\"\"\"\r\n\r\nEndpoint,Metric,Key,Value,Description"), "{csv}");
}

#[test]
fn any_cut_of_the_journal_keeps_the_scrapes_before_it() {
    let mut run = Run::new(1);
    let path = run.dir.path().join(FILE_NAME);
    let mut ends = Vec::new();
    for value in 0..3 {
        run.scrape(0, 1000 + value, &counter(value));
        ends.push(fs_err::metadata(&path).unwrap().len() as usize);
    }
    let whole = fs_err::read(&path).unwrap();
    for cut in 0..=whole.len() {
        fs_err::write(&path, &whole[..cut]).unwrap();
        let warnings = run.write(None, Some((1000, 2000)));
        match ends.iter().filter(|&&end| end <= cut).count() {
            0 => assert!(!run.dir.path().join("server_metrics_export.json").exists()),
            kept => {
                assert_eq!(warnings, []);
                assert_eq!(run.json()["metrics"]["c"]["series"][0]["stats"]["total"], (kept - 1) as f64);
            }
        }
    }
    let mut damaged = whole.clone();
    damaged[ends[1] - 1] ^= 1;
    fs_err::write(&path, damaged).unwrap();
    assert_eq!(codes(&run.write(None, Some((1000, 2000)))), ["server_metrics_damaged"]);
    fs_err::write(&path, "tracemill scrapes 2\n").unwrap();
    let error = export(run.dir.path(), &RunInfo::default(), None, None, 0).unwrap_err();
    assert!(error.to_string().contains("later tracemill"), "{error}");
}

#[test]
fn faults_are_reported_by_the_export_only_after_a_crash() {
    let mut run = Run::new(2);
    run.scrape(0, 1, &counter(1));
    run.writer.append(&Entry::Failure { endpoint: 1, fault: Fault::Status(401) }).unwrap();
    assert_eq!(codes(&run.write(Some((1, 2)), None)), ["server_metrics_unavailable"]);
    assert_eq!(run.json()["summary"]["endpoints_successful"], json!(["http://w0/metrics"]));
    assert_eq!(run.json()["metrics"], json!({}));
    run.writer.append(&Entry::Finished).unwrap();
    assert_eq!(run.write(Some((1, 2)), None), []);
}

#[test]
fn the_first_format_stays_readable() {
    let run = Run::new(0);
    fs_err::write(run.dir.path().join(FILE_NAME), include_bytes!("../../tests/fixtures/version-1.journal")).unwrap();
    run.write(None, Some((1000, 2000)));
    let metrics = &run.json()["metrics"];
    assert_eq!(metrics["c"]["series"][0]["stats"]["total"], 300.0);
    assert_eq!(metrics["h"]["series"][0]["stats"]["sum"], 0.25);
}

/// 40 counters, 40 gauges and 20 histograms of 20 buckets, of which most change with every scrape.
fn engine_page(scrape: u64) -> String {
    let labels = "engine=\"0\",model_name=\"organisation/model-name\"";
    let mut page = String::new();
    for id in 0..40 {
        let (total, level) = (scrape * id * 37, (scrape * id % 997) as f64 / 997.0);
        writeln!(page, "# TYPE e:count{id}_total counter\ne:count{id}_total{{{labels}}} {total}").unwrap();
        writeln!(page, "# TYPE e:level{id} gauge\ne:level{id}{{{labels}}} {level}").unwrap();
    }
    for id in 0..20 {
        writeln!(page, "# TYPE e:time{id} histogram").unwrap();
        for bound in 1..=20 {
            writeln!(page, "e:time{id}_bucket{{{labels},le=\"{bound}.0\"}} {}", scrape * bound / 4).unwrap();
        }
        let sum = scrape as f64 * 1.37;
        writeln!(page, "e:time{id}_sum{{{labels}}} {sum}\ne:time{id}_count{{{labels}}} {}", scrape * 5).unwrap();
    }
    page
}

/// With `TRACEMILL_TEST_SCRAPES=10800` this is an hour, and gives the figures of docs/server-metrics.md.
#[test]
fn a_large_deployment_keeps_every_total() {
    let scrapes: u64 = std::env::var("TRACEMILL_TEST_SCRAPES").map_or(4, |count| count.parse().unwrap());
    let cpu_time = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let mut run = Run::new(40);
    for scrape in 0..=scrapes {
        let page = engine_page(scrape);
        (0..40).for_each(|endpoint| run.scrape(endpoint, 1_800_000_000_000 + scrape * 333, &page));
    }
    let scraped = cpu_time();
    run.write(None, Some((1_800_000_000_000, 1_800_000_000_000 + scrapes * 333)));
    let size = |name| fs_err::metadata(run.dir.path().join(name)).unwrap().len() / 1_000_000;
    println!("{} MB of journal in {scraped:.1?} of CPU", size(FILE_NAME));
    println!("{} MB of JSON in {:.1?} of CPU", size("server_metrics_export.json"), cpu_time() - scraped);
    println!("peak memory: {} MiB", getrusage(UsageWho::RUSAGE_SELF).unwrap().max_rss() >> 10);
    let csv = run.text("csv");
    assert_eq!(csv.matches(&format!(",e:count39,,{}.0000,", scrapes * 39 * 37)).count(), 40);
    assert_eq!(csv.matches(&format!(";20.0={}\r\n", scrapes * 5)).count(), 40 * 20);
}
