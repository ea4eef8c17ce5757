//! `tracemill serve` and `tracemill report`, on made-up results.

mod api;
mod browser;
mod made_up;
mod pages;
mod parity;
mod promises;
mod report;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::{Ran, run, tracemill};

/// A folder with a store, `r.db`.
struct Site {
    folder: tempfile::TempDir,
}

impl Site {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    fn dir(&self) -> &Path {
        self.folder.path()
    }

    fn write(&self, path: &str, content: impl ToString) {
        let path = self.dir().join(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, content.to_string()).unwrap();
    }

    #[track_caller]
    fn expect(&self, status: i32, args: &str) -> Ran {
        run(tracemill().current_dir(self.dir()).env("TRACEMILL_DB", "r.db").args(args.split(' '))).expect_status(status)
    }

    /// Takes points as `results export` writes them.
    #[track_caller]
    fn ingest(&self, points: impl IntoIterator<Item = Value>) {
        self.write("points.json", points.into_iter().collect::<Value>());
        self.expect(0, "results ingest points.json");
    }

    fn report(&self) -> PathBuf {
        self.dir().join(self.expect(0, "report --db r.db").stdout.trim())
    }

    fn serve(&self, flags: &[&str]) -> Served {
        let mut command = tracemill();
        command.current_dir(self.dir()).args(["serve", "--db", "r.db", "--port", "0"]).args(flags);
        let mut process = Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let mut url = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        assert!(url.starts_with("http://127.0.0.1:"), "{url:?}");
        Served { url: url.trim().to_owned(), _process: process }
    }
}

/// Ends with its test.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Served {
    url: String,
    _process: Process,
}

impl Served {
    /// The status and the body.
    fn text(&self, request: &str) -> (u16, String) {
        let mut response = client().get(format!("{}api/v1/{request}", self.url)).call().unwrap();
        (response.status().as_u16(), response.body_mut().with_config().read_to_string().unwrap())
    }

    #[track_caller]
    fn get(&self, request: &str) -> Value {
        let (status, body) = self.text(request);
        assert_eq!(status, 200, "{request}: {body}");
        serde_json::from_str(&body).unwrap()
    }
}

fn client() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

/// One field of each item of a list.
#[track_caller]
fn each(list: &Value, pointer: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}
