//! Connections: their reuse, their faults and their limits.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use tracemill_wire::{Client, Clock, Endpoint, EndpointError, FailureKind, Options, Reuse, Trust};
use url::Url;

use crate::server::*;
use crate::support::*;

/// Answers with the number of the connection, or with status 500 if the body asks for it.
fn tell_connection(number: usize, mut peer: TcpStream) {
    while let Some(body) = read_request(&mut peer) {
        let reply = if body == b"fail" { with_status("500 Oops", "no") } else { answer(&number.to_string()) };
        say(&mut peer, &reply);
    }
}

fn sticky(session: u64, is_last: bool) -> Reuse {
    Reuse::Sticky { session, is_last }
}

#[test]
fn a_response_has_its_instants_in_order() {
    let server = Server::start(tell_connection);
    let response = ask(&mut server.client(), Reuse::Pooled, "hello");
    assert_eq!((output(&response), response.usage.unwrap().completion), ("1", Some(1)));
    let instants = [
        Some(response.start_ns),
        Some(response.start_ns + response.connecting_ns),
        response.upload_start_ns,
        response.upload_end_ns,
        response.ack_ns,
        response.first_body_ns,
        Some(response.chunks_ns[0]),
        response.last_event_ns,
        Some(response.end_ns),
    ];
    assert!(instants.map(Option::unwrap).is_sorted(), "{instants:?}");
    assert!(response.connecting_ns > 0 && response.writes == 1 && !response.reused_connection);
}

#[test]
fn pooled_requests_share_a_connection_even_after_an_error_status() {
    let mut client = Server::start(tell_connection).client();
    assert_eq!(output(&ask(&mut client, Reuse::Pooled, "")), "1");
    assert_eq!(ask(&mut client, Reuse::Pooled, "fail").failure.unwrap().code(), Some(500));
    let response = ask(&mut client, Reuse::Pooled, "");
    assert_eq!((output(&response), response.reused_connection, response.connecting_ns), ("1", true, 0));
}

#[test]
fn never_opens_and_closes_a_connection_for_each_request() {
    let server = Server::start(tell_connection);
    let mut client = server.client();
    for number in 1..=3 {
        assert_eq!(output(&ask(&mut client, Reuse::Never, "")), number.to_string());
        server.wait_for_end_of(number);
    }
}

#[test]
fn a_sticky_session_keeps_its_connection_until_its_last_request_or_a_failure() {
    let server = Server::start(tell_connection);
    let mut client = server.client();
    for (session, is_last, number) in [(7, false, "1"), (8, false, "2"), (7, false, "1"), (7, true, "1")] {
        assert_eq!(output(&ask(&mut client, sticky(session, is_last), "")), number);
    }
    server.wait_for_end_of(1);
    assert!(ask(&mut client, sticky(8, false), "fail").reused_connection);
    server.wait_for_end_of(2);
    assert_eq!(output(&ask(&mut client, sticky(8, false), "")), "3");
}

#[test]
fn connections_are_not_shared_between_endpoints() {
    let named = |name| {
        Server::start(move |_, mut peer| {
            while read_request(&mut peer).is_some() {
                say(&mut peer, &answer(name));
            }
        })
    };
    let mut client = Client::new(vec![named("a").endpoint(), named("b").endpoint()], OPTIONS, Clock::start()).unwrap();
    for reuse in [Reuse::Pooled, sticky(1, false)] {
        for (endpoint, name) in [(0, "a"), (1, "b"), (0, "a")] {
            client.send(endpoint, reuse, Request::new(""));
            assert_eq!(output(&next_response(&mut client)), name);
        }
    }
}

#[test]
fn a_connection_that_the_response_spoils_is_not_reused() {
    let spoilers = [
        answer("x").replacen("\r\n", "\r\nConnection: close\r\n", 1),
        answer("x").replacen("1.1", "1.0", 1),
        answer("x") + "stray bytes",
    ];
    for reply in spoilers {
        let server = Server::start(move |_, mut peer| {
            while read_request(&mut peer).is_some() {
                say(&mut peer, &reply);
            }
        });
        let mut client = server.client();
        assert_eq!(output(&ask(&mut client, Reuse::Pooled, "")), "x");
        assert!(!ask(&mut client, Reuse::Pooled, "").reused_connection);
    }
}

#[test]
fn every_request_of_a_crowd_comes_back_once_with_its_own_answer() {
    let server = Server::start(|_, mut peer| {
        while let Some(body) = read_request(&mut peer) {
            say(&mut peer, &answer(&body.len().to_string()));
        }
    });
    let mut client = server.client();
    for _ in 0..3 {
        let sizes: Vec<usize> = (0..60).map(|index| index * 3001).collect();
        sizes.iter().for_each(|&size| client.send(0, Reuse::Pooled, Request::new(vec![b'x'; size])));
        assert!(!client.make_room());
        let responses = poll_until(&mut client, |count| count >= sizes.len());
        let mut answered: Vec<usize> = responses.iter().map(|response| output(response).parse().unwrap()).collect();
        answered.sort_unstable();
        assert_eq!(answered, sizes);
    }
    assert_eq!(client.poll(false).unwrap().count(), 0);

    // Between two polls there is room for several small requests, but not for any number.
    let mut started = 0;
    while started < 1000 && client.make_room() {
        client.send(0, Reuse::Pooled, Request::new(vec![b'x'; 10]));
        started += 1;
    }
    assert!((8..60).contains(&started), "{started}");
    assert_eq!(poll_until(&mut client, |count| count >= started).len(), started);
}

#[test]
fn a_large_upload_arrives_intact_and_is_released() {
    let server = Server::start(|_, mut peer| {
        let is_intact = read_request(&mut peer) == Some(large_body());
        say(&mut peer, &answer(&is_intact.to_string()));
    });
    let mut client = server.client();
    client.send(0, Reuse::Pooled, Request::new(large_body()));
    let (request, response) = loop {
        if let Some(ended) = client.poll(true).unwrap().next() {
            break ended;
        }
    };
    assert_eq!(output(&response), "true");
    assert!(request.0.is_empty() && response.writes > 1);
}

/// The first connection answers one request and then does `second` with the next. Later connections just answer.
fn failing_on_reuse(second: fn(TcpStream)) -> Client<Request> {
    let server = Server::start(move |number, mut peer| {
        let body = read_request(&mut peer).unwrap();
        say(&mut peer, &answer(&format!("{number} {}", String::from_utf8(body).unwrap())));
        if number == 1 && read_request(&mut peer).is_some() {
            second(peer);
        }
    });
    let mut client = server.client();
    assert_eq!(output(&ask(&mut client, Reuse::Pooled, "first")), "1 first");
    client
}

#[test]
fn a_reused_connection_that_closes_unanswered_has_its_request_resent() {
    for close in [drop, reset] {
        let mut client = failing_on_reuse(close);
        let response = ask(&mut client, Reuse::Pooled, "second");
        assert_eq!((output(&response), response.resent, response.reused_connection), ("2 second", true, false));
    }
}

#[test]
fn a_resent_request_keeps_its_start() {
    let mut client = failing_on_reuse(|_peer| std::thread::sleep(Duration::from_millis(50)));
    let response = ask(&mut client, Reuse::Pooled, "second");
    assert!(response.resent && response.upload_start_ns.unwrap() - response.start_ns >= 50_000_000);
}

#[test]
fn nothing_is_resent_after_a_response_byte_or_after_a_second() {
    let faults: [fn(TcpStream); 2] =
        [|mut peer| say(&mut peer, "H"), |_peer| std::thread::sleep(Duration::from_millis(1050))];
    for fault in faults {
        let response = ask(&mut failing_on_reuse(fault), Reuse::Pooled, "second");
        assert_eq!((kind(&response), response.resent), (Some(FailureKind::Disconnected), false));
    }
}

#[test]
fn a_request_is_resent_only_once_and_never_from_a_new_connection() {
    let server = Server::start(|number, mut peer| {
        while read_request(&mut peer).is_some_and(|body| body == b"answer") {
            say(&mut peer, &answer(&number.to_string()));
        }
    });
    let mut client = server.client();
    let fresh = ask(&mut client, Reuse::Pooled, "close");
    assert_eq!((kind(&fresh), fresh.resent), (Some(FailureKind::Disconnected), false));
    assert_eq!(output(&ask(&mut client, Reuse::Pooled, "answer")), "2");
    let twice = ask(&mut client, Reuse::Pooled, "close");
    assert_eq!((kind(&twice), twice.resent), (Some(FailureKind::Disconnected), true));
    assert_eq!(output(&ask(&mut client, Reuse::Pooled, "answer")), "4");
}

/// llama.cpp advertises keep-alive and closes after a stream; the other engines close after five idle seconds.
#[test]
fn a_server_that_closes_idle_connections_fails_no_request() {
    let server = Server::start(|number, mut peer| {
        read_request(&mut peer);
        say(&mut peer, &answer(&number.to_string()).replacen("\r\n", "\r\nKeep-Alive: timeout=5, max=100\r\n", 1));
    });
    let mut client = server.client();
    for number in 1..=40 {
        let reuse = if number <= 20 { Reuse::Pooled } else { sticky(1, false) };
        assert_eq!(output(&ask(&mut client, reuse, "")), number.to_string());
        if number % 3 == 0 {
            server.wait_for_end_of(number);
            assert_eq!(client.poll(false).unwrap().count(), 0);
        }
    }
}

#[test]
fn an_unused_connection_is_closed_after_the_idle_timeout() {
    let server = Server::start(tell_connection);
    let mut client = client_of(server.endpoint(), Options { idle_timeout: Duration::from_millis(1), ..OPTIONS });
    ask(&mut client, Reuse::Pooled, "");
    assert!(poll_until(&mut client, |_| server.has_ended(1)).is_empty());
    let response = ask(&mut client, Reuse::Pooled, "");
    assert_eq!((output(&response), response.resent), ("2", false));
}

#[test]
fn an_error_that_comes_during_the_upload_is_the_answer() {
    let after_answer: [fn(TcpStream); 3] = [drop, reset, |_peer| std::thread::sleep(PATIENCE)];
    for then in after_answer {
        let server = Server::start(move |_, mut peer| {
            read_head(&mut peer);
            say(&mut peer, &with_status("413 Payload Too Large", "too big"));
            then(peer);
        });
        let mut client = server.client();
        for _ in 0..2 {
            let response = ask(&mut client, Reuse::Pooled, large_body());
            assert_eq!((response.failure.as_ref().unwrap().code(), message(&response)), (Some(413), "too big"));
            assert!(!response.reused_connection && response.upload_end_ns.is_none());
        }
    }
}

#[test]
fn a_connection_that_breaks_fails_its_request() {
    let faults: [fn(TcpStream); 2] = [drop, reset];
    for fault in faults {
        let mid_upload = Server::start(move |_, mut peer| {
            read_head(&mut peer);
            fault(peer);
        });
        let response = ask(&mut mid_upload.client(), Reuse::Pooled, large_body());
        assert_eq!(kind(&response), Some(FailureKind::Disconnected));

        let mid_stream = Server::start(move |_, mut peer| {
            read_request(&mut peer);
            say(&mut peer, &format!("{STREAM_HEAD}{}", framed(&text("a"))));
            fault(peer);
        });
        let response = ask(&mut mid_stream.client(), Reuse::Pooled, "");
        assert_eq!((kind(&response), response.chunks_ns.len()), (Some(FailureKind::Disconnected), 1));
    }
}

#[test]
fn a_body_may_end_with_its_connection() {
    let server = Server::start(|_, mut peer| {
        read_request(&mut peer);
        say(&mut peer, &format!("HTTP/1.0 200 OK\r\n\r\n{}{}", text("a").repeat(3000), finish("stop")));
    });
    assert_eq!(output(&ask(&mut server.client(), Reuse::Pooled, "")), "a".repeat(3000));
}

#[test]
fn the_timeout_covers_the_upload_the_head_and_a_stream_that_only_pings() {
    let stalls: [fn(TcpStream); 3] = [
        |_peer| std::thread::sleep(PATIENCE),
        |mut peer| while read_request(&mut peer).is_some() {},
        |mut peer| {
            read_request(&mut peer);
            let _ = peer.write_all(STREAM_HEAD.as_bytes());
            while peer.write_all(framed(": keep-alive\n\n").as_bytes()).is_ok() {
                std::thread::sleep(Duration::from_millis(5));
            }
        },
    ];
    for (stall, body) in stalls.into_iter().zip([large_body(), Vec::new(), Vec::new()]) {
        let server = Server::start(move |_, peer| stall(peer));
        let options = Options { request_timeout: Duration::from_millis(100), ..OPTIONS };
        let response = ask(&mut client_of(server.endpoint(), options), Reuse::Pooled, body);
        assert_eq!(kind(&response), Some(FailureKind::Timeout));
        assert_eq!(message(&response), "no complete response within 0.1 s");
        assert!(response.end_ns - response.start_ns >= 100_000_000);
    }
}

#[test]
fn a_response_without_end_is_refused_at_its_limit() {
    let floods = [
        ("HTTP/1.1 200 OK\r\nX: ", "head is past the limit of 64 KiB"),
        ("HTTP/1.1 200 OK\r\n\r\ndata: ", "event of the response is past the limit of 16 MiB"),
        ("HTTP/1.1 200 OK\r\n\r\n{", "event of the response is past the limit of 16 MiB"),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;", "trailer is past the limit of 64 KiB"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1073741825\r\n\r\n", "response is past the limit of 1 GiB"),
        ("HTTP/1.1 500 Oops\r\n\r\n", &"x".repeat(16 << 10)),
    ];
    for (start, expected) in floods {
        let server = Server::start(move |_, mut peer| {
            read_request(&mut peer);
            say(&mut peer, start);
            while peer.write_all(&[b'x'; 1 << 16]).is_ok() {}
        });
        let response = ask(&mut server.client(), Reuse::Pooled, "");
        assert!(message(&response).ends_with(expected), "{start:?}: {}", message(&response));
        server.wait_for_end_of(1);
    }
}

#[test]
fn dropping_the_client_cancels_its_requests() {
    let (sender, arrived) = std::sync::mpsc::channel();
    let server = Server::start(move |_, mut peer| {
        while read_request(&mut peer).is_some() {
            sender.send(()).unwrap();
        }
    });
    let mut client = server.client();
    client.send(0, Reuse::Pooled, Request::new(""));
    poll_until(&mut client, |_| arrived.try_recv().is_ok());
    drop(client);
    server.wait_for_end_of(1);
}

fn connect(url: &str) -> Result<Endpoint, EndpointError> {
    Endpoint::connect(&Url::parse(url).unwrap(), &Trust::Any)
}

#[test]
fn a_server_that_has_gone_fails_requests_and_is_named_at_the_start() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut client = client_of(connect(&url).unwrap(), OPTIONS);
    // An accepted connection keeps the port from other tests, with nothing listening on it.
    let _holder = listener.accept().unwrap();
    drop(listener);
    let response = ask(&mut client, Reuse::Pooled, "");
    assert_eq!(kind(&response), Some(FailureKind::Connect));
    assert!(message(&response).contains("refused"), "{}", message(&response));
    let error = connect(&url).err().unwrap().to_string();
    assert!(error.starts_with(&format!("cannot connect to {url} (Connection refused")), "{error}");
}

#[test]
fn localhost_is_found_on_either_address_family() {
    let ipv4 = Server::on(TcpListener::bind("127.0.0.1:0").unwrap(), tell_connection);
    let mut client = client_of(connect(&format!("http://localhost:{}", ipv4.address.port())).unwrap(), OPTIONS);
    assert_eq!(output(&ask(&mut client, Reuse::Pooled, "")), "1");

    // A socket that is bound but does not listen keeps others off the IPv4 side of the port.
    let holder = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    holder.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let port = holder.local_addr().unwrap().as_socket().unwrap().port();
    let Ok(listener) = TcpListener::bind(("::1", port)) else { return eprintln!("this machine has no IPv6 loopback") };
    let _ipv6 = Server::on(listener, tell_connection);
    for (host, number) in [("localhost", "1"), ("[::1]", "3")] {
        let mut client = client_of(connect(&format!("http://{host}:{port}")).unwrap(), OPTIONS);
        assert_eq!(output(&ask(&mut client, Reuse::Pooled, "")), number);
    }
}
