//! The bytes of responses, in vLLM's shapes.

use std::io::Write;

use serde_json::json;

use crate::SERVER_NAME;
use crate::fault::Fault;
use crate::request::{Api, Refusal};

/// One token in the common vocabularies, so that a client which counts for itself gets the same figure.
const TOKEN_TEXT: &str = " sim";
const LAST_HTTP_CHUNK: &[u8] = b"0\r\n\r\n";
pub(crate) const JSON: &str = "application/json";

/// How a response's end can be told.
#[derive(Clone, Copy)]
pub(crate) struct Framing {
    pub keeps_alive: bool,
    pub chunked: bool,
}

impl Framing {
    fn head(self, out: &mut Vec<u8>, status: u16, content_type: &str, body_bytes: Option<usize>) {
        let reason = reason(status);
        let _ = write!(out, "HTTP/1.1 {status} {reason}\r\nServer: {SERVER_NAME}\r\nContent-Type: {content_type}\r\n");
        if let Some(body_bytes) = body_bytes {
            let _ = write!(out, "Content-Length: {body_bytes}\r\n");
        } else if self.chunked {
            out.extend_from_slice(b"Transfer-Encoding: chunked\r\n");
        }
        out.extend_from_slice(if self.keeps_alive { b"\r\n" } else { b"Connection: close\r\n\r\n" });
    }

    pub(crate) fn whole(self, out: &mut Vec<u8>, status: u16, content_type: &str, body: &str) {
        self.head(out, status, content_type, Some(body.len()));
        out.extend_from_slice(body.as_bytes());
    }

    pub(crate) fn refuse(self, out: &mut Vec<u8>, refusal: &Refusal) {
        self.whole(out, refusal.status, JSON, &error_json(refusal));
    }

    fn event(self, out: &mut Vec<u8>, data: &str) {
        let _ = match self.chunked {
            true => write!(out, "{:x}\r\ndata: {data}\n\n\r\n", "data: \n\n".len() + data.len()),
            false => write!(out, "data: {data}\n\n"),
        };
    }
}

pub(crate) fn invite_body(out: &mut Vec<u8>) {
    let _ = write!(out, "HTTP/1.1 100 Continue\r\nServer: {SERVER_NAME}\r\n\r\n");
}

fn reason(status: u16) -> &'static str {
    match status {
        200 => "OK",
        401 => "Unauthorized",
        404 => "Not Found",
        405 => "Method Not Allowed",
        411 => "Length Required",
        413 => "Content Too Large",
        429 => "Too Many Requests",
        431 => "Request Header Fields Too Large",
        500 => "Internal Server Error",
        _ => "Bad Request",
    }
}

fn error_json(refusal: &Refusal) -> String {
    let kind = reason(refusal.status).replace(' ', "").trim_end_matches("Error").to_owned() + "Error";
    json!({"error": {"message": refusal.message, "type": kind, "param": null, "code": refusal.status}}).to_string()
}

pub(crate) fn engine_failure() -> Refusal {
    Refusal::new(500, "The simulated engine failed, as it was told to.")
}

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub prompt_tokens: u32,
    pub cached_tokens: Option<u32>,
    pub output_tokens: u32,
}

impl Usage {
    fn json(self) -> String {
        let Self { prompt_tokens, cached_tokens, output_tokens } = self;
        let total = u64::from(prompt_tokens) + u64::from(output_tokens);
        let details = cached_tokens.map(|cached| format!(r#","prompt_tokens_details":{{"cached_tokens":{cached}}}"#));
        let details = details.unwrap_or_default();
        format!(
            r#"{{"prompt_tokens":{prompt_tokens},"total_tokens":{total},"completion_tokens":{output_tokens}{details}}}"#
        )
    }
}

/// The answer to one accepted request.
pub(crate) struct Reply {
    api: Api,
    framing: Framing,
    streams: bool,
    fault: Option<Fault>,
    finish_reason: &'static str,
    /// Every object's text up to its choices.
    opening: String,
    /// The last chunk's size in tokens and its bytes. Nearly every chunk repeats the one before it.
    last_chunk: (u32, Vec<u8>),
}

impl Reply {
    pub(crate) fn new(api: Api, framing: Framing, streams: bool, number: u64, created: u64, model: &str) -> Self {
        let (prefix, object) = match api {
            Api::Chat if streams => ("chatcmpl", "chat.completion.chunk"),
            Api::Chat => ("chatcmpl", "chat.completion"),
            Api::Text => ("cmpl", "text_completion"),
        };
        let model = json!(model);
        let opening =
            format!(r#"{{"id":"{prefix}-sim-{number}","object":"{object}","created":{created},"model":{model}"#);
        Self { api, framing, streams, fault: None, finish_reason: "length", opening, last_chunk: (0, Vec::new()) }
    }

    pub(crate) fn ending(self, fault: Option<Fault>, reaches_limit: bool) -> Self {
        let finish_reason = match fault {
            Some(Fault::Abort) => "abort",
            _ if reaches_limit => "length",
            _ => "stop",
        };
        Self { fault, finish_reason, ..self }
    }

    pub(crate) fn streams(&self) -> bool {
        self.streams
    }

    /// The start of a stream. As in SGLang and llama.cpp, the headers wait for the first output.
    pub(crate) fn begin(&self, out: &mut Vec<u8>) {
        self.framing.head(out, 200, "text/event-stream", None);
        if self.api == Api::Chat {
            let choice = r#"{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}"#;
            self.framing.event(out, &format!(r#"{},"choices":[{choice}]}}"#, self.opening));
        }
    }

    pub(crate) fn chunk(&mut self, out: &mut Vec<u8>, tokens: u32) {
        if self.last_chunk.0 != tokens {
            let object = self.object(tokens, None, None);
            self.last_chunk = (tokens, Vec::new());
            self.framing.event(&mut self.last_chunk.1, &object);
        }
        out.extend_from_slice(&self.last_chunk.1);
    }

    /// The last `tokens` of a stream and what follows them.
    pub(crate) fn end_stream(&mut self, out: &mut Vec<u8>, tokens: u32, usage: Option<Usage>) {
        let framing = self.framing;
        let finish = |reply: &Self, out: &mut Vec<u8>, tokens| {
            framing.event(out, &reply.object(tokens, Some(reply.finish_reason), None));
            if let Some(usage) = usage {
                framing.event(out, &format!(r#"{},"choices":[],"usage":{}}}"#, reply.opening, usage.json()));
            }
        };
        match self.fault {
            Some(Fault::Empty) => {}
            Some(Fault::Reset | Fault::Disconnect | Fault::Stall | Fault::Truncate) => self.chunk(out, tokens),
            Some(Fault::StreamError) => {
                self.chunk(out, tokens);
                framing.event(out, &error_json(&engine_failure()));
            }
            Some(Fault::Malformed) => {
                self.chunk(out, tokens);
                framing.event(out, &self.opening);
                finish(self, out, 0);
            }
            _ => finish(self, out, tokens),
        }
        if self.breaks_off() {
            return;
        }
        if self.fault != Some(Fault::Truncate) {
            framing.event(out, "[DONE]");
        }
        if framing.chunked {
            out.extend_from_slice(LAST_HTTP_CHUNK);
        }
    }

    /// A response that is not streamed.
    pub(crate) fn whole(&self, out: &mut Vec<u8>, tokens: u32, usage: Option<Usage>) {
        let body = self.object(tokens, Some(self.finish_reason), usage);
        match self.fault {
            Some(Fault::StreamError) => self.framing.whole(out, 200, JSON, &error_json(&engine_failure())),
            Some(Fault::Truncate | Fault::Malformed) => self.framing.whole(out, 200, JSON, &self.opening),
            _ if self.breaks_off() => {
                self.framing.head(out, 200, JSON, Some(body.len()));
                out.extend_from_slice(self.opening.as_bytes());
            }
            _ => self.framing.whole(out, 200, JSON, &body),
        }
    }

    /// A well-formed response with no output.
    pub(crate) fn empty(&mut self, out: &mut Vec<u8>) {
        if !self.streams {
            return self.whole(out, 0, None);
        }
        self.begin(out);
        self.end_stream(out, 0, None);
    }

    fn breaks_off(&self) -> bool {
        matches!(self.fault, Some(Fault::Reset | Fault::Disconnect | Fault::Stall))
    }

    fn object(&self, tokens: u32, finish_reason: Option<&str>, usage: Option<Usage>) -> String {
        let (before, after) = match self.api {
            Api::Chat if self.streams => (r#""delta":{"content":"#, "}"),
            Api::Chat => (r#""message":{"role":"assistant","content":"#, "}"),
            Api::Text => (r#""text":"#, ""),
        };
        let text = TOKEN_TEXT.repeat(tokens as usize);
        let choice = format!(r#"{{"index":0,{before}"{text}"{after},"finish_reason":{}}}"#, json!(finish_reason));
        let usage = usage.map(|usage| format!(r#","usage":{}"#, usage.json())).unwrap_or_default();
        format!(r#"{},"choices":[{choice}]{usage}}}"#, self.opening)
    }
}
