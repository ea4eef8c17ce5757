//! The Prometheus page, under vLLM's names.

use std::fmt::{Display, Write};

use crate::engine::Engine;

const BUCKET_SECONDS: [f64; 16] =
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 160.0, 640.0];

#[derive(Default)]
pub(crate) struct Histogram {
    /// The last one holds what is above every bound.
    buckets: [u64; BUCKET_SECONDS.len() + 1],
    sum_seconds: f64,
}

impl Histogram {
    pub(crate) fn observe(&mut self, ns: u64) {
        let seconds = ns as f64 / 1e9;
        self.buckets[BUCKET_SECONDS.partition_point(|&bound| bound < seconds)] += 1;
        self.sum_seconds += seconds;
    }
}

#[derive(Default)]
pub(crate) struct Metrics {
    /// Accepted requests that have not ended.
    pub open: usize,
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    /// The cached tokens that came from the host's tier.
    pub host_tokens: u64,
    pub generation_tokens: u64,
    pub reached_limit: u64,
    pub stopped_early: u64,
    pub queue_time: Histogram,
    pub first_token: Histogram,
    pub latency: Histogram,
}

impl Metrics {
    pub(crate) fn page(&self, model: &str, engine: Option<&Engine>) -> String {
        let model = model.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let mut page = Page { text: String::new(), labels: format!(r#"engine="0",model_name="{model}""#) };
        page.single("tracemill:simulated", "gauge", "Every figure on this page is simulated.", 1);
        let (running, waiting) = engine.map(Engine::load).map_or((self.open, 0), |load| (load.running, load.waiting));
        page.single("vllm:num_requests_running", "gauge", "Requests in the batch.", running);
        page.single("vllm:num_requests_waiting", "gauge", "Requests in the queue.", waiting);
        page.single("vllm:prompt_tokens_total", "counter", "Prompt tokens, cached or not.", self.prompt_tokens);
        page.single("vllm:generation_tokens_total", "counter", "Output tokens.", self.generation_tokens);
        let reasons = [("length", self.reached_limit), ("stop", self.stopped_early)];
        page.counters("vllm:request_success_total", "Completed requests.", "finished_reason", reasons);
        page.histogram("vllm:time_to_first_token_seconds", "From arrival to the first output.", &self.first_token);
        page.histogram("vllm:e2e_request_latency_seconds", "From arrival to completion.", &self.latency);
        if let Some(engine) = engine {
            self.add_engine(&mut page, engine);
        }
        page.text
    }

    fn add_engine(&self, page: &mut Page, engine: &Engine) {
        let (prompt, cached, host) = (self.prompt_tokens, self.cached_tokens, self.host_tokens);
        let local = cached - host;
        let usage = engine.load().pinned_tokens as f64 / engine.config().usable_cache_tokens().max(1) as f64;
        page.single("vllm:kv_cache_usage_perc", "gauge", "The share of the cache that running requests hold.", usage);
        page.single("vllm:num_preemptions_total", "counter", "This engine never preempts.", 0);
        page.single("vllm:prefix_cache_queries_total", "counter", "Tokens looked up in the cache.", prompt);
        page.single("vllm:prefix_cache_hits_total", "counter", "Tokens found in the cache.", local);
        if engine.config().host_cache_tokens > 0 {
            let missed = prompt - local;
            page.single("vllm:external_prefix_cache_queries_total", "counter", "Tokens looked up on the host.", missed);
            page.single("vllm:external_prefix_cache_hits_total", "counter", "Tokens found on the host.", host);
        }
        page.single("vllm:prompt_tokens_cached_total", "counter", "Prompt tokens that were not computed.", cached);
        let sources = [("local_compute", prompt - cached), ("local_cache_hit", local), ("external_kv_transfer", host)];
        page.counters("vllm:prompt_tokens_by_source_total", "Prompt tokens by their source.", "source", sources);
        page.histogram("vllm:request_queue_time_seconds", "From arrival to admission.", &self.queue_time);
    }
}

struct Page {
    text: String,
    labels: String,
}

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
    }

    fn sample(&mut self, name: &str, more_labels: &str, value: impl Display) {
        let _ = writeln!(self.text, "{name}{{{}{more_labels}}} {value}", self.labels);
    }

    fn single(&mut self, name: &str, kind: &str, help: &str, value: impl Display) {
        self.family(name, kind, help);
        self.sample(name, "", value);
    }

    fn counters<const N: usize>(&mut self, name: &str, help: &str, label: &str, series: [(&str, u64); N]) {
        self.family(name, "counter", help);
        for (label_value, count) in series {
            self.sample(name, &format!(r#",{label}="{label_value}""#), count);
        }
    }

    fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        self.family(name, "histogram", help);
        let bounds = BUCKET_SECONDS.iter().map(|bound| format!("{bound:?}")).chain(["+Inf".to_owned()]);
        let mut count = 0;
        for (bound, inside) in bounds.zip(histogram.buckets) {
            count += inside;
            self.sample(&format!("{name}_bucket"), &format!(r#",le="{bound}""#), count);
        }
        self.sample(&format!("{name}_count"), "", count);
        self.sample(&format!("{name}_sum"), "", histogram.sum_seconds);
    }
}
