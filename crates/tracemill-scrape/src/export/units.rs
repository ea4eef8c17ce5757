//! A guess at a metric's unit, in upstream's words. Nothing computes with it.

/// Phrases of a description in lower case, which outrank the name.
const BY_DESCRIPTION: [(&[&str], &str); 9] = [
    (&["1 means 100", "(0-1)", "0.0-1.0", "(0 to 1)"], "ratio"),
    (&["(0-100)", "0-100%", "(in %)"], "percent"),
    (&["in seconds", "(seconds)"], "seconds"),
    (&["in milliseconds", "(milliseconds)", "in ms", "(ms)"], "milliseconds"),
    (&["in nanoseconds", "(nanoseconds)", "(ns)"], "nanoseconds"),
    (&["in bytes", "(bytes)"], "bytes"),
    (&["in gb/s", "(gb/s)"], "gb/s"),
    (&["in tokens/s", "(tokens/s)", "(token/s)"], "tokens/s"),
    (&["in tokens"], "tokens"),
];

const BY_NAME: [(&[&str], &str); 18] = [
    (&["_seconds"], "seconds"),
    (&["_milliseconds", "_ms"], "milliseconds"),
    (&["_nanoseconds", "_ns"], "nanoseconds"),
    (&["_bytes"], "bytes"),
    (&["_kilobytes"], "kilobytes"),
    (&["_megabytes"], "megabytes"),
    (&["_gigabytes"], "gigabytes"),
    (&["_gb_s"], "gb/s"),
    (&["_tokens"], "tokens"),
    (&["_requests", "_reqs", "request_success"], "requests"),
    (&["_errors", "_error_count"], "errors"),
    (&["_blocks", "_block_count"], "blocks"),
    (&["_ratio"], "ratio"),
    (&["_percent", "_perc"], "percent"),
    (&["_celsius"], "celsius"),
    (&["_joules"], "joule"),
    (&["_watts"], "watt"),
    (&["_count"], "count"),
];

pub(super) fn unit_of(name: &str, description: &str) -> Option<&'static str> {
    let (name, description) = (name.to_lowercase(), description.to_lowercase());
    let stem = name.strip_suffix("_total");
    let described = BY_DESCRIPTION.iter().find(|(phrases, _)| phrases.iter().any(|text| description.contains(text)));
    let named = BY_NAME.iter().find(|(endings, _)| endings.iter().any(|text| stem.unwrap_or(&name).ends_with(text)));
    (described.or(named).map(|(_, unit)| *unit))
        .or(stem.map(|_| "count"))
        .or(name.contains("num_requests_").then_some("requests"))
}
