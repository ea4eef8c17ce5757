//! Server-sent events, as the WHATWG HTML standard frames them.

use crate::{Failure, FailureKind};

/// Also the limit for a response that is not streamed. An event of one token is about 300 bytes.
pub(super) const MAX_EVENT_BYTES: usize = 16 << 20;

pub(super) fn too_large() -> Failure {
    Failure::new(FailureKind::TooLarge, "one event of the response is past the limit of 16 MiB")
}

pub(super) struct Event<'a> {
    pub name: &'a [u8],
    pub data: &'a [u8],
    /// The event's last comment line.
    pub comment: &'a [u8],
}

/// Holds the part of an event that has arrived.
#[derive(Default)]
pub(super) struct Splitter {
    line: Vec<u8>,
    name: Vec<u8>,
    /// Each data line, followed by a newline.
    data: Vec<u8>,
    comment: Vec<u8>,
    has_fields: bool,
    /// A newline that comes next belongs to the same line ending.
    after_carriage_return: bool,
}

fn field_value(rest: &[u8]) -> &[u8] {
    rest.strip_prefix(b" ").unwrap_or(rest)
}

impl Splitter {
    pub(super) fn feed(
        &mut self,
        mut bytes: &[u8],
        on_event: &mut impl FnMut(Event) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len());
            if self.line.len() + self.data.len() + end > MAX_EVENT_BYTES {
                return Err(too_large());
            }
            let (line, rest) = bytes.split_at(end);
            // Nearly every event is one data line that arrives whole, and is read where it lies.
            if !self.has_fields
                && self.line.is_empty()
                && let (Some(data), Some(rest)) = (line.strip_prefix(b"data:"), rest.strip_prefix(b"\n\n"))
            {
                on_event(Event { name: b"", data: field_value(data), comment: b"" })?;
                bytes = rest;
                continue;
            }
            self.line.extend_from_slice(line);
            let Some((&ending, rest)) = rest.split_first() else { break };
            (self.after_carriage_return, bytes) = (ending == b'\r', rest);
            self.end_line(on_event)?;
        }
        Ok(())
    }

    /// Delivers a last event that lacks its blank line.
    pub(super) fn end(&mut self, on_event: &mut impl FnMut(Event) -> Result<(), Failure>) -> Result<(), Failure> {
        self.end_line(on_event)?;
        self.end_line(on_event)
    }

    fn end_line(&mut self, on_event: &mut impl FnMut(Event) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.line.is_empty() {
            if std::mem::take(&mut self.has_fields) {
                let data = self.data.strip_suffix(b"\n").unwrap_or_default();
                on_event(Event { name: &self.name, data, comment: &self.comment })?;
                [&mut self.name, &mut self.data, &mut self.comment].into_iter().for_each(Vec::clear);
            }
            return Ok(());
        }
        self.has_fields = true;
        let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
        let (field, value) =
            memchr::memchr(b':', line).map_or((line, &[][..]), |at| (&line[..at], field_value(&line[at + 1..])));
        match field {
            b"data" => self.data.extend(value.iter().chain(b"\n")),
            // Older builds of llama.cpp report an error in a field of this name.
            b"error" => {
                field.clone_into(&mut self.name);
                self.data.extend(value.iter().chain(b"\n"));
            }
            b"event" => value.trim_ascii().clone_into(&mut self.name),
            b"" => value.clone_into(&mut self.comment),
            _ => {}
        }
        self.line.clear();
        Ok(())
    }
}
