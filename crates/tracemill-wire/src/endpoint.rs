//! A server's address, found once before the run, and the certificates that vouch for it.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Which TLS certificates are accepted.
#[derive(Debug, Clone)]
pub enum Trust {
    /// Those signed by the system's authorities, or by the ones in `SSL_CERT_FILE` or `SSL_CERT_DIR` if set.
    System,
    Only(Vec<CertificateDer<'static>>),
    Any,
}

impl Trust {
    /// `None` if nothing is to be verified.
    pub(crate) fn authorities(&self) -> Option<Vec<CertificateDer<'static>>> {
        match self {
            Self::System => Some(rustls_native_certs::load_native_certs().certs),
            Self::Only(authorities) => Some(authorities.clone()),
            Self::Any => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("cannot find the host of {origin} ({cause}); check --url")]
    Resolve { origin: String, cause: String },
    #[error("cannot connect to {origin} ({cause}); check --url and that the server is up")]
    Connect { origin: String, cause: String },
    #[error(
        "TLS with {origin} failed ({cause}); use http:// if the server has no TLS, \
         or point SSL_CERT_FILE at the certificate of its authority"
    )]
    Tls { origin: String, cause: String },
}

/// A server that has accepted a connection.
#[derive(Clone)]
pub struct Endpoint {
    pub(crate) address: SocketAddr,
    pub(crate) tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
}

impl Endpoint {
    /// Takes the first address of the URL's host that accepts a connection, trying IPv4 first.
    pub fn connect(url: &Url, trust: &Trust) -> Result<Self, EndpointError> {
        let origin = url.origin().ascii_serialization();
        let addresses = addresses_of(url)
            .map_err(|error| EndpointError::Resolve { origin: origin.clone(), cause: error.to_string() })?;
        let mut cause = None;
        for address in addresses {
            match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                Ok(socket) => {
                    let tls = (url.scheme() == "https").then(|| shake_hands(url, trust, socket)).transpose();
                    return Ok(Self {
                        address,
                        tls: tls.map_err(|error| EndpointError::Tls { origin, cause: error.to_string() })?,
                    });
                }
                Err(error) => _ = cause.get_or_insert(error.to_string()),
            }
        }
        Err(EndpointError::Connect { origin, cause: cause.unwrap_or_else(|| "it has no address".to_owned()) })
    }
}

fn addresses_of(url: &Url) -> std::io::Result<Vec<SocketAddr>> {
    let mut addresses = match (url.host(), url.port_or_known_default()) {
        // The hosts file of a container often lists only one of the two.
        (Some(Host::Domain("localhost")), Some(port)) => {
            vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]
        }
        _ => url.socket_addrs(|| None)?,
    };
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small and builds with a bare C compiler")]
pub(crate) fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn shake_hands(
    url: &Url,
    trust: &Trust,
    mut socket: TcpStream,
) -> Result<(Arc<ClientConfig>, ServerName<'static>), Box<dyn std::error::Error>> {
    let builder = ClientConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions()?;
    let builder = match trust.authorities() {
        Some(authorities) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(authorities);
            builder.with_root_certificates(roots)
        }
        None => builder.dangerous().with_custom_certificate_verifier(Arc::new(AcceptAny)),
    };
    let config = Arc::new(builder.with_no_client_auth());
    let name = match url.host().ok_or("the URL has no host")? {
        Host::Domain(name) => ServerName::try_from(name.to_owned())?,
        Host::Ipv4(address) => address.into(),
        Host::Ipv6(address) => address.into(),
    };
    socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    let mut session = rustls::ClientConnection::new(Arc::clone(&config), name.clone())?;
    while session.is_handshaking() {
        session.complete_io(&mut socket).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("no answer within {} s", CONNECT_TIMEOUT.as_secs()),
            _ => error.to_string(),
        })?;
    }
    Ok((config, name))
}

#[derive(Debug)]
struct AcceptAny;

impl ServerCertVerifier for AcceptAny {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto_provider().signature_verification_algorithms.supported_schemes()
    }
}
