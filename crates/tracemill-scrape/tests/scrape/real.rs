use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::support::{ONLY_AT_BOUNDARIES, Run, reply, serve, target, wait_until};

fn component(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; see .ci/run"))
}

#[test]
#[ignore = "needs a llama-server started with --metrics"]
fn scrapes_llama_server() {
    let url = format!("{}/metrics", component("TRACEMILL_TEST_LLAMA_URL").trim_end_matches('/'));
    let run = Run::of(vec![target(&url)], ONLY_AT_BOUNDARIES, |scraper, _| scraper.mark());
    let metrics = &run.json()["metrics"];
    assert_eq!(metrics["llamacpp:prompt_tokens"]["type"], "counter");
    assert_eq!(metrics["llamacpp:requests_processing"]["type"], "gauge");
}

#[test]
#[ignore = "needs the harness"]
fn the_harness_loads_the_export_and_finds_nothing_unknown_in_it() {
    let requests = Arc::new(AtomicU64::new(0));
    let counted = Arc::clone(&requests);
    let engine = serve(move |_, socket| {
        let n = counted.fetch_add(1, SeqCst);
        let page = format!(
            "# TYPE c_total counter\nc_total{{a=\"b\"}} {n}\n# TYPE g gauge\ng {n}.5\nu {n}\n# TYPE h_seconds histogram\n\
             h_seconds_bucket{{le=\"1.0\"}} {n}\nh_seconds_bucket{{le=\"+Inf\"}} {n}\nh_seconds_sum {n}\nh_seconds_count {n}\n"
        );
        reply(socket, "200 OK", page)
    });
    let run = Run::of(vec![engine], Duration::from_millis(20), |_, _| wait_until(|| requests.load(SeqCst) > 8));
    let script = "import json, sys\n\
                  from aiperf.common.models.server_metrics_models import ServerMetricsExportData as Model\n\
                  data = json.load(open(sys.argv[1]))\n\
                  again = Model.model_validate(data).model_dump(mode='json', exclude_none=True)\n\
                  assert sorted(again['metrics']) == ['c', 'g', 'h_seconds', 'u'] and again == data, again";
    let output = Command::new(format!("{}/bin/python", component("TRACEMILL_TEST_HARNESS")))
        .args(["-c", script])
        .arg(run.dir.path().join("server_metrics_export.json"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
