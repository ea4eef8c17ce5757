//! The routes of `tracemill serve`.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::made_up::{HOSTILE, curve, point};
use super::{Served, Site, each};

const OWL: &str = "model=owl&workload=8k1k";

/// The head and the body of the reply to a request that is written by hand.
fn exchange(served: &Served, request_line: &str, headers: &str) -> (String, String) {
    let mut socket = TcpStream::connect(served.url.trim_start_matches("http://").trim_end_matches('/')).unwrap();
    write!(socket, "{request_line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n").unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).unwrap();
    reply.split_once("\r\n\r\n").map(|(head, body)| (head.to_owned(), body.to_owned())).unwrap()
}

#[test]
fn a_frontier_has_the_optimal_points_their_costs_and_the_peak() {
    let site = Site::made_up();
    let served = site.serve(&[]);
    let subject = &served.get("overview")["subjects"][0];
    assert_eq!(subject["dates"], json!(["2026-02-10", "2026-01-10"]));
    assert_eq!(each(&subject["unofficial_runs"], "/id"), ["trial"]);
    assert_eq!([&subject["stats"]["ttft"], &subject["stats"]["latency"]], [&json!(["median"]), &json!([])]);

    let marks =
        |query: &str| served.get(&format!("frontier?{OWL}&hardware=h200{query}"))["frontiers"][0]["marks"].take();
    assert_eq!(each(&marks(""), "/y"), [600.0, 800.0, 400.0, 200.0]);
    assert_eq!(each(&marks(""), "/optimal"), [false, true, true, true]);
    assert_eq!(each(&marks(""), "/peak"), [Value::Null, "reached".into(), Value::Null, Value::Null]);
    assert_eq!(each(&marks("&as_of=2026-01-31"), "/y"), [300.0, 400.0, 200.0, 100.0]);
    assert_eq!(marks("&run=january"), marks("&as_of=2026-01-31"));
    assert_eq!(marks("&y=cost&tier=rental")[1]["y"], 2.05 * 1e6 / (3600.0 * 800.0));

    let overlaid = served.get(&format!("frontier?{OWL}&overlay=trial"));
    assert_eq!(each(&overlaid["frontiers"], "/series/unofficial_run"), [Value::Null, Value::Null, "trial".into()]);
    assert_eq!(
        [&overlaid["points"][11]["error_rate"], &overlaid["points"][11]["valid"]],
        [&json!(0.25), &json!(false)]
    );
    assert_eq!(served.get(&format!("frontier?{OWL}&overlay=trial&only_sound=true"))["frontiers"][2], Value::Null);
}

#[test]
fn history_and_the_best_deployment_follow_a_target_and_the_given_prices() {
    let site = Site::made_up();
    site.write("prices.csv", "date,hardware,ours\n2026-01-01,h200,1.44\n2026-01-01,b200,36\n");
    let served = site.serve(&["--prices", "prices.csv"]);
    let steps = served.get(&format!("history?{OWL}&hardware=h200&at=50"))["histories"][0]["steps"].take();
    assert_eq!(each(&steps, "/y"), [200.0, 400.0]);
    assert_eq!(each(&steps, "/changes/0/description/0"), [Value::Null, "a new kernel".into()]);

    let choices = served.get(&format!("best?{OWL}&interactivity=40"))["choices"].take();
    assert_eq!(each(&choices, "/series/hardware"), ["h200", "b200"]);
    assert_eq!(each(&choices, "/dollars_per_million_tokens"), [1.0, 12.5]);
    let unmet = served.get(&format!("best?{OWL}&interactivity=40&ttft=0.1"));
    assert_eq!((&unmet["choices"], each(&unmet["out_of_reach"], "").len()), (&json!([]), 2));
}

#[test]
fn points_evals_and_runs_are_listed_and_opened() {
    let site = Site::made_up();
    let served = site.serve(&[]);
    let mut listed: Value = serde_json::from_str(&site.expect(0, "results list --json").stdout).unwrap();
    listed.as_array_mut().unwrap().iter_mut().for_each(|point| _ = point.as_object_mut().unwrap().remove("latest"));
    assert_eq!(served.get("points"), json!({ "total": 8, "items": listed }));
    assert_eq!(served.get("points?offset=7&limit=5")["items"], json!([listed[7]]));
    assert_eq!(served.get("points?all=true&offset=99"), json!({ "total": 16, "items": [] }));
    let page = served.get(&format!("point?id={}", listed[7]["id"].as_str().unwrap()));
    assert_eq!([&page["point"], &page["run"]["id"], &page["detail"]], [&listed[7], &json!("february"), &Value::Null]);

    let eval = served.get("evals?model=owl&task=gsm8k")["items"][0].take();
    assert_eq!([&eval["score"], &eval["threshold"], &eval["passed"]], [&json!(0.8), &json!(0.9), &json!(false)]);
    assert_eq!(served.get("evals?task=other")["total"], 0);
    let samples = |query: &str| served.get(&format!("samples?eval={}{query}", eval["id"].as_str().unwrap()));
    assert_eq!(each(&samples("&offset=1")["items"], "/doc_id"), [1, 2]);
    assert_eq!(each(&samples("&only_failed=true")["items"], "/doc_id"), [1]);

    assert_eq!(each(&served.get("runs")["items"], "/id"), ["trial", "february", "january"]);
    assert_eq!(served.get("run?id=february")["jobs"], json!({ "succeeded": 5, "failed": 1 }));
    assert_eq!(served.get("reliability")["items"], json!([{ "hardware": "h200", "succeeded": 5, "total": 6 }]));
    assert_eq!(served.get("reliability?days=1")["items"], json!([]));
}

#[test]
fn a_bad_query_gets_its_cause_as_json() {
    let site = Site::made_up();
    let served = site.serve(&[]);
    let cases = [
        ("frontier".to_owned(), 400, "give one `model`"),
        (format!("frontier?{OWL}&model=other"), 400, "give one `model`"),
        (format!("frontier?{OWL}&hardwar=h200"), 400, "no parameter \"hardwar\"; this route takes model, hardware"),
        (format!("frontier?{OWL}&y=speed"), 400, "is not one of throughput"),
        (format!("frontier?{OWL}&y=cost&y=cost"), 400, "give it once"),
        (format!("frontier?{OWL}&as_of=2026-02-30"), 400, "`as_of` cannot be"),
        (format!("frontier?{OWL}&as_of=2026-02-01&run=trial"), 400, "not both"),
        (format!("frontier?{OWL}&tier=free"), 400, "the tiers are"),
        (format!("frontier?{OWL}&overlay=%27%20OR%201=1%20--%ff%00"), 404, "no run"),
        (format!("history?{OWL}"), 400, "`at` is missing"),
        (format!("history?{OWL}&at=NaN"), 400, "above 0"),
        (format!("best?{OWL}&ttft=-1"), 400, "above 0"),
        ("points?workload=long".to_owned(), 400, "is not a workload"),
        ("points?limit=5001".to_owned(), 400, "5000 at most"),
        ("points?offset=-1".to_owned(), 400, "`offset` cannot be"),
        ("points?all=true&run=trial".to_owned(), 400, "without `as_of`"),
        (format!("points?{}", "model=a&".repeat(300)), 400, "shorten it"),
        (format!("points?model={}", "a".repeat(20_000)), 400, "shorten it"),
        ("point".to_owned(), 400, "`id` is missing"),
        ("point?id=12".to_owned(), 400, "16 hex digits"),
        ("point?id=0123456789abcdef".to_owned(), 404, "no point"),
        ("samples?eval=0123456789abcdef".to_owned(), 404, "no eval"),
        ("samples?eval=0123456789abcdef&limit=201".to_owned(), 400, "200 at most"),
        ("run?id=march".to_owned(), 404, "no run"),
        ("reliability?days=0".to_owned(), 400, "`days` cannot be"),
        ("overview?x=1".to_owned(), 400, "takes none"),
        ("r.db".to_owned(), 404, "the routes are"),
    ];
    for (request, status, cause) in cases {
        let (found, body) = served.text(&request);
        let error = serde_json::from_str::<Value>(&body).unwrap()["error"].take();
        assert!(found == status && error.as_str().unwrap().contains(cause), "{request}: {found} {body}");
    }
}

#[test]
fn only_reads_under_a_local_name_are_answered() {
    let site = Site::made_up();
    let before = fs_err::read(site.dir().join("r.db")).unwrap();
    let served = site.serve(&["--allow-host", "bench.example"]);
    let status = |line: &str, host: &str| exchange(&served, line, &format!("Host: {host}")).0[9..12].to_owned();
    for host in ["localhost", "LOCALHOST:9", "127.0.0.1:80", "[::1]:8050", "bench.example:443"] {
        assert_eq!(status("GET /api/v1/runs", host), "200", "{host}");
    }
    for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", ""] {
        assert_eq!([status("GET /api/v1/runs", host), status("GET /", host)], ["403", "403"], "{host}");
    }
    for method in ["POST", "PUT", "DELETE"] {
        assert_eq!(status(&format!("{method} /api/v1/runs"), "localhost"), "405");
    }
    assert_eq!([status("GET /r.db", "localhost"), status("GET /../r.db", "localhost")], ["404", "404"]);

    let (head, page) = exchange(&served, "GET /", "Host: localhost");
    assert!(head.contains("frame-ancestors 'none'") && page.contains("default-src 'none'; script-src 'sha256-"));
    let tag = head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
    assert!(exchange(&served, "GET /", &format!("Host: localhost\r\nIf-None-Match: {tag}")).0.contains("304"));
    assert!(fs_err::read(site.dir().join("r.db")).unwrap() == before);
}

#[test]
fn a_hostile_name_can_be_queried_and_stays_text_in_csv() {
    let site = Site::new();
    site.ingest(curve(1.0, &json!({ "model": HOSTILE, "run": HOSTILE })));
    let served = site.serve(&[]);
    let encoded: String = HOSTILE.bytes().map(|byte| format!("%{byte:02x}")).collect();
    assert_eq!(
        served.get(&format!("frontier?model={encoded}&workload=8k1k"))["frontiers"][0]["series"]["model"],
        HOSTILE
    );
    assert_eq!(served.get(&format!("run?id={encoded}"))["points"], 4);
    let (_, csv) = served.text("points?csv=true");
    assert_eq!((csv.lines().count(), csv.matches("\"'=cmd").count(), csv.matches("=cmd").count()), (5, 8, 8));
}

#[test]
fn the_server_answers_during_an_ingest_and_then_shows_its_results() {
    let site = Site::made_up();
    let (served, db) = (site.serve(&[]), site.dir().join("r.db"));
    site.write("new.json", Value::from(curve(1.0, &json!({ "run": "new", "model": "lark" })).to_vec()));
    let batch = tracemill_store::read(&[site.dir().join("new.json")], &Default::default()).unwrap();
    // The approval is asked for inside the transaction.
    let is_unchanged = |_: &_| served.get("points")["total"] == 8;
    tracemill_store::Store::open(&db).unwrap().ingest_if(batch, is_unchanged).unwrap();
    assert_eq!(each(&served.get("overview")["subjects"], "/model"), ["lark", "owl"]);

    fs_err::remove_file(&db).unwrap();
    let (status, body) = served.text("points");
    assert!(status == 503 && body.contains("there is no store") && !db.exists(), "{status} {body}");
}

#[test]
fn a_crowded_frontier_is_cut_to_its_optimal_points() {
    let site = Site::new();
    // One in a hundred lies on a line that beats the others.
    let crowd = (1..=4000).map(|conc: u32| {
        let throughput = if conc.is_multiple_of(100) { 1000.0 + f64::from(conc) } else { 1.0 };
        point(conc, 5000.0 - f64::from(conc.next_multiple_of(100)), throughput, &json!({}))
    });
    site.ingest(crowd);
    let answer = site.serve(&[]).get(&format!("frontier?{OWL}"));
    assert_eq!(each(&answer["frontiers"][0]["marks"], "/optimal"), [true; 40]);
    assert_eq!((each(&answer["points"], "").len(), &answer["omitted"]), (40, &json!(3960)));
}

#[test]
fn a_missing_store_or_a_taken_port_is_bad_usage() {
    let site = Site::new();
    assert!(site.expect(2, "serve --port 0").stderr.contains("there is no store"));
    site.ingest(curve(1.0, &json!({})));
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert!(site.expect(2, &format!("serve --port {}", taken.local_addr().unwrap().port())).stderr.contains("--port"));
}
