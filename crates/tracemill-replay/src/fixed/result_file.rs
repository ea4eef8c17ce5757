//! Upstream's result file, field for field, and under one key what tracemill adds.

use std::io;

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value, json};
use tracemill_measure::{PRODUCER, Stop};

use super::destination::Saved;
use super::report::Report;
use super::summary::Summary;
use super::tally::Detail;

const BLOCK_VERSION: u32 = 1;
const DETAIL_KEYS: [&str; 4] = ["ttfts", "itls", "generated_texts", "errors"];

impl Report {
    /// Writes the result file, if the flags ask for one.
    pub fn save(&self) -> io::Result<Option<Saved>> {
        let flags = &self.bench.settings.flags;
        let concurrency = flags.load.max_concurrency.map(|limit| format!("-concurrency{limit}")).unwrap_or_default();
        let model = self.bench.model.rsplit('/').next().unwrap_or_default();
        let name = format!(
            "{}-{:?}qps{concurrency}-{model}-{}.json",
            flags.server.backend, flags.load.request_rate, self.date
        );
        self.bench.destination.as_ref().map(|destination| destination.save(&name, self)).transpose()
    }

    /// The details, which can be gigabytes, stand here as nulls.
    fn fields(&self) -> Map<String, Value> {
        let (bench, tally, rates) = (&self.bench, &self.measured.tally, self.rates());
        let (flags, planned) = (&bench.settings.flags, &bench.prompts.plan.requests);
        let mut output_lens = vec![0; planned.len()];
        tally.successes.iter().for_each(|success| output_lens[success.index] = success.output_tokens);
        let setup = json!({
            "date": self.date,
            "backend": flags.server.backend,
            "model_id": bench.model,
            "tokenizer_id": bench.tokenizer.name(),
            "best_of": flags.load.best_of,
            "num_prompts": flags.load.num_prompts,
        });
        let rate = flags.load.request_rate;
        let totals = json!({
            "request_rate": if rate.is_finite() { json!(rate) } else { json!("inf") },
            "burstiness": flags.load.burstiness,
            "max_concurrency": flags.load.max_concurrency,
            "duration": self.duration_seconds(),
            "benchmark_start_time_unix": self.measured.start_ns as f64 / 1e9,
            "benchmark_end_time_unix": self.measured.end_ns as f64 / 1e9,
            "completed": tally.counts.succeeded,
            "total_input_tokens": self.tokens.input_by_client,
            "total_output_tokens": self.tokens.output,
            "request_throughput": rates.requests,
            // The colon is upstream's.
            "request_goodput:": rates.goodput,
            "output_throughput": rates.output_tokens,
            "total_token_throughput": rates.total_tokens,
            "input_lens": planned.iter().map(|each| each.input_tokens).collect::<Value>(),
            "output_lens": output_lens,
        });
        let entries = |object| if let Value::Object(fields) = object { fields } else { Map::new() };
        let mut fields = entries(setup);
        fields.extend(bench.settings.metadata.clone());
        fields.extend(entries(totals));
        fields.extend(DETAIL_KEYS.iter().filter(|_| tally.details.is_some()).map(|&key| (key.to_owned(), Value::Null)));
        for (metric, summary) in &self.metrics {
            fields.extend(summary.named().map(|(name, value)| (format!("{name}_{metric}_ms"), value.into())));
        }
        fields.insert("tracemill".to_owned(), self.block());
        fields
    }

    fn block(&self) -> Value {
        let (bench, tally) = (&self.bench, &self.measured.tally);
        // Unlike upstream's fields, these say nothing of what was never observed.
        let figures = |summary: &Summary| (summary.count > 0).then(|| summary.named().collect::<Value>());
        json!({
            "schema_version": BLOCK_VERSION,
            "producer": PRODUCER,
            "simulated": bench.is_simulated,
            "verdict": self.verdict(),
            "succeeded": self.succeeded(),
            "incomplete": self.measured.stop != Stop::Completed,
            "stop": self.measured.stop.name(),
            "stop_reason": self.measured.stop.reason(),
            "requests": tally.counts,
            "not_sent": u64::from(bench.settings.shape.requests) - tally.counts.sent,
            "warmup_requests": self.warmup_requests,
            "errors": tally.errors,
            "client_bound": self.is_client_bound,
            "client": {"send_lateness_ms": figures(&self.send_lateness_ms), "read_lag_ms": figures(&self.read_lag_ms)},
            "tokens": self.tokens,
            "time_to_first_text_ms": figures(&self.first_text_ms),
            "even_chunk_tpot_ms": figures(&self.even_chunk_tpot_ms),
            "warnings": self.warnings,
            "provenance": {
                "command": bench.settings.command_line,
                "url": bench.settings.target.servers[0].name,
                "served_model": bench.served_model,
                "load": bench.settings.shape,
                "tokenizer_digest": bench.tokenizer.digest(),
            },
        })
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        fn column<'a, T>(details: &'a [Detail], value: impl Fn(&'a Detail) -> T) -> Vec<T> {
            details.iter().map(value).collect()
        }
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in &self.fields() {
            match (key.as_str(), self.measured.tally.details.as_deref()) {
                ("ttfts", Some(all)) => map.serialize_entry(key, &column(all, |each| each.ttft_seconds)),
                ("itls", Some(all)) => map.serialize_entry(key, &column(all, |each| &each.gaps_seconds)),
                ("generated_texts", Some(all)) => map.serialize_entry(key, &column(all, |each| &each.text)),
                ("errors", Some(all)) => map.serialize_entry(
                    key,
                    &column(all, |each| each.error.as_deref().unwrap_or("the run was stopped first")),
                ),
                _ => map.serialize_entry(key, value),
            }?;
        }
        map.end()
    }
}
