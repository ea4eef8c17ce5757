//! Follows the events of a 2xx response: which hold text, what they report, and whether the stream ended well.

use super::chat::{Chunk, Delta, append_unescaped};
use super::repeat::Pattern;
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
    /// The latest usage looks like a final one. A running count on every chunk says nothing of the end.
    closing_usage: bool,
    done: bool,
    ends_with_chunk: bool,
    /// The latest event that held one piece of text, and what kind of text that was.
    pattern: Pattern,
    channel: Channel,
}

impl Completion {
    pub(super) fn is_done(&self) -> bool {
        self.seen.done
    }

    pub(super) fn ends_with_chunk(&self) -> bool {
        self.seen.ends_with_chunk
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
            Format::Stream(splitter) => splitter.end(&mut take).map_err(|failure| match failure.kind {
                FailureKind::MalformedEvent => Failure::new(FailureKind::Truncated, "the stream ended inside an event"),
                _ => failure,
            })?,
            Format::Whole(body) => {
                take(Event { name: b"", data: body, comment: b"" })?;
                self.seen.done = true;
            }
        }
        if response.chunks_ns.is_empty() {
            return Err(Failure::new(FailureKind::Empty, "the response held no generated text"));
        }
        if !(self.seen.finish_reason || self.seen.done || self.seen.closing_usage) {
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
        if let Some(text) = self.pattern.text_of(data) {
            self.channel.note(text, at_ns, response);
            response.chunks_ns.push(at_ns);
            self.ends_with_chunk = true;
            return Ok(());
        }
        self.ends_with_chunk = false;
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
            Some(chunk) => self.take_chunk(&text, chunk, at_ns, response),
            // Events with a name of their own, such as pings, may hold anything.
            None if !matches!(event.name, b"" | b"message") => Ok(()),
            None => {
                Err(Failure::new(FailureKind::MalformedEvent, format!("an event is not a completion: {}", quote(data))))
            }
        }
    }

    fn take_chunk(&mut self, json: &str, chunk: Chunk, at_ns: u64, response: &mut Response) -> Result<(), Failure> {
        let usage = chunk.usage.and_then(|usage| usage.counts());
        let is_first_usage = response.usage.is_none();
        response.usage = usage.or(response.usage);
        if let Some(choice) = chunk.choices.and_then(|choices| choices.0) {
            let (reason, is_plain) = (choice.finish_reason, usage.is_none());
            if let Some(reason @ ("abort" | "cancelled" | "error")) = reason.escaped() {
                let message = format!("the server aborted the generation (finish_reason \"{reason}\")");
                return Err(Failure::new(FailureKind::Aborted, message));
            }
            self.finish_reason |= reason.is_filled();
            let delta = match chunk.object.escaped() {
                Some("chat.completion.chunk") => choice.delta,
                Some("chat.completion") => choice.message,
                Some("text_completion") => Some(Delta::of_text(choice.text)),
                _ => chunk.object.is_absent().then(|| Delta::of_text(choice.text)),
            };
            self.take_delta(&delta.unwrap_or_default(), is_plain.then_some(json), at_ns, response);
        }
        if usage.is_some() {
            self.closing_usage = is_first_usage || !self.ends_with_chunk;
        }
        Ok(())
    }

    /// `json` is the whole event, if the next ones may be expected to look like it.
    fn take_delta(&mut self, delta: &Delta, json: Option<&str>, at_ns: u64, response: &mut Response) {
        let output = delta.output().map(|part| (Channel::Output, part));
        let parts = std::iter::once((Channel::Reasoning, delta.reasoning())).chain(output);
        let (mut count, mut last) = (0, None);
        for (channel, part) in parts.filter(|(_, part)| part.is_filled()) {
            channel.note(part.escaped().unwrap_or_default(), at_ns, response);
            (count, last) = (count + 1, part.escaped().map(|text| (channel, text)));
        }
        self.ends_with_chunk = count > 0;
        if count == 0 { &mut response.blank_chunks_ns } else { &mut response.chunks_ns }.push(at_ns);
        if let (1, Some(json), Some((channel, text))) = (count, json, last) {
            self.pattern.learn(json, text);
            self.channel = channel;
        }
    }
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Channel {
    #[default]
    Output,
    Reasoning,
}

impl Channel {
    fn note(self, escaped: &str, at_ns: u64, response: &mut Response) {
        if self == Self::Output {
            response.first_output_ns.get_or_insert(at_ns);
        }
        if let Some(text) = &mut response.text {
            append_unescaped(escaped, if self == Self::Output { &mut text.output } else { &mut text.reasoning });
        }
    }
}
