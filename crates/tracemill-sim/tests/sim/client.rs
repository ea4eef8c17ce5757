//! A plain blocking HTTP client that shows exactly what the server sent.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tracemill_sim::{Config, Log, Pace, Server, Timing};

pub(crate) const CHAT: &str = "/v1/chat/completions";
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn unpaced() -> Config {
    Config { timing: Timing::Fixed(Pace::default()), ..Config::default() }
}

/// A streamed request whose prompt has one token for every four bytes.
pub(crate) fn chat(prompt: &str, max_tokens: u32) -> Value {
    json!({"messages": [{"role": "user", "content": prompt}], "model": "sim", "stream": true,
        "max_completion_tokens": max_tokens, "ignore_eos": true, "stream_options": {"include_usage": true}})
}

pub(crate) fn post_bytes(path: &str, headers: &str, body: &impl ToString) -> String {
    let body = body.to_string();
    format!("POST {path} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) struct LogFile(tempfile::TempDir);

impl LogFile {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("log.jsonl")
    }

    pub(crate) fn settings(&self) -> Log {
        Log::at(self.path())
    }

    /// The whole lines that are on disk.
    pub(crate) fn lines(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.path()).unwrap();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Response {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: String,
    /// Why the response ended early, if it did.
    pub(crate) broken: Option<ErrorKind>,
}

impl Response {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub(crate) fn message(&self) -> String {
        self.json()["error"]["message"].as_str().unwrap().to_owned()
    }

    /// Each event's data as JSON, or else as a string.
    pub(crate) fn events(&self) -> Vec<Value> {
        let data = self.body.split_terminator("\n\n").map(|event| event.strip_prefix("data: ").unwrap());
        data.map(|data| serde_json::from_str(data).unwrap_or_else(|_| data.into())).collect()
    }

    /// The number of tokens in each chunk that has any.
    pub(crate) fn chunk_tokens(&self) -> Vec<usize> {
        let tokens = |event: Value| {
            let text = event.pointer("/choices/0/delta/content").or(event.pointer("/choices/0/text"))?.as_str()?;
            Some(text.split_whitespace().count()).filter(|&tokens| tokens > 0)
        };
        self.events().into_iter().filter_map(tokens).collect()
    }

    pub(crate) fn usage(&self) -> Option<Value> {
        self.events().iter().find_map(|event| event.get("usage").cloned())
    }
}

pub(crate) struct Client(BufReader<TcpStream>);

impl Client {
    pub(crate) fn to(server: &Server) -> Self {
        let socket = TcpStream::connect(server.address()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub(crate) fn send(&mut self, bytes: &str) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_bytes()).unwrap();
        self
    }

    pub(crate) fn post(&mut self, path: &str, body: &impl ToString) -> Response {
        self.send(&post_bytes(path, "", body)).response()
    }

    pub(crate) fn get(&mut self, path: &str) -> Response {
        self.send(&format!("GET {path} HTTP/1.1\r\n\r\n")).response()
    }

    /// The value of the only series whose line starts with `name{` and holds `label`.
    pub(crate) fn metric(&mut self, name: &str, label: &str) -> f64 {
        let page = self.get("/metrics").body;
        let series: Vec<_> =
            page.lines().filter(|line| line.starts_with(&format!("{name}{{")) && line.contains(label)).collect();
        assert_eq!(series.len(), 1, "{name} in\n{page}");
        series[0].rsplit(' ').next().unwrap().parse().unwrap()
    }

    pub(crate) fn response(&mut self) -> Response {
        let mut response = Response::default();
        response.broken = self.read_into(&mut response).err().map(|error| error.kind());
        assert!(response.head.is_empty() || response.head.contains("\r\nServer: tracemill-sim\r\n"), "{response:?}");
        response
    }

    /// Everything up to the server's close.
    pub(crate) fn rest(&mut self) -> String {
        io::read_to_string(&mut self.0).unwrap()
    }

    pub(crate) fn read_until(&mut self, text: &str) {
        while !self.line().unwrap().contains(text) {}
    }

    /// The response so far, once some of it has come and then nothing for a while.
    pub(crate) fn response_until_silence(&mut self) -> Response {
        self.0.fill_buf().unwrap();
        self.0.get_ref().set_read_timeout(Some(Duration::from_millis(100))).unwrap();
        self.response()
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        if self.0.read_line(&mut line)? == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(line) }
    }

    fn read_body(&mut self, len: usize, body: &mut String) -> io::Result<()> {
        let read = (&mut self.0).take(len as u64).read_to_string(body)?;
        if read < len { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    fn read_into(&mut self, response: &mut Response) -> io::Result<()> {
        while !response.head.ends_with("\r\n\r\n") {
            response.head += &self.line()?;
        }
        response.status = response.head[9..12].parse().unwrap();
        if !response.head.contains("Transfer-Encoding: chunked") {
            let length = response.head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
            return self.read_body(length.map_or(0, |length| length.parse().unwrap()), &mut response.body);
        }
        loop {
            let len = usize::from_str_radix(self.line()?.trim_end(), 16).unwrap();
            self.read_body(len, &mut response.body)?;
            assert_eq!(self.line()?, "\r\n");
            if len == 0 {
                return Ok(());
            }
        }
    }
}
