use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::version::{TLS12, TLS13};
use rustls::{ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion};
use tracemill_wire::{Client, Endpoint, EndpointError, FailureKind, Reuse, Trust};
use url::Url;

use crate::server::*;
use crate::support::*;

type Peer = StreamOwned<ServerConnection, TcpStream>;

/// A server with a new certificate for `localhost`, and the trust that accepts it.
fn serve(
    version: &'static SupportedProtocolVersion,
    script: impl Fn(usize, Peer) + Send + Clone + 'static,
) -> (Server, Trust) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[expect(deprecated, reason = "the client's own provider")]
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
    let config = Arc::new(builder.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap());
    let server = Server::on(TcpListener::bind("127.0.0.1:0").unwrap(), move |number, socket| {
        let mut peer = StreamOwned::new(ServerConnection::new(Arc::clone(&config)).unwrap(), socket);
        if number > 0 { script(number, peer) } else { _ = read_head(&mut peer) }
    });
    (server, Trust::Only(vec![made.cert.der().clone()]))
}

fn connect(host: &str, server: &Server, trust: &Trust) -> Result<Endpoint, EndpointError> {
    Endpoint::connect(&Url::parse(&format!("https://{host}:{}", server.address.port())).unwrap(), trust)
}

fn client((server, trust): (Server, Trust)) -> Client<Request> {
    client_of(connect("localhost", &server, &trust).unwrap(), OPTIONS)
}

fn tell_connection(number: usize, mut peer: Peer) {
    while read_request(&mut peer).is_some() {
        say(&mut peer, &answer(&number.to_string()));
    }
}

#[test]
fn a_trusted_server_answers_and_its_connection_is_reused() {
    for version in [&TLS12, &TLS13] {
        let mut client = client(serve(version, tell_connection));
        for (reuse, number) in [(Reuse::Pooled, "1"), (Reuse::Pooled, "1"), (Reuse::Never, "2"), (Reuse::Never, "3")] {
            assert_eq!(output(&ask(&mut client, reuse, "hello")), number);
        }
    }
}

#[test]
fn an_unknown_authority_or_a_wrong_name_is_refused_unless_any_is_trusted() {
    let (server, trust) = serve(&TLS13, tell_connection);
    let (_, other) = serve(&TLS13, tell_connection);
    for (host, trust) in [("localhost", &other), ("localhost", &Trust::System), ("127.0.0.1", &trust)] {
        let error = connect(host, &server, trust).err().unwrap().to_string();
        assert!(error.contains("invalid peer certificate") && error.contains("SSL_CERT_FILE"), "{error}");
    }
    let mut client = client_of(connect("127.0.0.1", &server, &Trust::Any).unwrap(), OPTIONS);
    assert_eq!(ask(&mut client, Reuse::Pooled, "").failure, None);
}

#[test]
fn a_server_without_tls_is_named_as_such() {
    let plain = |_, mut peer| say(&mut peer, &with_status("400 Bad Request", "not HTTP"));
    let server = Server::on(TcpListener::bind("127.0.0.1:0").unwrap(), plain);
    let error = connect("localhost", &server, &Trust::Any).err().unwrap().to_string();
    assert!(error.contains("use http:// if the server has no TLS"), "{error}");
}

#[test]
fn a_large_upload_and_a_long_stream_arrive_intact() {
    let mut client = client(serve(&TLS13, |_, mut peer| {
        while let Some(body) = read_request(&mut peer) {
            let token = text(if body == large_body() { "y" } else { "n" });
            say(&mut peer, &stream(&[&token.repeat(5000), DONE]));
        }
    }));
    for is_reused in [false, true] {
        let response = ask(&mut client, Reuse::Pooled, large_body());
        assert_eq!((output(&response), response.reused_connection), (&*"y".repeat(5000), is_reused));
    }
}

#[test]
fn a_close_with_or_without_notice_ends_a_whole_stream_well_and_a_cut_one_badly() {
    let whole = format!("HTTP/1.1 200 OK\r\n\r\n{}{}", text("a"), finish("stop"));
    let cases = [
        (whole, None),
        (format!("HTTP/1.1 200 OK\r\n\r\n{}", text("a")), Some(FailureKind::Truncated)),
        (format!("{STREAM_HEAD}{}", framed(&text("a"))), Some(FailureKind::Disconnected)),
    ];
    for (reply, expected) in cases {
        for notifies in [false, true] {
            let reply = reply.clone();
            let mut client = client(serve(&TLS13, move |_, mut peer| {
                read_request(&mut peer);
                say(&mut peer, &reply);
                if notifies {
                    peer.conn.send_close_notify();
                    peer.flush().unwrap();
                }
            }));
            let response = ask(&mut client, Reuse::Pooled, "");
            assert_eq!((kind(&response), response.chunks_ns.len()), (expected.clone(), 1));
        }
    }
}

#[test]
fn a_request_is_resent_and_an_early_error_is_read_under_tls_too() {
    let mut client = client(serve(&TLS13, |number, mut peer| {
        read_request(&mut peer);
        say(&mut peer, &answer("a"));
        if read_head(&mut peer).is_some() && number > 1 {
            say(&mut peer, &with_status("413 Payload Too Large", "too big"));
        }
    }));
    assert!(!ask(&mut client, Reuse::Pooled, "").resent);
    let again = ask(&mut client, Reuse::Pooled, "");
    assert_eq!((output(&again), again.resent), ("a", true));
    assert_eq!(message(&ask(&mut client, Reuse::Pooled, large_body())), "too big");
}

#[test]
fn a_handshake_that_is_broken_off_is_a_failure_to_connect() {
    let response = ask(&mut client(serve(&TLS13, |_, _| {})), Reuse::Pooled, "");
    assert_eq!(kind(&response), Some(FailureKind::Connect));
}
