//! Measures the acceptance length of a vLLM server from its counters, and keeps it in a golden file.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tracemill_catalog::{Golden, Thinking};
use tracemill_scrape::prometheus;

use crate::probe::Probe;
use crate::{Error, files};

const TIMEOUT: Duration = Duration::from_secs(1800);
/// The counters follow the last response with a delay.
const SETTLING: Duration = Duration::from_millis(500);
const COUNTERS: [&str; 2] = ["vllm:spec_decode_num_accepted_tokens_total", "vllm:spec_decode_num_drafts_total"];

pub struct Trial {
    pub url: String,
    pub api_key: Option<String>,
    pub model: String,
    pub prompts: Vec<String>,
    pub max_tokens: u32,
    pub concurrency: u32,
    /// Fields to add to each request.
    pub extra: Map<String, Value>,
}

#[derive(Serialize)]
pub struct Measured {
    /// To two decimals.
    pub acceptance_length: f64,
    pub accepted_tokens: f64,
    pub drafts: f64,
}

/// The `prompt`, or the first of the `turns`, of each line of JSON. A line with another `category` is left out.
pub fn read_prompts(path: &Path, category: &str) -> Result<Vec<String>, Error> {
    let bytes = fs_err::read(path)?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    let refuse = |line: usize, what: &str| Error::Refused(format!("{}:{line}: {what}", path.display()));
    if is_damaged {
        return Err(refuse(1, "the file is not text; save it as JSON Lines in UTF-8"));
    }
    let mut prompts = Vec::new();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let row: Value =
            serde_json::from_str(line).map_err(|_| refuse(index + 1, "expected one JSON object on each line"))?;
        let prompt = row["prompt"].as_str().or(row["turns"][0].as_str());
        let prompt = prompt.ok_or_else(|| refuse(index + 1, "expected `prompt`, or a list of `turns`"))?;
        prompts.extend(row["category"].as_str().is_none_or(|own| own == category).then(|| prompt.to_owned()));
    }
    if prompts.is_empty() {
        Err(refuse(1, &format!("there is no prompt of the category `{category}`")))
    } else {
        Ok(prompts)
    }
}

impl Trial {
    pub fn measure(&self) -> Result<Measured, String> {
        let probe = Probe::new(&self.url, self.api_key.clone(), TIMEOUT)?;
        let before = counters(&probe)?;
        let prompts = Mutex::new(self.prompts.iter());
        let ask_all = || -> Result<(), String> {
            while let Some(prompt) = prompts.lock().ok().and_then(|mut prompts| prompts.next()) {
                let mut body = json!({"model": self.model, "messages": [{"role": "user", "content": prompt}], "max_tokens": self.max_tokens});
                self.extra.iter().for_each(|(name, value)| body[name] = value.clone());
                probe
                    .post("/v1/chat/completions", &body.to_string())
                    .map_err(|error| format!("a request failed: {error}"))?;
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                (0..self.prompts.len().min(self.concurrency as usize)).map(|_| scope.spawn(ask_all)).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|_| Err("a request failed".to_owned())))
        })?;
        std::thread::sleep(SETTLING);
        let after = counters(&probe)?;
        let (accepted_tokens, drafts) = (after[0] - before[0], after[1] - before[1]);
        if drafts <= 0.0 || accepted_tokens < 0.0 {
            return Err("the server drafted nothing, or was restarted; check its speculative decoding".to_owned());
        }
        Ok(Measured {
            acceptance_length: ((1.0 + accepted_tokens / drafts) * 100.0).round() / 100.0,
            accepted_tokens,
            drafts,
        })
    }
}

fn counters(probe: &Probe) -> Result<[f64; 2], String> {
    let text = probe.get("/metrics").ok_or("the server does not answer /metrics; check --url")?;
    let page = prometheus::parse(&text);
    let sum = |name: &str| {
        let own = page.samples.iter().filter(|sample| sample.name() == name && sample.value.is_finite());
        own.map(|sample| sample.value)
            .reduce(|a, b| a + b)
            .ok_or_else(|| format!("the server has no {name}; start vLLM with speculative decoding"))
    };
    Ok([sum(COUNTERS[0])?, sum(COUNTERS[1])?])
}

/// The place of one length in a golden file.
pub struct Cell {
    pub file: PathBuf,
    pub model: String,
    pub thinking: Thinking,
    pub draft_length: u32,
}

impl Cell {
    /// Fails where [`Self::write`] would fail to read the file.
    pub fn check(&self) -> Result<(), Error> {
        self.text(1.0).map(drop)
    }

    pub fn write(&self, length: f64) -> Result<(), Error> {
        if length > f64::from(self.draft_length) + 1.0 {
            return Err(Error::Refused(format!(
                "{length} is more than {} draft tokens can give; check --draft-length",
                self.draft_length
            )));
        }
        Ok(files::write_durable(&self.file, self.text(length)?.as_bytes())?)
    }

    fn text(&self, length: f64) -> Result<String, Error> {
        let bytes = if self.file.exists() { fs_err::read(&self.file)? } else { Vec::new() };
        Ok(Golden::file_with(
            &self.file.to_string_lossy(),
            &bytes,
            &self.model,
            self.thinking,
            self.draft_length,
            length,
        )?)
    }
}
