//! What each fault looks like on the wire, and which requests it strikes.

use std::io::ErrorKind::{ConnectionReset, UnexpectedEof, WouldBlock};
use std::time::{Duration, Instant};

use serde_json::Value;
use tracemill_sim::{Config, Fault, FaultRule, Faults, Server};

use crate::client::{CHAT, Client, LogFile, Response, chat, post_bytes, unpaced};

fn faults(rules: &[&str]) -> Faults {
    Faults { rules: rules.iter().map(|rule| rule.parse().unwrap()).collect(), ..Faults::default() }
}

/// A stream's events in a word each, with those of the output left out.
fn shape(response: &Response) -> String {
    let word = |event: &Value| match (event.as_str(), event.pointer("/choices/0/finish_reason")) {
        (Some("[DONE]"), _) => Some("done".to_owned()),
        (Some(_), _) => Some("garbage".to_owned()),
        (_, Some(reason)) => reason.as_str().map(str::to_owned),
        _ => ["usage", "error"].into_iter().find(|key| event.get(key).is_some()).map(str::to_owned),
    };
    response.events().iter().filter_map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_fault_has_its_shape_and_is_counted_and_logged() {
    let cases = [
        (Fault::ServerError, 500, 0, "", None),
        (Fault::RateLimit, 429, 0, "", None),
        (Fault::Overflow, 400, 0, "", None),
        (Fault::Hangup, 0, 0, "", Some(UnexpectedEof)),
        (Fault::Empty, 200, 0, "done", None),
        (Fault::Reset, 200, 1, "", Some(ConnectionReset)),
        (Fault::Disconnect, 200, 1, "", Some(UnexpectedEof)),
        (Fault::Stall, 200, 1, "", Some(WouldBlock)),
        (Fault::StreamError, 200, 1, "error done", None),
        (Fault::Truncate, 200, 1, "", None),
        (Fault::Malformed, 200, 1, "garbage stop usage done", None),
        (Fault::Abort, 200, 1, "abort usage done", None),
    ];
    assert_eq!(cases.map(|case| case.0), Fault::ALL);
    for (fault, status, tokens, events, broken) in cases {
        for (config, streams) in [(Config::default(), true), (unpaced(), true), (unpaced(), false)] {
            let log = LogFile::new();
            let faults = faults(&[&format!("{}:every=2", fault.name())]);
            let server = Server::start(Config { faults, log: Some(log.settings()), ..config }).unwrap();
            let (mut client, mut body) = (Client::to(&server), chat("text", 2));
            assert_eq!(shape(&client.post(CHAT, &body)), "length usage done");
            body["stream"] = streams.into();
            client.send(&post_bytes(CHAT, "", &body));
            let response = if fault == Fault::Stall { client.response_until_silence() } else { client.response() };

            assert_eq!((response.status, response.broken), (status, broken), "{fault:?}");
            if status == 200 && streams {
                assert_eq!((response.chunk_tokens().len(), shape(&response).as_str()), (tokens, events), "{fault:?}");
            } else if status == 200 {
                let choice = &serde_json::from_str(&response.body).unwrap_or(Value::Null)["choices"][0];
                let is_sound = choice["message"]["content"].as_str() > Some("") && choice["finish_reason"] != "abort";
                assert!(!is_sound, "{fault:?}: {response:?}");
            } else if fault == Fault::Overflow {
                assert!(response.message().contains("maximum context length is 2000000 tokens"));
            }
            if broken.is_none() {
                assert_eq!(client.get("/health").status, 200, "{fault:?} leaves the connection open");
            }
            let counts = server.stop();
            assert_eq!((counts.requests, counts.completed, counts.faults), (2, 1, [(fault, 1)].into()));
            let line = &log.lines()[1];
            assert!(
                line["outcome"] == "fault" && line["fault"] == fault.name() && line["output_tokens"] == tokens,
                "{line}"
            );
            assert_eq!(line["status"].as_u64().unwrap_or(0), u64::from(status));
        }
    }
}

fn statuses(faults: Faults, limits: impl IntoIterator<Item = u32>) -> Vec<u16> {
    let server = Server::start(Config { faults, ..unpaced() }).unwrap();
    let mut client = Client::to(&server);
    limits.into_iter().map(|limit| client.post(CHAT, &chat("text", limit)).status).collect()
}

#[test]
fn a_seed_decides_which_requests_a_rate_picks() {
    let run = |seed| statuses(Faults { seed, ..faults(&["500:0.2", "429:0.2"]) }, [2; 1000]);
    let first = run(1);
    assert!(first == run(1) && first != run(2));
    // Three standard deviations around 200, and around 160 for the rule that gets what the first leaves.
    let count = |status| first.iter().filter(|&&found| found == status).count();
    assert!((162..238).contains(&count(500)) && (125..195).contains(&count(429)), "{} {}", count(500), count(429));
    assert_eq!(statuses(faults(&["500:0", "429:1"]), [2; 20]), [429; 20]);
}

#[test]
fn requests_for_one_token_can_be_spared_and_are_then_not_counted() {
    let limits = [1, 1, 5, 1, 5, 5, 5];
    let sparing = Faults { spare_one_token: true, ..faults(&["500:every=2"]) };
    assert_eq!(statuses(sparing, limits), [200, 200, 200, 200, 500, 200, 500]);
    assert_eq!(statuses(faults(&["500:every=2"]), limits), [200, 500, 200, 500, 200, 500, 200]);
}

#[test]
fn a_wrong_rule_says_how_to_write_one() {
    for rule in ["reset:", "reset:5", "reset:-0.1", "reset:nan", "reset:every=0", "reset:every=1.5"] {
        assert!(rule.parse::<FaultRule>().unwrap_err().contains("reset:every=20"), "{rule}");
    }
    assert!("503".parse::<FaultRule>().unwrap_err().contains("the kinds are 500, 429, overflow"));
}

#[test]
fn an_idle_connection_is_closed_but_a_slow_request_is_not() {
    let timeout = Duration::from_millis(50);
    let server = Server::start(Config { idle_timeout: Some(timeout), ..Config::default() }).unwrap();
    let start = Instant::now();
    assert_eq!(Client::to(&server).rest(), "");
    assert!(start.elapsed() >= timeout);

    // On a loaded machine the timeout can pass between connecting and sending.
    let answered = (0..100).find_map(|_| {
        let mut client = Client::to(&server);
        let response = client.post(CHAT, &chat("text", 20));
        (response.status == 200).then(|| (shape(&response), client.rest()))
    });
    assert_eq!(answered.unwrap(), ("length usage done".to_owned(), String::new()));
}

#[test]
fn a_connection_can_be_closed_after_each_response_without_notice() {
    let server = Server::start(Config { close_after_response: true, ..unpaced() }).unwrap();
    let mut client = Client::to(&server);
    let response = client.post(CHAT, &chat("text", 2));
    assert!(response.broken.is_none() && !response.head.contains("Connection: close"));
    assert_eq!(client.rest(), "");
    assert_eq!(server.stop().completed, 1);
}

#[test]
fn usage_and_ignore_eos_can_be_switched_off() {
    let post = |config| {
        let server = Server::start(config).unwrap();
        Client::to(&server).post(CHAT, &chat("text", 9))
    };
    assert_eq!(shape(&post(Config { report_usage: false, ..unpaced() })), "length done");
    let early = post(Config { honour_ignore_eos: false, ..unpaced() });
    assert_eq!((shape(&early).as_str(), &early.usage().unwrap()["completion_tokens"]), ("stop usage done", &5.into()));
}
