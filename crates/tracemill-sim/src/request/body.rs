//! A JSON body as it arrives: whole, or skimmed.
//!
//! Nearly all of a request is the inside of a few long strings. Skimming measures those and keeps the rest, which is a
//! small JSON text with the same structure. So one parser reads both forms, in any order of keys.

use memchr::memchr;

/// Longer than any key or model name.
const KEPT_STRING_BYTES: usize = 256;

#[derive(Default)]
pub(crate) struct Body {
    json: Vec<u8>,
    skims: bool,
    /// For each string that was emptied, where its opening quote stands in `json` and how long it was.
    emptied: Vec<(usize, usize)>,
    open: Option<OpenString>,
}

#[derive(Clone, Copy)]
struct OpenString {
    quote_at: usize,
    len: usize,
    /// Whether it ends, so far, in the backslash that starts an escape.
    in_escape: bool,
}

impl Body {
    pub(crate) fn new(skims: bool) -> Self {
        Self { skims, ..Self::default() }
    }

    pub(crate) fn push(&mut self, mut bytes: &[u8]) {
        if !self.skims {
            return self.json.extend_from_slice(bytes);
        }
        while !bytes.is_empty() {
            let used = match self.open {
                Some(open) => self.continue_string(open, bytes),
                None => self.copy_to_string(bytes),
            };
            bytes = &bytes[used..];
        }
    }

    pub(crate) fn json(&self) -> &[u8] {
        &self.json
    }

    pub(crate) fn into_json(self) -> Vec<u8> {
        self.json
    }

    /// The length that a string had between its quotes. `literal` is a part of [`Self::json`], quotes included.
    pub(super) fn string_len(&self, literal: &str) -> usize {
        let quote_at = literal.as_ptr().addr() - self.json.as_ptr().addr();
        let found = self.emptied.binary_search_by_key(&quote_at, |&(at, _)| at);
        found.map_or(literal.len() - 2, |place| self.emptied[place].1)
    }

    fn copy_to_string(&mut self, bytes: &[u8]) -> usize {
        let quote = memchr(b'"', bytes);
        self.open = quote.map(|at| OpenString { quote_at: self.json.len() + at, len: 0, in_escape: false });
        let used = quote.map_or(bytes.len(), |at| at + 1);
        self.json.extend_from_slice(&bytes[..used]);
        used
    }

    fn continue_string(&mut self, open: OpenString, bytes: &[u8]) -> usize {
        let is_escaped = |at: usize| {
            let backslashes = bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
            (backslashes % 2 == 1) != (backslashes == at && open.in_escape)
        };
        let end = memchr::memchr_iter(b'"', bytes).find(|&at| !is_escaped(at));
        let inside = &bytes[..end.unwrap_or(bytes.len())];
        let len = open.len + inside.len();
        if len <= KEPT_STRING_BYTES {
            self.json.extend_from_slice(inside);
        }
        if end.is_none() {
            self.open = Some(OpenString { len, in_escape: is_escaped(bytes.len()), ..open });
            return bytes.len();
        }
        if len > KEPT_STRING_BYTES {
            self.json.truncate(open.quote_at + 1);
            self.emptied.push((open.quote_at, len));
        }
        self.json.push(b'"');
        self.open = None;
        inside.len() + 1
    }
}
