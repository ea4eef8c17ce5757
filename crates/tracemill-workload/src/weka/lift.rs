//! Takes the lists of hash ids out of a text before it is parsed.
//!
//! They are over 99% of a trace, and each mostly repeats a recent one byte for byte. Comparing those bytes is many
//! times faster than reading them as numbers again, which is all that a JSON parser can do. Anything unusual is left
//! to the parser, so this module never reports a fault.

use memchr::{memchr, memchr_iter, memmem, memrchr};

use super::recording::MAX_IDS;
use crate::BlockIds;
use crate::ids::Run;

const KEY: &[u8] = b"\"hash_ids\"";
/// How many earlier lists are searched for the best match. Several agents can take turns in one trace.
const RECENT_LISTS: usize = 8;

pub(super) struct Lifted {
    /// The text with list number `n` replaced by `[n]`.
    pub text: Vec<u8>,
    pub lists: Vec<BlockIds>,
}

/// Gives `None` unless every list holds plain integers.
pub(super) fn lift(text: &[u8]) -> Option<Lifted> {
    let finder = memmem::Finder::new(KEY);
    let mut lifted = Lifted { text: Vec::new(), lists: Vec::new() };
    let mut bodies: Vec<&[u8]> = Vec::new();
    let mut rest = text;
    while let Some(key) = finder.find(rest) {
        let (before, after) = rest.split_at(key + KEY.len());
        lifted.text.extend_from_slice(before);
        rest = after;
        let value = after.trim_ascii_start().strip_prefix(b":").map(<[u8]>::trim_ascii_start);
        let Some(list) = value.and_then(|value| value.strip_prefix(b"[")) else { continue };
        let (body, after) = list.split_at(memchr(b']', list)?);
        lifted.text.extend_from_slice(format!(":[{}", bodies.len()).as_bytes());
        rest = after;

        let recent = bodies.iter().zip(&lifted.lists).rev().take(RECENT_LISTS);
        let nearest = recent.map(|(earlier, ids)| (common_bytes(earlier, body), ids)).max_by_key(|&(bytes, _)| bytes);
        // Only an id that is followed by its comma is known to be the same in both lists.
        let (ids, unread) = match nearest.and_then(|(bytes, ids)| Some((memrchr(b',', &body[..bytes])? + 1, ids))) {
            Some((bytes, ids)) => (ids.prefix(memchr_iter(b',', &body[..bytes]).count() as u32), &body[bytes..]),
            None => (BlockIds::default(), body),
        };
        lifted.lists.push(if body.iter().all(is_space) { ids } else { read_ids(ids, unread)? });
        bodies.push(body);
    }
    lifted.text.extend_from_slice(rest);
    // A key that spells a letter as an escape would have been missed, and its list taken for a number.
    let has_escaped_letter = memmem::find_iter(&lifted.text, b"\\u00")
        .any(|escape| matches!(lifted.text.get(escape + 4), Some(b'5'..=b'7')));
    (!has_escaped_letter).then_some(lifted)
}

fn common_bytes(a: &[u8], b: &[u8]) -> usize {
    const CHUNK: usize = 256;
    let whole = a.chunks_exact(CHUNK).zip(b.chunks_exact(CHUNK)).take_while(|(a, b)| a == b).count() * CHUNK;
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

fn read_ids(mut ids: BlockIds, text: &[u8]) -> Option<BlockIds> {
    for item in text.split(|&byte| byte == b',') {
        let item = &item[item.iter().position(|byte| !is_space(byte))?..];
        let item = &item[..=item.iter().rposition(|byte| !is_space(byte))?];
        let first = match item {
            [b'-', digits @ ..] => 0i64.checked_sub_unsigned(unsigned(digits)?)? as u64,
            digits => unsigned(digits)?,
        };
        ids.push(Run { first, len: 1 });
        if ids.len() > MAX_IDS {
            return None;
        }
    }
    Some(ids)
}

fn unsigned(digits: &[u8]) -> Option<u64> {
    if matches!(digits, [] | [b'0', _, ..]) {
        return None;
    }
    digits.iter().try_fold(0u64, |value, digit| {
        digit.is_ascii_digit().then_some(value)?.checked_mul(10)?.checked_add(u64::from(digit - b'0'))
    })
}
