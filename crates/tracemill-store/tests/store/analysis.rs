//! Comparison, the best deployment, history, prices, inventory and CSV.

use jiff::civil::date;
use serde_json::{Value, json};
use tracemill_store::{
    Axes, CatalogKey, Combination, CompareOptions, Filter, IngestOptions, Prices, Pricing, Scope, Stat, Target, Tokens,
    Verdict, Workload, X, best, compare, inventory, write_csv,
};

use crate::support::{Rig, assert_near, row, rows, with};

const LENGTHS: Workload = Workload::Fixed { isl: 8192, osl: 1024 };

fn verdict(a: Value, b: Value, metric: &str) -> Verdict {
    let mut rig = Rig::new();
    let [a, b] = [("a", a), ("b", b)].map(|(id, row)| {
        rig.add(id, 1, &[row]);
        rig.points(Scope::Runs(vec![id.to_owned()]))
    });
    compare(&a, &b, &CompareOptions::default()).pairs[0]
        .changes
        .iter()
        .find(|delta| delta.metric == metric)
        .expect("a change")
        .verdict
}

#[test]
fn a_change_counts_only_beyond_its_noise() {
    let plain = |rate| row(4, rate, 50.0);
    let within = |factor: f64, rate| {
        let intervals = json!({"total_token_throughput": {"avg": {"low": 1.0 / factor, "high": factor}}});
        with(plain(rate), json!({"tracemill": {"intervals": intervals}}))
    };
    let cases = [
        (plain(100.0), plain(97.0), Verdict::WithinNoise),
        (plain(100.0), plain(90.0), Verdict::Worse),
        (plain(100.0), plain(110.0), Verdict::Better),
        (within(1.01, 100.0), within(1.01, 97.0), Verdict::Worse),
        (within(1.1, 100.0), within(1.1, 90.0), Verdict::WithinNoise),
        (within(1.0001, 100.0), within(1.0001, 99.5), Verdict::WithinNoise),
    ];
    for (index, (a, b, expected)) in cases.into_iter().enumerate() {
        assert_eq!(verdict(a, b, "tput_per_gpu"), expected, "case {index}");
    }
    assert_eq!(verdict(plain(1.0), row(4, 1.0, 25.0), "median_ttft"), Verdict::Worse);
    let failing =
        |failed: u32| with(plain(1.0), json!({"tracemill": {"requests": {"succeeded": 1000, "failed": failed}}}));
    assert_eq!(
        [18, 80].map(|failed| verdict(failing(10), failing(failed), "error_rate")),
        [Verdict::WithinNoise, Verdict::Worse]
    );
}

#[test]
fn the_best_deployment_is_the_cheapest_measured_point_that_meets_the_target() {
    let mut rig = Rig::new();
    let on = |hardware: &str, row| with(row, json!({"hw": hardware}));
    let others = [on("h100", row(1, 900.0, 60.0)), on("h200", row(1, 9000.0, 30.0)), on("new1", row(1, 9000.0, 70.0))];
    rig.add("a", 1, &[&[row(1, 1000.0, 60.0), row(2, 2000.0, 40.0)], &others[..]].concat());
    let (points, pricing) = (rig.points(Scope::Latest), Prices::built_in().pricing(None, None).unwrap());
    let ranking =
        best(&points, &[Target { x: X::Interactivity, stat: Stat::Median, limit: 50.0 }], Tokens::Total, &pricing);
    let order: Vec<_> = ranking.choices.iter().map(|choice| choice.series.hardware.as_str()).collect();
    assert_eq!((order, ranking.out_of_reach[0].hardware.as_str()), (vec!["h100", "b200", "new1"], "h200"));
    assert_near(ranking.choices[1].dollars_per_million_tokens, 1.73 / 3.6);
    assert_near(ranking.choices[1].interpolated_dollars_per_million_tokens, 1.73 / 5.4);
    assert_eq!(ranking.choices[2].dollars_per_million_tokens, None);
}

#[test]
fn history_follows_one_interactivity_with_the_changelog() {
    let mut rig = Rig::new();
    rig.add("a", 1, &[row(1, 100.0, 60.0), row(2, 200.0, 40.0)]);
    rig.add("c", 9, &[row(1, 500.0, 70.0)]);
    rig.write("b/results_bmk/agg_bmk.json", json!([row(4, 400.0, 20.0), row(2, 300.0, 50.0)]).to_string());
    let entry = |key: &str, text: &str| json!({"config-keys": [key], "description": [text], "append-only": true});
    let entries = [entry("m-fp4-b200-vllm", "More points"), entry("m-fp8-h100-vllm", "Another chip")];
    rig.write(
        "b/changelog-metadata/changelog_metadata.json",
        json!({"head_ref": "abc", "entries": entries}).to_string(),
    );
    assert!(
        rig.ingest_path("b", &IngestOptions { date: Some(date(2026, 3, 5)), ..IngestOptions::default() }).runs[0]
            .append_only
    );
    let steps =
        rig.store.history(&Filter::default(), Axes::usual(LENGTHS), 50.0, &Pricing::default()).unwrap().remove(0).steps;
    let line: Vec<_> = steps.iter().map(|step| (step.date.day(), step.y, step.x_range)).collect();
    assert_eq!(
        line,
        [(1, Some(150.0), Some((40.0, 60.0))), (5, Some(300.0), Some((20.0, 60.0))), (9, None, Some((70.0, 70.0)))]
    );
    assert_eq!(steps[1].changes.iter().map(|change| &change.description[0]).collect::<Vec<_>>(), ["More points"]);
}

#[test]
fn history_ends_a_series_whose_points_a_newer_run_replaced() {
    let mut rig = Rig::new();
    rig.add("a", 1, &[row(1, 100.0, 60.0), row(2, 200.0, 40.0)]);
    rig.add("b", 5, &[with(row(1, 100.0, 60.0), json!({"median_intvty": null}))]);
    rig.add("c", 9, &[row(1, 500.0, 50.0)]);
    let histories = rig.store.history(&Filter::default(), Axes::usual(LENGTHS), 50.0, &Pricing::default()).unwrap();
    let line: Vec<_> = histories[0].steps.iter().map(|step| (step.date.day(), step.y)).collect();
    assert_eq!(line, [(1, Some(150.0)), (5, None), (9, Some(500.0))]);
}

#[test]
fn prices_are_dated_replaceable_and_read_as_spreadsheets_save_them() {
    let mut rig = Rig::new();
    let prices = Prices::read(
        &rig.write("p.csv", "date,hardware,all_in_kw,spot\n2026-01-01,B200,1.5,2.5\n2026-06-01,b200,,2\n"),
    )
    .unwrap();
    let saved = "\u{feff}Our prices;;;\r\nDate;Hardware;All-in kW;Spot\r\n2026-01-01;B200;1,5;$2,50\r\n;;;\r\n2026-06-01;b200;;2\r\n";
    assert_eq!(Prices::read(&rig.write("saved.csv", saved)).unwrap(), prices);
    let on = |month| prices.pricing(None, Some(date(2026, month, 1))).unwrap().of("b200").dollars_per_gpu_hour;
    assert_eq!([on(5), on(6)], [Some(2.5), Some(2.0)]);
    assert!(prices.pricing(Some("rental"), None).is_err());
    for (line, fault) in [
        ("01/02/2026,b200,1", "line 2: the date"),
        ("2026-01-01,b200,1,5", "more cells"),
        ("2026-01-01,b200,-1", "above 0"),
    ] {
        let error =
            Prices::read(&rig.write("bad.csv", format!("date,hardware,spot\n{line}\n"))).unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
    rig.store.set_prices(Some(&prices)).unwrap();
    assert_eq!(rig.store.prices().unwrap(), prices);
    rig.store.set_prices(None).unwrap();
    assert_eq!(rig.store.prices().unwrap(), Prices::built_in());
}

#[test]
fn the_inventory_names_keys_without_results_and_results_without_keys() {
    let mut rig = Rig::new();
    rig.add("a", 1, &[row(1, 1.0, 1.0), with(row(1, 1.0, 1.0), json!({"infmax_model_prefix": "old"}))]);
    let key = |key: &str, runner, workload| CatalogKey {
        key: key.into(),
        combination: Combination::new("m", runner, "vllm", "fp4", "none"),
        workload,
    };
    let keys =
        [key("has", "cluster:b200-x", LENGTHS), key("chip", "h100", LENGTHS), key("load", "b200", Workload::Agentic)];
    let inventory = inventory(&rig.points(Scope::Latest), Some(&keys), &[]);
    assert_eq!(
        inventory.keys_without_results.iter().flatten().map(|bare| &bare.key).collect::<Vec<_>>(),
        ["chip", "load"]
    );
    assert_eq!(
        inventory.results.iter().map(|holding| json!(holding.keys)).collect::<Vec<_>>(),
        [json!(["has"]), json!([])]
    );
    assert_eq!(
        inventory.supported_models().iter().map(|model| model.active).collect::<Vec<_>>(),
        [Some(true), Some(false)]
    );
}

#[test]
fn an_export_keeps_names_as_text_and_reads_back() {
    let mut rig = Rig::new();
    let name = "=cmd|'x',\"y\"\n'; drop table points; --";
    rig.add("a", 1, &[with(row(8, 2.5, 1.0), json!({"framework": name})), rows(&[1]).remove(0)]);
    let (points, mut text) = (rig.points(Scope::All), Vec::new());
    write_csv(&mut text, &points).unwrap();
    let lines: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(&text[..]).deserialize().map(Result::unwrap).collect();
    assert_eq!(
        [&lines[0]["framework"], &lines[0]["tput_per_gpu"], &lines[0]["topology.tp"]],
        [&format!("'{name}"), "2.5", "8"]
    );

    let mut copy = Rig::new();
    copy.write("export.json", json!(points).to_string());
    copy.ingest_path("export.json", &IngestOptions::default());
    assert_eq!(json!(copy.points(Scope::All)), json!(points));
}

#[test]
fn a_spreadsheets_dates_and_amounts_are_read_only_if_they_have_one_meaning() {
    let rig = Rig::new();
    let read = |row: &str| {
        let prices = Prices::read(&rig.write("prices.csv", format!("date;hardware;tdp_w;spot\n{row}")));
        prices.map(|mut prices| prices.rows.remove(0)).map_err(|error| error.to_string())
    };
    for day in ["13.08.2026", "8/13/2026", "13/08/2026", "2026/08/13", "13 Aug 2026"] {
        let row = read(&format!("{day};b200;1000;1,125")).unwrap();
        assert_eq!((row.date, row.dollars_per_gpu_hour["spot"]), (date(2026, 8, 13), 1.125), "{day}");
    }
    let doubtful = [
        ("8/9/2026;b200;1000;2", "the date is"),
        ("2026-08-13;b200;1.200;2", "two ways"),
        ("13.08.26;b200;1000;2", "the date is"),
        ("2026-08-13;b200;1.000;2,5", "two ways"),
        ("2026-08-13;b200;1,000;2.5", "two ways"),
    ];
    doubtful.iter().for_each(|(row, fault)| assert!(read(row).is_err_and(|error| error.contains(fault)), "{row}"));
}
