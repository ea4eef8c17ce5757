//! JSON text to checked recordings.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::json::{Seconds, Tokens, Whole};
use super::{Entry, IdScope, Recording, Request, Subagent};
use crate::{BlockIds, Source};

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
}

/// The recordings of a text, and the keys in them that the format does not have.
#[derive(Debug, Default)]
pub struct Parsed {
    pub recordings: Vec<Recording>,
    pub unknown_keys: BTreeSet<String>,
}

/// Reads one trace, several in a row, or a list of them.
pub fn parse(text: &[u8]) -> Result<Parsed, Fault> {
    let is_list = text.trim_ascii_start().starts_with(b"[");
    let traces = if is_list { values::<Vec<TraceJson>>(text)?.into_iter().flatten().collect() } else { values(text)? };
    let mut parsed = Parsed::default();
    let several = traces.len() > 1;
    for trace in traces {
        let label = format!("trace {:?}: ", trace.id);
        let recording = trace.check(&mut parsed.unknown_keys);
        parsed.recordings.push(recording.map_err(|mut fault| {
            fault.field.insert_str(0, if several { &label } else { "" });
            fault
        })?);
    }
    Ok(parsed)
}

fn values<T: DeserializeOwned>(text: &[u8]) -> Result<Vec<T>, Fault> {
    let mut stream = serde_json::Deserializer::from_slice(text).into_iter();
    let mut values = Vec::new();
    while let Some(value) = stream.next() {
        values.push(value.map_err(|error| explain::<T>(&text[stream.byte_offset()..], &error))?);
    }
    Ok(values)
}

/// Tracking the path slows parsing down, so it is done on a second pass, after a failure.
fn explain<T: DeserializeOwned>(value: &[u8], error: &serde_json::Error) -> Fault {
    let retry = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(value));
    let path = retry.err().map(|error| error.path().to_string()).unwrap_or_default();
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let advice = match error.classify() {
        serde_json::error::Category::Eof => "; the text is cut short, so copy or download it again",
        serde_json::error::Category::Syntax => "; this is not valid JSON",
        _ => "; docs/traces.md describes the format",
    };
    Fault {
        position: Some((error.line(), error.column())),
        field: path.trim_matches(['.', '?']).to_owned(),
        cause: format!("{message}{advice}"),
    }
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
    ttft: Option<f64>,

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
        if self.block_size.0 == 0 {
            return Err(Fault::whole("`block_size` is 0; give the number of tokens per hash id, usually 64"));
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
