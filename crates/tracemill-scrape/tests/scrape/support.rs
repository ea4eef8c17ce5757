use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use tracemill_measure::{RunInfo, Warning};
use tracemill_scrape::{Scraper, Target, export};
use tracemill_wire::{Clock, Trust};

/// Calls `answer` with the head of each request, in lower case. An error closes the connection.
pub(crate) fn serve(answer: impl Fn(&str, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Target {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/metrics", listener.local_addr().unwrap());
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let answer = Arc::clone(&answer);
            std::thread::spawn(move || -> io::Result<()> {
                let mut lines = BufReader::new(socket.try_clone()?).lines().map_while(Result::ok);
                loop {
                    let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
                    if head.is_empty() {
                        return Ok(());
                    }
                    answer(&head.join("\n").to_lowercase(), &mut socket)?;
                }
            });
        }
    });
    target(&url)
}

pub(crate) fn target(url: &str) -> Target {
    Target { url: url.parse().unwrap(), shown: url.to_owned(), headers: Vec::new(), named_by_user: true }
}

/// `status` may be followed by header lines.
pub(crate) fn reply(socket: &mut TcpStream, status: &str, body: impl AsRef<[u8]>) -> io::Result<()> {
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.as_ref().len());
    socket.write_all(&[head.as_bytes(), body.as_ref()].concat())
}

pub(crate) fn wait_until(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        assert!(Instant::now() < deadline, "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub(crate) const ONLY_AT_BOUNDARIES: Duration = Duration::from_secs(3600);

pub(crate) struct Run {
    pub dir: TempDir,
    pub warnings: Vec<Warning>,
}

impl Run {
    /// Scrapes while `work` runs, which is the profiling phase, and exports.
    pub(crate) fn of(targets: Vec<Target>, interval: Duration, work: impl FnOnce(&Scraper, &TempDir)) -> Self {
        let (dir, clock) = (tempfile::tempdir().unwrap(), Clock::start());
        let scraper = Scraper::start(dir.path(), targets, interval, &Trust::System, clock).unwrap();
        let start_ns = clock.now_ns();
        work(&scraper, &dir);
        let end_ns = clock.now_ns();
        let mut warnings = scraper.finish();
        let info = RunInfo { slice_seconds: Some(0.05), benchmark_id: "0".repeat(12), ..RunInfo::default() };
        warnings.extend(export(dir.path(), &info, None, Some((start_ns, end_ns)), 0).unwrap());
        Self { dir, warnings }
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&fs_err::read(self.dir.path().join("server_metrics_export.json")).unwrap()).unwrap()
    }
}
