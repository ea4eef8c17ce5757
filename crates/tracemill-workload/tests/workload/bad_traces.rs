//! A broken trace gets a message with the file, the place and the cause.

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tracemill_workload::build::{self, Options};
use tracemill_workload::corpus::Filter;
use tracemill_workload::weka;

use crate::files::{gzip, zstd};
use crate::support::*;

fn error_for(content: &[u8]) -> String {
    let error = try_load(folder(&[("bad.jsonl", content)]).path(), Filter::default()).0.expect_err("it is refused");
    error.to_string()
}

fn good(id: &str) -> Value {
    let subagent = |agent_id| {
        json!({
            "t": 1, "type": "subagent", "agent_id": agent_id, "subagent_type": "x", "status": "x", "models": [],
            "requests": [request_json(1.0, 7..9)],
        })
    };
    trace_json(id, [request_json(0.0, 1..3), subagent("one"), subagent("two"), request_json(2.0, 1..5)])
}

#[test]
fn a_wrong_value_is_named_with_its_line_and_field() {
    let cases = [
        ("/id", json!(5), "id: invalid type: integer `5`, expected a string"),
        ("/id", json!("first"), "trace id \"first\" is also used at"),
        ("/block_size", json!(0), "`block_size` is 0"),
        ("/block_size", json!(4_000_037), "from 1 to 1000000"),
        ("/hash_id_scope", json!("global"), "hash_id_scope: unknown variant `global`, expected `local`"),
        ("/system_tokens", json!(129), "requests[0]: this request opens stream \"second\" with 2 hash ids"),
        ("/requests", json!([]), "has no top-level request"),
        ("/requests", json!({}), "requests: invalid type: map, expected a sequence"),
        ("/requests/0", json!(null), "requests[0]: invalid type: null, expected a request or subagent"),
        ("/requests/0/type", json!("x"), "requests[0].type: unknown variant `x`"),
        ("/requests/0/t", json!("noon"), "requests[0].t: invalid value: string \"noon\", expected a number of seconds"),
        ("/requests/0/t", json!(1.7e12), "requests[0].t: 1.7e12 is past the limit of 1e10; times must be in seconds"),
        ("/requests/0/in", json!(-1), "requests[0].in: -1 is not a token count"),
        ("/requests/0/in", json!(64.5), "requests[0].in: invalid value: floating point `64.5`"),
        ("/requests/0/in", json!("1,024"), "requests[0].in: invalid value: string \"1,024\""),
        ("/requests/0/out", json!(50_000_001), "not a token count from 0 to 50000000"),
        ("/requests/0/out", json!(null), "requests[0]: `out` is missing or null"),
        ("/requests/0/input_length", json!(5), "`in` is 128 but `input_length` is 5"),
        ("/requests/0/ttft", json!(1), "requests[0]: `ttft` does not belong in an entry of type \"n\""),
        ("/requests/3/hash_ids", json!([1, null]), "requests[3].hash_ids[1]: invalid type: null"),
        ("/requests/3/hash_ids", json!([1e19]), "requests[3].hash_ids[0]: invalid value: floating point"),
        ("/requests/3/hash_ids", json!("1,".repeat(9999)), "1,1,\", expected a list of hash ids"),
        ("/requests/1/model", json!("m"), "requests[1]: `model` does not belong in an entry of type \"subagent\""),
        ("/requests/2/agent_id", json!("one"), "requests[2]: agent_id \"one\" is also that of requests[1]"),
        ("/requests/2/requests/0/model", json!(null), "requests[2].requests[0]: `model` is missing"),
        ("/requests/2/requests/0/type", json!("subagent"), "requests[2].requests[0]: subagents do not nest"),
    ];
    for (place, value, cause) in cases {
        let mut bad = good("second");
        let (parent, key) = place.rsplit_once('/').unwrap();
        let parent = bad.pointer_mut(parent).unwrap();
        *(if let Ok(at) = key.parse::<usize>() { &mut parent[at] } else { &mut parent[key] }) = value;
        let error = error_for(format!("{}\n\n{bad}\n", good("first")).as_bytes());
        assert_says(&error, &["bad.jsonl:3:", cause]);
        assert!(error.len() < 400, "{error}");
    }
}

#[test]
fn a_fault_in_a_list_of_traces_names_its_trace() {
    for (key, value) in [("agent_id", json!("one")), ("status", json!(null))] {
        let mut bad = good("second");
        bad["requests"][2][key] = value;
        assert_says(error_for(json!([good("first"), bad]).to_string().as_bytes()), &["trace \"second\" requests[2]: "]);
    }
}

#[test]
fn a_join_before_its_spawn_is_refused() {
    let mut trace = good("a");
    let [first, subagent] = [0, 1].map(|at| trace["requests"][at].clone());
    let mut worker = request_json(0.0, 20..22);
    worker["model"] = json!("other");
    trace["requests"] = json!([request_json(9.0, 1..9), subagent, request_json(2.0, 1..5), first, worker]);
    assert_says(
        error_for(trace.to_string().as_bytes()),
        &["requests[1]", "joined by root turn 1", "spawned by turn 2"],
    );
}

#[test]
fn a_file_that_is_no_trace_is_named_for_what_it_is() {
    let line = good("a").to_string();
    let pretty = format!("\n{:#}", good("a"));
    let latin1 = [&line.as_bytes()[..7], b"\xe9", &line.as_bytes()[7..]].concat();
    let halved = |bytes: Vec<u8>| bytes[..bytes.len() / 2].to_vec();
    let mut damaged = gzip(line.as_bytes());
    *damaged.iter_mut().nth_back(5).unwrap() ^= 1;
    let cases: [(Vec<u8>, &str); _] = [
        (Vec::new(), "bad.jsonl: the file is empty"),
        (line[..90].into(), "bad.jsonl:1:90: requests[0]: EOF while parsing"),
        (format!("{line}\n{}\n{line}", &line[..90]).into(), "bad.jsonl:2:90: requests[0]: EOF while parsing"),
        (pretty.replacen("64,", "64", 1).into(), "bad.jsonl:8:3: expected `,` or `}`; this is not valid JSON"),
        (line.replacen("0.0", "NaN", 1).into(), "requests[0].t: JSON has no NaN"),
        (line.replacen("\"t\":0.0", "\"t\":0,\"t\":1", 1).into(), "requests[0]: duplicate field `t`"),
        (format!("{line} trailing").into(), "this is not valid JSON"),
        (r#"{"timestamp":0,"hash_ids":[1]}"#.into(), "missing field `id`"),
        (latin1, "save the file as UTF-8"),
        (line.encode_utf16().flat_map(u16::to_le_bytes).collect(), "UTF-16 without a byte-order mark"),
        (line.encode_utf16().flat_map(u16::to_be_bytes).collect(), "UTF-16 without a byte-order mark"),
        (halved(gzip(line.as_bytes())), "the compressed data is cut short"),
        (halved(zstd(line.as_bytes())), "the compressed data is cut short"),
        (damaged, "checksum"),
        (gzip(&gzip(line.as_bytes())), "compressed twice"),
        (gzip(&[b"a.json", &[0; 251][..], b"ustar"].concat()), "tar archive"),
        (b"PAR1\x15".into(), "Parquet"),
        (b"PK\x03\x04".into(), "zip archive"),
        (b"version https://git-lfs.github.com/spec/v1\n".into(), "git lfs pull"),
        (b"<!DOCTYPE html>".into(), "web page"),
        (b"t,in,out\n0,64,1\n".into(), "this is not JSON"),
    ];
    for (content, cause) in cases {
        assert_says(error_for(&content), &["bad.jsonl", cause]);
    }
    assert_says(error_for(b"[]"), &["holds no trace"]);
    assert_says(weka::trace_files(folder(&[("a.txt", b"")]).path()).unwrap_err(), &["has no .json or .jsonl file"]);
    assert_says(weka::trace_files("no/such.json".as_ref()).unwrap_err(), &["cannot open no/such.json"]);
}

#[test]
fn a_trace_past_a_limit_is_refused_by_the_limit_s_name() {
    let with = |requests: String| trace_json("a", []).to_string().replace("[]", &format!("[{requests}]")).into_bytes();
    let times = |item: &str, count: usize| vec![item; count].join(",");
    let request = |ids: &str| format!(r#"{{"t":0,"type":"n","model":"","in":1,"out":1,"hash_ids":[{ids}]}}"#);
    let subagent = |id| {
        format!(
            r#"{{"t":0,"type":"subagent","agent_id":"{id}","subagent_type":"","status":"","models":[],"requests":[]}}"#
        )
    };
    let subagents: Vec<String> = (0..10_000).map(subagent).collect();
    let two_waves = trace_json("a", (0..6400u32).map(|at| request_json((at / 3200).into(), [(at % 3200).into()])));
    let cases = [
        (two_waves.to_string().into_bytes(), "limit of 10000000 barriers"),
        (with(r#"{"requests":["#.repeat(100_000)), "limit of 128 levels"),
        (with(format!(r#"{{"other":{}"#, "[".repeat(100_000))), "limit of 128 levels"),
        (with(times("{}", 2_000_000)), "limit of 2000000 objects"),
        (with(times(&request(""), 100_001)), "limit of 100000 requests"),
        (with(format!("{},{}", request(""), subagents.join(","))), "limit of 10000 streams"),
        (with(request(&times("1", 4_000_001))), "limit of 4000000 hash ids"),
        // Joined frames make a file of a few megabytes that unpacks to a hundred gigabytes.
        (zstd(&[b'\n'; 1 << 20]).repeat(100_000), "limit of 16 MiB"),
        (zstd(&[0; 1 << 20]).repeat(100_000), "this is binary"),
    ];
    for (content, limit) in cases {
        assert_says(error_for(&content), &["bad.jsonl", limit]);
    }
}

#[test]
fn damaged_text_never_causes_a_panic() {
    let mut rng = rand_pcg::Pcg64::seed_from_u64(3);
    let files = weka::trace_files(&fixture("traces")).unwrap();
    let mut loaded = 0;
    for original in files.iter().map(read) {
        for _ in 0..250 {
            let mut text = original.clone();
            for _ in 0..rng.random_range(1..3) {
                let (at, bytes) = (rng.random_range(0..text.len()), b"0001234567899-e.,[]{}\"\xff");
                let byte = bytes[rng.random_range(0..bytes.len())];
                if rng.random_bool(0.5) { text[at] = byte } else { text.insert(at, byte) }
            }
            for recording in weka::parse(&text).map(|parsed| parsed.recordings).unwrap_or_default() {
                loaded += usize::from(build::build(recording, &Options::default()).is_ok());
            }
        }
    }
    assert!(loaded > 200, "only {loaded} reached the builder");
}
