//! The servers under test: their URLs, and the headers that every request carries.

mod command_line;
pub(crate) mod secrets;
pub mod urls;

use base64::Engine;
pub(crate) use command_line::command_line;
use percent_encoding::percent_decode_str;
use secrets::Secrets;
use tracemill_wire::{Endpoint, Trust};
use url::{Position, Url};
pub(crate) use urls::shown;

use crate::Error;
use crate::error::usage;

/// The client frames the request and reads the response itself, so these cannot be the user's.
const RESERVED_HEADERS: [&str; 5] = ["content-length", "transfer-encoding", "accept-encoding", "expect", "upgrade"];
const USER_AGENT: &str = concat!("tracemill/", env!("CARGO_PKG_VERSION"));

#[derive(Clone)]
pub(crate) struct Target {
    pub(crate) servers: Vec<Server>,
    pub(crate) trust: Trust,
    pub(crate) secrets: Secrets,
}

#[derive(Clone)]
pub(crate) struct Server {
    /// The URL as the user gave it, less credentials.
    pub(crate) name: String,
    /// Where requests go.
    pub(crate) url: Url,
    /// The user's headers and credentials.
    pub(crate) headers: Vec<(String, String)>,
}

impl Target {
    pub(crate) fn new(
        urls: &[&str],
        route: &str,
        mut headers: Vec<(String, String)>,
        api_key: Option<&str>,
        trust: Trust,
    ) -> Result<Self, Error> {
        // A key read from a file often ends in a newline.
        if let Some(key) = api_key.map(str::trim).filter(|key| !key.is_empty()) {
            headers.retain(|(name, _)| !name.eq_ignore_ascii_case("authorization"));
            headers.push(("Authorization".to_owned(), format!("Bearer {key}")));
        }
        for (name, value) in &headers {
            check_header(name, value)?;
        }
        let mut secrets = Secrets::default();
        let servers = urls.iter().map(|url| Server::new(url, route, headers.clone(), &mut secrets));
        let servers = servers.collect::<Result<_, _>>().map_err(|cause| usage(format!("--url: {cause}")))?;
        Ok(Self { servers, trust, secrets })
    }

    /// Finds each server's address, and fails unless it accepts a connection.
    pub(crate) fn connect(&self) -> Result<Vec<Endpoint>, Error> {
        Ok(self.servers.iter().map(|server| Endpoint::connect(&server.url, &self.trust)).collect::<Result<_, _>>()?)
    }

    /// The URLs that the user named, then `/metrics` of each server. Credentials go only to their own origin.
    pub(crate) fn metrics_pages(&self, named: &[String]) -> Result<Vec<tracemill_scrape::Target>, Error> {
        let mut pages: Vec<tracemill_scrape::Target> = Vec::new();
        let mut add = |url: Url, headers: Vec<(String, String)>, named_by_user| {
            if pages.iter().all(|page| page.url != url) {
                pages.push(tracemill_scrape::Target { shown: shown(&url), url, headers, named_by_user });
            }
        };
        for url in named.iter().flat_map(|urls| urls::split(urls)).filter(|url| !url.trim().is_empty()) {
            let mut page = Server::new(url, "/metrics", Vec::new(), &mut Secrets::default())
                .map_err(|cause| usage(format!("--server-metrics: {cause}")))?;
            let owner = self.servers.iter().find(|server| server.url.origin() == page.url.origin());
            if let Some(owner) = owner.filter(|_| page.headers.is_empty()) {
                page.headers.clone_from(&owner.headers);
            }
            add(page.url, page.headers, true);
        }
        for server in &self.servers {
            let mut url = server.at_root("/metrics");
            url.set_query(None);
            add(url, server.headers.clone(), false);
        }
        Ok(pages)
    }
}

impl Server {
    fn new(url: &str, route: &str, mut headers: Vec<(String, String)>, secrets: &mut Secrets) -> Result<Self, String> {
        let base = urls::parse(url)?;
        let mut url = urls::join(&base, route);
        if !url.username().is_empty() || url.password().is_some() {
            let [user, password] = [base.username(), base.password().unwrap_or_default()]
                .map(|part| percent_decode_str(part).decode_utf8_lossy());
            if headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
                return Err("it holds a user, and an Authorization header or key is given too; keep one".to_owned());
            }
            let encoded = base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"));
            headers.push(("Authorization".to_owned(), format!("Basic {encoded}")));
            secrets.add(&password);
            let _ = (url.set_username(""), url.set_password(None));
        }
        url.query_pairs().for_each(|(_, value)| secrets.add(&value));
        secrets.add(url.query().unwrap_or_default());
        headers.iter().for_each(|(_, value)| secrets.add(value));
        Ok(Self { name: shown(&base), url, headers })
    }

    pub(crate) fn has_header(&self, name: &str) -> bool {
        self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name))
    }

    /// Another route of the same host.
    pub(crate) fn at_root(&self, path: &str) -> Url {
        let mut url = self.url.clone();
        url.set_path(path);
        url
    }

    /// The request line and the headers that never change. `Content-Length` and the blank line are still to come.
    pub(crate) fn head(&self, is_streaming: bool) -> Vec<u8> {
        let mut head = format!("POST {} HTTP/1.1\r\n", &self.url[Position::BeforePath..Position::AfterQuery]);
        let defaults = [
            ("Host", &self.url[Position::BeforeHost..Position::AfterPort]),
            ("User-Agent", USER_AGENT),
            ("Accept", if is_streaming { "text/event-stream" } else { "application/json" }),
            ("Content-Type", "application/json"),
        ];
        let defaults = defaults.into_iter().filter(|(name, _)| !self.has_header(name));
        for (name, value) in defaults.chain(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))) {
            head.extend([name, ": ", value, "\r\n"]);
        }
        head.into_bytes()
    }
}

/// An error quotes no value, and no name that is not one, since either may be a credential.
pub(crate) fn check_header(name: &str, value: &str) -> Result<(), Error> {
    if http::HeaderName::try_from(name).is_err() {
        return Err(usage("a header's name holds a space or another character that HTTP forbids; write Name:value"));
    }
    if RESERVED_HEADERS.iter().any(|reserved| name.eq_ignore_ascii_case(reserved)) {
        return Err(usage(format!("the header {name} belongs to the client; leave it out")));
    }
    if http::HeaderValue::try_from(value).is_err() {
        return Err(usage(format!(
            "the value of the header {name} holds a line break or control character; remove it"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(url: &str, headers: &[(&str, &str)], key: Option<&str>) -> Result<Target, Error> {
        let headers = headers.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        Target::new(&[url], "/v1/chat/completions", headers, key, Trust::System)
    }

    #[test]
    fn the_users_headers_replace_the_defaults_and_the_key_replaces_theirs() {
        let target = target("host:1?v=2", &[("user-agent", "me"), ("authorization", "old")], Some("key\n")).unwrap();
        assert_eq!(
            String::from_utf8(target.servers[0].head(true)).unwrap(),
            "POST /v1/chat/completions?v=2 HTTP/1.1\r\nHost: host:1\r\nAccept: text/event-stream\r\n\
             Content-Type: application/json\r\nuser-agent: me\r\nAuthorization: Bearer key\r\n"
        );
    }

    #[test]
    fn a_user_in_the_url_becomes_basic_authentication() {
        let target = target("me:p%40ssword@host", &[], None).unwrap();
        assert_eq!(target.servers[0].url.as_str(), "http://host/v1/chat/completions");
        assert_eq!(target.servers[0].headers, [("Authorization".to_owned(), "Basic bWU6cEBzc3dvcmQ=".to_owned())]);
        assert_eq!(target.secrets.scrub("p@ssword bWU6cEBzc3dvcmQ="), "<redacted> <redacted>");
    }

    #[test]
    fn a_header_cannot_add_a_line_or_change_the_framing() {
        for header in [("A", "b\r\nC: d"), ("A\r\nB", "c"), ("Content-Length", "1"), ("", "a")] {
            assert!(target("host", &[header], None).is_err(), "{header:?}");
        }
        assert!(target("host", &[], Some("a\nb")).is_err());
    }

    #[test]
    fn the_key_is_not_sent_to_another_hosts_metrics_page() {
        let named = ["worker:9,host:1/metrics".to_owned(), "http://other/prometheus/metrics".to_owned()];
        let pages = target("host:1/v1", &[], Some("key")).unwrap().metrics_pages(&named).unwrap();
        let pages: Vec<_> = pages.iter().map(|page| (page.shown.as_str(), page.headers.len())).collect();
        assert_eq!(
            pages,
            [("http://worker:9/metrics", 0), ("http://host:1/metrics", 1), ("http://other/prometheus/metrics", 0)]
        );
    }
}
