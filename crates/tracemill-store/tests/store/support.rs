//! Made-up rows, and a store beside a folder to write them to.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tracemill_store::{IngestOptions, Ingested, Point, Query, Scope, Store, read};

pub(crate) struct Rig {
    pub(crate) store: Store,
    pub(crate) dir: tempfile::TempDir,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self { store: Store::in_memory().expect("memory"), dir: tempfile::tempdir().expect("a folder") }
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir.path().join(name);
        fs_err::create_dir_all(path.parent().expect("a folder"))
            .and_then(|()| fs_err::write(&path, content))
            .expect("written");
        path
    }

    #[track_caller]
    pub(crate) fn ingest_path(&mut self, name: impl AsRef<Path>, options: &IngestOptions) -> Ingested {
        self.store.ingest(read(&[self.dir.path().join(name)], options).expect("readable")).expect("stored")
    }

    /// As the run `id`, on a day of March 2026.
    #[track_caller]
    pub(crate) fn ingest_run(&mut self, id: &str, day: i8, rows: &[Value], options: IngestOptions) -> Ingested {
        self.write("rows.json", json!(rows).to_string());
        let date = Some(jiff::civil::date(2026, 3, day));
        self.ingest_path("rows.json", &IngestOptions { run: Some(id.to_owned()), date, ..options })
    }

    #[track_caller]
    pub(crate) fn add(&mut self, id: &str, day: i8, rows: &[Value]) -> Ingested {
        self.ingest_run(id, day, rows, IngestOptions::default())
    }

    pub(crate) fn points(&self, scope: Scope) -> Vec<Point> {
        self.store.points(&Query::from(scope)).expect("points")
    }

    /// Each point as `run:concurrency`.
    pub(crate) fn shown(&self, scope: Scope) -> String {
        let mut names: Vec<_> = self.points(scope).iter().map(|p| format!("{}:{}", p.run.id, p.concurrency)).collect();
        names.sort();
        names.join(" ")
    }
}

pub(crate) fn with(mut row: Value, changes: Value) -> Value {
    changes.as_object().into_iter().flatten().for_each(|(key, value)| row[key] = value.clone());
    row
}

/// A fixed-length aggregate row.
pub(crate) fn row(concurrency: u32, throughput: f64, interactivity: f64) -> Value {
    json!({
        "hw": "b200-lab", "conc": concurrency, "image": "example#engine:1", "model": "example/model",
        "infmax_model_prefix": "m", "framework": "vllm", "precision": "nvfp4", "spec_decoding": "", "disagg": false,
        "isl": 8192, "osl": 1024, "is_multinode": false, "tp": 8, "ep": 8, "dp_attention": "false",
        "tput_per_gpu": throughput, "median_intvty": interactivity, "median_ttft": 10.0 / interactivity,
    })
}

pub(crate) fn rows(levels: &[u32]) -> Vec<Value> {
    levels.iter().map(|&level| row(level, 100.0 * f64::from(level), 400.0 / f64::from(level))).collect()
}

pub(crate) fn zipped(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in files {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).expect("an entry");
        zip.write_all(content).expect("its content");
    }
    zip.finish().expect("a zip").into_inner()
}

#[track_caller]
pub(crate) fn shared(path: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

#[track_caller]
pub(crate) fn assert_near(found: Option<f64>, expected: f64) {
    assert!(found.is_some_and(|found| (found / expected - 1.0).abs() < 1e-4), "{found:?} is not {expected}");
}
