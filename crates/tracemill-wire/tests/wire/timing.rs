//! What a client that is held up records. The tests order their steps by channels, and assume no speed.

use std::net::TcpStream;
use std::sync::mpsc::channel;
use std::thread::sleep;
use std::time::Duration;

use tracemill_wire::{Client, Clock, Reuse, TICK};

use crate::server::*;
use crate::support::*;

const STALL: Duration = Duration::from_millis(100);
const STALL_NS: u64 = STALL.as_nanos() as u64;

/// A client whose request has arrived, and the server's end of the connection.
fn waiting_client(clock: Clock) -> (Client<Request>, TcpStream) {
    let (sender, peers) = channel();
    let server = Server::start(move |_, mut peer| {
        read_request(&mut peer);
        sender.send(peer).unwrap();
    });
    let mut client = Client::new(vec![server.endpoint()], OPTIONS, clock).unwrap();
    client.send(0, Reuse::Pooled, Request::new(""));
    let mut peer = None;
    poll_until(&mut client, |_| {
        peer = peers.try_recv().ok();
        peer.is_some()
    });
    (client, peer.unwrap())
}

#[cfg(target_os = "linux")]
#[test]
fn a_chunk_that_is_read_late_is_timed_by_the_kernel() {
    let clock = Clock::start();
    let (mut client, mut peer) = waiting_client(clock);
    // The kernel starts to stamp packets a moment after the first socket asks for it.
    sleep(STALL);
    let before_ns = clock.now_ns();
    say(&mut peer, &format!("{STREAM_HEAD}{}", framed(&text("a"))));
    sleep(STALL);
    let read_ns = clock.now_ns();
    assert_eq!(client.poll(true).unwrap().count(), 0);
    say(&mut peer, &format!("{}{LAST_CHUNK}", framed(DONE)));
    let response = next_response(&mut client);
    // Converting the stamp to the client's clock is good to 10 µs.
    assert!((before_ns - 10_000..read_ns).contains(&response.chunks_ns[0]));
    assert_eq!((response.failure, response.timing_error_ns), (None, 0));
}

#[test]
fn events_that_queue_up_behind_a_chunk_report_the_possible_error() {
    for second in [text("b"), finish("stop"), ": ping\n\n".to_owned()] {
        let clock = Clock::start();
        let (mut client, mut peer) = waiting_client(clock);
        say(&mut peer, &format!("{STREAM_HEAD}{}", framed(&text("a"))));
        let sent_ns = clock.now_ns();
        sleep(STALL);
        say(&mut peer, &framed(&second));
        assert_eq!(client.poll(true).unwrap().count(), 0);
        say(&mut peer, &format!("{}{LAST_CHUNK}", framed(DONE)));
        let response = next_response(&mut client);
        let error_ns = response.chunks_ns[0].saturating_sub(sent_ns);
        assert!(response.timing_error_ns >= error_ns.max(STALL_NS - TICK.as_nanos() as u64), "{response:?}");
    }
}

#[test]
fn a_waker_ends_a_poll_from_another_thread() {
    let mut client = Server::start(|_, _| {}).client();
    let (waker, start) = (client.waker(), std::time::Instant::now());
    // Unwoken, each of these polls would sleep for a second.
    for _ in 0..100 {
        let waker = waker.clone();
        std::thread::spawn(move || waker.wake().unwrap());
        assert_eq!(client.poll(true).unwrap().count(), 0);
    }
    assert!(start.elapsed() < PATIENCE);
}
