//! The file that `tracemill report` writes.

use serde_json::{Value, json};

use super::made_up::{HOSTILE, curve};
use super::{Site, each};

fn snapshot(site: &Site, file: &str) -> Value {
    let page = fs_err::read_to_string(site.dir().join(file)).unwrap();
    serde_json::from_str(page.split_once("id=\"data\">").unwrap().1.split_once("</script>").unwrap().0).unwrap()
}

#[test]
fn a_store_and_a_sweep_become_one_file_that_can_reach_nothing() {
    let site = Site::made_up();
    site.add_sweep("hostile", "h100", HOSTILE, HOSTILE, HOSTILE);
    assert_eq!(site.expect(0, "report -o out/all.html --title <b>").stdout, "out/all.html\n");
    let page = fs_err::read_to_string(site.dir().join("out/all.html")).unwrap();
    assert!(
        page.contains("connect-src 'none'") && page.contains("<title>&lt;b></title>") && !page.contains("<img src=x")
    );
    assert!(page.len() < 5_000_000, "{} bytes", page.len());
    assert_eq!(each(&snapshot(&site, "out/all.html")["overview"]["subjects"], "/model"), [HOSTILE, "owl"]);

    site.expect(0, "report sweep");
    assert_eq!(each(&snapshot(&site, "report.html")["runs"], "/id"), ["hostile"]);
    site.expect(0, "report --db r.db --model owl");
    let narrowed = snapshot(&site, "report.html");
    assert!(each(&narrowed["points"], "").len() == 16 && !narrowed.to_string().contains("hostile"));
    assert!(site.expect(0, "report --model typo").stderr.contains("no point and no eval"));
}

#[test]
fn a_single_run_needs_no_store_and_has_a_chart_without_its_gpus() {
    let site = Site::new();
    site.replay();
    for (flags, y) in [("", "total-throughput"), (" --gpus 2 --hardware h200", "throughput")] {
        site.expect(0, &format!("report run{flags}"));
        let snapshot = snapshot(&site, "report.html");
        assert_eq!(snapshot["overview"]["subjects"][0]["axes"]["y"], y);
        let id = snapshot["points"][0]["point"]["id"].as_str().unwrap();
        assert_eq!(snapshot["details"][id]["timeline"]["lanes_in_run"], 6);
    }
    assert!(!site.dir().join("r.db").exists());
}

#[test]
fn bad_input_is_named_and_replaces_nothing() {
    let site = Site::new();
    assert!(site.expect(2, "report").stderr.contains("there is no store"));
    site.ingest(curve(1.0, &json!({})));
    let cases = [
        ("report r.db", "give it with --db"),
        ("report nowhere", "nowhere"),
        ("report points.json --db r.db", "cannot be used with"),
        ("report --prices points.json", "points.json"),
        ("report -o r.db", "is no HTML file"),
        ("report points.json -o points.json", "is no HTML file"),
        ("report -o .", "is no HTML file"),
    ];
    for (args, cause) in cases {
        let stderr = site.expect(2, args).stderr;
        assert!(stderr.contains(cause) && !site.dir().join("report.html").exists(), "{args}: {stderr}");
    }
    let mut rows = curve(1.0, &json!({})).to_vec();
    rows[0]["conc"] = "many".into();
    site.write("flawed.json", Value::from(rows));
    assert!(site.expect(1, "report flawed.json").stderr.contains("skipped flawed.json"));
    assert_eq!(each(&snapshot(&site, "report.html")["points"], "").len(), 3);
}
