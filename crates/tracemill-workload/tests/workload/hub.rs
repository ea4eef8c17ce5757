//! Data sets and tokenizers from the hub, against a local server and a filled cache.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;
use sha2::{Digest, Sha256};
use tracemill_workload::corpus::Location;
use tracemill_workload::text::Tokenizer;
use tracemill_workload::{Error, Notice};

use crate::hub_server::{Reply, Request, Server};
use crate::support::*;
use crate::tokenizers::tiktoken_model;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const TRACES: &str = "/datasets/owner/set/resolve/main/traces.jsonl";
const CONTENT: &[u8] = b"0123456789 stand in for the traces";

fn sha256(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

/// A file as the hub serves it.
fn file(content: &[u8]) -> Reply {
    Reply::new(200, content).with("x-repo-commit", COMMIT).with("etag", format!("\"{}\"", sha256(content)))
}

fn fetch_with(variables: &[(&str, &str)]) -> (Result<Vec<PathBuf>, Error>, Vec<String>) {
    with_warnings(|notify| Location::Hub { repo: "owner/set".into() }.files(&hub_with(variables), notify))
}

fn fetch(server: &Server, home: &Path) -> Result<Vec<u8>, Error> {
    let (files, _) = fetch_with(&[("HF_ENDPOINT", &server.url()), ("HF_HOME", &home.to_string_lossy())]);
    Ok(files?.iter().flat_map(read).collect())
}

fn filled_cache(under: &str, name: &str) -> tempfile::TempDir {
    let repo = format!("{under}datasets--owner--set");
    folder(&[
        (&format!("{repo}/refs/main"), COMMIT.as_bytes()),
        (&format!("{repo}/snapshots/{COMMIT}/{name}"), CONTENT),
    ])
}

#[test]
fn a_download_fills_the_standard_cache_once() {
    let server = Server::start(|request| if request.path == TRACES { file(CONTENT) } else { Reply::new(404, b"") });
    let home = folder(&[]);
    let hub = hub_with(&[("HF_ENDPOINT", &format!("{}/", server.url())), ("HF_HOME", &home.path().to_string_lossy())]);
    let notices = Mutex::new(Vec::new());
    Location::Hub { repo: "owner/set".into() }.files(&hub, &|notice| notices.lock().unwrap().push(notice)).unwrap();
    let size = CONTENT.len() as u64;
    let finished = Notice::Downloading { file: "traces.jsonl".into(), done_bytes: size, total_bytes: Some(size) };
    assert_eq!(notices.lock().unwrap().last(), Some(&finished));

    let repo = home.path().join("hub/datasets--owner--set");
    assert_eq!(read(repo.join("refs/main")), COMMIT.as_bytes());
    let link = repo.join(format!("snapshots/{COMMIT}/traces.jsonl")).read_link().unwrap();
    assert_eq!(link, Path::new("../../blobs").join(sha256(CONTENT)));
    assert_eq!((fetch(&server, home.path()).unwrap(), server.downloads()), (CONTENT.to_vec(), 1));
}

#[test]
fn redirects_are_followed_and_the_token_stays_with_the_hub() {
    let storage = Server::start(|_| Reply::new(200, CONTENT));
    let storage_url = format!("http://localhost:{}/blob", storage.port);
    let hub = Server::start(move |request| match &*request.path {
        _ if request.header("authorization") != Some("Bearer secret") => Reply::new(401, b""),
        TRACES => Reply::new(307, b"moved").with("location", "/datasets/owner/renamed/resolve/main/traces.jsonl"),
        _ => (Reply::new(302, b"found").with("location", &storage_url).with("x-repo-commit", COMMIT))
            .with("x-linked-etag", sha256(CONTENT))
            .with("x-linked-size", CONTENT.len()),
    });
    assert_says(fetch(&hub, folder(&[]).path()).unwrap_err(), &["owner/set", "401", "HF_TOKEN"]);
    assert_eq!(fetch(&hub, folder(&[("token", b"secret\n")]).path()).unwrap(), CONTENT);
    assert_eq!(storage.downloads(), 1);
    assert!(storage.requests().iter().all(|request| request.header("authorization").is_none()));
}

#[test]
fn a_changed_file_is_downloaded_again_whatever_headers_the_mirror_leaves_out() {
    let replies: [fn(&[u8]) -> Reply; 3] = [
        |content| Reply::new(200, content).with("x-repo-commit", &sha256(content)[..40]),
        |content| Reply::new(200, content).with("etag", format!("W/\"{}\"", &sha256(content)[..40])),
        |content| Reply::new(200, content),
    ];
    for (reply, changed) in replies.into_iter().zip([&b"new"[..], b"new", b"longer"]) {
        let content = Arc::new(Mutex::new(&b"old"[..]));
        let served = Arc::clone(&content);
        let (server, home) = (Server::start(move |_| reply(&served.lock().unwrap())), folder(&[]));
        (0..2).for_each(|_| assert_eq!(fetch(&server, home.path()).unwrap(), b"old"));
        *content.lock().unwrap() = changed;
        assert_eq!((fetch(&server, home.path()).unwrap(), server.downloads()), (changed.to_vec(), 2));
        let (offline, _) = fetch_with(&[("HF_HUB_OFFLINE", "true"), ("HF_HOME", &home.path().to_string_lossy())]);
        assert_eq!(read(&offline.unwrap()[0]), changed);
    }
}

#[test]
fn a_cut_download_goes_on_where_it_ended() {
    let server = Server::start(|request| {
        let from = request.header("range").map(|range| range[6..range.len() - 1].parse::<usize>().unwrap());
        Reply { cut_at: 5, ..from.map_or_else(|| file(CONTENT), |from| Reply::new(206, &CONTENT[from..])) }
    });
    assert_eq!(fetch(&server, folder(&[]).path()).unwrap(), CONTENT);
    assert_eq!(server.downloads(), CONTENT.len().div_ceil(5));

    let requests = AtomicUsize::new(0);
    let without_ranges =
        Server::start(move |_| Reply { cut_at: requests.fetch_add(1, Ordering::Relaxed) * 20, ..file(CONTENT) });
    assert_eq!(fetch(&without_ranges, folder(&[]).path()).unwrap(), CONTENT);
}

#[test]
fn a_failed_download_leaves_nothing_behind() {
    type Script = fn(&Request) -> Reply;
    let scripts: [(Script, &str); _] = [
        (|_| Reply { cut_at: 5, ..file(CONTENT) }, "run again to retry"),
        (|_| Reply { body: CONTENT.to_ascii_uppercase(), ..file(CONTENT) }, "checksum"),
        (|request| if request.method == "HEAD" { file(CONTENT) } else { Reply::new(304, b"") }, "answered 304"),
        (|_| Reply::new(503, b""), "answered 503"),
        (|_| Reply::new(307, b"").with("location", TRACES), "redirects without end"),
        (|_| Reply::new(404, b""), "check the name"),
    ];
    for (script, cause) in scripts {
        let home = folder(&[]);
        assert_says(fetch(&Server::start(script), home.path()).unwrap_err(), &["owner/set", cause]);
        let repo = home.path().join("hub/datasets--owner--set");
        assert!(!repo.join("snapshots").exists());
        assert_eq!(repo.join("blobs").read_dir().map_or(0, Iterator::count), 0);
    }
}

#[test]
fn offline_the_cache_is_found_by_each_variable_and_the_hub_is_not_asked() {
    let server = Server::start(|_| file(b"from the hub"));
    for (variable, under) in [
        ("HF_HUB_CACHE", ""),
        ("HF_HOME", "hub/"),
        ("XDG_CACHE_HOME", "huggingface/hub/"),
        ("HOME", ".cache/huggingface/hub/"),
    ] {
        let offline = |root: &Path| {
            fetch_with(&[(variable, &root.to_string_lossy()), ("HF_HUB_OFFLINE", "1"), ("HF_ENDPOINT", &server.url())])
        };
        let cache = filled_cache(under, "traces.jsonl");
        let (files, warnings) = offline(cache.path());
        assert_eq!((read(&files.unwrap()[0]), warnings), (CONTENT.to_vec(), Vec::new()));
        assert_says(offline(folder(&[]).path()).0.unwrap_err(), &["in the cache at", "unset HF_HUB_OFFLINE"]);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn the_cache_serves_with_a_warning_when_the_hub_is_down() {
    let server = Server::start(|_| Reply::new(502, b""));
    for name in ["traces.jsonl", "data/train-0.jsonl"] {
        let cache = filled_cache("", name);
        let (files, warnings) =
            fetch_with(&[("HF_HUB_CACHE", &cache.path().to_string_lossy()), ("HF_ENDPOINT", &server.url())]);
        assert_eq!(read(&files.unwrap()[0]), CONTENT);
        assert_says(&warnings[0], &["cached", "owner/set"]);
    }
}

#[test]
fn another_data_set_is_read_from_its_list_of_files() {
    let with_files = |names: &'static [&str]| {
        let siblings: Vec<_> = names.iter().map(|name| json!({ "rfilename": name })).collect();
        let listing = json!({ "siblings": siblings }).to_string();
        let server = Server::start(move |request| match request.path.rsplit_once("/resolve/main/") {
            Some((_, name)) if names.contains(&name) => file(name.as_bytes()),
            Some(_) => Reply::new(404, b""),
            None => Reply::new(200, listing.as_bytes()),
        });
        fetch(&server, folder(&[]).path())
    };
    assert_eq!(with_files(&["README.md", "b/2.json", "b/1.json", "test.json"]).unwrap(), b"b/1.jsonb/2.json");
    assert_says(with_files(&["train.parquet"]).unwrap_err(), &["Parquet"]);
    assert_says(with_files(&["../../out.json"]).unwrap_err(), &["is not supported"]);
}

#[test]
fn loads_at_the_same_time_share_one_download() {
    let (server, home) = (Server::start(|_| file(CONTENT)), folder(&[]));
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(fetch(&server, home.path()).unwrap(), CONTENT));
        }
    });
    assert_eq!(server.downloads(), 1);
}

#[test]
fn a_tokenizer_is_fetched_at_its_revision_and_no_code_with_it() {
    let model = tiktoken_model(300);
    let server = Server::start(move |request| match &*request.path {
        "/owner/model/resolve/refs%2Fpr%2F1/tiktoken.model" => file(model.as_bytes()),
        _ => Reply::new(404, b""),
    });
    let home = folder(&[]);
    for offline in ["0", "1"] {
        let home = home.path().to_string_lossy();
        let hub = hub_with(&[("HF_ENDPOINT", &server.url()), ("HF_HOME", &home), ("HF_HUB_OFFLINE", offline)]);
        assert_eq!(Tokenizer::load("owner/model", "refs/pr/1", &hub, &drop).unwrap().vocab_size(), 300);
    }
    assert!(server.requests().iter().all(|request| [".json", ".model"].iter().any(|end| request.path.ends_with(end))));
}
