//! Finds test data, and loads traces and tokenizers.

use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};
use tracemill_workload::build::{self, Options};
use tracemill_workload::corpus::{self, Filter};
use tracemill_workload::hub::Hub;
use tracemill_workload::text::Tokenizer;
use tracemill_workload::weka::{self, Recording};
use tracemill_workload::{Error, Notice, Trace};

pub(crate) static BUILTIN: LazyLock<Tokenizer> = LazyLock::new(|| Tokenizer::builtin().expect("it is embedded"));

pub(crate) fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(path)
}

/// A path in the reference material beside the repository.
pub(crate) fn shared(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

pub(crate) fn read(path: impl AsRef<Path>) -> Vec<u8> {
    fs_err::read(path.as_ref()).expect("the file exists")
}

pub(crate) fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&read(path)).expect("the file is JSON")
}

/// A new folder with these files.
pub(crate) fn folder(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().expect("a temporary folder");
    for (name, content) in files {
        let path = folder.path().join(name);
        fs_err::create_dir_all(path.parent().expect("a parent")).expect("it is writable");
        fs_err::write(path, content).expect("it is writable");
    }
    folder
}

/// The result of some work, and the warnings that it gave.
pub(crate) fn with_warnings<T>(work: impl FnOnce(&(dyn Fn(Notice) + Sync)) -> T) -> (T, Vec<String>) {
    let warnings = Mutex::new(Vec::new());
    let result = work(&|notice| {
        if let Notice::Warning { message, .. } = notice {
            warnings.lock().expect("no thread failed").push(message);
        }
    });
    (result, warnings.into_inner().expect("no thread failed"))
}

pub(crate) fn try_load(path: &Path, filter: Filter) -> (Result<Vec<Trace>, Error>, Vec<String>) {
    with_warnings(|notify| corpus::load(&weka::trace_files(path)?, &Options::default(), filter, notify))
}

pub(crate) fn load(path: impl AsRef<Path>) -> Vec<Trace> {
    try_load(path.as_ref(), Filter::default()).0.expect("the traces load")
}

pub(crate) fn recording(trace: &Value) -> Recording {
    weka::parse(trace.to_string().as_bytes()).expect("the trace is valid").recordings.remove(0)
}

pub(crate) fn recordings(folder: &Path) -> Vec<Recording> {
    let files = weka::trace_files(folder).expect("the folder has traces");
    files.iter().flat_map(|file| weka::parse(&read(file)).expect("the trace is valid").recordings).collect()
}

pub(crate) fn built(recording: Recording) -> Trace {
    build::build(recording, &Options::default()).expect("the trace builds").expect("it has requests")
}

pub(crate) fn trace_json(id: &str, requests: impl IntoIterator<Item = Value>) -> Value {
    let requests: Vec<Value> = requests.into_iter().collect();
    json!({ "id": id, "models": ["m"], "block_size": 64, "hash_id_scope": "local", "requests": requests })
}

pub(crate) fn request_json(start: f64, ids: impl IntoIterator<Item = u64>) -> Value {
    let ids: Vec<u64> = ids.into_iter().collect();
    json!({ "t": start, "type": "n", "model": "m", "in": ids.len() * 64, "out": 100, "hash_ids": ids })
}

pub(crate) fn hub_with(variables: &[(&str, &str)]) -> Hub {
    Hub::from_variables(&|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

pub(crate) fn no_hub() -> Hub {
    hub_with(&[("HF_HUB_OFFLINE", "1"), ("HOME", env!("CARGO_TARGET_TMPDIR"))])
}

/// The hub as the user has set it up, with a cache of the tests' own.
pub(crate) fn real_hub() -> Hub {
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/hub");
    Hub::from_variables(&|name| if name == "HF_HUB_CACHE" { Some(cache.into()) } else { std::env::var(name).ok() })
}

pub(crate) fn local_tokenizer(path: impl AsRef<Path>) -> Result<Tokenizer, Error> {
    Tokenizer::load(&path.as_ref().to_string_lossy(), "main", &no_hub(), &drop)
}

/// The first place where two JSON values differ. Numbers may be off by the rounding of their third decimal.
pub(crate) fn difference(ours: &Value, theirs: &Value) -> Option<String> {
    match (ours, theirs) {
        (Value::Number(a), Value::Number(b)) if (a.as_f64()? - b.as_f64()?).abs() <= 0.001_001 => None,
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            (0..a.len()).find_map(|at| Some(format!("[{at}]{}", difference(&a[at], &b[at])?)))
        }
        (Value::Object(a), Value::Object(b)) if a.len() == b.len() && a.keys().all(|key| b.contains_key(key)) => {
            a.keys().find_map(|key| Some(format!(".{key}{}", difference(&a[key], &b[key])?)))
        }
        _ => (ours != theirs).then(|| format!(": {:.300} instead of {:.300}", ours.to_string(), theirs.to_string())),
    }
}

#[track_caller]
pub(crate) fn assert_says(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in: {message}");
}
