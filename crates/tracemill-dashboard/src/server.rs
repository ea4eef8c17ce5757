//! The page and the API over HTTP.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::net::{IpAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::{
    ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, HOST, IF_NONE_MATCH, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tracemill_store::{Prices, Store};

use crate::api::{self, Answer, Fault};
use crate::{app, page};

/// Queries beyond these wait, which bounds the memory.
const MAX_QUERIES_AT_ONCE: usize = 4;

pub struct ServerOptions {
    pub db: PathBuf,
    /// In place of the store's.
    pub prices: Option<Prices>,
    /// Names besides `localhost` under which a server on loopback answers, such as that of a proxy.
    pub allowed_hosts: Vec<String>,
}

/// Opens the store anew for each query, so it follows ingests and holds no lock between queries.
pub struct Server {
    options: ServerOptions,
    page: Bytes,
    page_tag: String,
}

impl Server {
    /// Fails if the store cannot be read now.
    pub fn new(options: ServerOptions) -> tracemill_store::Result<Self> {
        Store::open_read_only(&options.db)?;
        let (page, mut hasher) = (page::served_page("tracemill", app::SCRIPTS), DefaultHasher::new());
        page.hash(&mut hasher);
        Ok(Self { options, page: page.into(), page_tag: format!("\"{:x}\"", hasher.finish()) })
    }

    /// Serves until the process ends.
    pub fn run(self, listener: TcpListener) -> io::Result<()> {
        let is_loopback = listener.local_addr()?.ip().to_canonical().is_loopback();
        listener.set_nonblocking(true)?;
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.max_blocking_threads(MAX_QUERIES_AT_ONCE).enable_all().build()?;
        let router = Router::new().fallback(respond).with_state((Arc::new(self), is_loopback));
        runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await })
    }

    /// Another site can point its own name at 127.0.0.1 and so read a server there, unless that checks the name.
    fn check_host(&self, headers: &HeaderMap) -> Result<(), Fault> {
        let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let host = authority.as_ref().map_or("", Authority::host);
        let is_address =
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback());
        let mut names = self.options.allowed_hosts.iter().map(String::as_str).chain(["localhost"]);
        if is_address || names.any(|name| name.eq_ignore_ascii_case(host)) {
            return Ok(());
        }
        let message = format!("this server does not answer as {host:?}; use localhost, or start it with --allow-host");
        Err(Fault { status: StatusCode::FORBIDDEN, message })
    }

    fn page(&self, headers: &HeaderMap) -> Response {
        let tag = (ETAG, self.page_tag.as_str());
        if headers.get(IF_NONE_MATCH).is_some_and(|known| *known == self.page_tag) {
            return (StatusCode::NOT_MODIFIED, [tag]).into_response();
        }
        ([(CONTENT_TYPE, "text/html; charset=utf-8"), tag], self.page.clone()).into_response()
    }

    fn query(&self, route: &str, query: &str) -> Result<Response, Fault> {
        let store = Store::open_read_only(&self.options.db)?;
        Ok(match api::answer(&store, self.options.prices.as_ref(), route, query)? {
            Answer::Json(body) => ([(CONTENT_TYPE, "application/json")], body).into_response(),
            Answer::Csv(body) => ([(CONTENT_TYPE, "text/csv; charset=utf-8")], body).into_response(),
        })
    }
}

async fn respond(
    State((server, is_loopback)): State<(Arc<Server>, bool)>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> impl IntoResponse {
    let outcome = async {
        if is_loopback {
            server.check_host(&headers)?;
        }
        if method != Method::GET && method != Method::HEAD {
            let message = "the dashboard is read-only; use GET".to_owned();
            return Err(Fault { status: StatusCode::METHOD_NOT_ALLOWED, message });
        }
        if uri.path() == "/" {
            return Ok(server.page(&headers));
        }
        let route = uri.path().strip_prefix("/api/v1/").map(str::to_owned);
        let route = route.ok_or_else(|| Fault::not_found("the dashboard is at /, and its API under /api/v1/"))?;
        let answer = tokio::task::spawn_blocking(move || server.query(&route, uri.query().unwrap_or_default())).await;
        answer.map_err(|error| Fault { status: StatusCode::INTERNAL_SERVER_ERROR, message: error.to_string() })?
    };
    let response = outcome.await.unwrap_or_else(|Fault { status, message }| {
        (status, [(CONTENT_TYPE, "application/json")], json!({ "error": message }).to_string()).into_response()
    });
    // The page carries the rest of its policy, which cannot hold this directive.
    let always = [
        (CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
        (ALLOW, "GET, HEAD"),
    ];
    (always, response)
}
