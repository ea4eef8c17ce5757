use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tracemill_measure::RunInfo;
use tracemill_scrape::{Target, export};

use crate::support::{ONLY_AT_BOUNDARIES, Run, reply, serve, target, wait_until};

const FAST: Duration = Duration::from_millis(10);

fn page(tokens: u64) -> String {
    format!("# TYPE tokens_total counter\ntokens_total {tokens}\n")
}

fn engine() -> (Target, Arc<AtomicU64>) {
    let tokens = Arc::new(AtomicU64::new(100));
    let counted = Arc::clone(&tokens);
    (serve(move |_, socket| reply(socket, "200 OK", page(counted.load(SeqCst)))), tokens)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_mark_reaches_the_disk_while_the_run_goes_on() {
    let (engine, tokens) = engine();
    let run = Run::of(vec![engine.clone(), engine], ONLY_AT_BOUNDARIES, |scraper, dir| {
        tokens.fetch_add(7, SeqCst);
        scraper.mark();
        wait_until(|| {
            export(dir.path(), &RunInfo::default(), None, Some((0, u64::MAX)), 0).unwrap();
            let csv = fs_err::read_to_string(dir.path().join("server_metrics_export.csv"));
            csv.is_ok_and(|csv| csv.contains("tokens,,7.0000"))
        });
        tokens.fetch_add(5, SeqCst);
    });
    assert_eq!(run.warnings, []);
    let series = &run.json()["metrics"]["tokens"]["series"];
    assert_eq!(series.as_array().unwrap().len(), 1, "a URL that is given twice counts once");
    assert_eq!(series[0]["stats"]["total"], 12.0);
}

#[test]
fn each_bad_endpoint_gets_one_warning_and_the_good_one_is_kept() {
    let flood = |piece: Vec<u8>, pause| {
        serve(move |_, socket| {
            socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            (0..2000).try_for_each(|_| socket.write_all(&piece).map(|()| std::thread::sleep(pause)))
        })
    };
    let fixed = |status: &'static str, body: Vec<u8>| serve(move |_, socket| reply(socket, status, &body));
    let (elsewhere, visits) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let counted = Arc::clone(&elsewhere);
    let other = serve(move |_, socket| reply(socket, "200 OK", page(counted.fetch_add(1, SeqCst)))).url;
    let counted = Arc::clone(&visits);
    let bomb = gzip(&vec![b'#'; 17 << 20]);
    let bad = [
        (serve(|_, _| Ok(())), "answer"),
        (flood(b"#".to_vec(), FAST), "answer"),
        (flood(b"a 1\n".repeat(1 << 16), Duration::ZERO), "past the limit of 16 MiB"),
        (serve(|_, socket| socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n")), "16 MiB"),
        (fixed("200 OK\r\nContent-Encoding: gzip", bomb), "16 MiB"),
        (fixed("200 OK", b"<html>\n<body>Welcome</body>\n</html>".to_vec()), "not Prometheus text"),
        (fixed("200 OK", b"[{\"iter\": 1}]".to_vec()), "return_perf_metrics"),
        (fixed("200 OK", vec![0xff, 0, 0xfe]), "not Prometheus text"),
        (fixed("200 OK", Vec::new()), "holds none"),
        (fixed("404 Not Found", Vec::new()), "--enable-metrics"),
        (fixed("401 Unauthorized", Vec::new()), "--api-key"),
        (fixed("302 Found\r\nLocation: /metrics", Vec::new()), "in a circle"),
        (serve(move |_, socket| reply(socket, &format!("307 Go\r\nLocation: {other}"), "")), "another server"),
        (serve(|_, socket| socket.write_all(b"SSH-2.0\r\n\r\n")), "check that the server is up"),
        (serve(move |_, _| Err(std::io::Error::other(counted.fetch_add(1, SeqCst).to_string()))), "server is up"),
    ];
    let (engine, tokens) = engine();
    let targets = bad.iter().map(|(target, _)| target.clone()).chain([engine.clone()]).collect();
    let run = Run::of(targets, ONLY_AT_BOUNDARIES, |_, dir| {
        // The slow endpoints aside, each must have failed before the run ends, however busy the machine is.
        wait_until(|| {
            let warnings = export(dir.path(), &RunInfo::default(), None, None, 0).unwrap();
            warnings.iter().filter(|warning| !warning.message.contains("did not answer")).count() >= bad.len() - 2
        });
        tokens.fetch_add(9, SeqCst);
    });
    assert_eq!(run.warnings.len(), bad.len(), "{:#?}", run.warnings);
    for ((target, expected), warning) in bad.iter().zip(&run.warnings) {
        assert!(warning.message.contains(&target.shown) && warning.message.contains(expected), "{warning:?}");
    }
    assert_eq!(elsewhere.load(SeqCst), 0);
    assert!(visits.load(SeqCst) <= 2);
    assert_eq!(run.json()["summary"]["endpoints_successful"], serde_json::json!([engine.shown]));
    assert_eq!(run.json()["metrics"]["tokens"]["series"][0]["stats"]["total"], 9.0);
}

#[test]
fn pages_are_found_behind_a_redirect_gzip_or_another_path() {
    let redirecting = serve(|head, socket| match head.starts_with("get /metrics/ ") {
        true => reply(socket, "200 OK", page(1)),
        false => reply(socket, "307 Temporary Redirect\r\nLocation: /metrics/", ""),
    });
    let compressing = serve(|_, socket| reply(socket, "200 OK\r\nContent-Encoding: gzip", gzip(page(1).as_bytes())));
    let tensorrt = serve(|head, socket| {
        reply(socket, "200 OK", if head.starts_with("get /prometheus/metrics ") { page(1) } else { "[]".to_owned() })
    });
    let closing = serve(|_, socket| reply(socket, "200 OK", page(1)).and(Err(std::io::ErrorKind::Other.into())));
    let router = Target { named_by_user: false, ..serve(|_, socket| reply(socket, "404 Not Found", "")) };
    let moved = tensorrt.shown.replace("/metrics", "/prometheus/metrics");
    let expected = serde_json::json!([redirecting.shown, compressing.shown, moved, closing.shown]);
    let run = Run::of(vec![redirecting, compressing, tensorrt, closing, router], ONLY_AT_BOUNDARIES, |_, _| {});
    assert_eq!(run.warnings, []);
    assert_eq!(run.json()["summary"]["endpoints_successful"], expected);
}

#[test]
fn an_outage_is_one_warning_and_loses_no_count() {
    let requests = Arc::new(AtomicU64::new(0));
    let counted = Arc::clone(&requests);
    let flaky = serve(move |_, socket| match counted.fetch_add(1, SeqCst) {
        0 => reply(socket, "200 OK", page(10)),
        1..4 => reply(socket, "503 Service Unavailable", ""),
        _ => reply(socket, "200 OK", page(50)),
    });
    let run = Run::of(vec![flaky], FAST, |_, _| wait_until(|| requests.load(SeqCst) > 5));
    assert_eq!(run.warnings.len(), 1);
    assert!(run.warnings[0].message.contains(": 3 of "), "{:?}", run.warnings);
    export(run.dir.path(), &RunInfo::default(), None, Some((0, u64::MAX)), 0).unwrap();
    assert_eq!(run.json()["metrics"]["tokens"]["series"][0]["stats"]["total"], 40.0);
}

#[test]
fn an_endpoint_that_stops_answering_cannot_hold_up_the_end() {
    let requests = AtomicU64::new(0);
    let stalling = serve(move |_, socket| match requests.fetch_add(1, SeqCst) {
        0 => reply(socket, "200 OK", page(1)),
        _ => Ok(()),
    });
    let run = Run::of(vec![stalling], ONLY_AT_BOUNDARIES, |_, _| {});
    assert!(run.warnings[0].message.contains("totals end before the run does"), "{:?}", run.warnings);
}

#[test]
fn a_page_that_becomes_empty_is_a_failed_scrape() {
    let requests = AtomicU64::new(0);
    let emptying = serve(move |_, socket| {
        reply(socket, "200 OK", if requests.fetch_add(1, SeqCst) == 0 { page(1) } else { String::new() })
    });
    let run = Run::of(vec![emptying], ONLY_AT_BOUNDARIES, |_, _| {});
    assert!(run.warnings[0].message.contains("became empty), so totals end before"), "{:?}", run.warnings);
}

#[test]
fn credentials_reach_the_server_and_no_file() {
    let guarded = serve(|head, socket| match head.contains("x-key: s3cret") && head.contains("?key=s3cret") {
        true => reply(socket, "200 OK", page(1)),
        false => reply(socket, "401 Unauthorized", ""),
    });
    let echoing = serve(|head, socket| reply(socket, "500 Oops", head));
    let targets = [guarded, echoing].map(|plain| Target {
        headers: vec![("X-Key".to_owned(), "s3cret".to_owned())],
        url: target(&format!("{}?key=s3cret", plain.shown.replace("//", "//me:s3cret@"))).url,
        ..plain
    });
    let run = Run::of(targets.to_vec(), ONLY_AT_BOUNDARIES, |_, _| {});
    assert_eq!(run.warnings.len(), 1);
    assert!(!run.warnings[0].message.contains("s3cret"));
    let files: Vec<_> = fs_err::read_dir(run.dir.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 3);
    assert!(files.iter().all(|file| !String::from_utf8_lossy(&fs_err::read(file).unwrap()).contains("s3cret")));
}
