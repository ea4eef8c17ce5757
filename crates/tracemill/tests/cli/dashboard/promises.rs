//! What programs may rely on in the API. `TRACEMILL_UPDATE=1` adds to the snapshot, and never removes from it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::Site;

/// The path and type of each field that has a value, down to `depth`. The items of a list share a path.
fn fields(path: &str, value: &Value, depth: u32) -> Vec<String> {
    let (kind, children): (_, Vec<_>) = match value {
        Value::Null => return Vec::new(),
        Value::Bool(_) => ("boolean", Vec::new()),
        Value::Number(_) => ("number", Vec::new()),
        Value::String(_) => ("string", Vec::new()),
        Value::Array(items) => ("list", items.iter().map(|item| (format!("{path}[]"), item)).collect()),
        Value::Object(map) => ("object", map.iter().map(|(key, item)| (format!("{path}.{key}"), item)).collect()),
    };
    let below = children.into_iter().filter(|_| depth > 0).flat_map(|(path, child)| fields(&path, child, depth - 1));
    below.chain([format!("{path}: {kind}")]).collect()
}

#[test]
fn the_api_keeps_every_promise() {
    let site = Site::made_up();
    let served = site.serve(&[]);
    let first_id = |list: &str| served.get(list)["items"][0]["id"].as_str().unwrap().to_owned();
    let chart = "model=owl&workload=8k1k";
    let requests = [
        ("overview", String::new()),
        ("frontier", format!("{chart}&overlay=trial")),
        ("history", format!("{chart}&at=50")),
        ("best", format!("{chart}&interactivity=40")),
        ("points", "all=true".to_owned()),
        ("point", format!("id={}", first_id("points?run=february"))),
        ("evals", String::new()),
        ("samples", format!("eval={}", first_id("evals"))),
        ("runs", String::new()),
        ("run", "id=february".to_owned()),
        ("reliability", String::new()),
    ];
    // The server names its routes, and each route its parameters, when asked for one that does not exist.
    let listed_after = |request: &str, opening: &str| -> Vec<String> {
        let error = serde_json::from_str::<Value>(&served.text(request).1).unwrap()["error"].take();
        let list = error.as_str().unwrap().split_once(opening).unwrap_or_else(|| panic!("{error}")).1;
        list.replace(" and ", ", ").split(", ").filter(|name| *name != "none").map(str::to_owned).collect()
    };
    assert_eq!(listed_after("unknown", "the routes are "), requests.each_ref().map(|(route, _)| *route));

    let mut offered = BTreeSet::new();
    for (route, query) in &requests {
        let parameters = listed_after(&format!("{route}?{query}&unknown=1"), "takes ");
        offered.extend(parameters.iter().map(|name| format!("{route} takes {name}")));
        offered.extend(fields(route, &served.get(&format!("{route}?{query}")), u32::MAX));
    }
    site.replay();
    site.expect(0, "results ingest run --run replayed");
    let page = served.get(&format!("point?id={}", first_id("points?run=replayed")));
    // What lies deeper depends on the timing of the replay.
    offered.extend(fields("point.detail", &page["detail"], 1));

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/compatibility/routes.txt");
    let promised: BTreeSet<_> = fs_err::read_to_string(&path).unwrap().lines().map(str::to_owned).collect();
    let broken: Vec<_> = promised.difference(&offered).collect();
    assert!(broken.is_empty(), "programs may rely on these, so keep them: {broken:#?}");
    if std::env::var_os("TRACEMILL_UPDATE").is_some() {
        return fs_err::write(&path, offered.into_iter().map(|line| line + "\n").collect::<String>()).unwrap();
    }
    let new: Vec<_> = offered.difference(&promised).collect();
    assert!(new.is_empty(), "these are new; run this test with TRACEMILL_UPDATE=1: {new:#?}");
}
