//! One measurement: the change in a server's counters over a set of prompts.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value, json};
use tracemill_catalog::Thinking;

use super::counters::Counters;
use crate::probe::Probe;

const TIMEOUT: Duration = Duration::from_secs(1800);
/// The counters follow the last response with a delay.
const SETTLING: Duration = Duration::from_millis(300);
const SETTLING_MAX: Duration = Duration::from_secs(30);

pub struct Trial {
    pub api_key: Option<String>,
    pub model: String,
    pub prompts: Vec<String>,
    pub max_tokens: u32,
    pub concurrency: u32,
    /// Fields to add to each request.
    pub extra: Map<String, Value>,
    /// In place of the usual fields that turn thinking on, and off.
    pub switches: [Option<Map<String, Value>>; 2],
}

#[derive(Serialize)]
pub struct Measured {
    pub mode: &'static str,
    pub draft_length: Option<u32>,
    /// To two decimals.
    pub acceptance_length: f64,
    pub accepted_tokens: f64,
    pub drafts: f64,
}

impl Trial {
    /// `draft_length` is what the server is said to have.
    pub fn measure(
        &self,
        url: &str,
        thinking: Thinking,
        draft_length: Option<u32>,
        interrupted: &AtomicBool,
    ) -> Result<Measured, String> {
        let probe = Arc::new(Probe::new(url, self.api_key.clone(), TIMEOUT)?);
        let before = settled(&probe)?;
        self.ask_all(&probe, &self.body(thinking), interrupted)?;
        let counted @ Counters { accepted_tokens, drafts, .. } = settled(&probe)?.since(before);
        if drafts <= 0.0 || accepted_tokens < 0.0 {
            return Err("the server's counters show that it drafted nothing, or was restarted; \
                        check its speculative decoding"
                .to_owned());
        }
        if let Some(stated) = draft_length.filter(|&stated| !counted.fits(stated)) {
            return Err(format!("the server's counters do not fit drafts of {stated} tokens; check --draft-length"));
        }
        let acceptance_length = ((1.0 + accepted_tokens / drafts) * 100.0).round() / 100.0;
        Ok(Measured { mode: thinking.name(), draft_length, acceptance_length, accepted_tokens, drafts })
    }

    fn body(&self, thinking: Thinking) -> Value {
        let is_on = thinking == Thinking::On;
        // The templates of DeepSeek and Kimi read the first name, and those of Qwen and GLM the second.
        let usual = || json!({"chat_template_kwargs": {"thinking": is_on, "enable_thinking": is_on}});
        let mut body = self.switches[usize::from(!is_on)].clone().map_or_else(usual, Value::Object);
        (body["model"], body["max_tokens"]) = (self.model.as_str().into(), self.max_tokens.into());
        for (name, value) in &self.extra {
            match (&mut body[name], value) {
                (Value::Object(own), Value::Object(added)) => own.extend(added.clone()),
                (own, _) => *own = value.clone(),
            }
        }
        body
    }

    /// Returns at the first error or interrupt, and leaves the requests in flight to their threads.
    fn ask_all(&self, probe: &Arc<Probe>, body: &Value, interrupted: &AtomicBool) -> Result<(), String> {
        let (prompts, (answers, answered)) = (Arc::new(Mutex::new(self.prompts.clone().into_iter())), mpsc::channel());
        for _ in 0..self.prompts.len().min(self.concurrency as usize) {
            let (probe, prompts, answers, mut body) =
                (Arc::clone(probe), Arc::clone(&prompts), answers.clone(), body.clone());
            let ask = move || {
                while let Some(prompt) = prompts.lock().ok().and_then(|mut prompts| prompts.next()) {
                    body["messages"] = json!([{"role": "user", "content": prompt}]);
                    let answer = probe.post("/v1/chat/completions", &body.to_string());
                    let has_failed = answer.is_err();
                    if answers.send(answer.map(drop)).is_err() || has_failed {
                        break;
                    }
                }
            };
            std::thread::Builder::new().spawn(ask).map_err(|error| format!("{error}; lower the concurrency"))?;
        }
        drop(answers);
        while !interrupted.load(Ordering::SeqCst) {
            match answered.recv_timeout(Duration::from_millis(50)) {
                Ok(Err(error)) => return Err(format!("a request failed: {error}")),
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                Ok(Ok(())) | Err(RecvTimeoutError::Timeout) => {}
            }
        }
        Err("interrupted".to_owned())
    }
}

/// The counters, once they stand still.
fn settled(probe: &Probe) -> Result<Counters, String> {
    let absent = "the server does not answer /metrics; check its address, and give SGLang --enable-metrics";
    let read = || probe.get("/metrics").map(|page| Counters::of(&page)).ok_or(absent);
    let (started, mut last) = (Instant::now(), read()?);
    while started.elapsed() < SETTLING_MAX {
        std::thread::sleep(SETTLING);
        if std::mem::replace(&mut last, read()?) == last {
            return Ok(last);
        }
    }
    Err("the server's counters keep moving; stop its other load".to_owned())
}
