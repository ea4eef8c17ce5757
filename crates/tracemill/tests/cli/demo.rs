//! `tracemill demo`, with fewer and shorter points than its default.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tracemill_store::Store;

use crate::support::{Ran, read_json, run, tracemill};

fn demo(dir: &Path, seconds: &str) -> Command {
    let mut command = tracemill();
    command.current_dir(dir).args(["demo", "--concurrency", "2", "--benchmark-duration", seconds]);
    command
}

#[test]
fn it_needs_nothing_says_simulated_and_can_be_run_again() {
    let folder = tempfile::Builder::new().prefix("démo {de} ").tempdir().unwrap();
    let own_store = folder.path().join("own.db");
    let printed = run(demo(folder.path(), "1").env("TRACEMILL_DB", &own_store)).expect_status(0).stdout;
    assert_eq!(printed.lines().filter(|line| line.starts_with("sim-") && line.contains("simulated")).count(), 2);
    let report = fs_err::read_to_string(printed.lines().last().unwrap()).unwrap();
    assert!(report.contains("tracemill demo (simulated)") && !own_store.exists());

    let again: Value =
        serde_json::from_str(&run(demo(folder.path(), "1").arg("--json")).expect_status(0).stdout).unwrap();
    for (point, chip) in [(&again["points"][0], "sim-swift"), (&again["points"][1], "sim-wide")] {
        let found = ["hardware", "simulated", "has_detail", "error_rate"].map(|key| &point[key]);
        assert_eq!(json!(found), json!([chip, true, true, 0.0]));
    }
    assert_eq!(Store::open_read_only(again["db"].as_str().unwrap().as_ref()).unwrap().runs().unwrap().len(), 2);
}

#[test]
fn ctrl_c_stops_every_server_and_stores_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let child = demo(folder.path(), "100").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let below = |path: &Path| path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let sweep = || below(&folder.path().join("tracemill-demo/sweeps")).next();
    // A client's log opens with the address of its server.
    let servers = || -> Vec<String> {
        let jobs = sweep().into_iter().flat_map(|sweep| below(&sweep.join(".jobs")));
        let logs = jobs.filter_map(|job| fs_err::read_to_string(job.join("try-1/conc_2/client.log")).ok());
        logs.filter_map(|log| Some(log.split_once("http://")?.1.split_once(' ')?.0.to_owned())).collect()
    };
    let started = Instant::now();
    while servers().len() < 2 && started.elapsed() < Duration::from_secs(90) {
        std::thread::sleep(Duration::from_millis(50));
    }
    let addresses = servers();
    let listening = || addresses.iter().filter(|address| std::net::TcpStream::connect(address).is_ok()).count();
    let before = listening();
    kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    Ran::from(child.wait_with_output().unwrap()).expect_status(130);
    assert_eq!((before, listening()), (2, 0));
    assert_eq!(read_json(sweep().unwrap().join("ledger.json"))["points"][0]["state"], "cancelled");
    assert_eq!(Store::open_read_only(&folder.path().join("tracemill-demo/demo.db")).unwrap().runs().unwrap(), []);
}
