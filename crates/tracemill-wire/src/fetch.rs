//! Plain GET requests to the server under test, outside the measured load.

use std::time::Duration;

use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::Url;

use crate::Trust;
use crate::endpoint::crypto_provider;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGE_BYTES: u64 = 16 << 20;

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    /// The `Server` header.
    pub server: String,
    pub body: Vec<u8>,
}

/// Like the load itself, this ignores proxy variables and follows no redirect.
pub fn fetch(url: &Url, headers: &[(String, String)], trust: &Trust) -> Result<Page, String> {
    let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(crypto_provider());
    if url.scheme() == "https" {
        let authorities = trust.authorities();
        let roots: Vec<_> = authorities.iter().flatten().map(|der| Certificate::from_der(der).to_owned()).collect();
        tls = tls.root_certs(RootCerts::new_with_certs(&roots)).disable_verification(authorities.is_none());
    }
    let config = ureq::Agent::config_builder().tls_config(tls.build()).proxy(None).max_redirects(0);
    let agent = config.http_status_as_error(false).timeout_global(Some(TIMEOUT)).build().new_agent();
    let request = headers.iter().fold(agent.get(url.as_str()), |request, (name, value)| request.header(name, value));
    let mut response = request.call().map_err(|error| error.to_string())?;
    let server = response.headers().get("server").and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
    let body =
        response.body_mut().with_config().limit(MAX_PAGE_BYTES).read_to_vec().map_err(|error| error.to_string())?;
    Ok(Page { status: response.status().as_u16(), server, body })
}
