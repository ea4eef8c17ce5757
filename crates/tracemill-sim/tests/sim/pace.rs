//! The fixed pace and the log. A loaded machine makes things late, so times are only checked for being too early.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tracemill_sim::{Config, Log, Pace, Server, Timing};

use crate::client::{CHAT, Client, LogFile, chat, eventually, post_bytes, unpaced};

fn paced(pace: Pace) -> Config {
    Config { timing: Timing::Fixed(pace), ..Config::default() }
}

fn unix_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

fn chunks_ns(line: &Value) -> Vec<u64> {
    serde_json::from_value(line["chunks_ns"].clone()).unwrap()
}

#[test]
fn tokens_are_grouped_and_the_cap_makes_chunks_larger() {
    let server = Server::start(paced(Pace { tokens_per_chunk: 3, max_chunks: Some(4), ..Pace::default() })).unwrap();
    let mut client = Client::to(&server);
    for (limit, chunks) in [(1, &[1][..]), (7, &[3, 3, 1]), (12, &[3; 4]), (13, &[4, 4, 4, 1]), (1000, &[250; 4])] {
        assert_eq!(client.post(CHAT, &chat("text", limit)).chunk_tokens(), chunks);
    }
}

#[test]
fn the_log_has_each_chunks_time_soon_after_the_request() {
    let log = LogFile::new();
    let pace = Pace { ttft: Duration::from_millis(40), gap: Duration::from_millis(15), ..Pace::default() };
    let server = Server::start(Config { log: Some(log.settings()), ..paced(pace) }).unwrap();
    let request = post_bytes(CHAT, "X-Request-ID: r1\r\nX-Correlation-ID: c1\r\n", &chat(&"word".repeat(100_000), 4));
    let (most, last_byte) = request.split_at(request.len() - 1);
    let mut client = Client::to(&server);
    client.send(most);
    std::thread::sleep(Duration::from_millis(50));
    let sent_ns = unix_ns();
    assert_eq!(client.send(last_byte).response().chunk_tokens(), [1; 4]);
    let received_ns = unix_ns();

    eventually("the request is logged while the server runs", || log.lines().len() == 1);
    let line = &log.lines()[0];
    let expected = json!({"version": 1, "simulated": true, "outcome": "completed", "request_id": "r1",
        "correlation_id": "c1", "max_tokens": 4, "prompt_tokens": 100_000, "cached_tokens": null, "output_tokens": 4,
        "status": 200, "fault": null});
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(line.get(key), Some(value), "{key}"));
    assert_eq!((line.get("headers"), line.get("body")), (None, None));
    let [first_byte_ns, arrival_ns] = ["first_byte_ns", "arrival_ns"].map(|key| line[key].as_u64().unwrap());
    assert!(first_byte_ns < arrival_ns && sent_ns <= arrival_ns);
    assert_eq!(chunks_ns(line).len(), 4);
    for (chunk_ns, due_ms) in chunks_ns(line).into_iter().zip([40, 55, 70, 85]) {
        assert!((sent_ns + due_ms * 1_000_000..=received_ns).contains(&chunk_ns), "{line}");
    }
}

#[test]
fn a_reader_that_waits_gets_everything_and_the_log_shows_the_wait() {
    let log = LogFile::new();
    let pace = Pace { tokens_per_chunk: 1000, ..Pace::default() };
    let server = Server::start(Config { log: Some(log.settings()), max_model_len: u32::MAX, ..paced(pace) }).unwrap();
    let mut client = Client::to(&server);
    // 64 MB, which is more than the sockets' buffers hold.
    client.send(&post_bytes(CHAT, "", &chat("text", 16_000_000)));
    let mut other = Client::to(&server);
    eventually("the stream starts", || other.metric("vllm:generation_tokens_total", "") > 0.0);
    let resumed_ns = unix_ns();
    assert_eq!(client.response().body.matches("\n\n").count(), 16_000 + 3);
    assert_eq!(server.stop().output_tokens, 16_000_000);
    let times = chunks_ns(&log.lines()[0]);
    assert!(times.len() == 16_000 && times[0] < resumed_ns && resumed_ns < times[15_999]);
}

#[test]
fn the_log_can_hold_headers_and_bodies_but_no_credential() {
    let log = LogFile::new();
    let server =
        Server::start(Config { log: Some(Log { headers: true, bodies: true, ..log.settings() }), ..unpaced() })
            .unwrap();
    let (mut client, body) = (Client::to(&server), chat(&"a \"line\"\n".repeat(100), 1));
    let headers = "Authorization: Bearer secret\r\nX-Twice: a\r\nX-Twice: b\r\n";
    client.send(&post_bytes(CHAT, headers, &format!("{body:#}"))).response();
    client.post(CHAT, &"not\nJSON");
    server.stop();
    let [good, bad] = &log.lines()[..] else { panic!("{:?}", log.lines()) };
    assert_eq!((&good["body"], &good["headers"]["x-twice"]), (&body, &json!("a, b")));
    assert_eq!(good["headers"]["authorization"], "<redacted>");
    assert_eq!((&bad["outcome"], &bad["status"], &bad["body"]), (&json!("refused"), &json!(400), &json!("not\nJSON")));
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_that_cannot_be_written_stops_the_server() {
    let server = Server::start(Config { log: Some(Log::at("/dev/full")), ..unpaced() }).unwrap();
    Client::to(&server).post(CHAT, &chat("text", 1));
    eventually("the server notices", || server.has_failed());
    assert!(server.stop().failure.unwrap().starts_with("cannot write the request log /dev/full: No space"));
}

#[test]
fn hundreds_of_streams_run_side_by_side() {
    let server = Server::start(paced(Pace { gap: Duration::from_millis(2), ..Pace::default() })).unwrap();
    let mut clients: Vec<_> = (1..=300).map(|tokens| (tokens % 20 + 1, Client::to(&server))).collect();
    for _ in 0..2 {
        for (tokens, client) in &mut clients {
            client.send(&post_bytes(CHAT, "", &chat("text", *tokens)));
        }
        for (tokens, client) in &mut clients {
            assert_eq!(client.response().chunk_tokens().len(), *tokens as usize);
        }
    }
    let counts = server.stop();
    assert_eq!((counts.completed, counts.connections), (600, 300));
}
