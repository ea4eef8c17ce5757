//! `tracemill sim` as a process. What the server answers is tested in its own crate.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tracemill_workload::text::{Pool, Tokenizer};

use crate::support::{run, tracemill};

pub(crate) struct Sim {
    child: Child,
    stdout: BufReader<ChildStdout>,
    pub(crate) address: String,
}

impl Sim {
    pub(crate) fn start(flags: &str) -> Self {
        Self::spawn(tracemill().args(["sim", "--port", "0"]).args(flags.split(' ')))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("the binary starts");
        let stdout = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let mut sim = Self { child, stdout, address: String::new() };
        let mut url = String::new();
        sim.stdout.read_line(&mut url).expect("stdout is readable");
        assert!(url.starts_with("http://127.0.0.1:"), "the first line is {url:?}");
        sim.address = url.trim_end().replace("http://", "");
        sim
    }

    fn send(&self, body: &Value) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).expect("the server listens");
        socket.set_read_timeout(Some(Duration::from_secs(120))).expect("the timeout is valid");
        let body = body.to_string();
        let head = "POST /v1/completions HTTP/1.1\r\nConnection: close\r\nAuthorization: Bearer k";
        let request = format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        socket.write_all(request.as_bytes()).expect("the server reads");
        socket
    }

    fn post(&self, body: &Value) -> Value {
        let response = std::io::read_to_string(self.send(body)).expect("the server answers");
        serde_json::from_str(response.split_once("\r\n\r\n").expect("it has a head").1).expect("the body is JSON")
    }

    /// The exit status and the closing counts.
    fn end(mut self, signal: Signal) -> (Option<i32>, Value) {
        kill(Pid::from_raw(self.child.id() as i32), signal).expect("the server is alive");
        let counts = serde_json::from_reader(&mut self.stdout).expect("the counts are JSON");
        (self.child.wait().expect("the server ends").code(), counts)
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn either_signal_completes_the_log_and_prints_the_counts() {
    for (signal, status) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let folder = tempfile::tempdir().unwrap();
        let flags = "sim --port 0 --bytes-per-token 2 --gap-ms 600000 --tokens-per-chunk 3 -m a,b --api-key k \
            --max-model-len 100 --fault 429:every=2 --spare-warmup --log log.jsonl --log-bodies";
        let sim = Sim::spawn(tracemill().args(flags.split(' ')).current_dir(&folder));
        let request = |limit: u32| json!({"model": "b", "prompt": "12345678", "max_tokens": limit});
        for limit in [3, 1, 2, 97] {
            sim.post(&request(limit));
        }
        let mut open = sim.send(&json!({"prompt": "", "max_tokens": 9, "stream": true}));
        open.read_exact(&mut [0]).unwrap();

        let expected = json!({"requests": 5, "completed": 2, "faults": {"429": 1}, "overflowed": 1, "refused": 0,
            "disconnected": 0, "unfinished": 1, "prompt_tokens": 8, "cached_tokens": 0, "output_tokens": 4,
            "connections": 5, "simulated": true});
        assert_eq!(sim.end(signal), (Some(status), expected));
        let log = fs_err::read_to_string(folder.path().join("log.jsonl")).unwrap();
        let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let outcomes: Vec<_> = lines.iter().map(|line| &line["outcome"]).collect();
        assert_eq!(outcomes, ["completed", "completed", "fault", "overflowed", "unfinished"]);
        assert_eq!((&lines[0]["body"], &lines[4]["output_tokens"]), (&request(3), &json!(3)));
    }
}

#[test]
fn tokens_are_estimated_for_the_tokenizer_or_counted_with_it() {
    let tokenizer = Tokenizer::builtin().unwrap();
    let text = "hello world ".repeat(500);
    let estimate = (text.len() as f64 / Pool::new(&tokenizer).unwrap().bytes_per_token()).round() as usize;
    for (flags, tokens) in [("--fixed-pace", estimate), ("--exact-tokens", tokenizer.encode(&text).unwrap().len())] {
        let answer = Sim::start(flags).post(&json!({"prompt": text, "max_tokens": 7}));
        assert_eq!(answer["usage"]["prompt_tokens"], tokens, "{flags}");
        assert_eq!(tokenizer.encode(answer["choices"][0]["text"].as_str().unwrap()).unwrap().len(), 7);
    }
}

#[test]
fn bad_settings_are_refused_with_the_next_step() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = format!("--bytes-per-token 4 --port {}", taken.local_addr().unwrap().port());
    for (flags, message) in [
        (taken.as_str(), "choose another --port"),
        ("--fault 503", "the kinds are 500, 429"),
        ("--fault reset:5", "a rate from 0 to 1"),
        ("--gap-ms nan", "give milliseconds"),
        ("--ttft-ms=-1", "give milliseconds"),
        ("--prefill-rate 0", "at least 1"),
        ("--cache-tokens 100", "at least two blocks, which is 128"),
        ("--gap-ms 1 --step-ms 1", "cannot be used with"),
        ("--log-bodies", "--log <FILE>"),
        ("--host here", "give an IP address"),
        ("--bytes-per-token 4 --port 0 --log no/such/folder", "cannot write the request log no/such/folder"),
        ("--tokenizer no/such-tokenizer", "no/such-tokenizer"),
    ] {
        let ran = run(tracemill().arg("sim").args(flags.split(' '))).expect_status(2);
        assert!(ran.stdout.is_empty() && ran.stderr.contains(message), "{flags}: {ran:?}");
    }
}

/// Opens streams that never end against a server that starts with a soft limit of 64 open files.
fn holds_streams(count: u64) {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).expect("the limit is readable");
    let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    let script = r#"ulimit -Sn 64 && exec "$0" sim --port 0 --bytes-per-token 4 --gap-ms 600000"#;
    let sim = Sim::spawn(Command::new("sh").args(["-c", script]).arg(tracemill().get_program()));
    let request = json!({"prompt": "", "max_tokens": 2, "stream": true});
    let mut sockets: Vec<_> = (0..count).map(|_| sim.send(&request)).collect();
    sockets.iter_mut().for_each(|socket| socket.read_exact(&mut [0]).expect("the first chunk comes"));
    assert_eq!(sim.end(Signal::SIGTERM).1["unfinished"], count);
}

#[test]
fn it_raises_its_open_file_limit() {
    holds_streams(150);
}

#[test]
#[ignore = "needs a hard limit of at least 13,000 open files"]
fn it_holds_twelve_thousand_streams() {
    holds_streams(12_000);
}
