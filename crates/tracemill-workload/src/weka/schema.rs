//! The keys of the format, and the checks that turn them into a recording.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::fault::Fault;
use super::json::{Seconds, Tokens, Whole};
use super::recording::{Entry, IdScope, MAX_BLOCK_SIZE, Recording, Request, Subagent};
use crate::{BlockIds, Source};

#[derive(Deserialize)]
#[serde(expecting = "a trace object")]
pub(super) struct TraceJson {
    pub id: String,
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
    /// Adds the keys that the format does not have to `unknown`.
    pub(super) fn check(self, unknown: &mut BTreeSet<String>) -> Result<Recording, Fault> {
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
