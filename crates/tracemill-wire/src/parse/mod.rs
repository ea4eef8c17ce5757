//! Bytes of a response in, its record out, with no I/O. However the bytes are cut, the result is the same.

mod chat;
mod completion;
mod framing;
mod repeat;
mod sse;

use completion::Completion;
use framing::{Framing, Head};

use crate::{Failure, FailureKind, Response};

const MAX_HEAD_BYTES: usize = 64 << 10;
/// An error's text is cut here, and the rest is not waited for.
const MAX_ERROR_BYTES: usize = 16 << 10;
/// A stream of 128,000 tokens is about 40 MB.
const MAX_BODY_BYTES: u64 = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    More,
    Done { keep_connection: bool },
}

/// Reads one HTTP response that holds a chat or text completion, streamed or whole.
pub struct ResponseParser {
    response: Response,
    has_bytes: bool,
    /// The part of the head that has arrived.
    head: Vec<u8>,
    body: Option<(Framing, Content)>,
    keep_alive: bool,
}

enum Content {
    Completion(Completion),
    Error { kind: FailureKind, text: Vec<u8> },
}

fn body_too_large() -> Failure {
    Failure::new(FailureKind::TooLarge, "the response is past the limit of 1 GiB")
}

impl ResponseParser {
    /// `response` has what is known of the request, and an empty `text` if the text is to be kept.
    pub fn new(response: Response) -> Self {
        Self { response, has_bytes: false, head: Vec::new(), body: None, keep_alive: false }
    }

    pub(crate) fn has_bytes(&self) -> bool {
        self.has_bytes
    }

    /// Whether the latest event held generated text, and the body goes on.
    pub(crate) fn ends_with_chunk(&self) -> bool {
        matches!(&self.body, Some((_, Content::Completion(completion))) if completion.ends_with_chunk())
    }

    pub(crate) fn response_mut(&mut self) -> &mut Response {
        &mut self.response
    }

    /// Takes the bytes of one read.
    pub fn feed(&mut self, bytes: &[u8], at_ns: u64) -> Progress {
        self.has_bytes |= !bytes.is_empty();
        self.response.end_ns = at_ns;
        let fed = if self.body.is_some() { self.feed_body(bytes, at_ns) } else { self.feed_head(bytes, at_ns) };
        fed.unwrap_or_else(|failure| {
            self.fail(failure, at_ns);
            Progress::Done { keep_connection: false }
        })
    }

    /// Ends the response because the connection closed, or broke with the given error.
    pub fn close(&mut self, error: Option<&std::io::Error>, at_ns: u64) {
        self.response.end_ns = at_ns;
        let is_whole = self.body.as_ref().is_some_and(|(framing, content)| match content {
            Content::Completion(completion) => completion.is_done() || framing.ends_at_close() && error.is_none(),
            Content::Error { .. } => true,
        });
        let ended = if is_whole {
            self.end_body(at_ns)
        } else {
            let when = if self.has_bytes { "in the middle of the response" } else { "without answering" };
            let message = match error {
                Some(error) => format!("the connection broke {when}: {error}"),
                None => format!("the server closed the connection {when}"),
            };
            Err(Failure::new(FailureKind::Disconnected, message))
        };
        self.response.failure = ended.err();
    }

    /// Ends the response with a failure. An error status that has already arrived says more, and is kept instead.
    pub(crate) fn fail(&mut self, failure: Failure, at_ns: u64) {
        self.response.end_ns = at_ns;
        let is_error_status = matches!(self.body, Some((_, Content::Error { .. })));
        self.response.failure = if is_error_status { self.end_body(at_ns).err() } else { Some(failure) };
    }

    pub fn into_response(self) -> Response {
        self.response
    }

    fn feed_head(&mut self, bytes: &[u8], at_ns: u64) -> Result<Progress, Failure> {
        let mut pending = std::mem::take(&mut self.head);
        let mut rest = bytes;
        if !pending.is_empty() {
            pending.extend_from_slice(bytes);
            rest = &pending;
        }
        loop {
            let Some(head) = Head::parse(&rest[..rest.len().min(MAX_HEAD_BYTES)])? else {
                if rest.len() >= MAX_HEAD_BYTES {
                    return Err(Failure::new(FailureKind::TooLarge, "the response's head is past the limit of 64 KiB"));
                }
                self.head = rest.to_vec();
                return Ok(Progress::More);
            };
            rest = &rest[head.len..];
            let content = match head.code {
                100..200 => continue,
                200..300 => {
                    self.response.ack_ns = Some(at_ns);
                    Content::Completion(Completion::default())
                }
                code => Content::Error { kind: FailureKind::Status { code, reason: head.reason }, text: Vec::new() },
            };
            if matches!((&head.framing, &content), (Framing::Length(length), Content::Completion(_)) if *length > MAX_BODY_BYTES)
            {
                return Err(body_too_large());
            }
            (self.body, self.keep_alive) = (Some((head.framing, content)), head.keep_alive);
            return self.feed_body(rest, at_ns);
        }
    }

    fn feed_body(&mut self, mut bytes: &[u8], at_ns: u64) -> Result<Progress, Failure> {
        let Some((framing, content)) = &mut self.body else { return Ok(Progress::More) };
        let response = &mut self.response;
        let mut is_counted = false;
        while let Some(data) = framing.next_data(&mut bytes)? {
            response.body_reads += u32::from(!std::mem::replace(&mut is_counted, true));
            response.first_body_ns.get_or_insert(at_ns);
            response.body_bytes += data.len() as u64;
            match content {
                Content::Completion(completion) => completion.feed(data, at_ns, response)?,
                Content::Error { text, .. } => {
                    text.extend(data.iter().take(MAX_ERROR_BYTES - text.len()));
                    if response.body_bytes > MAX_ERROR_BYTES as u64 {
                        self.response.failure = self.end_body(at_ns).err();
                        return Ok(Progress::Done { keep_connection: false });
                    }
                }
            }
            if response.body_bytes > MAX_BODY_BYTES {
                return Err(body_too_large());
            }
        }
        if !framing.is_done() {
            return Ok(Progress::More);
        }
        self.response.failure = self.end_body(at_ns).err();
        // Bytes after the end would be taken for the start of the next response.
        Ok(Progress::Done { keep_connection: self.keep_alive && bytes.is_empty() })
    }

    fn end_body(&mut self, at_ns: u64) -> Result<(), Failure> {
        match self.body.take() {
            Some((_, Content::Completion(completion))) => completion.end(at_ns, &mut self.response),
            Some((_, Content::Error { kind, text })) => Err(Failure::new(kind, String::from_utf8_lossy(&text))),
            None => Ok(()),
        }
    }
}
