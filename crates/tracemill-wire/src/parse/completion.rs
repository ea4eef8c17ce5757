//! Follows the events of a 2xx response: which hold text, what they report, and whether the stream ended well.

use super::chat::{Chunk, Raw};
use super::sse::{self, Event, Splitter};
use crate::{Failure, FailureKind, Response};

/// How much of an event a message quotes.
const MAX_QUOTED_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(super) struct Completion {
    format: Format,
    seen: Seen,
}

/// Told by the first byte, because servers label both formats carelessly.
#[derive(Default)]
enum Format {
    #[default]
    Unknown,
    Stream(Splitter),
    Whole(Vec<u8>),
}

#[derive(Default)]
struct Seen {
    finish_reason: bool,
    done: bool,
}

impl Completion {
    pub(super) fn is_done(&self) -> bool {
        self.seen.done
    }

    pub(super) fn feed(&mut self, bytes: &[u8], at_ns: u64, response: &mut Response) -> Result<(), Failure> {
        match &mut self.format {
            Format::Unknown => {
                let bytes = bytes.trim_ascii_start();
                self.format = match bytes.first() {
                    None => return Ok(()),
                    Some(b'{') => Format::Whole(Vec::new()),
                    Some(_) => Format::Stream(Splitter::default()),
                };
                self.feed(bytes, at_ns, response)
            }
            Format::Stream(splitter) => splitter.feed(bytes, &mut |event| self.seen.take(&event, at_ns, response)),
            Format::Whole(body) if body.len() + bytes.len() > sse::MAX_EVENT_BYTES => Err(sse::too_large()),
            Format::Whole(body) => {
                body.extend_from_slice(bytes);
                Ok(())
            }
        }
    }

    pub(super) fn end(mut self, at_ns: u64, response: &mut Response) -> Result<(), Failure> {
        let mut take = |event: Event| self.seen.take(&event, at_ns, response);
        match &mut self.format {
            Format::Unknown => {}
            Format::Stream(splitter) => splitter.end(&mut take)?,
            Format::Whole(body) => {
                take(Event { name: b"", data: body, comment: b"" })?;
                self.seen.done = true;
            }
        }
        if response.chunks_ns.is_empty() {
            return Err(Failure::new(FailureKind::Empty, "the response held no generated text"));
        }
        if !(self.seen.finish_reason || self.seen.done || response.usage.is_some()) {
            return Err(Failure::new(
                FailureKind::Truncated,
                "the stream ended with no finish reason, usage or [DONE]",
            ));
        }
        Ok(())
    }
}

fn quote(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_QUOTED_BYTES)]).into_owned()
}

impl Seen {
    fn take(&mut self, event: &Event, at_ns: u64, response: &mut Response) -> Result<(), Failure> {
        response.last_event_ns = Some(at_ns);
        let data = event.data.trim_ascii();
        if event.name == b"error" {
            return Err(Failure::new(
                FailureKind::ErrorEvent,
                quote(if data.is_empty() { event.comment } else { data }),
            ));
        }
        if data.is_empty() || data == b"[DONE]" {
            self.done |= !data.is_empty();
            return Ok(());
        }
        // A token can end inside a character. That spoils its text but not its timing.
        let text = str::from_utf8(data).map_or_else(|_| String::from_utf8_lossy(data), Into::into);
        let parsed = serde_json::from_str::<Chunk>(&text).ok().filter(|_| data.starts_with(b"{"));
        match parsed {
            Some(chunk) if chunk.error.is_filled() || chunk.object.is("\"error\"") => {
                Err(Failure::new(FailureKind::ErrorObject, quote(data)))
            }
            Some(chunk) => self.take_chunk(chunk, at_ns, response),
            // Events with a name of their own, such as pings, may hold anything.
            None if !matches!(event.name, b"" | b"message") => Ok(()),
            None => Err(Failure::new(FailureKind::MalformedEvent, format!("not a chat completion: {}", quote(data)))),
        }
    }

    fn take_chunk(&mut self, chunk: Chunk, at_ns: u64, response: &mut Response) -> Result<(), Failure> {
        response.usage = chunk.usage.and_then(|usage| usage.counts()).or(response.usage);
        let Some(choice) = chunk.choices.and_then(|choices| choices.0) else { return Ok(()) };
        if choice.finish_reason.is("\"abort\"") {
            return Err(Failure::new(FailureKind::Aborted, "the server aborted the generation"));
        }
        self.finish_reason |= choice.finish_reason.is_filled();
        let delta = match chunk.object {
            object if object.is("\"chat.completion.chunk\"") => choice.delta,
            object if object.is("\"chat.completion\"") => choice.message,
            _ => None,
        };
        let Some(delta) = delta else { return Ok(()) };
        let has_output = delta.output().any(Raw::is_filled);
        if has_output {
            response.first_output_ns.get_or_insert(at_ns);
        }
        if has_output || delta.reasoning().is_filled() {
            response.chunks_ns.push(at_ns);
        }
        if let Some(text) = &mut response.text {
            delta.reasoning().append_to(&mut text.reasoning);
            delta.output().for_each(|part| part.append_to(&mut text.output));
        }
        Ok(())
    }
}
