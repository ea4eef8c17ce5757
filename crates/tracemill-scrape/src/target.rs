//! The pages to scrape, each once.

use url::Url;

const NAMES_OF_THIS_MACHINE: [&str; 3] = ["127.0.0.1", "[::1]", "0.0.0.0"];

/// A metrics page to scrape.
#[derive(Clone)]
pub struct Target {
    pub url: Url,
    /// The URL without credentials: the only form that may reach a file or a message.
    pub shown: String,
    pub headers: Vec<(String, String)>,
    /// Given with `--server-metrics`, as opposed to derived from `--url`.
    pub named_by_user: bool,
}

/// A page that is scraped twice would be counted twice.
pub(crate) fn without_repeats(targets: Vec<Target>) -> Vec<Target> {
    let mut distinct: Vec<Target> = Vec::new();
    for target in targets {
        match distinct.iter_mut().find(|earlier| page_identity(&earlier.shown) == page_identity(&target.shown)) {
            Some(earlier) if target.named_by_user => *earlier = target,
            Some(_) => {}
            None => distinct.push(target),
        }
    }
    distinct
}

/// The same for two URLs that differ only in what they call this machine, or in a last slash.
pub(crate) fn page_identity(shown: &str) -> String {
    let Ok(mut url) = Url::parse(shown) else { return shown.to_owned() };
    if url.host_str().is_some_and(|host| NAMES_OF_THIS_MACHINE.contains(&host)) {
        let _ = url.set_host(Some("localhost"));
    }
    url.as_str().trim_end_matches('/').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_under_another_name_of_this_machine_is_scraped_once() {
        let target = |(address, named_by_user)| {
            let shown = format!("http://{address}");
            Target { url: shown.parse().unwrap(), shown, headers: Vec::new(), named_by_user }
        };
        let targets = [
            ("localhost:8000/metrics", false),
            ("127.0.0.1:8000/metrics/", true),
            ("[::1]:8000/metrics", false),
            ("127.0.0.1:8001/metrics", false),
            ("127.0.0.2:8000/metrics", false),
        ];
        let kept: Vec<_> = without_repeats(targets.map(target).into()).into_iter().map(|target| target.shown).collect();
        assert_eq!(
            kept,
            ["127.0.0.1:8000/metrics/", "127.0.0.1:8001/metrics", "127.0.0.2:8000/metrics"]
                .map(|address| format!("http://{address}"))
        );
    }
}
