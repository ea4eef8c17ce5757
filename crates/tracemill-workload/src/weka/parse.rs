//! JSON text to checked recordings.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::error::Category;

use super::fault::{Fault, shortened};
use super::lift::{Lifted, lift};
use super::recording::Recording;
use super::schema::TraceJson;

/// An object takes some hundred bytes of memory, however short its text is.
const MAX_OBJECTS: usize = 2_000_000;

/// The recordings of a text, and the keys in them that the format does not have.
#[derive(Debug, Default)]
pub struct Parsed {
    pub recordings: Vec<Recording>,
    pub unknown_keys: BTreeSet<String>,
}

/// Reads one trace, several in a row, or a list of them.
pub fn parse(text: &[u8]) -> Result<Parsed, Fault> {
    // Only the text as it stands gives a fault its true place.
    parse_lifted(text).map_or_else(|| parse_plain(text), Ok)
}

fn parse_lifted(text: &[u8]) -> Option<Parsed> {
    let Lifted { text, mut lists } = lift(text)?;
    let mut parsed = parse_plain(&text).ok()?;
    for request in parsed.recordings.iter_mut().flat_map(Recording::requests_mut) {
        if let Some(number) = request.ids.first() {
            request.ids = std::mem::take(lists.get_mut(number as usize)?);
        }
    }
    Some(parsed)
}

fn parse_plain(text: &[u8]) -> Result<Parsed, Fault> {
    if memchr::memchr_iter(b'{', text).count() > MAX_OBJECTS {
        let cause =
            format!("the text is past the limit of {MAX_OBJECTS} objects; store one trace per line or per file");
        return Err(Fault::whole(cause));
    }
    let is_list = text.trim_ascii_start().starts_with(b"[");
    let traces = if is_list { values::<Vec<TraceJson>>(text)?.into_iter().flatten().collect() } else { values(text)? };
    let mut parsed = Parsed::default();
    let several = traces.len() > 1;
    for trace in traces {
        let id = several.then(|| trace.id.clone());
        let recording = trace.check(&mut parsed.unknown_keys);
        parsed.recordings.push(recording.map_err(|fault| fault.in_trace(id.as_deref()))?);
    }
    Ok(parsed)
}

fn values<T: DeserializeOwned>(text: &[u8]) -> Result<Vec<T>, Fault> {
    let mut stream = serde_json::Deserializer::from_slice(text).into_iter();
    let mut values = Vec::new();
    while let Some(value) = stream.next() {
        values.push(value.map_err(|error| explain::<T>(text, stream.byte_offset(), &error))?);
    }
    Ok(values)
}

/// Tracking the path slows parsing down, so it is done on a second pass over the value at `offset`.
fn explain<T: DeserializeOwned>(text: &[u8], offset: usize, error: &serde_json::Error) -> Fault {
    let retry = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(&text[offset..]));
    let path = retry.err().map(|error| error.path().to_string()).unwrap_or_default();
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let line = text.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let culprit = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    let cause = match error.classify() {
        Category::Eof => format!("{message}; the text is cut short, so copy or download it again"),
        _ if message.starts_with("recursion limit") => "the nesting is past the limit of 128 levels".to_owned(),
        _ if message.starts_with("invalid unicode") => format!("{message}; save the file as UTF-8"),
        _ if culprit.starts_with(b"NaN") || culprit.starts_with(b"Infinity") => {
            "JSON has no NaN or Infinity; write null for a time that is unknown".to_owned()
        }
        Category::Syntax => format!("{message}; this is not valid JSON"),
        _ => format!("{}; docs/traces.md describes the format", shortened(message)),
    };
    Fault { position: Some((error.line(), error.column())), field: shortened(path.trim_matches(['.', '?'])), cause }
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// Lists that mostly repeat each other, in every spelling, valid or not.
    fn random_trace(rng: &mut impl RngExt) -> String {
        let usual = ["1", "2", "3", "12", "123", "0", "-1", "-0", " 4", "5\n", "18446744073709551615"];
        let odd = ["", "01", "2.0", "1e1", "\"7\"", "-", "+1", "1 2", "[1]", "\u{c}1", "18446744073709551616"];
        let keys = [r#""hash_ids":"#, "\"hash_ids\" :\n", r#""hash\u005fids":"#, r#""x\"hash_ids":"#];
        let mut ids: Vec<&str> = Vec::new();
        let mut requests = Vec::new();
        for _ in 0..rng.random_range(1..12) {
            ids.truncate(rng.random_range(ids.len().saturating_sub(60)..=ids.len()));
            for _ in 0..rng.random_range(0..90) {
                ids.extend(if rng.random_bool(0.002) { &odd } else { &usual }.choose(rng));
            }
            let key = keys[if rng.random_bool(0.1) { rng.random_range(0..keys.len()) } else { 0 }];
            let list = if rng.random_bool(0.05) { "null".to_owned() } else { format!("[{}]", ids.join(",")) };
            requests.push(format!(r#"{{"t":0,"type":"n","model":"hash_ids","in":1,"out":1,{key}{list}}}"#));
        }
        let head = r#""id":"a","models":[],"block_size":64,"hash_id_scope":"local","totals":{"hash_ids":[9]}"#;
        format!(r#"{{{head},"requests":[{}]}}"#, requests.join(","))
    }

    #[test]
    fn lifting_the_ids_out_changes_nothing() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(2);
        let (mut lifted, mut left) = (0, 0);
        for _ in 0..600 {
            let text = random_trace(&mut rng);
            match parse_lifted(text.as_bytes()) {
                Some(fast) => {
                    let plain = parse_plain(text.as_bytes()).unwrap_or_else(|fault| panic!("{fault:?} in {text}"));
                    assert_eq!((fast.recordings, fast.unknown_keys), (plain.recordings, plain.unknown_keys), "{text}");
                    lifted += 1;
                }
                None => left += 1,
            }
        }
        assert!(lifted > 200 && left > 100, "{lifted} lifted, {left} left to the parser");
    }
}
