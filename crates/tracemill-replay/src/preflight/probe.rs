//! Two small requests that show how a server treats the real ones.

use std::io;
use std::time::Duration;

use serde_json::Value;
use tracemill_wire::{Client, Clock, Endpoint, Options, Payload, Response, Reuse};

use crate::target::Target;

/// Far more than the answer that the probes ask for, so that only `ignore_eos` gets there.
pub(super) const OUTPUT_TOKENS: u32 = 16;
const TIMEOUT: Duration = Duration::from_secs(20);

/// Builds a request's body from a model, a prompt and an output limit.
pub(crate) type Body<'a> = &'a dyn Fn(&str, &str, u32) -> Value;

/// A short prompt and a longer one. The difference of their counts is free of the chat template.
pub(super) fn prompts() -> [String; 2] {
    // The random start keeps the probes from sharing a prefix with the load, or with an earlier run.
    [String::new(), tracemill_workload::text::sample()]
        .map(|code| format!("[probe:{:012x}]\n{code}Reply with the one word OK.", rand::random::<u64>() >> 16))
}

struct Probe {
    index: usize,
    bytes: Vec<u8>,
}

impl Payload for Probe {
    fn part(&self, index: usize) -> Option<&[u8]> {
        (index == 0).then_some(&self.bytes)
    }
}

/// Sends each body to each server, all at once, and gives the responses by server.
pub(super) fn send(target: &Target, endpoints: &[Endpoint], bodies: &[Value]) -> io::Result<Vec<Vec<Response>>> {
    let options =
        Options { request_timeout: TIMEOUT, idle_timeout: TIMEOUT, tcp_user_timeout: TIMEOUT, keep_text: false };
    let mut client = Client::new(endpoints.to_vec(), options, Clock::start())?;
    let mut open = 0;
    for (endpoint, server) in target.servers.iter().enumerate() {
        for body in bodies {
            let (mut bytes, text) = (server.head(body["stream"] == true), body.to_string());
            bytes.extend(format!("Content-Length: {}\r\n\r\n{text}", text.len()).bytes());
            client.send(endpoint, Reuse::Never, Probe { index: open, bytes });
            open += 1;
        }
    }
    let mut responses = vec![vec![Response::default(); bodies.len()]; endpoints.len()];
    while open > 0 {
        for (probe, response) in client.poll(true)? {
            responses[probe.index / bodies.len()][probe.index % bodies.len()] = response;
            open -= 1;
        }
    }
    Ok(responses)
}
