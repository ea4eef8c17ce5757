//! A replay through a TLS front whose certificate no system trusts.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::PrivatePkcs8KeyDer;

use super::{Rig, fast_server};
use crate::support::run;

/// Gives the front's port and its certificate.
fn start_front(server: SocketAddr) -> (u16, String) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[expect(deprecated, reason = "it takes the client's own provider")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![made.cert.der().clone()], key.into()).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten().take(1000) {
            let session = rustls::ServerConnection::new(Arc::clone(&config)).unwrap();
            std::thread::spawn(move || relay(rustls::StreamOwned::new(session, socket), server));
        }
    });
    (port, made.cert.pem())
}

fn relay(
    mut outer: rustls::StreamOwned<rustls::ServerConnection, TcpStream>,
    server: SocketAddr,
) -> std::io::Result<()> {
    fn pass(from: &mut impl Read, to: &mut impl Write) -> std::io::Result<()> {
        let mut buffer = [0; 16 << 10];
        match from.read(&mut buffer) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => to.write_all(&buffer[..length]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(error) => Err(error),
        }
    }
    let mut inner = TcpStream::connect(server)?;
    for socket in [&outer.sock, &inner] {
        socket.set_read_timeout(Some(Duration::from_millis(1)))?;
    }
    loop {
        pass(&mut outer, &mut inner)?;
        pass(&mut inner, &mut outer)?;
    }
}

#[test]
fn a_certificate_is_verified_unless_that_is_turned_off() {
    let rig = Rig::new(fast_server());
    let (port, certificate) = start_front(rig.server.address());
    fs_err::write(rig.folder.path().join("authority.pem"), certificate).unwrap();
    let flags = format!("--url https://localhost:{port} --concurrency 3 --request-count 20");
    assert!(run(&mut rig.command(&flags)).expect_status(2).stderr.contains("SSL_CERT_FILE"));
    run(rig.command(&flags).env("AIPERF_HTTP_SSL_VERIFY", "false")).expect_status(0);
    let ran = run(rig.command(&flags).env("SSL_CERT_FILE", "authority.pem"));
    let outcome = rig.finish(ran).expect_status(0);
    assert_eq!(outcome.summary()["tracemill"]["requests"]["succeeded"], 20);
    assert!(outcome.artifact("server_metrics_export.json").exists());
}
