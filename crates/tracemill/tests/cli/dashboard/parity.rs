//! A report computes in JavaScript what the server computes in Rust. Both must give the same answers.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Map, Value, json};
use tracemill_store::{Stat, Tokens, X, Y};

use super::browser::Browser;
use super::made_up::{curve, point, topology};
use super::{Served, Site, each};

const RUNS: u32 = 30;
/// Prices change in the middle of the runs, and one chip has none.
const PRICES: &str = "date,hardware,all_in_kw,owned,rented\n2026-01-03,h200,1.4,1.2,2\n2026-01-08,h200,1.3,1.1,\n\
    2026-01-05,b200,,1.7,2.6\n";

fn pick<T: Copy>(rng: &mut Pcg64, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

/// Few values, so that points tie and targets fall on points.
fn coarse(rng: &mut Pcg64) -> f64 {
    f64::from(rng.random_range(0..14)).powi(2) / 4.0
}

/// Any figure may be missing or zero.
fn random_run(rng: &mut Pcg64, number: u32) -> Vec<Value> {
    let run = json!({
        "run": format!("run{number}"), "date": format!("2026-01-{:02}", rng.random_range(1..13)),
        "official": !number.is_multiple_of(5), "append_only": rng.random_bool(0.4), "image": pick(rng, &["a", "a", "a", "b"]),
    });
    let mut names: Vec<String> = X::ALL.iter().flat_map(|x| [x.metric(Stat::Median), x.metric(Stat::P90)]).collect();
    let rates = "tput_per_gpu input_tput_per_gpu output_tput_per_gpu total_tput_tps joules_per_total_token power_valid";
    names.extend(rates.split(' ').map(str::to_owned));
    let mut points = Vec::new();
    for hardware in ["h200", "b200", "constructor"] {
        let mut shared = run.clone();
        (shared["hardware"], shared["workload"]) = (hardware.into(), pick(rng, &["8k1k", "agentic"]).into());
        (shared["simulated"], shared["spec_method"]) =
            (rng.random_bool(0.1).into(), pick(rng, &["none", "none", "mtp"]).into());
        for (tp, conc) in [2, 4].into_iter().flat_map(|tp| [1, 2, 4, 8, 16].map(|conc| (tp, conc))) {
            let mut point = point(conc, 0.0, 0.0, &shared);
            let figure = |name: &String| rng.random_bool(0.85).then(|| (name.clone(), coarse(rng).into()));
            point["metrics"] = names.iter().filter_map(figure).collect::<Map<_, _>>().into();
            let interval = json!({ "low": coarse(rng), "high": 50.0 });
            point["intervals"] = json!({ "tput_per_gpu": interval, "median_intvty": interval });
            (point["topology"], point["gpus"]) = (topology(tp), pick(rng, &[Some(tp), Some(tp), None]).into());
            (point["disagg"], point["valid"]) =
                (rng.random_bool(0.2).into(), pick(rng, &[None, Some(true), Some(false)]).into());
            point["client_bound"] = rng.random_bool(0.1).into();
            points.extend(rng.random_bool(0.8).then_some(point));
        }
    }
    points
}

fn random_request(rng: &mut Pcg64) -> String {
    let route = pick(rng, &["frontier", "frontier", "history", "best", "best"]);
    let mut parts = vec![format!("{route}?model=owl&workload={}", pick(rng, &["8k1k", "agentic"]))];
    let mut choices = vec![
        format!("stat={}", pick(rng, &["median", "p90"])),
        format!("tokens={}", pick(rng, Tokens::ALL).name()),
        format!("tier={}", pick(rng, &["owned", "rented"])),
        pick(rng, &["hardware=h200&hardware=constructor", "spec_method=none", "disagg=false", "only_sound=true"])
            .into(),
    ];
    if route == "best" {
        choices.extend(
            X::ALL
                .sample(rng, 2)
                .collect::<Vec<_>>()
                .into_iter()
                .map(|x| format!("{}={}", x.name(), coarse(rng) + 1.0)),
        );
    } else {
        choices.push(format!("x={}", pick(rng, X::ALL).name()));
        parts.push(format!("y={}", pick(rng, Y::ALL).name()));
    }
    if route == "history" {
        parts.push(format!("at={}", coarse(rng) + pick(rng, &[0.25, 3.3])));
    } else {
        let scopes =
            [format!("as_of=2026-01-{:02}", rng.random_range(1..15)), format!("run=run{}", rng.random_range(0..RUNS))];
        choices.push(scopes[usize::from(rng.random_bool(0.3))].clone());
        choices.push(format!("overlay=run{}", 5 * rng.random_range(0..RUNS / 5)));
    }
    parts.extend(choices.into_iter().filter(|_| rng.random_bool(0.6)));
    parts.join("&")
}

/// The place of the first difference, beyond rounding.
fn difference(ours: &Value, theirs: &Value) -> Option<String> {
    let within = |place: &dyn std::fmt::Display, a, b| Some(format!("/{place}{}", difference(a, b)?));
    match (ours, theirs) {
        (Value::Number(a), Value::Number(b)) if (a.as_f64()? - b.as_f64()?).abs() <= 1e-11 * a.as_f64()?.abs() => None,
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            (0..a.len()).find_map(|at| within(&at, &a[at], &b[at]))
        }
        (Value::Object(a), Value::Object(b)) if a.len() == b.len() && a.keys().all(|key| b.contains_key(key)) => {
            a.iter().find_map(|(key, member)| within(key, member, &b[key]))
        }
        _ => (ours != theirs).then(|| format!(": {:.300} against {:.300}", ours.to_string(), theirs.to_string())),
    }
}

/// Returns the answers.
fn assert_same_answers(site: &Site, served: &Served, requests: &[String]) -> Vec<Value> {
    let browser = Browser::start();
    browser.open(&format!("file://{}#sweeps", site.report().display()));
    let ask = "const [route, query] = arguments[0].split('?');
        return JSON.stringify(modules['routes.js'].ROUTES[route](modules['source.js'].snapshot, new URLSearchParams(query)))";
    let compare = |request: &String| {
        let (online, offline) = (served.get(request), browser.script(ask, request.as_str()));
        assert_eq!(difference(&online, &serde_json::from_str(offline.as_str().unwrap()).unwrap()), None, "{request}");
        online
    };
    requests.iter().map(compare).collect()
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_report_answers_random_queries_on_random_results_as_the_server_does() {
    let (site, mut rng) = (Site::new(), Pcg64::seed_from_u64(7));
    site.ingest((0..RUNS).flat_map(|number| random_run(&mut rng, number)));
    site.add_sweep("february", "h200", "owl", "vllm", "a new kernel");
    site.write("prices.csv", PRICES);
    site.expect(0, "results prices --set prices.csv");
    site.expect(0, "results purge run7 --reason wrong");
    let served = site.serve(&[]);
    let first_id = |route: &str| served.get(route)["items"][0]["id"].as_str().unwrap().to_owned();
    let lists =
        "overview points?offset=3 points?run=run5 evals?model=owl runs run?id=february reliability?days=7 reliability";
    let mut requests: Vec<String> = lists.split(' ').map(str::to_owned).collect();
    requests.push(format!("point?id={}", first_id("points")));
    requests.extend(["evals?simulated=false", "evals?simulated=true"].map(str::to_owned));
    requests.push(format!("samples?eval={}&only_failed=true", first_id("evals")));
    requests.extend((0..400).map(|_| random_request(&mut rng)));
    let answers = Value::from(assert_same_answers(&site, &served, &requests));
    // Equal answers prove nothing if they are empty.
    for figure in
        ["/frontiers/0/marks/3/y", "/histories/0/steps/1/y", "/choices/0/interpolated_dollars_per_million_tokens"]
    {
        let count = each(&answers, figure).iter().filter(|value| value.is_number()).count();
        assert!(count >= 5, "{figure}: {count}");
    }
    assert!(difference(&json!([{ "y": 1.0 }]), &json!([{ "y": 1.000001 }])).is_some());
}

#[test]
#[ignore = "needs chromium and chromedriver"]
fn a_report_thins_crowded_charts_as_the_server_does() {
    let site = Site::new();
    let optimal =
        (1..=3100).map(|conc| point(conc, 4000.0 - f64::from(conc), f64::from(conc), &json!({ "model": "lark" })));
    let step = |index: u32| {
        let (day, chip) = (index / 100, index % 100);
        let date = format!("2026-{:02}-{:02}", 1 + day / 28, 1 + day % 28);
        curve(1.0, &json!({ "run": date, "date": date, "hardware": format!("chip{chip}") }))[1].take()
    };
    site.ingest(optimal.chain((0..5100).map(step)));
    let requests = ["frontier?model=lark&workload=8k1k", "history?model=owl&workload=8k1k&at=50"].map(str::to_owned);
    assert_eq!(each(&assert_same_answers(&site, &site.serve(&[]), &requests).into(), "/omitted"), [1550, 100]);
}
