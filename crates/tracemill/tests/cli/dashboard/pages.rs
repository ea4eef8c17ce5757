//! The views in a browser. They are the same on the server and in a report.

use serde_json::json;

use super::Site;
use super::browser::Browser;
use super::made_up::{HOSTILE, curve, point};

const ENTER: &str = "\u{e007}";
const SELECT_ALL: &str = "\u{e009}a\u{e000}";
const LEGEND: &str = ".legend-list button";
const ROWS: &str = "table[aria-label=Points] tbody tr";

/// Opens each address, runs `test` with it, and then requires a silent console and no outside request.
fn on_both(site: &Site, test: impl Fn(&Browser, &str)) {
    let (browser, served) = (Browser::start(), site.serve(&[]));
    for url in [served.url.clone(), format!("file://{}", site.report().display())] {
        browser.open(&url);
        test(&browser, &url);
        assert_eq!(browser.complaints(&url), [""; 0], "on {url}");
    }
}

#[track_caller]
fn assert_shows(browser: &Browser, selector: &str, parts: &[&str]) {
    let text = browser.texts(selector).join("\n");
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in {text:?}"));
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_reader_filters_overlays_a_run_shares_the_address_and_opens_a_point() {
    on_both(&Site::made_up(), |browser, url| {
        assert_eq!(browser.texts(LEGEND), ["B200 · vllm · fp8", "H200 · vllm · fp8"]);
        browser.press("[id='hardware:h200']", ENTER);
        assert_eq!((browser.texts(LEGEND).len(), browser.texts(ROWS).len()), (1, 4));
        assert_eq!(browser.script("return document.activeElement.id", ()), "hardware:h200");
        browser.click("[id='overlay:trial']");
        browser.click("#y option[value=cost]");
        browser.click("#log_y");
        browser.click("#only_optimal");
        assert_eq!(browser.texts(LEGEND), ["H200 · vllm · fp8", "H200 · vllm · fp8 (unofficial trial)"]);
        let rows = browser.texts(ROWS);
        // $1.22 an hour at 800 tokens/s.
        assert!(rows.len() == 6 && rows[0].contains("0.424") && rows[0].contains("peak"), "{rows:?}");
        assert_shows(
            browser,
            &format!("{ROWS}:last-child"),
            &["unofficial", "invalid", "1 warning", "25.0%", "0.0847 to 3.39"],
        );

        browser.open(&browser.url());
        assert_eq!(browser.texts(ROWS), rows);
        assert_eq!(browser.script("return document.querySelector('.chart').layout.yaxis.type", ()), "log");
        assert_shows(browser, ".ytitle, .xtitle", &["($/M tok)", "(tok/s/user)"]);
        browser.click("[id='export:CSV']");
        assert_eq!(String::from_utf8(browser.download("csv")).unwrap().lines().count(), 7);
        browser.click("[id='export:PNG']");
        assert!(browser.download("png").starts_with(b"\x89PNG"));

        browser.click_mark(".scatterlayer .trace:first-child .point:last-child");
        assert_eq!(browser.texts("h1"), ["H200 · vllm · fp8, tp8, concurrency 4"]);
        browser.back();
        browser.click(&format!("{ROWS}:last-child a"));
        browser.open(&browser.url());
        assert_shows(browser, "main", &["too many failures", "few requests", "95%: 100 to 4,000", "engine:1"]);

        assert_eq!(browser.complaints(url), [""; 0]);
        // The check itself must be able to fail.
        browser.open(url);
        browser.script("console.warn('on purpose')", ());
        let complaints = browser.complaints("nothing:");
        assert!(complaints[0].contains("on purpose") && complaints.iter().any(|each| each == url), "{complaints:?}");
    });
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn every_other_view_shows_its_figures() {
    let site = Site::made_up();
    site.replay();
    site.expect(0, "results ingest run --unofficial --name replay --gpus 1 --hardware h200");
    on_both(&site, |browser, _| {
        browser.click("[id='view:best']");
        browser.press("#interactivity", &format!("{SELECT_ALL}40{ENTER}"));
        // $1.73 an hour at 800 tokens/s.
        assert_shows(browser, ".tiles", &["B200 · vllm · fp8", "concurrency 8", "0.601"]);
        browser.press("#ttft", &format!("0.01{ENTER}"));
        assert_shows(browser, ".empty", &["No point meets"]);

        browser.click("[id='view:history']");
        browser.press("#at", &format!("{SELECT_ALL}50{ENTER}"));
        assert_shows(browser, "tbody tr:first-child", &["2026-02-10", "400", "+100.0%", "a new kernel"]);

        browser.click("[id='view:accuracy']");
        assert_shows(browser, "tbody", &["tp8", "80.0% ± 1.0", "90.0%", "failed"]);
        browser.click("tbody a");
        assert_eq!(browser.texts("article").len(), 3);
        browser.click("#only_failed");
        assert_eq!(browser.texts("article h2"), ["Question 1 failed"]);

        browser.click("[id='view:sweeps']");
        assert_shows(browser, "main", &["83.3%", "5 succeeded", "1 failed"]);
        browser.click("a[href$='id=february']");
        assert_eq!(browser.texts("table[aria-label=Jobs] .badge.bad"), ["failed"]);
        browser.back();
        browser.click("table[aria-label=Runs] a");
        assert_shows(browser, "h1", &["replay"]);
        browser.click("a[href*='overlay=']");
        assert_shows(browser, ".annotation", &["Simulated, not measured"]);
        browser.click(&format!("{ROWS} a"));
        let titles = ["Output throughput", "Open requests", "Time to first token", "Prefix cache hits", "Provenance"];
        assert_shows(browser, "h2, h3", &titles);
        assert_shows(browser, ".legendtext", &["Possible", "Main agent", "Subagent"]);
        assert_shows(browser, ".notice", &["Simulated"]);

        browser.go("frontier?model=owl&workload=8k1k&hardware=none");
        assert_shows(browser, ".empty", &["No points to show"]);
        browser.go("frontier?model=lark");
        assert_shows(browser, ".notice", &["no points for lark"]);
        browser.go("constructor");
        assert_shows(browser, ".empty", &["no such view"]);
    });
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn sparse_and_unofficial_results_show_what_they_have() {
    let site = Site::new();
    let trial = json!({ "run": "trial", "official": false });
    let mut sparse = point(4, 0.0, 200.0, &trial);
    sparse["metrics"] = json!({ "tput_per_gpu": 200.0, "p99_ttft": 1.0 });
    let eval = json!({
        "run": "exam", "official": false, "task": "gsm8k", "threshold": 0.91, "metrics": { "em_strict": 0.9098 },
    });
    site.ingest([sparse, point(8, 50.0, 400.0, &trial), point(4, 0.0, 0.0, &eval)]);
    on_both(&site, |browser, _| {
        browser.click("[id='view:accuracy']");
        assert_shows(browser, "tbody", &["90.98%", "91.0%", "failed"]);
        browser.go("best?x=ttft&stat=p99&interactivity=10");
        assert_shows(browser, ".empty", &["No point has a p99 interactivity"]);
        browser.go("frontier?x=ttft&stat=p99");
        browser.click(&format!("{ROWS} a"));
        // $1.22 an hour at 200 tokens/s.
        assert_shows(browser, ".tiles", &["1.69"]);
    });
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn hostile_names_stay_text_in_every_view_and_in_csv() {
    let site = Site::new();
    site.add_sweep(HOSTILE, "h200", HOSTILE, HOSTILE, HOSTILE);
    on_both(&site, |browser, _| {
        let stays_text = |selector: &str| {
            assert_shows(browser, selector, &[HOSTILE]);
            assert_eq!(browser.texts("img, svg a, a[href]:not([href^='#'])"), [""; 0]);
        };
        assert!(browser.hover(".scatterlayer .point").contains(HOSTILE));
        stays_text(LEGEND);
        browser.click("[id='export:CSV']");
        let csv = String::from_utf8(browser.download("csv")).unwrap();
        assert_eq!((csv.matches("\"'=cmd").count(), csv.matches("=cmd").count()), (16, 16), "{csv}");
        for (link, place) in [
            (&*format!("{ROWS} a"), ".notice"),
            ("[id='view:best']", ".tiles"),
            ("[id='view:history']", "tbody li"),
            ("[id='view:accuracy']", "h1"),
            ("tbody a", "pre"),
            ("[id='view:sweeps']", "tbody a"),
            ("tbody a", "pre"),
        ] {
            browser.click(link);
            stays_text(place);
        }
    });
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn an_empty_store_says_what_to_do() {
    let site = Site::new();
    tracemill_store::Store::create(&site.dir().join("r.db")).unwrap();
    on_both(&site, |browser, _| {
        for view in ["frontier", "best", "history", "accuracy", "sweeps"] {
            browser.go(view);
            assert_shows(browser, ".empty", &[" yet"]);
        }
    });
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_crowded_chart_starts_with_the_best_of_each_chip_and_keeps_an_overlay_and_its_twin() {
    let site = Site::new();
    let series = |speed: u32| {
        let hardware = if speed <= 9 { "b200" } else { "h200" };
        curve(speed.into(), &json!({ "hardware": hardware, "framework": format!("e{speed}") }))
    };
    let trial = curve(0.5, &json!({ "run": "trial", "official": false, "framework": "e10" }));
    site.ingest((1..=18).flat_map(series).chain(trial));
    on_both(&site, |browser, _| {
        let leaders = ["B200 · e9 · fp8", "H200 · e18 · fp8"];
        assert_eq!(browser.texts(LEGEND), leaders);
        browser.click("#y option[value=cost]");
        assert_eq!(browser.texts(LEGEND), leaders);
        browser.click("[id='overlay:trial']");
        assert_eq!(browser.texts(LEGEND)[1..3], ["H200 · e10 · fp8", "H200 · e10 · fp8 (unofficial trial)"]);
        browser.click("#one_per_chip");
        assert_eq!(browser.texts(LEGEND).len(), 19);
        browser.click(LEGEND);
        assert_eq!(browser.texts(ROWS).len(), 18 * 4);
    });
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn the_report_of_one_run_opens_on_its_charts() {
    let site = Site::new();
    site.replay();
    site.expect(0, "report run");
    let (browser, url) = (Browser::start(), format!("file://{}/report.html", site.dir().display()));
    browser.open(&url);
    assert_shows(&browser, "h2", &["Over time", "Distributions", "Lanes and subagents"]);
    browser.click("[id='view:frontier']");
    assert_eq!(browser.texts(".ytitle"), ["Throughput of the deployment (tok/s)"]);
    browser.click("[id='view:best']");
    assert_shows(&browser, ".notice", &["A cost needs the number of GPUs"]);
    assert_eq!(browser.complaints(&url), [""; 0]);
}
