//! Trace files as people store them, which must all read like the clean ones.

use std::io::Write;

use serde_json::{Value, json};
use tracemill_workload::corpus::{self, Filter};
use tracemill_workload::weka::{self, Line, Writer};

use crate::support::*;

pub(crate) fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).and_then(|()| encoder.finish()).expect("it compresses")
}

pub(crate) fn zstd(text: &[u8]) -> Vec<u8> {
    zstd::encode_all(text, 0).expect("it compresses")
}

fn made() -> Vec<Value> {
    weka::trace_files(&fixture("traces")).expect("there are fixtures").iter().map(read_json).collect()
}

fn lines(traces: &[Value], ending: &str) -> String {
    traces.iter().map(|trace| format!("{trace}{ending}")).collect()
}

/// Changes every value in the traces.
fn rewritten(change: fn(&mut Value)) -> Vec<u8> {
    fn visit(value: &mut Value, change: fn(&mut Value)) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
            Value::Object(fields) => fields.values_mut().for_each(|field| visit(field, change)),
            _ => {}
        }
        change(value);
    }
    let mut traces = made();
    traces.iter_mut().for_each(|trace| visit(trace, change));
    lines(&traces, "\n").into()
}

fn pad_with_nulls(value: &mut Value) {
    if let Some(element) = value.as_object_mut().filter(|fields| fields.contains_key("type")) {
        for key in ["model", "in", "out", "hash_ids", "stop", "ttft", "agent_id", "requests", "status", "tool_tokens"] {
            element.entry(key).or_insert(Value::Null);
        }
    }
}

#[test]
fn every_way_to_store_the_traces_gives_the_same_corpus() {
    let clean = corpus::digest(&load(fixture("traces")));
    let jsonl = lines(&made(), "\n");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{jsonl}").encode_utf16().flat_map(bytes).collect();
    let (start, end) = jsonl.as_bytes().split_at(5000);
    let forms: [(&str, Vec<u8>); _] = [
        ("JSONL", jsonl.clone().into()),
        ("no last newline", jsonl.trim_end().into()),
        ("CRLF and blank lines", format!("\r\n \r\n{}", lines(&made(), "\r\n\r\n\t")).into()),
        ("CR", lines(&made(), "\r").into()),
        ("no separator", lines(&made(), "").into()),
        ("a mark on each line", format!("\u{feff}{}", jsonl.trim_end().replace('\n', "\n\u{feff}")).into()),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE in gzip", gzip(&utf16(u16::to_be_bytes))),
        ("pretty", made().iter().map(|trace| format!("{trace:#}\n")).collect::<String>().into()),
        ("lines, then pretty", format!("{}{:#}\n{:#}", lines(&made()[..4], "\n"), made()[4], made()[5]).into()),
        ("a list", json!(made()).to_string().into()),
        ("a pretty list", format!("{:#}", json!(made())).into()),
        ("two gzip members", [gzip(start), gzip(end)].concat()),
        ("two zstd frames", [zstd(start), zstd(end)].concat()),
        ("long names", jsonl.replace("\"in\"", "\"input_length\"").replace("\"out\"", "\"output_length\"").into()),
        ("null padding", rewritten(pad_with_nulls)),
        ("floats", rewritten(|value| *value = value.as_f64().map_or(value.clone(), Value::from))),
        (
            "quoted numbers",
            rewritten(|value| *value = value.as_number().map_or(value.clone(), |n| n.to_string().into())),
        ),
    ];
    for (form, content) in forms {
        let folder = folder(&[("mes données.txt", &content)]);
        let (traces, warnings) = try_load(&folder.path().join("mes données.txt"), Filter::default());
        let traces = traces.unwrap_or_else(|error| panic!("{form}: {error}"));
        assert_eq!((corpus::digest(&traces), warnings), (clean.clone(), Vec::new()), "{form}");
    }
}

#[test]
fn a_folder_is_read_in_the_order_of_its_names_without_its_stray_files() {
    let trace = |id| trace_json(id, [request_json(0.0, 1..3)]).to_string().into_bytes();
    let folder = folder(&[
        ("b.JSON", &trace("second")),
        ("a é.jsonl.zst", &zstd(&trace("first"))),
        ("c.json.gz", &gzip(&trace("third"))),
        ("._a.json", b"\0\x05\x16\x07"),
        ("README.md", b"# Traces"),
        ("a.json.bak", &trace("old")),
        ("nested.json/d.json", &trace("nested")),
        ("manifest.json", b"{\n  \"requests\": 3\n}\n"),
    ]);
    let (traces, warnings) = try_load(folder.path(), Filter::default());
    assert_eq!(traces.unwrap().iter().map(|trace| &trace.id).collect::<Vec<_>>(), ["first", "second", "third"]);
    assert_eq!(warnings.len(), 1);
    assert_says(&warnings[0], &["skipped", "manifest.json"]);
}

#[test]
fn unknown_keys_get_one_warning() {
    let mut traces = made();
    (traces[0]["comment"], traces[1]["requests"][0]["api_tme"]) = (json!({ "a": [1] }), json!(2));
    (traces[2]["comment"], traces[2]["totals"]) = (json!(""), json!({ "anything": 1 }));
    let (traces, warnings) =
        try_load(folder(&[("a.jsonl", lines(&traces, "\n").as_bytes())]).path(), Filter::default());
    assert_eq!((traces.unwrap().len(), warnings.len()), (6, 1));
    assert_says(&warnings[0], &["ignored 2 key(s)", r#""api_tme", "comment""#]);
}

#[test]
fn a_fault_behind_the_last_wanted_trace_does_no_harm() {
    let folder = folder(&[("a.jsonl", format!("{}{{\"id\":", lines(&made(), "\n")).as_bytes())]);
    assert_eq!(try_load(folder.path(), Filter { max_traces: Some(6), max_context: None }).0.unwrap().len(), 6);
}

#[test]
fn what_is_written_reads_back_in_order() {
    let mut recordings = recordings(&fixture("traces"));
    recordings.reverse();
    recordings[1].id = "../up and/over".to_owned();
    let expected = corpus::digest(&recordings.iter().cloned().map(built).collect::<Vec<_>>());
    let parent = folder(&[]);
    for (name, start) in [("a.jsonl", &b"{"[..]), ("a.jsonl.gz", b"\x1f"), ("a.jsonl.zst", b"\x28"), ("new/a", b"")] {
        let path = parent.path().join(name);
        let mut writer = Writer::create(&path).unwrap();
        recordings.iter().for_each(|recording| writer.add(&Line::new(recording)).unwrap());
        assert!(!path.exists());
        assert_eq!(writer.finish().unwrap(), 6);
        assert!(if start.is_empty() { path.is_dir() } else { read(&path).starts_with(start) });
        assert_eq!(corpus::digest(&load(&path)), expected);
        assert_says(Writer::create(&path).err().unwrap(), &[name, "exists"]);
    }
    drop(Writer::create(&parent.path().join("given up.jsonl")).unwrap());
    assert_eq!(parent.path().read_dir().unwrap().count(), 4);
}
