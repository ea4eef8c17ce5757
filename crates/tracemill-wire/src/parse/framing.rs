//! An HTTP/1.1 response's head, and where its body's data lies.

use crate::{Failure, FailureKind};

const MAX_HEADERS: usize = 128;
/// The most bytes of chunk sizes, extensions and trailers between two pieces of data.
const MAX_FRAMING_BYTES: u32 = 64 << 10;

pub(super) struct Head {
    pub len: usize,
    pub code: u16,
    pub reason: String,
    pub framing: Framing,
    pub keep_alive: bool,
}

fn invalid(what: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Protocol, format!("the response is not valid HTTP/1.1: {what}"))
}

impl Head {
    /// `None` while the head is incomplete.
    pub(super) fn parse(bytes: &[u8]) -> Result<Option<Self>, Failure> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(len) = head.parse(bytes).map_err(invalid)? else { return Ok(None) };
        let values = |name: &'static str| {
            let named = head.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
            named.flat_map(|header| header.value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
        };
        let has = |name, token: &str| values(name).any(|value| value.eq_ignore_ascii_case(token.as_bytes()));
        let code = head.code.unwrap_or_default();
        if (200..300).contains(&code)
            && values("content-encoding").next().is_some()
            && !has("content-encoding", "identity")
        {
            return Err(Failure::new(FailureKind::Protocol, "the response is compressed; do not send Accept-Encoding"));
        }
        let framing = match values("content-length").next() {
            _ if matches!(code, 204 | 304) => Framing::Length(0),
            _ if has("transfer-encoding", "chunked") => Framing::Chunked(Chunked::default()),
            Some(length) if values("content-length").any(|other| other != length) => {
                return Err(invalid("it has two different Content-Lengths"));
            }
            Some(length) => {
                let length = str::from_utf8(length).ok().and_then(|length| length.parse().ok());
                Framing::Length(length.ok_or_else(|| invalid("Content-Length is not a number"))?)
            }
            None => Framing::UntilClose,
        };
        let reason = match head.reason.filter(|reason| !reason.is_empty()) {
            _ if code < 300 => String::new(),
            Some(reason) => reason.to_owned(),
            None => (http::StatusCode::from_u16(code).ok().and_then(|status| status.canonical_reason()))
                .map_or_else(|| format!("HTTP {code}"), str::to_owned),
        };
        let keep_alive = !has("connection", "close") && (head.version == Some(1) || has("connection", "keep-alive"));
        Ok(Some(Self { len, code, reason, framing, keep_alive }))
    }
}

pub(super) enum Framing {
    /// The bytes that are left.
    Length(u64),
    Chunked(Chunked),
    UntilClose,
}

#[derive(Default)]
pub(super) struct Chunked {
    place: Place,
    /// The chunk's size while that is read, then the bytes left of it.
    size: u64,
    framing_bytes: u32,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Place {
    #[default]
    SizeStart,
    Size,
    Extension,
    Data,
    DataEnd,
    TrailerStart,
    Trailer,
    Done,
}

fn take<'a>(bytes: &mut &'a [u8], left: &mut u64) -> Option<&'a [u8]> {
    let (data, rest) = bytes.split_at((bytes.len() as u64).min(*left) as usize);
    (*bytes, *left) = (rest, *left - data.len() as u64);
    (!data.is_empty()).then_some(data)
}

impl Framing {
    /// Takes the next piece of the body from `bytes`. `None` when they are used up or the body is complete.
    pub(super) fn next_data<'a>(&mut self, bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Failure> {
        match self {
            Self::Length(left) => Ok(take(bytes, left)),
            Self::Chunked(chunked) => chunked.next_data(bytes),
            Self::UntilClose => Ok(Some(std::mem::take(bytes)).filter(|data| !data.is_empty())),
        }
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self, Self::Length(0) | Self::Chunked(Chunked { place: Place::Done, .. }))
    }

    pub(super) fn ends_at_close(&self) -> bool {
        matches!(self, Self::UntilClose)
    }
}

impl Chunked {
    fn next_data<'a>(&mut self, bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Failure> {
        while let Some((&byte, rest)) = bytes.split_first() {
            self.place = match (self.place, byte) {
                (Place::Done, _) => break,
                (Place::Data, _) => {
                    let data = take(bytes, &mut self.size);
                    self.place = if self.size == 0 { Place::DataEnd } else { Place::Data };
                    self.framing_bytes = 0;
                    return Ok(data);
                }
                (place, b'\r') => place,
                (Place::SizeStart | Place::Size, _) if byte.is_ascii_hexdigit() && self.size >> 56 == 0 => {
                    self.size = self.size << 4 | u64::from(char::from(byte).to_digit(16).unwrap_or_default());
                    Place::Size
                }
                (Place::Size | Place::Extension, b'\n') if self.size == 0 => Place::TrailerStart,
                (Place::Size | Place::Extension, b'\n') => Place::Data,
                (Place::Size, b';' | b' ' | b'\t') | (Place::Extension, _) => Place::Extension,
                (Place::DataEnd, b'\n') => Place::SizeStart,
                (Place::TrailerStart, b'\n') => Place::Done,
                (Place::Trailer, b'\n') => Place::TrailerStart,
                (Place::TrailerStart | Place::Trailer, _) => Place::Trailer,
                (Place::SizeStart | Place::Size | Place::DataEnd, _) => {
                    return Err(invalid("a chunk has a wrong size"));
                }
            };
            *bytes = rest;
            self.framing_bytes += 1;
            if self.framing_bytes > MAX_FRAMING_BYTES {
                return Err(Failure::new(
                    FailureKind::TooLarge,
                    "a chunk header or trailer is past the limit of 64 KiB",
                ));
            }
        }
        Ok(None)
    }
}
