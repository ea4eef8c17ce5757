//! JSON text to checked recordings.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::error::Category;

use super::json::{Seconds, Tokens, Whole};
use super::lift::{Lifted, lift};
use super::{Entry, IdScope, MAX_BLOCK_SIZE, Recording, Request, Subagent};
use crate::{BlockIds, Source};

/// An object takes some hundred bytes of memory, however short its text is.
const MAX_OBJECTS: usize = 2_000_000;

/// What is wrong with a trace, and where in its text.
#[derive(Debug, Default)]
pub struct Fault {
    /// Line and column within the parsed text.
    pub position: Option<(usize, usize)>,
    /// A path such as `requests[3].in`. Empty when the fault is in the trace as a whole.
    pub field: String,
    pub cause: String,
}

impl Fault {
    pub(crate) fn at(source: Source, cause: String) -> Self {
        Self { position: None, field: source.to_string(), cause }
    }

    pub(crate) fn whole(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), ..Self::default() }
    }

    /// Names the trace, where the line alone does not tell which is meant.
    pub(super) fn in_trace(mut self, id: Option<&str>) -> Self {
        if let Some(id) = id {
            self.field = format!("trace {id:?} {}", self.field).trim_end().to_owned();
        }
        self
    }
}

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

/// Cuts the middle out of a text that quotes a long value.
pub(super) fn shortened(text: &str) -> String {
    const KEPT_AT_EACH_END: usize = 80;
    if text.len() <= 2 * KEPT_AT_EACH_END {
        return text.to_owned();
    }
    let [start, end] = [KEPT_AT_EACH_END, text.len() - KEPT_AT_EACH_END].map(|at| text.floor_char_boundary(at));
    format!("{}...{}", &text[..start], &text[end..])
}

#[derive(Deserialize)]
#[serde(expecting = "a trace object")]
struct TraceJson {
    id: String,
    models: Vec<String>,
    block_size: Tokens,
    hash_id_scope: IdScope,
    tool_tokens: Option<Tokens>,
    system_tokens: Option<Tokens>,
    requests: Vec<ElementJson>,
    #[serde(rename = "totals")]
    _totals: Option<IgnoredAny>,
    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize, Clone, Copy, PartialEq)]
enum ElementType {
    #[serde(rename = "n")]
    Plain,
    #[serde(rename = "s")]
    Streamed,
    #[serde(rename = "subagent")]
    Subagent,
}

/// The keys of all three element types. A copy that passed through Arrow has them all, with null in the foreign ones.
#[derive(Deserialize)]
#[serde(expecting = "a request or subagent object")]
struct ElementJson {
    #[serde(rename = "type")]
    kind: ElementType,
    t: Seconds,

    model: Option<String>,
    #[serde(rename = "in")]
    input: Option<Tokens>,
    input_length: Option<Tokens>,
    out: Option<Tokens>,
    output_length: Option<Tokens>,
    hash_ids: Option<BlockIds>,
    api_time: Option<Seconds>,
    think_time: Option<Seconds>,
    input_types: Option<Vec<String>>,
    output_types: Option<Vec<String>>,
    stop: Option<String>,
    ttft: Option<Seconds>,

    agent_id: Option<String>,
    requests: Option<Vec<ElementJson>>,
    duration_ms: Option<Whole>,
    tool_tokens: Option<Tokens>,
    system_tokens: Option<Tokens>,
    subagent_type: Option<String>,
    status: Option<String>,
    models: Option<Vec<String>>,
    total_tokens: Option<Whole>,
    tool_use_count: Option<Whole>,

    #[serde(flatten)]
    unknown: BTreeMap<String, IgnoredAny>,
}

fn or_zero(tokens: Option<Tokens>) -> u32 {
    tokens.map_or(0, |tokens| tokens.0)
}

fn required<T>(value: Option<T>, key: &str, source: Source) -> Result<T, Fault> {
    value.ok_or_else(|| Fault::at(source, format!("`{key}` is missing or null, and this type of entry needs it")))
}

/// A count that has two names.
fn either(values: [Option<Tokens>; 2], keys: [&str; 2], source: Source) -> Result<u32, Fault> {
    match values {
        [Some(a), Some(b)] if a.0 != b.0 => {
            Err(Fault::at(source, format!("`{}` is {} but `{}` is {}; keep one of them", keys[0], a.0, keys[1], b.0)))
        }
        [a, b] => required(a.or(b), keys[0], source).map(|tokens| tokens.0),
    }
}

impl TraceJson {
    fn check(self, unknown: &mut BTreeSet<String>) -> Result<Recording, Fault> {
        if !(1..=MAX_BLOCK_SIZE).contains(&self.block_size.0) {
            return Err(Fault::whole(format!(
                "`block_size` is {}; give the tokens per hash id, from 1 to {MAX_BLOCK_SIZE} and usually 64",
                self.block_size.0
            )));
        }
        unknown.extend(self.unknown.into_keys());
        let entries = (0..).zip(self.requests).map(|(outer, element)| {
            let source = Source { outer, inner: None };
            match element.kind {
                ElementType::Subagent => element.subagent(source, unknown).map(Entry::Subagent),
                _ => element.request(source, unknown).map(Entry::Request),
            }
        });
        Ok(Recording {
            id: self.id,
            models: self.models,
            block_size: self.block_size.0,
            hash_id_scope: self.hash_id_scope,
            tool_tokens: or_zero(self.tool_tokens),
            system_tokens: or_zero(self.system_tokens),
            entries: entries.collect::<Result<_, _>>()?,
        })
    }
}

impl ElementJson {
    fn refuse_foreign_keys(&self, source: Source) -> Result<(), Fault> {
        let of_requests = [
            ("model", self.model.is_some()),
            ("in", self.input.or(self.input_length).is_some()),
            ("out", self.out.or(self.output_length).is_some()),
            ("hash_ids", self.hash_ids.is_some()),
            ("api_time", self.api_time.is_some()),
            ("think_time", self.think_time.is_some()),
            ("input_types", self.input_types.is_some()),
            ("output_types", self.output_types.is_some()),
            ("stop", self.stop.is_some()),
        ];
        let of_subagents = [
            ("agent_id", self.agent_id.is_some()),
            ("requests", self.requests.is_some()),
            ("duration_ms", self.duration_ms.is_some()),
            ("tool_tokens", self.tool_tokens.is_some()),
            ("system_tokens", self.system_tokens.is_some()),
            ("subagent_type", self.subagent_type.is_some()),
            ("status", self.status.is_some()),
            ("models", self.models.is_some()),
            ("total_tokens", self.total_tokens.is_some()),
            ("tool_use_count", self.tool_use_count.is_some()),
        ];
        let (name, foreign) = match self.kind {
            ElementType::Plain => ("n", &of_subagents[..]),
            ElementType::Streamed => ("s", &of_subagents[..]),
            ElementType::Subagent => ("subagent", &of_requests[..]),
        };
        let ttft = ("ttft", self.ttft.is_some() && self.kind != ElementType::Streamed);
        match foreign.iter().chain([&ttft]).find(|(_, present)| *present) {
            Some((key, _)) => Err(Fault::at(
                source,
                format!("`{key}` does not belong in an entry of type \"{name}\"; remove it or correct `type`"),
            )),
            None => Ok(()),
        }
    }

    fn request(self, source: Source, unknown: &mut BTreeSet<String>) -> Result<Request, Fault> {
        if self.kind == ElementType::Subagent {
            return Err(Fault::at(source, "subagents do not nest; move this entry to the top level".into()));
        }
        self.refuse_foreign_keys(source)?;
        unknown.extend(self.unknown.into_keys());
        Ok(Request {
            start: self.t.0,
            streamed: self.kind == ElementType::Streamed,
            model: required(self.model, "model", source)?,
            input_tokens: either([self.input, self.input_length], ["in", "input_length"], source)?,
            output_tokens: either([self.out, self.output_length], ["out", "output_length"], source)?,
            ids: self.hash_ids.unwrap_or_default(),
            api_time: self.api_time.map(|seconds| seconds.0),
            think_time: self.think_time.map(|seconds| seconds.0),
            input_types: self.input_types.unwrap_or_default(),
            output_types: self.output_types.unwrap_or_default(),
            stop: self.stop.unwrap_or_default(),
        })
    }

    fn subagent(self, source: Source, unknown: &mut BTreeSet<String>) -> Result<Subagent, Fault> {
        self.refuse_foreign_keys(source)?;
        unknown.extend(self.unknown.into_keys());
        let requests = (0..)
            .zip(required(self.requests, "requests", source)?)
            .map(|(inner, element)| element.request(Source { inner: Some(inner), ..source }, unknown));
        Ok(Subagent {
            start: self.t.0,
            agent_id: required(self.agent_id, "agent_id", source)?,
            subagent_type: required(self.subagent_type, "subagent_type", source)?,
            status: required(self.status, "status", source)?,
            duration_ms: self.duration_ms.map(|whole| whole.0 as i64),
            models: required(self.models, "models", source)?,
            tool_tokens: or_zero(self.tool_tokens),
            system_tokens: or_zero(self.system_tokens),
            requests: requests.collect::<Result<_, _>>()?,
        })
    }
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
