//! Headless Chromium, driven through `chromedriver`.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Process, client, each};

/// Only a broken page waits this long.
const PATIENCE: Duration = Duration::from_secs(180);
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1400,1000";

pub(super) struct Browser {
    session: String,
    _driver: Process,
    folder: tempfile::TempDir,
}

impl Browser {
    pub(super) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new("chromedriver");
        command.arg("--port=0").env("TMPDIR", folder.path()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut driver = Process(command.spawn().expect("chromedriver is on the PATH"));
        let mut lines = BufReader::new(driver.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines
            .find_map(|line| line.split_once("successfully on port ")?.1.trim_end_matches('.').parse::<u16>().ok());
        // Chromium's sandbox refuses to run as root.
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        let args: Vec<_> = FLAGS.split_whitespace().chain(is_root.then_some("--no-sandbox")).collect();
        let wanted = json!({
            "goog:chromeOptions": { "args": args, "prefs": { "download.default_directory": folder.path() } },
            "goog:loggingPrefs": { "browser": "ALL", "performance": "ALL" },
            "timeouts": { "script": PATIENCE.as_millis() },
        });
        let sessions = format!("http://127.0.0.1:{}/session", port.expect("chromedriver names its port"));
        let id = post(&sessions, &json!({ "capabilities": { "alwaysMatch": wanted } }))["sessionId"].take();
        Self { session: format!("{sessions}/{}", id.as_str().unwrap()), _driver: driver, folder }
    }

    #[track_caller]
    fn command(&self, path: &str, body: &Value) -> Value {
        post(&format!("{}/{path}", self.session), body)
    }

    /// `body` is that of a function, which gets `argument` as `arguments[0]`. A promise is awaited.
    #[track_caller]
    pub(super) fn script(&self, body: &str, argument: impl Into<Value>) -> Value {
        self.command("execute/sync", &json!({ "script": body, "args": [argument.into()] }))
    }

    /// Loads the page anew, as a recipient of its address would.
    #[track_caller]
    pub(super) fn open(&self, url: &str) {
        self.command("url", &json!({ "url": "about:blank" }));
        self.command("url", &json!({ "url": url }));
        self.settle();
    }

    /// Changes the address of the open page.
    #[track_caller]
    pub(super) fn go(&self, hash: &str) {
        self.script("location.hash = arguments[0]", hash);
        self.settle();
    }

    pub(super) fn back(&self) {
        self.command("back", &json!({}));
        self.settle();
    }

    pub(super) fn url(&self) -> String {
        self.script("return location.href", ()).as_str().unwrap().to_owned()
    }

    /// Waits until the view of the present address and its charts are drawn.
    #[track_caller]
    fn settle(&self) {
        let is_drawn = "return document.querySelector('main')?.dataset.address === location.hash
            && !document.querySelector('[aria-busy]')";
        wait_for(|| (self.script(is_drawn, ()) == true).then_some(()));
    }

    #[track_caller]
    fn element(&self, selector: &str) -> Value {
        self.command("element", &json!({ "using": "css selector", "value": selector }))
    }

    #[track_caller]
    fn act_on(&self, selector: &str, action: &str, body: &Value) {
        let element = self.element(selector);
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.command(&format!("element/{id}/{action}"), body);
        self.settle();
    }

    #[track_caller]
    pub(super) fn click(&self, selector: &str) {
        self.act_on(selector, "click", &json!({}));
    }

    #[track_caller]
    pub(super) fn press(&self, selector: &str, keys: &str) {
        self.act_on(selector, "value", &json!({ "text": keys }));
    }

    /// Moves the mouse onto a mark of a chart, and returns the text that then shows.
    #[track_caller]
    pub(super) fn hover(&self, selector: &str) -> String {
        let element = self.element(selector);
        let mut nudges = [0, 1].into_iter().cycle();
        wait_for(|| {
            self.mouse(&json!([{ "type": "pointerMove", "origin": element, "x": nudges.next(), "y": 0 }]));
            self.texts(".hovertext").pop()
        })
    }

    #[track_caller]
    pub(super) fn click_mark(&self, selector: &str) {
        let before = self.url();
        self.hover(selector);
        self.mouse(&json!([{ "type": "pointerDown", "button": 0 }, { "type": "pointerUp", "button": 0 }]));
        wait_for(|| (self.url() != before).then_some(()));
        self.settle();
    }

    fn mouse(&self, actions: &Value) {
        self.command("actions", &json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": actions }] }));
    }

    pub(super) fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)";
        serde_json::from_value(self.script(script, selector)).unwrap()
    }

    /// Takes the downloaded file with this ending.
    #[track_caller]
    pub(super) fn download(&self, ending: &str) -> Vec<u8> {
        wait_for(|| {
            let mut files = self.folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
            let path = files.find(|path| path.extension().is_some_and(|found| found == ending))?;
            Some(fs_err::read(&path).unwrap())
                .filter(|bytes| !bytes.is_empty())
                .inspect(|_| fs_err::remove_file(&path).unwrap())
        })
    }

    /// Whatever the console has shown since the last call, and each request for something other than `site`.
    pub(super) fn complaints(&self, site: &str) -> Vec<String> {
        let log = |kind: &str| each(&self.command("se/log", &json!({ "type": kind })), "/message");
        let requested = |entry: Value| {
            let event = serde_json::from_str::<Value>(entry.as_str()?).ok()?["message"].take();
            let url = event["params"]["request"]["url"].as_str()?;
            (event["method"] == "Network.requestWillBeSent").then(|| url.to_owned())
        };
        let is_outside = |url: &String| ![site, "data:", "blob:"].iter().any(|inside| url.starts_with(inside));
        let outside = log("performance").into_iter().filter_map(requested).filter(is_outside);
        log("browser").iter().map(Value::to_string).chain(outside).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = client().delete(&self.session).call();
    }
}

#[track_caller]
fn post(url: &str, body: &Value) -> Value {
    let mut response = client().post(url).content_type("application/json").send(body.to_string()).unwrap();
    let text = response.body_mut().with_config().read_to_string().unwrap();
    assert!(response.status().is_success(), "{url} {body}: {text:.600}");
    serde_json::from_str::<Value>(&text).unwrap()["value"].take()
}

#[track_caller]
fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "the page did not get there");
        std::thread::sleep(Duration::from_millis(60));
    }
}
