//! The request log. A thread of its own writes it, so that the disk does not disturb the pace.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::config::Log;
use crate::counts::Outcome;
use crate::fault::Fault;

/// Records that may wait for the disk before the server waits too.
const QUEUE: usize = 8192;
/// The writer rests this long after each flush, so that a busy server does not wake it for every request.
const REST: Duration = Duration::from_millis(10);
const SECRET_HEADERS: [&str; 5] = ["authorization", "proxy-authorization", "x-api-key", "api-key", "cookie"];

pub(crate) fn unix_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}

/// What is known of a request. The last three fields are filled only for the log.
#[derive(Default, Serialize)]
pub(crate) struct Record {
    pub number: u64,
    pub connection: u64,
    pub path: String,
    pub request_id: Option<String>,
    pub correlation_id: Option<String>,
    pub model: Option<String>,
    pub stream: bool,
    pub max_tokens: Option<u32>,
    pub body_bytes: usize,
    pub status: Option<u16>,
    pub fault: Option<Fault>,
    pub prompt_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    pub output_tokens: u32,
    pub first_byte_ns: u64,
    pub arrival_ns: u64,
    pub end_ns: u64,
    pub chunks_ns: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "headers_without_secrets")]
    pub headers: Option<Vec<(String, String)>>,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "json_or_text")]
    pub body: Option<Vec<u8>>,
}

fn headers_without_secrets<S: Serializer>(headers: &Option<Vec<(String, String)>>, to: S) -> Result<S::Ok, S::Error> {
    let mut merged = serde_json::Map::new();
    for (name, value) in headers.iter().flatten() {
        let value = if SECRET_HEADERS.contains(&name.as_str()) { "<redacted>" } else { value };
        let earlier = merged.get(name).and_then(Value::as_str);
        let value = earlier.map_or_else(|| value.to_owned(), |earlier| format!("{earlier}, {value}"));
        merged.insert(name.clone(), value.into());
    }
    merged.serialize(to)
}

fn json_or_text<S: Serializer>(body: &Option<Vec<u8>>, to: S) -> Result<S::Ok, S::Error> {
    let body = body.as_deref().unwrap_or_default();
    serde_json::from_slice(body).unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body))).serialize(to)
}

#[derive(Serialize)]
struct Line {
    version: u32,
    simulated: bool,
    outcome: Outcome,
    #[serde(flatten)]
    record: Record,
}

pub(crate) struct LogWriter {
    lines: SyncSender<Line>,
    thread: JoinHandle<io::Result<()>>,
}

impl LogWriter {
    pub(crate) fn create(log: &Log) -> io::Result<Self> {
        let path = log.path.clone();
        let name_file = move |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot write the request log {}: {error}", path.display()))
        };
        let file = File::create(&log.path).map_err(&name_file)?;
        let (lines, queue) = mpsc::sync_channel(QUEUE);
        let write = move || write_lines(&queue, file).map_err(name_file);
        Ok(Self { lines, thread: thread::Builder::new().name("sim-log".to_owned()).spawn(write)? })
    }

    pub(crate) fn write(&self, outcome: Outcome, record: Record) {
        // If the writer has failed, `close` says why.
        let _ = self.lines.send(Line { version: 1, simulated: true, outcome, record });
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.thread.is_finished()
    }

    pub(crate) fn close(self) -> io::Result<()> {
        drop(self.lines);
        self.thread.join().unwrap_or_else(|_| Err(io::Error::other("the request log's writer panicked")))
    }
}

fn write_lines(queue: &Receiver<Line>, file: File) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(256 << 10, file);
    while let Ok(first) = queue.recv() {
        for line in std::iter::once(first).chain(queue.try_iter()) {
            serde_json::to_writer(&mut file, &line)?;
            file.write_all(b"\n")?;
        }
        file.flush()?;
        thread::sleep(REST);
    }
    Ok(())
}
