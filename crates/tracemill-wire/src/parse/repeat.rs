//! The fast event scanner. Nearly every event of a stream repeats the one before it in all but its text. Such an event
//! is known by two comparisons, at a fraction of the cost of parsing it. Any other is left to the JSON parser.

/// Larger events are not remembered, which bounds the memory of a stream.
const MAX_PATTERN_BYTES: usize = 2 << 10;

/// A JSON text with the inside of one string left out.
#[derive(Default)]
pub(super) struct Pattern {
    around: Vec<u8>,
    gap: usize,
}

impl Pattern {
    /// `text` is the slice of `json` that lies between the quotes of a string.
    pub(super) fn learn(&mut self, json: &str, text: &str) {
        self.around.clear();
        self.gap = text.as_ptr().addr() - json.as_ptr().addr();
        if json.len() - text.len() <= MAX_PATTERN_BYTES {
            self.around.reserve(json.len());
            self.around.extend_from_slice(&json.as_bytes()[..self.gap]);
            self.around.extend_from_slice(&json.as_bytes()[self.gap + text.len()..]);
        }
    }

    /// What `json` has in the gap, still escaped, if that is the whole of a string that is not empty.
    pub(super) fn text_of<'a>(&self, json: &'a [u8]) -> Option<&'a str> {
        let (before, after) = self.around.split_at_checked(self.gap).filter(|_| !self.around.is_empty())?;
        let text = json.strip_prefix(before)?.strip_suffix(after)?;
        str::from_utf8(text).ok().filter(|_| !text.is_empty() && is_inside_of_string(text))
    }
}

/// RFC 8259, section 7.
fn is_inside_of_string(mut text: &[u8]) -> bool {
    loop {
        text = match text {
            [] => return true,
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', rest @ ..] => rest,
            [b'\\', b'u', a, b, c, d, rest @ ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => rest,
            [b'\\' | b'"' | ..0x20, ..] => return false,
            [_, rest @ ..] => rest,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_whole_string_in_the_same_place_matches() {
        let (mut pattern, json) = (Pattern::default(), r#"{"a":"text","b":1}"#);
        assert_eq!(pattern.text_of(b"anything"), None);
        pattern.learn(json, &json[6..10]);
        assert_eq!(pattern.text_of(br#"{"a":"\"\u00e9","b":1}"#), Some(r#"\"\u00e9"#));
        for other in [r#"{"a":"","b":1}"#, r#"{"a":","b":1}"#, r#"{"a":"\","b":1}"#, r#"{"a":"x","b":2}"#] {
            assert_eq!(pattern.text_of(other.as_bytes()), None, "{other}");
        }
    }
}
