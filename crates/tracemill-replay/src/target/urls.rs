//! From the URLs that users write to the ones that are requested.

use url::Url;

use super::secrets::REDACTED;

/// Reads a URL, which is `http://` unless it says otherwise. An error does not quote it.
pub fn parse(text: &str) -> Result<Url, String> {
    let text = text.trim();
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    match url.map_err(|error| format!("not a URL ({error}); write it like http://localhost:8000"))? {
        url if matches!(url.scheme(), "http" | "https") => Ok(url),
        url => Err(format!("{}:// is not supported; use http:// or https://", url.scheme())),
    }
}

/// The URLs of a list. A comma in a query separates only if a scheme follows it.
pub(crate) fn split(list: &str) -> Vec<&str> {
    let (mut urls, mut start) = (Vec::new(), 0);
    for (comma, _) in list.match_indices(',') {
        let (url, rest) = (&list[start..comma], list[comma + 1..].trim_start());
        if !url.contains('?') || rest.starts_with("http://") || rest.starts_with("https://") {
            urls.push(url);
            start = comma + 1;
        }
    }
    urls.push(&list[start..]);
    urls
}

/// Appends a route to a URL's path unless that already ends with it. A doubled `/v1` is collapsed.
pub fn join(base: &Url, route: &str) -> Url {
    let (route, query) = route.split_once('?').unwrap_or((route, ""));
    let (path, route) = (base.path().trim_end_matches('/'), format!("/{}", route.trim_start_matches('/')));
    let mut url = base.clone();
    url.set_path(&match route.strip_prefix("/v1/") {
        _ if route == "/" || path.ends_with(&route) => path.to_owned(),
        Some(rest) if path.ends_with("/v1") => format!("{path}/{rest}"),
        _ => format!("{path}{route}"),
    });
    let queries: Vec<_> = [base.query().unwrap_or_default(), query].into_iter().filter(|q| !q.is_empty()).collect();
    url.set_query(Some(queries.join("&").as_str()).filter(|query| !query.is_empty()));
    url.set_fragment(None);
    url
}

/// The URL without user, password and query values: the only form that may reach a file or a message.
pub fn shown(url: &Url) -> String {
    let path = if url.path() == "/" { "" } else { url.path() };
    let hide = |pair: &str| pair.split_once('=').map_or(REDACTED.to_owned(), |(key, _)| format!("{key}={REDACTED}"));
    let query = url.query().map(|query| format!("?{}", query.split('&').map(hide).collect::<Vec<_>>().join("&")));
    format!("{}{path}{}", url.origin().ascii_serialization(), query.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_is_joined_once() {
        let chat = "/v1/chat/completions";
        for (base, route, joined) in [
            ("host:8000", chat, "http://host:8000/v1/chat/completions"),
            ("https://host/", chat, "https://host/v1/chat/completions"),
            ("host/v1/", chat, "http://host/v1/chat/completions"),
            ("host/v1/chat/completions/", chat, "http://host/v1/chat/completions"),
            ("host/team/v1?a=1#b", chat, "http://host/team/v1/chat/completions?a=1"),
            ("host/api?a=1", "chat?b=2", "http://host/api/chat?a=1&b=2"),
            ("[::1]:80/mychat", "/chat", "http://[::1]/mychat/chat"),
        ] {
            assert_eq!(join(&parse(base).unwrap(), route).as_str(), joined);
        }
    }

    #[test]
    fn the_shown_form_has_no_credential() {
        let url = parse("https://me:pw@host:1/v1?key=abc&xyz").unwrap();
        assert_eq!(shown(&url), "https://host:1/v1?key=<redacted>&<redacted>");
    }

    #[test]
    fn other_schemes_and_bad_ports_are_refused() {
        assert!(parse("grpc://host").unwrap_err().contains("grpc://"));
        assert!(parse("host:99999").unwrap_err().contains("port"));
    }
}
