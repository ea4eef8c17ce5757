//! Any text as a page of metrics.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let page = tracemill_scrape::prometheus::parse(&text);
    page.looks_like_metrics();
    for sample in &page.samples {
        let family = page.family(sample);
        page.help(&family);
        assert!(sample.name().ends_with(family.suffix));
        let labels = sample.labels().unwrap_or_default();
        assert!(labels.is_sorted_by(|a, b| a.0 < b.0));
    }
});
