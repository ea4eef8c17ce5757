//! A page in one file, with the stylesheet, plotly.js and the shared helpers inside.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::bundle::{Script, bundle, scripts};

const STYLE: &str = include_str!("../assets/style.css");
pub(crate) const SHARED: &[Script] =
    scripts!["shared/dom.js", "shared/format.js", "shared/theme.js", "shared/chart.js", "shared/table.js"];

/// A page that loads nothing and can reach nothing. `scripts` run in order, get `data` from `pageData()` of
/// `shared/dom.js`, and fill the body.
pub(crate) fn page(title: &str, data: &impl Serialize, scripts: &[Script]) -> String {
    html(title, data, scripts, "'none'")
}

/// Like [`page`], but it may ask the server that it came from.
pub(crate) fn served_page(title: &str, scripts: &[Script]) -> String {
    html(title, &(), scripts, "'self'")
}

fn html(title: &str, data: &impl Serialize, scripts: &[Script], reachable: &str) -> String {
    let title = title.replace('&', "&amp;").replace('<', "&lt;");
    // In JSON a `<` can only be inside a string, where the escape keeps it from ending the element.
    let data = serde_json::to_string(data).expect("plain data goes into memory").replace('<', "\\u003c");
    let (plotly, code) = (plotly_js(), bundle(SHARED.iter().chain(scripts)));
    let hashes = [&plotly, &code].map(|script| format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(script))));
    // plotly.js styles its charts inline, and draws an exported image through a blob.
    let policy = format!(
        "default-src 'none'; script-src {}; style-src 'unsafe-inline'; img-src data: blob:; connect-src {reachable}; \
        base-uri 'none'; form-action 'none'",
        hashes.join(" ")
    );
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<meta name="generator" content="tracemill {version}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{STYLE}</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
<script>{plotly}</script>
<script>{code}</script>
</body>
</html>
"#,
        version = env!("CARGO_PKG_VERSION")
    )
}

/// The crate gives two script elements, of which the second is MathJax.
fn plotly_js() -> String {
    let elements = plotly::Plot::offline_js_sources();
    let first = elements.split_once('>').and_then(|(_, rest)| rest.split_once("</script>"));
    // A browser drops carriage returns before it checks a script's hash.
    first.expect("the plotly crate embeds plotly.js").0.replace("\r\n", "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plotly_comes_without_mathjax() {
        let script = plotly_js();
        assert!(script[..100].contains("plotly.js v") && !script.contains("MathJax.loader"));
    }

    #[test]
    fn neither_the_title_nor_the_data_can_end_their_element() {
        let hostile = "</title></script><!--<script>alert(1)</script>";
        let page = page(hostile, &[hostile], &[]);
        assert!(!page.contains("<script>alert"));
        assert_eq!((page.matches("</script>").count(), page.matches("</title>\n").count()), (3, 1));
        let data = page.split_once("id=\"data\">").unwrap().1.split_once("</script>").unwrap().0;
        assert_eq!(serde_json::from_str::<[String; 1]>(data).unwrap(), [hostile]);
    }
}
