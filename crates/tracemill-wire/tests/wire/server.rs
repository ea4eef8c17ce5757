//! Scripted loopback servers, and a client to run against them.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use tracemill_wire::{Client, Clock, Endpoint, Options, Payload, Response, Reuse, Trust};
use url::Url;

/// Far above what any test needs, so that only a hang reaches it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const OPTIONS: Options =
    Options { request_timeout: PATIENCE, idle_timeout: PATIENCE, tcp_user_timeout: PATIENCE, keep_text: true };

pub(crate) struct Request(pub Vec<Vec<u8>>);

impl Request {
    pub(crate) fn new(body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self(vec![format!("POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n", body.len()).into(), body])
    }
}

impl Payload for Request {
    fn part(&self, index: usize) -> Option<&[u8]> {
        self.0.get(index).map(Vec::as_slice)
    }

    fn release(&mut self) {
        self.0.clear();
    }
}

/// More than the socket buffers of both ends hold.
pub(crate) fn large_body() -> Vec<u8> {
    (0..251).collect::<Vec<u8>>().repeat(100_000)
}

/// The length of the next request's body, or `None` if the client has closed the connection.
pub(crate) fn read_head(peer: &mut impl Read) -> Option<usize> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        peer.read_exact(&mut byte).ok()?;
        head.extend(byte);
    }
    String::from_utf8(head).unwrap().trim_end().rsplit(' ').next()?.parse().ok()
}

pub(crate) fn read_request(peer: &mut impl Read) -> Option<Vec<u8>> {
    let mut body = vec![0; read_head(peer)?];
    peer.read_exact(&mut body).ok().map(|()| body)
}

pub(crate) fn say(peer: &mut impl Write, bytes: &str) {
    peer.write_all(bytes.as_bytes()).unwrap();
    peer.flush().unwrap();
}

/// Closes with a reset instead of an orderly end.
pub(crate) fn reset(peer: TcpStream) {
    socket2::SockRef::from(&peer).set_linger(Some(Duration::ZERO)).unwrap();
}

pub(crate) struct Server {
    pub address: SocketAddr,
    /// The number of each connection whose script has ended.
    ended: Receiver<usize>,
}

impl Server {
    /// Runs the script on a thread for each connection. Number 0 is the one with which [`Endpoint`] finds the server.
    pub(crate) fn on(listener: TcpListener, script: impl Fn(usize, TcpStream) + Send + Clone + 'static) -> Self {
        let (address, (sender, ended)) = (listener.local_addr().unwrap(), channel());
        std::thread::spawn(move || {
            for (number, peer) in listener.incoming().map_while(Result::ok).enumerate() {
                let (script, sender) = (script.clone(), sender.clone());
                peer.set_nodelay(true).unwrap();
                std::thread::spawn(move || {
                    script(number, peer);
                    sender.send(number)
                });
            }
        });
        Self { address, ended }
    }

    /// The script sees the connections of the client, numbered from 1.
    pub(crate) fn start(script: impl Fn(usize, TcpStream) + Send + Clone + 'static) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), move |number, peer| {
            if number > 0 {
                script(number, peer);
            }
        })
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        Endpoint::connect(&Url::parse(&format!("http://{}", self.address)).unwrap(), &Trust::Any).unwrap()
    }

    pub(crate) fn client(&self) -> Client<Request> {
        client_of(self.endpoint(), OPTIONS)
    }

    pub(crate) fn wait_for_end_of(&self, number: usize) {
        while self.ended.recv_timeout(PATIENCE).unwrap() != number {}
    }

    pub(crate) fn has_ended(&self, number: usize) -> bool {
        self.ended.try_iter().any(|ended| ended == number)
    }
}

pub(crate) fn client_of(endpoint: Endpoint, options: Options) -> Client<Request> {
    Client::new(vec![endpoint], options, Clock::start()).unwrap()
}

/// Polls until `is_enough` says so, and gives the responses that came meanwhile.
pub(crate) fn poll_until(client: &mut Client<Request>, mut is_enough: impl FnMut(usize) -> bool) -> Vec<Response> {
    let (start, mut responses) = (Instant::now(), Vec::new());
    while !is_enough(responses.len()) {
        assert!(start.elapsed() < 2 * PATIENCE, "the client hangs");
        responses.extend(client.poll(true).unwrap().map(|(_, response)| response));
    }
    responses
}

pub(crate) fn next_response(client: &mut Client<Request>) -> Response {
    let mut responses = poll_until(client, |count| count > 0);
    assert_eq!(responses.len(), 1);
    responses.remove(0)
}

pub(crate) fn ask(client: &mut Client<Request>, reuse: Reuse, body: impl Into<Vec<u8>>) -> Response {
    client.send(0, reuse, Request::new(body));
    next_response(client)
}
